"""Recognising, in exact arithmetic, a formula that is a straight line in one variable."""

from dataclasses import dataclass
from fractions import Fraction

from polyverify.model.formula import Formula, Step, operands

_MOST_BITS = 4096  # of an exact constant; any float has fewer


@dataclass(frozen=True)
class ExactLine:
    """The function slope * v + offset of one variable v, in rationals."""

    slope: Fraction
    offset: Fraction

    def times(self, factor: Fraction) -> "ExactLine":
        """This line multiplied by a constant."""
        return ExactLine(self.slope * factor, self.offset * factor)

    def plus(self, other: "ExactLine", sign: int) -> "ExactLine":
        """This line plus the other for the `sign` 1, or minus it for -1."""
        return ExactLine(self.slope + sign * other.slope, self.offset + sign * other.offset)

    @property
    def bits(self) -> int:
        """The length of the longest numerator or denominator."""
        return max(n.bit_length() for number in (self.slope, self.offset) for n in number.as_integer_ratio())


def _step_line(step: Step, x: list[ExactLine]) -> ExactLine | None:
    """The line that a step makes of the lines `x` of its operands, if the result is one."""
    match step[0]:
        case "input":
            return ExactLine(Fraction(1), Fraction(0))
        case "const":
            return ExactLine(Fraction(0), Fraction(repr(step[1])))
        case "neg":
            return x[0].times(Fraction(-1))
        case "add" | "sub":
            return x[0].plus(x[1], 1 if step[0] == "add" else -1)
        case "mul" if not (x[0].slope and x[1].slope):
            return x[0].times(x[1].offset) if x[0].slope else x[1].times(x[0].offset)
        case "div" if x[1].offset and not x[1].slope:
            return x[0].times(1 / x[1].offset)
        case "pow" if x[0].offset and not x[0].slope and x[0].bits * abs(step[2]) <= _MOST_BITS:
            return ExactLine(Fraction(0), x[0].offset ** step[2])
    return None


def exact_line(formula: Formula) -> ExactLine | None:
    """The formula as a line in its one variable. None if it is no line, or has several variables."""
    if len(formula.sources) > 1:
        return None
    lines: list[ExactLine] = []
    for step in formula.steps:
        line = _step_line(step, [lines[i] for i in operands(step)])
        if line is None or line.bits > _MOST_BITS:
            return None
        lines.append(line)
    return lines[-1]
