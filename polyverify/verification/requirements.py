"""Requirements on a model, as `--require` takes them: a trend, or a condition over inputs and outputs."""

import re
from dataclasses import dataclass
from typing import Literal

from polyverify.arrays import Json
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.conditions import Condition, condition_text, parse_condition
from polyverify.model.expressions import Expression
from polyverify.model.notation import require_length
from polyverify.model.variables import Variables
from polyverify.verification.output_limits import output_limits

_TREND = re.compile(r" (?:is )?(increasing|decreasing) in ", re.IGNORECASE)
_LIKE_A_TREND = re.compile(r"creas(es|ing)\b|\bmonoton", re.IGNORECASE)


@dataclass(frozen=True)
class Trend:
    """The output never moves against the `direction` while that input grows and the others stay."""

    output: int
    input: int
    direction: Literal["increasing", "decreasing"]


Requirement = Trend | Condition


def _place(typed: str, place: int | None, names: tuple[str, ...], what: str) -> int:
    if place is None and len(names) == 1 and typed.lower() == ("x" if what == "input" else "y"):
        return 0
    if place is None:
        raise InputError(
            f"The requirement names {typed[:60]!r}, which is no {what}; a trend takes plain names, "
            f"so use one of {', '.join(names[:20])}."
        )
    return place


def parse_requirement(text: Expression, model: Model) -> Requirement:
    """A trend such as `y0 increasing in x1`, or a condition such as `abs(y0 - y1) <= 3 or y0 < y1`."""
    if isinstance(text, str):
        require_length(text)
        if len(parts := _TREND.split(" ".join(text.split()), maxsplit=1)) > 1:
            output, direction, source = parts
            variables = Variables(model.input_names, model.output_names)
            if (place := variables.find_output(output)) is None and variables.find_input(output) is not None:
                raise InputError(f"The requirement starts with the input {output!r}; name an output first.")
            return Trend(
                _place(output, place, model.output_names, "output"),
                _place(source, variables.find_input(source), model.input_names, "input"),
                "increasing" if direction.lower() == "increasing" else "decreasing",
            )
    try:
        return parse_condition(text, model.input_names, model.output_names)
    except InputError:
        if isinstance(text, str) and _LIKE_A_TREND.search(text):
            raise InputError(
                f"Cannot read {text[:60]!r} as a trend; write 'OUTPUT increasing in INPUT', or decreasing."
            ) from None
        raise


def claim_entries(requirement: Requirement, model: Model) -> list[Json]:
    """Entries for a `bounds` claim that together say exactly what the requirement does."""
    if isinstance(requirement, Trend):
        return [{"output": requirement.output, "relation": requirement.direction, "input": requirement.input}]
    if (entries := output_limits(requirement, model.inputs)) is None:
        name = Variables(model.input_names, model.output_names).words[model.inputs]
        raise InputError(
            f"The requirement {requirement_text(requirement, model)[:200]!r} is not made of limits on single "
            f"outputs; write ones such as '0 <= {name} <= 5' or 'abs({name} - 2) < 1', joined by 'and'."
        )
    return entries


def requirement_text(requirement: Requirement | Json, model: Model) -> str:
    """A requirement, or an entry of a claim, as `--require` takes it."""
    if isinstance(requirement, Trend):
        (requirement,) = claim_entries(requirement, model)
    if not isinstance(requirement, dict):
        return condition_text(requirement, model.input_names, model.output_names)
    start = f"{model.output_names[requirement['output']]} {requirement['relation']}"
    if "limit" in requirement:
        return f"{start} {requirement['limit']!r}"
    return f"{start} in {model.input_names[requirement['input']]}"
