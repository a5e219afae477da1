"""Fitting all of a draft's edges together to the original's outputs, with the worst points weighted up."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import Draft, Key, Memo
from polyverify.compression.shrinking.shapes import Curve, Shape
from polyverify.model import Model
from polyverify.progress import Deadline
from polyverify.training.levenberg import levenberg_marquardt
from polyverify.verification.sampling import Landmarks, random_points, separable_extremes
from polyverify.verification.witness import Climber

_POOL = 24_000
_NUDGE = 1e-6  # of a free knot, for its derivative


def sample_pool(model: Model, box: Floats, rng: np.random.Generator) -> Floats:
    """In random order. Uniform points rarely bring a hidden node near its extremes, so some are drawn there."""
    lo, hi = box.T
    uniform = random_points(box, _POOL // 3, rng)
    outward = lo + (hi - lo) * np.clip(0.5 - 0.52 * np.cos(rng.uniform(0, np.pi, uniform.shape)), 0, 1)
    nodes = sorted({base for base, _, _ in model.views if base >= model.inputs})
    starts = np.vstack([separable_extremes(model, box), uniform])
    extremes = Climber([model], [nodes * 2], np.repeat([1.0, -1.0], len(nodes)), box, starts).at
    drawn = extremes[rng.integers(len(extremes), size=len(uniform))]
    pull = np.where(
        rng.random(uniform.shape) < rng.uniform(0.4, 1, (len(uniform), 1)),
        rng.random(uniform.shape) ** 0.25,
        0,
    )
    tails = outward[::-1] + pull * (drawn - outward[::-1])
    features = Landmarks(model, uniform).between(uniform[:2000], outward[:2000])
    return np.asarray(
        np.clip(
            np.vstack([extremes, rng.permutation(np.vstack([uniform, outward, tails, features]))]), lo, hi
        )
    )


@dataclass(frozen=True)
class Layout:
    """Where a draft's free numbers sit in one vector: each curve's coefficients and knots, then the biases."""

    blocks: dict[Key, slice]
    biased: list[int]
    start: Floats

    @staticmethod
    def of(draft: Draft) -> "Layout":
        blocks: dict[Key, slice] = {}
        numbers: list[float] = []
        for key, part in sorted(draft.edges.items()):
            if isinstance(part, Curve):
                blocks[key] = slice(len(numbers), len(numbers) + part.cost)
                numbers += [*part.coefficients, *part.shape.knots]
        biased = sorted(draft.live & draft.sum_nodes.keys())
        return Layout(blocks, biased, np.array([*numbers, *draft.bias[biased]]))

    def draft(self, like: Draft, numbers: Floats) -> Draft:
        edges, bias = dict(like.edges), like.bias.copy()
        for key, block in self.blocks.items():
            part = edges[key]
            assert isinstance(part, Curve)
            own, shape = numbers[block], part.shape
            edges[key] = Curve(
                Shape.free(shape.degree, own[shape.size :]) if shape.knots else shape, own[: shape.size]
            )
        bias[self.biased] = numbers[len(numbers) - len(self.biased) :]
        return replace(like, edges=edges, bias=bias)


def _knot_rows(curve: Curve, u: Floats) -> Floats:
    knots, here = np.array(curve.shape.knots), curve(u)
    nudged = (Shape.free(curve.shape.degree, knots + _NUDGE * row) for row in np.eye(len(knots)))
    return np.array([(Curve(shape, curve.coefficients)(u) - here) / _NUDGE for shape in nudged])


class Refit:
    """Errors are in `units`, one for each output. `work` counts effort in a way that repeats from run to run."""

    def __init__(self, original: Model, pool: Floats, units: Floats, count: int, deadline: Deadline) -> None:
        self.original, self.units, self.deadline = original, units[:, None], deadline
        self.pool, self._pool_outputs = pool, original.evaluate(pool).T
        self._base, self.work = count, 0.0
        self.x, self.y = pool[:count], self._pool_outputs[:, :count]
        self.weights = np.ones_like(self.y)
        self.memo: Memo = {}

    def errors(self, draft: Draft, x: Floats, y: Floats) -> Floats:
        self.work += len(x) * (draft.cost + 50) / 4
        return np.asarray(
            (draft.values(x, self.memo if x is self.x else None)[list(draft.skeleton.outputs)] - y)
            / self.units
        )

    def residuals(self, draft: Draft) -> Floats:
        """Weighted so that their norm is a mean error."""
        return np.asarray(
            self.errors(draft, self.x, self.y) * np.sqrt(self.weights / self.weights.sum())
        ).ravel()

    def linearised(self, draft: Draft, layout: Layout) -> tuple[Floats, Floats, Floats]:
        """The node values, the residuals' derivatives by the nodes, and by the numbers: (numbers, residuals)."""
        values = draft.values(self.x, self.memo)
        adjoints = draft.adjoints(values) * (np.sqrt(self.weights / self.weights.sum()) / self.units)
        rows = np.empty((len(layout.start), *self.y.shape))
        made: Memo = {}
        for (source, target), block in layout.blocks.items():
            curve = draft.edges[source, target]
            assert isinstance(curve, Curve)
            if (source, curve.shape) not in made:
                made[source, curve.shape] = draft.rows(source, curve.shape, values, self.memo)
            own = made[source, curve.shape]
            if curve.shape.knots:
                own = np.vstack([own, _knot_rows(curve, draft.unit(source, values[source]))])
            np.multiply(own[:, None], adjoints[target], out=rows[block])
        rows[len(rows) - len(layout.biased) :] = adjoints[layout.biased]
        self.work += rows.size * (1 + len(rows) / 100)
        return values, adjoints, rows.reshape(len(rows), -1)

    def fit(self, draft: Draft, steps: int, tolerance: float = 2e-3) -> tuple[Draft, float]:
        """The draft after some steps, and its weighted mean squared error."""
        layout = Layout.of(draft)
        solution = levenberg_marquardt(
            lambda numbers: self.residuals(layout.draft(draft, np.nan_to_num(numbers))),
            lambda numbers: self.linearised(layout.draft(draft, numbers), layout)[2].T,
            layout.start,
            steps=steps,
            tolerance=tolerance,
            deadline=self.deadline,
            damping=1e-5,
        )
        return layout.draft(draft, solution.parameters), solution.cost

    def reweight(self, draft: Draft, memory: float = 0.85) -> float:
        """Lawson's step towards minimax weights; less `memory` keeps them more even. Gives the worst error."""
        errors = np.nan_to_num(np.abs(self.errors(draft, self.x, self.y)), nan=1e9, posinf=1e9)
        mean = np.sqrt(np.average(errors**2, weights=self.weights)) + 1e-300
        weights = self.weights**memory * np.clip(errors / mean + 0.1, 0, 3) ** 0.5
        self.weights = weights / weights.mean() + 0.1 * (1 - memory)
        return float(errors.max())

    def add(self, x: Floats) -> None:
        """Take in more points, and forget the lightest of those added before."""
        order = self._base + np.argsort(-self.weights[:, self._base :].max(axis=0), kind="stable")
        keep = np.concatenate([np.arange(self._base), order[: self._base // 2]])
        self.x, self.y = (
            np.vstack([self.x[keep], x]),
            np.hstack([self.y[:, keep], self.original.evaluate(x).T]),
        )
        fresh = np.full((len(self.y), len(x)), np.quantile(self.weights, 0.9))
        self.weights, self.memo = np.hstack([self.weights[:, keep], fresh]), {}

    def worst_of_pool(self, draft: Draft, count: int) -> tuple[Floats, float]:
        errors = np.nan_to_num(np.abs(self.errors(draft, self.pool, self._pool_outputs)), nan=1e9).max(axis=0)
        return self.pool[np.argsort(-errors, kind="stable")[:count]], float(errors.max())

    def polish(
        self, draft: Draft, enough: float, adversary: Callable[[Draft], Floats]
    ) -> tuple[Draft, float]:
        """Lower the largest error, unless `enough` is out of reach. `adversary` finds a draft's worst points."""
        best = draft, np.inf
        for turn in range(8):
            self.add(adversary(draft))
            best = min(best, (draft, self.reweight(draft, 0.98)), key=lambda pair: pair[1])
            hopeless = 0 < enough < np.linalg.norm(self.residuals(draft)) and turn > 0
            if turn == 7 or self.deadline.passed or hopeless or (turn >= 3 and best[1] <= enough):
                break
            for _ in range(5):
                draft = self.fit(draft, 1)[0]
                self.reweight(draft, 0.98)
        return best
