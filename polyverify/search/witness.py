"""The search for inputs at which a quantity is large. Floats only: the checker proves the value found."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.model import Model
from polyverify.search.collapse import near_collapse
from polyverify.search.measure import Measure
from polyverify.search.sampling import Landmarks, edge_count

_ROUNDS = 20


class Record:
    """The greatest value seen so far of each of k quantities, and where."""

    def __init__(self, quantities: Callable[[Floats], Floats], box: Floats, points: Floats) -> None:
        """`quantities` maps points (n, inputs) to values (k, n)."""
        self.quantities, self.box = quantities, box
        values = self._values(points)
        self.best, self.at = values.max(axis=1), points[values.argmax(axis=1)]

    def _values(self, points: Floats) -> Floats:
        values = self.quantities(points)
        return np.where(np.isfinite(values), values, -np.inf)

    def offer(self, points: Floats) -> Floats:
        points = np.clip(points, *self.box.T)  # a proof's boxes also hold the decimals of the ends
        values = self._values(points)
        if len(points):
            better = values.max(axis=1) > self.best
            self.best = np.where(better, values.max(axis=1), self.best)
            self.at = np.where(better[:, None], points[values.argmax(axis=1)], self.at)
        return values

    def explore(self, lo: Floats, hi: Floats, thorough: bool) -> None:
        """Look into the most promising boxes, each a row of `lo` and `hi`."""
        self.offer(np.clip(0.5 * (lo + hi), lo, hi))

    def follow_boundary(self, quantity: int, start: Floats) -> None:
        """Look for a quantity's maximum along the conditions, if there are any, from a promising point."""


class Climber(Record):
    """For the quantities of a measure. With `clearances`, its last rows are conditions, and a point counts only
    where each lies that far below 0, so that the checker's enclosures agree that it is met.
    """

    def __init__(
        self, measure: Measure, box: Floats, points: Floats, clearances: Floats | None = None
    ) -> None:
        self._measure, self._clearances = measure, np.zeros(0) if clearances is None else clearances
        self._count = len(measure.constants) - len(self._clearances)
        self._landmarks = [Landmarks(model, points) for model in measure.models]
        self._rng = np.random.default_rng(len(points))
        self._starts = 32 if max(map(edge_count, measure.models)) < 2000 else 4
        self._followed: Counter[int] = Counter()
        super().__init__(lambda x: self._confined(measure.values(x)), box, points)
        self._search(
            points, np.roll(points, 1, axis=0), np.broadcast_to(np.ptp(box, axis=1) / 8, points.shape)
        )
        for starts, steps in near_collapse(measure.models[0], box, points, self._rng):
            self._search(starts, starts, steps)

    @staticmethod
    def both_ways(
        models: Sequence[Model], nodes: Sequence[Sequence[int]], box: Floats, points: Floats
    ) -> "Climber":
        """Each node, then each node negated."""
        return Climber(Measure.both_ways(models, nodes), box, points)

    def _confined(self, values: Floats) -> Floats:
        inside = (values[self._count :] <= -self._clearances[:, None]).all(axis=0)
        return np.where(inside, values[: self._count], -np.inf)

    def follow_boundary(self, quantity: int, start: Floats) -> None:
        self._followed[quantity] += 1
        # Only now and then, since each try costs many evaluations.
        if len(self._clearances) and self._followed[quantity] in (2, 8, 20, 40, 80, 160):
            end = self._constrained_ascent(quantity, start)
            shares = np.append(0, np.geomspace(1e-10, 0.5, 24))[:, None]  # the end may lie just outside
            self.offer(np.clip(end + shares * (self.at[quantity] - end), *self.box.T))

    def _constrained_ascent(self, quantity: int, start: Floats) -> Floats:
        """Sequential quadratic programming on the unit box, with each row scaled by its gradient at the start."""
        from scipy.optimize import minimize

        (lo, hi), rows = self.box.T, np.append(quantity, self._count + np.arange(len(self._clearances)))
        widths = np.where(hi > lo, hi - lo, 1.0)

        def point_at(unit: tuple[float, ...]) -> Floats:
            return np.asarray(np.clip(lo + widths * unit, lo, hi)[None])

        @lru_cache(1)
        def values(unit: tuple[float, ...]) -> Floats:
            shifted = self._measure.values(point_at(unit))[rows, 0] + np.append(0, 2 * self._clearances)
            return np.asarray(np.nan_to_num(shifted))

        @lru_cache(1)
        def slopes(unit: tuple[float, ...]) -> Floats:
            gradients = self._measure.gradients(point_at(unit).repeat(len(rows), axis=0), rows)[1]
            return np.asarray(np.nan_to_num(gradients) * (hi - lo))

        first = (start - lo) / widths
        scales = -1 / (np.linalg.norm(slopes(tuple(first)), axis=1) + 1e-300)
        found = minimize(
            lambda unit: scales[0] * values(tuple(unit))[0],
            first,
            jac=lambda unit: scales[0] * slopes(tuple(unit))[0],
            method="SLSQP",
            bounds=[(0, 1)] * len(lo),
            constraints={
                "type": "ineq",
                "fun": lambda unit: (scales * values(tuple(unit)))[1:],
                "jac": lambda unit: (scales[:, None] * slopes(tuple(unit)))[1:],
            },
            options={"maxiter": 25, "ftol": 1e-7},
        )
        return np.asarray(np.clip(lo + widths * np.nan_to_num(found.x), lo, hi))

    def explore(self, lo: Floats, hi: Floats, thorough: bool) -> None:
        super().explore(lo, hi, thorough)
        if thorough:
            corner = self._rng.random(lo.shape) < 0.5
            self._search(np.where(corner, lo, hi), np.where(corner, hi, lo), (hi - lo) / 2)
            for quantity in range(self._count if len(self._clearances) else 0):
                self.follow_boundary(quantity, self.at[quantity])

    def _search(self, starts: Floats, ends: Floats, steps: Floats) -> None:
        for landmarks in self._landmarks:
            if len(found := landmarks.between(starts[:512], ends[:512])):
                self.offer(np.clip(found, *self.box.T))
                self._slide()
        order = np.argsort(-self.offer(starts), axis=1)[:, : max(1, self._starts // len(self.best))]
        self.summits = self._climb(
            starts[order.ravel()], np.arange(len(order)).repeat(order.shape[1]), steps[order.ravel()]
        )

    def _slide(self) -> None:
        """Move one input at a time, which stays on a ridge that is too narrow to climb along."""
        lo, hi = self.box.T
        for reach in (1.0, 1.0, 0.2, 0.04):
            for side in self._rng.permutation(len(lo))[:8]:
                points = self.at.repeat(16, axis=0)
                moves = reach * (hi - lo)[side] * self._rng.uniform(-1, 1, len(points))
                points[:, side] = np.clip(points[:, side] + moves, lo[side], hi[side])
                self.offer(points)

    def _climb(self, points: Floats, quantity: Ints, steps: Floats) -> Floats:
        def height(at: Floats) -> tuple[Floats, Floats]:
            values, gradient = self._measure.gradients(at, quantity)
            return self._confined(values)[quantity, np.arange(len(at))], gradient

        summit, _ = ascend(height, points, steps, *self.box.T)
        self.offer(summit)
        return summit


def ascend(
    height: Callable[[Floats], tuple[Floats, Floats]], points: Floats, steps: Floats, lo: Floats, hi: Floats
) -> tuple[Floats, Floats]:
    """Sign-gradient ascent with a step per coordinate that shrinks when its sign turns (Rprop).

    `height` gives a value and its gradient for each point. Returns each point's summit and its height.
    """
    before, top, summit = np.zeros_like(points), np.full(len(points), -np.inf), points
    for _ in range(_ROUNDS):
        heights, gradient = height(points)
        higher = heights > top
        top, summit = np.where(higher, heights, top), np.where(higher[:, None], points, summit)
        direction = np.sign(np.nan_to_num(gradient))
        steps = steps * np.where(direction * before < 0, 0.4, 1.1)
        points, before = np.clip(points + steps * direction, lo, hi), direction
    return summit, top
