"""Certificates of format version 1, rewritten for the present checker.

Nothing here is trusted: a migration only proposes a certificate, and the checker judges it like any other.
"""

from collections.abc import Mapping
from importlib import import_module

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import Rejected, same
from polyverify.checker.proof.evidence import VERSION

# The kinds whose claim or proof has changed. Each has a module here with `upgrade(certificate, files)`.
_CHANGED = ("audit", "export")


def upgraded(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The certificate in the present format. Raises Rejected if its claim cannot be carried over."""
    if not same(certificate["version"], 1):
        return certificate
    try:
        if certificate["kind"] in _CHANGED:
            certificate = import_module(f"{__name__}.{certificate['kind']}").upgrade(certificate, files)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Rejected(f"the bundle is malformed ({type(error).__name__}: {error})") from error
    return certificate | {"version": VERSION}
