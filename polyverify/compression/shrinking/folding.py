"""Multiplying a model's scales into its edges, since every scale that stays costs a number."""

from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.even_grid import EvenGrid
from polyverify.model import (
    Affine,
    Basis,
    BSpline,
    Chebyshev,
    Clamped,
    Formula,
    Function,
    Graph,
    Model,
    Pieces,
    Product,
    Radial,
    Sum,
    Term,
)
from polyverify.model.graph import renumbered_layer


def may_jump(basis: Basis) -> bool:
    """Whether an edge on this basis can be discontinuous."""
    if isinstance(basis, BSpline):
        return basis.degree == 0 or 1 < len(set(basis.knots)) < len(basis.knots)
    if isinstance(basis, Function):
        return basis.name in ("step", "sgn")
    if isinstance(basis, Pieces):
        return bool(basis.knots)
    return isinstance(basis, Clamped) and not basis.degree


def _moved(term: Term, source: int, a: float, b: float, weights: Floats) -> Term:
    """The term for a source x whose old value was a*x + b."""
    basis: Basis = term.basis
    if isinstance(basis, Function):
        basis = Function(basis.name, basis.a * a, basis.a * b + basis.b)
    elif isinstance(basis, Pieces):
        basis = Pieces(basis.degree, (), (basis.origin - b) / a)
        weights = weights * a ** np.arange(basis.size)
    elif isinstance(basis, BSpline | Clamped | Radial):
        order = 1 if a > 0 else -1
        changes = {"width": basis.width / abs(a)} if isinstance(basis, Radial) else {}
        basis = replace(basis, knots=tuple((knot - b) / a for knot in basis.knots[::order]), **changes)  # type: ignore[arg-type]
        weights = weights[:, ::order]
    return Term(source, term.targets, basis, weights)


def can_fold(model: Model) -> bool:
    """Rounding would move a jump, and the two models would then differ by its height."""
    has_fixed_basis = any(isinstance(term.basis, Chebyshev) or may_jump(term.basis) for term in model.terms())
    return not has_fixed_basis and all(model.views[term.source][1] for term in model.terms())


def read_by_value(model: Model) -> list[int]:
    """The nodes whose scale matters, because something other than an edge reads them."""
    readers = (layer for layer in model.layers if isinstance(layer, Product | Formula))
    return [*model.outputs, *(node for layer in readers for node in layer.sources)]


def _gauges(model: Model, values: Floats, by_grids: bool) -> dict[int, tuple[float, float]]:
    """The scale and shift that each node of a sum is given.

    A node that is read by value becomes what its reader sees. Any other spans [-1, 1] over the sampled `values`
    or, `by_grids`, becomes its position on the even grid of the edges that leave it.
    """
    gauges = {node: _unit_gauge(values[node]) for _, nodes in model.sums() for node in nodes}
    fans = [fan for layer, _ in model.sums() for fan in layer.fans.items()] if by_grids else []
    for source, terms in fans:
        base, a, b = model.views[source]
        if grid := EvenGrid.of(terms):
            gauges[base] = a / grid.spacing, (b - grid.origin) / grid.spacing
    views = (model.views[node] for node in reversed(read_by_value(model)))
    return gauges | {base: (a, b) for base, a, b in views if a}


def folded(model: Model, values: Floats, by_grids: bool = False) -> Model:
    """The same function up to rounding, with each hidden node scaled as `_gauges` says."""
    gauges = _gauges(model, values, by_grids)
    graph = Graph(model.inputs)
    new = {node: (node, 1.0, 0.0) for node in range(model.inputs)}

    def view(node: int) -> tuple[int, float, float]:
        """The old node as a * (a new node) + b."""
        base, a, b = model.views[node]
        source, scale, shift = new[base]  # the new node is scale * base + shift
        return source, a / scale, b - a / scale * shift

    def by_value(node: int) -> int:
        """Add a node that has the old node's value."""
        source, a, b = view(node)
        return graph.add(Affine((source,), np.array([a]), np.array([b])))[0]

    for layer, nodes in model.placed():
        if isinstance(layer, Sum):
            scale, shift = np.array([gauges[node] for node in nodes]).T
            weights = (term.weights * scale[list(term.targets), None] for term in layer.terms)
            terms = (_moved(t, *view(t.source), w) for t, w in zip(layer.terms, weights, strict=True))
            bias = shift if layer.bias is None else scale * layer.bias + shift
            made = graph.add(Sum(layer.width, tuple(terms), bias))
            new.update(zip(nodes, zip(made, scale.tolist(), shift.tolist(), strict=True), strict=True))
        elif isinstance(layer, Product | Formula):
            made = graph.add(renumbered_layer(layer, {node: by_value(node) for node in layer.sources}))
            new.update((node, (copy, 1.0, 0.0)) for node, copy in zip(nodes, made, strict=True))
    return graph.model([by_value(node) for node in model.outputs])


def _unit_gauge(values: Floats) -> tuple[float, float]:
    """The scale and shift that take the values to [-1, 1], unless they hardly vary."""
    lo, hi = float(values.min()), float(values.max())
    if not 1e-9 * max(abs(lo), abs(hi)) < hi - lo < np.inf:
        return 1.0, 0.0
    return 2 / (hi - lo), -(hi + lo) / (hi - lo)
