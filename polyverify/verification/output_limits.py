"""Rewriting a condition, in exact arithmetic, as limits on single outputs."""

from dataclasses import dataclass
from fractions import Fraction

from polyverify.arrays import Json
from polyverify.errors import InputError
from polyverify.model.conditions import And, Atom, Condition
from polyverify.model.decimals import is_storable
from polyverify.model.formula import Formula, Step, operands, part

_MOST_BITS = 4096  # of an exact constant; any float has fewer


@dataclass(frozen=True)
class _Line:
    """slope * y + offset, for the one variable y."""

    slope: Fraction
    offset: Fraction

    def times(self, factor: Fraction) -> "_Line":
        return _Line(self.slope * factor, self.offset * factor)

    def plus(self, other: "_Line", sign: int) -> "_Line":
        return _Line(self.slope + sign * other.slope, self.offset + sign * other.offset)

    @property
    def bits(self) -> int:
        return max(n.bit_length() for own in (self.slope, self.offset) for n in own.as_integer_ratio())


def _step_line(step: Step, x: list[_Line]) -> _Line | None:
    match step[0]:
        case "input":
            return _Line(Fraction(1), Fraction(0))
        case "const":
            return _Line(Fraction(0), Fraction(repr(step[1])))
        case "neg":
            return x[0].times(Fraction(-1))
        case "add" | "sub":
            return x[0].plus(x[1], 1 if step[0] == "add" else -1)
        case "mul" if not (x[0].slope and x[1].slope):
            return x[0].times(x[1].offset) if x[0].slope else x[1].times(x[0].offset)
        case "div" if x[1].offset and not x[1].slope:
            return x[0].times(1 / x[1].offset)
        case "pow" if x[0].offset and not x[0].slope and x[0].bits * abs(step[2]) <= _MOST_BITS:
            return _Line(Fraction(0), x[0].offset ** step[2])
    return None


def _line(formula: Formula) -> _Line | None:
    """The formula as a line in its one variable, if it is one."""
    lines: list[_Line] = []
    for step in formula.steps:
        line = _step_line(step, [lines[i] for i in operands(step)])
        if line is None or line.bits > _MOST_BITS:
            return None
        lines.append(line)
    return lines[-1]


def _entry(excess: _Line, output: int, strict: bool) -> Json:
    """The limit that says `excess` < 0, or `excess` <= 0."""
    limit = -excess.offset / excess.slope
    if abs(limit) > 10**308 or not is_storable(limit):
        raise InputError(
            "A requirement's limit has more digits than a certificate stores, or is out of range; "
            "give a decimal of at most 15 digits."
        )
    relation = ("<" if excess.slope > 0 else ">") + ("" if strict else "=")
    return {"output": output, "relation": relation, "limit": float(limit)}


def _atom_limits(atom: Atom, inputs: int) -> list[Json] | None:
    sources = atom.formula.sources
    last = atom.smaller.steps[-1]
    # |f| <= g says that f <= g and -f <= g.
    absolute = last[0] == "call" and last[2] == "abs"
    smaller = _line(part(atom.smaller.steps, last[1]) if absolute else atom.smaller)
    larger = _line(atom.larger)
    if len(sources) != 1 or sources[0] < inputs or smaller is None or larger is None:
        return None
    excesses = [smaller.times(Fraction(sign)).plus(larger, -1) for sign in ((-1, 1) if absolute else (1,))]
    if not all(excess.slope for excess in excesses):
        return None
    return [_entry(excess, sources[0] - inputs, atom.strict) for excess in excesses]


def output_limits(condition: Condition, inputs: int) -> list[Json] | None:
    """Limits {output, relation, limit} that all hold exactly where the condition does. None if there are none."""
    entries = []
    for own in condition.parts if isinstance(condition, And) else [condition]:
        if not isinstance(own, Atom) or (limits := _atom_limits(own, inputs)) is None:
            return None
        entries += limits
    return entries
