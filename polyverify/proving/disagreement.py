"""The search for an input at which one model's class leads by much, and yet another model picks a different one.

Write a for the lead of the first model's class, and b for the second model's lead of that same class. The models
disagree where b < 0, a sliver that chance hardly hits. So the search climbs on a - b with a penalty on |b|, and
then moves each point just across b = 0. Floats only: the checker proves the value found.
"""

from functools import partial

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.progress import NEVER, Deadline
from polyverify.proving.domains import DomainProver
from polyverify.proving.scoring import ClassifierPair, rivals
from polyverify.search.local_search import TRIALS, nearest_zeros, random_ascent
from polyverify.search.sampling import edge_count
from polyverify.search.witness import Record

_CLEARANCE = 1e-9  # of the scores' spread: how far across the boundary a witness lies
_NEWTON_STEPS = 8
_SWEEP_WORK = 1.2e7  # tuned: evaluations of edges in one sweep
_PENALTIES = 0.03, 0.05, 0.1, 0.3, 1.0, 4.0  # tuned: for each sweep, as multiples of the models' unlikeness
_SURVIVORS = 0.6  # the share of the points that goes on to the next sweep


class Disagreement(Record):
    """The greatest overturned lead so far, as the record of each of `count` quantities. It is 0 at first."""

    def __init__(self, classifiers: ClassifierPair, domain: DomainProver, count: int) -> None:
        """The search starts from the `domain`'s sample."""
        box, points = domain.box, domain.points
        self._first, self._second = classifiers
        self._allowed, self._rng = domain.contains, np.random.default_rng(len(points))
        scores = self._first.at(points)
        self.spread = float(np.ptp(scores - scores[0], axis=1).max() or np.abs(scores).max() or 1.0)
        self._clearance = _CLEARANCE * max(self.spread, 1e-3 * float(np.abs(scores).max()))
        self.deadline: Deadline = NEVER
        self._suggested: list[Floats] = []
        self._patience = 48  # suggestions until the next climb
        edges = 20 + sum(edge_count(classifier.model) for classifier in classifiers)
        self._climbers = int(np.clip(_SWEEP_WORK / (edges * len(box) * TRIALS), 8, 128))
        super().__init__(lambda x: np.broadcast_to(self._overturned(x), (count, len(x))), box, points)
        self._sample = self._across(points[:2048])
        self.offer(self._sample)
        _, a, b = self._leads(points)
        # How much the lead changes from one model to the other, as a share of how much it varies.
        self.unlikeness = float(np.clip(np.nan_to_num(np.std(a - b) / (np.std(a) + 1e-300)), 1e-9, 1))

    @property
    def lead(self) -> float:
        """The greatest lead that was seen overturned, or 0 if the models were never seen to disagree."""
        return float(self.best[0])

    def classes_at(self, point: Floats) -> list[int]:
        """The first model's class, and the second model's best other one."""
        return [int(classes[0]) for classes in self._leads(point[None])[0]]

    def _leads(self, points: Floats) -> tuple[tuple[Ints, Ints], Floats, Floats]:
        """At each point: the first model's class with the second's best other one; the lead a; and the lead b."""
        first, second = self._first.at(points), self._second.at(points)
        picked = first.argmax(axis=0)
        other, b = rivals(second, picked)
        return (picked, other), rivals(first, picked)[1], b

    def _overturned(self, points: Floats) -> Floats:
        """The lead a where the models clearly disagree within the domain, and 0 elsewhere."""
        _, a, b = self._leads(points)
        return np.where((b < -0.1 * self._clearance) & (a > self._clearance) & self._allowed(points), a, 0.0)

    def _across(self, points: Floats) -> Floats:
        """Newton's method for the nearest input at which b is just below 0."""
        classes = self._leads(points)[0]

        def misses(x: Floats) -> tuple[Floats, Floats]:
            b, slopes = self._second.advantages(x, *classes)
            return (b + self._clearance)[:, None], slopes[:, None]

        return nearest_zeros(misses, points, self.box, _NEWTON_STEPS)

    def _merit(self, points: Floats, penalty: float) -> Floats:
        """What the ascent raises: a - b, less a penalty on the distance |b| from the second model's boundary."""
        _, a, b = self._leads(points)
        merit = a - b - np.where(b > 0, penalty, min(penalty, 1)) * np.abs(b)
        return np.where(self._allowed(points) & np.isfinite(merit), merit, -np.inf)

    def _promising(self, points: Floats, count: int) -> Floats:
        """The best points, with each pair of classes taking its turn."""
        points = points[np.argsort(-self._merit(points, 0.3 * self.unlikeness), kind="stable")]
        picked, other = self._leads(points)[0]
        pairs = picked * self._first.scores.classes + other
        grouped = np.argsort(pairs, kind="stable")
        ranks = np.empty(len(points), dtype=np.int64)
        ranks[grouped] = np.arange(len(points)) - np.searchsorted(pairs[grouped], pairs[grouped])
        return points[np.argsort(ranks, kind="stable")[:count]]

    def climb(self, suggested: Floats | None = None) -> None:
        """Search from the best of any suggested points and of the first sample.

        The penalty rises from sweep to sweep, and fewer points go on.
        """
        fresh = self._sample[self._rng.permutation(len(self._sample))[:512]]
        more = self._sample if suggested is None else suggested
        starts = self._promising(fresh, self._climbers), self._promising(more, 2 * self._climbers)
        points = np.vstack(starts)
        for sweep, multiple in enumerate(_PENALTIES):
            if self.deadline.passed:
                break
            merit = partial(self._merit, penalty=multiple * self.unlikeness)
            radii = np.full(max(int(np.count_nonzero(np.ptp(self.box, axis=1))), 6), 0.1 / 2**sweep)
            points = random_ascent(merit, points, self.box, radii, self._rng)
            self.offer(np.vstack([points, self._across(points)]))
            points = points[np.argsort(-merit(points))[: max(4, int(_SURVIVORS * len(points)))]]

    def explore(self, lo: Floats, hi: Floats, thorough: bool) -> None:
        """Try the boxes' centres, and the nearest inputs to them at which the models disagree."""
        centres = np.clip(0.5 * (lo + hi), *self.box.T)
        self.offer(np.vstack([centres, self._across(centres)]))

    def follow_boundary(self, quantity: int, start: Floats) -> None:
        """Collect the relaxations' points, and climb from them ever more rarely."""
        self._suggested.append(start)
        if len(self._suggested) >= self._patience:
            starts, self._suggested = np.vstack([self.at[0], *self._suggested[-512:]]), []
            self._patience *= 3
            self.climb(np.vstack([starts, self._across(starts)]))
