"""`check`: judge a stored bundle of any released format version."""

from polyverify.checker.network.strict_json import Rejected
from polyverify.checker.proof.bundle import Check, read_bundle, rejected, verify
from polyverify.migration import upgraded
from polyverify.storage import PathLike


def check(folder: PathLike) -> Check:
    """Derive a bundle's claim again from its files."""
    try:
        certificate, files = read_bundle(folder)
        return verify(upgraded(certificate, files), files)
    except Rejected as error:
        return rejected(str(error))
