"""For each edge that leaves a node, the least error at each size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import Part, Span
from polyverify.compression.shrinking.folding import may_jump
from polyverify.compression.shrinking.shapes import NOTHING, TOP_DEGREE, Curve, Fixed, Shape, solve_fit
from polyverify.model import BSpline, Clamped, Edge, Piecewise, Sum, Term

_CUBIC = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256)
QUICK_MENU = (*(Shape(degree) for degree in range(1, 9)), *(Shape(3, intervals) for intervals in _CUBIC[3:]))
FULL_MENU = (
    *(Shape(degree) for degree in range(1, TOP_DEGREE + 1)),
    *(Shape(3, intervals) for intervals in (*_CUBIC, 7, 9, 11, 14)),
    *(Shape(degree, intervals) for degree in (2, 5) for intervals in (2, 3, 4, 6, 8)),
)
_MOST_FREE_KNOTS = 24
_MOST_OWN_KNOTS = 256


@dataclass(frozen=True, eq=False)
class Job:
    """The edges of `layer` from one source, to be fitted on `reach`.

    `effects[b, j]` is what a unit error in the edge to row j costs downstream, while the source is in the
    b-th of some equal parts of `reach`. Costs below `enough` are not worth a number more.
    """

    layer: Sum
    source: int
    reach: Span
    span: Span
    effects: Floats
    enough: float
    menu: Sequence[Shape]
    thorough: bool


@dataclass(frozen=True, eq=False)
class Frontier:
    """`costs` and `errors` have a row for each of `targets` and a column for each option."""

    targets: list[int]
    costs: Floats
    errors: Floats
    fits: list[tuple[Shape, Floats]]
    extras: list[list[tuple[Part, float]]]

    def option(self, row: int, column: int) -> tuple[Part | None, float]:
        """The edge, if any, and the constant that goes to its target's bias."""
        if column >= len(self.fits):
            return self.extras[row][column - len(self.fits)]
        shape, coefficients = self.fits[column]
        return Curve(shape, coefficients[row, 1:]) if shape.size else None, coefficients[row, 0]


def _grid(job: Job) -> Floats:
    """Dense near the ends, where polynomials stray, and inside every knot interval, however narrow."""
    lo, hi = job.reach
    bases = [term.basis for term in job.layer.terms if isinstance(term.basis, Piecewise)]
    knots = np.unique(np.clip([lo, hi, *(knot for basis in bases for knot in basis.breaks)], lo, hi))
    shares = np.linspace(0, 1, 6 if job.thorough else 2, endpoint=False)
    inner = (knots[:-1, None] + np.diff(knots)[:, None] * shares).ravel()
    waves = 0.5 * (lo + hi) - 0.5 * (hi - lo) * np.cos(np.linspace(0, np.pi, 161 if job.thorough else 65))
    before_jumps = np.nextafter(knots[1:], -np.inf) if any(map(may_jump, bases)) else []
    return np.unique(np.clip(np.concatenate([inner, waves, before_jumps]), lo, hi))


class _Fitting:
    def __init__(self, job: Job, targets: list[int]) -> None:
        self.x = x = _grid(job)
        self.u = (2 * x - sum(job.span)) / (job.span[1] - job.span[0])
        self.values = job.layer.fan(job.source, x)[:, targets]
        place = (x - x[0]) / (x[-1] - x[0] or 1)
        self.effects = job.effects[np.minimum(place * len(job.effects), len(job.effects) - 1).astype(int)][
            :, targets
        ]
        # With Chebyshev's density, least squares is close to minimax.
        self.density = (np.gradient(np.arccos(1 - 2 * place)) if len(x) > 1 else np.ones(1))[:, None] + 1e-12
        self.rounds = 6 if job.thorough else 0

    def fit(self, shape: Shape, columns: slice = slice(None)) -> tuple[Floats, Floats]:
        return self._minimax(shape.rows(self.u), columns)

    def _minimax(self, rows: Floats, columns: slice) -> tuple[Floats, Floats]:
        """Near-minimax coefficients, a constant first, by Lawson's reweighting; and their weighted residuals."""
        rows, values, effects = (
            np.vstack([np.ones(len(self.u)), rows]),
            self.values[:, columns],
            self.effects[:, columns],
        )
        relative = np.nan_to_num(effects / effects.max(axis=0), nan=1.0)
        weights = self.density * relative**2 if self.rounds else self.density
        coefficients, residuals = solve_fit(rows, values, weights)
        for _ in range(self.rounds):
            misfit = np.abs(residuals) * relative
            weights = weights * (misfit / (misfit.max(axis=0) + 1e-300) + 1e-2)
            trial, rest = solve_fit(rows, values, weights / weights.sum(axis=0))
            better = (np.abs(rest) * relative).max(axis=0) < misfit.max(axis=0)
            coefficients, residuals = (
                np.where(better[:, None], trial, coefficients),
                np.where(better, rest, residuals),
            )
        if not self.rounds:
            centre = 0.5 * (residuals.max(axis=0) + residuals.min(axis=0))
            coefficients[:, 0], residuals = coefficients[:, 0] + centre, residuals - centre
        return coefficients, np.nan_to_num(np.abs(residuals) * effects, nan=np.inf, posinf=np.inf)

    def free_knots(self, column: int, most: float, enough: float) -> Iterator[tuple[Curve, float, float]]:
        """Cubics that gain a knot at a time, in the worst interval, and then even out their errors."""
        knots, own = np.zeros(0), slice(column, column + 1)
        misfit = self.fit(Shape(3), own)[1][:, 0]
        while 5 + 2 * len(knots) < most and len(knots) < _MOST_FREE_KNOTS and enough < misfit.max() < np.inf:
            ends = np.concatenate([self.u[:1], knots, self.u[-1:]])
            worst = min(int(np.searchsorted(knots, self.u[misfit.argmax()])), len(knots))
            trial, best = np.insert(knots, worst, ends[worst : worst + 2].mean()), None
            for _ in range(3):
                shape = Shape.free(3, trial)
                coefficients, rest = self.fit(shape, own)
                if best is None or rest.max() < best[2].max():
                    best = shape, coefficients[0], rest[:, 0]
                trial = self._evened(np.array(shape.knots), rest[:, 0])
            assert best is not None
            knots, misfit = np.array(best[0].knots), best[2]
            yield Curve(best[0], best[1][1:]), best[1][0], misfit.max()

    def own_knots(self, column: int, job: Job, sharers: int) -> Iterator[tuple[Part, float, float]]:
        """Splines on ever fewer of the original's knots, which the edges from one node can share."""
        bases = [term.basis for term in job.layer.terms if isinstance(term.basis, BSpline | Clamped)]
        lo, hi = job.reach
        if not bases or lo == hi or not (degree := bases[0].degree):
            return
        knots = np.unique([lo, hi, *(knot for knot in bases[0].breaks if lo < knot < hi)])
        while 2 < len(knots) <= _MOST_OWN_KNOTS:
            basis = Clamped(degree, tuple(knots.tolist()))
            (fitted,), misfit = self._minimax(basis.matrix(self.x).T[1:], slice(column, column + 1))
            term = Term(job.source, (0,), basis, np.append(0.0, fitted[1:])[None])
            yield Fixed(Edge((term,)), sharers), fitted[0], misfit.max()
            if not misfit.max() < 200 * job.enough:
                return
            # A knot matters as the step in the highest derivative there, times its neighbourhood to that power.
            effects = np.interp(knots[1:-1], self.x, self.effects[:, column])
            worth = np.abs(np.diff(term.powers[-1, :, 0])) * (knots[2:] - knots[:-2]) ** degree * effects
            knots = np.delete(knots, 1 + np.argsort(worth)[: 1 + len(knots) // 24])

    def _evened(self, knots: Floats, misfit: Floats) -> Floats:
        """A cubic's error grows as the fourth power of its interval."""
        errors = np.full(len(knots) + 1, 1e-4 * misfit.max() + 1e-300)
        np.maximum.at(errors, np.searchsorted(knots, self.u), misfit)
        mass, ends = np.append(0, np.cumsum(errors**0.25)), np.concatenate([self.u[:1], knots, self.u[-1:]])
        return np.asarray(np.interp(np.linspace(0, mass[-1], len(ends))[1:-1], mass, ends))


def _merged(job: Job, edge: Edge, fitting: _Fitting, column: int) -> Iterator[tuple[Part, float, float]]:
    """The DP's pieces, which can follow a jump or a kink where smooth splines cannot."""
    from polyverify.compression.merging.merge import edge_pieces

    effect = fitting.effects[:, column]
    for degree, allowance in ((1, 8.0), (3, 8.0), (3, 1.0)):
        if 0 < effect.max() < np.inf and (
            term := edge_pieces(edge, *job.reach, degree, allowance * job.enough / effect.max())
        ):
            pieces = Edge((term,))
            yield Fixed(pieces), 0.0, (np.abs(pieces(fitting.x) - fitting.values[:, column]) * effect).max()


def frontier(job: Job) -> Frontier:
    targets = [target for _, target in job.layer.pairs()]
    originals = [Fixed(job.layer.edge(job.source, target), len(targets)) for target in targets]
    with np.errstate(all="ignore"):
        fitting, fits = _Fitting(job, targets), []
        errors: list[Floats] = []
        most = max(original.cost for original in originals)
        for shape in (
            (NOTHING, *sorted(job.menu, key=lambda shape: shape.cost))
            if np.isfinite(fitting.values).all()
            else ()
        ):
            if errors and (shape.cost >= most or (np.min(errors, axis=0) <= job.enough).all()):
                break
            coefficients, misfit = fitting.fit(shape)
            fits.append((shape, coefficients))
            errors.append(misfit.max(axis=0))
        extras: list[list[tuple[Part, float, float]]] = [[(original, 0.0, 0.0)] for original in originals]
        for column, original in enumerate(originals if job.thorough and fits else ()):
            uniform = [(shape.cost, own[column]) for (shape, _), own in zip(fits, errors, strict=True)]
            needed = min([original.cost, *(cost for cost, error in uniform if error <= 4 * job.enough)])
            if needed > 9:
                extras[column] += fitting.free_knots(column, needed, job.enough)
                extras[column] += fitting.own_knots(column, job, len(targets))
            if needed > 24 or any(may_jump(term.basis) for term in original.edge.terms):
                extras[column] += _merged(job, original.edge, fitting, column)
    table = np.full((2, len(targets), len(fits) + max(map(len, extras))), np.inf)
    table[0, :, : len(fits)], table[1, :, : len(fits)] = (
        [shape.cost for shape, _ in fits],
        np.transpose(errors),
    )
    for row, own in enumerate(extras):
        table[:, row, len(fits) : len(fits) + len(own)] = (
            [part.cost for part, _, _ in own],
            [e for _, _, e in own],
        )
    return Frontier(targets, table[0], table[1], fits, [[(part, c) for part, c, _ in own] for own in extras])
