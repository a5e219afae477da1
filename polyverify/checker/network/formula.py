"""Closed forms, read from their steps and evaluated in any arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Generic, Protocol, Self, TypeVar

from polyverify.checker.arithmetic.functions import FUNCTIONS, TOTAL, taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.arithmetic.transcendental import PI
from polyverify.checker.network.strict_json import Rejected, decimal, integer, real, require

MAX_STEPS = 20_000


@dataclass(frozen=True)
class Step:
    """`parameter` is an input's node, a constant or α as a Fraction, an exponent, or a function's name."""

    operation: str
    operands: tuple[int, ...]
    parameter: Any = None

    @property
    def alpha(self) -> Fraction:
        """For "and", "or", "min" and "max"."""
        return Fraction(1) if self.parameter is None else Fraction(self.parameter)

    @property
    def total(self) -> bool:
        """Whether it has a value wherever its operands do."""
        if self.operation == "call":
            return self.parameter in TOTAL
        return self.operation != "div" and not (self.operation == "pow" and self.parameter < 0)


def read_steps(content: Any, nodes: int) -> tuple[Step, ...]:
    """A formula that may read the first `nodes` nodes. Each step's operands are earlier steps."""
    require(type(content) is list and 1 <= len(content) <= MAX_STEPS, "a formula is empty or too long")
    return tuple(_read_step(step, place, nodes) for place, step in enumerate(content))


def _read_step(content: Any, place: int, nodes: int) -> Step:
    """The step at some place of a formula that may read the first `nodes` nodes."""
    operands: list[Any] = []
    parameter: Any = None
    match content:
        case ["input", node]:
            parameter = integer(node, 0, nodes - 1)
        case ["const", value]:
            parameter = decimal(value)
        case ["pi"]:
            pass
        case ["neg" | "not", x]:
            operands = [x]
        case ["pow", x, exponent]:
            operands, parameter = [x], integer(exponent, -1000, 1000)
        case ["call", x, str(name)] if name in FUNCTIONS:
            operands, parameter = [x], name
        case ["add" | "sub" | "ge" | "mul" | "div" | "min" | "max", x, y]:
            operands = [x, y]
        case ["and" | "or", x, y, alpha] if -1 < real(alpha) <= 1:
            operands, parameter = [x, y], decimal(alpha)
        case _:
            raise Rejected(f"step {place} of a formula is malformed")
    return Step(content[0], tuple(integer(x, 0, place - 1) for x in operands), parameter)


class Ring(Protocol):
    """The operators that a kind of enclosure has."""

    def __neg__(self) -> Self: ...
    def __add__(self, other: Self, /) -> Self: ...
    def __mul__(self, other: Self, /) -> Self: ...


T = TypeVar("T", bound=Ring)


@dataclass(frozen=True)
class Arithmetic(Generic[T]):
    """What a kind of enclosure supplies beyond its operators. `apply` takes a name or an exponent."""

    constant: Callable[[Interval], T]
    apply: Callable[[str | int, T], T]
    conjoin: Callable[[T, T, Fraction], T]


INTERVALS = Arithmetic[Interval](lambda value: value, lambda name, x: taylor(name, x, 0)[0], conjunction)


def trace(steps: Sequence[Step], inputs: Callable[[Any], T], arithmetic: Arithmetic[T]) -> list[T]:
    """Enclose every step. One that reads no input keeps the shape of a constant."""
    values: list[T] = []
    for step in steps:
        x = [values[operand] for operand in step.operands]
        match step.operation:
            case "input":
                value = inputs(step.parameter)
            case "const" | "pi":
                value = arithmetic.constant(PI if step.operation == "pi" else Interval.exact(step.parameter))
            case "neg" | "not":
                value = -x[0]
            case "pow" | "call":
                value = arithmetic.apply(step.parameter, x[0])
            case "add":
                value = x[0] + x[1]
            case "sub" | "ge":
                value = x[0] + -x[1]
            case "mul":
                value = arithmetic.apply(2, x[0]) if x[0] is x[1] else x[0] * x[1]
            case "div":
                value = x[0] * arithmetic.apply(-1, x[1])
            case "and" | "min":  # the minimum is the R-conjunction with α = 1
                value = arithmetic.conjoin(x[0], x[1], step.alpha)
            case _:
                value = -arithmetic.conjoin(-x[0], -x[1], step.alpha)
        values.append(value)
    return values
