"""Quantities in plain floats, from the models themselves, for the search for witnesses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.model import Model


@dataclass(frozen=True)
class Measure:
    """k quantities, each a constant plus a weighted sum of nodes: weights[m] has shape (k, len(nodes[m]))."""

    models: Sequence[Model]
    nodes: Sequence[Sequence[int]]
    weights: Sequence[Floats]
    constants: Floats

    @staticmethod
    def both_ways(
        models: Sequence[Model], nodes: Sequence[Sequence[int]], units: Floats | float = 1.0
    ) -> "Measure":
        """Each node of one model, or of a second minus a first, in `units`; and then each of those negated."""
        scaled = np.eye(len(nodes[0])) / units
        signed = np.vstack([scaled, -scaled])
        weights = [signed] if len(models) == 1 else [-signed, signed]
        return Measure(models, nodes, weights, np.zeros(len(signed)))

    @staticmethod
    def of(models: Sequence[Model], program: Program, quantities: Sequence[Quantity]) -> "Measure":
        """The checker's quantities, for the program of these models."""
        columns: list[dict[int, Floats]] = [defaultdict(lambda: np.zeros(len(quantities))) for _ in models]
        constants = np.zeros(len(quantities))
        for row, quantity in enumerate(quantities):
            signed = [(1, view) for view in quantity.nodes]
            signed += [pair for first, second in quantity.differences for pair in ((-1, first), (1, second))]
            for sign, view in signed:
                model = int(view.base >= models[0].nodes)
                node = view.base - model * models[0].nodes
                in_program = program.views[model][node]  # the program may have rescaled a linked node
                columns[model][node][row] += float(sign * view.a / in_program.a)
                constants[row] += float(sign * (view.b - view.a * in_program.b / in_program.a))
        weights = [np.reshape(list(column.values()), (len(column), len(quantities))).T for column in columns]
        return Measure(models, [list(column) for column in columns], weights, constants)

    def values(self, points: Floats) -> Floats:
        """At points (n, inputs): shape (k, n)."""
        parts = zip(self.models, self.nodes, self.weights, strict=True)
        with np.errstate(all="ignore"):
            total = sum(weights @ model.evaluate(points, nodes).T for model, nodes, weights in parts)
        return np.asarray(total + self.constants[:, None])

    def gradients(self, points: Floats, chosen: Ints) -> tuple[Floats, Floats]:
        """All values (k, n), and at each point the gradient of the quantity chosen for it: shape (n, inputs)."""
        values = self.constants[:, None] + np.zeros(len(points))
        gradients = np.zeros_like(points)
        for model, nodes, weights in zip(self.models, self.nodes, self.weights, strict=True):
            node_values = model.values(points)
            with np.errstate(all="ignore"):
                values += weights @ node_values[list(nodes)]
                gradients += model.weighted_adjoints(node_values, nodes, weights[chosen].T)[: model.inputs].T
        return values, gradients

    def heights(self, chosen: Ints, points: Floats) -> tuple[Floats, Floats]:
        """At each point, the value and the gradient of the quantity chosen for it."""
        values, gradients = self.gradients(points, chosen)
        return values[chosen, np.arange(len(points))], gradients
