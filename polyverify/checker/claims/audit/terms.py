"""The steps of several formulas in one table, with their values, slopes and curvatures on boxes."""

import operator
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.arithmetic.transcendental import ends_hull, exp
from polyverify.checker.bounds.gradient import GRADIENTS, Gradient
from polyverify.checker.claims.audit.limits import CALL, MAX_STEPS, Work
from polyverify.checker.network.formula import Arithmetic, Step, T, trace
from polyverify.checker.network.strict_json import require

SIGN_OPERATIONS = ("neg", "and", "or", "mul", "div")  # their operands' signs determine their own
_FOLDS: dict[str, Callable[..., Fraction]] = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
}
_SYNONYMS = {"ge": "sub", "not": "neg", "min": "and", "max": "or"}
_OUTLINES = {"and": "min", "or": "max", "neg": "neg"}
_COSTS = {"call": 16, "and": 16, "or": 16, "pow": 2}  # in units of work; other steps cost 1
_FOLDED_BITS = 400  # larger constants stay as steps, so that each fits a float


class Terms:
    """A table of steps, in which equal steps share one row. The number of a row is called its place.

    A "call" with a Fraction c > 0 is x**c for x >= 0.
    A "guard" stands before each such power. It is the identity, and once its operand is proved to be at least
    0 on the box it may be put in `clipped`, so that rounding below 0 does not make the power undefined.
    """

    def __init__(self, work: Work) -> None:
        self.work = work
        self.steps: list[Step] = []
        self.clipped: set[int] = set()
        self._places: dict[Step, int] = {}
        self._extracted = lru_cache(maxsize=32)(self._extract)

    def add(self, operation: str, *operands: int, parameter: Any = None) -> int:
        """The place of a step, after constants are folded and synonyms replaced."""
        self.work.spend(CALL)
        if operation in ("min", "max"):
            parameter = Fraction(1)
        step = Step(_SYNONYMS.get(operation, operation), operands, parameter)
        known: list[Any] = [self.constant(i) for i in operands]
        if step.operation in _FOLDS and None not in known:
            value = _FOLDS[step.operation](*known)
            if max(abs(value.numerator), value.denominator).bit_length() < _FOLDED_BITS:
                step = Step("const", (), value)
        elif step.operation == "div" and known[1] and abs(known[1]) > 2.0**-_FOLDED_BITS:
            return self.add("mul", operands[0], self.add("const", parameter=1 / known[1]))
        elif step.operation == "sub" and known[1] == 0:
            return operands[0]
        elif (operation, parameter) == ("call", "sqrt"):
            return self._power(operands[0], Fraction(1, 2))
        elif (operation, parameter) == ("call", "exp") and self.steps[operands[0]].operation == "mul":
            factor, logarithm = (self.steps[i] for i in self.steps[operands[0]].operands)
            if factor.operation == "const" and factor.parameter > 0 and logarithm.parameter == "log":
                return self._power(logarithm.operands[0], factor.parameter)
        if self._places.setdefault(step, len(self.steps)) == len(self.steps):
            self.steps.append(step)
            require(len(self.steps) <= MAX_STEPS, f"the audit is past the limit of {MAX_STEPS} steps")
        return self._places[step]

    def _power(self, base: int, exponent: Fraction) -> int:
        """The place of base**exponent for a positive real exponent, behind its guard."""
        return self.add("call", self.add("guard", base), parameter=exponent)

    def constant(self, place: int) -> Fraction | None:
        """The value of a step if it is a constant, and else None."""
        return self.steps[place].parameter if self.steps[place].operation == "const" else None

    def include(
        self, steps: Sequence[Step], axes: Sequence[int], dropped: tuple[int, int] = (-1, 0)
    ) -> list[int]:
        """The places of a formula's steps, where input axes[i] becomes input i. One (step, operand) may be left out."""
        places: list[int] = []
        for number, step in enumerate(steps):
            operands = [places[i] for i in step.operands]
            parameter = axes.index(step.parameter) if step.operation == "input" else step.parameter
            if number == dropped[0]:
                places.append(operands[1 - dropped[1]])
            else:
                places.append(self.add(step.operation, *operands, parameter=parameter))
        return places

    def needed(
        self, places: Sequence[int], done: Container[int] = (), through: Container[str] = ()
    ) -> list[int]:
        """These steps and all that they are computed from, operands first and from left to right.

        Steps that are `done` are left out. With `through`, only the operands of those operations count.
        """
        order: dict[int, None] = {}
        pending = [place for place in reversed(places) if place not in done]
        while pending:
            step = self.steps[pending[-1]]
            missing = [i for i in reversed(step.operands) if i not in order and i not in done]
            if missing and (not through or step.operation in through):
                pending += missing
            else:
                order[pending.pop()] = None
        self.work.spend(len(order) * CALL // 10)
        return list(order)

    def sign_parts(self, places: Sequence[int]) -> list[int]:
        """The steps on whose signs those of these steps rest, below all products and Boolean operations."""
        below = self.needed(places, through=SIGN_OPERATIONS)
        return [place for place in below if self.steps[place].operation not in SIGN_OPERATIONS]

    def outline(self, place: int) -> int:
        """A step with the same sign and domain that is quicker to enclose, through min and max."""
        twins: dict[int, int] = {}
        for i in self.needed([place], through=_OUTLINES):
            operation = _OUTLINES.get(self.steps[i].operation)
            twins[i] = self.add(operation, *(twins[j] for j in self.steps[i].operands)) if operation else i
        return twins[place]

    def _extract(self, places: tuple[int, ...], clipped: frozenset[int]) -> tuple[list[Step], list[int]]:
        """Some steps as a formula of their own, and their numbers in it."""
        numbers = {place: number for number, place in enumerate(self.needed(places))}
        steps = []
        for place in numbers:
            step = self.steps[place]
            if step.operation == "guard":
                step = Step("call", step.operands, "relu" if place in clipped else "x")
            elif step.operation == "const":  # rounded once, and then handed in like an input
                step = Step("input", (), Interval.exact(step.parameter))
            steps.append(replace(step, operands=tuple(numbers[i] for i in step.operands)))
        return steps, [numbers[place] for place in places]

    def run(
        self, places: Sequence[int], inputs: Callable[[int], T], arithmetic: Arithmetic[T], size: int = 0
    ) -> list[T]:
        """Evaluate some steps in an arithmetic, which holds `size` intervals for each."""
        steps, wanted = self._extracted(tuple(places), frozenset(self.clipped))
        self.work.spend(sum(_COSTS.get(step.operation, 1) for step in steps) * (CALL + size) if size else 0)

        def source(x: Any) -> T:
            return arithmetic.constant(x) if isinstance(x, Interval) else inputs(x)

        values = trace(steps, source, arithmetic)
        return [values[number] for number in wanted]

    def values(self, places: Sequence[int], cells: Interval) -> Interval:
        """Enclose some steps on cells: shape (places, cells). A value that is defined is continuous on its cell."""
        return _stacked(self.run(places, cells.__getitem__, _VALUES, cells.lo[0].size), cells.lo.shape[1:])

    def _gradients(self, places: Sequence[int], cells: Interval) -> tuple[Interval, Interval]:
        """The values and the slopes of some steps, by forward differentiation."""
        gradients = self.run(places, lambda i: Gradient.input(cells, i), _GRADIENTS, 2 * cells.lo.size)
        values = _stacked([gradient.value for gradient in gradients], cells.lo.shape[1:])
        slopes = _stacked([gradient.slopes for gradient in gradients], cells.lo.shape)
        return values, slopes.only(values.defined[:, None]).or_entire()

    def slopes(self, places: Sequence[int], cells: Interval) -> Interval:
        """Enclose the slopes of some steps: shape (places, inputs, cells). Unbounded where a value may be
        undefined.
        """
        return self._gradients(places, cells)[1]

    def enclose(self, places: Sequence[int], cells: Interval) -> "Linearisation":
        """Enclose some steps more tightly than `values` does, by the mean value theorem about the cells' centres."""
        centres = (0.5 * Interval(cells.lo) + 0.5 * Interval(cells.hi)).narrowed(cells)
        values, slopes = self._gradients(places, cells)
        middle = self.values(places, centres)
        return Linearisation(values.narrowed(middle + (slopes * (cells - centres)).sum(1)), slopes, middle)

    def curvatures(self, places: Sequence[int], cells: Interval, direction: Interval) -> list[Interval]:
        """Enclose half of each step's second derivative, along any vector in `direction`."""
        size = 6 * cells.lo[0].size
        jets = self.run(places, lambda i: _Jet(cells[i], direction[i], Interval(0.0)), _JETS, size)
        return [jet.second.only(jet.value.defined) for jet in jets]


@dataclass(frozen=True)
class Linearisation:
    """Enclosures of some steps on some cells.

    `values` and `middle`, which is at the centres, have shape (steps, cells), and `slopes` (steps, inputs,
    cells).
    """

    values: Interval
    slopes: Interval
    middle: Interval


def _stacked(items: Sequence[Interval], shape: tuple[int, ...]) -> Interval:
    """The items along a new first axis, each broadcast to the shape. There may be none."""
    lo, hi = np.empty((2, len(items), *shape))
    for row, item in enumerate(items):
        lo[row], hi[row] = item.lo, item.hi
    return Interval(lo, hi)


def _real_power(x: Interval, exponent: Fraction) -> Interval:
    """Enclose x**exponent, which is undefined where x may be negative."""
    if exponent == Fraction(1, 2):
        return x.sqrt()
    ends = Interval(np.stack([x.lo, x.hi]))  # the power is monotone
    powers = exp(Interval.exact(exponent) * ends_hull("log", ends))
    powers = powers.where(ends.lo != 0, 0.0) if exponent > 0 else powers
    return powers[0].hull(powers[1])


def _series(function: Any, x: Interval, order: int) -> list[Interval]:
    """As `taylor`, with real powers, and with a jump counted as undefined."""
    if not isinstance(function, Fraction):
        return taylor(function, x.only(x.mignitude > 0) if function in ("step", "sgn") else x, order)
    factors = (function, function * (function - 1) / 2)
    power = _real_power(x, function)
    lower = (
        power.reciprocal() ** (2 * k - 1) if function == Fraction(1, 2) else _real_power(x, function - k)
        for k in range(1, order + 1)
    )
    return [power, *(Interval.exact(factor) * term for factor, term in zip(factors, lower, strict=False))]


def _apply_gradient(function: Any, x: Gradient) -> Gradient:
    """The chain rule for slopes."""
    value, slope = _series(function, x.value, 1)
    return Gradient(value, slope.or_entire() * x.slopes)


@dataclass(frozen=True)
class _Jet:
    """The first three Taylor coefficients along a line."""

    value: Interval
    first: Interval
    second: Interval

    def __neg__(self) -> "_Jet":
        return _Jet(-self.value, -self.first, -self.second)

    def __add__(self, other: "_Jet") -> "_Jet":
        return _Jet(self.value + other.value, self.first + other.first, self.second + other.second)

    def __mul__(self, other: "_Jet") -> "_Jet":
        second = self.value * other.second + self.first * other.first + self.second * other.value
        return _Jet(self.value * other.value, self.value * other.first + self.first * other.value, second)


def _apply_jet(function: Any, x: _Jet) -> _Jet:
    """The chain rule up to the second order."""
    value, slope, bend = _series(function, x.value, 2)
    return _Jet(value, slope * x.first, slope * x.second + bend * x.first**2)


_VALUES = Arithmetic[Interval](lambda value: value, lambda name, x: _series(name, x, 0)[0], conjunction)
_GRADIENTS = replace(GRADIENTS, apply=_apply_gradient)
_JETS = Arithmetic[_Jet](
    lambda value: _Jet(value, Interval(0.0), Interval(0.0)),
    _apply_jet,
    lambda f, g, alpha: _Jet(*[Interval(np.nan)] * 3),
)
