"""Certificates of format version 1, rewritten for the present checker.

Nothing here is trusted: a migration only proposes a certificate, and the checker judges it like any other.
"""

from collections.abc import Mapping
from importlib import import_module

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import Rejected, same
from polyverify.checker.proof.evidence import VERSION, Evidence
from polyverify.migration import pieces
from polyverify.migration.inequalities import upgrade_bounds, upgrade_distances
from polyverify.migration.trees import with_new_trees

# The kinds with a module of their own here, which has `upgrade(certificate, files)`.
_CHANGED = ("audit", "export")


def _with_inequalities(certificate: Json, files: Mapping[str, bytes]) -> Json:
    certificate = certificate | {"proof": with_new_trees(certificate["proof"])}
    if certificate["kind"] == "bounds":
        return upgrade_bounds(certificate, files)
    if certificate["kind"] in ("certify", "compress", "export"):
        return upgrade_distances(certificate, files)
    return certificate


def _with_new_pieces(certificate: Json, files: Mapping[str, bytes]) -> Json:
    if certificate["kind"] == "mergeable":
        return pieces.upgrade_mergeable(certificate, files)
    if certificate["kind"] == "regions":
        return pieces.upgrade_regions(certificate, files)
    if certificate.get("compression"):
        return certificate | {"compression": pieces.recounted(certificate["compression"], files)}
    return pieces.recounted(certificate, files)


def upgraded(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The certificate in the present format. Raises Rejected if its claim cannot be carried over."""
    if not same(certificate["version"], 1):
        return certificate
    try:
        Evidence(certificate, files)  # a damaged file is named as such, before anything reads it
        with np.errstate(all="ignore"):
            certificate = _with_new_pieces(_with_inequalities(certificate, files), files)
            if certificate["kind"] in _CHANGED:
                certificate = import_module(f"{__name__}.{certificate['kind']}").upgrade(certificate, files)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Rejected(f"the bundle is malformed ({type(error).__name__}: {error})") from error
    return certificate | {"version": VERSION}
