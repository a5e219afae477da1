"""How errors of edges reach later nodes: e[j] <= the sum over i of δ[j, i] + slope[j, i] * e[i] + jumps[j, i].

Slopes and jumps are the original's, on its proved ranges widened by the errors that arrive there. The budgets
rest on this; the claim rests on the checker, which derives the same recursion for the finished model.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.bounds.gradient import formula_slopes
from polyverify.checker.network.graph import Closed, Network, View
from polyverify.fitting.outgoing_edges import Fan

_JUMP_SHARE = 0.6  # tuned: the most of eps that is spent on crossing the original's jumps


@dataclass(frozen=True)
class Influence:
    """When `source` moves by e > 0, `nodes` move by at most slopes * e + jumps. No bound is an infinite jump."""

    source: int
    nodes: Ints
    slopes: Floats
    jumps: Floats

    @staticmethod
    def of(source: int, nodes: Ints, slopes: Floats, jumps: Floats | float = 0.0) -> "Influence":
        """The influence with these slopes and jumps, any of which may be infinite or NaN."""
        known = np.isfinite(slopes + jumps)
        return Influence(source, nodes, np.where(known, slopes, 0), np.where(known, jumps, np.inf))


def _fan_influence(fan: Fan, ends: Floats, resolution: int) -> Influence:
    """From the slopes and jumps of a node's edges between the `ends`."""
    source, nodes = fan.exact.source, fan.exact.first + fan.targets
    if not np.isfinite(ends).all():
        return Influence.of(source, nodes, np.full(len(nodes), np.inf))
    partition = Partition(ends.tolist(), fan.exact.terms, resolution)
    table, whole = EdgeTable(partition, fan.exact.terms, fan.targets), Interval(ends[:1], ends[1:])
    jumps = table.jumps(whole)
    slopes = table.derivative_range(whole).magnitude[:, 0]
    return Influence.of(source, nodes, slopes, 0.0 if jumps is None else jumps[:, 0])


def _closed_influences(node: int, block: Closed, ranges: Floats) -> list[Influence]:
    """The mean value theorem; for a product it gives |b| e_a + |a| e_b on the widened ranges."""
    sources = sorted({step.parameter for step in block.steps if step.operation == "input"})
    if not sources:
        return []
    boxes = Interval(*ranges[sources].T[:, :, None])
    sizes = formula_slopes(block.steps, sources, boxes).magnitude
    return [Influence.of(source, np.array([node]), sizes[row]) for row, source in enumerate(sources)]


class Propagation:
    """The recursion for one model on given ranges, forwards for errors and backwards for gains.

    `gains[o, n]` is how far output o may move, in units of its eps, for each unit that node n moves.
    """

    def __init__(
        self, network: Network, fans: Sequence[Fan], ranges: Floats, eps: Floats, resolution: int
    ) -> None:
        self._influences: list[Influence] = []
        movable = np.zeros(network.nodes, dtype=bool)  # whether any edge lies before the node
        self._outputs, self._eps = network.outputs, eps
        layers: dict[int, list[Fan]] = {}
        for fan in fans:
            layers.setdefault(fan.exact.first, []).append(fan)
        for node, block in network.blocks.items():
            if isinstance(block, View):
                own = [Influence.of(block.base, np.array([node]), np.array([abs(float(block.a))]))]
            elif isinstance(block, Closed):
                own = _closed_influences(node, block, ranges)
            else:
                movable[node : node + len(block.bias)] = True
                moving = (fan for fan in layers.get(node, ()) if movable[fan.exact.source])
                own = [_fan_influence(fan, ranges[fan.exact.source], resolution) for fan in moving]
            for influence in (influence for influence in own if movable[influence.source]):
                self._influences.append(influence)
                movable[influence.nodes] = True
        self.gains = np.zeros((len(eps), network.nodes))
        self.gains[np.arange(len(eps)), network.outputs] = 1 / eps
        for influence in reversed(self._influences):
            self.gains[:, influence.source] += self.gains[:, influence.nodes] @ influence.slopes

    def frozen(self, fixed: Bools) -> Bools:
        """The nodes that must not move: these, those before a jump that costs too much, and all that feed them."""
        tolls = np.zeros_like(self.gains)
        for influence in self._influences:
            toll = self.gains[:, influence.nodes] @ influence.jumps
            tolls[:, influence.source] += np.where(np.isnan(toll), np.inf, toll)
        order = np.argsort(tolls.max(axis=0), kind="stable")
        frozen = fixed.copy()
        frozen[order] |= ~(tolls[:, order].cumsum(axis=1) <= _JUMP_SHARE).all(axis=0)
        frozen |= ~np.isfinite(self.gains).all(axis=0)
        for influence in reversed(self._influences):
            frozen[influence.source] |= frozen[influence.nodes].any()
        return frozen

    def spread(self, own: Floats) -> Floats:
        """Every node's error, from the errors of the edges that enter each."""
        errors = own.copy()
        for influence in self._influences:
            if (moved := errors[influence.source]) > 0:
                errors[influence.nodes] += influence.slopes * moved + influence.jumps
        return errors

    def use(self, own: Floats) -> Floats:
        """The share of each output's eps that these errors take."""
        return np.asarray(self.spread(own)[self._outputs] / self._eps)
