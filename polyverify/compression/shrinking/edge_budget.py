"""One budget of error for the whole network, shared among its edges by a knapsack.

To first order, an output moves by at most the sum over the edges of error × effect, where an edge's *effect*
is the largest slope of the output by the edge's target.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.bounds.program import NormNodes
from polyverify.compression.shrinking.draft import DraftModel, biases
from polyverify.compression.shrinking.edge_fits import FanProblem, fan_options
from polyverify.compression.shrinking.edge_options import FanOptions
from polyverify.compression.shrinking.even_grid import GRID_NUMBERS, EvenGrid
from polyverify.compression.shrinking.shapes import NARROWEST_SPAN, Span
from polyverify.compression.shrinking.task import Task
from polyverify.compression.shrinking.to_model import to_model
from polyverify.fitting.knapsack import Knapsack
from polyverify.model import Model, Sum
from polyverify.model.boxes import rows_box
from polyverify.search.preparation import Preparation
from polyverify.search.sampling import edge_count
from polyverify.workers import Workers

_FREE_KNOTS_EDGES = 400  # tuned: up to here, a thorough fit searches for knots edge by edge
_PROCESS_EDGES = 150  # tuned: fewer are fitted sooner than another process starts
_BINS = 24
_SPAN_PLAY = 0.04  # tuned: how far a span's ends may move, as a share of it, so that they need not be stored
_POSITIONS = 15  # about as many positions on even grids as a model uses in all
_LEAST_EFFECT = 0.1  # tuned: of an edge's greatest, wherever samples suggest less


@dataclass(frozen=True)
class Effects:
    """By node: the range to fit on, and the cost of a unit error in it, in units of the tolerance.

    `worst` has shape (nodes,). `sampled`, if there is one, has the node values and the costs at some points.
    """

    ranges: Floats
    worst: Floats
    sampled: tuple[Floats, Floats] | None = None

    def along(self, source: int, targets: range) -> Floats:
        """The targets' costs while the source is in each of some equal parts of its range."""
        worst = self.worst[None, targets.start : targets.stop]
        if self.sampled is None or not (width := np.ptp(self.ranges[source])):
            return worst
        values, costs = self.sampled
        bins = np.clip((values[source] - self.ranges[source, 0]) / width * _BINS, 0, _BINS - 1).astype(int)
        table = np.zeros((_BINS + 2, len(targets)))
        np.maximum.at(table, bins + 1, costs[targets.start : targets.stop].T)
        table[1:-1] = np.where(np.bincount(bins, minlength=_BINS)[:, None], table[1:-1], worst)
        nearby: Floats = np.max([table[:-2], table[1:-1], table[2:]], axis=0)
        return np.maximum(nearby, _LEAST_EFFECT * worst)


def _widened(ranges: Floats, model: Model) -> Floats:
    """The compressed model's hidden values stray a little beyond the original's."""
    hidden = np.array([base >= model.inputs for base, _, _ in model.views])
    return np.asarray(ranges + np.outer(hidden * np.ptp(ranges, axis=1), [-0.01, 0.01]))


def proved_effects(model: Model, box: Floats, points: Floats, units: Floats) -> Effects:
    """From the layer-by-layer ranges and slopes, which hold on the whole box."""
    program = Preparation([model], box, points).build().program
    # The chain rule would step over the nodes within a norm, whose edges matter here too.
    operations = [operation for operation in program.operations if not isinstance(operation, NormNodes)]
    program = replace(program, operations=operations)
    worst = np.zeros(model.nodes)
    with np.errstate(all="ignore"):
        bounds = [program.root.bounds(view) for view in program.views[0]]
        for view, unit in zip(program.outputs[0], units, strict=True):
            for node, slope in program.adjoints(program.root, view).items():
                worst[node] = max(worst[node], slope.or_entire().magnitude[0] / unit)
    ranges = np.array([(interval.lo[0], interval.hi[0]) for interval in bounds])
    values = model.values(points)
    ranges = np.where(np.isfinite(ranges), ranges, rows_box(values.T))
    # Nodes that repeat each other share one place in the program.
    return Effects(_widened(ranges, model), worst[[view.base for view in program.views[0]]])


def sampled_effects(model: Model, points: Floats, units: Floats) -> Effects:
    """Tighter, but only branch and bound can confirm a model that is made from them."""
    values = np.nan_to_num(model.values(points))
    slopes = np.abs([model.adjoints(values, node) for node in model.outputs]) / units[:, None, None]
    costs = np.nan_to_num(np.max(slopes, axis=0), posinf=0)
    return Effects(_widened(rows_box(values.T), model), costs.max(axis=1), (values, costs))


def _grid_costs(fans: Sequence[FanOptions], users: int) -> list[float]:
    """What each node pays for knots on its even grid, if this many nodes have some.

    Nodes with the same grid can share its points. Otherwise a node pays for its position, and all share those.
    """
    sharers = Counter(fan.grid for fan in fans)
    by_position = GRID_NUMBERS + _POSITIONS / max(users, 1)
    return [min(by_position, _POSITIONS / min(sharers[fan.grid], max(users, 1))) for fan in fans]


def _spans(ranges: Floats, model: Model) -> dict[int, Span]:
    """Each source's span. Ranges that are nearly the same become the same, so that their ends are stored once."""
    shared = [(-1.0, 1.0)]
    spans = {}
    fans = {source: terms for layer, _ in model.sums() for source, terms in layer.fans.items()}
    for source in sorted(fans):
        lo, hi = ranges[source].tolist()
        if not hi - lo > max(1e-9 * max(abs(lo), abs(hi)), NARROWEST_SPAN):
            lo, hi = lo - 1 - abs(lo), hi + 1 + abs(hi)
        if (grid := EvenGrid.of(fans[source])) and hi - lo > grid.spacing:
            lo, hi = grid.snapped([lo, hi], _SPAN_PLAY * (hi - lo))
        play = _SPAN_PLAY * (hi - lo)
        near = (span for span in shared if max(abs(span[0] - lo), abs(span[1] - hi)) <= play)
        spans[source] = next(near, (lo, hi))
        if len(shared) < 16 and spans[source] not in shared:
            shared.append(spans[source])
    return spans


class EdgeBudget:
    """A `knapsack` whose items are a model's edges, and the drafts that its choices stand for."""

    def __init__(
        self, model: Model, effects: Effects, task: Task, thorough: bool, removes_knots: bool = True
    ) -> None:
        """Fit the edges in every way or, unless `thorough`, in a few shapes and perhaps on fewer knots."""
        task.progress("Fitting edges", 0.1)
        workers = task.workers
        level = 1.0 if task.eps is not None else 1e-9  # the least total error that a budget may ask for
        self.model = model
        self._spans = _spans(effects.ranges, model)
        edges = max(1, edge_count(model))
        fans = [(layer, source, nodes) for layer, nodes in model.sums() for source in layer.sources]
        problems = [
            FanProblem(
                Sum(layer.width, layer.fans[source]),
                source,
                (float(effects.ranges[source, 0]), float(effects.ranges[source, 1])),
                self._spans[source],
                effects.along(source, nodes),
                negligible=level / (8 * edges),
                thorough=thorough,
                removes_knots=thorough or removes_knots,
                free_knots=thorough and edges <= _FREE_KNOTS_EDGES,
            )
            for layer, source, nodes in fans
        ]
        least_sent = _PROCESS_EDGES * (1 if thorough else 5 if removes_knots else 20)
        is_worth_sending = workers.scheduler is not None or edges > least_sent
        fitted = (workers if is_worth_sending else Workers()).map(fan_options, problems)
        self._items = [
            ((source, nodes[target]), options, row)
            for (_, source, nodes), options in zip(fans, fitted, strict=True)
            for row, target in enumerate(options.targets)
        ]
        most_options = max((options.errors.shape[1] for options in fitted), default=1)
        table = np.full((2, len(self._items), most_options), np.inf)
        first = 0
        for options, grid_cost in zip(fitted, _grid_costs(fitted, len(fitted)), strict=True):
            rows, columns = options.errors.shape
            table[:, first : first + rows, :columns] = options.costs(grid_cost), options.errors
            first += rows
        self.knapsack = Knapsack(*table)
        self._fans = fitted

    def priced(self, price: float) -> Ints:
        """As the knapsack's choice at this price of error, but with each shared knot counted once."""
        users = len(self._fans)
        while True:  # each node that does without its grid makes it dearer for the rest
            costs = _grid_costs(self._fans, users)
            choices = [fan.priced(price, cost) for fan, cost in zip(self._fans, costs, strict=True)]
            expected, users = users, sum(map(FanOptions.needs_grid, self._fans, choices))
            if not users or _POSITIONS / users < _POSITIONS / expected + 1:
                return np.concatenate(choices)

    def within_size(self, size: int, keep_axes: bool = False) -> Ints:
        """The knapsack does not count the biases and scales, so ask it for less until the file fits."""
        limit = float(size)
        for _ in range(12):
            choice = self.knapsack.within_cost(limit)
            excess = to_model(self.draft(choice), keep_axes=keep_axes).numbers - size
            if excess <= 0 or limit <= 0:
                break
            limit = min(limit, self.knapsack.cost(choice)) - max(1, excess / 2)
        return choice

    def layer_shares(self, choice: Ints, points: Floats, units: Floats) -> list[Json]:
        """For each layer, the budget that the choice gave it, and what it used at the points, to first order."""
        draft = self._unpruned(choice)
        values = self.model.values(points)
        errors = self.knapsack.errors[np.arange(len(choice)), choice]
        targets = np.array([target for (_, target), _, _ in self._items])
        adjoints = np.array([self.model.adjoints(values, node) for node in self.model.outputs])
        shares = []
        for _, nodes in self.model.sums():
            moved = draft.layer(nodes, values) - values[nodes]
            used = np.abs((adjoints[:, nodes] * moved).sum(axis=1)) / units[:, None]
            share = {"budget": errors[np.isin(targets, nodes)].sum(), "used": used.max()}
            shares.append({key: float(np.nan_to_num(value * units.max())) for key, value in share.items()})
        return shares

    def draft(self, choice: Ints) -> DraftModel:
        """The model with each edge in the form that was chosen for it."""
        return self._unpruned(choice).pruned()

    def _unpruned(self, choice: Ints) -> DraftModel:
        """As `draft`, but with the nodes that no output reads any longer."""
        edges = {}
        bias = biases(self.model)
        for ((source, target), options, row), column in zip(self._items, choice.tolist(), strict=True):
            part, constant = options.option(row, column)
            bias[target] += constant
            if part is not None:
                edges[source, target] = part
        return DraftModel(self.model, self._spans, edges, bias)
