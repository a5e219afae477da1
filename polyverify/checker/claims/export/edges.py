"""How far a computed sum of edges lies from the exact one (proofs/code.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.bounds.cells import Cut, Partition, cuts_of
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.bounds.quadratics import RunHulls
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import Table
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.checker.network.bases import Basis, Chebyshev, Expansion, Pieces
from polyverify.checker.network.edges import ONE, ZERO, Term, targets_of


@dataclass(frozen=True)
class SourceRange:
    """The range on which a value's edges are analysed, and about how many cells times edges a sum gets on it."""

    lo: float
    hi: float
    work: int

    def breaks(self, terms: Sequence[Term], precision: Precision) -> tuple[float, ...]:
        """The floats within this range at which one of the terms starts a new piece."""
        return tuple(cut for cut in _float_cuts(terms, precision) if self.lo < cut <= self.hi)


def _float_cuts(terms: Sequence[Term], precision: Precision) -> dict[float, Cut]:
    """The exact points at which the terms change piece, each keyed by the first float that passes it.

    No float can tell a cut from its key.
    """
    distinct = {(term.basis, term.a, term.b): term for term in terms}
    cuts = sorted({cut for term in distinct.values() for cut in cuts_of(term)})
    return {precision.first_from(*cut): cut for cut in cuts if -precision.limit < cut[0] < precision.limit}


class _Powers(Basis):
    """A table's polynomials as a basis: the powers of its t on each piece.

    Each break is moved onto the exact cut that it stands for, so that a rounded knot adds no error.
    """

    def __init__(self, table: Table, cuts: Mapping[float, Cut]) -> None:
        pieces, powers, _ = table.coefficients.shape
        self.table = table
        self.size = pieces * powers
        self.polynomial_degree = powers - 1
        moved: list[Any] = [cuts.get(position, (position, False)) for position in table.breaks.tolist()]
        self.breaks = tuple(position for position, strict in moved if not strict)
        self.strict_breaks = tuple(position for position, strict in moved if strict)

    def expand(self, piece: Ints, u: Interval, order: int) -> Expansion:
        powers = self.table.coefficients.shape[1]
        scales = Interval(self.table.scales[piece])
        t = (u - self.table.centres[piece]) * scales
        columns, series = Pieces(powers - 1, (), 0.0).expand(0 * piece, t, order)
        chain = Interval.stack(scales**k for k in range(order + 1))
        return piece[:, None] * powers + columns, series * chain[:, :, None]


class Edges:
    """The exact edges from one value to the sorted `targets`, and the tables that stand in for them.

    Each table comes with the share of its values that the additions of its sum may lose.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        tables: Mapping[Table | SplineTable, Floats],
        domain: SourceRange,
        precision: Precision,
    ) -> None:
        self._terms, self._tables, self._precision = terms, tables, precision
        cuts = _float_cuts(terms, precision) if tables else {}
        self._negated, offsets = [], []
        for table in tables:
            basis = _Powers(table, cuts) if isinstance(table, Table) else table.basis
            self._negated.append(_negated(table, basis, table.coefficients))
            if isinstance(table, Table) and table.offsets.any():
                offsets.append(_negated(table, Chebyshev(0), table.offsets))
        self._misfit = [*terms, *self._negated, *offsets]  # these add up to edges minus tables
        self.targets = targets_of(self._misfit)
        resolution = max(1, domain.work // len(self.targets))
        self._partition = Partition((domain.lo, domain.hi), self._misfit, resolution)

    @cached_property
    def _error_hulls(self) -> RunHulls:
        """For any run of cells, the tables' error for each target and then their size.

        The error is their misfit, plus the rounding in each table, plus what the sum's additions lose of it.
        """
        cells = self._partition
        misfit = EdgeTable(cells, self._misfit, self.targets).values.range(1)
        errors = misfit.magnitude
        sizes = np.zeros_like(misfit.lo)
        for (table, shares), term in zip(self._tables.items(), self._negated, strict=True):
            value = table.rounded(cells.pieces(term), Interval(cells.lo, cells.hi), self._precision)
            rows = np.searchsorted(self.targets, table.targets)
            size = (value.size + value.error).T
            errors[rows] += value.error.T + shares[:, None] * size
            sizes[rows] += size
        return RunHulls(Interval(rounded_up(np.vstack([errors, sizes]), len(self._tables))))

    def table_errors(self, x: Interval) -> tuple[Floats, Floats]:
        """For any float in x: how far the computed tables are from the edges there, and how large they are.

        Both have the shape (targets, boxes).
        """
        errors, sizes = np.split(self._error_hulls.over(*self._partition.locate(x)[:2]).hi, 2)
        return errors, sizes

    @cached_property
    def _exact(self) -> EdgeTable:
        """The exact edges alone, tabulated on the same cells."""
        return EdgeTable(self._partition, self._terms, self.targets)

    def moved(self, x: Interval, distance: Floats) -> Floats:
        """How far the exact edges differ between two points of x that are at most `distance` apart."""
        x = Interval(*np.clip([x.lo, x.hi], *self._partition.domain))  # the caller keeps the points within it
        jumps = self._exact.jumps(x)
        slopes = self._exact.derivative_range(x).magnitude
        return np.where(distance == 0, 0.0, rounded_up(slopes * distance + (0.0 if jumps is None else jumps)))


def _negated(table: Table | SplineTable, basis: Basis, weights: Floats) -> Term:
    """A term that subtracts these weights on a basis from the table's targets."""
    ones = np.ones((1, len(table.targets)))
    return Term(0, table.targets, basis, -weights.reshape(basis.size, -1).T, ones[:0], ones[0], ONE, ZERO)
