"""Tables of piecewise polynomials that stand in for the edges that leave one value.

Each piece interpolates the edges at Chebyshev points. It is stored in powers of the offset from its middle,
where Horner's rule loses few digits. All errors here are estimates: the checker bounds the finished table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from polyverify.arrays import Bools, Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.program import Table
from polyverify.checker.network.bases import Function, Radial
from polyverify.checker.network.edges import Term, mapped, targets_of
from polyverify.fitting.least_squares import least_squares
from polyverify.fitting.minimax import power_series

_HIGHEST_DEGREE = 13
_SMOOTH_DEGREE = 7  # tuned: for a function that is no polynomial
_POWERS = {"x": 1, "x^2": 2, "x^3": 3, "x^4": 4, "x^5": 5}
_GAUSSIAN_RADIUS = 6  # widths, beyond which a Gaussian is below 1e-15
_ROUNDS = 64
_MOST_PIECES = 512  # beyond those that the edges' own knots make
_LEAST_SHARE = 2.0**-36  # tuned: the checker's cells resolve no finer share of an edge's size
_FLOOR = 6  # tuned: units of rounding that an edge is always allowed


def term_groups(terms: Sequence[Term], domain: SourceRange, precision: Precision) -> list[list[Term]]:
    """The terms by their knots within the domain and their degree. Each group shares one table."""
    groups: dict[object, list[Term]] = {}
    for term in terms:
        groups.setdefault((domain.breaks([term], precision), _exact_degree(term)), []).append(term)
    return list(groups.values())


def _exact_degree(term: Term) -> int | None:
    """The degree of a term's pieces, or None if they are no polynomials."""
    if isinstance(term.basis, Function) and term.basis.name in _POWERS:
        return _POWERS[term.basis.name]
    return term.basis.polynomial_degree


@dataclass(frozen=True)
class _Trial:
    """A table, with its estimated error and the edges' sizes: shape (pieces, targets)."""

    table: Table
    errors: Floats
    sizes: Floats


def _short_middles(lo: Floats, hi: Floats) -> Floats:
    """Near the middle of each interval, a number with few bits: it is off by at most 1/16 of the width."""
    # The piece on which a kinked function's argument is 0 may be just one subnormal wide.
    steps = np.maximum(np.ldexp(1.0, np.frexp(hi - lo)[1] - 4), np.finfo(float).smallest_subnormal)
    middles = 0.5 * lo + 0.5 * hi
    return np.where(hi > lo, np.round(middles / steps) * steps + 0.0, middles)


class TableFit:
    """The search for one table, for terms that leave the step `source` and have the same knots and degree.

    A table that is to be `packed` gets centres and breaks with few bits.
    """

    def __init__(
        self, terms: Sequence[Term], source: int, domain: SourceRange, precision: Precision, packed: bool
    ) -> None:
        self._middles = _short_middles if packed else lambda lo, hi: 0.5 * lo + 0.5 * hi
        self.terms, self.source, self.domain, self.precision = terms, source, domain, precision
        self.targets = targets_of(terms)
        self.offsets = np.zeros(len(self.targets))  # the constants that are left to the bias

    def table(self, tolerances: Floats | None, leniency: int = 0) -> Table:
        """The table, with an error of about `tolerances` by target, or without them as small as the type allows.

        With a `leniency`, the table is compact: to store no more numbers than the model does, a polynomial may round
        by so many tolerances before it is split.
        """
        table = self._square() or self._fitted(tolerances, leniency)
        if not leniency or len(table.breaks) or table.coefficients.shape[1] == 1:
            return table
        # A single piece leaves its constants to the bias, so that code need not store them.
        coefficients = table.coefficients.copy()
        coefficients[:, 0] = 0
        return replace(table, coefficients=coefficients, offsets=table.offsets + table.coefficients[0, 0])

    def _square(self) -> Table | None:
        """A multiple of x², about 0. Its error is then relative, which a variance under a root needs."""
        plain = (isinstance(t.basis, Function) and t.basis.name == "x^2" and not t.b for t in self.terms)
        return self._about_zero(2) if all(plain) and self.domain.lo <= 0 <= self.domain.hi else None

    def _fitted(self, tolerances: Floats | None, leniency: int) -> Table:
        """Halve pieces until misfit and rounding are small, then lower the degree while they stay so."""
        domain, precision = self.domain, self.precision
        knots = sorted({*domain.breaks(self.terms, precision), *self._landmarks()})
        ends = np.array([domain.lo, *knots, domain.hi])
        exact_degree = _exact_degree(self.terms[0])
        degree = _SMOOTH_DEGREE if exact_degree is None else min(exact_degree, _HIGHEST_DEGREE)
        usual, allowed = np.ones(1), np.zeros(1)
        if tolerances is not None:
            # A far end of the range may be much larger than what is reached, and must not blunt the rest.
            x = domain.lo + (domain.hi - domain.lo) * np.linspace(0.25, 0.75, 17)
            values = np.nan_to_num(self._series(x, x, 0)[0], posinf=0, neginf=0)
            # An edge far from 0 would lose its digits to a constant that the bias cancels.
            self.offsets = np.clip(0, values.min(axis=0), values.max(axis=0))
            usual = np.abs(values - self.offsets).max(axis=0)
            allowed = tolerances[self.targets]
        trial = self._trial(ends, degree)
        share = max(_FLOOR * precision.unit, _LEAST_SHARE)
        sizes = trial.sizes.max(axis=0)
        noise = 2.0**-44 * (sizes + np.abs(self.offsets)) + 1024 * precision.tiny
        floor = np.maximum(allowed, share * np.minimum(sizes, usual)) + noise

        def misses(trial: _Trial, floor: Floats) -> Bools:
            """For each piece, whether its error is too large or not a number."""
            return np.asarray(~(trial.errors <= np.maximum(floor, share * trial.sizes)).all(axis=1))

        keeps_form = leniency > 0 and degree == exact_degree
        splitting_floor = np.maximum(floor, leniency * allowed) if keeps_form else floor
        if keeps_form and not knots and not misses(trial, splitting_floor).any():
            # Powers of x itself spare a centre, if they round about as well.
            copy = self._about_zero(degree)
            if copy and (self._rounding(copy, ends) <= np.maximum(floor, 2 * trial.errors)).all():
                return copy
        for _ in range(_ROUNDS):
            middles = precision.nearest(self._middles(ends[:-1], ends[1:]))
            wanted = (ends[:-1] < middles) & (middles < ends[1:]) & misses(trial, splitting_floor)
            wanted &= trial.sizes.any(axis=1)  # a piece on which the edges are undefined stays as it is
            if not wanted.any() or len(ends) + wanted.sum() > len(knots) + _MOST_PIECES:
                break
            ends = np.sort(np.concatenate([ends, middles[wanted]]))
            trial = self._trial(ends, degree)
        while degree and not misses(lower := self._trial(ends, degree - 1), floor).any():
            trial = lower
            degree -= 1
        return trial.table

    def _landmarks(self) -> list[float]:
        """Breaks around Gaussians that are so narrow in the domain that sampling it could miss them."""
        marks = []
        for term in self.terms:
            if isinstance(term.basis, Radial) and term.a:
                radius = _GAUSSIAN_RADIUS * abs(term.basis.width)
                ends = np.array([min(term.basis.knots) - radius, max(term.basis.knots) + radius])
                marks += self.precision.nearest((ends - float(term.b)) / float(term.a)).tolist()
        return [mark for mark in marks if self.domain.lo < mark < self.domain.hi]

    def _series(self, x: Floats, inside: Floats, order: int) -> Floats:
        """The edges' Taylor coefficients at x, on the pieces that hold `inside`: (order + 1, points, targets)."""
        total = np.zeros((order + 1, len(x), len(self.targets)))
        for term in self.terms:
            piece = term.basis.piece(float(term.a) * inside + float(term.b))
            series = term.weigh(*term.basis.expand(piece, mapped(Interval(x), term.a, term.b), order))
            chain = float(term.a) ** np.arange(order + 1)[:, None, None]
            columns = np.searchsorted(self.targets, term.targets)
            total[..., columns] += chain * series.midpoint[0].swapaxes(1, 2)
        return total

    def _about_zero(self, degree: int) -> Table | None:
        """Edges that are one polynomial each, in powers of x itself. None if a coefficient is extreme."""
        zero = np.zeros(1)
        middle = np.array([0.5 * self.domain.lo + 0.5 * self.domain.hi])
        exact = self._series(zero, middle, degree).swapaxes(0, 1)
        if not (np.abs(np.log2(np.abs(exact[exact != 0]))) < 40).all():
            return None
        coefficients = self.precision.nearest(exact)
        offsets = np.zeros(len(self.targets))
        return Table(self.source, self.targets, zero[:0], zero, np.ones(1), coefficients, offsets)

    def _rounding(self, table: Table, ends: Floats) -> Floats:
        """The rounding error of Horner's rule between these ends of the pieces: shape (pieces, targets)."""
        return table.rounded(np.arange(len(ends) - 1), Interval(ends[:-1], ends[1:]), self.precision).error

    def _trial(self, ends: Floats, degree: int) -> _Trial:
        """The table that interpolates the edges between these ends."""
        lo, hi = ends[:-1, None], ends[1:, None]
        middle, radius = 0.5 * lo + 0.5 * hi, 0.5 * (hi - lo)
        centres = self.precision.nearest(self._middles(lo, hi))
        # A piece that is too narrow to interpolate on becomes a constant.
        is_point = radius <= 2.0**-42 * np.abs(middle) + 4 * self.precision.tiny
        scales = np.where(is_point, 1.0, np.ldexp(1.0, -np.frexp(radius)[1]))
        # The even points are the extremes of the error, and the odd ones interpolate.
        u = np.cos(np.pi * np.arange(2 * degree + 3) / (2 * degree + 2))
        x = np.where(is_point, lo, np.clip(middle + radius * u, lo, hi))
        inside = np.where(is_point, lo, middle).repeat(len(u))
        values = self._series(x.ravel(), inside, 0).reshape(*x.shape, -1) - self.offsets
        powers = ((x - centres) * scales)[..., None] ** np.arange(degree + 1)

        # On each piece, the matrix that takes the values at the odd points to the coefficients.
        cardinal = least_squares(chebvander(u[1::2], degree).astype(float), np.eye(degree + 1))
        lines = np.where(is_point, 0.0, [(centres - middle) / radius, 1 / (radius * scales)])  # u from t
        rows = power_series(np.tile(cardinal, (len(lo), 1)), *lines.repeat(degree + 1).reshape(2, -1))
        interpolation = rows.reshape(len(lo), degree + 1, degree + 1).swapaxes(1, 2)
        finite = np.nan_to_num(values[:, 1::2], posinf=0, neginf=0)
        fitted = interpolation @ finite
        fitted += interpolation @ (finite - powers[:, 1::2] @ fitted)  # since x is rounded, u is not exact

        coefficients = self.precision.nearest(np.clip(fitted, -self.precision.limit, self.precision.limit))
        table = Table(
            self.source, self.targets, ends[1:-1], centres[:, 0], scales[:, 0], coefficients, self.offsets
        )
        errors = np.abs(powers @ coefficients - values).max(axis=1) + self._rounding(table, ends)
        return _Trial(self._unscaled(table), errors, np.nan_to_num(np.abs(values), posinf=0).max(axis=1))

    def _unscaled(self, table: Table) -> Table:
        """The same table without the multiplication by a scale, if no power comes near the type's limits."""
        factors = table.scales[:, None] ** np.arange(table.coefficients.shape[1])
        coefficients = table.coefficients * factors[..., None]
        if (
            np.abs(np.log2(factors)).max() > 40
            or (self.precision.nearest(coefficients) != coefficients).any()
        ):
            return table
        return replace(table, scales=np.ones_like(table.scales), coefficients=coefficients)
