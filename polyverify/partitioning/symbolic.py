"""Edges and whole models as exact SymPy expressions, piece by piece. SiLU and other functions stay as they are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np
import sympy

from polyverify.arrays import Floats
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.claim_shapes import EdgesEntry
from polyverify.fitting.outgoing_edges import fans_of, live_part
from polyverify.model import (
    Affine,
    Chebyshev,
    Formula,
    Function,
    Layer,
    Model,
    Piecewise,
    Product,
    Radial,
    Standardise,
    Term,
)
from polyverify.model.rational import exact_piece
from polyverify.model.symbolic import FUNCTIONS, to_sympy

X = sympy.Symbol("x")


@dataclass(frozen=True)
class EdgeRegions:
    """From node `source` to node `target`: on `intervals[p]` the edge is within `remainder` of `pieces[p]` in x."""

    source: int
    target: int
    intervals: tuple[tuple[float, float], ...]
    pieces: tuple[Any, ...]
    remainder: float = 0.0


def _exact(value: float | Fraction) -> Any:
    return sympy.Rational(*Fraction(value).as_integer_ratio())


def _powers(coefficients: Sequence[float | Fraction], offset: Any) -> Any:
    return sympy.Add(*(_exact(value) * offset**k for k, value in enumerate(coefficients)))


def _term(term: Term, row: int, x: Any, at: float) -> Any:
    """One edge of the term, in the piece that is active at `at`."""
    basis, weights = term.basis, term.coefficients[row].tolist()
    if isinstance(basis, Piecewise):
        origin, powers = exact_piece(basis, weights, int(basis.piece(np.array(at))))
        value = _powers(powers, x - _exact(origin))
    else:
        if isinstance(basis, Function):
            functions = [FUNCTIONS[basis.name](_exact(basis.a) * x + _exact(basis.b))]
        elif isinstance(basis, Radial):
            functions = [
                FUNCTIONS["gaussian"]((x - _exact(knot)) / _exact(basis.width)) for knot in basis.knots
            ]
        else:
            assert isinstance(basis, Chebyshev)
            functions = [sympy.chebyshevt(k, x) for k in range(basis.size)]
        value = sympy.Add(*(_exact(weight) * f for weight, f in zip(weights, functions, strict=True)))
    return sympy.Mul(*(_exact(factor[row]) for factor in term.factors)) * value


def exact_edges(model: Model, layout: PieceLayout) -> Iterator[EdgeRegions]:
    """Edges from inputs on the box, and edges from hidden nodes on the whole line."""
    for fan in fans_of(model, layout.network):
        base, a, b = model.views[fan.exact.source]
        lo, hi = -np.inf, np.inf
        if base < model.inputs:
            lo, hi = sorted(float(a * end[base] + b) for end in (layout.box.lo, layout.box.hi))
        for target, knots in fan.exact.knots(lo, hi).items():
            terms = [own for term in fan.terms for own in live_part(term, [target])]
            intervals = tuple(pairwise([lo, *knots, hi]))
            pieces = (sympy.Add(*(_term(term, 0, X, start) for term in terms)) for start, _ in intervals)
            yield EdgeRegions(fan.exact.source, fan.exact.first + target, intervals, tuple(pieces))


def polynomial_edges(entries: Sequence[EdgesEntry]) -> Iterator[EdgeRegions]:
    """Each edge among the `edges` of a claim, with its polynomial pieces and their remainder."""
    for entry in entries:
        (lo, hi), knots = entry["interval"], entry["knots"]
        origins, intervals = (
            [knots[0], *knots] if knots else [entry["origin"]],
            tuple(pairwise([lo, *knots, hi])),
        )
        for target, rows, remainder in zip(
            entry["targets"], entry["coefficients"], entry["remainders"], strict=True
        ):
            pieces = tuple(
                _powers(row, X - _exact(origin)) for row, origin in zip(rows, origins, strict=True)
            )
            yield EdgeRegions(entry["source"], entry["layer"] + target, intervals, pieces, remainder)


def printed_polynomial(centre: Sequence[float], terms: Sequence[Any]) -> Any:
    """What a claim's text says, built from the proof's terms."""
    offsets = [sympy.Symbol(f"x{i}") - _exact(Fraction(repr(c))) for i, c in enumerate(centre)]
    products = (_exact(Fraction(repr(value))) * sympy.Mul(*(offsets[i] for i in own)) for own, value in terms)
    return sympy.Add(*products)


def _layer(layer: Layer, nodes: Sequence[Any], values: Floats) -> list[Any]:
    """A layer's nodes in terms of the earlier `nodes`, in the pieces that their `values` choose."""
    if isinstance(layer, Formula):
        return [to_sympy(layer, nodes)]
    if isinstance(layer, Product):
        return [sympy.Mul(*(nodes[node] for node in group)) for group in layer.groups]
    if isinstance(layer, Affine):
        maps = zip(layer.sources, layer.scale, layer.bias, strict=True)
        return [_exact(scale) * nodes[node] + _exact(bias) for node, scale, bias in maps]
    if isinstance(layer, Standardise):
        maps = zip(layer.sources, layer.mean, layer.std, strict=True)
        return [(nodes[node] - _exact(mean)) / _exact(std) for node, mean, std in maps]
    parts = [[_exact(bias)] for bias in (np.zeros(layer.width) if layer.bias is None else layer.bias)]
    for term in layer.terms:
        for row, target in enumerate(term.targets):
            parts[target].append(_term(term, row, nodes[term.source], values[term.source]))
    return [sympy.Add(*own) for own in parts]


def exact_expressions(model: Model, point: Floats) -> tuple[Any, ...]:
    """The outputs in x0, x1, ..., nested and unexpanded, wherever the pieces are those at the point."""
    nodes, values = list(sympy.symbols(f"x:{model.inputs}")), model.values(point[None])[:, 0]
    for layer in model.layers:
        nodes += _layer(layer, nodes, values)
    return tuple(nodes[node] for node in model.outputs)
