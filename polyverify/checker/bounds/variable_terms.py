"""One variable's part of the Lagrangian rule: its tables, and the maximum of their weighted sum."""

import math
from dataclasses import dataclass

import numpy as np

from polyverify.checker.arithmetic.ball import Ball
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints, down, up
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.network.strict_json import require

_NOTHING = -(2.0**1000)  # the maximum over an empty interval


def tangent_point(lo: Floats, hi: Floats) -> Floats:
    """The middle, or as near to it as keeps the tangent of d² from being negative between lo and hi."""
    return np.asarray(np.clip(0.5 * (lo + hi), 2 * np.minimum(hi, 0), 2 * np.maximum(lo, 0)))


@dataclass(frozen=True, eq=False)
class DifferenceTables:
    """For terms g(v) - g(v - d) + weight·d: g, its second derivative, its jump on entering each cell, the weight."""

    values: Ball
    bends: Ball
    jumps: Ball | None
    partner_weights: Floats


@dataclass(frozen=True, eq=False)
class VariableTerms:
    """The terms of one variable v, and of its partner d, in the equations `rows`: tables of shape (rows, cells).

    A row gets values(v) + slopes(v)·d or, with `differences`, values(v) and a difference whose derivative by d
    at 0 is slopes(v). `variable` and `partner` are the places of their intervals in a box. L is the sum of the
    rows, each times its multiplier.
    """

    variable: int
    partition: Partition
    rows: Ints
    values: Ball
    partner: int | None = None
    slopes: Ball | None = None
    differences: DifferenceTables | None = None

    def maxima(self, multipliers: Floats, boxes: Interval, parts: Interval) -> Floats:
        """Upper bounds on L over some parts, shape (k, n), of the variable's interval in each of n boxes.

        The result has the shape (variants, 2, k, n). In each variant, L is at most the linear interpolation
        between the two figures as the partner goes from one end of its interval to the other.
        """
        weights = multipliers[:, self.rows]
        cover = _Cover(self.partition, parts, np.arange(len(weights)))
        values = cover.listed(self.values.weighted(weights))
        plain = values.quadratic_maximum(*cover.ends)
        if self.slopes is None:
            return cover.maxima(plain)[None, None].repeat(2, axis=1)
        slopes, change = self.slopes.weighted(weights), boxes[self.partner]
        ends = np.stack([change.lo, change.hi])[:, cover.case]
        own = cover.listed(slopes)
        tangent = np.stack([(values + own.scaled(end)).quadratic_maximum(*cover.ends) for end in ends])
        if self.differences is None:
            return cover.maxima(tangent)[None]

        # g(v) - g(v - d) is g'(ξ)·d, and also g'(v)·d - g''(ξ)·d²/2, for some ξ between v - d and v.
        window = cover.window(change)
        steepest = Interval(-window.maximum(-slopes), window.maximum(slopes)).or_entire()
        first_order = up(plain + (steepest * ends).hi)
        bend = window.maximum(-self.differences.bends.weighted(weights))
        # bend·d²/2 is at most its chord if bend ≥ 0, and otherwise at most its tangent at any point.
        touch = Interval(tangent_point(change.lo, change.hi)[cover.case])
        half_square = (Interval(ends) ** 2 * 0.5).where(bend >= 0, touch * ends - touch**2 * 0.5)
        second_order = (half_square * bend + tangent).hi
        variants = np.stack([first_order, np.where(np.isfinite(bend), second_order, first_order)])
        smooth = up(cover.maxima(variants) + self._jumps(weights, boxes))
        return np.concatenate(
            [smooth, self._two_values(weights, cover, parts, change, cover.maxima(plain))[None]]
        )

    def _two_values(
        self, weights: Floats, cover: "_Cover", parts: Interval, change: Interval, rest: Floats
    ) -> Floats:
        """The variant that bounds g(v) and -g(v - d) apart, and so converges however rough g is."""
        assert self.differences is not None
        g, earlier = self.differences.values.weighted(weights), parts - change
        within = Interval(*np.clip([earlier.lo, earlier.hi], *self.partition.domain))
        before = _Cover(self.partition, within, np.arange(len(weights)))
        own_weight = (Interval(weights.T) * self.differences.partner_weights[:, None]).sum()
        ends = np.stack([change.lo, change.hi])[:, None]
        return (own_weight * ends + rest + cover.maximum(g) + before.maximum(-g)).hi

    def _jumps(self, weights: Floats, boxes: Interval) -> Floats | float:
        """What the jumps between v - d and v can add to the differences."""
        if self.differences is None or self.differences.jumps is None:
            return 0.0
        own, change = boxes[self.variable], boxes[self.partner]
        first, last, _ = self.partition.locate(own.hull(own - change))
        cells = np.arange(len(self.partition.lo))[:, None]
        passed = (first < cells) & (cells <= last) & (change.magnitude > 0)
        sizes = self.differences.jumps.weighted(weights).radius.T
        return Interval(np.where(passed, sizes, 0.0)).sum().hi


class _Cover:
    """Every cell that meets each of some intervals, as flat lists of `cell` and of the interval's `case`."""

    def __init__(self, partition: Partition, parts: Interval, cases: Ints) -> None:
        self._partition, self._shape = partition, parts.lo.shape
        self._present = np.flatnonzero(parts.lo <= parts.hi)
        parts = Interval(parts.lo.ravel(), parts.hi.ravel())[self._present]
        first, last, inside = partition.locate(parts)
        require(inside, "a variable's interval leaves its table")
        counts = last - first + 1
        self._starts = np.cumsum(counts) - counts
        listed = np.repeat(np.arange(len(counts)), counts)
        self._parts = parts[listed]
        self.case = np.broadcast_to(cases, self._shape).ravel()[self._present][listed]
        self.cell = np.arange(len(listed)) + (first - self._starts)[listed]
        # Only the first and the last cell of an interval can be cut by it.
        lo, hi = np.full(len(self.case), -1.0), np.ones(len(self.case))
        lo[self._starts] = down(down(parts.lo - partition.centre[first]) / partition.radius[first]).clip(
            -1, 1
        )
        hi[self._starts + counts - 1] = up(
            up(parts.hi - partition.centre[last]) / partition.radius[last]
        ).clip(-1, 1)
        self.ends = lo, hi

    def maxima(self, values: Floats) -> Floats:
        """From a value for each listed cell, the largest of each interval. An empty interval gets the lowest float."""
        result = np.full((*values.shape[:-1], math.prod(self._shape)), _NOTHING)
        if len(self._starts):
            result[..., self._present] = np.maximum.reduceat(values, self._starts, axis=-1)
        return result.reshape(*values.shape[:-1], *self._shape)

    def listed(self, table: Ball) -> Ball:
        """The listed cells of a table (n, cells)."""
        flat = Ball(table.midpoint.reshape(len(table.midpoint), -1), table.radius.ravel())
        return flat.take(self.case * len(self._partition.lo) + self.cell)

    def maximum(self, table: Ball) -> Floats:
        """An upper bound on a table (n, cells) over each interval."""
        return self.maxima(self.listed(table).quadratic_maximum(*self.ends))

    def window(self, change: Interval) -> "_Cover":
        """For each listed cell, the points that lie between its points v and v - d."""
        lo = np.maximum(self._partition.lo[self.cell], self._parts.lo) - np.maximum(change.hi, 0)[self.case]
        hi = np.minimum(self._partition.hi[self.cell], self._parts.hi) - np.minimum(change.lo, 0)[self.case]
        # The range of v - d is known to lie in the table, whatever the intervals of v and d allow.
        within = np.clip([down(lo), up(hi)], *self._partition.domain)
        return _Cover(self._partition, Interval(*within), self.case)
