"""The box that a condition's limits on single inputs give, and what the condition still says on that box.

All arithmetic is exact. An end that nothing limits is an infinite float, and is only ever compared.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction

from polyverify.model.conditions import And, Atom, Condition, Or, joined
from polyverify.model.lines import exact_line

End = Fraction | float
Sides = Mapping[int, tuple[End, End]]  # by input; one that is left out has no limits
UNLIMITED = (-math.inf, math.inf)


@dataclass(frozen=True)
class _Limit:
    """The input is at most `end` if the limit is an `upper` one, and else at least `end`."""

    input: int
    end: Fraction
    upper: bool


def _limit(atom: Atom, inputs: int) -> _Limit | None:
    """The atom as a limit on one input, strictness aside, if it is one."""
    line = exact_line(atom.formula)
    if line is None or not line.slope or (source := atom.formula.sources[0]) >= inputs:
        return None
    return _Limit(source, -line.offset / line.slope, upper=line.slope > 0)


def _intersection(boxes: Iterable[Sides | None]) -> Sides | None:
    """None stands for an empty box, here and in the result."""
    common: dict[int, tuple[End, End]] = {}
    for box in boxes:
        if box is None:
            return None
        for source, (lo, hi) in box.items():
            known = common.get(source, UNLIMITED)
            common[source] = max(lo, known[0]), min(hi, known[1])
    return common if all(lo <= hi for lo, hi in common.values()) else None


def _hull(boxes: Iterable[Sides | None]) -> Sides | None:
    """The smallest box around all the boxes. None stands for an empty one."""
    filled = [box for box in boxes if box is not None]
    if not filled:
        return None
    return {
        source: (min(box[source][0] for box in filled), max(box[source][1] for box in filled))
        for source in filled[0]
        if all(source in box for box in filled)
    }


def enclosing_box(condition: Condition, inputs: int) -> Sides | None:
    """A box outside which the condition fails. None if its limits on inputs contradict each other."""
    if not isinstance(condition, Atom):
        join = _intersection if isinstance(condition, And) else _hull
        return join(enclosing_box(part, inputs) for part in condition.parts)
    if (limit := _limit(condition, inputs)) is None:
        return {}
    return {limit.input: (-math.inf, limit.end) if limit.upper else (limit.end, math.inf)}


def _atom_on_box(atom: Atom, box: Sides, inputs: int) -> Atom | bool:
    """True or False for a limit that holds or fails on the whole box, and else the atom."""
    if (limit := _limit(atom, inputs)) is None:
        return atom
    lo, hi = box.get(limit.input, UNLIMITED)
    lo, hi, end = (lo, hi, limit.end) if limit.upper else (-hi, -lo, -limit.end)
    if hi < end or (hi == end and not atom.strict):
        return True
    if lo > end or (lo == end and atom.strict):
        return False
    return atom


def on_box(condition: Condition, box: Sides, inputs: int) -> Condition | bool:
    """The same condition on the box, without the limits on inputs that hold or fail on all of it."""
    if isinstance(condition, Atom):
        return _atom_on_box(condition, box, inputs)
    parts = [on_box(part, box, inputs) for part in condition.parts]
    decisive = isinstance(condition, Or)  # one true part settles an `Or`, and one false part an `And`
    if any(part is decisive for part in parts):
        return decisive
    unsettled = [part for part in parts if not isinstance(part, bool)]
    return joined(type(condition), unsettled) if unsettled else not decisive
