"""Building a model layer by layer, with arithmetic on whole vectors of nodes that rounds no number."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.model.bases import Basis, Function, Pieces
from polyverify.model.formula import Formula
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.model import Model
from polyverify.model.terms import Term, dense_terms

Nodes = tuple[int, ...]
Curve = list[tuple[Basis, list[float]]]  # a function of one variable, as a sum of bases with coefficients


def named_curve(name: str, scale: float = 1.0) -> Curve:
    """The curve x ↦ f(scale · x), where f is the function of this name in `functions`."""
    return [(Function(name, scale), [1.0])]


def _each(values: ArrayLike, nodes: Nodes) -> Floats:
    """One number for each node, from one for all or one each."""
    return np.broadcast_to(np.asarray(values, dtype=float), len(nodes))


def renumbered_layer(layer: Layer, numbers: Sequence[int] | Mapping[int, int]) -> Layer:
    """The same layer, reading node `numbers[i]` wherever it read node i."""
    match layer:
        case Sum():
            terms = (replace(term, source=numbers[term.source]) for term in layer.terms)
            return replace(layer, terms=tuple(terms))
        case Product():
            return Product(tuple(tuple(numbers[node] for node in group) for group in layer.groups))
        case Formula():
            return layer.renumbered(numbers)
    return replace(layer, sources=tuple(numbers[node] for node in layer.sources))


class Graph:
    """A model under construction. Each operation appends layers, and gives the numbers of the new nodes."""

    def __init__(self, inputs: int) -> None:
        self.inputs = tuple(range(inputs))
        self.layers: list[Layer] = []
        self._nodes = inputs

    def model(self, outputs: Sequence[int], **details: Any) -> Model:
        """The finished model with these nodes as its outputs. `details` are the other fields of `Model`."""
        return Model(len(self.inputs), tuple(self.layers), tuple(map(int, outputs)), **details)

    def add(self, layer: Layer) -> Nodes:
        """Append any layer. An identity map adds nothing, and gives its sources."""
        if isinstance(layer, Affine) and (layer.scale == 1).all() and not layer.bias.any():
            return layer.sources
        self.layers.append(layer)
        self._nodes += layer.width
        return tuple(range(self._nodes - layer.width, self._nodes))

    def embed(self, model: Model, sources: Sequence[int]) -> Nodes:
        """Append a whole model that reads `sources` as its inputs, and give the nodes of its outputs."""
        numbers = list(sources)
        for layer in model.layers:
            numbers += self.add(renumbered_layer(layer, numbers))
        return tuple(numbers[node] for node in model.outputs)

    def affine(self, nodes: Nodes, scale: ArrayLike = 1.0, bias: ArrayLike = 0.0) -> Nodes:
        """Append scale · x + bias for each node x."""
        return self.add(Affine(nodes, _each(scale, nodes), _each(bias, nodes)))

    def divide(self, nodes: Nodes, divisor: ArrayLike, offset: ArrayLike = 0.0) -> Nodes:
        """Append (x - offset) / divisor for each node x. As a scale, the reciprocal would be rounded."""
        return self.add(Standardise(nodes, _each(offset, nodes), _each(divisor, nodes)))

    def multiply(self, left: Sequence[int], right: Sequence[int]) -> Nodes:
        """Append the product of each node on the left with its partner on the right."""
        return self.add(Product(tuple(zip(left, right, strict=True))))

    def linear(self, nodes: Nodes, weights: Floats, bias: Floats | None = None) -> Nodes:
        """Append a dense linear layer. `weights` is indexed [out, in], as in torch."""
        return self.add(Sum(len(weights), dense_terms(nodes, Function("x"), weights.T[..., None]), bias))

    def weighted_sums(self, groups: Sequence[Iterable[tuple[int, float]]]) -> Nodes:
        """Append a sparse linear layer: for each group of (node, weight) pairs, its weighted sum."""
        weights: dict[int, dict[int, float]] = {}
        for target, group in enumerate(groups):
            for node, weight in group:
                fan = weights.setdefault(node, {})
                fan[target] = fan.get(target, 0.0) + weight
        terms = (
            Term(node, tuple(fan), Pieces(1), np.array([[0.0, weight] for weight in fan.values()]))
            for node, fan in weights.items()
        )
        return self.add(Sum(len(groups), tuple(terms)))

    def curves(self, nodes: Nodes, each: Sequence[Curve]) -> Nodes:
        """Append `each[i]` of node i, for every node."""
        terms = (
            Term(node, (target,), basis, np.array([row]))
            for target, (node, curve) in enumerate(zip(nodes, each, strict=True))
            for basis, row in curve
        )
        return self.add(Sum(len(nodes), tuple(terms)))

    def call(self, nodes: Nodes, name: str, scale: float = 1.0) -> Nodes:
        """Append f(scale · x) for each node x, where f is the function of this name in `functions`."""
        return self.curves(nodes, [named_curve(name, scale)] * len(nodes))
