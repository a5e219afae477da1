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
from polyverify.model import Chebyshev, Formula, Function, Model, Piecewise, Product, Radial, Sum, Term
from polyverify.model.rational import exact_piece
from polyverify.model.symbolic import FUNCTIONS, to_sympy
from polyverify.partitioning.printed_edges import stated_edges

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
    """A float or a fraction as SymPy's rational of exactly that value."""
    return sympy.Rational(*Fraction(value).as_integer_ratio())


def _powers(coefficients: Sequence[float | Fraction], offset: Any) -> Any:
    """The polynomial with these coefficients of the ascending powers of `offset`."""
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
            functions = [FUNCTIONS["gaussian"]((x - _exact(c)) / _exact(basis.width)) for c in basis.knots]
        else:
            assert isinstance(basis, Chebyshev)
            functions = [sympy.chebyshevt(k, x) for k in range(basis.size)]
        value = sympy.Add(*(_exact(weight) * f for weight, f in zip(weights, functions, strict=True)))
    return sympy.Mul(*(_exact(factor[row]) for factor in term.factors)) * value


def exact_edges(model: Model, layout: PieceLayout) -> Iterator[EdgeRegions]:
    """Each edge's exact pieces: on the box for edges from inputs, and on the whole line for those from hidden
    nodes.
    """
    for fan in fans_of(model, layout.network):
        base, a, b = model.views[fan.exact.source]
        lo, hi = -np.inf, np.inf
        if base < model.inputs:
            lo, hi = sorted(float(a * end[base] + b) for end in (layout.box.lo, layout.box.hi))
        for target, knots in fan.exact.knots(lo, hi).items():
            terms = [part for term in fan.terms for part in live_part(term, [target])]
            intervals = tuple(pairwise([lo, *knots, hi]))
            pieces = (sympy.Add(*(_term(term, 0, X, start) for term in terms)) for start, _ in intervals)
            yield EdgeRegions(fan.exact.source, fan.exact.first + target, intervals, tuple(pieces))


def polynomial_edges(entries: Sequence[EdgesEntry]) -> Iterator[EdgeRegions]:
    """Each edge among the `edges` of a claim, with its polynomial pieces and their remainder."""
    for source, target, pieces, remainder in stated_edges(entries):
        polynomials = tuple(_powers(row, X - _exact(origin)) for row, origin, _ in pieces)
        yield EdgeRegions(source, target, tuple(ends for *_, ends in pieces), polynomials, remainder)


def printed_polynomial(centre: Sequence[float], terms: Sequence[Any]) -> Any:
    """The polynomial that a claim's text states, built from the proof's terms so that no text is parsed."""
    offsets = [sympy.Symbol(f"x{i}") - _exact(Fraction(repr(c))) for i, c in enumerate(centre)]
    products = (_exact(Fraction(repr(value))) * sympy.Mul(*(offsets[i] for i in key)) for key, value in terms)
    return sympy.Add(*products)


def _sums(layer: Sum, nodes: Sequence[Any], values: Floats) -> list[Any]:
    """A layer's nodes in terms of the earlier `nodes`, in the pieces that their `values` choose."""
    parts = [[_exact(bias)] for bias in (np.zeros(layer.width) if layer.bias is None else layer.bias)]
    for term in layer.terms:
        for row, target in enumerate(term.targets):
            parts[target].append(_term(term, row, nodes[term.source], values[term.source]))
    return [sympy.Add(*addends) for addends in parts]


def exact_expressions(model: Model, layout: PieceLayout, point: Floats) -> tuple[Any, ...]:
    """The outputs in x0, x1, ..., nested and unexpanded, wherever the pieces are those at the point."""
    nodes = list(sympy.symbols(f"x:{model.inputs}"))
    values = model.values(point[None])[:, 0]
    for layer, places in model.placed():
        if isinstance(layer, Sum):
            nodes += _sums(layer, nodes, values)
        elif isinstance(layer, Formula):
            nodes.append(to_sympy(layer, nodes))
        elif isinstance(layer, Product):
            nodes += [sympy.Mul(*(nodes[node] for node in group)) for group in layer.groups]
        else:  # the checker has turned each affine map into an exact one of a node that is no such map
            views = (layout.views[node] for node in places)
            nodes += [_exact(view.a) * nodes[view.base] + _exact(view.b) for view in views]
    return tuple(nodes[node] for node in model.outputs)
