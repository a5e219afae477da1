"""Fitting the edges that leave one node in many ways, each of which becomes an option.

An edge may vanish, or become a polynomial, or a spline on uniform knots, on some of the original's knots or on
free knots, or merged pieces. Or it stays as it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.merging.merge import edge_pieces
from polyverify.compression.shrinking.edge_options import EdgeOption, FanOptions
from polyverify.compression.shrinking.even_grid import EvenGrid
from polyverify.compression.shrinking.folding import may_jump
from polyverify.compression.shrinking.shapes import NOTHING, TOP_DEGREE, Curve, Fixed, Part, Shape, Span
from polyverify.fitting.knot_removal import splines_on_fewer_knots
from polyverify.fitting.least_squares import least_squares
from polyverify.fitting.minimax import lawson
from polyverify.model import BSpline, Clamped, Edge, Piecewise, Sum

_CUBIC = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256)  # numbers of intervals
_QUICK_SHAPES = (*(Shape(degree) for degree in range(1, 9)), *(Shape(3, count) for count in _CUBIC[3:]))
_ALL_SHAPES = (
    *(Shape(degree) for degree in range(1, TOP_DEGREE + 1)),
    *(Shape(3, count) for count in (*_CUBIC, 7, 9, 11, 14)),
    *(Shape(degree, count) for degree in (2, 5) for count in (2, 3, 4, 6, 8)),
)
_PAST_THE_GRID = np.array([1, 2, 4, 7, 12, 20, 36, 64])  # in spacings: knots for the base function alone
_BINS = 32  # parts of a source's range, on each of which the errors of its edges add up
_LAWSON_ROUNDS = 6
_LAWSON_GAIN = 1.4  # tuned: a least-squares fit this far behind a cheaper one may still overtake it
_PLAIN_COST = 9  # tuned: an edge that needs no more numbers than this gains nothing from free knots
_KNOT_ALLOWANCE = 11  # tuned: a shape with this many more coefficients than the original may still save knots
_MOST_FREE_KNOTS = 24
_MOST_SHARED_KNOTS = 256


@dataclass(frozen=True, eq=False)
class FanProblem:
    """The edges of `layer` from one source, to be fitted while the source lies in `interval`.

    `effects[b, j]` is what a unit error in the edge to row j costs downstream, while the source is in the
    b-th of some equal parts of `interval`. Costs below `negligible` are not worth a number more.
    A `thorough` fit tries every shape, by minimax. `removes_knots` and `free_knots` add those kinds of option.
    """

    layer: Sum
    source: int
    interval: Span
    span: Span
    effects: Floats
    negligible: float
    thorough: bool
    removes_knots: bool
    free_knots: bool


def _curve(shape: Shape, coefficients: Floats) -> tuple[Part | None, float]:
    """The edge and the constant of a fit whose first coefficient is that constant."""
    return Curve(shape, coefficients[1:]) if shape.size else None, coefficients[0]


def _fixed(part: Fixed) -> tuple[Part | None, float]:
    """An edge that includes its constant."""
    return part, 0.0


def _in_own_basis(shape: Shape, u: Floats, basis: Floats, coefficients: Floats) -> tuple[Part | None, float]:
    """A spline of this shape, from its coefficients for a `basis` with more knots, taken at the points u."""
    return _curve(shape, least_squares(shape.design(u), (basis @ coefficients)[:, None])[0])


def _sample_points(problem: FanProblem) -> Floats:
    """Dense near the ends, where polynomials stray, and inside every knot interval, however narrow."""
    lo, hi = problem.interval
    bases = [term.basis for term in problem.layer.terms if isinstance(term.basis, Piecewise)]
    knots = np.unique(np.clip([lo, hi, *(knot for basis in bases for knot in basis.breaks)], lo, hi))
    shares = np.linspace(0, 1, 6 if problem.thorough else 2, endpoint=False)
    inner = (knots[:-1, None] + np.diff(knots)[:, None] * shares).ravel()
    angles = np.linspace(0, np.pi, 161 if problem.thorough else 65)
    chebyshev_points = 0.5 * (lo + hi) - 0.5 * (hi - lo) * np.cos(angles)
    before_jumps = np.nextafter(knots[1:], -np.inf) if any(map(may_jump, bases)) else []
    return np.unique(np.clip(np.concatenate([inner, chebyshev_points, before_jumps]), lo, hi))


class _FanFitter:
    """The edges from one node at sample points, and the ways to fit them. A *column* is one of the edges."""

    def __init__(self, problem: FanProblem, targets: list[int]) -> None:
        self.problem = problem
        self.x = _sample_points(problem)
        self.u = self._unit(self.x)
        self.values = problem.layer.fan(problem.source, self.x)[:, targets]
        place = (self.x - self.x[0]) / (np.ptp(self.x) or 1)
        parts = len(problem.effects)
        self.effects = problem.effects[np.minimum(place * parts, parts - 1).astype(int)][:, targets]
        self._importance = np.nan_to_num(self.effects / self.effects.max(axis=0), nan=1.0)
        bins = _BINS if problem.removes_knots else 1
        self._bin_starts = np.searchsorted(place, np.arange(bins) / bins).clip(0, len(place) - 1)
        # With Chebyshev's density, least squares is close to minimax.
        angles = np.arccos(1 - 2 * place)
        self._density = (np.gradient(angles) if len(angles) > 1 else np.ones(1))[:, None] + 1e-12

        self.grid = EvenGrid.of(problem.layer.terms)
        splines = [term.basis for term in problem.layer.terms if isinstance(term.basis, BSpline | Clamped)]
        self._degree = splines[0].degree if splines else 0
        knots = np.array(splines[0].breaks if self._degree else [])
        # Knots that rounding could bring together on the way to u and back count as one.
        self._knots = knots[np.diff(knots, prepend=-np.inf) > 1e-13 * np.abs(problem.span).max()]

    def _unit(self, x: Floats) -> Floats:
        """Values of the source, with its span scaled to [-1, 1]."""
        lo, hi = self.problem.span
        return (2 * x - lo - hi) / (hi - lo)

    def _around_interval(self, knots: Floats) -> Floats:
        """The knots inside the interval, and the next one on either side. If there are none inside, no knot."""
        lo, hi = self.problem.interval
        room = 1e-5 * (hi - lo)
        inside = 1 + np.flatnonzero((lo + room < knots[1:-1]) & (knots[1:-1] < hi - room))
        return knots[inside[0] - 1 : inside[-1] + 2] if len(inside) else knots[:0]

    def _binned(self, errors: Floats) -> Floats:
        """From weighted errors at the sample points, the largest on each part of the source's range."""
        return np.asarray(np.maximum.reduceat(np.where(np.isnan(errors), np.inf, errors), self._bin_starts))

    def _fit(self, basis: Floats, columns: slice, rounds: int = _LAWSON_ROUNDS) -> tuple[Floats, Floats]:
        """Coefficients (columns, size), and the errors (n, columns) weighted by their effects."""
        values = self.values[:, columns]
        if self.problem.thorough:
            coefficients = lawson(basis, values, self._importance[:, columns], self._density, rounds)
        else:
            coefficients = least_squares(basis, values, self._density)
            residuals = values - basis @ coefficients.T
            coefficients[:, 0] += 0.5 * (residuals.max(axis=0) + residuals.min(axis=0))
        errors = np.abs(values - basis @ coefficients.T) * self.effects[:, columns]
        return coefficients, np.nan_to_num(errors, nan=np.inf, posinf=np.inf)

    def _curve_options(self, shape: Shape, coefficients: Floats, errors: Floats) -> list[EdgeOption]:
        """What `_fit` gave for this shape, as an option for each of its edges."""
        knots = shape.stored_knots(self.problem.span)
        return [
            EdgeOption(shape.size, knots, binned, partial(_curve, shape, fitted))
            for fitted, binned in zip(coefficients, self._binned(errors).T, strict=True)
        ]

    def fixed_option(self, edge: Edge, column: int | None = None) -> EdgeOption:
        """An edge in the source's own units, in place of the one in `column`. Without that it is the original."""
        errors = np.zeros(len(self.x))
        if column is not None:
            errors = np.abs(edge(self.x) - self.values[:, column]) * self.effects[:, column]
        part = Fixed(edge)
        knots = part.stored_knots(self.problem.span)
        return EdgeOption(part.size, knots, self._binned(errors), partial(_fixed, part))

    def _aligned_shape(self) -> Iterator[Shape]:
        """The spline on all of an even grid's knots. It follows the original's wiggles, and stores only its ends."""
        if self.grid and len(knots := self._around_interval(self._knots_and_ends())):
            first, last = np.round(self._unit(knots[[0, -1]]), 12).tolist()
            yield Shape(self._degree, len(knots) - 1, ends=(first, last))

    def _knots_and_ends(self, steps: Floats = _PAST_THE_GRID[:1]) -> Floats:
        """The original's knots between two ends. An even grid instead goes on by these steps on either side."""
        if self.grid is None or not len(self._knots):
            inner = self._knots[(self.x[0] < self._knots) & (self._knots < self.x[-1])]
            return np.array([self.x[0], *inner, self.x[-1]])
        positions = np.round(self.grid.positions(self._knots))
        return self.grid.points(np.r_[positions[0] - steps[::-1], positions, positions[-1] + steps])

    def common_fits(self, most_cost: float) -> Iterator[list[EdgeOption]]:
        """By rising size, each shape that serves some edge, as an option for every edge."""
        shapes = [NOTHING, *(_ALL_SHAPES if self.problem.thorough else _QUICK_SHAPES), *self._aligned_shape()]
        least = np.full(self.values.shape[1], np.inf)
        for shape in sorted(dict.fromkeys(shapes), key=lambda shape: (shape.size, shape.cost)):
            wanting = least > self.problem.negligible
            if shape.size >= most_cost or not wanting.any():
                return
            basis = shape.design(self.u)
            coefficients, errors = self._fit(basis, slice(None), 0)
            if (errors.max(axis=0) <= _LAWSON_GAIN * least)[wanting].any():
                if self.problem.thorough:
                    coefficients, errors = self._fit(basis, slice(None))
                least = np.minimum(least, errors.max(axis=0))
                yield self._curve_options(shape, coefficients, errors)

    def fewer_knots(self) -> Iterator[list[EdgeOption]]:
        """Splines of each degree on ever fewer of the original's knots, as an option for every edge."""
        knots = self._unit(self._around_interval(self._knots_and_ends(_PAST_THE_GRID)))
        if not 0 < len(knots) <= _MOST_SHARED_KNOTS:
            return
        weights = self._density * self._importance**2
        for degree in sorted({1, 2, self._degree}):
            basis = Clamped(degree, tuple(knots.tolist()))
            matrix = basis.matrix(self.u)
            stored = np.array(Shape.sharing(degree, basis.knots).on(*self.problem.span).knots)
            for inner_kept, coefficients in splines_on_fewer_knots(basis, self.u, self.values, weights):
                errors = self._binned(np.abs(self.values - matrix @ coefficients.T) * self.effects)
                options = []
                for column, kept in enumerate(np.pad(inner_kept, ((0, 0), (1, 1)), constant_values=True)):
                    shape = Shape.sharing(degree, knots[kept].tolist())
                    build = partial(_in_own_basis, shape, self.u, matrix, coefficients[column])
                    kept_knots = tuple(stored[kept].tolist())
                    options.append(EdgeOption(shape.size, kept_knots, errors[:, column], build))
                yield options

    def on_exact_grid(self, column: int, edge: Edge) -> Iterator[EdgeOption]:
        """The original edge with the rounding taken out of its even knots, so that they need not be stored."""
        if self.grid:
            terms = (
                replace(term, basis=replace(term.basis, knots=self.grid.snapped(term.basis.knots)))
                if isinstance(term.basis, BSpline) and not may_jump(term.basis)
                else term
                for term in edge.terms
            )
            yield self.fixed_option(Edge(tuple(terms)), column)

    def free_knots(self, column: int, most_cost: float) -> Iterator[EdgeOption]:
        """Cubics that gain a knot at a time, in the worst interval, and then even out their errors."""
        only = slice(column, column + 1)
        knots = np.zeros(0)
        errors = self._fit(Shape(3).design(self.u), only)[1]
        while 5 + 2 * len(knots) < most_cost and len(knots) < _MOST_FREE_KNOTS:
            if not self.problem.negligible < errors.max() < np.inf:
                return
            borders = np.concatenate([self.u[:1], knots, self.u[-1:]])
            worst = min(int(np.searchsorted(knots, self.u[errors.argmax()])), len(knots))
            knots = np.insert(knots, worst, borders[worst : worst + 2].mean())
            trials = []
            for _ in range(3):
                shape = Shape.free(3, knots)
                coefficients, errors = self._fit(shape.design(self.u), only)
                trials.append((shape, coefficients, errors))
                knots = self._evened(np.array(shape.knots), errors[:, 0])
            shape, coefficients, errors = min(trials, key=lambda trial: trial[2].max())
            knots = np.array(shape.knots)
            yield from self._curve_options(shape, coefficients, errors)

    def _evened(self, knots: Floats, errors: Floats) -> Floats:
        """Knots that would give each interval the same error, which for a cubic grows as its length⁴."""
        by_interval = np.full(len(knots) + 1, 1e-4 * errors.max() + 1e-300)
        np.maximum.at(by_interval, np.searchsorted(knots, self.u), errors)
        mass = np.append(0, np.cumsum(by_interval**0.25))
        borders = np.concatenate([self.u[:1], knots, self.u[-1:]])
        return np.asarray(np.interp(np.linspace(0, mass[-1], len(borders))[1:-1], mass, borders))

    def merged_pieces(self, column: int, edge: Edge) -> Iterator[EdgeOption]:
        """The method `merge`'s pieces, which can follow a jump or a kink where smooth splines cannot."""
        effect = self.effects[:, column].max()
        if not 0 < effect < np.inf:
            return
        for degree, allowance in ((1, 8.0), (3, 8.0), (3, 1.0)):
            delta = allowance * self.problem.negligible / effect
            if term := edge_pieces(edge, *self.problem.interval, degree, delta):
                yield self.fixed_option(Edge((term,)), column)

    def searched_options(self, column: int, edge: Edge, known: list[EdgeOption]) -> Iterator[EdgeOption]:
        """The options that are sought for one edge at a time, as far as they could beat those that are `known`."""
        near = (option.size for option in known if option.errors.max() <= 4 * self.problem.negligible)
        most_cost = min([Fixed(edge).cost, *near])
        if most_cost > _PLAIN_COST and not self.grid:
            yield from self.free_knots(column, most_cost)
        if (most_cost > 24 and not self.grid) or any(may_jump(term.basis) for term in edge.terms):
            yield from self.merged_pieces(column, edge)


def fan_options(problem: FanProblem) -> FanOptions:
    """Fit the edges from one node in every way that the problem asks for."""
    targets = [target for _, target in problem.layer.pairs()]
    edges = [problem.layer.edge(problem.source, target) for target in targets]
    with np.errstate(all="ignore"):
        fitter = _FanFitter(problem, targets)
        options = [[fitter.fixed_option(edge)] for edge in edges]
        if np.isfinite(fitter.values).all():
            fits = list(fitter.common_fits(max(row[0].size for row in options) + _KNOT_ALLOWANCE))
            thinned = list(fitter.fewer_knots()) if problem.removes_knots else []
            for column, edge in enumerate(edges):
                common = [fit[column] for fit in fits]
                options[column] += [*common, *(fit[column] for fit in thinned)]
                if problem.removes_knots:
                    options[column] += fitter.on_exact_grid(column, edge)
                if problem.free_knots:
                    options[column] += fitter.searched_options(column, edge, common)
    return FanOptions(targets, options, fitter.grid)
