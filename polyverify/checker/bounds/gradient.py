"""Values with enclosures of their slopes (proofs/slopes.md)."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction, conjunction_slopes
from polyverify.checker.network.formula import Arithmetic, Step, trace


@dataclass(frozen=True)
class Gradient:
    """Where `value` is defined: for any x, y in a box, f(y) - f(x) is in the sum of slopes[i] * (y - x)[i].

    `value` has shape (boxes,) and `slopes` (inputs, boxes), or shapes that broadcast to these. A jump makes
    an end infinite.
    """

    value: Interval
    slopes: Interval

    @staticmethod
    def input(boxes: Interval, index: int) -> "Gradient":
        """One input of boxes with shape (inputs, boxes)."""
        return Gradient(boxes[index], Interval((np.arange(len(boxes.lo)) == index)[:, None]))

    def __neg__(self) -> "Gradient":
        return Gradient(-self.value, -self.slopes)

    def __add__(self, other: "Gradient") -> "Gradient":
        return Gradient(self.value + other.value, self.slopes + other.slopes)

    def __mul__(self, other: "Gradient") -> "Gradient":
        return Gradient(self.value * other.value, self.value * other.slopes + other.value * self.slopes)


def _apply(function: str | int, x: Gradient) -> Gradient:
    """The chain rule, with every difference quotient of the function on the range of x."""
    value, slope = taylor(function, x.value, 1)
    return Gradient(value, slope.or_entire() * x.slopes)


def _conjoin(f: Gradient, g: Gradient, alpha: Fraction) -> Gradient:
    """The chain rule for an R-conjunction."""
    by_f, by_g = conjunction_slopes(f.value, g.value, alpha)
    return Gradient(conjunction(f.value, g.value, alpha), by_f * f.slopes + by_g * g.slopes)


GRADIENTS = Arithmetic[Gradient](lambda value: Gradient(value, Interval([[0.0]])), _apply, _conjoin)


def formula_slopes(steps: Sequence[Step], sources: Sequence[Hashable], boxes: Interval) -> Interval:
    """A formula's slopes by the `sources` that its "input" steps name, on boxes of shape (sources, n)."""
    gradient = trace(steps, lambda source: Gradient.input(boxes, sources.index(source)), GRADIENTS)[-1]
    return gradient.slopes + np.zeros_like(boxes.lo)
