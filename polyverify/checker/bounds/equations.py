"""Any program as a separable system: each variable is a sum of functions of one earlier variable each.

This is the form that the Lagrangian rule needs (proofs/lagrangian.md). A layer of edges has it already.
Formulas are taken apart step by step. One kind of term has two variables: a variable v may have a *partner* d,
and then feeds terms g'(v)·d, or g(v) - g(v - d). They express products, slopes and differences of linked nodes.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import reduce
from operator import add
from typing import TypeVar

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.bounds.program import FormulaGap, FormulaNode, NormNodes, Program, SumGaps, SumNodes
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.bases import Function
from polyverify.checker.network.edges import Term
from polyverify.checker.network.formula import Arithmetic, Step, trace
from polyverify.checker.network.graph import View

_ZERO, _ONE = Interval(0.0), Interval(1.0)
_MOST_BITS = 512  # of a view's exact numbers
_PLAY = Interval(-1 / 128, 1 / 128)  # tuned: of an invariant, since the search scales its steps by widths


@dataclass(eq=False)
class Variable:
    """Its equation is variable = constant + Σ linear[v]·v + the edges of other variables that target it.

    A variable without a `constant` is free within `bounds`, as an input is. `paired` edges are those of the
    terms with the `partner`. They are differences if v - d is known to lie in `before`, and otherwise slopes.
    A copy equals its `original` and shares that variable's interval.
    """

    bounds: Interval
    constant: Interval | None = None
    linear: dict[int, float] = field(default_factory=dict)
    sources: set[int] = field(default_factory=set)  # the variables whose edges target it
    edges: list[Term] = field(default_factory=list)
    paired: list[Term] = field(default_factory=list)
    partner: int | None = None
    before: Interval | None = None
    original: int | None = None
    focus: Sequence[float] = ()  # where its table should have finer cells


@dataclass(frozen=True)
class _Atom:
    """A named function of a view, or a view's base itself. `bounds` encloses its values."""

    view: View
    bounds: Interval = field(compare=False)
    function: str | None = None
    paired: bool = False


@dataclass(frozen=True)
class Expression:
    """A quantity that lies in constant + Σ weight·atom, and in `bounds`. It may be known to equal a `view`."""

    system: "Equations"
    bounds: Interval
    constant: Interval
    weights: Mapping[_Atom, Interval] = field(default_factory=dict)
    view: View | None = None

    def __neg__(self) -> "Expression":
        return self.scaled(-_ONE)

    def __add__(self, other: "Expression") -> "Expression":
        weights = dict(self.weights)
        for atom, weight in other.weights.items():
            weights[atom] = weights[atom] + weight if atom in weights else weight
        return Expression(self.system, self.bounds + other.bounds, self.constant + other.constant, weights)

    def scaled(self, factor: Interval) -> "Expression":
        """The quantity times any number of `factor`."""
        weights = {atom: weight * factor for atom, weight in self.weights.items()}
        return Expression(self.system, self.bounds * factor, self.constant * factor, weights)

    def __mul__(self, other: "Expression") -> "Expression":
        if not (self.weights and other.weights):
            return other.scaled(self.constant) if other.weights else self.scaled(other.constant)
        # With p = a·v + b and q = c·d + e: p·q = (c / 2a)·(p²)'·d + e·p.
        p, q = self.system.separate(self), self.system.separate(other)
        term = self.system.paired_term("x^2", p, q.base, None)
        product = term.scaled(Interval.exact(q.a / (2 * p.a))) + self.scaled(Interval.exact(q.b))
        return replace(product, bounds=self.bounds * other.bounds)

    def apply(self, function: str | int) -> "Expression":
        """A named function, or a whole power, of the quantity. It becomes an edge of one variable."""
        if isinstance(function, int):
            return _power(self, function)
        bounds = taylor(function, self.bounds, 0)[0]
        if not self.weights:
            return self.system.constant(bounds)
        atom = _Atom(self.view or self.system.separate(self), bounds, function)
        return Expression(self.system, bounds, _ZERO, {atom: _ONE})

    def within(self, bounds: Interval) -> "Expression":
        """The same quantity, with other bounds that are known to hold."""
        return replace(self, bounds=bounds.narrowed(self.bounds))

    def number(self, value: Interval) -> "Expression":
        """A constant in the same system of equations."""
        return self.system.constant(value)


@dataclass(frozen=True)
class Moving:
    """A quantity with its `change`: a slope, or if `before` encloses value - change, a difference."""

    value: Expression
    change: Expression
    before: Interval | None

    def __neg__(self) -> "Moving":
        return Moving(-self.value, -self.change, None if self.before is None else -self.before)

    def __add__(self, other: "Moving") -> "Moving":
        before = None if self.before is None or other.before is None else self.before + other.before
        return Moving(self.value + other.value, self.change + other.change, before)

    def __mul__(self, other: "Moving") -> "Moving":
        """p'q' - pq = p'·(q' - q) + (p' - p)·q, and for slopes the product rule."""
        factor, before = other.value, None
        if self.before is not None and other.before is not None:
            factor, before = (other.value + -other.change).within(other.before), self.before * other.before
        return Moving(self.value * other.value, self.value * other.change + self.change * factor, before)

    def apply(self, function: str | int) -> "Moving":
        """A named function, or a whole power. Its change is a paired term of the value and its change."""
        if isinstance(function, int):
            return _power(self, function)
        if not self.change.weights and self.change.constant.magnitude == 0:
            value = self.value.apply(function)
            return Moving(value, self.change, None if self.before is None else value.bounds)
        system = self.value.system
        source, partner = system.define(self.value), system.define(self.change)
        change = system.paired_term(function, View(source), partner, self.before)
        before = None if self.before is None else taylor(function, self.before, 0)[0]
        return Moving(system.view(View(source)).apply(function), change, before)

    def within(self, bounds: Interval) -> "Moving":
        """The same quantity, with other bounds that are known to hold for its value."""
        return replace(self, value=self.value.within(bounds))

    def number(self, value: Interval) -> "Moving":
        """A constant in the same system of equations, whose change is 0."""
        return Moving(
            self.value.number(value), self.value.number(_ZERO), None if self.before is None else value
        )

    @property
    def bounds(self) -> Interval:
        """The bounds of the value."""
        return self.value.bounds


_Traced = TypeVar("_Traced", Expression, Moving)


def _power(x: _Traced, exponent: int) -> _Traced:
    """A whole power, from products and the powers up to the fifth, which have tables."""
    if exponent < 0:
        return _power(x.apply("1/x"), -exponent)
    if exponent < 2:
        return x if exponent else x.number(_ONE)
    if exponent <= 5:
        return x.apply(f"x^{exponent}")
    return _power(x.apply("x^2"), exponent // 2) * _power(x, exponent % 2)


def _conjoin(f: _Traced, g: _Traced, alpha: Fraction) -> _Traced:
    """(f + g - √((f - αg)² + (1 - α²)g²)) / (1 + α)."""
    lean = f + g * g.number(Interval.exact(-alpha))
    if alpha == 1:
        root = lean.apply("abs")
    else:
        root = (lean.apply(2) + g.apply(2) * g.number(Interval.exact(1 - alpha**2))).apply("sqrt")
    value = (f + g + -root) * g.number(Interval.exact(1 / (1 + alpha)))
    return value.within(conjunction(f.bounds, g.bounds, alpha))


def _arithmetic(example: _Traced) -> Arithmetic[_Traced]:
    """The rules by which `trace` takes a formula apart into quantities like the example."""
    return Arithmetic(example.number, lambda function, x: x.apply(function), _conjoin)


def _as_view(step: Step, x: Sequence[View]) -> View | None:
    """The step as a·node + b, given its operands in that form. A constant has a = 0."""
    match step.operation:
        case "input":
            view: View = step.parameter
            return view
        case "const":
            return View(0, Fraction(0), step.parameter)
        case "neg":
            return View(x[0].base, -x[0].a, -x[0].b)
        case "add" | "sub" if x[0].base == x[1].base or not (x[0].a and x[1].a):
            sign = 1 if step.operation == "add" else -1
            return View(x[0].base if x[0].a else x[1].base, x[0].a + sign * x[1].a, x[0].b + sign * x[1].b)
        case "mul" if not (x[0].a and x[1].a):
            return x[0].then(x[1].b, Fraction(0)) if x[0].a else x[1].then(x[0].b, Fraction(0))
        case "div" if x[1].b and not x[1].a:
            return x[0].then(1 / x[1].b, Fraction(0))
    return None


def _with_views(steps: Sequence[Step]) -> list[Step]:
    """Read each step that is affine in one node as a view, so that a function of it is an edge of that node.

    Otherwise it would be a function of a new variable, and the relaxation could mix the node's values unseen.
    """
    views: dict[int, View] = {}
    for place, step in enumerate(steps):
        if views.keys() >= set(step.operands) and (view := _as_view(step, [views[i] for i in step.operands])):
            sizes = (part.bit_length() for own in (view.a, view.b) for part in own.as_integer_ratio())
            if max(sizes) <= _MOST_BITS:
                views[place] = view
    return [Step("input", (), views[place]) if place in views else step for place, step in enumerate(steps)]


class Equations:
    """A program's nodes keep their numbers as variables, and further variables are numbered after them.

    `changes` maps a node to the variable for its gap to its linked node or, if `slope_input` is given, for its
    derivative by that input. Nothing depends on the `invariants`: they are sums that are known to be constant.
    """

    def __init__(self, program: Program, slope_input: int | None = None) -> None:
        self.program, self.slope_input = program, slope_input
        self.variables = {node: Variable(value.bounds[0]) for node, value in program.root.values.items()}
        self._next = max(self.variables) + 1
        self.changes: dict[int, int] = {}
        self.invariants: list[int] = []
        if slope_input is not None:
            self.changes[slope_input] = self._add(Variable(_ONE))
        for operation in program.operations:
            match operation:
                case SumNodes():
                    self._sum(operation)
                case FormulaNode():
                    self._formula(operation)
                case SumGaps():
                    self._sum_gaps(operation)
                case FormulaGap():
                    self._formula_gap(operation)
                case NormNodes():
                    self._norm(operation)

    def quantity(self, quantity: Quantity) -> Expression:
        """What an inequality bounds, as a sum over the variables."""
        if quantity.slope_input is not None:
            return reduce(add, (self._sloping(view).change for view in quantity.nodes))
        differences = [self._linked(*pair).change for pair in quantity.differences]
        return reduce(add, [*map(self.view, quantity.nodes), *differences])

    def constant(self, value: Interval) -> Expression:
        """A number that lies in `value`."""
        return Expression(self, value, value)

    def view(self, view: View) -> Expression:
        """a·variable + b."""
        scale, shift = Interval.exact(view.a), Interval.exact(view.b)
        bounds = self.variables[view.base].bounds
        if not view.a:
            return self.constant(shift)
        return Expression(self, bounds * scale + shift, shift, {_Atom(View(view.base), bounds): scale}, view)

    def define(self, expression: Expression, number: int | None = None) -> int:
        """Make the expression the equation of a variable: the one with this number, or a new one."""
        number = self._add(Variable(expression.bounds)) if number is None else number
        variable, constant = self.variables[number], expression.constant
        for atom, exact in expression.weights.items():
            weight = exact.ball()[0]
            constant = constant + (exact - weight) * atom.bounds
            if atom.function is None:
                variable.linear[atom.view.base] = float(weight)
            else:
                one, basis = np.ones((1, 1)), Function(atom.function, 1.0, 0.0)
                term = Term(
                    0, np.zeros(1, np.int64), basis, weight * one, one[:0], one[0], atom.view.a, atom.view.b
                )
                self._feed(atom.view.base, [term], np.array([number]), atom.paired)
        variable.constant = constant
        return number

    def separate(self, expression: Expression) -> View:
        """The expression as a view of a new variable, which is therefore free to take a partner or be one."""
        if (view := expression.view) is None:
            return View(self.define(expression))
        copy = Variable(self.variables[view.base].bounds, _ZERO, {view.base: 1.0}, original=view.base)
        return replace(view, base=self._add(copy))

    def paired_term(self, function: str, view: View, partner: int, before: Interval | None) -> Expression:
        """For g = function(view): g'(v)·d, or g(v) - g(v - d). `before` is given only for a plain variable."""
        variable, argument = self.variables[view.base], self.view(view).bounds
        variable.partner, variable.before = partner, before
        slopes = taylor(function, argument if before is None else argument.hull(before), 1)[1].or_entire()
        bounds = slopes * Interval.exact(view.a) * self.variables[partner].bounds
        if before is not None:
            bounds = bounds.narrowed(taylor(function, argument, 0)[0] - taylor(function, before, 0)[0])
        return Expression(self, bounds, _ZERO, {_Atom(view, bounds, function, paired=True): _ONE})

    def _add(self, variable: Variable) -> int:
        """Take in a new variable, and give its number."""
        self.variables[self._next] = variable
        self._next += 1
        return self._next - 1

    def _feed(self, source: int, terms: Sequence[Term], numbers: Ints, paired: bool = False) -> None:
        """Add edges from a source. An edge with the target j goes to the variable numbers[j]."""
        moved = [replace(term, targets=numbers[term.targets]) for term in terms]
        (self.variables[source].paired if paired else self.variables[source].edges).extend(moved)
        for target in {target for term in moved for target in term.targets.tolist()}:
            self.variables[target].sources.add(source)

    def _sum(self, layer: SumNodes) -> None:
        """The equations of a layer of edges and, where slopes are wanted, those of its nodes' slopes."""
        nodes = layer.first + np.arange(len(layer.bias.lo))
        for row, node in enumerate(nodes.tolist()):
            self.variables[node].constant = layer.bias[row]
        for fan in layer.fans:
            self._feed(fan.source, fan.table.terms, nodes)
            self.variables[fan.source].focus = fan.table.partition.marks[1:-1]
        if self.slope_input is None or not (
            fans := [fan for fan in layer.fans if fan.source in self.changes]
        ):
            return
        slopes: dict[int, Interval] = defaultdict(lambda: _ZERO)
        for fan in fans:
            source = self.variables[fan.source]
            source.partner = self.changes[fan.source]
            shares = fan.table.slopes(source.bounds[None])[:, 0]
            for row, target in enumerate(fan.table.targets.tolist()):
                slopes[target] += shares[row] * self.variables[source.partner].bounds
        numbers = np.array([self._add(Variable(slopes[row], _ZERO)) for row in range(len(nodes))])
        self.changes.update(zip(nodes.tolist(), numbers.tolist(), strict=True))
        for fan in fans:
            self._feed(fan.source, fan.table.terms, numbers, paired=True)

    def _sum_gaps(self, layer: SumGaps) -> None:
        """The equations of a linked layer's gaps: the edges' own changes, and the drift of their sources."""
        for row, node in enumerate(layer.nodes.tolist()):
            self._link(node, self.constant(layer.bias[row]))
        numbers = np.array([self.changes[node] for node in layer.nodes.tolist()])
        for fan in layer.fans:
            self._feed(fan.source, fan.table.terms, numbers)
        for drift in layer.drifts:
            source = self.variables[drift.source]
            source.partner, source.before = self.changes[drift.source], self.variables[drift.partner].bounds
            self._feed(drift.source, drift.table.terms, numbers, paired=True)

    def _formula(self, formula: FormulaNode) -> None:
        """The equation of a formula's node and, where slopes are wanted, that of its slope."""
        zero = self.constant(_ZERO)
        self.define(trace(_with_views(formula.steps), self.view, _arithmetic(zero))[-1], formula.node)
        if self.slope_input is not None:
            moving = trace(formula.steps, self._sloping, _arithmetic(Moving(zero, zero, None)))[-1]
            self.changes[formula.node] = self.define(moving.change)

    def _formula_gap(self, formula: FormulaGap) -> None:
        """The equation of the gap between two linked formulas."""
        zero = self.constant(_ZERO)
        moving = trace(
            formula.steps, lambda views: self._linked(*views), _arithmetic(Moving(zero, zero, _ZERO))
        )
        self._link(formula.node, moving[-1].change)

    def _norm(self, nodes: NormNodes) -> None:
        """factor·Σ quotients² + eps·inverse² = 1, and a centred norm has Σ quotients = 0 (proofs/norms.md)."""
        norm, quotients = nodes.norm, [self.view(View(node)) for node in nodes.quotients]
        squares = reduce(add, (quotient.apply(2) for quotient in quotients)).scaled(
            Interval.exact(norm.factor)
        )
        rest = self.view(View(nodes.inverse)).apply(2).scaled(Interval.exact(norm.eps))
        self.invariants.append(self.define(replace(squares + rest, bounds=_ONE + _PLAY)))
        if norm.centred:
            self.invariants.append(self.define(replace(reduce(add, quotients), bounds=_PLAY)))

    def _link(self, node: int, gap: Expression) -> None:
        """Make `gap` the equation of a new variable, which holds a node less its partner."""
        self.changes[node] = self.define(replace(gap, bounds=self.program.root.gaps[node].bounds[0]))

    def _sloping(self, view: View) -> Moving:
        """A view with its slope, which is 0 if the node does not depend on the input."""
        if view.base not in self.changes:
            return Moving(self.view(view), self.constant(_ZERO), None)
        return Moving(self.view(view), self.view(View(self.changes[view.base], view.a)), None)

    def _linked(self, first: View, second: View) -> Moving:
        """second - first = a·(second's base - first's base) + (a' - a)·(second's base) + b' - b."""
        change = self.view(View(second.base, second.a - first.a, second.b - first.b))
        if second.base in self.changes and self.program.root.partners[second.base] == first.base:
            gap = self.view(View(self.changes[second.base], first.a))
            change = gap if (first.a, first.b) == (second.a, second.b) else gap + change
        elif second.base != first.base:
            change = self.view(second) + -self.view(first)
        return Moving(self.view(second), change, self.view(first).bounds)
