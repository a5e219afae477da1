"""The search for inputs at which a quantity is large. Floats only: the checker proves the value found."""

from collections.abc import Callable, Sequence

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.model import Model
from polyverify.verification.sampling import Landmarks, edge_count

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
        values = self._values(points)
        if len(points):
            better = values.max(axis=1) > self.best
            self.best = np.where(better, values.max(axis=1), self.best)
            self.at = np.where(better[:, None], points[values.argmax(axis=1)], self.at)
        return values

    def explore(self, lo: Floats, hi: Floats, thorough: bool) -> None:
        """Look into the most promising boxes, each a row of `lo` and `hi`."""
        self.offer(np.clip(0.5 * (lo + hi), lo, hi))


class Climber(Record):
    """For quantities that are signed nodes of one model, or of a second minus a first."""

    def __init__(
        self,
        models: Sequence[Model],
        nodes: Sequence[Sequence[int]],
        signs: Floats,
        box: Floats,
        points: Floats,
    ) -> None:
        """Quantity c is signs[c] times the last model's node nodes[-1][c], less the first model's if there are two."""
        self._parts = list(zip(models, nodes, [signs] if len(models) == 1 else [-signs, signs], strict=True))
        self._landmarks = [Landmarks(model, points) for model in models]
        self._rng = np.random.default_rng(len(points))
        self._starts = 32 if max(map(edge_count, models)) < 2000 else 4
        super().__init__(self._quantities, box, points)
        self._search(
            points, np.roll(points, 1, axis=0), np.broadcast_to(np.ptp(box, axis=1) / 8, points.shape)
        )

    @staticmethod
    def both_ways(
        models: Sequence[Model], nodes: Sequence[Sequence[int]], box: Floats, points: Floats
    ) -> "Climber":
        """Each node, then each node negated."""
        signs = np.repeat([1.0, -1.0], len(nodes[0]))
        return Climber(models, [list(own) * 2 for own in nodes], signs, box, points)

    def _quantities(self, points: Floats) -> Floats:
        return np.asarray(
            sum(signs[:, None] * model.evaluate(points, nodes).T for model, nodes, signs in self._parts)
        )

    def explore(self, lo: Floats, hi: Floats, thorough: bool) -> None:
        super().explore(lo, hi, thorough)
        if thorough:
            corner = self._rng.random(lo.shape) < 0.5
            self._search(np.where(corner, lo, hi), np.where(corner, hi, lo), (hi - lo) / 2)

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
        """Sign-gradient ascent with a step per coordinate that halves when its sign turns (Rprop)."""
        before, columns = np.zeros_like(points), np.arange(len(points))
        top, summit = np.full(len(points), -np.inf), points
        for _ in range(_ROUNDS):
            height, gradient = np.zeros(len(points)), np.zeros_like(points)
            for model, nodes, signs in self._parts:
                values, rows = model.values(points), np.asarray(nodes)[quantity]
                height += signs[quantity] * values[rows, columns]
                gradient += (signs[quantity] * model.adjoints(values, rows)[: model.inputs]).T
            higher = height > top
            top, summit = np.where(higher, height, top), np.where(higher[:, None], points, summit)
            direction = np.sign(np.nan_to_num(gradient))
            steps = steps * np.where(direction * before < 0, 0.4, 1.1)
            points, before = np.clip(points + steps * direction, *self.box.T), direction
        self.offer(summit)
        return summit
