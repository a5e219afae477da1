"""Recognising a LayerNorm or an RMSNorm in the ordinary layers that spell it out (proofs/norms.md).

Nothing is taken on trust: layers that differ from the pattern in any number are no norm, and are enclosed one by one.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.network.bases import Function, Pieces
from polyverify.checker.network.edges import Term
from polyverify.checker.network.formula import Step
from polyverify.checker.network.graph import Closed, Network, Sum, View


@dataclass(frozen=True)
class Norm:
    """quotients[i] = parts[i]·inverse, where inverse = 1/√(factor·Σ parts² + eps). Both numbers are positive.

    The other fields are nodes. If the norm is `centred`, as a LayerNorm is, its parts add up to 0.
    """

    parts: tuple[int, ...]
    inverse: int
    quotients: tuple[int, ...]
    factor: Fraction
    eps: Fraction
    centred: bool

    def enclose(self, parts: Interval) -> Interval:
        """The quotients, for parts in intervals of shape (parts, n)."""
        factor, eps, count = Interval.exact(self.factor), Interval.exact(self.eps), len(self.parts)
        squares = parts**2
        least, most = (Interval(end).sum() - end for end in (squares.lo, squares.hi))
        others = Interval(np.maximum(least.lo, 0), most.hi)
        # While the other parts stay fixed, a quotient rises with its own.
        ends = Interval(np.stack([parts.lo, parts.hi]))
        at_ends = ends / (factor * (ends**2 + others) + eps).sqrt()
        limit = Interval.exact(Fraction(count - self.centred, count) / self.factor).sqrt().hi
        return Interval(-limit, limit).narrowed(Interval(at_ends.lo[0], at_ends.hi[1]))

    def pull(self, parts: Interval, by_quotient: Interval) -> Interval:
        """The slopes by the parts of a quantity whose slopes by the quotients are given.

        For quotients z, the Jacobian is inverse·(I - factor·z·zᵀ), and the second factor lengthens no vector.
        """
        factor = Interval.exact(self.factor)
        quotients = self.enclose(parts)
        longest = length(by_quotient).hi
        inverse = 1 / (factor * length(parts) ** 2 + Interval.exact(self.eps)).sqrt()
        projected = by_quotient - factor * quotients * (quotients * by_quotient).sum()
        return (inverse * projected.narrowed(Interval(-longest, longest))).or_entire()


def length(vectors: Interval) -> Interval:
    """The Euclidean length along the first axis."""
    return abs((vectors**2).sum()).sqrt()


def find_norms(network: Network) -> list[Norm]:
    """Every norm of which each part has a quotient."""
    views, products = network.base_views(), defaultdict[int, dict[int, int]](dict)
    for node, block in network.blocks.items():
        match block:
            case Closed([Step("input", _, part), Step("input", _, inverse), Step("mul", (0, 1))]):
                products[inverse][part] = node
    norms = []
    for inverse, quotients in products.items():
        match network.blocks.get(inverse):
            case Closed([Step("input", _, shifted), Step("call", (0,), "1/sqrt(x)")]):
                view = views[shifted]
            case _:
                continue
        squares = network.blocks.get(view.base)
        if not isinstance(squares, Sum) or len(squares.terms) != len(quotients) or min(view.a, view.b) <= 0:
            continue
        parts = tuple(term.source for term in squares.terms)
        if is_sum_of_squares(squares) and set(parts) == quotients.keys():
            in_order = tuple(quotients[part] for part in parts)
            norms.append(Norm(parts, inverse, in_order, view.a, view.b, _is_centred(network, parts)))
    return norms


def is_sum_of_squares(layer: Sum) -> bool:
    """Whether the layer's only node is the sum of the squares of its terms' sources."""
    squares = (
        term.basis == Function("x^2", 1.0, 0.0) and _is_unscaled(term) and (term.coefficients == 1).all()
        for term in layer.terms
    )
    return layer.bias.tolist() == [0.0] and all(squares)


def _is_unscaled(term: Term) -> bool:
    """Whether a term's edges are just its coefficients times its basis, at the source itself."""
    return term.a == 1 and term.b == 0 and bool((term.factors == 1).all() and (term.divisors == 1).all())


def _is_centred(network: Network, parts: Sequence[int]) -> bool:
    """Whether the parts are one layer, and add up to Σ weight·node - n·mean, where n·mean is that same sum."""
    weights = _total_weights(network, parts)
    if not weights:
        return False
    mean = max(weights)
    view, count = network.blocks.get(mean), -weights.pop(mean)
    if not (isinstance(view, View) and view.a * count == 1 and view.b == 0):
        return False
    return _total_weights(network, [view.base]) == weights


def _total_weights(network: Network, nodes: Sequence[int]) -> dict[int, Fraction] | None:
    """If the nodes are a whole layer whose edges are multiples of their sources: the weights in their sum."""
    layer = network.blocks.get(nodes[0])
    if not isinstance(layer, Sum) or layer.bias.any():
        return None
    if list(nodes) != list(range(nodes[0], nodes[0] + len(layer.bias))):
        return None
    weights = defaultdict[int, Fraction](Fraction)
    for term in layer.terms:
        if term.basis != Pieces(1, (), 0.0) or not _is_unscaled(term) or term.coefficients[:, 0].any():
            return None
        weights[term.source] += sum(map(Fraction, term.coefficients[:, 1].tolist()))
    return dict(weights)
