"""Splines that code stores as the model does: one coefficient for each B-spline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.splines import ComputedKnots, SplineTable
from polyverify.checker.network.bases import BSpline, Clamped
from polyverify.checker.network.edges import Term
from polyverify.fitting.least_squares import least_squares
from polyverify.model import bases as model_bases

_LEAST_GAP = 16  # tuned: between two knots, in roundings of the largest
_EVEN_ROUNDINGS = 6  # knots that are this near to a grid are computed, and not stored
_EXTREME = 2.0**40  # knots stay below it and gaps above its inverse, lest de Boor's quotients overflow
_FINEST_DIVISION = 6  # a grid's spacing is sought down to this fraction of the least gap
_MOST_POSITIONS = 1 << 12  # on a finer grid, positions are hardly shorter than floats
_MOST_ADDED = 5  # coefficients with which even knots may go on


@dataclass(frozen=True, eq=False)
class _Splines:
    """Edges on one basis, in doubles and in the units of their source. `coefficients` has a column for each."""

    targets: Ints
    degree: int
    clamped: bool
    knots: Floats
    coefficients: Floats

    def on_knots(self, wider: Floats) -> "_Splines":
        """The same clamped splines on other knots, which include the inner ones."""
        if np.array_equal(wider, self.knots):
            return self
        x = (wider[:-1, None] + np.diff(wider)[:, None] * np.linspace(0, 1, self.degree + 2)).ravel()
        old, new = (
            model_bases.Clamped(self.degree, tuple(k.tolist())).matrix(x) for k in (self.knots, wider)
        )
        refitted = least_squares(new, old @ self.coefficients, penalty=np.zeros(1)).T
        if wider[0] == self.knots[0]:
            refitted[0] = self.coefficients[0]  # the value at that end; code leaves it out if it is exactly 0
        return replace(self, knots=wider, coefficients=refitted)


class SplineCopier:
    """Makes the tables for the splines that leave the step `source`.

    Two tables become one if that adds at most `price` coefficients. It saves knots, and a run of de Boor's rule.
    """

    def __init__(self, source: int, domain: SourceRange, precision: Precision, price: int) -> None:
        self._price = price
        self.source, self.domain, self.precision = source, domain, precision
        self._grids: list[tuple[float, float]] = []  # the origins and spacings found so far

    def tables(
        self, terms: Sequence[Term], tolerances: Floats | None
    ) -> tuple[list[SplineTable], list[Term]]:
        """The tables, and the terms that are no splines or that the type cannot hold so."""
        copies = {term: self._copy(term, tolerances) for term in terms}
        # The most knots come first, since they show the grid best.
        ordered = sorted(filter(None, copies.values()), key=lambda copy: -len(copy.knots))
        groups: list[_Splines] = []
        for copy in ordered:
            unions = (self._united(group, copy) for group in groups)
            if found := next(((place, union) for place, union in enumerate(unions) if union), None):
                groups[found[0]] = found[1]
            else:
                groups.append(copy)
        return list(map(self._table, groups)), [term for term in terms if not copies[term]]

    def _copy(self, term: Term, tolerances: Floats | None) -> _Splines | None:
        """A term's splines on knots that cover the domain, or None."""
        basis = term.basis
        if not isinstance(basis, BSpline | Clamped) or not basis.degree or not term.a:
            return None
        order = np.argsort(term.targets)
        direction = 1 if term.a > 0 else -1
        knots = np.array([float((Fraction(knot) - term.b) / term.a) for knot in basis.knots[::direction]])
        weights = term.coefficients * (term.factors.prod(axis=0) / term.divisors)[:, None]
        coefficients = weights[order].T[::direction]
        clamped = isinstance(basis, Clamped)
        is_wide = self._wide_gaps(knots)
        if clamped and is_wide.any() and tolerances is not None:
            # An end piece that the type cannot resolve goes, with its coefficient, if the edges are level across it.
            is_level = (np.abs(np.diff(coefficients, axis=0)) <= tolerances[term.targets[order]]).all(axis=1)
            before, after = (int(is_level[end] and not is_wide[end]) for end in (0, -1))
            kept = slice(before, -after or None)
            knots, coefficients, is_wide = knots[kept], coefficients[kept], is_wide[kept]
        if not is_wide.all():
            return None
        wider = self._covering_knots(knots) if clamped else knots
        if not np.abs(wider).max() < _EXTREME:
            return None
        copy = _Splines(term.targets[order], basis.degree, clamped, knots, coefficients).on_knots(wider)
        return copy if (np.abs(copy.coefficients) < 2.0**60).all() else None

    def _wide_gaps(self, knots: Floats) -> Bools:
        """For each gap between knots, whether the type resolves it."""
        least_gap = max(_LEAST_GAP * self.precision.unit * np.abs(knots).max(), 1 / _EXTREME)
        return np.diff(self.precision.nearest(knots)) > least_gap

    def _covering_knots(self, knots: Floats) -> Floats:
        """Knots that end within about a gap of the domain's ends, since de Boor's recursion cancels far beyond them.

        Even knots go on evenly, if that takes few coefficients. Otherwise the end knots move outwards by whole gaps,
        and so stay on any grid.
        """
        gaps = np.diff(knots)
        overhangs = np.array([knots[0] - self.domain.lo, self.domain.hi - knots[-1]]) / gaps[[0, -1]]
        before, after = np.where(overhangs > 1, np.round(overhangs), 0)
        if 0 < before + after < min(len(gaps), _MOST_ADDED) and self._even_grid(knots):
            return np.asarray(knots[0] + np.arange(-before, len(knots) + after) * gaps.mean())
        return np.array([knots[0] - before * gaps[0], *knots[1:-1], knots[-1] + after * gaps[-1]])

    def _united(self, one: _Splines, other: _Splines) -> _Splines | None:
        """Both on the union of their knots, if that is possible and adds few coefficients."""
        if not (one.clamped and other.clamped) or one.degree != other.degree:
            return None
        targets = np.concatenate([one.targets, other.targets])
        inner = np.union1d(one.knots[1:-1], other.knots[1:-1])
        knots = np.array([min(one.knots[0], other.knots[0]), *inner, max(one.knots[-1], other.knots[-1])])
        added = sum((len(knots) - len(part.knots)) * len(part.targets) for part in (one, other))
        if added > self._price or len(set(targets)) < len(targets) or not self._wide_gaps(knots).all():
            return None
        coefficients = np.hstack([part.on_knots(knots).coefficients for part in (one, other)])
        order = np.argsort(targets)
        return _Splines(targets[order], one.degree, True, knots, coefficients[:, order])

    def _table(self, splines: _Splines) -> SplineTable:
        """The splines in the type, on knots that code computes if it can."""
        precision, knots = self.precision, splines.knots
        if grid := self._even_grid(knots) or self._grid(knots):
            knots = grid.knots(len(knots) - 1, precision)
        shape = self.source, splines.targets, splines.degree, splines.clamped
        return SplineTable(
            *shape, precision.nearest(knots), 0.0, precision.nearest(splines.coefficients), grid
        )

    def _are_near(self, computed: Floats, knots: Floats) -> bool:
        """Whether computed knots differ from the true ones only by rounding."""
        return bool(
            np.abs(computed - knots).max() <= _EVEN_ROUNDINGS * self.precision.unit * np.abs(knots).max()
        )

    def _even_grid(self, knots: Floats) -> ComputedKnots | None:
        """The grid of even knots, or None if they are uneven."""
        origin, width = self.precision.nearest([knots[0], knots[-1] - knots[0]]).tolist()
        grid = ComputedKnots(origin, width, None)
        return grid if self._are_near(grid.knots(len(knots) - 1, self.precision), knots) else None

    def _grid(self, knots: Floats) -> ComputedKnots | None:
        """The knots as whole positions on a grid. One that an earlier table has is best, since it is stored once."""
        for origin, spacing in (*self._grids, *self._own_grids(knots)):
            positions = np.round((knots - origin) / spacing) + 0.0  # without -0
            computed = self.precision.on_grid(origin, spacing, positions)
            if np.abs(positions).max() < _MOST_POSITIONS and self._are_near(computed, knots):
                if (origin, spacing) not in self._grids:
                    self._grids.append((origin, spacing))
                return ComputedKnots(origin, spacing, positions)
        return None

    def _own_grids(self, knots: Floats) -> Iterator[tuple[float, float]]:
        """The origins and spacings of grids that might hold these knots, from the coarsest on."""
        origin = float(self.precision.nearest(knots[len(knots) // 2]))
        width = knots[-1] - knots[0]
        for division in range(1, _FINEST_DIVISION + 1):
            steps = np.round(division * width / np.diff(knots).min())
            yield origin, float(self.precision.nearest(width / steps))
