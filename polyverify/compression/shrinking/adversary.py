"""Estimating a draft's largest error, by a population of points that climb it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.compression.shrinking.candidates import Candidates
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.to_model import to_model
from polyverify.model import Formula, Product
from polyverify.search.preparation import FEW_INPUTS

_POPULATION = 1024
_POOL_TRIED = 8000
_RENEWED = 128  # of the population in each attack, so that it keeps finding new peaks
_MOST_KEPT = 256  # of the worst points of earlier attacks and proofs
_JOBS = 4


@dataclass(frozen=True)
class Attack:
    """A draft's node `values` at n points, the output that errs most at each, and that signed error.

    `seeds` holds each error's derivatives by the outputs: shape (outputs, 1, n).
    """

    values: Floats
    outputs: Ints
    errors: Floats
    seeds: Floats

    @property
    def largest(self) -> float:
        """The size of the worst error found."""
        return float(np.abs(self.errors).max())


class Adversary:
    """Each point climbs the error of one output in one direction, and goes on from there in the next attack.

    With few inputs a large sample finds the peaks, and networks with products or formulas have no tables to
    climb on. There the points stay where they are.
    """

    def __init__(self, pool: Floats, candidates: Candidates) -> None:
        self.candidates = candidates
        self._task = task = candidates.task
        self.pool = pool
        self._units = candidates.units
        self._rng = np.random.default_rng(task.seed)
        is_additive = not any(isinstance(layer, Product | Formula) for layer in task.original.layers)
        self.climbs = is_additive and task.dimension > FEW_INPUTS
        self._points = pool[: _POPULATION if self.climbs else _POOL_TRIED].copy()
        self._outputs = self._rng.integers(len(self._units), size=len(self._points))
        self._signs = self._rng.choice([-1.0, 1.0], len(self._points))
        self._kept = pool[:0]

    def remember(self, points: Floats) -> None:
        """Try these points in every attack from now on."""
        self._kept = np.vstack([points[self._task.domain.contains(points)], self._kept])[:_MOST_KEPT]

    def attack(self, draft: DraftModel, sweeps: int = 3) -> Attack:
        """The errors after this many sweeps over the inputs."""
        if self.climbs:
            self._climb(draft, sweeps)
        points = np.vstack([self._points, self._kept])
        attack = self._measure(draft, points)
        if self.climbs:
            count = len(self._points)
            self._outputs = attack.outputs[:count].copy()
            self._signs = np.where(attack.errors[:count] < 0, -1.0, 1.0)
            self.remember(points[np.argsort(-np.abs(attack.errors))[:4]])
        return attack

    def _measure(self, draft: DraftModel, points: Floats) -> Attack:
        """The errors at these points, from the two networks themselves and not from tables."""
        values = draft.values(points)
        errors = (values[list(draft.skeleton.outputs)].T - self._task.original.evaluate(points)) / self._units
        errors = np.nan_to_num(errors, nan=1e9, posinf=1e9, neginf=1e9)
        outputs = np.abs(errors).argmax(axis=1)
        seeds = np.diag(1 / self._units)[:, None, outputs]
        return Attack(values, outputs, errors[np.arange(len(points)), outputs], seeds)

    def _climb(self, draft: DraftModel, sweeps: int) -> None:
        """Renew some of the points, and move each uphill by coordinate ascent."""
        from polyverify.search.coordinate_ascent import ascended, tabulated  # loads numba

        task, rng = self._task, self._rng
        count = len(self._points)
        renewed = rng.permutation(count)[:_RENEWED]
        # The pool starts with the hidden nodes' extremes, near which narrow peaks are likeliest.
        drawn = (len(self.pool) * rng.random(len(renewed)) ** 3).astype(int)
        self._points[renewed] = self.pool[drawn]
        self._outputs[renewed] = rng.integers(len(self._units), size=len(renewed))
        if len(self._kept):
            self._points[renewed[:16]] = self._kept[rng.integers(len(self._kept), size=len(renewed[:16]))]
        tables = tabulated([task.original, to_model(draft)], task.box, self.pool[:256])
        draws = rng.random((count, sweeps))
        climbers = self._points, self._outputs, self._signs, draws
        parts = zip(*(np.array_split(array, _JOBS) for array in climbers), strict=True)
        ascents = self.candidates.threads.call_all(
            [partial(ascended, tables, task.box, *part) for part in parts]
        )
        moved = np.vstack([points for points, _ in ascents])
        # The tables know no conditions, so a point that left the domain goes back towards its start.
        for share in (0.5, 0.3, 0.0) if task.where is not None else ():
            outside = ~task.domain.contains(moved)
            moved[outside] = self._points[outside] + share * (moved - self._points)[outside]
        self._points = moved
