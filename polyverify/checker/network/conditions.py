"""Formulas and conditions over a network's inputs and outputs, as further nodes of that network."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Interval
from polyverify.checker.network.convexity import Curvature, curvature
from polyverify.checker.network.formula import Step, read_steps
from polyverify.checker.network.graph import Closed, Network
from polyverify.checker.network.strict_json import fields, listed, require

_R_OPERATIONS = frozenset(("ge", "not", "and", "or"))


def _sources(comparison: Any) -> frozenset[int]:
    """What a well-formed comparison reads, as the claim numbers it. An output that repeats an input is no input."""
    return frozenset(step[1] for step in comparison["smaller"] + comparison["larger"] if step[0] == "input")


def _read_formula(network: Network, content: Any) -> tuple[Step, ...]:
    """A claim's formula numbers the inputs, the outputs and then all nodes. Here each becomes its node."""
    nodes = [*range(network.inputs), *network.outputs, *range(network.own_nodes)]
    steps = read_steps(content, len(nodes))
    # Printed, these would read as logic, though they are numbers that depend on an α.
    require(_R_OPERATIONS.isdisjoint(s.operation for s in steps), "a claim's formula holds an R-operation")
    return tuple(replace(s, parameter=nodes[s.parameter]) if s.operation == "input" else s for s in steps)


def append_formula(network: Network, content: Any) -> int:
    """Append a formula of the inputs and outputs, unless it is a plain node, and give that node's number."""
    steps = _read_formula(network, content)
    if len(steps) == 1 and steps[0].operation == "input":
        return int(steps[0].parameter)
    return network.append(Closed(steps))


@dataclass(frozen=True)
class ConditionNode:
    """A comparison, or `all` or `any` of some `parts`. `sources` are what it reads, in the claim's numbering.

    Wherever the condition holds and its `node` has a value, that is at most 0. Wherever the node is below 0 the
    condition holds, and unless it is `strict` also where the node is 0.
    """

    node: int
    strict: bool
    sources: frozenset[int]
    steps: tuple[Step, ...] = ()  # of a comparison
    parts: tuple["ConditionNode", ...] = ()
    needs_all: bool = False

    @property
    def limit(self) -> float:
        """The condition holds wherever its node is at most this."""
        return math.nextafter(0, -1) if self.strict else 0.0

    def holds(self, values: Sequence[Interval]) -> Bools:
        """Where it surely holds, given enclosures of the nodes at some points."""
        if not self.parts:
            return values[self.node].hi <= self.limit
        joins = np.all if self.needs_all else np.any
        return np.asarray(joins([part.holds(values) for part in self.parts], axis=0))

    def fails(self, values: Sequence[Interval]) -> Bools:
        """Where it surely fails, given enclosures of the nodes at some points."""
        if not self.parts:
            return values[self.node].lo > self.limit
        joins = np.any if self.needs_all else np.all
        return np.asarray(joins([part.fails(values) for part in self.parts], axis=0))

    def is_interval_along(self, side: int) -> bool:
        """Whether its form shows that, with the other inputs fixed, it holds on an interval of this input.

        It must read only inputs. A comparison does so if its node is convex, and an intersection if each part does.
        """
        if side not in self.sources:
            return True
        if not self.parts:
            return Curvature.CONVEX in curvature(self.steps, side)
        return self.needs_all and all(part.is_interval_along(side) for part in self.parts)


def _append_comparison(network: Network, content: Any) -> ConditionNode:
    """Append the node `smaller` - `larger`, which is at most 0 where the comparison holds."""
    require(type(fields(content, "smaller larger strict")["strict"]) is bool, "a comparison is malformed")
    smaller, larger = (_read_formula(network, content[side]) for side in ("smaller", "larger"))
    moved = (replace(step, operands=tuple(len(smaller) + i for i in step.operands)) for step in larger)
    steps = *smaller, *moved, Step("sub", (len(smaller) - 1, len(smaller) + len(larger) - 1))
    return ConditionNode(network.append(Closed(steps)), content["strict"], _sources(content), steps)


def _append_condition(network: Network, content: Any) -> ConditionNode:
    """Append a comparison; or the parts of an `all` or an `any`, and then their maximum or their minimum."""
    if "strict" in content:
        return _append_comparison(network, content)
    needs_all = "all" in content
    key = "all" if needs_all else "any"
    parts = append_conditions(network, fields(content, key)[key])
    joined = Closed.folding("max" if needs_all else "min", [part.node for part in parts])
    sources = frozenset().union(*(part.sources for part in parts))
    strict = any(part.strict for part in parts)
    return ConditionNode(network.append(joined), strict, sources, (), parts, needs_all)


def append_conditions(network: Network, content: Any) -> tuple[ConditionNode, ...]:
    """Append the nodes for a list of one or more conditions."""
    require(len(listed(content)) > 0, "a list of conditions is empty")
    return tuple(_append_condition(network, part) for part in content)
