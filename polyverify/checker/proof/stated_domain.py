"""What a claim is about: its box, the conditions under `where`, and the points that it may show as witnesses."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.conditions import ConditionNode, append_conditions
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, as_written, box, listed, point_in, require, same
from polyverify.checker.proof.inequality import Domain


class StatedDomain:
    """Making one appends the conditions' nodes to the network, so it comes before the network is lowered.

    `sides` is the box in floats. `box` holds its ends' shortest decimals too, as the user typed and reads them.
    """

    def __init__(self, claim: Json, network: Network) -> None:
        self.network, self.sides = network, box(claim["box"], network.inputs)
        self.box = as_written(self.sides)
        self.where = () if claim.get("where") is None else append_conditions(network, claim["where"])
        self._stated = claim.get("where") or []
        self.require_within(network)

    def require_within(self, network: Network) -> None:
        """A model has no value where one of its own conditions fails, so the claim must repeat them."""
        pairs = list(zip(self.where, self._stated, strict=True))
        for condition in network.where:
            repeats = [node for node, stated in pairs if same(condition, stated)]
            require(len(repeats) > 0, "the claim leaves out one of a model's conditions")
            reads_inputs = all(source < network.inputs for source in repeats[0].sources)
            require(reads_inputs, "a model's condition reads more than inputs")

    def on(self, program: Program, where: Sequence[ConditionNode] | None = None) -> Domain:
        """The domain, or the larger one that has only some of its conditions."""
        conditions = self.where if where is None else where
        quantities = tuple(Quantity.of_node(program, part.node) for part in conditions)
        return Domain(program, program.box, quantities)

    def values_at(self, points: Floats) -> tuple[list[Interval], Bools]:
        """Every node at points (n, inputs), in floats and as written; and whether each surely meets `where`."""
        values = self.network.values(as_written(Interval(points)))
        met = [condition.holds(values) for condition in self.where]
        return values, np.all([np.ones(len(points), dtype=bool), *met], axis=0)

    def witnessed(self, points: Any) -> list[Interval]:
        """Every node at a claim's list of points, all of which must lie in the domain."""
        values, inside = self.values_at(np.array([point_in(point, self.sides) for point in listed(points)]))
        require(inside, "a witness does not meet the conditions")
        return values
