"""Trees of format 1 are split further where they must be, and the largest that release 0.1.0 could write open."""

import numpy as np
import pytest

import polyverify
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.network.strict_json import Rejected
from polyverify.checker.proof.bundle import verify
from polyverify.checker.proof.tree import MAX_TREE_NODES, Kind, ProofTree
from polyverify.migration import upgraded
from polyverify.migration.trees import refined
from polyverify.model import Function
from polyverify.search.trees import pack
from tests.networks import one_edge

SQUARE = Interval([0.0, 0.0], [1.0, 1.0])
# The left half moves to its top face. The right half is halved again.
OLD = pack([Kind.HALVE, Kind.FACE, Kind.HALVE, *[Kind.LEAF] * 3], variables=[0, 1], faces=[[0, 1]])


def areas(boxes):
    return (boxes.hi - boxes.lo).prod(axis=0)


def leaf_areas(limit, monotone):
    def is_monotone(boxes, directions):
        return np.full(directions.shape[1], monotone)

    tree = refined(OLD, SQUARE, 4, lambda boxes: areas(boxes) <= limit, is_monotone)
    batches = [batch for batch in ProofTree(tree, SQUARE).walk(64) if batch.kind == Kind.LEAF]
    return sorted(np.concatenate([areas(batch.boxes) for batch in batches]))


@pytest.mark.parametrize(
    ("limit", "monotone", "expected"),
    [
        (1, True, [0, 1 / 4, 1 / 4]),
        (1 / 8, True, [0, *[1 / 8] * 4]),
        (1, False, [1 / 4] * 4),
        (1 / 16, False, [1 / 16] * 16),
    ],
)
def test_leaves_that_fail_and_faces_that_are_not_proved_are_halved(limit, monotone, expected):
    assert leaf_areas(limit, monotone) == expected


def test_a_bound_that_no_halving_meets_is_rejected():
    with pytest.raises(Rejected, match="does not hold"):
        leaf_areas(-1, True)


@pytest.mark.slow
def test_regions_with_more_nodes_than_other_trees_may_have():
    bundle = polyverify.regions(one_edge(Function("x"), [1.0]), box="0:1").bundle
    halvings = [[3] * 2**depth for depth in range(23)]
    proof = bundle.certificate["proof"]["boxes"]
    boxes = {"choices": proof["choices"], "levels": [*halvings, [2] * 2**23], "points": []}
    counts = {"one_pattern": 0, "straddling": 0, "undecided": 2**23}
    assert 2 * counts["undecided"] - 1 > MAX_TREE_NODES
    old = bundle.certificate | {"version": 1, "boxes": counts, "proof": {"boxes": boxes}}
    assert verify(upgraded(old, bundle.files), bundle.files).claim["boxes"] == counts
