"""A node given by a closed form: a gate, an R-function, or the physics that a model should follow."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.functions import FUNCTIONS
from polyverify.model.rfunctions import conjunction, conjunction_slopes

Step = tuple[Any, ...]
Rules = dict[str, Callable[..., Any]]  # for each operation, a function of its operands and then its parameter
_T = TypeVar("_T")
MAX_STEPS = 20_000
MAX_EXPONENT = 1000

# How many earlier steps each operation reads. They come first; a parameter, if any, follows them.
OPERANDS = {
    **dict.fromkeys(("input", "const", "pi"), 0),
    **dict.fromkeys(("neg", "not", "pow", "call"), 1),
    **dict.fromkeys(("add", "sub", "ge", "mul", "div", "min", "max", "and", "or"), 2),
}
# The operations that Python's operators carry out, on arrays, tensors, fractions and SymPy expressions alike.
OPERATORS: Rules = {
    "neg": operator.neg,
    "not": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "ge": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
}
_FLOAT_RULES: Rules = OPERATORS | {
    "call": lambda x, name: FUNCTIONS[name][0](x),
    "min": np.minimum,
    "max": np.maximum,
    "and": conjunction,
    "or": lambda f, g, alpha: -conjunction(-f, -g, alpha),
}
# Each operation's partial derivatives by its operands.
_SLOPE_RULES: Rules = {
    **dict.fromkeys(("input", "const", "pi"), lambda *_: ()),
    **dict.fromkeys(("neg", "not"), lambda *_: (-1.0,)),
    **dict.fromkeys(("sub", "ge"), lambda *_: (1.0, -1.0)),
    "add": lambda x, y: (1.0, 1.0),
    "mul": lambda x, y: (y, x),
    "div": lambda x, y: (1 / y, -x / y**2),
    "pow": lambda x, n: (n * x ** (n - 1) if n else 0.0,),
    "call": lambda x, name: (FUNCTIONS[name][1](x),),
    "min": lambda f, g: conjunction_slopes(f, g, 1.0),
    "max": lambda f, g: conjunction_slopes(-f, -g, 1.0),
    "and": conjunction_slopes,
    "or": lambda f, g, alpha: conjunction_slopes(-f, -g, alpha),
}


def operands(step: Step) -> tuple[int, ...]:
    """The places of the earlier steps that a step reads."""
    return step[1 : 1 + OPERANDS[step[0]]]


def _parameter(step: Step) -> tuple[Any, ...]:
    """What follows a step's operands: nothing, or one node, constant, exponent, function name or α."""
    return step[1 + OPERANDS[step[0]] :]


def _well_formed(step: Step, place: int) -> bool:
    """Whether the step at this place reads only earlier ones, and has the parameter that its operation needs."""
    if not step or not isinstance(step[0], str) or step[0] not in OPERANDS or len(step) <= OPERANDS[step[0]]:
        return False
    if not all(type(i) is int and 0 <= i < place for i in operands(step)):
        return False
    match step[0], *_parameter(step):
        case "input", int(node):
            return node >= 0
        case "const", float(value):
            return bool(np.isfinite(value))
        case "pow", int(exponent):
            return abs(exponent) <= MAX_EXPONENT
        case "call", str(name):
            return name in FUNCTIONS
        case "and" | "or", float(alpha):
            return -1 < alpha <= 1
        case (operation,):
            return operation not in ("input", "const", "pow", "call", "and", "or")
    return False


@dataclass(frozen=True)
class Formula:
    """Steps in order of evaluation; the last is the value. `docs/model-format.md` lists them.

    A constant means the exact value of its shortest decimal form. ("ge", a, b) is the primitive a - b of
    the constraint a >= b, and "not" is negation; both keep a region's Boolean tree readable from the steps.
    """

    steps: tuple[Step, ...]
    width = 1  # as a layer, it adds one node

    def __post_init__(self) -> None:
        if not 1 <= len(self.steps) <= MAX_STEPS:
            raise InputError(
                f"A formula has {len(self.steps)} steps; use from 1 to the limit of {MAX_STEPS}."
            )
        for place, step in enumerate(self.steps):
            if not _well_formed(step, place):
                raise InputError(
                    f"Step {place} of a formula, {str(step)[:60]}, is malformed; check the file."
                )

    @property
    def sources(self) -> tuple[int, ...]:
        """The nodes that the formula reads, in rising order."""
        return tuple(sorted({step[1] for step in self.steps if step[0] == "input"}))

    def renumbered(self, nodes: Sequence[int] | Mapping[int, int]) -> "Formula":
        """The same formula, reading `nodes[i]` wherever it read node i."""
        return Formula(
            tuple(("input", nodes[step[1]]) if step[0] == "input" else step for step in self.steps)
        )

    def walk(self, rule: Callable[[Step, list[_T]], _T]) -> list[_T]:
        """The value of every step, in any arithmetic: `rule` gives it from the step and its operands' values."""
        results: list[_T] = []
        for step in self.steps:
            results.append(rule(step, [results[i] for i in operands(step)]))
        return results

    def evaluate(self, rules: Rules, node: Callable[[int], _T], constant: Callable[[float], _T]) -> list[_T]:
        """The value of every step in the arithmetic of `rules`. `node` and `constant` give the leaves' values."""
        leaves: Rules = {"input": node, "const": constant, "pi": partial(constant, np.pi)}
        rules = leaves | rules
        return self.walk(lambda step, x: rules[step[0]](*x, *_parameter(step)))

    def trace(self, values: Floats) -> list[Floats]:
        """The value of every step in floats, given those of the nodes."""
        return self.evaluate(_FLOAT_RULES, values.__getitem__, partial(np.full, values.shape[1]))

    def forward(self, values: Floats) -> Floats:
        """The formula's value at n points, as a layer of one node: shape (1, n)."""
        return self.trace(values)[-1][None]

    def backward(self, values: Floats, output_adjoints: Floats, adjoints: Floats) -> None:
        """Reverse-mode differentiation through the steps, as `layers` describes it."""
        trace = self.trace(values)
        pulls = np.zeros((len(self.steps), values.shape[1]))  # the adjoint of each step
        pulls[-1] = output_adjoints[0]
        for step, pull in zip(self.steps[::-1], pulls[::-1], strict=True):
            if step[0] == "input":
                adjoints[step[1]] += pull
            slopes = _SLOPE_RULES[step[0]](*(trace[i] for i in operands(step)), *_parameter(step))
            for operand, slope in zip(operands(step), slopes, strict=True):
                pulls[operand] += pull * slope


class Steps:
    """Builds a formula in which equal subexpressions share a step."""

    def __init__(self) -> None:
        self._steps: list[Step] = []
        self._places: dict[Step, int] = {}

    def add(self, *step: Any) -> int:
        """The place of this step, which is appended unless an equal one is there."""
        if (place := self._places.setdefault(step, len(self._steps))) == len(self._steps):
            self._steps.append(step)
        return place

    def include(self, formula: Formula) -> int:
        """Copy a formula's steps, and give the place of its value."""
        return formula.walk(lambda step, places: self.add(*_relinked(step, places)))[-1]

    def formula(self, value: int) -> Formula:
        """The formula whose value is the step at the place `value`."""
        return part(self._steps, value)


def _relinked(step: Step, places: Iterable[int]) -> Step:
    """The same operation and parameter, with its operands at these places."""
    return (step[0], *places, *_parameter(step))


def part(steps: Sequence[Step], value: int) -> Formula:
    """The formula for one step, without the steps that it does not need."""
    needed = {value}
    pending = [value]
    while pending:
        unseen = set(operands(steps[pending.pop()])) - needed
        needed |= unseen
        pending += unseen
    places = {old: new for new, old in enumerate(sorted(needed))}
    return Formula(tuple(_relinked(steps[old], [places[i] for i in operands(steps[old])]) for old in places))
