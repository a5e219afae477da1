"""The edges that leave one node, tabulated on cells that hold one spline piece each (proofs/cells.md)."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.ball import Ball
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.patches import Patches
from polyverify.checker.bounds.tables import Slopes, value_table
from polyverify.checker.network.edges import Term


def _ball(cells: Patches) -> Ball:
    return Ball(cells.parts[:3], cells.parts[3])


class EdgeTable:
    """The sums of `terms` by their targets, on the cells of a partition that was made for those terms.

    Tables have the shape (targets, cells). Their balls have the terms 1, u and 2u² - 1, where
    u = (x - partition.centre) / partition.radius, and hold for the points of each cell.
    """

    def __init__(self, partition: Partition, terms: Sequence[Term], targets: Ints) -> None:
        self.partition, self.terms, self.targets = partition, terms, targets
        self._series = partition.series(terms, targets)

    @cached_property
    def _slopes(self) -> Slopes:
        return Slopes(self.partition, self._series)

    @cached_property
    def values(self) -> Ball:
        return _ball(value_table(self.partition, self._series).cells)

    @cached_property
    def derivatives(self) -> Ball:
        """One-sided at a cell's ends."""
        return _ball(self._slopes.derivative.cells)

    @cached_property
    def second_derivatives(self) -> Ball:
        """The radius is not finite on a cell in which, or on entering which, the first derivative may jump."""
        series, reach = self._series, self.partition.radius[:, None]
        terms = Interval(-series.radii, series.radii) + series.centres
        constant = 2 * terms[2] + 12 * terms[4] * Interval(0.0, 1.0) * reach * reach
        ball = Ball.of(constant, 6 * terms[3] * reach, Interval(0.0))
        return Ball(ball.midpoint.transpose(0, 2, 1), np.where(series.kinks, np.inf, ball.radius).T)

    def jumps(self, x: Interval) -> Floats | None:
        """For n intervals, a bound on the total size of each edge's jumps: shape (targets, n). None if it has none."""
        return self._slopes.jumps(self.partition.locate(x))
