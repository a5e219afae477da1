"""Midpoint-radius arithmetic: the one home of rounding analysis above `Interval` (proofs/rounding.md).

A ball stands for a quantity that is within `radius` of sum(midpoint[k] * p[k]), where the *term* p[0] is 1 and
every other term is some function of size at most 1. With one term that is an ordinary ball of numbers. The
terms of a *quadratic* in n variables s, each in [-1, 1], are

    1,    s[i],    T₂(s[i]) = 2·s[i]² - 1,    and perhaps the mixed terms s[i]·s[j], in the order of `pairs(n)`.

Each operation adds its own rounding to the radius, and no result depends on how many balls are computed at
once. A ball with a part that is NaN or infinite says nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from polyverify.checker.arithmetic.interval import ULP, Floats, Interval, Ints, ordered_sum

UNDERFLOW = 2.0**-910  # covers 2⁶⁰ underflows, each multiplied by up to 2¹⁰⁰ afterwards


def inflate(error: Floats | float, size: Floats | float, roundings: int) -> Floats:
    """Widen an error bound by the rounding of a computation in plain floats, the bound's own included.

    `size` is that computation with every term taken positive. At most `roundings` lie on the way from any
    operand to its result, or to `error`, and no product may be multiplied by anything large afterwards.
    """
    return np.asarray(error + ((roundings + 2) * ULP * (error + size) + UNDERFLOW))


def rounded_up(value: Floats | float, additions: int = 0) -> Floats:
    """An upper bound on a float computation without subtractions, at most 30 operations deep plus `additions`."""
    return inflate(value, 0.0, 30 + additions)


class Addend(NamedTuple):
    """(weight ± weight_radius) times a ball, which goes to the given `place` and `terms` of a sum."""

    ball: "Ball"
    weight: Floats | float = 1.0
    weight_radius: Floats | None = None
    place: tuple[Any, ...] = (...,)  # an index that names no entry twice
    terms: Ints | None = None  # by default the first ones


@dataclass(frozen=True, eq=False)
class Ball:
    """An array of balls. `midpoint` has the shape (terms, ...), and `radius` the shape (...)."""

    midpoint: Floats
    radius: Floats

    @staticmethod
    def of(interval: Interval) -> "Ball":
        """The ordinary balls that cover some intervals."""
        midpoint, radius = interval.ball()
        return Ball(midpoint[None], radius)

    @staticmethod
    def line(centre: Floats, slope: Floats) -> "Ball":
        """centre + slope·s exactly, as a quadratic in one variable."""
        zero = np.zeros_like(centre)
        return Ball(np.stack([centre, slope, zero]), zero)

    @staticmethod
    def sum(addends: Sequence[Addend], terms: int = 1, shape: tuple[int, ...] | None = None) -> "Ball":
        """Add up multiples of balls, in order. `shape` is needed only if some addend has a `place`."""
        if shape is None:
            shape = np.broadcast(
                *(part for addend in addends for part in (addend.ball.radius, addend.weight))
            ).shape
        midpoint, radius = np.zeros((terms, *shape)), np.zeros(shape)
        for ball, weight, weight_radius, place, into in addends:
            rows = slice(len(ball.midpoint)) if into is None else into
            if into is not None and isinstance(place[0], np.ndarray):
                rows = into[:, None]
            midpoint[rows, *place] += weight * ball._aligned(len(shape))
            # The rounding of the products and of their sum rides on each ball's own radius.
            radius[place] += np.abs(weight) * inflate(ball.radius, ball.size, len(addends) + 1)
            if weight_radius is not None:
                radius[place] += weight_radius * (ball.size + ball.radius)
        return Ball(midpoint, inflate(radius, 0.0, 2 * len(addends) + terms + 2))

    def _aligned(self, axes: int) -> Floats:
        """The midpoint, made to broadcast against that of balls with this many axes."""
        return self.midpoint[:, *[None] * (axes + 1 - self.midpoint.ndim)]

    @cached_property
    def size(self) -> Floats:
        """The sum of the terms' absolute coefficients, rounded."""
        return ordered_sum(np.abs(self.midpoint))

    def __getitem__(self, index: Any) -> "Ball":
        index = index if isinstance(index, tuple) else (index,)
        return Ball(self.midpoint[:, *index], self.radius[index])

    def __neg__(self) -> "Ball":
        return Ball(-self.midpoint, self.radius)

    def __add__(self, other: "Ball") -> "Ball":
        """For balls with the same terms."""
        return Ball.sum([Addend(self), Addend(other)], len(self.midpoint))

    def take(self, columns: Ints) -> "Ball":
        """Select along the last axis."""
        return Ball(self.midpoint.take(columns, axis=-1), self.radius.take(columns, axis=-1))

    def where(self, condition: Any, other: "Ball") -> "Ball":
        """`self` where the condition holds, and elsewhere `other`, which has the same terms."""
        radius = np.where(condition, self.radius, other.radius)
        return Ball(np.where(condition, self._aligned(radius.ndim), other._aligned(radius.ndim)), radius)

    def scaled(self, factors: Floats) -> "Ball":
        """Times exact floats, which broadcast against the radius."""
        return Ball.sum([Addend(self, factors)], len(self.midpoint))

    def weighted(self, weights: Floats) -> "Ball":
        """The matrix product of exact weights (n, m) with balls of shape (m, k): shape (n, k)."""
        # One product for each row, since a library may add in another order when it sees more rows.
        rows = np.ascontiguousarray(weights)[:, None]
        midpoint = (rows @ self.midpoint[:, None])[:, :, 0]
        return Ball(midpoint, inflate((np.abs(rows) @ self._spread)[:, 0], 0.0, len(self.radius)))

    @cached_property
    def _spread(self) -> Floats:
        """The radius, widened to carry the rounding of a weighted sum over the first axis."""
        return inflate(self.radius, self.size, len(self.radius))

    def normalised(self, centre: Floats, scale: Floats) -> "Ball":
        """(self - centre) / scale, for scale > 0. Subtracting first keeps the rounding small if scale is."""
        midpoint = self.midpoint / scale
        midpoint[0] = (self.midpoint[0] - centre) / scale
        return Ball(midpoint, inflate(self.radius / scale, ordered_sum(np.abs(midpoint)), 2))

    def truncated(self, terms: int) -> "Ball":
        """With only the first terms. The sizes of the others join the radius."""
        dropped = ordered_sum(np.abs(self.midpoint[terms:]))
        return Ball(self.midpoint[:terms], inflate(self.radius + dropped, 0.0, len(self.midpoint)))

    def economised(self, radius: Floats) -> "Ball":
        """From ordinary balls for the coefficients of 1, t, t² and perhaps t³, t⁴: a quadratic in s = t / radius.

        s² = (T₂ + 1)/2 and s³ = (T₃ + 3s)/4. The multiples of T₃ and of s⁴ join the error.
        """
        # All rounding rides on each coefficient's own radius, which is scaled with it.
        parts = np.stack([self.midpoint[0], inflate(self.radius, self.size, 16)], axis=1)
        for power in range(1, len(parts)):
            parts[power:] *= radius
        constant, line, square, cube, fourth = [*parts[:, 0], 0.0, 0.0][:5]
        midpoint = np.stack([constant + square / 2, line + 0.75 * cube, square / 2])
        return Ball(midpoint, ordered_sum(parts[:, 1]) + abs(cube) / 4 + abs(fourth))

    def times(self, other: "Ball", variables: int, mixed: bool) -> "Ball":
        """The product of two quadratics in the same variables, with or without its `mixed` terms.

        With constants c, linear parts L and quadratic parts Q, it keeps c·(c' + L' + Q') + c'·(L + Q) + L·L'.
        The sizes of L·Q' + Q·(L' + Q') join the radius. Without `mixed`, neither factor may have such terms.
        """
        axes = max(self.radius.ndim, other.radius.ndim)
        left, right = self._aligned(axes), other._aligned(axes)
        lines, squares = slice(1, 1 + variables), slice(1 + variables, 1 + 2 * variables)
        halves = 0.5 * (left[lines] * right[lines])  # s² = (T₂ + 1)/2
        midpoint = np.zeros((term_count(variables, mixed), *halves.shape[1:]), halves.dtype)
        midpoint[: len(right)] = left[0] * right
        midpoint[1 : len(left)] += right[0] * left[1:]
        midpoint[0] += ordered_sum(halves)
        midpoint[squares] += halves
        line, other_line = (ordered_sum(np.abs(factor[lines])) for factor in (left, right))
        square, other_square = (ordered_sum(np.abs(factor[lines.stop :])) for factor in (left, right))
        error = line * other_square + square * (other_line + other_square)
        if mixed:
            i, j = 1 + pairs(variables)
            midpoint[squares.stop :] += left[i] * right[j] + left[j] * right[i]
        else:
            error = error + (line * other_line - 2 * ordered_sum(np.abs(halves)))
        size, other_size = abs(left[0]) + line + square, abs(right[0]) + other_line + other_square
        error = error + self.radius * (other_size + other.radius) + other.radius * size
        return Ball(midpoint, inflate(error, size * other_size, 2 * (len(left) + len(right)) + 6))

    def range(self, variables: int = 0) -> Interval:
        """Enclose the values of a quadratic in this many variables, one variable at a time.

        A mixed term is shared out first, by |s[i]·s[j]| ≤ (T₂(s[i]) + 1)/4 + (T₂(s[j]) + 1)/4.
        """
        constant: Floats = self.midpoint[0]
        if not variables:
            return Interval(-self.radius, self.radius) + constant
        line, square = self.midpoint[1 : 1 + variables], self.midpoint[1 + variables : 1 + 2 * variables]
        sizes = np.abs(self.midpoint[1:])
        mixed = sizes[2 * variables :]
        share = 0.25 * ordered_sum(mixed[_pairs_of_each(variables)]) if len(mixed) else 0.0
        error = inflate(self.radius, 3 * ordered_sum(sizes), 2 * variables + 8)
        below, above = (
            ordered_sum(peak(line, share + signed) + share) + error for signed in (-square, square)
        )
        return Interval(-below, above) + constant

    def quadratic_maximum(self, lo: Floats | float = -1.0, hi: Floats | float = 1.0) -> Floats:
        """For a quadratic in one variable: an upper bound from lo to hi, within [-1, 1]; or NaN."""
        constant, line, square = self.midpoint
        return np.asarray(constant + peak(line, square, lo, hi) + inflate(self.radius, 3 * self.size, 10))


def peak(line: Floats, square: Floats, lo: Floats | float = -1.0, hi: Floats | float = 1.0) -> Floats:
    """The maximum of line·s + square·T₂(s) for s from lo to hi, but for rounding."""
    # A concave parabola peaks at its vertex. A convex one divides by 0 here, and so goes to its higher end.
    uphill = line + 2 * (lo + hi) * np.maximum(square, 0)
    s = np.fmax(np.fmin(0.25 * uphill / np.abs(np.minimum(square, 0)), hi), lo)
    return np.asarray(line * s + square * (2 * s * s - 1))


def running_totals(sizes: Floats) -> Interval:
    """Enclose the cumulative sums, along the last axis, of numbers that are not negative."""
    totals = sizes.cumsum(axis=-1)
    return Ball(totals[None], inflate(0.0, totals, sizes.shape[-1])).range()


def term_count(variables: int, mixed: bool) -> int:
    """How many terms a quadratic has."""
    return 1 + 2 * variables + (variables * (variables - 1) // 2 if mixed else 0)


@cache
def pairs(variables: int) -> Ints:
    """The variables i > j of each mixed term, in shape (2, terms). That term's number is i(i - 1)/2 + j."""
    return np.array(np.tril_indices(variables, -1))


@cache
def _pairs_of_each(variables: int) -> Ints:
    """Column i lists the mixed terms that hold variable i."""
    return np.array([np.flatnonzero((pairs(variables) == i).any(axis=0)) for i in range(variables)]).T
