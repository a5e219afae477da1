"""One budget for the whole network: every edge's frontier, weighted by the edge's effect on the outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.bounds.program import NormNodes
from polyverify.compression.shrinking.draft import Draft, Span, biases
from polyverify.compression.shrinking.frontier import FULL_MENU, QUICK_MENU, Job, frontier
from polyverify.fitting.knapsack import Knapsack
from polyverify.model import Model, Sum
from polyverify.search.preparation import Preparation
from polyverify.search.sampling import edge_count
from polyverify.workers import Workers

_THOROUGH_EDGES = 400  # tuned: up to here, every edge gets minimax fits and free knots
_BINS = 24
_LEAST_EFFECT = 0.1  # tuned: of an edge's greatest, wherever samples suggest less


@dataclass(frozen=True)
class Effects:
    """By node: the range to fit on, and the cost of a unit error in it, in units of the tolerance.

    `worst` has shape (nodes,). `sampled`, if there is one, has the node values and the costs at some points.
    """

    reach: Floats
    worst: Floats
    sampled: tuple[Floats, Floats] | None = None

    def along(self, source: int, targets: range) -> Floats:
        """The targets' costs while the source is in each of some equal parts of its range."""
        worst = self.worst[None, targets.start : targets.stop]
        if self.sampled is None or not (width := np.ptp(self.reach[source])):
            return worst
        values, costs = self.sampled
        bins = np.clip((values[source] - self.reach[source, 0]) / width * _BINS, 0, _BINS - 1).astype(int)
        table = np.zeros((_BINS + 2, len(targets)))
        np.maximum.at(table, bins + 1, costs[targets.start : targets.stop].T)
        table[1:-1] = np.where(np.bincount(bins, minlength=_BINS)[:, None], table[1:-1], worst)
        nearby: Floats = np.max([table[:-2], table[1:-1], table[2:]], axis=0)
        return np.maximum(nearby, _LEAST_EFFECT * worst)


def _widened(reach: Floats, model: Model) -> Floats:
    """The compressed model's hidden values stray a little beyond the original's."""
    hidden = np.array([base >= model.inputs for base, _, _ in model.views])
    return np.asarray(reach + np.outer(hidden * np.ptp(reach, axis=1), [-0.01, 0.01]))


def proved_effects(model: Model, box: Floats, points: Floats, units: Floats) -> Effects:
    """From the layer-by-layer ranges and slopes, which hold on the whole box."""
    program, worst = Preparation([model], box, points).build().program, np.zeros(model.nodes)
    # The chain rule would step over the nodes within a norm, whose edges matter here too.
    program = replace(
        program, operations=[own for own in program.operations if not isinstance(own, NormNodes)]
    )
    with np.errstate(all="ignore"):
        ranges = [program.root.bounds(view) for view in program.views[0]]
        for view, unit in zip(program.outputs[0], units, strict=True):
            for node, slope in program.adjoints(program.root, view).items():
                worst[node] = max(worst[node], slope.or_entire().magnitude[0] / unit)
    reach, values = np.array([(own.lo[0], own.hi[0]) for own in ranges]), model.values(points)
    reach = np.where(np.isfinite(reach), reach, np.column_stack([values.min(axis=1), values.max(axis=1)]))
    # Nodes that repeat each other share one place in the program.
    return Effects(_widened(reach, model), worst[[view.base for view in program.views[0]]])


def sampled_effects(model: Model, points: Floats, units: Floats) -> Effects:
    """Tighter, but only branch and bound can confirm a model that is made from them."""
    values = np.nan_to_num(model.values(points))
    slopes = [
        np.abs(model.adjoints(values, node)) / unit for node, unit in zip(model.outputs, units, strict=True)
    ]
    costs = np.nan_to_num(np.max(slopes, axis=0), posinf=0)
    reach = np.column_stack([values.min(axis=1), values.max(axis=1)])
    return Effects(_widened(reach, model), costs.max(axis=1), (values, costs))


def spans_for(reach: Floats, sources: Sequence[int]) -> dict[int, Span]:
    """Ranges that are nearly the same become the same, so that the file stores their ends once."""
    shared, spans = [(-1.0, 1.0)], {}
    for source in sources:
        lo, hi = reach[source].tolist()
        if not hi - lo > 1e-9 * max(abs(lo), abs(hi)):
            lo, hi = lo - 1 - abs(lo), hi + 1 + abs(hi)
        near = (span for span in shared if max(abs(span[0] - lo), abs(span[1] - hi)) <= 0.04 * (hi - lo))
        spans[source] = next(near, (lo, hi))
        shared += [spans[source]] * (len(shared) < 16 and spans[source] not in shared)
    return spans


class Allocation:
    """`level` is the least total error, in units of the tolerance, that a budget is likely to ask for."""

    def __init__(self, model: Model, effects: Effects, workers: Workers, level: float = 1.0) -> None:
        self.model, edges = model, max(1, edge_count(model))
        self.spans = spans_for(effects.reach, sorted({n for layer, _ in model.sums() for n in layer.sources}))
        thorough, enough = edges <= _THOROUGH_EDGES, level / (8 * edges)
        places = [(layer, source, nodes) for layer, nodes in model.sums() for source in layer.sources]
        jobs = [
            Job(
                Sum(layer.width, layer.fans[source]),
                source,
                (float(effects.reach[source, 0]), float(effects.reach[source, 1])),
                self.spans[source],
                effects.along(source, nodes),
                enough,
                FULL_MENU if thorough else QUICK_MENU,
                thorough,
            )
            for layer, source, nodes in places
        ]
        frontiers = workers.map(frontier, jobs)
        self._edges = [
            ((source, nodes[target]), own, row)
            for (_, source, nodes), own in zip(places, frontiers, strict=True)
            for row, target in enumerate(own.targets)
        ]
        table = np.full(
            (2, len(self._edges), max((own.costs.shape[1] for own in frontiers), default=1)), np.inf
        )
        for place, (_, own, row) in enumerate(self._edges):
            table[:, place, : own.costs.shape[1]] = own.costs[row], own.errors[row]
        self.knapsack = Knapsack(*table)

    def shares(self, choice: Ints, points: Floats, units: Floats) -> list[Json]:
        """For each layer, the budget that the choice gave it, and what it used at the points, to first order."""
        model, draft, values = self.model, self._unpruned(choice), self.model.values(points)
        errors, targets = (
            self.knapsack.errors[np.arange(len(choice)), choice],
            np.array([key[1] for key, _, _ in self._edges]),
        )
        adjoints, shares = np.array([model.adjoints(values, node) for node in model.outputs]), []
        for _, nodes in model.sums():
            moved = draft.layer(nodes, values) - values[nodes]
            used = np.abs((adjoints[:, nodes] * moved).sum(axis=1)) / units[:, None]
            share = {"budget": errors[np.isin(targets, nodes)].sum(), "used": used.max()}
            shares.append({key: float(np.nan_to_num(value * units.max())) for key, value in share.items()})
        return shares

    def draft(self, choice: Ints) -> Draft:
        return self._unpruned(choice).pruned()

    def _unpruned(self, choice: Ints) -> Draft:
        edges, bias = {}, biases(self.model)
        for (key, own, row), column in zip(self._edges, choice.tolist(), strict=True):
            part, constant = own.option(row, column)
            bias[key[1]] += constant
            if part is not None:
                edges[key] = part
        return Draft(self.model, self.spans, edges, bias)
