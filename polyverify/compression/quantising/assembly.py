"""From a plan for each node to a model that integer code can compute."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.claims.export.integer.program import ONE, WEIGHT_TOTAL
from polyverify.compression.quantising.coefficients import FanRounding
from polyverify.compression.quantising.grids import GridFit, KnotGrid
from polyverify.compression.quantising.packing import Packer
from polyverify.compression.quantising.plans import Plans, with_margin
from polyverify.model import BSpline, Sum, Term

_LARGEST_STEP = 64  # tuned: times the step that an edge is expected to take
_RANGE_MARGIN = 0.004  # of the edges' ranges: what samples miss, and what the checker's cells add
_RANGE_SAMPLES = 24  # to a piece


@dataclass(frozen=True)
class Assembled:
    """A candidate's layers and outputs, each node's [zero, unit, limit], and its links to the original."""

    layers: list[Sum]
    outputs: list[int]
    grids: list[list[float]]
    links: dict[int, Link]
    streamed: bool

    def moved(self, shifts: Floats) -> "Assembled":
        """The same parts with a constant added to each output that no edge leaves, and to its grid."""
        moves = np.zeros(len(self.grids))
        moves[self.outputs] = shifts
        moves[[term.source for layer in self.layers for term in layer.terms]] = 0
        layers, first = [], len(self.grids) - sum(layer.width for layer in self.layers)
        for layer in self.layers:
            bias = moves[first : first + layer.width] + (0.0 if layer.bias is None else layer.bias)
            layers.append(replace(layer, bias=bias))
            first += layer.width
        grids = [[zero + move, *rest] for (zero, *rest), move in zip(self.grids, moves.tolist(), strict=True)]
        return replace(self, layers=layers, grids=grids)


@dataclass(frozen=True, eq=False)
class _SplineFan:
    """Edges from one node to nodes of one depth. `integers` has a row for each target.

    Its columns have `length` words. The last `halved` edges fill only half of theirs.
    """

    source: int
    targets: Ints
    basis: BSpline
    integers: Floats
    steps: Floats
    length: int
    halved: int

    def select(self, rows: Ints) -> "_SplineFan":
        """The fan of some of the edges, in the given order."""
        return replace(self, targets=self.targets[rows], integers=self.integers[rows], steps=self.steps[rows])


def _summed(fans: list[_SplineFan], targets: Ints, x: Floats) -> Floats:
    """Some fans of one node at n points: shape (n, targets)."""
    total = np.zeros((len(x), len(targets)))
    for fan in fans:
        total[:, np.searchsorted(targets, fan.targets)] += fan.basis.matrix(x) @ (fan.integers.T * fan.steps)
    return total


def _in_packing_order(fans: list[_SplineFan]) -> list[_SplineFan]:
    """Fans with half a column come in pairs of like length, the shorter first, with those halves adjacent."""
    ordered = [fan for fan in fans if not fan.halved]
    for place, fan in enumerate(sorted((fan for fan in fans if fan.halved), key=lambda fan: fan.length)):
        ordered.append(fan.select(np.roll(np.arange(len(fan.targets)), fan.halved * (place % 2))))
    return ordered


def _midranges(values: Floats) -> Floats:
    """For each column, the constant that is nearest to all its values."""
    return np.asarray((values.min(axis=0) + values.max(axis=0)) / 2)


class Assembly:
    """Rounds all edges at one price of error.

    Nodes are taken in order, so each gets its knots on the range that the rounded edges into it reach.
    """

    def __init__(self, plans: Plans, price: float) -> None:
        self._plans, self._price, self._network = plans, price, plans.network
        self._chosen = chosen = plans.grids_at(price)
        count = len(plans.ranges)
        self._needed = np.zeros(count, dtype=bool)
        self._needed[self._network.outputs] = True
        for node in reversed(chosen):
            self._needed[node] |= bool(chosen[node] and self._needed[self._targets(node)].any())
        self._depths, self._biases = np.array(self._network.depths), np.array(self._network.biases)
        self._grids = [self._planned_grid(node) for node in range(count)]
        self._units = np.array([self._unit(node) for node in range(count)])
        self._ends = np.zeros((count, 2))  # of the range of the rounded edges into each node, so far
        self._slack = 2 * self._units  # what each range gets at both ends besides
        self._fans: list[_SplineFan] = []
        self._stated = [self._place(node) for node in range(count)]

    def _targets(self, node: int) -> Ints:
        """The nodes that the original's edges from this node enter."""
        return self._plans.nodes[node].edges.targets

    def _planned_grid(self, node: int) -> KnotGrid:
        """The knots that the knapsack chose for a node, or a single piece if its edges are dropped."""
        lo, hi = self._plans.ranges[node]
        grid = self._chosen.get(node) if self._needed[node] else None
        return (grid or KnotGrid(lo, hi - lo, 1)).exact()

    def _unit(self, node: int) -> float:
        """What 1 of a node's integer stands for: the least power-of-two part of a piece that its edges allow."""
        grid = self._grids[node]
        expected_step = 5 / max(self._price * self._plans.weights[node], 1e-300)
        wanted = max(_LARGEST_STEP * expected_step / WEIGHT_TOTAL, (grid.pieces + 2) * grid.spacing / 2**30)
        return math.ldexp(grid.finest / ONE, math.ceil(math.log2(min(1, wanted * ONE / grid.finest))))

    def _place(self, node: int) -> list[float]:
        """Lay a node's knots and round the edges that leave it. Gives the [zero, unit, limit] of its integer."""
        lo, hi = self._plans.ranges[node]
        grid = self._grids[node]
        if node < self._network.inputs:
            stated = [grid.zero, grid.pieces * grid.spacing / ONE, ONE - 1]
        else:
            if self._needed[node]:
                lo, hi = (self._biases[node] + self._ends[node]).tolist()
                lo, hi = with_margin(lo, hi, float(self._slack[node]))
            grid = grid.covering(lo, hi)
            stated = [grid.zero, float(self._units[node]), math.ceil((hi - grid.zero) / self._units[node])]
        if node in self._chosen:
            self._round_edges(node, grid, lo, hi)
        return stated

    def _round_edges(self, node: int, grid: KnotGrid, lo: float, hi: float) -> None:
        """Round the edges that leave a node, level by level. Each is fitted to what the coarser ones have left."""
        fit, targets = GridFit(self._plans.nodes[node], grid, lo, hi), self._targets(node)
        left = fit.values
        fans: list[_SplineFan] = []
        if self._needed[node] and self._chosen[node]:
            for place, matrix in enumerate(fit.matrices):
                wanted = fit.coefficients(left, place)[0]
                values = left if place + 1 == len(grid.levels) else matrix @ wanted
                own = list(self._level_fans(node, fit, place, wanted, values))
                rounded = _summed(own, targets, fit.x)
                constants = _midranges(values - rounded)
                self._biases[targets] += constants
                left = left - rounded - constants
                fans += own
        self._biases[targets] += _midranges(left)
        self._widen_targets(fans, targets, grid.samples(lo, hi, _RANGE_SAMPLES))
        self._fans += fans

    def _level_fans(
        self, node: int, fit: GridFit, place: int, wanted: Floats, values: Floats
    ) -> Iterator[_SplineFan]:
        """One level's edges that are worth their bytes: a fan for each depth of their targets."""
        level, matrix = fit.grid.levels[place], fit.matrices[place]
        targets, storage = self._targets(node), self._plans.storage
        basis, length, gram = fit.grid.basis(level), fit.grid.length(level), fit.gram(place, place + 1)
        ends = not np.allclose(matrix.sum(axis=1), 1, rtol=0, atol=1e-9)
        for depth in np.unique(self._depths[targets[self._needed[targets]]]):
            own = np.flatnonzero((self._depths[targets] == depth) & self._needed[targets])
            largest = WEIGHT_TOTAL * self._units[targets[own]]
            rounding = FanRounding(matrix, gram, wanted[:, own], values[:, own], ends, largest, storage)
            packer = Packer(rounding.penalties(self._price * self._plans.weights[targets[own]]), length / 8)
            widths, halved = packer.streamed() if storage.streamed else packer.in_columns()
            if widths:
                edges, bits = np.array(list(widths.items())).T
                rounded = rounding.best_rounded(edges, bits)
                integers = rounded.integers.T
                yield _SplineFan(node, targets[own[edges]], basis, integers, rounded.steps, length, halved)

    def _widen_targets(self, fans: list[_SplineFan], targets: Ints, x: Floats) -> None:
        """Add the values of one node's rounded fans, at the points x, to the ranges of their targets."""
        for fan in fans:
            heights = np.ptp(fan.integers, axis=1) * fan.steps
            self._slack[fan.targets] += _RANGE_MARGIN * heights + self._units[fan.targets]
        total = _summed(fans, targets, x)
        self._ends[targets] += np.column_stack([total.min(axis=0), total.max(axis=0)])

    def assembled(self) -> Assembled:
        """The rounded network with a layer for each depth, and without the nodes that no output reads."""
        inputs = self._network.inputs
        read = np.zeros(len(self._depths), dtype=bool)
        read[self._network.outputs] = True
        for fan in reversed(self._fans):
            read[fan.source] |= read[fan.targets].any()
        by_depth = np.argsort(self._depths, kind="stable").tolist()
        hidden = [node for node in by_depth if node >= inputs and read[node]]
        numbers = np.zeros(len(read), dtype=np.int64)
        numbers[[*range(inputs), *hidden]] = np.arange(inputs + len(hidden))
        layers = []
        for depth in np.unique(self._depths[hidden]):
            nodes = [node for node in hidden if self._depths[node] == depth]
            fans = [fan for fan in self._fans if self._depths[fan.targets[0]] == depth]
            terms = []
            for fan in _in_packing_order(fans):
                if len(kept := np.flatnonzero(read[fan.targets] & fan.integers.any(axis=1))):
                    own = fan.select(kept)
                    targets = tuple(numbers[own.targets] - numbers[nodes[0]])
                    terms.append(Term(numbers[fan.source], targets, fan.basis, own.integers, (own.steps,)))
            layers.append(Sum(len(nodes), tuple(terms), self._biases[nodes]))
        links = {int(numbers[node]): link for node, link in self._network.links.items() if read[node]}
        grids = [self._stated[node] for node in (*range(inputs), *hidden)]
        return Assembled(
            layers, numbers[self._network.outputs].tolist(), grids, links, self._plans.storage.streamed
        )
