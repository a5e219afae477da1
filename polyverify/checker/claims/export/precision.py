"""Floating-point types, and the error of one operation in them (proofs/code.md)."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.network.strict_json import reals, require


@dataclass(frozen=True)
class Precision:
    """A floating-point type: a result r with |r| <= `limit` is rounded by at most `unit` * |r| + `tiny`."""

    dtype: Any
    unit: float
    tiny: float
    limit: float

    @property
    def divisor_shift(self) -> float:
        """A constant to add to a Euclidean length before dividing by it, which outweighs the underflow of its
        squares.
        """
        return 8 * math.sqrt(self.tiny)

    def nearest(self, values: ArrayLike) -> Floats:
        """The values rounded to this type, as doubles."""
        return np.asarray(values, dtype=self.dtype).astype(np.float64)

    def first_from(self, position: Fraction | float, strict: bool = False) -> float:
        """The least number of this type that is at least `position`, or above it if `strict`."""
        near = self.dtype(float(position))  # one of the two neighbours, even though it is rounded twice
        passes = float(near) > position if strict else float(near) >= position
        return float(near if passes else np.nextafter(near, self.dtype(np.inf)))

    def on_grid(self, origin: float, spacing: float, positions: ArrayLike) -> Floats:
        """The numbers origin + position * spacing, as code computes them in this type."""
        computed = self.dtype(origin) + np.asarray(positions, dtype=self.dtype) * self.dtype(spacing)
        return np.asarray(computed, dtype=np.float64)

    def adjoins(self, number: float, position: float) -> bool:
        """Whether a number is `position` rounded to this type, up or down."""
        return number in (self.first_from(position), -self.first_from(-position))

    def read(self, values: Any, *shape: int | None) -> Floats:
        """A certificate's array of this shape, each of whose numbers the type must hold exactly."""
        array = reals(values, *shape)
        require(self.nearest(array) == array, "a number of the program does not fit its type")
        return array

    def input_error(self, size: Floats) -> Floats:
        """How far rounding moves a real, if it or its float is at most `size`; by way of a double, too."""
        half_spacing = np.ldexp(self.unit, np.frexp(np.maximum(size, self.tiny))[1] - 1)
        return np.asarray(half_spacing * (1 + 2.0**-28))

    def summation_share(self, additions: Floats) -> Floats:
        """A term that takes part in n additions gains an error of at most n*u / (1 - n*u) of its size."""
        require(additions * self.unit < 0.25, "a sum has too many terms for its type")
        return additions * self.unit / (1 - additions * self.unit) * (1 + 2.0**-48)

    def rounded(self, size: Floats, error: Floats) -> "Rounded":
        """Round a result within `error` of one of at most `size`. NaN stands for a possible overflow."""
        error = rounded_up(error + self.unit * (size + error) + self.tiny)
        size = rounded_up(size)
        return Rounded(self, size, np.where(size + error <= self.limit, error, np.nan))


PRECISIONS = {
    "float32": Precision(np.float32, 2.0**-24, 2.0**-126, 2.0**126),
    "float64": Precision(np.float64, 2.0**-53, 2.0**-1022, 2.0**1022),
}
EXACT = Precision(np.float64, 0.0, 0.0, 2.0**1022)


@dataclass(frozen=True)
class Rounded:
    """A computed number within `error` of an exact one, whose absolute value is at most `size`."""

    precision: Precision
    size: Floats
    error: Floats

    def __add__(self, other: "Rounded") -> "Rounded":
        return self.precision.rounded(self.size + other.size, self.error + other.error)

    def __mul__(self, other: "Rounded") -> "Rounded":
        carried = self.error * (other.size + other.error) + self.size * other.error
        return self.precision.rounded(self.size * other.size, carried)


def inverse_error(x: Interval, error: Floats) -> Floats:
    """How far 1/x moves when x moves by at most `error`: |1/(x + e) - 1/x| = |e| / |x (x + e)|."""
    return (error * x.reciprocal() / (x + Interval(-error, error))).magnitude
