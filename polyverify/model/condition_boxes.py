"""The box that a condition's limits on single inputs give, and what the condition still says on that box.

All arithmetic is exact. An end that nothing limits is an infinite float, and is only ever compared.
"""

import math
import operator
from collections.abc import Iterable, Mapping
from fractions import Fraction

from polyverify.model.conditions import And, Atom, Condition, Or, joined
from polyverify.model.lines import exact_line

End = Fraction | float
Sides = Mapping[int, tuple[End, End]]  # by input; one that is left out has no limits
UNLIMITED = (-math.inf, math.inf)


def _limits(atom: Atom, inputs: int) -> Sides:
    """The half-line to which the atom confines one input, strictness aside. Any other atom gives no sides."""
    line = exact_line(atom.formula)
    if line is None or not line.slope or (source := atom.formula.sources[0]) >= inputs:
        return {}
    end = -line.offset / line.slope
    return {source: (-math.inf, end) if line.slope > 0 else (end, math.inf)}


def _intersection(boxes: Iterable[Sides | None]) -> Sides | None:
    """The box that all these have in common. None stands for an empty box, here and in the result."""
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
    if isinstance(condition, Atom):
        return _limits(condition, inputs)
    join = _intersection if isinstance(condition, And) else _hull
    return join(enclosing_box(part, inputs) for part in condition.parts)


def _atom_on_box(atom: Atom, box: Sides, inputs: int) -> Atom | bool:
    """True or False for a limit that holds or fails on the whole box, and else the atom."""
    meets = operator.lt if atom.strict else operator.le
    for source, (least, most) in _limits(atom, inputs).items():
        lo, hi = box.get(source, UNLIMITED)
        at_ends = {meets(end, most) if least == -math.inf else meets(least, end) for end in (lo, hi)}
        if len(at_ends) == 1:  # a half-line that holds both ends of a side, or neither, does so between them
            return all(at_ends)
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
