"""Certificates of format version 1, rewritten for the present checker.

Nothing here is trusted: a migration only proposes a certificate, and the checker judges it like any other.
"""

from collections.abc import Callable, Mapping
from importlib import import_module

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.network.strict_json import Rejected, same
from polyverify.checker.proof.evidence import VERSION, Evidence
from polyverify.migration import pieces
from polyverify.migration.inequalities import upgrade_bounds, upgrade_distances
from polyverify.migration.trees import with_new_trees

_Step = Callable[[Json, Mapping[str, bytes]], Json]


def _with_new_pieces(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """A compression, or an export that repeats one, with its pieces counted as the present format does."""
    if certificate.get("compression"):
        return certificate | {"compression": pieces.recounted(certificate["compression"], files)}
    return pieces.recounted(certificate, files)


def _by_module(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """Run `upgrade` of the module that is named after the kind. It is slow to load, and no other kind needs it."""
    upgrade: _Step = import_module(f"{__name__}.{certificate['kind']}").upgrade
    return upgrade(certificate, files)


# What each kind goes through, after its trees are in the present form.
_STEPS: dict[str, list[_Step]] = {
    "audit": [_by_module],
    "bounds": [upgrade_bounds],
    "certify": [upgrade_distances],
    "compress": [upgrade_distances, _with_new_pieces],
    "export": [upgrade_distances, _with_new_pieces, _by_module],
    "mergeable": [pieces.upgrade_mergeable],
    "regions": [pieces.upgrade_regions],
}


def upgraded(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The certificate in the present format. Raises Rejected if its claim cannot be carried over."""
    if not same(certificate["version"], 1):
        return certificate
    try:
        Evidence(certificate, files)  # a damaged file is named as such, before anything reads it
        certificate = certificate | {"proof": with_new_trees(certificate["proof"])}
        with np.errstate(all="ignore"):
            for step in _STEPS.get(certificate["kind"], []):
                certificate = step(certificate, files)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        raise Rejected(f"the bundle is malformed ({type(error).__name__}: {error})") from error
    return certificate | {"version": VERSION}
