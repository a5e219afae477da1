"""The steps by which float code refuses inputs that may fail the model's conditions (proofs/guards.md).

Each comparison is computed in the code's own type, and must hold by more than all rounding can explain.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.transcendental import PI
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.precision import Rounded
from polyverify.checker.claims.export.program import Code
from polyverify.checker.network.formula import Step, read_steps
from polyverify.checker.network.strict_json import Json, Rejected, require

# The caller's real input, and every point that the analysis puts in its place, is within one input error of the
# code's float. The factor covers the box's ends as written, too.
_INPUT_ERRORS = 4
_MOST_EXPONENT = 16


@dataclass(frozen=True)
class _Computed:
    """The step at `place` gives a float within `bound.error` of a formula's exact value, at every such point."""

    place: int
    bound: Rounded


def _computed_operands(step: Step) -> tuple[int, ...]:
    """A divisor is not computed: it must be a constant, whose inverse is."""
    return step.operands[:1] if step.operation == "div" else step.operands


class _GuardWriter:
    """Appends the steps that test conditions to those of a program, and tracks the error of each."""

    def __init__(self, code: Code, box: Interval) -> None:
        self.steps, self._precision = list(code.steps), code.precision
        inputs = Inputs.of(box, code.box, code.precision, widen=False)
        self._errors = [_INPUT_ERRORS * inputs.error(i, box[i : i + 1]) for i in range(len(code.box))]
        self._sizes = inputs.covered.magnitude

    def add(self, operation: str, *operands: int, parameter: float | None = None) -> int:
        """Append a step, and give its number."""
        self.steps.append(Step(operation, operands, parameter))
        return len(self.steps) - 1

    def _constant(self, value: Interval) -> _Computed:
        """A float near an exact constant. Its distance from that is its error."""
        number = float(self._precision.nearest(value.lo).item())
        require(math.isfinite(number), "a condition's constant does not fit the type")
        bound = Rounded(self._precision, value.magnitude, (value - number).magnitude)
        return _Computed(self.add("const", parameter=number), bound)

    def _negated(self, x: _Computed) -> _Computed:
        """-x, which is exact."""
        return replace(x, place=self.add("neg", x.place))

    def _sum(self, x: _Computed, y: _Computed) -> _Computed:
        """x + y, with its rounding."""
        return _Computed(self.add("add", x.place, y.place), x.bound + y.bound)

    def _product(self, x: _Computed, y: _Computed) -> _Computed:
        """x * y, with its rounding."""
        return _Computed(self.add("mul", x.place, y.place), x.bound * y.bound)

    def _least(self, x: _Computed, y: _Computed) -> _Computed:
        """min(x, y), which errs by no more than the worse of the two."""
        size = np.maximum(x.bound.size, y.bound.size)
        error = np.maximum(x.bound.error, y.bound.error)
        return _Computed(self.add("min", x.place, y.place), Rounded(self._precision, size, error))

    def _step(self, steps: Sequence[Step], step: Step, x: Sequence[_Computed]) -> _Computed:
        """Compute one of a formula's steps from its `_computed_operands`."""
        match step.operation:
            case "input":
                error = self._errors[step.parameter]
                bound = Rounded(self._precision, (Interval(error) + self._sizes[step.parameter]).hi, error)
                return _Computed(self.add("input", parameter=step.parameter), bound)
            case "const" | "pi":
                return self._constant(PI if step.operation == "pi" else Interval.exact(step.parameter))
            case "neg":
                return self._negated(x[0])
            case "call" if step.parameter == "abs":
                return replace(x[0], place=self.add("abs", x[0].place))
            case "add" | "sub":
                return self._sum(x[0], x[1] if step.operation == "add" else self._negated(x[1]))
            case "mul":
                return self._product(x[0], x[1])
            case "pow" if 1 <= step.parameter <= _MOST_EXPONENT:
                return reduce(self._product, [x[0]] * int(step.parameter))
            case "div" if (divisor := steps[step.operands[1]]).operation == "const" and divisor.parameter:
                return self._product(x[0], self._constant(Interval.exact(1 / Fraction(divisor.parameter))))
            case "min":
                return self._least(x[0], x[1])
            case "max":
                return self._negated(self._least(*map(self._negated, x)))
            case _:
                raise Rejected("a condition is not made of sums, products, abs, min and max")

    def _side(self, content: Json) -> _Computed:
        """Compute the formula on one side of a comparison."""
        steps = read_steps(content, len(self._errors))
        known: dict[int, _Computed] = {}
        for place in sorted({len(steps) - 1}.union(*map(_computed_operands, steps))):
            operands = [known[operand] for operand in _computed_operands(steps[place])]
            known[place] = self._step(steps, steps[place], operands)
        return known[len(steps) - 1]

    def room(self, condition: Json) -> int:
        """Append the steps for a condition. The result is the number of a step that is above 0 only if it holds."""
        if "strict" in condition:
            room = self._sum(self._side(condition["larger"]), self._negated(self._side(condition["smaller"])))
            require(np.isfinite(room.bound.error), "a condition may overflow")
            margin = self._precision.first_from(float(np.max(room.bound.error)))
            return self.add("add", room.place, self.add("const", parameter=-margin))
        if "all" in condition:
            return reduce(lambda x, y: self.add("min", x, y), map(self.room, condition["all"]))
        lacks = [self.add("neg", self.room(part)) for part in condition["any"]]
        return self.add("neg", reduce(lambda x, y: self.add("min", x, y), lacks))


def guarded(code: Code, box: Interval, where: Sequence[Any] | None) -> Code:
    """The program, with the status OUTSIDE wherever one of these conditions may fail."""
    if not where:
        return code
    writer = _GuardWriter(code, box)
    writer.add("guard", writer.room({"all": where}))
    return replace(code, steps=writer.steps)
