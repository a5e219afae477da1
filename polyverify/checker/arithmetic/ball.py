"""Midpoint-radius arithmetic: the one home of rounding analysis above `Interval` (proofs/rounding.md).

A ball stands for a quantity that is within `radius` of sum(midpoint[k] * p[k]), where p[0] is 1 and every
other p[k] is some function of size at most 1. With one term that is an ordinary ball of numbers. With more it
is a Taylor model, whose owner knows what the p[k] are. Each operation adds its own rounding to the radius,
and no result depends on how many balls are computed at once. A radius that is NaN or infinite says nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, inflate


@dataclass(frozen=True, eq=False)
class Ball:
    """`midpoint` has the shape (terms, ...), and `radius` the shape (...)."""

    midpoint: Floats
    radius: Floats

    @staticmethod
    def of(*coefficients: Interval) -> "Ball":
        """From an enclosure of each term's coefficient."""
        midpoints, radii = Interval.stack(coefficients).ball()
        return Ball(midpoints, inflate(reduce(np.add, radii), 0.0, len(radii)))

    @staticmethod
    def concatenate(balls: Sequence["Ball"]) -> "Ball":
        """Join along the last axis."""
        midpoint = np.concatenate([ball.midpoint for ball in balls], axis=-1)
        return Ball(midpoint, np.concatenate([ball.radius for ball in balls], axis=-1))

    @cached_property
    def size(self) -> Floats:
        """The sum of the terms' absolute coefficients, rounded."""
        return np.asarray(reduce(np.add, np.abs(self.midpoint)))

    @cached_property
    def _spread(self) -> Floats:
        """The radius, widened to carry the rounding of a weighted sum over the first axis."""
        return inflate(self.radius, self.size, len(self.midpoint) + len(self.radius))

    def __getitem__(self, index: Any) -> "Ball":
        index = index if isinstance(index, tuple) else (index,)
        return Ball(self.midpoint[:, *index], self.radius[index])

    def __neg__(self) -> "Ball":
        return Ball(-self.midpoint, self.radius)

    def __add__(self, other: "Ball") -> "Ball":
        """For balls with the same terms."""
        size = self.size + other.size
        return Ball(
            self.midpoint + other.midpoint, inflate(self.radius + other.radius, size, len(self.midpoint))
        )

    def scaled(self, factors: Floats) -> "Ball":
        """Times exact floats, which broadcast against the radius."""
        reach = np.abs(factors)
        return Ball(
            self.midpoint * factors, inflate(self.radius * reach, self.size * reach, len(self.midpoint))
        )

    def weighted(self, weights: Floats) -> "Ball":
        """The matrix product of exact weights (n, m) with balls of shape (m, k): shape (n, k)."""
        # One product for each row, since a library may add in another order when it sees more rows.
        rows = np.ascontiguousarray(weights)[:, None]
        midpoint = (rows @ self.midpoint[:, None])[:, :, 0]
        return Ball(midpoint, inflate((np.abs(rows) @ self._spread)[:, 0], 0.0, len(self.radius)))

    def quadratic_maximum(self, lo: Floats | float = -1.0, hi: Floats | float = 1.0) -> Floats:
        """For the terms 1, u and 2u² - 1: an upper bound for u from lo to hi, within [-1, 1]; or NaN."""
        constant, line, square = self.midpoint
        # The vertex of a concave parabola; or else the end that is further from the vertex of a convex one.
        uphill = np.where(square < 0, -0.25 * line / square, np.copysign(1.0, line + 2 * square * (lo + hi)))
        u = np.clip(uphill, lo, hi)
        return np.asarray(
            constant + line * u + square * (2 * u * u - 1) + inflate(self.radius, 3 * self.size)
        )
