"""The checker rejects every false or unsupported statement about a design space."""

import math
from fractions import Fraction

import numpy as np
import pytest

from polyverify import Region, space
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.shares import WHOLE
from polyverify.checker.claims.space.claim import Inclusion
from polyverify.checker.claims.space.volume import INSIDE, OUTSIDE, CellShares
from polyverify.checker.proof.tree import Kind, unpack
from polyverify.model.conditions import parse_condition
from polyverify.model.stored_conditions import stored_conditions
from polyverify.search.trees import pack
from tests.forgery import forged

MODEL = Region.implicit("x**2 + y**2 + z").model
CHOICES = {"resolution": 16, "variables": [0, 1, 2], "links": [], "ranges": {}}


def conditions(text):
    return stored_conditions(parse_condition(text, "xyz", ["y0"]))


@pytest.fixture(scope="module")
def bundle():
    return space(MODEL, "y0 <= 1 and x <= 0.9", box="-2:2,-2:2,0:0", around=[0.1, 0, 0]).bundle


def edit(*path, to):
    def change(certificate):
        for key in path[:-1]:
            certificate = certificate[key]
        certificate[path[-1]] = to(certificate[path[-1]]) if callable(to) else to

    return change


def remarked(before, after):
    """With the first cell of one kind marked as another."""

    def change(tree):
        kinds = unpack(tree["kinds"], "u1", 1 << 20).copy()
        kinds[np.flatnonzero(kinds == before)[0]] = after
        return tree | pack(kinds)

    return edit("proof", "paving", "tree", to=change)


def loosened(piece):
    piece["conditions"][-1]["larger"][0][1] += 0.05
    return piece


FORGERIES = {
    "a larger volume": (edit("volume", to=lambda ends: [ends[1], ends[1]]), "volume"),
    "a smaller volume": (edit("volume", to=lambda ends: [ends[0], ends[0]]), "volume"),
    "a boundary cell as inside": (remarked(Kind.LEAF, INSIDE), "not proved inside"),
    "an inner cell as outside": (remarked(INSIDE, OUTSIDE), "not proved outside"),
    "an unknown mark": (remarked(INSIDE, OUTSIDE + 1), "unknown"),
    "cells counted twice": (edit("proof", "paving", "tree", to=pack([2, 0, 0], variables=[2])), "fixes"),
    "a wider box": (edit("largest_box", 1, 1, to=lambda end: end + 0.02), "does not hold"),
    "a box beyond the claim's": (edit("largest_box", 2, to=[-0.1, 0.0]), "leaves"),
    "a box without the set point": (edit("largest_box", 0, 1, to=0.0), "misses"),
    "a box with a part left out": (edit("proof", "largest_box", "shown", to=[1]), "does not imply"),
    "a box without a proof": (edit("proof", "largest_box", to=None), "lacks"),
    "no box, yet proved": (edit("largest_box", to=None), "verdict"),
    "a gap that is missed": (edit("gap", to=1e-9), "verdict"),
    "a greater safe distance": (
        edit("nearest_failure", "distance", 0, to=lambda own: 1.02 * own),
        "does not hold",
    ),
    "a negative distance": (edit("nearest_failure", "distance", 0, to=-1.0), "negative"),
    "a nearer failure": (edit("nearest_failure", "distance", 1, to=lambda own: 0.999 * own), "farther"),
    "a failure that is none": (edit("nearest_failure", "x", to=[0.0, 0.0, 0.0]), "does not fail"),
    "a distance without a witness": (edit("nearest_failure", "x", to=None), "no witness"),
    "another origin": (edit("nearest_failure", "origin", to=[0.0, 0.0, 0.0]), "set point"),
    "a looser region": (edit("pieces", 0, to=loosened), "does not hold"),
    "a region without a constraint": (
        edit("pieces", 0, "conditions", to=lambda own: own[:1]),
        "does not hold",
    ),
    "a region without the copied part": (edit("pieces", 0, "conditions", to=lambda own: own[1:]), "imply"),
    "a region that reads the model": (edit("pieces", 0, "conditions", to=conditions("y0 <= 1")), "output"),
    "a piece beyond the box": (edit("pieces", 0, "box", 2, to=[-0.1, 0.0]), "leaves"),
    "a piece without a proof": (edit("pieces", to=lambda own: own * 2), "malformed"),
    "a stricter specification": (edit("require", to=conditions("y0 <= 0.9 and x <= 0.9")), "does not hold"),
    "an empty list for no conditions": (edit("where", to=[]), "is empty"),
    "a text that nothing checks": (lambda certificate: certificate.update(region="x <= 9"), "no meaning"),
}


def test_the_honest_bundle_is_accepted(bundle):
    assert forged(bundle)


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_is_rejected(bundle, name):
    change, reason = FORGERIES[name]
    result = forged(bundle, change)
    assert result.verdict == "rejected" and reason in result.reason


@pytest.mark.parametrize(("text", "unsettled"), [("x <= 1", 0), ("x < 1", 1)])
def test_a_strict_part_needs_a_proof_even_if_it_is_given(text, unsettled):
    inclusion = Inclusion(MODEL.content, [[0.0, 1.0]] * 3, conditions(text), conditions(text))
    assert len(inclusion.unsettled) == unsettled


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("x + y + z <= 1", Fraction(1, 6)),
        ("x <= 0.25 and y <= 0.5", Fraction(1, 8)),
        ("x <= 0.25 or y <= 0.5", Fraction(5, 8)),
        ("y0 - z <= 1", math.pi / 4),
        ("x*y <= 0.25", (1 + math.log(4)) / 4),
        ("sqrt(x - 0.5) >= -1", Fraction(1, 2)),
    ],
)
def test_the_shares_of_one_cell(quiet_floats, text, share):
    inclusion = Inclusion(MODEL.content, [[0.0, 1.0]] * 3, [], conditions(text))
    program = inclusion.lowered(CHOICES)
    cell = Interval(np.zeros((3, 1)), np.ones((3, 1)))
    inside, outside = CellShares(program, inclusion.wanted, inclusion.stated.sides).on(
        cell, program.run(cell)
    )
    assert inside[0] / WHOLE <= share <= 1 - outside[0] / WHOLE
    assert text != "x + y + z <= 1" or inside[0] + outside[0] > (1 - 1e-8) * WHOLE
