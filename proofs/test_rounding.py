"""The steps of rounding.md. `down`, `up`, `Interval.ball` and `inflate` run on symbols, with their constants."""

from fractions import Fraction
from types import SimpleNamespace

import z3

from polyverify.checker.arithmetic import ball, interval
from proofs.prover import holds

u, k, g, a, b, c, d, x, y = z3.Reals("u k g a b c d x y")
ON_FLOATS = SimpleNamespace(abs=z3.fpAbs, maximum=z3.fpMax)
z3.set_default_rounding_mode(z3.RNE())


def finite(value):
    return z3.Not(z3.Or(z3.fpIsNaN(value), z3.fpIsInf(value)))


def test_stepping_outward_from_every_binary64_float(monkeypatch):
    monkeypatch.setattr(interval, "np", ON_FLOATS)
    x = z3.FP("x", z3.Float64())
    assert holds(interval.down(x) < x, finite(x)) and holds(interval.up(x) > x, finite(x))
    assert holds(interval.down(x, 0) < x, z3.fpIsNormal(x)) and holds(interval.up(x, 0) > x, z3.fpIsNormal(x))
    assert not holds(interval.down(x, 0) < x, finite(x))
    monkeypatch.setattr(interval, "ULP", interval.ULP / 4)
    assert not holds(interval.down(x) < x, finite(x))


def test_a_centre_lies_in_its_interval(monkeypatch):
    """In a format with 6 bits of precision, where z3 can try every pair of floats."""
    monkeypatch.setattr(interval, "np", ON_FLOATS)
    lo, hi = z3.FPs("lo hi", z3.FPSort(4, 6))

    def inside(centre):
        return holds(z3.And(lo <= centre, centre <= hi), lo <= hi, finite(lo + hi))

    assert inside(interval.Interval.ball(SimpleNamespace(lo=lo, hi=hi))[0])
    assert not inside(0.5 * lo + 0.5 * hi)


def test_a_product_is_extreme_at_the_ends():
    box = a <= x, x <= b, c <= y, y <= d
    assert holds(z3.Or([p * q <= x * y for p in (a, b) for q in (c, d)]), *box)
    assert not holds(z3.Or(a * c <= x * y, b * d <= x * y), *box)


def test_roundings_accumulate():
    """The induction step, for g = (1 + u)**k - 1."""
    before = u > 0, k >= 0, (k + 1) * u < 1, g >= 0, g * (1 - k * u) <= k * u
    after = (1 + g) * (1 + u) - 1
    assert holds(after * (1 - (k + 1) * u) <= (k + 1) * u, *before)
    assert not holds(after <= (k + 1) * u, *before)


def test_inflate_covers_the_result_and_itself(monkeypatch):
    """x and y are the exact error and size. Each is seen too small, and each step of `inflate` rounds down."""
    monkeypatch.setattr(ball, "np", SimpleNamespace(asarray=lambda value: value))
    monkeypatch.setattr(ball, "UNDERFLOW", 0)
    unit = z3.Q(1, 2**53)
    gamma = z3.Q(4, 3) * k * unit

    def covers(ulp):
        monkeypatch.setattr(ball, "ULP", z3.RealVal(Fraction(ulp)) * (1 - 4 * unit))
        computed = ball.inflate((1 - gamma) * x, z3.Q(5, 6) * y, k) * (1 - unit)
        return holds(computed >= x + gamma * y, x >= 0, y >= 0, k >= 0, k * unit <= z3.Q(1, 8))

    assert covers(interval.ULP) and not covers(interval.ULP / 2)
