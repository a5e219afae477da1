"""Sums of piecewise quadratics in one input each, whose extremes and slopes can be found in exact arithmetic."""

import ast
import operator
from fractions import Fraction
from itertools import pairwise

import numpy as np

from polyverify import Model
from polyverify.model import Pieces, Sum, Term


def parabolas(offset, height, bend=1.0, pieces=8):
    """A model of the inputs t near `offset` and u, whose output lies near `height`."""
    knots = tuple(offset + k / pieces for k in range(1, pieces))
    starts = np.array([*knots[:1], *knots] or [offset]) - offset - 0.3125
    rows = bend * np.column_stack([starts**2, 2 * starts, np.ones(pieces)])
    terms = (
        Term(0, (0,), Pieces(2, knots, 0.0 if knots else offset), rows.reshape(1, -1)),
        Term(1, (0,), Pieces(1), np.array([[0, 0.3]])),
    )
    box = np.array([[offset, offset + 0.9], [0.1, 0.7]])
    return Model(2, (Sum(1, terms, np.array([height])),), (2,), box, input_names=("t", "u"))


class Exact:
    """The first model minus any second one, on a box of decimals."""

    def __init__(self, box, model, minus=None):
        self.box, self.bias, self.terms = [tuple(map(Fraction, side)) for side in box], Fraction(0), []
        for sign, own in ((1, model), (-1, minus)):
            for layer in own.layers if own else ():
                self.bias += sign * Fraction(0 if layer.bias is None else layer.bias[0])
                self.terms += [(sign, term) for term in layer.terms]

    def powers(self, side, x):
        """The coefficients of 1, x and x² in the piece that holds x."""
        total = np.array([Fraction(0)] * 3)
        for sign, term in self.terms:
            if term.source == side:
                knots = term.basis.knots
                piece = sum(knot <= x for knot in knots)
                at = Fraction(knots[max(piece - 1, 0)] if knots else term.basis.origin)
                a, b, c = [*map(Fraction, term.coefficients.reshape(len(knots) + 1, -1)[piece]), 0, 0][:3]
                total += sign * np.array([a - b * at + c * at**2, b - 2 * c * at, c])
        return total

    def edge(self, side, x):
        return self.powers(side, x) @ [1, x, x * x]

    def __call__(self, point):
        assert all(lo <= x <= hi for x, (lo, hi) in zip(point, self.box, strict=True)), "outside the box"
        return self.bias + sum(self.edge(side, x) for side, x in enumerate(point))

    def _candidates(self, side):
        """Each piece's coefficients with its ends, and with its vertex if that lies between them."""
        lo, hi = self.box[side]
        knots = {Fraction(k) for _, term in self.terms if term.source == side for k in term.basis.knots}
        for start, end in pairwise([lo, *sorted(k for k in knots if lo < k <= hi), hi]):
            a, b, c = self.powers(side, start)
            vertex = [-b / (2 * c)] if c and start < -b / (2 * c) < end else []
            yield from ((a, b, c, x) for x in (start, end, *vertex))

    def extremes(self):
        values = [[a + b * x + c * x * x for a, b, c, x in self._candidates(side)] for side in (0, 1)]
        return self.bias + sum(map(min, values)), self.bias + sum(map(max, values))

    def slopes(self, side):
        slopes = [b + 2 * c * x for _, b, c, x in self._candidates(side)]
        return min(slopes), max(slopes)


_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow}


def meets(text, **point):
    """Whether a point meets a printed condition on polynomials, with each number read as the decimal that it is."""

    def value(node):
        match node:
            case ast.BoolOp(op, values):
                return (all if isinstance(op, ast.And) else any)(map(value, values))
            case ast.Compare(left, signs, others):
                assert all(isinstance(sign, ast.LtE) for sign in signs)
                return all(a <= b for a, b in pairwise(map(value, [left, *others])))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(ast.USub(), operand):
                return -value(operand)
            case ast.Name(name):
                return point[name]
        return Fraction(text[node.col_offset : node.end_col_offset])

    return value(ast.parse(text, mode="eval").body)
