"""The options of each edge that leaves a node: ways to write it, each with its size and its weighted error.

An edge may vanish, or become a polynomial, a spline on uniform knots (the span's, or a stretch of the
original's), a spline on free knots, a spline on some of the original's uneven knots, or merged pieces.
Or it stays as it is.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.compression.merging.merge import edge_pieces
from polyverify.compression.shrinking.folding import may_jump
from polyverify.compression.shrinking.shapes import NOTHING, TOP_DEGREE, Curve, Fixed, Part, Shape, Span
from polyverify.fitting.least_squares import least_squares
from polyverify.fitting.minimax import lawson
from polyverify.model import BSpline, Clamped, Edge, Function, Piecewise, Sum, Term

_CUBIC = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256)
_QUICK_SHAPES = (*(Shape(degree) for degree in range(1, 9)), *(Shape(3, count) for count in _CUBIC[3:]))
_ALL_SHAPES = (
    *(Shape(degree) for degree in range(1, TOP_DEGREE + 1)),
    *(Shape(3, count) for count in (*_CUBIC, 7, 9, 11, 14)),
    *(Shape(degree, count) for degree in (2, 5) for count in (2, 3, 4, 6, 8)),
)
_TRIMMED_SHARES = (0, 0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.6)  # of the original's knots, left off at one end
_COARSER_SHARES = (0.35, 0.5, 0.7)  # of the intervals between the same ends
_LAWSON_ROUNDS = 6
_LAWSON_GAIN = 1.4  # tuned: a least-squares fit this far behind a cheaper one may still overtake it
_PLAIN_COST = 9  # tuned: an edge that needs no more numbers than this gains nothing from knots of its own
_KNOT_ALLOWANCE = 11  # tuned: a shape with this many more coefficients than the original may still save knots
_MOST_FREE_KNOTS = 24
_MOST_OWN_KNOTS = 256


@dataclass(frozen=True, eq=False)
class FanProblem:
    """The edges of `layer` from one source, to be fitted while the source lies in `interval`.

    `effects[b, j]` is what a unit error in the edge to row j costs downstream, while the source is in the
    b-th of some equal parts of `interval`. Costs below `negligible` are not worth a number more.
    A `thorough` fit tries every shape, by minimax; with `own_knots`, each edge also searches for knots.
    """

    layer: Sum
    source: int
    interval: Span
    span: Span
    effects: Floats
    negligible: float
    thorough: bool
    own_knots: bool


class _Special(NamedTuple):
    """An option for one edge alone. `constant` goes to its target's bias."""

    part: Part
    constant: float
    error: float


@dataclass(frozen=True, eq=False)
class FanOptions:
    """The arrays have a row for each of `targets`, and a column for each option.

    The first columns are `fits`: shapes with coefficients for all the edges. Each edge's `specials` follow.
    `sizes` counts an option's numbers without its knots, and `knots[row, column]` marks those that it needs
    among all of the fan's. The file stores a knot once, however many edges use it.
    """

    targets: list[int]
    sizes: Floats
    knots: Bools
    errors: Floats
    fits: list[tuple[Shape, Floats]]
    specials: list[list[_Special]]

    @property
    def costs(self) -> Floats:
        """The sizes with a guess at each edge's share of the knots."""
        return np.asarray(self.sizes + self.knots.sum(axis=2) / np.sqrt(len(self.targets)))

    def priced(self, price: float) -> Ints:
        """An option for each edge, for a low total of numbers + price·error with each knot counted once.

        That is a facility-location problem. Edges reply in turn to the knots that the others use, starting
        once as if knots were free and once as if none were shared.
        """
        rows = np.arange(len(self.targets))
        scores = self.sizes + price * self.errors
        outcomes = []
        for knot_cost in (0.1, 1):
            choice = (scores + knot_cost * self.knots.sum(axis=2)).argmin(axis=1)
            users = self.knots[rows, choice].sum(axis=0)
            for row in np.tile(rows, 2):
                users -= self.knots[row, choice[row]]
                # A little for a shared knot too, so that edges drift away from knots that few need.
                knot_costs = np.where(users, 0.1 / np.maximum(users, 1), 1)
                choice[row] = (scores[row] + self.knots[row] @ knot_costs).argmin()
                users += self.knots[row, choice[row]]
            outcomes.append((scores[rows, choice].sum() + np.count_nonzero(users), choice))
        return np.asarray(min(outcomes, key=lambda outcome: outcome[0])[1])

    def option(self, row: int, column: int) -> tuple[Part | None, float]:
        """The edge, if any, and the constant that goes to its target's bias."""
        if column >= len(self.fits):
            return self.specials[row][column - len(self.fits)][:2]
        shape, coefficients = self.fits[column]
        return Curve(shape, coefficients[row, 1:]) if shape.size else None, coefficients[row, 0]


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
        # With Chebyshev's density, least squares is close to minimax.
        angles = np.arccos(1 - 2 * place)
        self._density = (np.gradient(angles) if len(angles) > 1 else np.ones(1))[:, None] + 1e-12

        bases = [term.basis for term in problem.layer.terms if isinstance(term.basis, BSpline | Clamped)]
        lo, hi = problem.interval
        self._degree = bases[0].degree if bases and lo < hi else 0  # of the original's splines
        knots = np.unique(bases[0].breaks if self._degree else [])
        self._knots = knots[(lo + 1e-5 * (hi - lo) < knots) & (knots < hi - 1e-5 * (hi - lo))]
        gaps = np.diff(self._knots)
        self.has_even_knots = len(gaps) > 0 and bool(np.ptp(gaps) < 1e-3 * gaps.min())

    def _unit(self, x: Floats) -> Floats:
        lo, hi = self.problem.span
        return (2 * x - lo - hi) / (hi - lo)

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

    def _aligned_shapes(self, shares: Sequence[float]) -> Iterator[Shape]:
        """Splines on stretches of the original's even knots. They follow its wiggles, and store two knots."""
        knots = self._unit(self._knots)
        spacing = np.ptp(knots) / (len(knots) - 1)
        trims = sorted({round(share * len(knots)) for share in shares})
        for left, right in product(trims, trims):
            if (inner := len(knots) - left - right) > 0:
                ends = np.array([knots[left] - spacing, knots[-1 - right] + spacing])
                first, last = np.where(np.abs(ends - [-1, 1]) < 1e-3 * spacing, [-1, 1], ends).tolist()
                yield Shape(self._degree, inner + 1, ends=(first, last))
                if shares is _TRIMMED_SHARES and left in trims[::2] and right in trims[::2]:
                    coarser = {round(share * (inner + 1)) for share in _COARSER_SHARES} - {0, 1}
                    yield from (Shape(self._degree, count, ends=(first, last)) for count in sorted(coarser))

    def common_fits(self, most_cost: float) -> Iterator[tuple[Shape, Floats, Floats]]:
        """By rising size, each shape that serves some edge, with all edges' coefficients and errors."""
        if not np.isfinite(self.values).all():
            return
        shapes = [NOTHING, *(_ALL_SHAPES if self.problem.thorough else _QUICK_SHAPES)]
        if self.has_even_knots:
            shapes += self._aligned_shapes(_TRIMMED_SHARES if self.problem.thorough else (0,))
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
                yield shape, coefficients, errors.max(axis=0)

    def with_functions(self, column: int, edge: Edge) -> Iterator[_Special]:
        """Splines on the original's even knots beside its base function, which alone goes on past the grid."""
        functions = [term for term in edge.terms if isinstance(term.basis, Function)]
        if len(functions) != 1 or not self.has_even_knots:
            return
        (function,) = functions
        for shape in self._aligned_shapes((0, 0.2)):
            design = np.hstack([shape.design(self.u), function.basis.matrix(self.x)])
            (fitted,), errors = self._fit(design, slice(column, column + 1), 2)
            weights = np.append(0.0, fitted[1:-1])
            spline = Term(function.source, (0,), shape.on(*self.problem.span), weights[None])
            base = Term(function.source, (0,), function.basis, fitted[None, -1:])
            yield _Special(Fixed(Edge((spline, base))), fitted[0], errors.max())

    def free_knots(self, column: int, most_cost: float) -> Iterator[_Special]:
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
                (coefficients,), errors = self._fit(shape.design(self.u), only)
                trials.append((shape, coefficients, errors))
                knots = self._evened(np.array(shape.knots), errors[:, 0])
            shape, coefficients, errors = min(trials, key=lambda trial: trial[2].max())
            knots = np.array(shape.knots)
            yield _Special(Curve(shape, coefficients[1:]), coefficients[0], errors.max())

    def _evened(self, knots: Floats, errors: Floats) -> Floats:
        """Knots that would give each interval the same error, which for a cubic grows as its length⁴."""
        by_interval = np.full(len(knots) + 1, 1e-4 * errors.max() + 1e-300)
        np.maximum.at(by_interval, np.searchsorted(knots, self.u), errors)
        mass = np.append(0, np.cumsum(by_interval**0.25))
        borders = np.concatenate([self.u[:1], knots, self.u[-1:]])
        return np.asarray(np.interp(np.linspace(0, mass[-1], len(borders))[1:-1], mass, borders))

    def fewer_knots(self, column: int) -> Iterator[_Special]:
        """Splines on ever fewer of the original's knots, which the edges from one node can share."""
        lo, hi = self.problem.interval
        knots = np.array([lo, *self._knots, hi])
        while 2 < len(knots) <= _MOST_OWN_KNOTS:
            basis = Clamped(self._degree, tuple(knots.tolist()))
            design = basis.matrix(self.x)
            design[:, 0] = 1
            (fitted,), errors = self._fit(design, slice(column, column + 1))
            term = Term(self.problem.source, (0,), basis, np.append(0.0, fitted[1:])[None])
            yield _Special(Fixed(Edge((term,))), fitted[0], errors.max())
            if not errors.max() < 200 * self.problem.negligible:
                return
            # A knot matters as the step in the highest derivative there, times its neighbourhood to that power.
            steps = np.abs(np.diff(term.powers[-1, :, 0]))
            effects = np.interp(knots[1:-1], self.x, self.effects[:, column])
            worth = steps * (knots[2:] - knots[:-2]) ** self._degree * effects
            knots = np.delete(knots, 1 + np.argsort(worth)[: 1 + len(knots) // 24])

    def merged_pieces(self, column: int, edge: Edge) -> Iterator[_Special]:
        """The method `merge`'s pieces, which can follow a jump or a kink where smooth splines cannot."""
        effects = self.effects[:, column]
        if not 0 < effects.max() < np.inf:
            return
        for degree, allowance in ((1, 8.0), (3, 8.0), (3, 1.0)):
            delta = allowance * self.problem.negligible / effects.max()
            if term := edge_pieces(edge, *self.problem.interval, degree, delta):
                pieces = Edge((term,))
                errors = np.abs(pieces(self.x) - self.values[:, column]) * effects
                yield _Special(Fixed(pieces), 0.0, errors.max())


def _specials(fitter: _FanFitter, column: int, edge: Edge, needed: float) -> Iterator[_Special]:
    """The options that are searched for one edge at a time. A common shape of size `needed` is near enough."""
    most_cost = min(needed, Fixed(edge).cost)
    if most_cost > _PLAIN_COST:
        yield from fitter.free_knots(column, min(most_cost, 14) if fitter.has_even_knots else most_cost)
        if not fitter.has_even_knots:
            yield from fitter.fewer_knots(column)
        elif needed == np.inf:
            yield from fitter.with_functions(column, edge)
    if (most_cost > 24 and not fitter.has_even_knots) or any(may_jump(term.basis) for term in edge.terms):
        yield from fitter.merged_pieces(column, edge)


def fan_options(problem: FanProblem) -> FanOptions:
    """Fit the edges from one node in every way that the problem asks for."""
    targets = [target for _, target in problem.layer.pairs()]
    edges = [problem.layer.edge(problem.source, target) for target in targets]
    specials = [[_Special(Fixed(edge), 0.0, 0.0)] for edge in edges]
    with np.errstate(all="ignore"):
        fitter = _FanFitter(problem, targets)
        fits = list(fitter.common_fits(max(Fixed(edge).size for edge in edges) + _KNOT_ALLOWANCE))
        for column, edge in enumerate(edges if problem.own_knots and fits else ()):
            near = (shape.size for shape, _, errors in fits if errors[column] <= 4 * problem.negligible)
            specials[column] += _specials(fitter, column, edge, min(near, default=np.inf))

    common_knots = [shape.stored_knots(problem.span) for shape, _, _ in fits]
    special_knots = [[option.part.stored_knots(problem.span) for option in row] for row in specials]
    numbers = {knot: k for k, knot in enumerate(dict.fromkeys(chain(*common_knots, *chain(*special_knots))))}
    sizes, errors = np.full((2, len(edges), len(fits) + max(map(len, specials))), np.inf)
    knots = np.zeros((*sizes.shape, len(numbers)), dtype=bool)
    for column, (shape, _, fit_errors) in enumerate(fits):
        sizes[:, column] = shape.size
        errors[:, column] = fit_errors
        knots[:, column, [numbers[knot] for knot in common_knots[column]]] = True
    for row, options in enumerate(specials):
        for column, (option, stored) in enumerate(zip(options, special_knots[row], strict=True), len(fits)):
            sizes[row, column] = option.part.size
            errors[row, column] = option.error
            knots[row, column, [numbers[knot] for knot in stored]] = True
    return FanOptions(targets, sizes, knots, errors, [fit[:2] for fit in fits], specials)
