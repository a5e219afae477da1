"""Ranges, slopes and jumps of the edges that leave one node, over any interval (proofs/cells.md)."""

from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, inflate
from polyverify.checker.bounds.cells import Partition, Series
from polyverify.checker.bounds.patches import Patches, Windows

Span = tuple[Ints, Ints, Bools]  # from Partition.locate


class Extremes:
    """The hull of any run of columns, from two overlapping runs of length 2**k."""

    def __init__(self, columns: Interval) -> None:
        self._columns = columns

    @cached_property
    def _runs(self) -> Interval:
        levels, count = [self._columns], self._columns.lo.shape[1]
        while (step := 1 << len(levels) - 1) < count:
            levels.append(levels[-1].hull(levels[-1][:, np.minimum(np.arange(count) + step, count - 1)]))
        return Interval(np.hstack([level.lo for level in levels]), np.hstack([level.hi for level in levels]))

    def over(self, first: Ints, last: Ints) -> Interval:
        if len(first) == 1:  # a wide network is asked once, so spare it the memory
            run = self._columns[:, first[0] : last[0] + 1]
            return Interval(run.lo.min(axis=1, keepdims=True), run.hi.max(axis=1, keepdims=True))
        level = np.frexp(last - first + 1)[1] - 1
        start, runs = level * self._columns.lo.shape[1], self._runs
        left, right = start + first, start + last + 1 - (1 << level)
        lo = np.minimum(runs.lo.take(left, axis=1), runs.lo.take(right, axis=1))
        return Interval(lo, np.maximum(runs.hi.take(left, axis=1), runs.hi.take(right, axis=1)))


class Table:
    """Functions given by a patch on each cell. Results have shape (edges, boxes)."""

    def __init__(self, cells: Patches) -> None:
        self.cells = cells
        self._extremes = Extremes(cells.range())

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self.cells)

    def range(self, span: Span) -> Interval:
        hull = self._extremes.over(*span[:2])
        return hull if span[2].all() else hull.only(span[2])

    def cover(self, span: Span) -> Patches:
        """Holds only where `range` is defined."""
        return self._windows.cover(*span[:2])


def value_table(partition: Partition, series: Series) -> Table:
    return Table(Patches.from_powers(partition.lo, partition.hi, series.centres, series.radii))


class Slopes:
    """How far the edges move between two points of a span: a derivative on each cell, and jumps between."""

    def __init__(self, partition: Partition, series: Series) -> None:
        orders = np.arange(1.0, 5.0)[:, None, None]
        centres, radii = orders * series.centres[1:], orders * series.radii[1:]
        radii[0] += series.slope_radius
        radii = inflate(radii, np.abs(centres))
        self.derivative = Table(Patches.from_powers(partition.lo, partition.hi, centres, radii))
        self._rises = self._falls = None
        if series.jumps.any():
            jumps = partition.jump_sizes(series)
            self._rises, self._falls = (_Totals(np.maximum(end, 0).T) for end in (jumps.hi, -jumps.lo))

    def jumps(self, span: Span) -> Floats | None:
        """A bound on the total size of the jumps, or None if there are none anywhere."""
        if self._rises is None or self._falls is None:
            return None
        return np.maximum(self._rises.over(span), self._falls.over(span))

    def quotients(self, span: Span) -> Interval:
        """Enclose every difference quotient, given that the edges are defined."""
        slopes = self.derivative.range(span).or_entire()
        if self._rises is None or self._falls is None:
            return slopes
        lo = np.where(self._falls.over(span) == 0, slopes.lo, -np.inf)
        return Interval(lo, np.where(self._rises.over(span) == 0, slopes.hi, np.inf))


class _Totals:
    """Upper bounds on sums of the non-negative sizes at the borders within a span; exactly 0 if all are 0."""

    def __init__(self, sizes: Floats) -> None:
        sizes = np.hstack([np.zeros((len(sizes), 1)), sizes])
        self._sums, self._counts = sizes.cumsum(axis=1), (sizes != 0).cumsum(axis=1)

    def over(self, span: Span) -> Floats:
        first, last, _ = span
        total = inflate(
            self._sums[:, last] - self._sums[:, first], 2 * self._sums[:, last], self._sums.shape[1]
        )
        return np.where(self._counts[:, last] > self._counts[:, first], total, 0.0)
