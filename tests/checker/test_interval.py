import math
import operator
import re
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyverify.checker.arithmetic import interval
from polyverify.checker.arithmetic.functions import FUNCTIONS, KINKED, taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.model.functions import FUNCTIONS as FLOAT_FUNCTIONS
from tests.networks import MP_FUNCTIONS

pytestmark = pytest.mark.usefixtures("quiet_floats")
floats = st.floats(allow_nan=False, allow_infinity=False) | st.floats(-4, 4) | st.floats(-1e-300, 1e-300)
pairs = st.tuples(floats, floats).map(sorted)


def contains(result, value):
    """NaN promises nothing, so it is sound."""
    return not result.defined or float(result.lo) <= value <= float(result.hi)


@given(pairs, pairs, st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv]))
def test_arithmetic_contains_the_exact_result(x, y, operation):
    result = operation(Interval(*x), Interval(*y))
    if operation is operator.truediv and y[0] <= 0 <= y[1]:
        assert not result.defined
    else:
        assert all(contains(result, operation(Fraction(a), Fraction(b))) for a in x for b in y)


@given(pairs, st.integers(-5, 9))
def test_powers_contain_the_exact_result(x, n):
    points = [a for a in (*x, min(max(0.0, x[0]), x[1])) if a or n >= 0]
    assert all(contains(Interval(*x) ** n, Fraction(a) ** n) for a in points)


@given(st.lists(floats, min_size=1, max_size=40))
def test_sums_and_balls_contain_the_exact_result(values):
    assert contains(Interval(values).sum(), sum(map(Fraction, values)))
    centre, radius = Interval(min(values), max(values)).ball()
    assert not np.isfinite(radius) or all(
        abs(Fraction(v) - Fraction(centre)) <= float(radius) for v in values
    )


def test_arithmetic_is_tight():
    x, y = Interval(0.1), Interval(0.7)
    for result in (
        x + y,
        x - y,
        x * y,
        x / y,
        y.sqrt(),
        y**3,
        *(taylor(name, y, 0)[0] for name in FUNCTIONS),
    ):
        assert result.hi - result.lo <= 1e-13 * abs(result.hi)


def test_zero_stays_exact_and_undefined_stays_undefined():
    for result in (Interval(0.0) * Interval(-np.inf, np.inf), Interval(0.5) - 0.5, Interval(0.0).sqrt()):
        assert (result.lo, result.hi) == (0, 0)
    assert (Interval(-1e-200, 1e-200) ** 2).lo == 0 > (Interval(-1e-200) * 1e-200).lo
    unknown = Interval(-1.0, 1.0).reciprocal()
    results = [unknown * 0.0, unknown**0, unknown.narrowed(Interval(0.0)), unknown.hull(Interval(0.0))]
    assert not any(r.defined for r in results + [taylor(name, unknown, 0)[0] for name in FUNCTIONS])


def test_the_kernel_refuses_flushed_subnormals(monkeypatch):
    interval.require_ieee()
    monkeypatch.setattr(interval.np, "full", lambda count, value: np.ones(count) * 3 * interval.TINY)
    with pytest.raises(FloatingPointError, match="subnormals"):
        interval.require_ieee()  # a quarter of this is lost, as a quarter of the least normal is when flushed


def test_model_and_checker_know_the_same_functions():
    assert FUNCTIONS.keys() == FLOAT_FUNCTIONS.keys() == MP_FUNCTIONS.keys()


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - KINKED.keys()))
def test_taylor_coefficients_contain_mpmath(name):
    rng, checked = np.random.default_rng(0), 0
    for start, width in zip(
        rng.uniform(-0.9, 0.9, 16) * np.tile([1, 9], 8), np.geomspace(1e-9, 2, 16), strict=True
    ):
        series = taylor(name, Interval(start, start + width), 4)
        with mpmath.workdps(60):
            for x in (start, start + width / 3, start + width) if series[0].defined else ():
                truth = mpmath.taylor(MP_FUNCTIONS[name], mpmath.mpf(x), 4, chop=True)
                assert all(map(contains, series, truth))
                checked += 1
    assert checked >= 6


@pytest.mark.parametrize(
    ("name", "lo", "hi"),
    [
        ("log", 0, 1),
        ("sqrt", -1e-300, 1),
        ("1/x^2", -1, 1),
        ("tan", 1.5, 1.6),
        ("arcsin", 0, 1.01),
        ("arctanh", 0, 1),
    ],
)
def test_poles_are_undefined(name, lo, hi):
    assert not taylor(name, Interval(lo, hi), 0)[0].defined


VECTOR_OPERATIONS = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "recip": Interval.reciprocal,
    "sqr": lambda x: x**2,
    "pown": operator.pow,
    "min": Interval.minimum,
    **{
        name: lambda x, name=name: taylor(name, x, 0)[0]
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "tanh", "abs")
    },
    **{
        f"a{name}": lambda x, name=name: taylor(f"arc{name}", x, 0)[0]
        for name in ("sin", "cos", "tan", "tanh")
    },
    "sign": lambda x: taylor("sgn", x, 0)[0],
}


def vector_interval(text):
    ends = ["-inf", "inf"] if text == "entire" else text.split(",")
    return Interval(*(float.fromhex(end) if "x" in end.lower() else float(end) for end in ends))


def test_ieee_1788_vectors(suite):
    text, decided = (
        (suite / "itf1788" / "libieeep1788_elem.itl").read_text(),
        dict.fromkeys(VECTOR_OPERATIONS, 0),
    )
    for name, operands, expected in re.findall(r"^\s*(\w+) (\[.*) = \[(.*)\];", text, re.MULTILINE):
        if name in VECTOR_OPERATIONS and not re.search("empty|nai|]_", operands):
            exponent = re.findall(r"\] (-?\d+)$", operands)
            arguments = [*map(vector_interval, re.findall(r"\[(.*?)\]", operands)), *map(int, exponent)]
            if (result := VECTOR_OPERATIONS[name](*arguments)).defined:
                assert expected != "empty", f"{name} {operands}"
                truth = vector_interval(expected)
                assert result.lo <= truth.lo and truth.hi <= result.hi, f"{name} {operands}"
                decided[name] += 1
    assert min(decided.values()) >= 3 and sum(decided.values()) > 500


@given(st.floats(-760, 760))
def test_exp_contains_mpmath(x):
    result = taylor("exp", Interval(x), 0)[0]
    with mpmath.workdps(400):
        assert float(result.lo) <= mpmath.exp(x) <= float(result.hi)
    assert abs(x) > 700 or math.isclose(result.lo, result.hi, rel_tol=2e-14)
