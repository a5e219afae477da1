"""A specification in plain floats, for the searches: how far each of its parts is from being met."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.space.claim import Inclusion
from polyverify.checker.network.conditions import ConditionNode
from polyverify.model import Model
from polyverify.search.measure import Measure
from polyverify.search.preparation import with_claims_nodes
from polyverify.search.sampling import edge_count, survey
from polyverify.search.witness import Climber

MOST_PAVED_INPUTS = 6  # beyond it cells cannot resolve a boundary
_SAMPLE_WORK = 20_000_000  # tuned: points times edges
_ENOUGH_INSIDE = 128
_UNDEFINED = 1e30  # the excess of a part that has no value


def comparisons(condition: ConditionNode) -> Iterator[ConditionNode]:
    """From left to right."""
    if not condition.parts:
        yield condition
    for part in condition.parts:
        yield from comparisons(part)


class Specification:
    """The `parts` that must all hold on a `box`: first those of `where`, then those that are `required`.

    A part's *excess* is at most 0 where it holds, in units of its usual depth inside the design space.
    `sample` is uniform, and `inside` lists points of the design space, however small that is.
    """

    def __init__(self, model: Model, claim: Json, seed: int) -> None:
        self.original, self.box = model, np.array(claim["box"])
        self.where: list[Json] = claim["where"] or []
        self.required: list[Json] = claim["require"]
        self.parts = [*self.where, *self.required]
        self.whole = Inclusion(model.content, claim["box"], self.where, self.required)
        self.conditions = [*self.whole.stated.where, *self.whole.wanted]
        self.model = with_claims_nodes(model, self.whole.network)
        self.widths = np.ptp(self.box, axis=1)
        self.free = self.widths > 0
        self.dimension = int(self.free.sum())
        self.rng = np.random.default_rng(seed)
        self.sample_size = int(np.clip(_SAMPLE_WORK // max(1, edge_count(model)), 2000, 40_000))
        self.survey = survey([model], self.box, self.rng)
        self.sample = self.uniform(self.box, self.sample_size)
        self.units = np.ones(len(self.parts))
        values = self.excesses(self.sample)
        self.meets = (values <= 0).all(axis=0)
        self.inside = self.sample[self.meets]
        self.units = _positive(np.subtract(*np.percentile(values, [90, 10], axis=1)))

    def uniform(self, box: Floats, count: int) -> Floats:
        return np.asarray(np.clip(self.rng.uniform(*box.T, (count, len(box))), *box.T))

    def excesses(self, points: Floats) -> Floats:
        """Shape (parts, n)."""
        values = self.model.evaluate(points, [own.node for own in self.conditions]).T / self.units[:, None]
        return np.where(np.isfinite(values), values, _UNDEFINED)

    def excess(self, points: Floats) -> Floats:
        """That of the worst part."""
        return np.asarray(self.excesses(points).max(axis=0))

    def measure(self, parts: Sequence[int]) -> Measure:
        """Some parts' excesses, with their gradients."""
        nodes = [self.conditions[part].node for part in parts]
        return Measure([self.model], [nodes], [np.diag(1 / self.units[parts])], np.zeros(len(parts)))

    def summits(self, box: Floats, known: Floats) -> Floats:
        """Points of a box at which some part's excess is locally greatest, from random and `known` starts."""
        corners = np.where(self.rng.random((64, len(box))) < 0.5, box[:, 0], box[:, 1])
        starts = np.vstack([np.clip(known, *box.T), corners, survey([self.original], box, self.rng)[-600:]])
        climber = Climber(self.measure(range(len(self.parts))), box, starts)
        return np.unique(np.vstack([climber.at, climber.summits]), axis=0)

    def ascend(self, score: Callable[[Floats], Floats], points: Floats, box: Floats, rounds: int) -> Floats:
        """Move each point uphill by random steps. A score may have ridges, on which gradients stall."""
        tries, widths = 12, np.ptp(box, axis=1)
        heights, rows = score(points), np.arange(len(points))
        for reach in np.geomspace(0.3, 0.003, rounds):
            shape = (len(points), tries, len(box))
            moves = self.rng.normal(size=shape) * (self.rng.random(shape) * self.dimension < 2.5)
            moves *= reach * widths * np.exp(self.rng.normal(size=(*shape[:2], 1)))
            trials = np.clip(points[:, None] + moves, *box.T)
            values = score(trials.reshape(-1, len(box))).reshape(shape[:2])
            best = values.argmax(axis=1)
            points = np.where((values[rows, best] > heights)[:, None], trials[rows, best], points)
            heights = np.maximum(heights, values[rows, best])
        return points

    def explore(self, known: Floats) -> None:
        """Find enough points inside, from the sample and some `known` ones; and take the units from them."""
        self.inside = np.vstack([known[self.excess(known) <= 0], self.inside])
        if len(self.inside) < _ENOUGH_INSIDE:
            starts = np.vstack([known, self.sample, self.survey])
            starts = starts[np.argsort(self.excess(starts))[:_ENOUGH_INSIDE]]
            found = self.ascend(lambda x: -self.excess(x), starts, self.box, 16 + 2 * self.dimension)
            self.inside = np.vstack([self.inside, found[self.excess(found) < 0]])
        if len(self.inside):
            self.units = self.units * _positive(np.median(-self.excesses(self.inside), axis=1))

    def crossings(self, origin: Floats, ends: Floats, failure: Callable[[Floats], Floats]) -> Floats:
        """For each end where `failure` is positive: how much of the way from the origin leads to such a point."""
        safe, failing = np.zeros(len(ends)), np.ones(len(ends))
        steps, rows = np.arange(1, 17) / 16, np.arange(len(ends))
        for _ in range(6):
            shares = safe[:, None] + (failing - safe)[:, None] * steps
            points = origin + shares[:, :, None] * (ends - origin)[:, None]
            fails = failure(points.reshape(-1, len(origin))).reshape(shares.shape) > 0
            fails[:, -1] = True
            first = fails.argmax(axis=1)
            safe, failing = np.where(first > 0, shares[rows, first - 1], safe), shares[rows, first]
        return failing


def _positive(units: Floats) -> Floats:
    return np.where((units > 1e-100) & (units < 0.1 * _UNDEFINED), units, 1.0)
