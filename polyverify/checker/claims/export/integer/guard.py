"""The test by which integer code refuses inputs that may fail the model's conditions (proofs/guards.md)."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Ints
from polyverify.checker.network.formula import read_steps
from polyverify.checker.network.strict_json import Json, Rejected, require

_HALF = 1 << 15  # the size of an int16, and the sum of a comparison's weights before they are rounded
_MOST_INT32 = (1 << 31) - 1
_CONSTANT = -1  # the key of a linear form's constant term
_MOST_BITS = 1 << 14  # of a coefficient

LinearForm = dict[int, Fraction]


def _combined(*parts: tuple[Fraction | int, LinearForm]) -> LinearForm:
    """The sum of some linear forms, each times its factor."""
    total: LinearForm = defaultdict(Fraction)
    for factor, form in parts:
        for key, value in form.items():
            total[key] += factor * value
            bits = total[key].numerator.bit_length() + total[key].denominator.bit_length()
            require(bits < _MOST_BITS, "a number is too long")
    return dict(total)


def _linear_form(content: Json, inputs: int) -> LinearForm:
    """A formula as exact weights on the inputs."""
    forms: list[LinearForm] = []
    for step in read_steps(content, inputs):
        x = [forms[operand] for operand in step.operands]
        fixed = [form.keys() == {_CONSTANT} for form in x]
        match step.operation:
            case "input":
                forms.append({step.parameter: Fraction(1)})
            case "const":
                forms.append({_CONSTANT: step.parameter})
            case "neg":
                forms.append(_combined((-1, x[0])))
            case "add" | "sub":
                forms.append(_combined((1, x[0]), (1 if step.operation == "add" else -1, x[1])))
            case "mul" if any(fixed):
                forms.append(_combined((x[fixed.index(True)][_CONSTANT], x[1 - fixed.index(True)])))
            case "div" if fixed[1] and x[1][_CONSTANT]:
                forms.append(_combined((1 / x[1][_CONSTANT], x[0])))
            case _:
                raise Rejected("a condition is not linear in the inputs")
    return forms[-1]


@dataclass(frozen=True)
class IntegerGuard:
    """A test of the integer inputs: that their weighted sum is above `threshold`, or all or any of some `parts`."""

    weights: dict[int, int]
    threshold: int = 0
    parts: tuple["IntegerGuard", ...] = ()
    needs_all: bool = False

    @staticmethod
    def of(condition: Json, offsets: Sequence[float], scales: Sequence[float]) -> "IntegerGuard":
        """The guard that passes q only if the condition holds at every real input within one step of q's value."""
        if "strict" not in condition:
            needs_all = "all" in condition
            parts = (
                IntegerGuard.of(own, offsets, scales) for own in condition["all" if needs_all else "any"]
            )
            return IntegerGuard({}, 0, tuple(parts), needs_all)
        larger, smaller = (_linear_form(condition[side], len(scales)) for side in ("larger", "smaller"))
        room = _combined((1, larger), (-1, smaller))
        constant = room.pop(_CONSTANT, Fraction(0)) + sum(a * Fraction(offsets[i]) for i, a in room.items())
        slopes = {i: a * Fraction(scales[i]) for i, a in sorted(room.items())}
        factor = _HALF / (sum(map(abs, slopes.values())) or Fraction(1))
        weights = {i: round(factor * slope) for i, slope in slopes.items()}
        require(sum(map(abs, weights.values())) * _HALF <= _MOST_INT32, "a condition may overflow")
        # An input may be one step from its integer, and each weight's rounding meets an integer of up to _HALF.
        slack = sum(abs(factor * a) + _HALF * abs(factor * a - weights[i]) for i, a in slopes.items())
        threshold = math.ceil(slack - factor * constant)
        return IntegerGuard(weights, min(max(threshold, -_MOST_INT32), _MOST_INT32))

    def passes(self, integers: Ints) -> Bools:
        """Which of the inputs, of shape (n, inputs), pass the test."""
        if self.parts:
            passed = np.array([own.passes(integers) for own in self.parts])
            return np.asarray(passed.all(axis=0) if self.needs_all else passed.any(axis=0))
        weights = np.array(list(self.weights.values()), dtype=np.int64)
        return np.asarray(integers[:, list(self.weights)] @ weights > self.threshold)

    @property
    def text(self) -> str:
        """`passes` as an expression of C."""
        if self.parts:
            joint = "\n        && " if self.needs_all else "\n        || "
            return f"({joint.join(own.text for own in self.parts)})"
        terms = " + ".join(f"(int32_t){weight} * x[{i}]" for i, weight in self.weights.items())
        return f"{terms or 0} > {self.threshold}"
