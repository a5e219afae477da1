"""Tables of well-conditioned polynomials for the edges that leave one value."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.edges import SourceRange, float_cuts, horner
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import Table
from polyverify.checker.claims.export.splines import SplineTable, even_knots
from polyverify.checker.network.bases import BSpline, Clamped, Function, Radial
from polyverify.checker.network.edges import Term, mapped
from polyverify.model import bases as model_bases

_HIGHEST_DEGREE = 13
_SMOOTH_DEGREE = 7  # tuned: for a function that is no polynomial
_GAUSSIAN_REACH = 6  # widths, beyond which a Gaussian is below 1e-15
_ROUNDS = 64
_MOST_PIECES = 512  # beyond those that the edges' own knots make
_LEAST_SHARE = 2.0**-36  # tuned: the checker's cells resolve no finer share of an edge's size
_LEAST_GAP = 16  # tuned: between two knots of a copied spline, in roundings of the largest
_EVEN_ROUNDINGS = 6  # knots that are this near to even ones are computed, and not stored
_FLOOR = 6  # tuned: units of rounding that an edge is always allowed


def fit_tables(
    terms: Sequence[Term], source: int, domain: SourceRange, tolerances: Floats | None, precision: Precision
) -> list[Table]:
    """One table for each group of terms with the same knots and degree.

    `tolerances` are by target. A named function has none, and is kept as accurate as the type allows.
    """
    groups: dict[object, list[Term]] = {}
    for term in terms:
        cuts = tuple(cut for cut in float_cuts([term], precision) if domain.lo < cut <= domain.hi)
        groups.setdefault((cuts, _degree(term)), []).append(term)
    fits = (_Fit(group, source, precision) for group in groups.values())
    return [fit.square(domain) or fit.table(domain, tolerances) for fit in fits]


def copied_spline(
    term: Term, source: int, domain: SourceRange, tolerances: Floats, precision: Precision
) -> SplineTable | None:
    """A spline with its own coefficients, on its knots in the source's units. None if the term is no such spline."""
    basis = term.basis
    if not isinstance(basis, BSpline | Clamped) or not basis.degree or not term.a:
        return None
    order, direction = np.argsort(term.targets), 1 if term.a > 0 else -1
    exact = np.array([float((Fraction(knot) - term.b) / term.a) for knot in basis.knots[::direction]])
    knots = precision.nearest(exact).copy()
    weights = term.coefficients * (term.factors.prod(axis=0) / term.divisors)[:, None]
    coefficients = weights[order].T[::direction]
    size, clamped = np.abs(knots).max(), isinstance(basis, Clamped)
    is_wide = np.diff(knots) > max(_LEAST_GAP * precision.unit * size, 2.0**-40)
    # An end piece that the type cannot resolve goes, with its coefficient, if the edges are level across it.
    is_level = np.max(np.abs(np.diff(coefficients, axis=0)) - tolerances[term.targets[order]], axis=1) <= 0
    if clamped and is_wide.any():
        before, after = (int(is_level[end] and not is_wide[end]) for end in (0, -1))
        kept = slice(before, -after or None)
        exact, knots, coefficients, is_wide = exact[kept], knots[kept], coefficients[kept], is_wide[kept]
    gaps = np.diff(knots)
    if not (is_wide.all() and size < 2.0**40):  # or else reciprocals of gaps could be extreme
        return None
    if clamped and (domain.lo < knots[0] - gaps[0] or domain.hi > knots[-1] + gaps[-1]):
        if not max(-domain.lo, domain.hi) < 2.0**40:
            return None
        knots[[0, -1]] = precision.nearest([min(domain.lo, knots[0]), max(domain.hi, knots[-1])])
        coefficients = _on_wider_knots(basis.degree, exact, coefficients, knots)
    coefficients = precision.nearest(coefficients)
    if not (np.abs(coefficients) < 2.0**60).all():
        return None
    spacing = float(precision.nearest((knots[-1] - knots[0]) / len(gaps)))
    even = even_knots(knots[0], spacing, len(gaps), precision)
    if not (np.abs(even - knots) <= _EVEN_ROUNDINGS * precision.unit * size).all():
        even, spacing = knots, 0.0
    return SplineTable(source, term.targets[order], basis.degree, clamped, even, spacing, coefficients)


def _on_wider_knots(degree: int, knots: Floats, coefficients: Floats, wider: Floats) -> Floats:
    """The same clamped splines with their end knots moved outwards: de Boor's recursion cancels far beyond them."""
    x = (wider[:-1, None] + np.diff(wider)[:, None] * np.linspace(0, 1, degree + 2)).ravel()
    old, new = (model_bases.Clamped(degree, tuple(own.tolist())).matrix(x) for own in (knots, wider))
    return np.asarray(np.linalg.lstsq(new, old @ coefficients, rcond=None)[0])


def without_constants(table: Table) -> Table:
    """A single piece leaves its constants to the bias, so that code need not store them."""
    if len(table.breaks) or table.coefficients.shape[1] == 1:
        return table
    coefficients = table.coefficients.copy()
    coefficients[:, 0] = 0
    return replace(table, coefficients=coefficients, offsets=table.offsets + table.coefficients[0, 0])


def _degree(term: Term) -> int:
    degree = term.basis.polynomial_degree
    return _SMOOTH_DEGREE if degree is None else min(degree, _HIGHEST_DEGREE)


@dataclass(frozen=True)
class _Trial:
    """A table, with its estimated error and the edges' sizes: shape (pieces, targets)."""

    table: Table
    errors: Floats
    sizes: Floats


class _Fit:
    def __init__(self, terms: Sequence[Term], source: int, precision: Precision) -> None:
        self.terms, self.source, self.precision = terms, source, precision
        self.targets: Ints = np.unique(np.concatenate([term.targets for term in terms]))
        self.offsets = np.zeros(len(self.targets))

    def square(self, domain: SourceRange) -> Table | None:
        """A multiple of x², about 0. Its error is then relative, which a variance under a root needs."""
        plain = (isinstance(t.basis, Function) and t.basis.name == "x^2" and not t.b for t in self.terms)
        if not (all(plain) and domain.lo <= 0 <= domain.hi):
            return None
        one = np.ones(1)
        coefficients = np.zeros((1, 3, len(self.targets)))
        coefficients[0, 2] = self.precision.nearest(self._values(one[:, None], one)[0, 0])
        if not ((np.abs(coefficients[0, 2]) > 2.0**-40) & (np.abs(coefficients[0, 2]) < 2.0**40)).all():
            return None
        return Table(self.source, self.targets, one[:0], np.zeros(1), one, coefficients, self.offsets)

    def _landmarks(self, domain: SourceRange) -> list[float]:
        """Breaks around Gaussians that are so narrow in the domain that sampling it could miss them."""
        marks = []
        for term in self.terms:
            if isinstance(term.basis, Radial) and term.a:
                reach = _GAUSSIAN_REACH * abs(term.basis.width)
                ends = np.array([min(term.basis.knots) - reach, max(term.basis.knots) + reach])
                marks += self.precision.nearest((ends - float(term.b)) / float(term.a)).tolist()
        return [mark for mark in marks if domain.lo < mark < domain.hi]

    def table(self, domain: SourceRange, tolerances: Floats | None) -> Table:
        """Halve pieces until misfit and rounding are small, then lower the degree while they stay so."""
        knots = [cut for cut in float_cuts(self.terms, self.precision) if domain.lo < cut <= domain.hi]
        knots = sorted({*knots, *self._landmarks(domain)})
        ends, degree = np.array([domain.lo, *knots, domain.hi]), _degree(self.terms[0])
        usual, allowed = np.ones(1), np.zeros(1)
        if tolerances is not None:
            # A far end of the range may be much larger than what is reached, and must not blunt the rest.
            x = domain.lo + (domain.hi - domain.lo) * np.linspace(0.25, 0.75, 17)
            values = np.nan_to_num(self._values(x[:, None], x)[:, 0], posinf=0, neginf=0)
            # An edge far from 0 would lose its digits to a constant that the bias cancels.
            self.offsets = np.clip(0, values.min(axis=0), values.max(axis=0))
            usual, allowed = np.abs(values - self.offsets).max(axis=0), tolerances[self.targets]
        trial, share = self._trial(ends, degree), max(_FLOOR * self.precision.unit, _LEAST_SHARE)
        sizes = trial.sizes.max(axis=0)
        noise = 2.0**-44 * (sizes + np.abs(self.offsets)) + 1024 * self.precision.tiny
        floor = np.maximum(allowed, share * np.minimum(sizes, usual)) + noise

        def excess(trial: _Trial) -> Floats:
            return np.asarray((trial.errors - np.maximum(floor, share * trial.sizes)).max(axis=1))

        for _ in range(_ROUNDS):
            middles = self.precision.nearest(0.5 * ends[:-1] + 0.5 * ends[1:])
            wanted = ~(excess(trial) <= 0) & (ends[:-1] < middles) & (middles < ends[1:])
            wanted &= trial.sizes.any(axis=1)  # a piece on which the edges are undefined stays as it is
            if not wanted.any() or len(ends) + wanted.sum() > len(knots) + _MOST_PIECES:
                break
            ends = np.sort(np.concatenate([ends, middles[wanted]]))
            trial = self._trial(ends, degree)
        while degree and (excess(lower := self._trial(ends, degree - 1)) <= 0).all():
            trial, degree = lower, degree - 1
        return trial.table

    def _values(self, x: Floats, inside: Floats) -> Floats:
        """Each row of x with the edges' pieces at that row of `inside`: shape (*x.shape, targets)."""
        total = np.tile(-self.offsets, (x.size, 1))
        for term in self.terms:
            piece = np.repeat(term.basis.piece(float(term.a) * inside + float(term.b)), x.shape[1])
            edges = term.weigh(*term.basis.expand(piece, mapped(Interval(x.ravel()), term.a, term.b), 0))
            total[:, np.searchsorted(self.targets, term.targets)] += edges[0].midpoint[0].T
        return total.reshape(*x.shape, -1)

    def _trial(self, ends: Floats, degree: int) -> _Trial:
        """Interpolate at Chebyshev points, in powers of an offset from each piece's middle."""
        lo, hi = ends[:-1, None], ends[1:, None]
        middle, radius = 0.5 * lo + 0.5 * hi, 0.5 * (hi - lo)
        centres = self.precision.nearest(middle)
        # A piece too narrow to interpolate on is a constant.
        point = radius <= 2.0**-42 * np.abs(middle) + 4 * self.precision.tiny
        scales = np.where(point, 1.0, np.ldexp(1.0, -np.frexp(radius)[1]))
        # The even points are the extremes of the error, and the odd ones interpolate.
        units = np.cos(np.pi * np.arange(2 * degree + 3) / (2 * degree + 2))
        x = np.where(point, lo, np.clip(middle + radius * units, lo, hi))
        values = self._values(x, np.where(point, lo, middle)[:, 0])
        powers = np.where(point, units, (x - centres) * scales)[..., None] ** np.arange(degree + 1)
        coefficients = np.linalg.solve(powers[:, 1::2], np.nan_to_num(values[:, 1::2], posinf=0, neginf=0))
        coefficients[point[:, 0], 1:] = 0
        coefficients = self.precision.nearest(
            np.clip(coefficients, -self.precision.limit, self.precision.limit)
        )
        table = Table(
            self.source, self.targets, ends[1:-1], centres[:, 0], scales[:, 0], coefficients, self.offsets
        )
        rounding = horner(table, np.arange(len(lo)), Interval(lo[:, 0], hi[:, 0]), self.precision).error
        errors = np.abs(powers @ coefficients - values).max(axis=1) + rounding
        return _Trial(self._unscaled(table), errors, np.nan_to_num(np.abs(values), posinf=0).max(axis=1))

    def _unscaled(self, table: Table) -> Table:
        """The same table without the multiplication by a scale, if no power comes near the type's limits."""
        factors = table.scales[:, None] ** np.arange(table.coefficients.shape[1])
        if np.abs(np.log2(factors)).max() > 40:
            return table
        coefficients = table.coefficients * factors[..., None]
        if (self.precision.nearest(coefficients) != coefficients).any():
            return table
        return replace(table, scales=np.ones_like(table.scales), coefficients=coefficients)
