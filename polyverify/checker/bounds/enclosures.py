"""A quantity on a batch of boxes, as an interval and a Taylor model at once (proofs/taylor_models.md)."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.ball import Ball
from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.bounds.taylor_model import TaylorModel
from polyverify.checker.network.edges import ZERO, mapped
from polyverify.checker.network.formula import Arithmetic


@dataclass(frozen=True, eq=False)
class Enclosure:
    """`bounds` alone says whether the quantity is defined. Where it is, the `model` holds too."""

    bounds: Interval
    model: TaylorModel

    @staticmethod
    def of(bounds: Interval, model: TaylorModel) -> "Enclosure":
        """Let each of the two tighten the other."""
        bounds = bounds.narrowed(model.range())
        return Enclosure(bounds, model.or_better(TaylorModel.flat(bounds)))

    @staticmethod
    def flat(bounds: Interval) -> "Enclosure":
        """For a quantity of which nothing is known but its bounds."""
        return Enclosure(bounds, TaylorModel.flat(bounds))

    def __getitem__(self, row: int) -> "Enclosure":
        return Enclosure(self.bounds[row], self.model[row])

    def __neg__(self) -> "Enclosure":
        return Enclosure(-self.bounds, -self.model)

    def __add__(self, other: "Enclosure") -> "Enclosure":
        return Enclosure.of(self.bounds + other.bounds, self.model + other.model)

    def __mul__(self, other: "Enclosure") -> "Enclosure":
        return Enclosure.of(self.bounds * other.bounds, self.model * other.model)

    def mapped(self, a: Fraction, b: Fraction = ZERO) -> "Enclosure":
        """a·self + b."""
        if a == 1 and b == 0:
            return self
        return Enclosure(mapped(self.bounds, a, b), self.model.affine(Interval.exact(a), Interval.exact(b)))

    def within(self, bounds: Interval) -> "Enclosure":
        """With other bounds on the same quantity, which count only where they are defined."""
        return Enclosure.of(self.bounds.narrowed(bounds), self.model)

    def narrowed(self, other: "Enclosure") -> "Enclosure":
        """With another enclosure of the same quantity, which counts only where it is defined."""
        ball = Ball(other.model.ball.midpoint, np.where(other.bounds.defined, other.model.error, np.nan))
        model = self.model.or_better(TaylorModel(other.model.variables, ball))
        return Enclosure(self.bounds.narrowed(other.bounds), model)


def _apply(function: str | int, x: Enclosure) -> Enclosure:
    """Taylor's theorem in t = x - (the centre of its bounds), with Lagrange's remainder of order 3."""
    whole = taylor(function, x.bounds, 3)
    if function == 2:
        return Enclosure.of(whole[0], x.model * x.model)
    centre, radius = x.bounds.ball()
    t, t_bounds = x.model.normalised(centre, np.ones_like(radius)), Interval(-radius, radius)
    value, slope, bend = taylor(function, Interval(centre), 2)
    slope = slope + whole[3] * (0.75 * Interval(radius) ** 2)  # t³ is within r³/4 of 3r²t/4
    linear, quadratic = slope.ball()[0], bend.ball()[0]
    rest = value + (slope - linear) * t_bounds + (bend - quadratic) * t_bounds**2
    rest = rest + 0.25 * whole[3] * t_bounds**3
    parts = [TaylorModel.flat(rest).multiple(), t.multiple(linear), (t * t).multiple(quadratic)]
    return Enclosure.of(whole[0], TaylorModel.sum(parts))


def _conjoin(f: Enclosure, g: Enclosure, alpha: Fraction) -> Enclosure:
    """(f + g - √((f - αg)² + (1 - α²)g²)) / (1 + α), within the exact range of the R-conjunction."""
    lean = f + g.mapped(-alpha)
    root = (
        _apply("abs", lean)
        if alpha == 1
        else _apply("sqrt", _apply(2, lean) + _apply(2, g).mapped(1 - alpha**2))
    )
    printed = (f + g + -root).mapped(1 / (1 + alpha))
    return Enclosure.flat(conjunction(f.bounds, g.bounds, alpha)).narrowed(printed)


ENCLOSURES = Arithmetic[Enclosure](Enclosure.flat, _apply, _conjoin)
