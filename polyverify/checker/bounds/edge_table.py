"""The edges that leave one node: their ranges, slopes, jumps and quadratics on any interval (proofs/cells.md)."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.ball import Addend, Ball, running_totals
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.bounds.cells import Partition, Span
from polyverify.checker.bounds.quadratics import PiecewiseQuadratic, Quadratics
from polyverify.checker.bounds.series import ORDERS, EdgeSeries, expand_bases
from polyverify.checker.network.edges import Term, targets_of

_CELLS_AT_ONCE = 2048  # tuned


class EdgeTable:
    """The sums of `terms` by their sorted `targets`, on the cells of a partition that was made for those terms.

    `values` and its derivatives have the shape (targets, cells). They are quadratics in
    (x - partition.centre) / partition.radius, and hold for the points of each cell. The methods take n
    intervals, and give arrays of shape (targets, n).
    """

    def __init__(self, partition: Partition, terms: Sequence[Term], targets: Ints | None = None) -> None:
        self.partition, self.terms = partition, terms
        self.targets = targets_of(terms) if targets is None else targets

    @cached_property
    def _series(self) -> EdgeSeries:
        """The Taylor series on each cell, unless `prepare` has made them already."""
        bases = expand_bases((self.partition, term) for term in self.terms)
        return EdgeSeries(self.partition, self.terms, self.targets, bases)

    @staticmethod
    def prepare(tables: Iterable["EdgeTable"]) -> None:
        """Work out many tables together. That gives the same numbers as one by one, and is faster."""
        waiting = list(tables)
        groups = np.cumsum([len(table.partition.lo) for table in waiting]) // _CELLS_AT_ONCE
        for group in np.unique(groups):
            together = [waiting[place] for place in np.flatnonzero(groups == group)]
            bases = expand_bases((table.partition, term) for table in together for term in table.terms)
            for table in together:
                table._series = EdgeSeries(table.partition, table.terms, table.targets, bases)

    def _derivative(self, order: int) -> Ball:
        """Differentiate the series in t, and substitute t = radius·s: tᵏ gives k!/(k - order)!·tᵏ⁻ᵒʳᵈᵉʳ."""
        coefficients = self._series.coefficients[order:]
        if order:
            factors = np.array([math.perm(k, order) for k in range(order, ORDERS)], dtype=float)
            coefficients = coefficients.scaled(factors[:, None, None])
        return coefficients.economised(self.partition.radius)

    @cached_property
    def values(self) -> Ball:
        """The edges' quadratic on each cell."""
        return self._derivative(0)

    @cached_property
    def derivatives(self) -> Ball:
        """The quadratics of the first derivatives, which are one-sided at a cell's ends."""
        smooth, rough = self._derivative(1), self._series.rough_slopes
        return smooth if rough is None else Ball.sum([Addend(smooth), Addend(rough)], 3)

    @cached_property
    def second_derivatives(self) -> Ball:
        """The radius is not finite on a cell in which, or on entering which, the first derivative may jump."""
        ball = self._derivative(2)
        return Ball(ball.midpoint, np.where(self._series.kinks, np.inf, ball.radius))

    @cached_property
    def _values(self) -> PiecewiseQuadratic:
        """`values`, ready to be asked about runs of cells."""
        return PiecewiseQuadratic(Quadratics(self.partition.lo, self.partition.hi, self.values))

    @cached_property
    def _derivatives(self) -> PiecewiseQuadratic:
        """`derivatives`, ready to be asked about runs of cells."""
        return PiecewiseQuadratic(Quadratics(self.partition.lo, self.partition.hi, self.derivatives))

    def range(self, x: Interval) -> Interval:
        """The edges' values. They are undefined where x leaves the partition's domain."""
        return self._values.range(self.partition.locate(x))

    def quadratic(self, x: Interval) -> tuple[Interval, Quadratics]:
        """`range`, and a quadratic for the edges that holds on x wherever that is defined."""
        span = self.partition.locate(x)
        return self._values.range(span), self._values.window(span)

    def derivative_range(self, x: Interval) -> Interval:
        """As `range`, for the first derivatives between the jumps."""
        return self._derivatives.range(self.partition.locate(x))

    def derivative_quadratic(self, x: Interval) -> tuple[Interval, Quadratics]:
        """As `quadratic`, for the first derivatives between the jumps."""
        span = self.partition.locate(x)
        return self._derivatives.range(span), self._derivatives.window(span)

    def jumps(self, x: Interval) -> Floats | None:
        """A bound on what the jumps add to an edge's change between two points of x. None if it has none."""
        if self._jumps is None:
            return None
        return np.asarray(self._rises_and_falls(self.partition.locate(x)).max(axis=0))

    def slopes(self, x: Interval) -> Interval:
        """Enclose every difference quotient on x, given that the edges are defined. A jump opens one end."""
        span = self.partition.locate(x)
        slopes = self._derivatives.range(span).or_entire()
        if self._jumps is None:
            return slopes
        rises, falls = self._rises_and_falls(span)
        return Interval(np.where(falls == 0, slopes.lo, -np.inf), np.where(rises == 0, slopes.hi, np.inf))

    @cached_property
    def _jumps(self) -> tuple[Interval, Ints] | None:
        """The totals of the rises and of the falls up to each cell, and their counts: (2, targets, cells)."""
        if not self._series.jumps.any():
            return None
        coefficients, centre = self._series.coefficients.range(), self.partition.centre
        border = Interval(self.partition.lo[1:], self.partition.hi[:-1])
        limits = []
        for cells in (slice(None, -1), slice(1, None)):
            value, t = coefficients[-1, :, cells], border - centre[cells]
            for order in reversed(range(ORDERS - 1)):
                value = value * t + coefficients[order, :, cells]
            limits.append(value)
        jumps = (limits[1] - limits[0]).or_entire().where(self._series.jumps[:, 1:], 0.0)
        sizes = np.pad(np.maximum([jumps.hi, -jumps.lo], 0), ((0, 0), (0, 0), (1, 0)))
        return running_totals(sizes), (sizes != 0).cumsum(axis=-1)

    def _rises_and_falls(self, span: Span) -> Floats:
        """Upper bounds on both totals within each span, which are exactly 0 where there is none."""
        assert self._jumps is not None
        (totals, counts), (first, last, _) = self._jumps, span
        total = totals[..., last] - totals[..., first]
        return np.where(counts[..., last] > counts[..., first], total.hi, 0.0)
