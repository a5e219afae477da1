"""A whole model as SymPy expressions, with constants no longer than its accuracy needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.polynomial import Polynomial

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.bases import Chebyshev, Function, Piecewise, Radial
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.names import identifiers
from polyverify.model.network import FeedForward
from polyverify.model.symbolic import FUNCTIONS, symbols, to_sympy
from polyverify.model.terms import Term

_ALL_DIGITS = 17
_DIGITS = (4, 5, 6, 8, 11, 14)  # tried in turn
_TOLERANCE = 1e-4  # of an output's span
_ROUNDING = 1e-11
_POINTS = 256
_MOST_OPERATIONS = 100_000  # of the outputs written out in full


def _times(factor: Any, expression: Any) -> Any:
    """The product, with a sum left in its brackets. SymPy would multiply it out, and so make its constants long."""
    if factor == 1 or factor == 0 or not expression.is_Add:
        return factor * expression
    return sympy.Mul(factor, expression, evaluate=False)


def _change_at(knot: float, powers: Floats, origins: Floats) -> Floats:
    """How a spline changes at a knot: the second polynomial less the first, in powers of x - knot.

    A coefficient that is only rounding becomes 0.
    """
    change = np.zeros(powers.shape[1])
    size = np.zeros(powers.shape[1])
    for sign, coefficients, origin in zip((-1, 1), powers, origins, strict=True):
        shifted = Polynomial(coefficients)(Polynomial([knot - origin, 1])).coef.astype(float)
        change[: len(shifted)] += sign * shifted
        terms = Polynomial(np.abs(coefficients))(Polynomial([abs(knot - origin), 1])).coef.astype(float)
        size[: len(terms)] += terms
    return np.where(np.abs(change) > _ROUNDING * size, change, 0)


@dataclass(frozen=True)
class _Writer:
    """Writes layers with constants of this many significant digits.

    SymPy expands a Piecewise inside a condition into every combination of pieces, so expressions that are
    to be `nested` write their splines in truncated powers.
    """

    digits: int
    nested: bool

    def number(self, value: float) -> Any:
        """The rounded value, as an integer if it is whole."""
        rounded = float(f"{value:.{self.digits}g}")
        is_whole = rounded.is_integer() and abs(rounded) < 1e15
        return sympy.Integer(int(rounded)) if is_whole else sympy.Float(repr(rounded))

    def combination(self, weights: Floats, functions: Sequence[Any]) -> Any:
        """The weighted sum of some expressions, with the weights rounded."""
        return sympy.Add(*map(_times, map(self.number, weights), functions))

    def polynomial(self, coefficients: Floats, x: Any) -> Any:
        """The polynomial in the expression x that has these ascending coefficients."""
        return self.combination(coefficients, [x**degree for degree in range(len(coefficients))])

    def pieces(self, basis: Piecewise, powers: Floats, x: Any) -> Any:
        """One spline edge at the expression x, from its `powers` of shape (pieces, degree + 1).

        In truncated powers it is the first piece plus, at each knot t, the change of polynomial in max(0, x -
        t).
        """
        origins = basis.local.origins
        if self.nested or not basis.breaks:
            parts = [self.polynomial(powers[0], x - self.number(origins[0]))]
            for piece, knot in enumerate(basis.breaks):
                jump, *bends = _change_at(knot, powers[piece : piece + 2], origins[piece : piece + 2])
                past = x - self.number(knot)
                parts.append(self.polynomial(np.r_[0, bends], sympy.Max(0, past, evaluate=False)))
                if jump:  # Heaviside would turn into a Piecewise when it is printed as code
                    step = sympy.sign(sympy.sign(past, evaluate=False) + 1, evaluate=False)
                    parts.append(self.number(jump) * step)
            return sympy.Add(*parts)
        polynomials = [
            self.polynomial(row, x - self.number(at)) for row, at in zip(powers, origins, strict=True)
        ]
        conditions = [*(x < self.number(knot) for knot in basis.breaks), True]
        return sympy.Piecewise(*zip(polynomials, conditions, strict=True), evaluate=False)

    def edges(self, term: Term, x: Any) -> list[Any]:
        """For each of the term's targets, the expression that the term adds to it when its source is x."""
        match basis := term.basis:
            case Piecewise():
                return [self.pieces(basis, powers, x) for powers in term.powers.T]
            case Function():
                functions = [FUNCTIONS[basis.name](_times(self.number(basis.a), x) + self.number(basis.b))]
            case Radial():
                scale = self.number(-(basis.width**-2))
                functions = [sympy.exp(scale * (x - self.number(knot)) ** 2) for knot in basis.knots]
            case Chebyshev():
                dummy = sympy.Dummy()
                functions = [sympy.chebyshevt_poly(n, dummy).xreplace({dummy: x}) for n in range(basis.size)]
        return [self.combination(weights, functions) for weights in term.weights]

    def layer(self, layer: Layer, nodes: Sequence[Any]) -> list[Any]:
        """The layer's nodes, given an expression for each earlier one."""
        match layer:
            case Sum():
                bias = np.zeros(layer.width) if layer.bias is None else layer.bias
                parts = [[self.number(value)] for value in bias]
                for term in layer.terms:
                    for target, edge in zip(term.targets, self.edges(term, nodes[term.source]), strict=True):
                        parts[target].append(edge)
                return [sympy.Add(*addends) for addends in parts]
            case Affine():
                maps = zip(layer.sources, layer.scale, layer.bias, strict=True)
                return [_times(self.number(a), nodes[source]) + self.number(b) for source, a, b in maps]
            case Standardise():
                maps = zip(layer.sources, layer.mean, layer.std, strict=True)
                return [_times(self.number(1 / std), nodes[at] - self.number(mean)) for at, mean, std in maps]
            case Product():
                return [sympy.Mul(*(nodes[node] for node in group)) for group in layer.groups]
        return [to_sympy(layer, nodes, self.constant)]

    def constant(self, value: float) -> Any:
        """A formula's constant: as a fraction if that is simple, such as 1/2."""
        fraction = sympy.Rational(repr(value))
        return fraction if fraction.q <= 100 else self.number(value)


def _node_symbols(model: FeedForward) -> list[Any]:
    """A symbol for each node: the inputs' names, then h0, h1, ... with enough h's to differ from all names."""
    letter = "h"
    names = [*identifiers(model.input_names), *identifiers(model.output_names, "y")]
    while any(name.removeprefix(letter).isdigit() for name in names):
        letter += "h"
    hidden = [f"{letter}{node}" for node in range(model.nodes - model.inputs)]
    return symbols(names[: model.inputs] + hidden)


def _definitions(model: FeedForward, writer: _Writer) -> dict[Any, Any]:
    """Each node after the inputs, in terms of the symbols of earlier ones."""
    nodes = _node_symbols(model)
    expressions = [expression for layer in model.layers for expression in writer.layer(layer, nodes)]
    return dict(zip(nodes[model.inputs :], expressions, strict=True))


def _is_close(model: FeedForward, writer: _Writer, x: Floats) -> bool:
    """Whether the rounded constants keep every output within the tolerance at the points where it is defined."""
    nodes = _node_symbols(model)
    values = dict(zip(nodes, x.T, strict=False))
    with np.errstate(all="ignore"):
        for node, expression in _definitions(model, writer).items():
            read = list(expression.free_symbols)
            function = sympy.lambdify(read, expression, ["scipy", "numpy"], docstring_limit=0)
            values[node] = function(*(values[symbol] for symbol in read)) + np.zeros(len(x))
    exact = model.evaluate(x)
    defined = np.isfinite(exact).all(axis=1)
    rounded = np.column_stack([values[nodes[output]] for output in model.outputs])
    errors = np.abs(rounded - exact)[defined]
    return bool(defined.any() and (errors <= _TOLERANCE * np.ptp(exact[defined], axis=0)).all())


def _shortest_digits(model: FeedForward, nested: bool) -> int:
    """The fewest digits that keep the outputs on a sample of the box. Without a box, all of them."""
    if (box := model.own_box()) is None:
        return _ALL_DIGITS
    x = np.random.default_rng(0).uniform(box[:, 0], box[:, 1], (_POINTS, model.inputs))
    return next((digits for digits in _DIGITS if _is_close(model, _Writer(digits, nested), x)), _ALL_DIGITS)


def _require_short(model: FeedForward) -> None:
    """Refuse a model that is too long as one expression, in which a node is written again wherever it is read."""
    lengths = [1] * model.inputs
    for layer in model.layers:
        if isinstance(layer, Sum):
            sums = [1] * layer.width
            for term in layer.terms:
                for target in term.targets:
                    sums[target] += term.basis.size * lengths[term.source]
            lengths += sums
        elif isinstance(layer, Affine | Standardise):
            lengths += [lengths[source] + 2 for source in layer.sources]
        elif isinstance(layer, Product):
            lengths += [sum(lengths[node] for node in group) for group in layer.groups]
        else:
            lengths.append(len(layer.steps) + sum(lengths[source] for source in layer.sources))
    if sum(lengths[output] for output in model.outputs) > _MOST_OPERATIONS:
        raise InputError(
            f"Written out in full, the model is past the limit of {_MOST_OPERATIONS} terms; "
            "pass steps=True for one equation a node, or compress it first."
        )


def as_sympy(model: FeedForward, digits: int | None, steps: bool) -> Any:
    """The model as one SymPy expression for each output or, with `steps`, one equation for each node."""
    if digits is not None and not 1 <= digits <= _ALL_DIGITS:
        raise InputError(f"The number of digits is {digits}; give one from 1 to {_ALL_DIGITS}.")
    if not steps:
        _require_short(model)
    writer = _Writer(digits or _shortest_digits(model, not steps), nested=not steps)
    nodes = _node_symbols(model)
    if steps:
        names = symbols(identifiers(model.output_names, "y"))
        outputs = zip(names, (nodes[output] for output in model.outputs), strict=True)
        pairs = [*_definitions(model, writer).items(), *outputs]
        return sympy.Tuple(*(sympy.Eq(*pair, evaluate=False) for pair in pairs))
    nodes = nodes[: model.inputs]
    for layer in model.layers:
        nodes += writer.layer(layer, nodes)
    return sympy.Tuple(*(nodes[output] for output in model.outputs))
