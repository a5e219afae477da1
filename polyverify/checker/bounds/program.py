"""One or two networks on a batch of boxes, as operations on numbered nodes (proofs/propagation.md)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.ball import Ball, term_count
from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.bounds.enclosures import ENCLOSURES, Enclosure
from polyverify.checker.bounds.gradient import GRADIENTS, Gradient
from polyverify.checker.bounds.sums import Drift, OutgoingEdges, total
from polyverify.checker.bounds.taylor_model import MOST_MIXED, TaylorModel
from polyverify.checker.network.edges import mapped
from polyverify.checker.network.formula import Step, trace
from polyverify.checker.network.graph import View

_BATCH_VALUES = 1 << 22  # tuned: floats in the Taylor models of one batch


@dataclass
class State:
    """`gaps[b]` holds node b minus its partner, `partners[b]`. Every array ends in an axis of `count` boxes."""

    count: int
    spare_coordinates: int = 4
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
        return self.values[view.base].mapped(view.a, view.b)

    def bounds(self, view: View) -> Interval:
        return mapped(self.values[view.base].bounds, view.a, view.b)

    def difference(self, first: View, second: View) -> Enclosure:
        """second - first = a'(second's base - first's base) + (a' - a) * first's base + b' - b."""
        common = self.values[first.base].mapped(second.a - first.a, second.b - first.b)
        if second.base == first.base:
            return common
        if self.partners.get(second.base) != first.base:
            return self.view(second) + -self.view(first)
        gap = self.gaps[second.base].mapped(second.a, Fraction(0))
        return gap if (first.a, first.b) == (second.a, second.b) else gap + common

    def link(self, node: int, partner: int, carried: Enclosure) -> None:
        """Record that `carried` encloses node - partner, and let it tighten the node's own bounds."""
        own, other = self.values[node], self.values[partner]
        self.gaps[node], self.partners[node] = (own + -other).narrowed(carried), partner
        self.values[node] = Enclosure(own.bounds.narrowed(other.bounds + self.gaps[node].bounds), own.model)


Adjoints = dict[int, Interval]


def _pull(adjoints: Adjoints, node: int, slope: Interval) -> None:
    adjoints[node] = adjoints[node] + slope if node in adjoints else slope


@dataclass(frozen=True, eq=False)
class SumNodes:
    first: int
    bias: Interval
    fans: Sequence[OutgoingEdges]
    idle: Sequence[tuple[int, Ints]] = ()  # as in `Sum`

    def run(self, state: State) -> None:
        nodes = total(self.bias, [fan.at(state.values[fan.source]) for fan in self.fans], state.count)
        if self.idle:
            defined = np.ones(nodes.bounds.lo.shape, dtype=bool)
            for source, targets in self.idle:
                defined[targets] &= state.values[source].bounds.defined
            nodes = Enclosure(nodes.bounds.only(defined), nodes.model)
        state.values.update((self.first + row, nodes[row]) for row in range(len(self.bias.lo)))

    def pull(self, state: State, adjoints: Adjoints) -> None:
        nodes = range(self.first, self.first + len(self.bias.lo))
        if any(node in adjoints for node in nodes):
            own = Interval.stack(adjoints.get(node, Interval([0.0])) for node in nodes)
            for fan in self.fans:
                slopes = fan.table.slopes(state.values[fan.source].bounds)
                _pull(adjoints, fan.source, (own[fan.table.targets] * slopes).sum())


@dataclass(frozen=True, eq=False)
class SumGaps:
    """g'(b) - g(a) = (g' - g)(b) + (g(b) - g(a)), for every edge into the linked `nodes`."""

    nodes: Ints
    partners: Ints
    bias: Interval
    fans: Sequence[OutgoingEdges]
    drifts: Sequence[Drift]

    def run(self, state: State) -> None:
        values = state.values
        shares = [fan.at(values[fan.source]) for fan in self.fans]
        shares += [d.between(values[d.partner], values[d.source], state.gaps[d.source]) for d in self.drifts]
        gaps = total(self.bias, shares, state.count)
        for row, (node, partner) in enumerate(zip(self.nodes.tolist(), self.partners.tolist(), strict=True)):
            state.link(node, partner, gaps[row])


@dataclass(frozen=True, eq=False)
class FormulaNode:
    """The parameter of each "input" step is a View."""

    node: int
    steps: tuple[Step, ...]

    def run(self, state: State) -> None:
        value = trace(self.steps, state.view, ENCLOSURES)[-1]
        is_gate = self.steps[-1].parameter in ("step", "sigmoid")
        if is_gate and value.model.variables and state.spare_coordinates:
            # A gate's error becomes a variable of its own, so that all its uses see the same opening.
            state.spare_coordinates -= 1
            value = Enclosure(value.bounds, value.model.with_error_as(self.node))
        state.values[self.node] = (
            value if value.bounds.lo.ndim else Enclosure.flat(value.bounds + np.zeros(state.count))
        )

    def pull(self, state: State, adjoints: Adjoints) -> None:
        views = list(dict.fromkeys(step.parameter for step in self.steps if step.operation == "input"))
        if self.node in adjoints and views:
            boxes = Interval.stack(state.bounds(view) for view in views)
            slopes = trace(self.steps, lambda view: Gradient.input(boxes, views.index(view)), GRADIENTS)[
                -1
            ].slopes
            slopes = (slopes + np.zeros_like(boxes.lo)).or_entire()
            for row, view in enumerate(views):
                _pull(adjoints, view.base, adjoints[self.node] * slopes[row] * Interval.exact(view.a))


@dataclass(frozen=True, eq=False)
class ProductGap:
    """p'q' - pq = (p' - p) q + p' (q' - q), factor by factor."""

    node: int
    partner: int
    factors: Sequence[tuple[View, View]]

    def run(self, state: State) -> None:
        product, gap = state.view(self.factors[0][1]), state.difference(*self.factors[0])
        for first, second in self.factors[1:]:
            gap = gap * state.view(first) + product * state.difference(first, second)
            product = product * state.view(second)
        state.link(self.node, self.partner, gap)


Operation = SumNodes | SumGaps | FormulaNode | ProductGap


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
        """For boxes of shape (inputs, count) within `box`."""
        state = State.of(boxes, self.variables)
        for operation in self.operations:
            operation.run(state)
        return state

    def differences(self, state: State) -> Interval:
        """The second network's outputs minus the first's: shape (outputs, count)."""
        return Interval.stack(state.difference(*pair).bounds for pair in zip(*self.outputs, strict=True))

    def adjoints(self, state: State, view: View) -> Adjoints:
        """Where `view` is defined, its slopes by the nodes that it depends on."""
        adjoints = {view.base: Interval.exact(view.a) + np.zeros(state.count)}
        for operation in reversed(self.operations):
            if isinstance(operation, SumNodes | FormulaNode):
                operation.pull(state, adjoints)
        return adjoints

    def slopes(self, state: State, view: View) -> Interval:
        """Where `view` is defined, its slopes by the inputs, as in `Gradient`: shape (inputs, count)."""
        adjoints, zero = self.adjoints(state, view), Interval(np.zeros(state.count))
        return Interval.stack(adjoints.get(i, zero) for i in range(len(self.box.lo))).or_entire()
