"""The search for inputs at which a quantity is large. Floats only: the checker proves the value found."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from polyverify.arrays import Floats
from polyverify.search.collapse import near_collapse
from polyverify.search.local_search import TRIALS, constrained_minimum, gradient_ascent, random_ascent
from polyverify.search.measure import Measure
from polyverify.search.sampling import Landmarks, edge_count

_RIDGE_RADII = 0.3, 0.1, 0.03, 0.01  # each for up to 8 of the inputs
_BOUNDARY_CALLS = 2, 8, 20, 40, 80, 160  # which calls of `follow_boundary` search, since each try is costly


class Record:
    """The greatest value seen so far of each of k quantities, and where."""

    def __init__(self, quantities: Callable[[Floats], Floats], box: Floats, points: Floats) -> None:
        """`quantities` maps points (n, inputs) to values (k, n)."""
        self.quantities, self.box = quantities, box
        values = self._values(points)
        self.best, self.at = values.max(axis=1), points[values.argmax(axis=1)]

    def _values(self, points: Floats) -> Floats:
        """The quantities at some points, with -∞ where one has no value."""
        values = self.quantities(points)
        return np.where(np.isfinite(values), values, -np.inf)

    def offer(self, points: Floats) -> Floats:
        """Try some points, keep those that beat the record, and give the values (k, n) at all of them."""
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
    """A record that searches: from a sample, along narrow features, and by gradient ascent on a measure.

    With `clearances`, the measure's last rows are conditions. A point counts only where each lies that far
    below 0, so that the checker's enclosures agree that it is met. `summits` are the ends of the latest
    ascents.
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
        first_steps = np.broadcast_to(np.ptp(box, axis=1) / 8, points.shape)
        self._search(points, np.roll(points, 1, axis=0), first_steps)
        for starts, steps in near_collapse(measure.models[0], box, points, self._rng):
            self._search(starts, starts, steps)

    def _confined(self, values: Floats) -> Floats:
        """From all the measure's rows, the quantities where the conditions are clearly met, and -∞ elsewhere."""
        inside = (values[self._count :] <= -self._clearances[:, None]).all(axis=0)
        return np.where(inside, values[: self._count], -np.inf)

    def follow_boundary(self, quantity: int, start: Floats) -> None:
        """Now and then, maximise a quantity subject to the conditions by SLSQP.

        It works on the unit box, with each row scaled by its gradient at the start.
        """
        self._followed[quantity] += 1
        if not len(self._clearances) or self._followed[quantity] not in _BOUNDARY_CALLS:
            return
        lo, hi = self.box.T
        rows = np.append(quantity, self._count + np.arange(len(self._clearances)))

        def on_unit_box(shares: Floats) -> tuple[Floats, Floats]:
            values, gradients = self._measure.heights(rows, np.tile(lo + shares * (hi - lo), (len(rows), 1)))
            return values + np.append(0, 2 * self._clearances), gradients * (hi - lo)

        def scaled(shares: Floats) -> tuple[Floats, Floats]:
            values, gradients = on_unit_box(shares)
            return scales * values, scales[:, None] * gradients

        first = (start - lo) / np.where(hi > lo, hi - lo, 1.0)
        scales = 1 / (np.linalg.norm(np.nan_to_num(on_unit_box(first)[1]), axis=1) + 1e-300)
        scales[0] *= -1  # the solver minimises
        end = lo + (hi - lo) * constrained_minimum(scaled, first, [(0, 1)] * len(lo), 25, 1e-7)
        retreats = np.append(0, np.geomspace(1e-10, 0.5, 24))[:, None]  # the end may lie just outside
        self.offer(end + retreats * (self.at[quantity] - end))

    def explore(self, lo: Floats, hi: Floats, thorough: bool) -> None:
        """Try the boxes' centres and, if `thorough`, climb from their corners and along the conditions."""
        super().explore(lo, hi, thorough)
        if thorough:
            corner = self._rng.random(lo.shape) < 0.5
            self._search(np.where(corner, lo, hi), np.where(corner, hi, lo), (hi - lo) / 2)
            for quantity in range(self._count):
                self.follow_boundary(quantity, self.at[quantity])

    def _search(self, starts: Floats, ends: Floats, steps: Floats) -> None:
        """Try the narrow features between the starts and the ends, and then climb from the best starts."""
        for landmarks in self._landmarks:
            if len(found := landmarks.between(starts[:512], ends[:512])):
                self.offer(found)
                # Such a feature is a ridge too narrow for gradients, but moves of other inputs stay on it.
                radii = np.repeat(_RIDGE_RADII, min(len(self.box), 8))
                random_ascent(self._offer_trials, self.at, self.box, radii, self._rng)
        best = np.argsort(-self.offer(starts), axis=1)[:, : max(1, self._starts // self._count)]
        chosen = np.arange(self._count).repeat(best.shape[1])

        def height(points: Floats) -> tuple[Floats, Floats]:
            values, gradients = self._measure.gradients(points, chosen)
            return self._confined(values)[chosen, np.arange(len(points))], gradients

        self.summits, _ = gradient_ascent(height, starts[best.ravel()], steps[best.ravel()], *self.box.T)
        self.offer(self.summits)

    def _offer_trials(self, trials: Floats) -> Floats:
        """Offer `TRIALS` points for each quantity in turn, and give that quantity's values there."""
        places = np.arange(len(trials))
        return self.offer(trials)[places // TRIALS, places]
