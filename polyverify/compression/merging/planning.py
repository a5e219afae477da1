"""From eps to merged edges: budgets, the dynamic programme, and again with what the edges left unused."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.edges import deviations
from polyverify.compression.merging.allocation import Allocation
from polyverify.compression.merging.fans import Fan, exact_term, fans_of
from polyverify.compression.merging.menus import Menus, fan_errors, menus_of, merged_size, most_pieces
from polyverify.compression.merging.propagation import Propagation
from polyverify.compression.merging.runs import Grid, Merger, fewest_pieces
from polyverify.model import Affine, Model, Standardise
from polyverify.progress import Deadline, Progress
from polyverify.verification.branching import claimable
from polyverify.verification.preparation import Prepared

HIGHEST_DEGREE = 7  # tuned: of the degrees that an edge chooses from
_ROUNDS = 5
_BATCH_EDGES = 1024
_SLACK = 1.01  # tuned: the programme's samples are not the estimate's


@dataclass(frozen=True)
class Settled:
    """A merged edge with its proved error, and the budget at which the programme found it."""

    merger: Merger
    error: float
    budget: float


@dataclass(frozen=True)
class Plan:
    """`edges` is keyed by edge number. `allowed` is how far the budgets let each node move."""

    ranges: Floats
    edges: Mapping[int, Settled]
    allowed: Floats
    size: float

    @property
    def mergers(self) -> dict[int, Merger]:
        return {number: edge.merger for number, edge in self.edges.items()}


class Planner:
    def __init__(self, model: Model, prepared: Prepared, eps: Floats, degree: int | None) -> None:
        self._network, self._eps, program = prepared.networks[0], eps, prepared.program
        self.fans, self.resolution = fans_of(model, self._network), int(prepared.choices["resolution"])
        self._nodes = np.array(
            [fan.exact.first + j for fan in self.fans for j in fan.targets], dtype=np.int64
        )
        self._sizes = np.concatenate([np.zeros(0), *(fan.sizes for fan in self.fans)])
        self._degrees = list(range(HIGHEST_DEGREE + 1)) if degree is None else [degree]
        reach = (program.root.bounds(view) for view in program.views[0])
        self._reach = np.array([[bounds.lo[0], bounds.hi[0]] for bounds in reach])
        self._hidden = np.array([base >= model.inputs for base, _, _ in model.views])
        readers = (layer for layer in model.layers if not isinstance(layer, Affine | Standardise))
        self._read = [source for layer in readers for source in layer.sources]
        self._estimates: dict[tuple[int, bytes, int], Floats] = {}
        self._settled: dict[tuple[int, bytes, int, float], Settled | None] = {}
        self.timed_out = False

    def unchanged(self) -> Plan:
        return Plan(self._reach, {}, np.zeros(len(self._reach)), float(self._sizes.sum()))

    def plan(
        self, share: float, fixed: Bools, most_terms: float, deadline: Deadline, progress: Progress
    ) -> Plan:
        """The smallest model found whose propagated errors take `share` of eps and leave `fixed` nodes alone."""
        best, level, margins = self.unchanged(), share, np.zeros(len(self._reach))
        for round_number in range(_ROUNDS if self.fans else 0):
            if deadline.passed:
                self.timed_out = True
                break
            progress(f"round {round_number + 1}", round_number / _ROUNDS)
            ranges = self._ranges(margins)
            propagation = Propagation(self._network, self.fans, ranges, self._eps, self.resolution)
            menus = self._menus(ranges, propagation.frozen(fixed))
            allocation = Allocation(menus, self._nodes, propagation, level)
            options = _affordable(allocation, most_terms)
            moved = propagation.spread(allocation.node_errors(allocation.errors(options)))
            if round_number or not self._outgrown(moved, margins):
                edges = self._settle(ranges, menus, options, deadline)
                own = allocation.node_errors(self._column(edges, "error"))
                moved, use = propagation.spread(own), float(propagation.use(own).max()) / share
                if use <= 1 and not self._outgrown(moved, margins):
                    best = min(
                        best, self._finished(ranges, edges, allocation, use), key=lambda plan: plan.size
                    )
                    if not 0 < use < 0.96 or len(self._nodes) > _BATCH_EDGES:
                        break
                level *= float(np.clip(0.99 / max(use, 1e-9), 0.25, 1.5))
            margins = np.where(moved > margins, 1.4 * moved, margins)
        return best

    def _outgrown(self, moved: Floats, margins: Floats) -> bool:
        """Whether a node moves beyond the range on which its slopes and budgets were worked out."""
        return bool((moved > margins)[self._read].any())

    def _ranges(self, margins: Floats) -> Floats:
        # The checker encloses a hidden node anew, on other cells. An end at exactly 0 stays, for roots.
        spare = 2e-3 * np.diff(self._reach) + 1e-9 * np.abs(self._reach)
        spare = np.where(self._hidden[:, None] & (self._reach != 0), spare, 0)
        return np.asarray(self._reach + (margins[:, None] + spare) * [-1, 1])

    def _menus(self, ranges: Floats, frozen: Bools) -> Menus:
        most, errors = most_pieces(len(self._nodes)), []
        for fan in self.fans:
            key = fan.start, ranges[fan.exact.source].tobytes(), most
            if key not in self._estimates:
                self._estimates[key] = fan_errors(fan, ranges[fan.exact.source], self._degrees, most)
            errors.append(np.where(frozen[self._nodes[fan.numbers], None], np.inf, self._estimates[key]))
        return menus_of(self.fans, errors, self._degrees, most)

    def _settle(self, ranges: Floats, menus: Menus, options: Ints, deadline: Deadline) -> dict[int, Settled]:
        """Run the programme on the edges whose budgets are new, a batch of fans at a time."""
        degrees, budgets = menus.degrees[options], _SLACK * menus.errors[np.arange(len(options)), options]
        keys = {
            number: (number, ranges[fan.exact.source].tobytes(), int(degrees[number]), float(budgets[number]))
            for fan in self.fans
            for number in fan.numbers
            if options[number]
        }
        waiting = np.zeros(len(options), dtype=bool)
        waiting[[number for number, key in keys.items() if key not in self._settled]] = True
        batches: dict[int, list[Fan]] = {}
        for fan in (fan for fan in self.fans if waiting[fan.numbers].any()):
            batches.setdefault(fan.start // _BATCH_EDGES, []).append(fan)
        for fans in batches.values():
            if deadline.passed:
                self.timed_out = True
                break
            mergers = self._merge(fans, ranges, np.where(waiting, degrees, -1), budgets)
            for fan in fans:
                errors = self._proved_errors(fan, mergers, ranges[fan.exact.source])
                for number in (number for number in fan.numbers if waiting[number]):
                    # An edge whose proved error is far above its budget had a feature between the samples.
                    held = errors.get(number, np.inf) <= 2 * budgets[number]
                    edge = Settled(mergers[number], errors[number], budgets[number]) if held else None
                    self._settled[keys[number]] = edge
        return {number: edge for number, key in keys.items() if (edge := self._settled.get(key))}

    def _merge(self, fans: list[Fan], ranges: Floats, degrees: Ints, budgets: Floats) -> dict[int, Merger]:
        jobs: dict[int, list[tuple[int, Grid, Floats]]] = {}
        for fan in fans:
            for borders, rows in fan.groups(*ranges[fan.exact.source]):
                if len(rows := rows[degrees[fan.start + rows] >= 0]):
                    own = degrees[fan.start + rows]
                    grid = Grid.over(borders, int(own.max()), 2 * self.resolution)
                    for row, degree, values in zip(rows, own.tolist(), fan.values(rows, grid.x), strict=True):
                        jobs.setdefault(degree, []).append((fan.start + int(row), grid, values))
        mergers = {}
        for degree, job in jobs.items():
            numbers, grids, samples = zip(*job, strict=True)
            found = fewest_pieces(grids, samples, degree, budgets[list(numbers)])
            for number, merger in zip(numbers, found, strict=True):
                if merger and merged_size(degree, len(merger.coefficients)) <= self._sizes[number]:
                    mergers[number] = merger
        return mergers

    def _proved_errors(self, fan: Fan, mergers: Mapping[int, Merger], ends: Floats) -> dict[int, float]:
        if not (numbers := [number for number in fan.numbers if number in mergers]):
            return {}
        targets, new = fan.targets[np.array(numbers) - fan.start], map(exact_term, fan.new_terms(mergers))
        errors = deviations(fan.exact.only(targets), list(new), targets, ends.tolist(), self.resolution)
        return dict(zip(numbers, errors.tolist(), strict=True))

    def _column(self, edges: Mapping[int, Settled], field: str) -> Floats:
        column = np.zeros(len(self._nodes))
        column[list(edges)] = [getattr(edge, field) for edge in edges.values()]
        return column

    def _finished(
        self, ranges: Floats, edges: Mapping[int, Settled], allocation: Allocation, use: float
    ) -> Plan:
        """The final budgets: each edge's proved error, with its share of what is left of eps."""
        errors = claimable(self._column(edges, "error"))
        budgets = np.maximum(errors, np.minimum(errors / max(use, 1e-300), self._column(edges, "budget")))
        sizes = self._sizes.copy()
        for number, edge in edges.items():
            sizes[number] = merged_size(edge.merger.basis.degree, len(edge.merger.coefficients))
        final = {number: replace(edge, budget=float(budgets[number])) for number, edge in edges.items()}
        return Plan(
            ranges, final, allocation.propagation.spread(allocation.node_errors(budgets)), sizes.sum()
        )


def _affordable(allocation: Allocation, most_terms: float) -> Ints:
    """An edge with its own knots is a term of its own, and the time of the check grows with the terms."""
    menus = allocation.menus
    for surcharge in (0, 2, 8, np.inf):
        sizes = menus.sizes + np.where(menus.pieces > 1, surcharge, 0)
        options = replace(allocation, menus=replace(menus, sizes=sizes)).options()
        if (menus.pieces[options] > 1).sum() <= most_terms:
            break
    return options
