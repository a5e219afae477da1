"""Arithmetic on whole vectors of nodes, spelt out in the model's own layers with no number rounded.

Each operation adds layers to a graph, and gives the new nodes.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.model import Affine, Basis, Function, Graph, Pieces, Product, Standardise, Sum, Term

Nodes = tuple[int, ...]
Curve = list[tuple[Basis, list[float]]]  # a function of one variable, as a sum of bases with coefficients


def _each(values: ArrayLike, nodes: Nodes) -> Floats:
    return np.broadcast_to(np.asarray(values, dtype=float), len(nodes))


def affine(graph: Graph, nodes: Nodes, scale: ArrayLike = 1.0, bias: ArrayLike = 0.0) -> Nodes:
    return graph.add(Affine(nodes, _each(scale, nodes), _each(bias, nodes)))


def standardise(graph: Graph, nodes: Nodes, mean: ArrayLike, std: ArrayLike) -> Nodes:
    return graph.add(Standardise(nodes, _each(mean, nodes), _each(std, nodes)))


def divide(graph: Graph, nodes: Nodes, divisor: ArrayLike) -> Nodes:
    """A division is a node of its own, since its reciprocal as a coefficient would be rounded."""
    return standardise(graph, nodes, 0.0, divisor)


def multiply(graph: Graph, left: Nodes, right: Nodes) -> Nodes:
    return graph.add(Product(tuple(zip(left, right, strict=True))))


def constants(graph: Graph, values: Floats) -> Nodes:
    return graph.add(Sum(len(values), (), values))


def dense_terms(nodes: Nodes, basis: Basis, coefficients: Floats) -> tuple[Term, ...]:
    """An edge from each node to each target, all on one basis. `coefficients` is indexed [in, out, function]."""
    targets = tuple(range(coefficients.shape[1]))
    return tuple(Term(node, targets, basis, rows) for node, rows in zip(nodes, coefficients, strict=True))


def linear(graph: Graph, nodes: Nodes, weights: Floats, bias: Floats | None = None) -> Nodes:
    """`weights` is indexed [out, in], as in torch."""
    return graph.add(Sum(len(weights), dense_terms(nodes, Function("x"), weights.T[..., None]), bias))


def signed_sums(graph: Graph, groups: Sequence[Iterable[tuple[int, float]]]) -> Nodes:
    """One node for each group of (node, weight) pairs: their weighted sum."""
    weights: dict[int, dict[int, float]] = {}
    for target, group in enumerate(groups):
        for node, weight in group:
            fan = weights.setdefault(node, {})
            fan[target] = fan.get(target, 0.0) + weight
    terms = (
        Term(node, tuple(fan), Pieces(1), np.array([[0.0, weight] for weight in fan.values()]))
        for node, fan in weights.items()
    )
    return graph.add(Sum(len(groups), tuple(terms)))


def curves(graph: Graph, nodes: Nodes, each: Sequence[Curve]) -> Nodes:
    """Apply its own curve to each node."""
    terms = (
        Term(node, (target,), basis, np.array([row]))
        for target, (node, curve) in enumerate(zip(nodes, each, strict=True))
        for basis, row in curve
    )
    return graph.add(Sum(len(nodes), tuple(terms)))


def named_curve(name: str, scale: float = 1.0) -> Curve:
    """x ↦ f(scale · x), for the model's function f of this name."""
    return [(Function(name, scale), [1.0])]


def call(graph: Graph, nodes: Nodes, name: str, scale: float = 1.0) -> Nodes:
    """Apply a named function of the model to `scale` times each node."""
    return curves(graph, nodes, [named_curve(name, scale)] * len(nodes))
