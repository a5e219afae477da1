"""One or two networks on a batch of boxes, as operations on numbered nodes (proofs/propagation.md).

A node of the second network may be linked to a *partner* in the first. Their difference, the *gap*, is then
enclosed by an operation of its own, which is far tighter than the difference of their enclosures.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from polyverify.checker.arithmetic.ball import Ball, term_count
from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.bounds.changes import CHANGES, Change
from polyverify.checker.bounds.enclosures import ENCLOSURES, Enclosure
from polyverify.checker.bounds.gradient import formula_slopes
from polyverify.checker.bounds.sums import Drift, OutgoingEdges, total
from polyverify.checker.bounds.taylor_model import MOST_MIXED, TaylorModel
from polyverify.checker.network.edges import mapped
from polyverify.checker.network.formula import Step, trace
from polyverify.checker.network.graph import View
from polyverify.checker.network.norms import Norm, length

_BATCH_VALUES = 1 << 22  # tuned: floats in the Taylor models of one batch


@dataclass
class State:
    """What is known of each node. Every array ends in an axis of `count` boxes.

    `gaps[b]` holds node b minus node `partners[b]`. The first `spare_variables` gates each get a variable.
    """

    count: int
    spare_variables: int = 4
    values: dict[int, Enclosure] = field(default_factory=dict)
    gaps: dict[int, Enclosure] = field(default_factory=dict)
    partners: dict[int, int] = field(default_factory=dict)

    @staticmethod
    def of(boxes: Interval, variables: Sequence[int]) -> "State":
        """From boxes of shape (inputs, count). Only the `variables` become those of the Taylor models."""
        centres, radii = boxes.ball()
        lines, flat = Ball.line(centres, radii), Ball(centres[None], radii)
        state, chosen = State(boxes.lo.shape[1]), set(variables)
        for i in range(len(boxes.lo)):
            model = TaylorModel((i,), lines[i]) if i in chosen else TaylorModel((), flat[i])
            state.values[i] = Enclosure(boxes[i], model)
        return state

    def view(self, view: View) -> Enclosure:
        """The enclosure of a·node + b."""
        return self.values[view.base].mapped(view.a, view.b)

    def bounds(self, view: View) -> Interval:
        """As `view`, without the cost of the Taylor model."""
        return mapped(self.values[view.base].bounds, view.a, view.b)

    def difference(self, first: View, second: View) -> Enclosure:
        """second - first = a'(second's base - first's base) + (a' - a)·(first's base) + b' - b."""
        if first.base not in (second.base, self.partners.get(second.base)):
            return self.view(second) + -self.view(first)
        if second.base != first.base and (first.a, first.b) == (second.a, second.b):
            return self.gaps[second.base].mapped(second.a)
        common = self.values[first.base].mapped(second.a - first.a, second.b - first.b)
        return common if second.base == first.base else self.gaps[second.base].mapped(second.a) + common

    def link(self, node: int, partner: int, carried: Enclosure) -> None:
        """Record that `carried` encloses node - partner, and let it tighten the node's own bounds."""
        first, second = self.values[partner], self.values[node]
        self.gaps[node] = gap = Change.of(first, second, carried).gap
        self.partners[node] = partner
        self.values[node] = Enclosure(second.bounds.narrowed(first.bounds + gap.bounds), second.model)


Adjoints = dict[int, Interval]  # the slopes of one quantity by each node


def _accumulate(adjoints: Adjoints, node: int, slope: Interval) -> None:
    """Add the slope along one more path to a node's adjoint."""
    adjoints[node] = adjoints[node] + slope if node in adjoints else slope


@dataclass(frozen=True, eq=False)
class SumNodes:
    """A layer of edges, whose nodes are numbered from `first`. It has one of the `fans` for each source."""

    first: int
    bias: Interval
    fans: Sequence[OutgoingEdges]
    idle: Sequence[tuple[int, Ints]] = ()  # as in `Sum`

    def run(self, state: State) -> None:
        """Enclose the nodes. One that an `idle` edge leads to is defined only where that edge's source is."""
        nodes = total(self.bias, [fan.at(state.values[fan.source]) for fan in self.fans], state.count)
        for source, targets in self.idle:
            nodes.bounds[targets] = nodes.bounds[targets].only(state.values[source].bounds.defined)
        state.values.update((self.first + row, nodes[row]) for row in range(len(self.bias.lo)))

    def pull(self, state: State, adjoints: Adjoints) -> None:
        """The chain rule, from these nodes back to their sources."""
        nodes = range(self.first, self.first + len(self.bias.lo))
        if any(node in adjoints for node in nodes):
            by_node = Interval.stack(adjoints.get(node, Interval([0.0])) for node in nodes)
            for fan in self.fans:
                slopes = fan.table.slopes(state.values[fan.source].bounds)
                _accumulate(adjoints, fan.source, (by_node[fan.table.targets] * slopes).sum())


@dataclass(frozen=True, eq=False)
class SumGaps:
    """g'(b) - g(a) = (g' - g)(b) + (g(b) - g(a)) for every edge into the linked `nodes`: `fans`, then `drifts`."""

    nodes: Ints
    partners: Ints
    bias: Interval
    fans: Sequence[OutgoingEdges]
    drifts: Sequence[Drift]

    def run(self, state: State) -> None:
        """Enclose the gaps, and link the nodes to their partners."""
        values = state.values
        changes = [fan.at(values[fan.source]) for fan in self.fans]
        drifts = [d.between(values[d.partner], values[d.source], state.gaps[d.source]) for d in self.drifts]
        gaps = total(self.bias, changes + drifts, state.count)
        for row, (node, partner) in enumerate(zip(self.nodes.tolist(), self.partners.tolist(), strict=True)):
            state.link(node, partner, gaps[row])


@dataclass(frozen=True, eq=False)
class FormulaNode:
    """A formula or a product. The parameter of each "input" step is a View."""

    node: int
    steps: tuple[Step, ...]

    def run(self, state: State) -> None:
        """Enclose the node, step by step."""
        value = trace(self.steps, state.view, ENCLOSURES)[-1]
        is_gate = self.steps[-1].parameter in ("step", "sigmoid")
        if is_gate and value.model.variables and state.spare_variables:
            # A gate's error becomes a variable of its own, so that all its uses see the same opening.
            state.spare_variables -= 1
            value = Enclosure(value.bounds, value.model.with_error_as(self.node))
        if not value.bounds.lo.ndim:  # a constant
            value = Enclosure.flat(value.bounds + np.zeros(state.count))
        state.values[self.node] = value

    def pull(self, state: State, adjoints: Adjoints) -> None:
        """The chain rule, from this node back to those that it reads."""
        views = list(dict.fromkeys(step.parameter for step in self.steps if step.operation == "input"))
        if self.node in adjoints and views:
            slopes = formula_slopes(self.steps, views, Interval.stack(map(state.bounds, views))).or_entire()
            for row, view in enumerate(views):
                _accumulate(adjoints, view.base, adjoints[self.node] * slopes[row] * Interval.exact(view.a))


@dataclass(frozen=True, eq=False)
class FormulaGap:
    """The gap of two formulas with the same steps. Each "input" step has a pair of Views: (first, second)."""

    node: int
    partner: int
    steps: tuple[Step, ...]

    def run(self, state: State) -> None:
        """Enclose the gap, step by step, and link the node to its partner."""

        def read(views: tuple[View, View]) -> Change:
            return Change(state.view(views[0]), state.view(views[1]), state.difference(*views))

        state.link(self.node, self.partner, trace(self.steps, read, CHANGES)[-1].gap)


@dataclass(frozen=True, eq=False)
class NormNodes:
    """Narrows the nodes of a `norm`, which earlier operations have made (proofs/norms.md).

    `parts`, `inverse` and `quotients` are the norm's own, as the program numbers them. With a `partner`, the
    quotients are linked in order to those of that norm, which has the same factor and eps.
    """

    norm: Norm
    parts: Sequence[View]
    inverse: int
    quotients: Sequence[int]
    partner: "NormNodes | None"

    def run(self, state: State) -> None:
        """Narrow the quotients to what the norm allows, and likewise their gaps to the partner's."""
        ranges = self.norm.enclose(Interval.stack(map(state.bounds, self.parts)))
        for row, node in enumerate(self.quotients):
            state.values[node] = state.values[node].within(ranges[row])
        if self.partner is None:
            return
        # The quotients move by at most √(inverse·inverse') times as far as the parts, in Euclidean length.
        pairs = zip(self.partner.parts, self.parts, strict=True)
        moves = Interval.stack(state.difference(*pair).bounds for pair in pairs)
        inverses = state.values[self.partner.inverse].bounds * state.values[self.inverse].bounds
        distance = (length(moves) * inverses.sqrt()).hi
        for node, partner in zip(self.quotients, self.partner.quotients, strict=True):
            state.link(node, partner, state.gaps[node].within(Interval(-distance, distance)))

    def pull(self, state: State, adjoints: Adjoints) -> None:
        """The chain rule, from the quotients straight back to the parts. The nodes between them get nothing."""
        if any(node in adjoints for node in self.quotients):
            zero = Interval(np.zeros(state.count))
            by_quotient = Interval.stack(adjoints.pop(node, zero) for node in self.quotients)
            by_part = self.norm.pull(Interval.stack(map(state.bounds, self.parts)), by_quotient)
            for row, part in enumerate(self.parts):
                _accumulate(adjoints, part.base, by_part[row] * Interval.exact(part.a))


Operation = SumNodes | SumGaps | FormulaNode | FormulaGap | NormNodes


@dataclass(frozen=True, eq=False)
class Program:
    """`views[k][n]` is node n of network k. `root` is the layer-by-layer state on the whole `box`."""

    box: Interval
    variables: Sequence[int]
    operations: Sequence[Operation]
    views: Sequence[Sequence[View]]
    outputs: Sequence[Sequence[View]]
    root: State

    @property
    def batch_size(self) -> int:
        """How many boxes to `run` at once, so that their Taylor models take bounded memory."""
        inputs, variables = len(self.box.lo), len(self.variables)
        models = len(self.root.values) + len(self.root.gaps) - inputs
        floats = 4 * inputs + models * (3 + term_count(variables, variables <= MOST_MIXED))
        return max(1, min(4096, _BATCH_VALUES // floats))

    def run(self, boxes: Interval) -> State:
        """For boxes of shape (inputs, count) within `box`. What it gives for one does not depend on the others."""
        state = State.of(boxes, self.variables)
        for operation in self.operations:
            operation.run(state)
        return state

    def differences(self, state: State) -> Interval:
        """The second network's outputs minus the first's: shape (outputs, count)."""
        return Interval.stack(state.difference(*pair).bounds for pair in zip(*self.outputs, strict=True))

    def adjoints(self, state: State, view: View) -> Adjoints:
        """Where `view` is defined, its slopes by the nodes that it depends on, but for those within norms."""
        adjoints = {view.base: Interval.exact(view.a) + np.zeros(state.count)}
        for operation in reversed(self.operations):
            if isinstance(operation, SumNodes | FormulaNode | NormNodes):
                operation.pull(state, adjoints)
        return adjoints

    def slopes(self, state: State, view: View) -> Interval:
        """Where `view` is defined, its slopes by the inputs, as in `Gradient`: shape (inputs, count)."""
        adjoints, zero = self.adjoints(state, view), Interval(np.zeros(state.count))
        return Interval.stack(adjoints.get(i, zero) for i in range(len(self.box.lo))).or_entire()
