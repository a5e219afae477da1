"""Batched intervals with outward rounding (proofs/rounding.md).

Containment: if real operands lie in the operand intervals, the exact result is defined and lies in the
result. A NaN end withdraws that promise ("may be undefined"), and every operation passes it on.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

ULP = 2.0**-52
TINY = 2.0**-1074


def require_ieee() -> None:
    """The lemmas assume rounding to nearest and gradual underflow; a loaded library can switch either off."""
    small, one = np.full(64, 2.0**-1022), np.ones(64)
    if not ((small / 4) * 4 == small).all():
        raise FloatingPointError("This process flushes subnormals to zero; check in a fresh process.")
    if not ((one + ULP / 4 == 1) & (one + 0.75 * ULP > 1) & (-one - 0.75 * ULP < -1)).all():
        raise FloatingPointError("This process does not round to nearest; check in a fresh process.")


def down(x: Floats, underflow: float = TINY) -> Floats:
    """At most any real that rounds to x. A sum cannot underflow, so it passes 0 and keeps exact zeros."""
    return x - (np.abs(x) * ULP + underflow)


def up(x: Floats, underflow: float = TINY) -> Floats:
    """The mirror image of `down`."""
    return x + (np.abs(x) * ULP + underflow)


def bracket(value: Fraction | float) -> tuple[float, float]:
    """The nearest floats below and above an exact number. Beyond the largest float, one is infinite."""
    try:
        near = float(value)
    except OverflowError:
        near = math.inf if value > 0 else -math.inf
    excess: float = near  # has the sign of near - value
    if not isinstance(value, Fraction):
        excess = int(near > value) - int(near < value)
    elif math.isfinite(near):  # much faster than comparing a float with a Fraction
        numerator, denominator = near.as_integer_ratio()
        excess = numerator * value.denominator - value.numerator * denominator
    return (
        math.nextafter(near, -math.inf) if excess > 0 else near,
        math.nextafter(near, math.inf) if excess < 0 else near,
    )


def ordered_sum(terms: Floats) -> Floats:
    """Add along the first axis, from first to last. The order of NumPy's own sum depends on the other axes."""
    if len(terms) > 4 and terms.size < 64 * len(terms):
        return np.asarray(np.add.accumulate(terms)[-1])
    return np.asarray(reduce(np.add, terms)) if len(terms) else np.zeros(terms.shape[1:])


def _sum_error(terms: Floats) -> Floats:
    """A bound on the rounding of `ordered_sum`, and of adding this bound to it."""
    return len(terms) * ULP * ordered_sum(np.abs(terms))


class Interval:
    """Arrays `lo` and `hi` of one shape. Floats in an operation stand for themselves, exactly."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # makes `array * interval` come here

    def __init__(self, lo: ArrayLike, hi: ArrayLike | None = None) -> None:
        self.lo: Floats = np.asarray(lo, dtype=np.float64)
        self.hi: Floats = self.lo if hi is None else np.asarray(hi, dtype=np.float64)

    @staticmethod
    def exact(value: Fraction | float) -> "Interval":
        """The narrowest interval that holds a rational."""
        return Interval(*bracket(value))

    @staticmethod
    def stack(items: Iterable["Interval"], axis: int = 0) -> "Interval":
        """Join intervals along a new axis, after broadcasting them to one shape."""
        ends = np.broadcast_arrays(*(end for item in items for end in (item.lo, item.hi)))
        return Interval(np.stack(ends[::2], axis), np.stack(ends[1::2], axis))

    @staticmethod
    def concatenate(items: Iterable["Interval"], axis: int = 0) -> "Interval":
        """Join intervals along an axis that they have."""
        lo, hi = zip(*((item.lo, item.hi) for item in items), strict=True)
        return Interval(np.concatenate(lo, axis), np.concatenate(hi, axis))

    def __repr__(self) -> str:
        return f"Interval({self.lo!r}, {self.hi!r})"

    def __getitem__(self, index: Any) -> "Interval":
        return Interval(self.lo[index], None if self.hi is self.lo else self.hi[index])

    def __setitem__(self, index: Any, value: "Interval") -> None:
        """Only for an interval that was given two arrays of its own."""
        self.lo[index], self.hi[index] = value.lo, value.hi

    @property
    def defined(self) -> Bools:
        """False where an end is NaN."""
        return self.lo <= self.hi

    @property
    def magnitude(self) -> Floats:
        """The largest absolute value."""
        return np.maximum(-self.lo, self.hi)

    @property
    def mignitude(self) -> Floats:
        """The least absolute value."""
        return np.maximum(np.maximum(self.lo, -self.hi), 0)

    def ball(self) -> tuple[Floats, Floats]:
        """A centre in the interval and a radius that covers it, or else a radius that is not finite."""
        centre = 0.5 * (self.lo + self.hi)  # halving each end first could round a subnormal out of it
        return centre, up(np.maximum(self.hi - centre, centre - self.lo), 0)

    def __neg__(self) -> "Interval":
        return Interval(-self.hi, None if self.hi is self.lo else -self.lo)

    def __abs__(self) -> "Interval":
        return Interval(self.mignitude, self.magnitude)

    def __add__(self, other: "Operand") -> "Interval":
        other = _lift(other)
        return Interval(down(self.lo + other.lo, 0), up(self.hi + other.hi, 0))

    def __sub__(self, other: "Operand") -> "Interval":
        return self + -_lift(other)

    def __rsub__(self, other: "Operand") -> "Interval":
        return -self + other

    def __mul__(self, other: "Operand") -> "Interval":
        other = _lift(other)
        products = [x * y for x in self._ends() for y in other._ends()]
        lo, hi = reduce(np.minimum, products), reduce(np.maximum, products)
        if (np.abs(lo * hi) > 0).all():
            return Interval(down(lo), up(hi))
        # An infinite end stands for large reals, so 0 * inf is 0. An end of 0 is exact unless it underflowed.
        lo, hi = down(reduce(np.fmin, products)), up(reduce(np.fmax, products))
        negative = (self.lo < 0) & (other.hi > 0) | (self.hi > 0) & (other.lo < 0)
        positive = (self.hi > 0) & (other.hi > 0) | (self.lo < 0) & (other.lo < 0)
        product = Interval(np.where(negative, lo, np.fmax(lo, 0)), np.where(positive, hi, np.fmin(hi, 0)))
        return product.only(self.defined & other.defined)

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: "Operand") -> "Interval":
        return self * _lift(other).reciprocal()

    def __rtruediv__(self, other: "Operand") -> "Interval":
        return self.reciprocal() * other

    def _ends(self) -> tuple[Floats, ...]:
        """The distinct arrays of ends: only one if the intervals are points."""
        return (self.lo,) if self.hi is self.lo else (self.lo, self.hi)

    def reciprocal(self) -> "Interval":
        """Enclose 1/x, which is undefined where the interval holds 0."""
        return Interval(down(1 / self.hi), up(1 / self.lo)).only(self.mignitude > 0)

    def sqrt(self) -> "Interval":
        """The square root, which is undefined where the interval goes below 0."""
        return Interval(down(np.sqrt(self.lo), 0), up(np.sqrt(self.hi), 0)).only(self.lo >= 0)

    def __pow__(self, exponent: int) -> "Interval":
        if exponent < 0:
            return self.reciprocal() ** -exponent
        if exponent < 2:
            return self if exponent else Interval(np.ones_like(self.lo)).only(self.defined)
        if exponent % 2 == 0:
            return (abs(self) * abs(self)) ** (exponent // 2)
        ends = Interval(np.stack([self.lo, self.hi]))  # an odd power is increasing
        powers = ends * ends ** (exponent - 1)
        return Interval(powers.lo[0], powers.hi[1])

    def sum(self, axis: int = 0) -> "Interval":
        """Add along an axis, in an order that does not depend on the other axes."""
        lo, hi = np.moveaxis(self.lo, axis, 0), np.moveaxis(self.hi, axis, 0)
        return Interval(ordered_sum(lo) - _sum_error(lo), ordered_sum(hi) + _sum_error(hi))

    def minimum(self, other: "Interval") -> "Interval":
        """Enclose the lesser of two quantities."""
        return Interval(np.minimum(self.lo, other.lo), np.minimum(self.hi, other.hi))

    def hull(self, other: "Interval") -> "Interval":
        """The narrowest interval that holds both."""
        return Interval(np.minimum(self.lo, other.lo), np.maximum(self.hi, other.hi))

    def narrowed(self, other: "Interval") -> "Interval":
        """Intersect with another enclosure of the same quantity. `self` alone says whether it is defined."""
        known = other.defined
        return Interval(
            np.maximum(self.lo, np.where(known, other.lo, -np.inf)),
            np.minimum(self.hi, np.where(known, other.hi, np.inf)),
        )

    def where(self, condition: Bools, other: "Operand") -> "Interval":
        """`self` where the condition holds, and `other` elsewhere."""
        other = _lift(other)
        return Interval(np.where(condition, self.lo, other.lo), np.where(condition, self.hi, other.hi))

    def only(self, defined: Bools) -> "Interval":
        """Undefined wherever the condition fails."""
        return self.where(defined, np.nan)

    def or_entire(self) -> "Interval":
        """The whole real line where it is undefined, for a quantity that is known to be a real number."""
        return self.where(self.defined, Interval(-np.inf, np.inf))


Operand = Interval | Floats | float


def _lift(value: Operand) -> Interval:
    """An operand as an interval. Floats become points."""
    return value if isinstance(value, Interval) else Interval(value)
