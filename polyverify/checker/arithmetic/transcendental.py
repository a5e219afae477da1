"""Ranges of the transcendental functions. Arb supplies every value; libm is never trusted."""

import math
from functools import cache

import numpy as np
from flint import arb, ctx

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval

PI = Interval(math.pi, math.nextafter(math.pi, 4))
_EXP_LIMIT = 700.0
EXP_DEGREE = 9
EXP_MARGIN = 2.0**-48  # covers the relative error of that Taylor polynomial, as computed


def _enclose(method: str, x: float) -> tuple[float, float]:
    """Floats below and above a function's value at one point, by Arb's method of that name; or NaN."""
    value = getattr(arb(x), method)()
    if not (math.isfinite(x) and value.is_finite()):
        return math.nan, math.nan
    near = float(value.mid())
    if value == near:
        return near, near
    lo, hi = math.nextafter(near, -math.inf), math.nextafter(near, math.inf)
    # Arb's comparisons hold for the whole ball, so no conversion and no precision setting is believed.
    return (lo, hi) if arb(lo) <= value <= arb(hi) else (math.nan, math.nan)


def _at(method: str, x: Floats) -> Interval:
    """Enclose a function at each of some points, with one call of Arb for each distinct one."""
    points, places = np.unique(x, return_inverse=True)
    with ctx.workprec(128):
        ends = np.array([_enclose(method, point) for point in points.tolist()]).reshape(-1, 2)
    return Interval(ends[:, 0], ends[:, 1])[places.reshape(x.shape)]


def ends_hull(method: str, x: Interval) -> Interval:
    """The range of a function that is monotone on x. `method` is Arb's name for it."""
    values = _at(method, np.stack([x.lo, x.hi]))
    return values[0].hull(values[1])


@cache
def _exp_of_eighths(count: int) -> tuple[float, float]:
    """Floats below and above exp(count / 8)."""
    with ctx.workprec(128):
        return _enclose("exp", count / 8)


def exp(x: Interval) -> Interval:
    """exp(k/8) from Arb, times a Taylor polynomial for the rest: see proofs/elementary.md."""
    ends = np.clip(np.nan_to_num(np.stack([x.lo, x.hi])), -_EXP_LIMIT, _EXP_LIMIT)
    eighths = np.rint(8 * ends)
    rest, series = ends - eighths / 8, np.zeros_like(ends)  # exact, and |rest| <= 1/16
    for order in range(EXP_DEGREE, -1, -1):
        series = series * rest + 1 / math.factorial(order)
    counts, places = np.unique(eighths, return_inverse=True)
    table = np.array([_exp_of_eighths(int(count)) for count in counts]).reshape(-1, 2)
    scale = Interval(table[:, 0], table[:, 1])[places.reshape(ends.shape)]
    values = (scale * series * Interval(1 - EXP_MARGIN, 1 + EXP_MARGIN)).where(ends != 0, 1.0)
    lo, hi = np.where(x.lo < -_EXP_LIMIT, 0, values.lo[0]), np.where(x.hi > _EXP_LIMIT, np.inf, values.hi[1])
    return Interval(lo, hi).only(x.defined)


def _may_hit(x: Interval, phase: float, period: float) -> Bools:
    """Whether x may hold (phase + k * period) * pi for an integer k."""
    turns = (x / PI - phase) / period
    return ~(np.ceil(turns.lo) > turns.hi)


def _wave(method: str, crest: float, x: Interval) -> Interval:
    """The range of sin or cos, which is 1 at (crest + 2k)·π and -1 half a period on, and monotone in between."""
    unit = Interval(-1.0, 1.0)
    ends = unit.narrowed(ends_hull(method, x))
    lo, hi = np.where(_may_hit(x, crest + 1, 2), -1, ends.lo), np.where(_may_hit(x, crest, 2), 1, ends.hi)
    return Interval(lo, hi).only(x.defined)


def sin(x: Interval) -> Interval:
    """The range of the sine."""
    return _wave("sin", 0.5, x)


def cos(x: Interval) -> Interval:
    """The range of the cosine."""
    return _wave("cos", 0.0, x)


def tan(x: Interval) -> Interval:
    """The range of the tangent, which is undefined where x may hold a pole."""
    return ends_hull("tan", x).only(~_may_hit(x, 0.5, 1))


def sigmoid(x: Interval) -> Interval:
    """The range of 1 / (1 + exp(-x))."""
    return (1 + exp(-x)).reciprocal().narrowed(Interval(0.0, 1.0))


def softplus(x: Interval) -> Interval:
    """log(1 + exp(x)) increases. At each end e it is max(e, 0) + log(1 + exp(-|e|)), which cannot overflow."""
    ends = np.stack([x.lo, x.hi])
    values = Interval(np.maximum(ends, 0)) + ends_hull("log1p", exp(Interval(-np.abs(ends))))
    return Interval(values.lo[0], values.hi[1]).only(x.defined)
