"""From eps to merged edges: budgets, the dynamic programme, and again with what the edges left unused."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.compression.merging.edge_options import MergeOptions, fan_errors, merge_options, most_pieces
from polyverify.compression.merging.error_budget import ErrorBudget
from polyverify.compression.merging.merge_edges import BATCH_EDGES, KEEP, EdgeMerger, MergedEdge
from polyverify.compression.merging.propagation import Propagation
from polyverify.compression.merging.time_budget import TimeBudget
from polyverify.fitting.outgoing_edges import fans_of
from polyverify.fitting.piecewise import Merger
from polyverify.model import Affine, Model, Standardise
from polyverify.progress import Deadline, Progress, Timer
from polyverify.search.branch_and_bound import claimable
from polyverify.search.preparation import Prepared

HIGHEST_DEGREE = 7  # tuned: of the degrees that an edge chooses from
_ROUNDS = 5
_SLACK = 1.01  # tuned: the programme's samples are not the estimate's
_ROOM = 1.4  # tuned: a range is widened by this many times the error expected there


@dataclass(frozen=True)
class MergePlan:
    """The merged `edges` by number, the `ranges` that they were merged on, and the numbers that this `saved`.

    `allowed` is how far the budgets let each node move.
    """

    ranges: Floats
    edges: Mapping[int, MergedEdge]
    allowed: Floats
    saved: float

    @property
    def mergers(self) -> dict[int, Merger]:
        """The new pieces of each merged edge, by its number."""
        return {number: edge.merger for number, edge in self.edges.items()}


class Planner:
    """Makes plans for one model and eps. Estimates and merged edges are kept from one plan to the next."""

    def __init__(
        self, model: Model, prepared: Prepared, eps: Floats, degree: int | None, deadline: Deadline
    ) -> None:
        program = prepared.program
        self._network = prepared.networks[0]
        self._eps = eps
        self.fans = fans_of(model, self._network)
        self.resolution = int(prepared.choices["resolution"])
        self._merger = EdgeMerger(self.fans, self.resolution)
        self._time_budget = TimeBudget(self.fans, prepared.seconds, deadline)
        targets = [fan.exact.first + target for fan in self.fans for target in fan.targets]
        self._nodes = np.array(targets, dtype=np.int64)  # that each edge enters
        self._sizes = np.concatenate([np.zeros(0), *(fan.sizes for fan in self.fans)])
        self._degrees = list(range(HIGHEST_DEGREE + 1)) if degree is None else [degree]
        enclosures = (program.root.bounds(view) for view in program.views[0])
        self._proved_ranges = np.array([[bounds.lo[0], bounds.hi[0]] for bounds in enclosures])
        self._hidden = np.array([base >= model.inputs for base, _, _ in model.views])
        readers = (layer for layer in model.layers if not isinstance(layer, Affine | Standardise))
        self._read = [source for layer in readers for source in layer.sources]
        self._estimates: dict[tuple[int, bytes], Floats] = {}
        self.timer = Timer(deadline)

    def unchanged(self) -> MergePlan:
        """The plan that merges nothing."""
        return MergePlan(self._proved_ranges, {}, np.zeros(len(self._proved_ranges)), 0.0)

    def plan(self, share: float, fixed: Bools, progress: Progress) -> MergePlan:
        """The smallest model found whose propagated errors take `share` of eps and leave `fixed` nodes alone."""
        best = self.unchanged()
        level = share  # rises while the edges leave their budgets unused
        margins = np.zeros(len(self._proved_ranges))  # how far each node may leave the original's range
        timer = Timer(self._time_budget.search, parent=self.timer)
        for round_number in range(_ROUNDS if self.fans else 0):
            if timer.is_up:
                break
            progress(f"round {round_number + 1}", round_number / _ROUNDS)
            ranges = self._ranges(margins)
            propagation = Propagation(self._network, self.fans, ranges, self._eps, self.resolution)
            options = self._options(ranges, propagation.frozen(fixed))
            error_budget = ErrorBudget(options, self._nodes, propagation, level)
            choice = self._time_budget.choose(error_budget)
            moved = propagation.spread(error_budget.node_errors(error_budget.errors(choice)))
            if round_number or (moved <= margins)[self._read].all():
                degrees = np.where(choice > 0, options.degrees[choice], KEEP)
                found = self._merger.merge(ranges, degrees, _SLACK * error_budget.errors(choice), timer)
                edges = self._time_budget.checkable(found)
                self.timer.ran_out |= len(edges) < len(found)
                plan = self._finished(ranges, edges, replace(error_budget, level=share), margins)
                best = max(best, plan, key=lambda plan: plan.saved)
                node_errors = error_budget.node_errors(self._column(edges, "error"))
                moved = propagation.spread(node_errors)
                use = float(propagation.use(node_errors).max()) / share
                whole = len(plan.edges) >= 0.99 * len(edges)
                if self.timer.ran_out or (whole and (not 0 < use < 0.96 or len(self._nodes) > BATCH_EDGES)):
                    break
                level *= float(np.clip(0.99 / max(use, 1e-9), 0.25, 1.5))
            margins = np.where(moved > margins, _ROOM * moved, margins)
        return best

    def _ranges(self, margins: Floats) -> Floats:
        """The intervals to merge on: the proved ranges of the nodes, with their margins."""
        # The checker encloses a hidden node anew, on other cells. An end at exactly 0 stays, for roots.
        spare = 2e-3 * np.diff(self._proved_ranges) + 1e-9 * np.abs(self._proved_ranges)
        spare = np.where(self._hidden[:, None] & (self._proved_ranges != 0), spare, 0)
        return np.asarray(self._proved_ranges + (margins[:, None] + spare) * [-1, 1])

    def _options(self, ranges: Floats, frozen: Bools) -> MergeOptions:
        """What each edge could be given on these ranges. An edge into a `frozen` node can only stay."""
        most = most_pieces(len(self._nodes))
        errors = []
        for fan in self.fans:
            key = fan.start, ranges[fan.exact.source].tobytes()
            if key not in self._estimates:
                self._estimates[key] = fan_errors(fan, ranges[fan.exact.source], self._degrees, most)
            errors.append(np.where(frozen[self._nodes[fan.numbers], None], np.inf, self._estimates[key]))
        return merge_options(self.fans, errors, self._degrees, most)

    def _column(self, edges: Mapping[int, MergedEdge], field: str) -> Floats:
        """One field of the merged edges, by edge number; 0 for the others."""
        column = np.zeros(len(self._nodes))
        column[list(edges)] = [getattr(edge, field) for edge in edges.values()]
        return column

    def _finished(
        self, ranges: Floats, edges: Mapping[int, MergedEdge], error_budget: ErrorBudget, margins: Floats
    ) -> MergePlan:
        """Undo the worst bargains until the proved errors fit, then share out what is left of eps."""
        propagation = error_budget.propagation
        errors = claimable(self._column(edges, "error"))
        saved = self._sizes - self._column(edges, "size")
        costs = propagation.gains[:, self._nodes].max(axis=0) * errors / (saved + 0.1)
        order = sorted(edges, key=lambda number: -costs[number])

        def use(budgets: Floats) -> float:
            node_errors = error_budget.node_errors(budgets)
            room = np.nan_to_num(propagation.spread(node_errors) / margins, posinf=np.inf)[self._read]
            return float(np.append(propagation.use(node_errors) / error_budget.level, room).max())

        def without(count: int) -> Floats:
            return np.where(np.isin(np.arange(len(errors)), order[:count]), 0.0, errors)

        undone = bisect_left(range(len(order)), True, key=lambda count: use(without(count)) <= 1)
        errors = without(undone)
        kept = sorted(order[undone:])
        stretched = errors / max(use(errors), 1e-300)
        budgets = np.maximum(errors, np.minimum(stretched, self._column(edges, "budget")))
        final = {number: replace(edges[number], budget=float(budgets[number])) for number in kept}
        allowed = propagation.spread(error_budget.node_errors(budgets))
        return MergePlan(ranges, final, allowed, saved[kept].sum())
