"""Carrying the gap between two linked formulas through their steps (proofs/propagation.md)."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction_slopes
from polyverify.checker.bounds.enclosures import ENCLOSURES, Enclosure
from polyverify.checker.bounds.taylor_model import TaylorModel
from polyverify.checker.network.formula import Arithmetic


@dataclass(frozen=True, eq=False)
class Change:
    """One step's value in the `first` network and in the `second`. Where both have one, `gap` is second - first."""

    first: Enclosure
    second: Enclosure
    gap: Enclosure

    @staticmethod
    def of(first: Enclosure, second: Enclosure, carried: Enclosure) -> "Change":
        """With the better of a carried gap and the plain difference, which alone is finite across a jump."""
        return Change(first, second, (second + -first).narrowed(carried))

    @property
    def hull(self) -> Interval:
        """Every number between the two values."""
        return self.first.bounds.hull(self.second.bounds)

    def __neg__(self) -> "Change":
        return Change(-self.first, -self.second, -self.gap)

    def __add__(self, other: "Change") -> "Change":
        return Change(self.first + other.first, self.second + other.second, self.gap + other.gap)

    def __mul__(self, other: "Change") -> "Change":
        """p'q' - pq = (p' - p)·q + p'·(q' - q)."""
        gap = self.gap * other.first + self.second * other.gap
        return Change(self.first * other.first, self.second * other.second, gap)


def _constant(value: Interval) -> Change:
    """A number that is the same in both networks."""
    return Change(Enclosure.flat(value), Enclosure.flat(value), Enclosure.flat(Interval(0.0)))


def _apply(function: str | int, x: Change) -> Change:
    """f(b) - f(a) = (the mean of f' from a to b)·(b - a).

    About the hull's centre c, f'(t) is within (f'' - m)·(t - c) of the line f'(c) + m·(t - c), for any m. A
    line's mean is its value at (a + b)/2.
    """
    _, slopes, half_bends = taylor(function, x.hull, 2)
    (centre, radius), bends = x.hull.ball(), 2 * half_bends
    bend = bends.ball()[0]
    rest = taylor(function, Interval(centre), 1)[1] + (bends - bend) * Interval(-radius, radius)
    offset = x.first.model.mean(x.second.model).normalised(centre, np.ones_like(radius))
    mean = TaylorModel.sum([TaylorModel.flat(rest).multiple(), offset.multiple(bend)])
    gap = Enclosure.of(slopes.or_entire(), mean) * x.gap
    return Change.of(ENCLOSURES.apply(function, x.first), ENCLOSURES.apply(function, x.second), gap)


def _conjoin(f: Change, g: Change, alpha: Fraction) -> Change:
    """The mean value theorem, in both operands."""
    by_f, by_g = (Enclosure.flat(slope.or_entire()) for slope in conjunction_slopes(f.hull, g.hull, alpha))
    first, second = ENCLOSURES.conjoin(f.first, g.first, alpha), ENCLOSURES.conjoin(f.second, g.second, alpha)
    return Change.of(first, second, by_f * f.gap + by_g * g.gap)


CHANGES = Arithmetic[Change](_constant, _apply, _conjoin)
