"""What an inequality bounds, and the rule that encloses it with Taylor models of the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from operator import add

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.backward import backward_differences
from polyverify.checker.bounds.enclosures import Enclosure
from polyverify.checker.bounds.program import Program, State
from polyverify.checker.network.graph import View


@dataclass(frozen=True)
class Quantity:
    """A sum of `nodes`, and of `differences` (first, second), each of which is second - first.

    With a `slope_input` it has nodes only, and stands for every difference quotient of their sum in that input.
    """

    nodes: tuple[View, ...] = ()
    differences: tuple[tuple[View, View], ...] = ()
    slope_input: int | None = None

    @staticmethod
    def of_node(program: Program, node: int) -> "Quantity":
        """One node of the program's first network."""
        return Quantity((program.views[0][node],))

    def __neg__(self) -> "Quantity":
        def negated(view: View) -> View:
            return view.then(Fraction(-1), Fraction(0))

        differences = tuple((negated(first), negated(second)) for first, second in self.differences)
        return replace(self, nodes=tuple(map(negated, self.nodes)), differences=differences)

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nodes + other.nodes, self.differences + other.differences)

    def values(self, state: State) -> Interval:
        """The sum itself on each box of a state, whether or not the quantity is its slope."""
        if len(self.nodes) == 1 and not self.differences:
            return state.bounds(self.nodes[0])
        return self.enclosure(state).bounds

    def enclosure(self, state: State) -> Enclosure:
        """The same with its Taylor model."""
        parts = [*map(state.view, self.nodes), *(state.difference(*pair) for pair in self.differences)]
        return reduce(add, parts)

    def gradient(self, program: Program, state: State) -> Interval:
        """The slopes of the sum of the nodes, shape (inputs, boxes). Unbounded where it may be undefined."""
        slopes = reduce(add, (program.slopes(state, view) for view in self.nodes))
        return slopes.only(self.values(state).defined).or_entire()

    def enclose(self, program: Program, state: State) -> Interval:
        """The quantity's range on each box of a state: that of the sum, or of its slope."""
        if self.slope_input is None:
            return self.values(state)
        return self.gradient(program, state)[self.slope_input]


def upper_bounds(program: Program, state: State, quantities: Sequence[Quantity]) -> Floats:
    """Shape (quantities, boxes), with NaN where one may be undefined. A quantity and its negative share the work."""
    known: dict[Quantity, Interval] = {}
    for quantity in quantities:
        if quantity not in known:
            known[quantity] = quantity.enclose(program, state)
            known[-quantity] = -known[quantity]
    return np.reshape([known[quantity].hi for quantity in quantities], (len(quantities), state.count))


def backward_upper_bounds(program: Program, quantities: Sequence[Quantity]) -> Floats:
    """`upper_bounds` on the whole box, improved by the backward pass for each quantity that is one difference."""
    uppers = upper_bounds(program, program.root, quantities)[:, 0]
    rows = [row for row, own in enumerate(quantities) if len(own.differences) == 1 and not own.nodes]
    if rows:
        uppers[rows] = backward_differences(program, [quantities[row].differences[0] for row in rows]).hi
    return uppers
