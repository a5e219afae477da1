"""A specification in plain floats, for the searches: how far each of its parts is from being met."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.space.claim import SpaceVerifier, subconditions
from polyverify.checker.network.conditions import ConditionNode
from polyverify.claim_shapes import SpecificationKeys
from polyverify.model import Formula, Model
from polyverify.model.boxes import rows_inside
from polyverify.model.formula import Steps
from polyverify.model.stored_conditions import condition_from
from polyverify.search.local_search import first_crossings, random_ascent
from polyverify.search.measure import Measure
from polyverify.search.preparation import with_claims_nodes
from polyverify.search.sampling import edge_count, survey
from polyverify.search.witness import Climber

MOST_PAVED_INPUTS = 6  # beyond it cells cannot resolve a boundary
_SAMPLE_WORK = 20_000_000  # tuned: points times edges
_ENOUGH_INSIDE = 128
UNDEFINED = 1e30  # the excess of a part that has no value


def comparisons(parts: Sequence[ConditionNode]) -> list[int]:
    """The nodes of all comparisons in some conditions."""
    return [part.node for part in subconditions(parts) if not part.parts]


class ScaledSpecification:
    """The `parts` that must all hold on a `box`: first those of `where`, then those that are `required`.

    A part's *excess* is at most 0 where it holds, with each comparison in `units` of its usual depth inside.
    `sample` is uniform, and `inside` lists points of the design space, however small that is.
    """

    def __init__(self, model: Model, claim: SpecificationKeys, rows: Floats | None, seed: int) -> None:
        self.original, self.box = model, np.array(claim["box"])
        self.checker = SpaceVerifier(dict(claim), model.content)
        self.whole, self.conditions = self.checker.whole, self.checker.conditions
        self.where, self.required = self.checker.where, claim["require"]
        self.parts = self.checker.parts
        self._compared = with_claims_nodes(model, self.whole.network)
        self.widths = np.ptp(self.box, axis=1)
        self.free = self.widths > 0
        self.dimension = int(self.free.sum())
        self.rng = np.random.default_rng(seed)
        self.sample_size = int(np.clip(_SAMPLE_WORK // max(1, edge_count(model)), 2000, 40_000))
        self.survey = self.surveyed(self.box)
        if rows is not None:
            self.survey = np.vstack([rows_inside(rows, self.box)[:4000], self.survey])
        self.sample = self.uniform(self.box, self.sample_size)
        self.units: dict[int, float] = {}
        nodes = comparisons(self.conditions)
        values = self._compared.evaluate(self.sample[:4000], nodes)
        self._scale(dict(zip(nodes, np.subtract(*np.nanpercentile(values, [90, 10], axis=0)), strict=True)))
        self.sample_excesses = self.excesses(self.sample)
        self.meets = (self.sample_excesses <= 0).all(axis=0)
        self.inside = self.sample[self.meets]

    def _scale(self, units: dict[int, float]) -> None:
        """Take the usable ones of some comparisons' units, and make `model` end in a node for each excess."""
        for node, unit in units.items():
            self.units[node] = float(unit) if 1e-100 < unit < 1e100 else self.units.get(node, 1.0)

        def excess(condition: ConditionNode, steps: Steps) -> int:
            if not condition.parts:
                factor = steps.add("const", 1 / self.units[condition.node])
                return steps.add("mul", steps.add("input", condition.node), factor)
            places = [excess(part, steps) for part in condition.parts]
            self.units[condition.node] = min(self.units[part.node] for part in condition.parts)
            return reduce(partial(steps.add, "max" if condition.needs_all else "min"), places)

        def formula(condition: ConditionNode) -> Formula:
            steps = Steps()
            return steps.formula(excess(condition, steps))

        self.model = replace(self._compared, layers=(*self._compared.layers, *map(formula, self.conditions)))
        self._nodes = list(range(self._compared.nodes, self.model.nodes))

    def surveyed(self, box: Floats) -> Floats:
        """A sample of a box that favours its faces and the hidden nodes' extremes."""
        return survey([self.original], box, self.rng, condition_from(self.where) if self.where else None)

    def uniform(self, box: Floats, count: int) -> Floats:
        """So many points drawn uniformly from a box."""
        return np.asarray(np.clip(self.rng.uniform(box[:, 0], box[:, 1], (count, len(box))), *box.T))

    def excesses(self, points: Floats) -> Floats:
        """Each part's excess at each point, in shape (parts, n). It is `UNDEFINED` where the part has no value."""
        values = self.model.evaluate(points, self._nodes).T
        return np.where(np.isfinite(values), values, UNDEFINED)

    def excess(self, points: Floats) -> Floats:
        """The excess of the worst part at each point, which is at most 0 in the design space."""
        return np.asarray(self.excesses(points).max(axis=0))

    @property
    def measure(self) -> Measure:
        """The parts' excesses, with their gradients."""
        return Measure([self.model], [self._nodes], [np.eye(len(self.parts))], np.zeros(len(self.parts)))

    def summits(self, box: Floats, known: Floats) -> Floats:
        """Points of a box at which some part's excess is locally greatest, from random and `known` starts."""
        corners = np.where(self.rng.random((64, len(box))) < 0.5, box[:, 0], box[:, 1])
        starts = np.vstack([np.clip(known, *box.T), corners, self.surveyed(box)[-600:]])
        climber = Climber(self.measure, box, starts)
        return np.unique(np.vstack([climber.at, climber.summits]), axis=0)

    def ascend(self, score: Callable[[Floats], Floats], points: Floats, box: Floats, rounds: int) -> Floats:
        """Move each point uphill by random steps. A score may have ridges, on which gradients stall."""
        return random_ascent(score, points, box, np.geomspace(0.3, 0.003, rounds), self.rng)

    def explore(self, known: Floats) -> None:
        """Find enough points inside, from the sample and some `known` ones; and take the units from them."""
        self.inside = np.vstack([known[self.excess(known) <= 0], self.inside])
        if len(self.inside) < _ENOUGH_INSIDE:
            starts = np.vstack([known, self.sample, self.survey])
            starts = starts[np.argsort(self.excess(starts))[:_ENOUGH_INSIDE]]
            found = self.ascend(lambda x: -self.excess(x), starts, self.box, 16 + 2 * self.dimension)
            self.inside = np.vstack([self.inside, found[self.excess(found) < 0]])
        nodes = comparisons(self.conditions)
        depths = dict(zip(nodes, -self._compared.evaluate(self.inside[:4000], nodes).T, strict=True))
        self._scale({node: np.median(row[row > 0]) for node, row in depths.items() if (row > 0).any()})

    def crossings(self, origin: Floats, ends: Floats, failure: Callable[[Floats], Floats]) -> Floats:
        """For each end where `failure` is positive: how much of the way from the origin leads to such a point."""
        return np.asarray(first_crossings(lambda points: failure(points) > 0, origin, ends, 16, 6)[1])
