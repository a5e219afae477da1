"""Comparing an original with a model in which some nodes carry rounding errors (proofs/code.md).

A pinned node takes the value that the code computed for it, which is within a radius of its exact value.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.enclosures import Enclosure
from polyverify.checker.bounds.lowering import Choices, lower
from polyverify.checker.bounds.program import FormulaNode, ProductGap, Program, State, SumGaps, SumNodes
from polyverify.checker.network.bases import Chebyshev
from polyverify.checker.network.edges import ONE, ZERO, Term
from polyverify.checker.network.formula import Step
from polyverify.checker.network.graph import Closed, Network, Sum, View
from polyverify.checker.network.strict_json import Rejected, require


@dataclass(frozen=True)
class _Noise:
    node: int
    radius: float

    def run(self, state: State) -> None:
        noise = Enclosure.flat(Interval(-self.radius, self.radius))
        for store in (state.values, state.gaps):
            if self.node in store:
                store[self.node] = store[self.node] + noise


def _apart(network: Network, pins: Collection[int]) -> Network:
    """The same function, written so that `lower` takes no pinned node for a repeat of another."""
    marked, none = copy(network), np.zeros((0, 1))
    marked.blocks = dict(network.blocks)
    for first, block in network.blocks.items():
        if isinstance(block, Sum) and any(0 <= node - first < len(block.bias) for node in pins):
            no_edges = Term(
                0, np.zeros(0, dtype=np.int64), Chebyshev(0), none, none.T, none[:, 0], ONE, ZERO + first
            )
            marked.blocks[first] = replace(block, terms=(*block.terms, no_edges))
        elif isinstance(block, Closed) and first in pins:
            unread = Step("const", (), ZERO + first)
            marked.blocks[first] = replace(block, steps=(*block.steps[:-1], unread, block.steps[-1]))
    return marked


def _made(operation: object) -> list[int]:
    match operation:
        case SumNodes():
            return list(range(operation.first, operation.first + len(operation.bias.lo)))
        case SumGaps():
            return list(operation.nodes.tolist())
        case FormulaNode() | ProductGap():
            return [operation.node]
    raise Rejected("an operation is unknown")


def lower_pinned(
    original: Network, model: Network, box: Interval, choices: Choices, pins: Mapping[int, float]
) -> Program:
    """Its `root` knows nothing of the pins."""
    program = lower([original, _apart(model, pins)], box, choices)
    uses = Counter(
        view.base
        for node, view in enumerate(program.views[1])
        if not isinstance(model.blocks.get(node), View)
    )
    last = {node: place for place, operation in enumerate(program.operations) for node in _made(operation)}
    stages: list[list[Any]] = [[operation] for operation in program.operations]
    for node, radius in pins.items():
        view = program.views[1][node]
        require(view.base == original.nodes + node and uses[view.base] == 1, "a node cannot be pinned")
        stages[last[view.base]].append(
            _Noise(view.base, float((Interval.exact(1 / view.a) * radius).magnitude))
        )
    return replace(program, operations=[operation for stage in stages for operation in stage])
