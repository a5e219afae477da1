"""Fitting all of a small draft's numbers together to the original's outputs, by Levenberg-Marquardt.

Least squares comes near minimax in two ways: residuals are weighted up as they grow, and the inputs at which
a draft errs most join the points that it is fitted at.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import DraftModel, Key, Memo
from polyverify.compression.shrinking.shapes import Curve, Shape
from polyverify.compression.shrinking.task import Task
from polyverify.compression.shrinking.to_model import to_model
from polyverify.fitting.levenberg import levenberg_marquardt
from polyverify.fitting.spline_network import LinearisedEdges, jacobian
from polyverify.progress import Deadline
from polyverify.search.measure import Measure
from polyverify.search.sampling import edge_count
from polyverify.search.witness import Climber

_NUDGE = 1e-6  # of a free knot, for its derivative
_TRIED = 4000  # tuned: points of the pool at which a draft is tried, for each input
_ATTACK_WORK = 10_000  # tuned: for each edge, beside the work of 1,400 edges
_EDGE_WORK = 2500  # tuned: the interpreter's cost for one edge, in operations on single points


@dataclass(frozen=True)
class Emphasis:
    """Makes least squares mind the largest error: past `level`, a residual is multiplied by (e / level)**power.

    The factor levels off at `height`, so that a fit from far away is linear and takes one step.
    """

    level: float = np.inf
    power: int = 2
    height: float = 30.0

    def __call__(self, errors: Floats) -> tuple[Floats, Floats]:
        """The residuals, and their derivatives by the errors."""
        rise = np.minimum((errors / self.level) ** 2, 1e6) ** (self.power // 2)
        share = self.height / (self.height + rise)
        factor = 1 + rise * share
        return errors * factor, factor + self.power * rise * share**2


PLAIN = Emphasis()


@dataclass(frozen=True)
class ParameterLayout:
    """Where a draft's free numbers sit in one vector: each curve's coefficients and knots, then the biases."""

    blocks: dict[Key, slice]
    biased: list[int]
    start: Floats

    @staticmethod
    def of(draft: DraftModel) -> "ParameterLayout":
        """The layout of this draft, with its present numbers as the `start`."""
        blocks: dict[Key, slice] = {}
        numbers: list[float] = []
        for key, curve in draft.curves.items():
            first = len(numbers)
            numbers += [*curve.coefficients, *curve.shape.knots]
            blocks[key] = slice(first, len(numbers))
        start = np.array([*numbers, *draft.bias[draft.biased_nodes]])
        return ParameterLayout(blocks, draft.biased_nodes, start)

    def draft(self, like: DraftModel, numbers: Floats) -> DraftModel:
        """The draft that has these numbers, and is otherwise `like`."""
        edges = dict(like.edges)
        for key, block in self.blocks.items():
            shape = like.curves[key].shape
            coefficients, knots = numbers[block][: shape.size], numbers[block][shape.size :]
            edges[key] = Curve(Shape.free(shape.degree, knots) if shape.knots else shape, coefficients)
        bias = like.bias.copy()
        bias[self.biased] = numbers[len(numbers) - len(self.biased) :]
        return replace(like, edges=edges, bias=bias)


def _knot_rows(curve: Curve, u: Floats) -> Floats:
    """The derivatives of a curve by its free knots, by differences: shape (knots, n)."""
    knots, here = np.array(curve.shape.knots), curve(u)
    nudged = (Shape.free(curve.shape.degree, knots + _NUDGE * row) for row in np.eye(len(knots)))
    return np.array([(Curve(shape, curve.coefficients)(u) - here) / _NUDGE for shape in nudged])


class Refit:
    """The points `x` that drafts are fitted at, with the original's outputs `y`, and the fits themselves.

    Errors are in `units`, one for each output. `work` counts effort in a way that repeats from run to run.
    """

    def __init__(self, task: Task, pool: Floats, units: Floats, deadline: Deadline) -> None:
        self.original = task.original
        self.box = task.box
        self.units = units[:, None]
        self.deadline = deadline
        self.pool = pool
        self.work = 0.0
        self._domain = task.domain
        self._varying = task.dimension
        self._rng = np.random.default_rng(task.seed)
        self._pool_outputs = task.original.evaluate(pool).T
        tried = _TRIED * max(self._varying, 1)
        self._trial = pool[:tried], self._pool_outputs[:, :tried]
        self._base = 0  # how many of the points are the pool's first; the rest were added
        self.x, self.y = pool[:0], self._pool_outputs[:, :0]
        self.memo: Memo = {}
        self.size_for(0)

    def size_for(self, numbers: float) -> None:
        """Fit on as many of the pool's points as a draft of this cost needs, and on those that were added."""
        count = int(np.clip(max(150 * self._varying, 7 * numbers), 500, 2400))
        if not 0.8 * count <= self._base <= 1.4 * count:
            self.x = np.vstack([self.pool[:count], self.x[self._base :]])
            self.y = np.hstack([self._pool_outputs[:, :count], self.y[:, self._base :]])
            self._base, self.memo = count, {}

    def add(self, x: Floats) -> None:
        """Take in more points, and forget the oldest of those added before."""
        keep = np.r_[: self._base, max(self._base, len(self.x) - self._base // 2) : len(self.x)]
        self.x, self.memo = np.vstack([self.x[keep], x]), {}
        self.y = np.hstack([self.y[:, keep], self.original.evaluate(x).T])

    def remember(self, draft: DraftModel, x: Floats) -> None:
        """Of an adversary's points, the worse ones join the fit, and the pool so that they are never forgotten."""
        if not len(x := np.unique(x[self._domain.contains(x)], axis=0)):
            return
        errors = self._sizes(draft, x, y := self.original.evaluate(x).T)
        worse = errors >= 0.7 * errors.max()
        self.add(x[worse])
        self._trial = np.vstack([self._trial[0], x[worse]]), np.hstack([self._trial[1], y[:, worse]])

    def attack(self, draft: DraftModel) -> None:
        """Climb to the draft's largest errors, from the worst known points and from random ones."""
        models, worst = [self.original, to_model(draft)], self.worst_of_pool(draft, 48)[0]
        starts = np.vstack([worst, self.pool[self._rng.integers(len(self.pool), size=1500)]])
        measure = Measure.both_ways(models, [model.outputs for model in models], self.units.ravel())
        climber = Climber(measure, self.box, starts)
        self.work += _ATTACK_WORK * (sum(map(edge_count, models)) + 1400)
        self.remember(draft, np.vstack([worst, climber.summits, climber.at]))

    def _errors(self, draft: DraftModel, x: Floats, y: Floats) -> Floats:
        """The draft's errors in units against the outputs y at the points x: shape (outputs, n)."""
        self.work += len(x) * (draft.cost + 50) / 4 + _EDGE_WORK * (len(draft.edges) + 10)
        values = draft.values(x, self.memo if x is self.x else None)
        return np.asarray((values[list(draft.skeleton.outputs)] - y) / self.units)

    def _sizes(self, draft: DraftModel, x: Floats, y: Floats) -> Floats:
        """The largest error at each point. An undefined one counts as huge."""
        return np.asarray(np.nan_to_num(np.abs(self._errors(draft, x, y)), nan=1e9, posinf=1e9).max(axis=0))

    def worst(self, draft: DraftModel) -> float:
        """The largest error at the points of the fit."""
        return float(self._sizes(draft, self.x, self.y).max())

    def worst_of_pool(self, draft: DraftModel, count: int) -> tuple[Floats, float]:
        """Up to `count` of the pool's points with large errors, and the largest error."""
        errors = self._sizes(draft, *self._trial)
        # Ranks that thin out reach the lower peaks too.
        ranks = np.unique(np.geomspace(1, 8 * count, count).astype(int)) - 1
        top = np.argpartition(-errors, 8 * count)[: 8 * count]
        return self._trial[0][top[np.argsort(-errors[top], kind="stable")[ranks]]], float(errors.max())

    def residuals(self, draft: DraftModel, emphasis: Emphasis) -> Floats:
        """Scaled so that their norm is a mean."""
        return np.ravel(emphasis(self._errors(draft, self.x, self.y))[0] / np.sqrt(self.y.size))

    def linearised(
        self, draft: DraftModel, layout: ParameterLayout, emphasis: Emphasis
    ) -> tuple[Floats, Floats, Floats]:
        """The node values, the residuals' derivatives by the nodes, and by the numbers: (numbers, residuals)."""
        values = draft.values(self.x, self.memo)
        slopes = emphasis((values[list(draft.skeleton.outputs)] - self.y) / self.units)[1]
        seeds = np.eye(len(self.y))[:, :, None] * (slopes / self.units / self.y.size**0.5)
        pulls = draft.pulls(values, seeds)
        bases: Memo = {}
        edges = []
        for (source, target), curve in draft.curves.items():
            if (source, curve.shape) not in bases:
                bases[source, curve.shape] = draft.rows(source, curve.shape, values, self.memo)
            basis = bases[source, curve.shape]
            if curve.shape.knots:
                basis = np.vstack([basis, _knot_rows(curve, draft.unit(source, values[source]))])
            edges.append(LinearisedEdges(basis.T, pulls[target, None]))
        edges.append(LinearisedEdges(np.ones((len(self.x), 1)), pulls[layout.biased]))
        rows = jacobian(edges, len(layout.start), self.y.shape).T
        self.work += rows.size * (1 + len(rows) / 100) + 3 * _EDGE_WORK * (len(draft.edges) + 10)
        return values, pulls, rows

    def fit(
        self, draft: DraftModel, steps: int, emphasis: Emphasis = PLAIN, tolerance: float = 4e-3
    ) -> tuple[DraftModel, float]:
        """The draft after some steps, and its mean squared residual."""
        layout = ParameterLayout.of(draft)
        solution = levenberg_marquardt(
            lambda numbers: self.residuals(layout.draft(draft, np.nan_to_num(numbers)), emphasis),
            lambda numbers: self.linearised(layout.draft(draft, numbers), layout, emphasis)[2].T,
            layout.start,
            steps=steps,
            tolerance=tolerance,
            deadline=self.deadline,
            damping=1e-6,
        )
        return layout.draft(draft, solution.parameters), solution.cost

    def sharpened(self, draft: DraftModel, power: int, steps: int) -> tuple[DraftModel, float]:
        """Nearer to the least largest error, the higher the power; with that error."""
        before = self.worst(draft)
        sharp = self.fit(draft, steps, Emphasis(before * 100 ** (-1 / power) + 1e-300, power, 1e6))[0]
        return min((draft, before), (sharp, self.worst(sharp)), key=lambda pair: pair[1])

    def polish(self, draft: DraftModel, enough: float) -> tuple[DraftModel, float]:
        """Lower the largest error, unless `enough` is out of reach."""
        self.size_for(draft.cost)
        best = draft, np.inf
        for turn, power in enumerate((4, 8, 8, 12, 12, 16, 16, 24, 24, 0)):
            self.attack(draft)
            best = min(best, (draft, self.worst(draft)), key=lambda pair: pair[1])
            if not power or self.deadline.passed or (turn >= 3 and best[1] <= enough):
                break
            draft, error = self.sharpened(draft, power, 6)
            if turn >= 2 and 0 < 1.15 * enough < error and best[1] > enough:
                break
        return best
