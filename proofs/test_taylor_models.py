"""The steps of taylor_models.md: the operations of `Ball` run on symbols, without their rounding terms."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
import z3

from polyverify.checker.arithmetic import ball
from polyverify.checker.arithmetic.ball import Addend, Ball, pairs, peak, term_count
from proofs.prover import holds, size

S, ERRORS = sp.symbols("s:3"), sp.symbols("e:5")  # each lies in [-1, 1]


def least(x, y):
    """As np.fmin. A division by 0 gives an infinity or NaN, which then acts as -1 or 1 would."""
    if z3.is_div(x):
        numerator, divisor = x.children()
        x = z3.If(divisor == 0, z3.If(numerator < 0, z3.RealVal(-1), 1), x)
    return z3.If(x < y, x, y)


@pytest.fixture(autouse=True)
def on_symbols(monkeypatch):
    smaller, larger = np.frompyfunc(least, 2, 1), np.frompyfunc(lambda x, y: z3.If(x < y, y, x), 2, 1)
    symbolic = {"minimum": smaller, "fmin": smaller, "maximum": larger, "fmax": larger}
    symbolic["zeros"] = lambda shape, *_: np.zeros(shape, object)
    monkeypatch.setattr(ball, "np", SimpleNamespace(**vars(np) | symbolic))
    monkeypatch.setattr(ball, "inflate", lambda error, *_: error)


def symbols(name, *shape):
    """Positive symbols, in a batch of one."""
    return sp.symarray(name, (*shape, 1), positive=True)


def value(quadratic, s, error=0):
    terms = [1, *s, *(2 * x * x - 1 for x in s), *(s[i] * s[j] for i, j in pairs(len(s)).T)]
    polynomial = sum(c * term for c, term in zip(quadratic.midpoint[:, 0], terms, strict=False))
    return polynomial + error * quadratic.radius[0]


def encloses(result, truth, s, share=1):
    """Whether each product of coefficients has a factor in the miss that is at most its factor in the radius.

    The radius holds only their absolute values, so the same then follows for coefficients of any sign.
    """
    miss, radius = (
        sp.nsimplify(sp.expand(x), rational=True) for x in (truth - value(result, s), result.radius[0])
    )
    coefficients = sorted((miss.free_symbols | radius.free_symbols) - {*S, *ERRORS}, key=str)
    allowed = sp.Poly(share * radius, *coefficients).as_dict()
    units = z3.Reals(" ".join(map(str, (*S, *ERRORS))))
    needs = {(factor, allowed.get(key, 0)) for key, factor in sp.Poly(miss, *coefficients).as_dict().items()}
    within = [size(unit) <= 1 for unit in units]
    return all(
        holds(size(sp.lambdify((*S, *ERRORS), q)(*units)) <= float(most), *within) for q, most in needs
    )


def is_tight(result, truth, s):
    return encloses(result, truth, s) and not encloses(result, truth, s, sp.Rational(7, 8))


@pytest.mark.parametrize("mixed", [True, False])
def test_the_product_of_two_quadratics(mixed):
    s = S[:2] if mixed else S
    x, y = (Ball(symbols(name, term_count(len(s), mixed)), symbols(f"{name}r")) for name in "xy")
    assert is_tight(x.times(y, len(s), mixed), value(x, s, ERRORS[0]) * value(y, s, ERRORS[1]), s)


def test_a_sum_with_uncertain_weights():
    x, y, s = Ball(symbols("x", 3), symbols("xr")), Ball(symbols("y", 1), symbols("yr")), S[:1]
    v, w, spread = symbols("w", 3)
    truth = (v[0] + spread[0] * ERRORS[2]) * value(x, s, ERRORS[0]) + w[0] * value(y, s, ERRORS[1])
    assert is_tight(Ball.sum([Addend(x, v, spread), Addend(y, w)], 3), truth, s)


def test_truncating():
    x = Ball(symbols("x", 6), symbols("r"))
    assert is_tight(x.truncated(3), value(x, S[:2], ERRORS[0]), S[:2])


def test_economising_a_quartic():
    x, radius = Ball(symbols("x", 1, 5), symbols("r", 5)), symbols("h")
    truth = sum(value(x[k], (), ERRORS[k]) * (radius[0] * S[0]) ** k for k in range(5))
    assert is_tight(x.economised(radius), truth, S[:1])


def test_the_peak_of_a_parabola():
    line, square, lo, hi, s = z3.Reals("line square lo hi s")
    (top,) = peak(*np.array([[line], [square], [lo], [hi]]))
    assert holds(line * s + square * (2 * s * s - 1) <= top, lo >= -1, lo <= s, s <= hi, hi <= 1)
    assert not holds(line * s + square * (2 * s * s - 1) <= top, lo >= -1, lo <= s, lo <= hi, hi <= 1)


def test_the_range_of_a_quadratic(monkeypatch):
    """Each peak is at least its parabola at the point itself, by the test above."""
    s, coefficients = np.array(z3.Reals("s t"))[:, None], np.array(z3.Reals("a b c d e"))[:, None]
    monkeypatch.setattr(ball, "peak", lambda line, square: line * s + square * (2 * s * s - 1))
    monkeypatch.setattr(ball, "Interval", lambda lo, hi: np.array([lo, hi]))
    x = Ball(np.vstack([[z3.Real("constant")], coefficients]), np.zeros(1))
    highest = x.range(2)[1, 0]
    assert holds(value(x, s[:, 0]) <= highest) and not holds(value(x, s[:, 0]) < highest)
    s = -s  # the lower end takes the peaks of the negated squares, at the mirrored point
    assert holds(x.range(2)[0, 0] <= value(x, -s[:, 0]))


def test_a_multiple_of_a_condition_may_be_taken_off():
    f, h, weight = z3.Reals("f h weight")
    assert holds(f <= f - weight * h, h <= 0, weight >= 0)
    assert not holds(f <= f - weight * h, h <= 0)
