"""False identities and exclusions are rejected, and so is a proof that is past a limit."""

import math
from functools import cache

import pytest

from polyverify import audit
from polyverify.checker.claims.audit import claim
from polyverify.checker.claims.audit.gate import Gate
from polyverify.checker.claims.audit.identities import Identities
from polyverify.checker.claims.audit.limits import Work
from polyverify.checker.network.strict_json import Rejected
from polyverify.model.expressions import parse_formula
from tests.forgery import forged
from tests.gates.checked import gate_from, steps_of

pytestmark = pytest.mark.usefixtures("quiet_floats")


def table_of(*texts):
    """A table that holds these formulas, and their places."""
    formulas = [steps_of(parse_formula(text, "xy")) for text in ("x + y", *texts)]
    # The table has room for as many generators as its formulas have steps, so G holds them all.
    whole = steps_of(parse_formula(" * ".join(f"({text})" for text in ("x + y", *texts)), "xy"))
    identities = Identities(formulas[0], whole, Work(math.inf))
    return identities, [identities.terms.include(steps, [0, 1])[-1] for steps in formulas[1:]]


def add(rule, steps):
    identities, places = table_of(*steps.split(";"))
    identities.add(rule, *places)
    return identities


@pytest.mark.parametrize(
    ("rule", "true", "false"),
    [
        ("equal", "x*x - 1; (x - 1)*(x + 1)", "x*x - 1; (1 - x)*(x + 1)"),
        ("function", "tanh(x); tanh(x); x", "sin(x); sin(x); x"),
        ("function", "exp(x); exp(x); 1", "exp(x) - 1; exp(x); 1"),
        ("function", "log(x); log(x); x - 1", "log(x); log(x); x"),
        ("inverse", "1/x - y; 1/x; 1 - x*y; 1; x", "1/x - y; 1/x; 1 + x*y; 1; x"),
        ("inverse", "1/x - y; 1/x; 1 - x*y; 1; x", "1/x - y; 1/x; 1 - x*y; 1; -x"),
        # These two are true as polynomials, but bring in a reciprocal that the formula does not have.
        ("inverse", "1/x; 1/x; 1; 1; x", "y; 1/x; y*x*(1/x); -y; x"),
        ("inverse", "1/x; 1/x; 1; 1; x", "1/x; 1/x; 1 - (1/y)*(x*(1/x) - 1); 1 + 1/y; x"),
        ("root", "y - sqrt(x); sqrt(x); y; y*y - x", "y - sqrt(x); sqrt(x); 1; y*y - x"),
        ("root", "y - sqrt(x); sqrt(x); y; y*y - x", "1 - y*sqrt(x); sqrt(x); 1; 1 - x"),
        (
            "root",
            "x + y - sqrt(x*x + y*y); sqrt(x*x + y*y); x; y",
            "x + y - sqrt(x*x + y*y); sqrt(x*x + y*y); -x; -y",
        ),
        (
            "root",
            "x + y - sqrt(x*x + y*y + x*y); sqrt(x*x + y*y + x*y); x; y",
            "x + y - sqrt(x*x + y*y + 3*x*y); sqrt(x*x + y*y + 3*x*y); x; y",
        ),
        ("nonnegative", "0; 2; x - y", "0; -2; x - y"),
        ("nonnegative", "0; 2; x - y", "0; x; x - y"),
        ("nonnegative", "1.5 - cos(x)", "0.9 - cos(x)"),
    ],
)
def test_a_false_identity_is_rejected_and_its_true_twin_is_not(rule, true, false):
    add(rule, true)
    with pytest.raises(Rejected):
        add(rule, false)


def test_a_square_of_a_root_needs_an_argument_that_is_never_negative():
    identities, (*square, zero, one, x) = table_of(
        "abs(x)*abs(x) - y", "abs(x)", "x*x - y", "1", "0", "1", "x"
    )
    with pytest.raises(Rejected):
        identities.add("square", *square)
    identities.add("nonnegative", zero, one, x)
    identities.add("square", *square)


@pytest.mark.parametrize(
    ("weighted", "witness", "true"),
    [
        ("1; x - 1; -1; x", "1", True),
        ("-1; x - 1; 1; x", "-1", False),
        ("1; x - 1; -1; x", "0", False),
        ("2; x; -2; x", "0", False),
        ("0; y; 1; x - 1; -1; x", "1", False),
        ("x; -x", "0; 1; x", False),
    ],
)
def test_exclusions(weighted, witness, true):
    identities, places = table_of(*weighted.split(";"), *witness.split(";"))
    subject, count = Gate(identities, gate_from("x <= y").full_box), weighted.count(";") + 1
    if true:
        subject.exclude(places[:count], places[count:])
        assert subject.table(places[1:count:2])[1] == 5
    else:
        with pytest.raises(Rejected):
            subject.exclude(places[:count], places[count:])


@cache
def written_out():
    gate = "0.41 - x*x - y*y - sqrt((0.25 - x*x)**2 + (0.16 - y*y)**2)"
    return audit("x**2 <= 0.25 and y**2 <= 0.16", "-1:1", gate=gate, kappa=math.inf).bundle


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ({"identities": []}, "not proved"),
        ({"identities": [["guess", 0, 0]]}, "identity"),
        ({"identities": [["equal", 0, 10**6]]}, "no integer"),
        ({"steps": [["call", 0, "exp"]]}, "malformed"),
        ({"steps": [["pow", 0, 10**9]]}, "no integer"),
        ({"steps": [["const", "1/0"]]}, "malformed"),
    ],
)
def test_a_changed_derivation_is_rejected(parts, reason):
    assert reason in forged(written_out(), lambda c: c["proof"]["gates"][0].update(parts)).reason


def test_work_past_the_limit_is_rejected(monkeypatch):
    bundle = written_out()
    monkeypatch.setattr(claim, "MAX_WORK", 10**5)
    assert "past the limit" in forged(bundle).reason
