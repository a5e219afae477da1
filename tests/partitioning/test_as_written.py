"""Claims about pieces hold for the decimals that are printed, and not only for the floats behind them."""

import copy
import json
import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import polyverify
from polyverify.checker.claims.regions.claim import MARKS
from polyverify.checker.proof.bundle import read_bundle, verify
from polyverify.migration import upgraded
from polyverify.model import Function, Graph, Pieces
from polyverify.model.expressions import parse_formula
from polyverify.search.trees import pack
from tests.forgery import forged
from tests.networks import one_edge

STORED = Path(__file__).parents[1] / "stored" / "v1"
STEP = one_edge(Function("step", 10.0, -3.0), [1.0])  # 0 at the float 0.3, and 1 at 3/10
EDGE = STEP.sums()[0][0].edge(0, 0)
KINK = one_edge(Pieces(1, (0.1,)), [0.0, -1.0, 0.0, 1.0])  # 1/10 lies left of the knot


def test_a_jump_at_the_decimal_end_is_not_mergeable():
    assert polyverify.mergeable(EDGE, 0.0, 0.25, 0, 0.01).verdict == "proved"
    assert polyverify.mergeable(EDGE, 0.0, 0.3, 0, 0.01).verdict == "undecided"
    bundle = polyverify.mergeable(EDGE, 0.0, 0.25, 0, 0.01).bundle
    assert "upper bound" in forged(bundle, interval=[0.0, 0.3]).reason


def test_an_alternation_point_past_the_decimal_end_is_rejected():
    bundle = polyverify.mergeable(KINK.sums()[0][0].edge(0, 0), 0.0, 0.8, 1, 0.001).bundle
    assert Fraction(bundle.certificate["proof"]["points"][-1]) <= Fraction(8, 10) < Fraction(0.8)
    assert "outside" in forged(bundle, lambda c: c["proof"]["points"].__setitem__(-1, 0.8)).reason


def test_a_cell_that_ends_at_a_jump_as_written_is_rejected():
    bundle = polyverify.regions(STEP, box="0:1", at=[0.1]).bundle
    assert Fraction(repr(bundle.claim["cell"][0][1])) < Fraction(3, 10)
    assert "remainder does not hold" in forged(bundle, cell=[[0.0, 0.3]]).reason


def test_an_edge_s_interval_that_ends_at_a_jump_as_written_is_rejected():
    bundle = polyverify.regions(STEP, box="0:0.25", degree=0, refine=0).bundle
    assert "edge's remainder" in forged(bundle, lambda c: c["edges"][0].update(interval=[0.0, 0.3])).reason


def test_a_box_that_meets_a_switch_only_as_written_has_no_single_pattern():
    graph = Graph(2)  # a - b is negative only at the float 0.3 and 3/10
    model = graph.model(graph.add(parse_formula("step(a - b)", ["a", "b"])))
    bundle = polyverify.regions(model, box="0.3:1,0:0.3", refine=1).bundle
    assert bundle.claim["boxes"] == {"one_pattern": 0, "straddling": 0, "undecided": 1}

    settled = {"one_pattern": 1, "straddling": 0, "undecided": 0}
    tree = pack(np.array([MARKS["one_pattern"]]))
    marked = forged(bundle, lambda c: c["proof"]["boxes"].update(tree=tree), boxes=settled)
    assert "several patterns" in marked.reason

    proof = {"choices": bundle.certificate["proof"]["boxes"]["choices"], "levels": [[0]], "points": []}
    old = bundle.certificate | {"version": 1, "boxes": settled, "proof": {"boxes": proof}}
    assert verify(upgraded(old, bundle.files), bundle.files).claim["boxes"] == bundle.claim["boxes"]


def test_a_point_on_a_face_that_is_a_knot_still_gets_a_cell():
    result = polyverify.regions(one_edge(Function("abs", 1.0, -0.1), [1.0]), box="0.1:1", at=[0.1])
    assert result.verdict == "proved" and result.cell[0, 1] > 0.1


def test_an_old_cell_whose_decimal_lies_past_a_knot_loses_one_float():
    bundle = polyverify.regions(KINK, box="0:1", at=[0.5]).bundle
    assert bundle.claim["cell"] == [[math.nextafter(0.1, 1), 1.0]] and bundle.claim["one_pattern"]
    old = bundle.certificate | {"version": 1, "cell": [[0.1, 1.0]]}
    assert verify(old | {"version": 2}, bundle.files).verdict == "rejected"
    assert verify(upgraded(old, bundle.files), bundle.files).claim["cell"] == bundle.claim["cell"]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("merge", lambda c: c.update(pieces_before=21)),
        (
            "merge",
            lambda c: c["minimality"]["ranges"].update({"0": [-9.0, 9.0]}) or c.update(pieces_before=36),
        ),
        ("mergeable", lambda c: c.update(upper=0.09)),
        ("mergeable", lambda c: c.update(lower=0.0999)),
        ("mergeable", lambda c: c.update(verdict="refuted")),
        ("regions", lambda c: c["edges"][0].update(remainders=[0.0, 0.0])),
        ("regions", lambda c: c.update(remainder=1e-12, remainders=[1e-12])),
    ],
)
def test_the_migration_mends_no_forgery(kind, change):
    certificate, files = read_bundle(STORED / kind)
    change(certificate := copy.deepcopy(certificate))
    assert verify(upgraded(certificate, files), files).verdict == "rejected"


@pytest.mark.parametrize(
    ("kind", "keys"), [("mergeable", ["lower", "upper"]), ("regions", ["cell", "remainder"])]
)
def test_the_migration_keeps_the_figures(kind, keys):
    old, new = (
        json.loads((STORED / kind / "certificate.json").read_bytes()),
        polyverify.check(STORED / kind).claim,
    )
    for key in keys:
        np.testing.assert_allclose(new[key], old[key], rtol=1e-12)
