"""A node given by a closed form: a gate, an R-function, or the physics that a model should follow."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.functions import FUNCTIONS
from polyverify.model.rfunctions import conjunction, conjunction_slopes

Step = tuple[Any, ...]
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
OPERATORS: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "not": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "ge": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


def operands(step: Step) -> tuple[int, ...]:
    """The places of the earlier steps that a step reads."""
    return step[1 : 1 + OPERANDS[step[0]]]


def _well_formed(step: Step, place: int) -> bool:
    """Whether the step at this place reads only earlier ones, and has the parameter that its operation needs."""
    if not step or not isinstance(step[0], str) or step[0] not in OPERANDS or len(step) <= OPERANDS[step[0]]:
        return False
    if not all(type(i) is int and 0 <= i < place for i in operands(step)):
        return False
    match step[0], *step[1 + OPERANDS[step[0]] :]:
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
    def width(self) -> int:
        return 1

    @property
    def sources(self) -> tuple[int, ...]:
        """The nodes that it reads, in order."""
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

    def trace(self, values: Floats) -> list[Floats]:
        """The value of every step in floats, given those of the nodes."""
        return self.walk(lambda step, x: _value(step, x, values))

    def forward(self, values: Floats) -> Floats:
        return self.trace(values)[-1][None]

    def backward(self, values: Floats, output_adjoints: Floats, adjoints: Floats) -> None:
        """Reverse-mode differentiation through the steps, as `layers` describes it."""
        trace = self.trace(values)
        pulls = np.zeros((len(self.steps), values.shape[1]))  # the adjoint of each step
        pulls[-1] = output_adjoints[0]
        for step, pull in zip(self.steps[::-1], pulls[::-1], strict=True):
            if step[0] == "input":
                adjoints[step[1]] += pull
            slopes = _slopes(step, [trace[i] for i in operands(step)])
            for operand, slope in zip(operands(step), slopes, strict=True):
                pulls[operand] += pull * slope


class Steps:
    """Builds a formula in which equal subexpressions share a step."""

    def __init__(self) -> None:
        self._places: dict[Step, int] = {}

    def add(self, *step: Any) -> int:
        """The place of this step, which is appended unless an equal one is there."""
        return self._places.setdefault(step, len(self._places))

    def include(self, formula: Formula) -> int:
        """Copy a formula's steps, and give the place of its value."""
        return formula.walk(lambda step, places: self.add(*_relinked(step, places)))[-1]

    def listed(self) -> tuple[Step, ...]:
        return tuple(self._places)

    def formula(self, value: int) -> Formula:
        """The formula whose value is the step at the place `value`."""
        return part(self.listed(), value)


def _relinked(step: Step, places: Iterable[int]) -> Step:
    """The same operation and parameter, with its operands at these places."""
    return (step[0], *places, *step[1 + OPERANDS[step[0]] :])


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


def _value(step: Step, x: list[Floats], values: Floats) -> Floats:
    """A step's value at n points, from its operands' values `x` and the nodes' `values`."""
    match step[0]:
        case "input":
            return np.asarray(values[step[1]])
        case "const" | "pi":
            return np.full(values.shape[1], np.pi if step[0] == "pi" else step[1])
        case "pow":
            return x[0] ** int(step[2])
        case "call":
            return FUNCTIONS[step[2]][0](x[0])
        case "min":
            return np.minimum(x[0], x[1])
        case "max":
            return np.maximum(x[0], x[1])
        case "and":
            return conjunction(x[0], x[1], step[3])
        case "or":
            return -conjunction(-x[0], -x[1], step[3])
    return np.asarray(OPERATORS[step[0]](*x))


def _slopes(step: Step, x: list[Floats]) -> tuple[Floats | float, ...]:
    """A step's partial derivatives by its operands, at their values `x`."""
    match step[0]:
        case "neg" | "not":
            return (-1.0,)
        case "pow":
            return (step[2] * x[0] ** (step[2] - 1) if step[2] else 0.0,)
        case "call":
            return (FUNCTIONS[step[2]][1](x[0]),)
        case "add":
            return 1.0, 1.0
        case "sub" | "ge":
            return 1.0, -1.0
        case "mul":
            return x[1], x[0]
        case "div":
            return 1 / x[1], -x[0] / x[1] ** 2
        case "min" | "and":
            return conjunction_slopes(x[0], x[1], step[3] if step[0] == "and" else 1.0)
        case "max" | "or":
            return conjunction_slopes(-x[0], -x[1], step[3] if step[0] == "or" else 1.0)
    return ()
