"""Rewriting a condition, in exact arithmetic, as limits on single outputs."""

from fractions import Fraction

from polyverify.claim_shapes import RequirementEntry
from polyverify.model.conditions import Atom, Condition, conjuncts
from polyverify.model.decimals import is_storable
from polyverify.model.formula import part
from polyverify.model.lines import ExactLine, exact_line


def _entry(excess: ExactLine, output: int, strict: bool) -> RequirementEntry | None:
    """The limit that says `excess` < 0, or `excess` <= 0; None if no float's decimal form is that limit."""
    limit = -excess.offset / excess.slope
    if abs(limit) > 10**308 or not is_storable(limit):
        return None
    relation = ("<" if excess.slope > 0 else ">") + ("" if strict else "=")
    return {"output": output, "relation": relation, "limit": float(limit)}


def _atom_limits(atom: Atom, inputs: int) -> list[RequirementEntry] | None:
    """The limits that say just what a comparison does, if both its sides are linear in one output, |f| aside."""
    sources = atom.formula.sources
    last = atom.smaller.steps[-1]
    # |f| <= g says that f <= g and -f <= g.
    absolute = last[0] == "call" and last[2] == "abs"
    smaller = exact_line(part(atom.smaller.steps, last[1]) if absolute else atom.smaller)
    larger = exact_line(atom.larger)
    if len(sources) != 1 or sources[0] < inputs or smaller is None or larger is None:
        return None
    excesses = [smaller.times(Fraction(sign)).plus(larger, -1) for sign in ((-1, 1) if absolute else (1,))]
    if not all(excess.slope for excess in excesses):
        return None
    entries = [_entry(excess, sources[0] - inputs, atom.strict) for excess in excesses]
    return [entry for entry in entries if entry] if all(entries) else None


def output_limits(condition: Condition, inputs: int) -> list[RequirementEntry] | None:
    """Limits {output, relation, limit} that all hold exactly where the condition does. None if there are none."""
    entries = []
    for conjunct in conjuncts(condition):
        if not isinstance(conjunct, Atom) or (limits := _atom_limits(conjunct, inputs)) is None:
            return None
        entries += limits
    return entries
