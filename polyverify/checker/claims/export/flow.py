"""A flow: a network as the list of operations that code performs, each with its exact meaning (proofs/code.md)."""

import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.network.bases import Function
from polyverify.checker.network.edges import ONE, ZERO, Term, mapped
from polyverify.checker.network.formula import Arithmetic, trace
from polyverify.checker.network.graph import Closed, Network, Sum
from polyverify.checker.network.strict_json import Json, require

_PIECEWISE_POLYNOMIAL = ("x", "x^2", "x^3", "x^4", "x^5", "abs", "relu")
_TABULATED = re.compile(r"exp|log|(arc)?(sin|cos|tanh?)|gaussian|sigmoid|silu|gelu|softplus|sech2")
_POWER = re.compile(r"(1/)?x(\^\d)?")


@dataclass(frozen=True, eq=False)
class Value:
    """The result of one operation; docs/certificates/export.md lists them.

    `meaning` is what the operation needs besides its operands: an input's or a row's number, the ends of a
    constant, or the exact edges of a sum, whose terms name their sources by operand.
    """

    operation: str
    operands: tuple["Value", ...]
    meaning: Any = None

    def fans(self) -> list[list[Term]]:
        """The terms of a sum, grouped by the operand that they leave."""
        terms: list[list[Term]] = [[] for _ in self.operands]
        for term in self.meaning.terms:
            terms[term.source].append(term)
        return terms


@dataclass(frozen=True)
class Meet:
    """The parts of the R-conjunction f ∧ g, which code computes as `linear` + 2g * (f / `divisor`).

    `linear` is a multiple of `below`, which is min(f + g, 0).
    """

    alpha: Fraction
    f: Value
    g: Value
    below: Value
    linear: Value
    divisor: Value


@dataclass(frozen=True)
class Flow:
    """The operations that code in one `precision` performs for a network.

    `values` are in order of evaluation. `nodes` maps the inputs, the rows of layers and the pins to the
    network's nodes.
    """

    values: Sequence[Value]
    outputs: Sequence[Value]
    nodes: dict[Value, int]
    precision: Precision

    @property
    def sums(self) -> list[Value]:
        """The values that add up edges: the network's layers, and each function that needs a table."""
        return [value for value in self.values if value.operation == "sum"]

    @cached_property
    def places(self) -> dict[Value, int]:
        """The number of each value's step."""
        return {value: place for place, value in enumerate(self.values)}

    @cached_property
    def sources(self) -> list[Value]:
        """The values that edges leave."""
        return list(dict.fromkeys(source for total in self.sums for source in total.operands))

    def outline(self) -> Json:
        """The flow as a certificate's program, with `None` for each number or table that is left to choose."""
        steps = []
        for value in self.values:
            operation = "copy" if value.operation in ("meet", "pin") else value.operation
            index = value.meaning if operation in ("input", "row") else None
            steps.append([operation, [self.places[operand] for operand in value.operands], index])
        return {"steps": steps, "outputs": [self.places[value] for value in self.outputs]}

    def enclose(self, node: Callable[[Value], Interval]) -> dict[Value, Interval]:
        """The exact range of every value but a sum, given those of `nodes`."""
        ranges: dict[Value, Interval] = {}
        for value in self.values:
            if value.operation != "sum":
                ranges[value] = node(value) if value in self.nodes else exact_range(value, ranges)
        return ranges


def exact_range(value: Value, ranges: dict[Value, Interval]) -> Interval:
    """The range of a value in exact arithmetic, from the ranges of its operands."""
    if value.operation == "row":  # of a single function
        (source,), (term,) = value.operands[0].operands, value.operands[0].meaning.terms
        return taylor(term.basis.name, mapped(ranges[source], term.a, term.b), 0)[0]
    x = [ranges[operand] for operand in value.operands]
    match value.operation:
        case "const":
            return Interval(*value.meaning)
        case "neg":
            return -x[0]
        case "add":
            return x[0] + x[1]
        case "mul":
            return x[0] ** 2 if value.meaning == "square" else x[0] * x[1]
        case "min":
            return x[0].minimum(x[1])
        case "hypot":
            return (x[0] ** 2 + x[1] ** 2).sqrt()
        case "meet":
            return conjunction(ranges[value.meaning.f], ranges[value.meaning.g], value.meaning.alpha)
        case "copy":
            return x[0]
    name = {"inverse": "1/x", "side": "sgn"}.get(value.operation, value.operation)
    return taylor(name, x[0], 0)[0]


@dataclass(frozen=True, eq=False)
class _Operand:
    """A value with arithmetic operators, so that a formula can be traced on it.

    If it is made of constraints, `tree` computes its sign from theirs by `min` and `neg`, which do not round.
    """

    translator: "Translator"
    value: Value
    tree: Value | None = None

    @property
    def side(self) -> Value:
        """The value that is this one's sign, or 0 where rounding leaves that in doubt."""
        return self.tree or self.translator.make("side", self.value)

    def then(self, operation: str, *others: "_Operand", meaning: Hashable = None) -> "_Operand":
        """The result of an operation whose first operand is this one."""
        values = (operand.value for operand in (self, *others))
        return _Operand(self.translator, self.translator.make(operation, *values, meaning=meaning))

    def __neg__(self) -> "_Operand":
        return replace(self.then("neg"), tree=self.translator.make("neg", self.side))

    def __add__(self, other: "_Operand") -> "_Operand":
        return self.then("add", other)

    def __mul__(self, other: "_Operand") -> "_Operand":
        return self.then("mul", other)


class Translator:
    """Makes flows from networks. The same formula of the inputs becomes the same value in all of them.

    The functions named in `unscaled` get their argument a*x + b from steps, so that one table can serve every a
    and b.
    """

    def __init__(self, precision: Precision, unscaled: Collection[str] = ()) -> None:
        self._precision, self._unscaled = precision, unscaled
        self._values: dict[Hashable, Value] = {}

    def make(self, operation: str, *operands: Value, meaning: Hashable = None) -> Value:
        """The value of an operation, which is made only once."""
        return self._values.setdefault((operation, operands, meaning), Value(operation, operands, meaning))

    def flow(self, network: Network, pins: Collection[int] = (), whole: bool = False) -> Flow:
        """The network's operations, with affine layers folded into their readers and a "pin" after each of `pins`.

        A `whole` flow is never printed. It keeps the base of a zeroth power and the source of a zero edge as
        idle operands, since they must have values too.
        """
        views = network.base_views()
        bases = {node: _Operand(self, self.make("input", meaning=node)) for node in range(network.inputs)}
        nodes = {operand.value: node for node, operand in bases.items()}

        def apply(function: str | int, x: _Operand) -> _Operand:
            idle = whole and function == 0
            return x.then("const", meaning=(1.0, 1.0)) if idle else self._apply(function, x)

        def read(node: int) -> _Operand:
            return self._mapped(bases[views[node].base], views[node].a, views[node].b)

        arithmetic = Arithmetic[_Operand](self._constant, apply, self._conjoin)
        for first, block in network.blocks.items():
            made = []  # an affine layer makes no value
            if isinstance(block, Closed):
                made = [trace(block.steps, read, arithmetic)[-1]]
            elif isinstance(block, Sum):
                edges = []
                for term in block.terms:
                    view = views[term.source].then(term.a, term.b)
                    edges.append(self._edges(replace(term, a=view.a, b=view.b), bases[view.base]))
                unread: dict[int, list[Value]] = {}
                for source, rows in block.idle if whole else ():
                    for row in rows.tolist():
                        unread.setdefault(row, []).append(bases[views[source].base].value)
                made = self._sum(edges, block, unread)
                nodes.update((row.value, node) for node, row in enumerate(made, first))
            for node, operand in enumerate(made, first):
                bases[node] = operand.then("pin", meaning=(network, node)) if node in pins else operand
                if node in pins:
                    nodes[bases[node].value] = node
        outputs = [read(node).value for node in network.outputs]
        needed = set(outputs)
        for value in reversed(self._values.values()):
            if value in needed:
                needed.update(value.operands)
        values = [value for value in self._values.values() if value in needed]
        return Flow(values, outputs, nodes, self._precision)

    def _sum(
        self, edges: Sequence[tuple[Term, Value]], layer: Sum, unread: Mapping[int, Sequence[Value]]
    ) -> list[_Operand]:
        """A layer's nodes, as rows of one sum of (term, source) pairs. `unread` has the idle operands of each row."""
        sources = {source: place for place, source in enumerate(dict.fromkeys(source for _, source in edges))}
        terms = tuple(replace(term, source=sources[source]) for term, source in edges)
        total = self.make("sum", *sources, meaning=Sum(terms, layer.bias))
        rows = (self.make("row", total, *unread.get(row, ()), meaning=row) for row in range(len(layer.bias)))
        return [_Operand(self, row) for row in rows]

    def _edges(self, term: Term, source: _Operand) -> tuple[Term, Value]:
        """A term with the value that it leaves. A named function is computed once, and its edges are then linear
        in it.
        """
        if not isinstance(term.basis, Function) or term.basis.name in _PIECEWISE_POLYNOMIAL:
            return term, source.value
        value = self._apply(term.basis.name, source, term.a, term.b).value
        return replace(term, basis=Function("x", 1.0, 0.0), a=ONE, b=ZERO), value

    def _constant(self, value: Interval) -> _Operand:
        """A constant that is known to lie in this interval. The certificate chooses its float."""
        return _Operand(self, self.make("const", meaning=(float(value.lo), float(value.hi))))

    def _mapped(self, x: _Operand, a: Fraction, b: Fraction) -> _Operand:
        """a*x + b, without a step that would change nothing."""
        scaled = x if a == 1 else x * self._constant(Interval.exact(a))
        return scaled + self._constant(Interval.exact(b)) if b else scaled

    def _apply(self, function: str | int, x: _Operand, a: Fraction = ONE, b: Fraction = ZERO) -> _Operand:
        """A named function, or an integer power, of a*x + b.

        A transcendental function becomes a sum of one edge, which a table will stand in for.
        """
        if isinstance(function, str) and _TABULATED.fullmatch(function):
            if function in self._unscaled:
                x, a, b = self._mapped(x, a, b), ONE, ZERO
            if (key := (function, x.value, a, b)) not in self._values:
                one, target = np.ones((1, 1)), np.zeros(1, dtype=np.int64)
                term = Term(0, target, Function(function, 1.0, 0.0), one, one[:0], one[0], a, b)
                row = self._sum([(term, x.value)], Sum((), np.zeros(1)), {})[0].value
                self._values[key] = self._values.pop(("row", row.operands, 0))
            return _Operand(self, self._values[key])
        x = self._mapped(x, a, b)
        match function:
            case int():
                return self._power(x, function)
            case "step" | "sgn":
                return _Operand(self, self.make(function, x.side))
            case "abs" | "sqrt":
                return x.then(function)
            case "relu":
                return -(-x).then("min", self._constant(Interval(0.0)))
            case "x^1.5":
                return x * x.then("sqrt")
            case "1/sqrt(x)":
                return x.then("sqrt").then("inverse")
        require(bool(_POWER.fullmatch(function)), "a function has no form in code")
        exponent = int(function.partition("^")[2] or 1)
        return self._power(x, -exponent if function.startswith("1/") else exponent)

    def _power(self, x: _Operand, exponent: int) -> _Operand:
        """An integer power, by repeated squaring."""
        if exponent < 0:
            return self._power(x, -exponent).then("inverse")
        if exponent < 2:
            return x if exponent else self._constant(Interval(1.0))
        half = self._power(x, exponent // 2)
        square = half.then("mul", half, meaning="square")
        return square * x if exponent % 2 else square

    def _conjoin(self, f: _Operand, g: _Operand, alpha: Fraction) -> _Operand:
        """The R-conjunction f ∧ g, in the form that `Meet` describes."""
        tree = self.make("min", f.side, g.side)
        if alpha == 1:
            return replace(f.then("min", g), tree=tree)
        # The copies mark where the closed form starts, so that its rounding can be bounded by itself.
        f, g = f.then("copy"), g.then("copy")
        lean, rest = f, g
        if alpha:
            lean = f + self._mapped(g, -alpha, ZERO)
            rest = g * self._constant(Interval.exact(1 - alpha**2).sqrt())
        # The printed form would cancel, and lose the smaller operand when the two differ in scale.
        divisor = lean.then("hypot", rest) + (f + g).then("abs")
        divisor += self._constant(Interval(self._precision.divisor_shift))
        below = (f + g).then("min", self._constant(Interval(0.0)))
        linear = self._mapped(below, 2 / (1 + alpha), ZERO)
        stable = linear + (g + g) * (f * divisor.then("inverse"))
        parts = Meet(alpha, f.value, g.value, below.value, linear.value, divisor.value)
        return replace(stable.then("meet", meaning=parts), tree=tree)
