"""Formulas and conditions as claims and model files hold them (docs/certificates/bounds.md)."""

from collections.abc import Sequence

from polyverify.claim_shapes import ConditionPart
from polyverify.model.conditions import And, Atom, Condition, Or, conjuncts, joined
from polyverify.model.formula import Formula


def stored_formula(formula: Formula) -> list[list[object]]:
    """A formula as JSON: the list of its steps."""
    return list(map(list, formula.steps))


def formula_from(content: Sequence[Sequence[object]]) -> Formula:
    """The formula that a stored list of steps stands for."""
    return Formula(tuple(map(tuple, content)))


def _stored(condition: Condition) -> ConditionPart:
    """One part of a condition as JSON: a comparison, or a list under "all" or "any"."""
    if isinstance(condition, Atom):
        smaller, larger = stored_formula(condition.smaller), stored_formula(condition.larger)
        return {"smaller": smaller, "larger": larger, "strict": condition.strict}
    parts = list(map(_stored, condition.parts))
    return {"all": parts} if isinstance(condition, And) else {"any": parts}


def stored_conditions(condition: Condition) -> list[ConditionPart]:
    """A condition as a claim holds it: a list of parts that must all hold."""
    return list(map(_stored, conjuncts(condition)))


def condition_from(parts: Sequence[ConditionPart], kind: type[And] | type[Or] = And) -> Condition:
    """The condition that a claim's list of parts stands for."""

    def read(part: ConditionPart) -> Condition:
        if "strict" in part:
            if type(part["strict"]) is not bool:
                raise TypeError("strict is neither true nor false")
            return Atom(formula_from(part["smaller"]), formula_from(part["larger"]), part["strict"])
        return condition_from(part["all"]) if "all" in part else condition_from(part["any"], Or)

    return joined(kind, map(read, parts))
