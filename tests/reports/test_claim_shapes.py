"""The claims that are really made have the shapes that the type checker is told of."""

from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import pytest

import polyverify
from polyverify import claim_shapes
from polyverify.checker.proof.bundle import KINDS as CHECKED_KINDS
from tests.reports.examples import KINDS, network, result

SHAPES = {
    "audit": claim_shapes.AuditClaim,
    "bounds": claim_shapes.BoundsClaim,
    "certify": claim_shapes.DistanceClaim,
    "classes": claim_shapes.AgreementClaim,
    "compress": claim_shapes.CompressionClaim,
    "export": claim_shapes.ExportClaim,
    "mergeable": claim_shapes.MergeableClaim,
    "regions": claim_shapes.RegionsClaim,
    "robust": claim_shapes.RobustClaim,
    "space": claim_shapes.SpaceClaim,
}
FURTHER = {
    "agreement": lambda: polyverify.certify(network([2, 2]), network([2, 2], seed=1), same_class=True),
    "radii": lambda: polyverify.robust(network([2, 2]), [[0.1, 0.2]]),
    "edges": lambda: polyverify.regions(network([1, 1]), degree=3),
    "confined": lambda: polyverify.bounds(
        network([2, 1]), where="x0 <= x1", of="y0 + x0", require="y0 <= x0"
    ),
}


def misfits(value, shape, path="claim"):
    """The places at which a JSON value does not have the shape."""
    origin, arguments = get_origin(shape), get_args(shape)
    if shape in (Any, object):
        return []
    if origin in (Union, UnionType):
        found = [misfits(value, own, path) for own in arguments]
        return found[0] if all(found) else []
    if is_typeddict(shape) and isinstance(value, dict):
        hints = get_type_hints(shape)
        odd = (value.keys() - hints.keys()) | (shape.__required_keys__ - value.keys())
        inner = (misfits(value[key], hints[key], f"{path}.{key}") for key in value.keys() - odd)
        return [f"{path}.{key}" for key in odd] + [place for own in inner for place in own]
    if origin is type(value):
        items = value.values() if origin is dict else value
        return [place for item in items for place in misfits(item, arguments[-1], f"{path}[]")]
    return [] if type(value) is shape or (shape is float and type(value) is int) else [path]


def test_every_kind_has_a_shape():
    assert SHAPES.keys() == CHECKED_KINDS.keys()


@pytest.mark.parametrize("name", [*KINDS, *FURTHER])
def test_a_claim_has_its_kind_s_shape_and_its_result_says_what_it_is(name):
    found = result(name) if name in KINDS else FURTHER[name]()
    assert misfits(found.bundle.claim, SHAPES[found.bundle.kind]) == []
    assert getattr(polyverify, type(found).__name__) is type(found)
    assert type(found).__name__ in repr(found) and found.verdict in repr(found)
    with pytest.raises(AttributeError):
        found.model = None


def test_a_wrong_shape_is_noticed():
    witness = {"x": [0.0, "1"], "value": 1.0, "more": 1}
    assert set(misfits(witness, claim_shapes.WitnessEntry)) == {"claim.x[]", "claim.output", "claim.more"}
