"""Degenerate formulas and boxes, and bundles whose files are not what they seem."""

from fractions import Fraction

import numpy as np
import pytest

from polyverify import Region, audit
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction_slopes
from polyverify.checker.claims.audit import algebra
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.checker.claims.audit.warnings import boundary_slope, is_corner
from polyverify.errors import InputError
from polyverify.gates.directions import corner_plane
from tests.forgery import forged
from tests.gates import checked
from tests.gates.test_certificate import bundle, restated

pytestmark = pytest.mark.usefixtures("quiet_floats")


def gate_from(gate, *box):
    return checked.gate_from(None, gate, *box)


@pytest.mark.parametrize(
    ("gate", "corner"), [("min(x, y)", True), ("max(x*y, 0)", False), ("min(x*y, 0)", False)]
)
def test_a_corner_is_positive_in_one_or_three_sectors(gate, corner):
    subject, point, radius = gate_from(gate), RationalPoint.of([0, 0]), 2.0**-24
    assert is_corner(subject, point, radius, corner_plane(subject, point, radius)) == corner


def test_a_kink_at_the_point_lends_the_gate_no_slope():
    slope = boundary_slope(gate_from("x + 1000*(abs(y) - abs(-y))"), RationalPoint.of([0, 0]))
    assert slope.lo <= 2 <= slope.hi


def test_slopes_are_in_units_of_the_exact_sides():
    slope = boundary_slope(
        gate_from("x - 1000.15", (1000.1, 0.0), (1000.2, 1.0)), RationalPoint.of([1000.15])
    )
    assert slope.lo <= 0.1 <= slope.hi


@pytest.mark.parametrize("f", [0.0, 5e-324, -1e-200])
def test_a_conjunction_has_known_slopes_on_its_zero_set(f):
    by_f, _ = conjunction_slopes(Interval([f]), Interval([0.5]), Fraction(0))
    assert 1 - 1e-12 < by_f.lo < 1 < by_f.hi < 1 + 1e-12


def test_an_unknown_verdict_is_rejected():
    assert forged(bundle("plain"), restated(verdict="splendid")).verdict == "rejected"


def test_the_findings_are_a_list():
    assert forged(bundle("plain"), findings={}).verdict == "rejected"


@pytest.mark.parametrize(
    ("name", "file", "changes"),
    [
        ("plain", "gate.json", {"version": 2}),
        ("plain", "region.json", {"input_scale": [2.0]}),
        ("plain", "gate.json", {"input_names": ["t"]}),
        ("model", "model.json", {"input_names": ["t"]}),
        ("model", "model.json", {"outputs": [7]}),
        ("model", "model.json", {"confined": True, "box": [[0.0, 1.0]]}),
    ],
)
def test_each_file_is_a_model_of_the_same_variables_on_the_box(name, file, changes):
    assert forged(bundle(name), files={file: lambda content: content.update(changes)}).verdict == "rejected"


def test_a_gate_file_that_the_claim_leaves_out_is_rejected():
    assert (
        forged(bundle("plain"), files={"gate-2.json": bundle("seam").files["gate.json"]}).verdict
        == "rejected"
    )


def test_the_polynomials_of_a_formula_share_a_budget(monkeypatch):
    monkeypatch.setattr(algebra, "MAX_BYTES", 5000)
    subject = gate_from("(x + y + 0.1)**8" + " + 1" * 40)
    assert [subject.algebra.polynomial(atom) for atom in subject.circuits.atoms(subject.roots)] == [None]
    assert subject.signs_at(RationalPoint.of([0, 0])) == (1, 1)


def test_a_subnormal_box_is_bad_input():
    with pytest.raises(InputError, match="flat along x"):
        audit(Region.parse("x <= 0"), np.array([[-5e-324, 5e-324]]))
