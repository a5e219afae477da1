"""Requirements on a model, as `--require` takes them: a trend, or a condition over inputs and outputs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from polyverify.arrays import Floats, each
from polyverify.claim_shapes import Conditions, JudgedEntry, RequirementEntry
from polyverify.claim_texts import Named, required_text, spelled_condition
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import BoxLike
from polyverify.model.conditions import Condition, all_of, parse_condition
from polyverify.model.expressions import Expression
from polyverify.model.notation import require_length
from polyverify.model.stored_conditions import stored_conditions
from polyverify.model.variables import Variables
from polyverify.readers.vnnlib import is_vnnlib_path, read_vnnlib
from polyverify.statements.output_limits import output_limits
from polyverify.storage import PathLike
from polyverify.verdicts import Verdict

_TREND = re.compile(r" (?:is )?(increasing|decreasing) in ", re.IGNORECASE)
_LIKE_A_TREND = re.compile(r"creas(es|ing)\b|\bmonoton", re.IGNORECASE)


@dataclass(frozen=True)
class Trend:
    """The output never moves against the `direction` while that input grows and the others stay."""

    output: int
    input: int
    direction: Literal["increasing", "decreasing"]


Requirement = Trend | Condition
Expressions: TypeAlias = "Expression | Iterable[Expression]"
Requirements: TypeAlias = "Expression | PathLike | Iterable[Expression | PathLike]"


def _place(typed: str, place: int | None, names: tuple[str, ...], what: str) -> int:
    """The number of the input or output that a trend names. A plain x or y will do where there is only one."""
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


def parse_where(texts: "Expressions | None", model: Model) -> Condition | None:
    """The condition that all of these hold, or None if there are none."""
    return all_of(parse_condition(text, model.input_names, model.output_names) for text in each(texts))


@dataclass(frozen=True)
class Specification:
    """All that `--require` was given. A property file also brings the `box` on which it speaks."""

    requirements: tuple[Requirement, ...]
    box: BoxLike | None = None

    @staticmethod
    def of(texts: "Requirements | None", model: Model) -> "Specification":
        """From expressions, trends and the paths of VNN-LIB files."""
        requirements: list[Requirement] = []
        boxes = set()
        for text in each(texts):
            if is_vnnlib_path(text):
                stated = read_vnnlib(text.strip() if isinstance(text, str) else text, model)
                requirements.append(stated.requirement)
                boxes.add(stated.box)
            else:
                requirements.append(parse_requirement(text, model))
        if len(boxes) > 1:
            raise InputError(
                "The property files have different boxes, and a claim has one; run each on its own."
            )
        return Specification(tuple(requirements), next(iter(boxes), None))

    def chosen_box(self, box: BoxLike | None, box_from: object) -> BoxLike | None:
        """The property files' box, or else the user's."""
        if self.box is not None and (box is not None or box_from is not None):
            raise InputError(
                "A property file states its own box; leave out --box and --box-from, or change the file."
            )
        return box if self.box is None else self.box

    def require_free_inputs(self, box: Floats, model: Model) -> None:
        """Refuse a trend in an input that the box fixes, which would hold for no reason."""
        for side in (part.input for part in self.requirements if isinstance(part, Trend)):
            if box[side, 0] == box[side, 1]:
                raise InputError(
                    f"The box fixes {model.input_names[side]}, so nothing can rise or fall in it; give it a range."
                )

    def as_conditions(self, model: Model) -> Conditions:
        """All of it as one claim's conditions on single inputs. There must be a condition, and no trend."""
        if trends := [part for part in self.requirements if isinstance(part, Trend)]:
            raise InputError(
                f"{requirement_text(trends[0], model)!r} is a trend, which no single input meets or fails; "
                "give a condition, or prove the trend with bounds."
            )
        if (condition := all_of(part for part in self.requirements if not isinstance(part, Trend))) is None:
            raise InputError(
                f"There is no specification; give one such as --require '{model.output_names[0]} >= 1'."
            )
        return stored_conditions(condition)


def claim_entries(requirement: Requirement, model: Model, as_limits: bool = True) -> list[RequirementEntry]:
    """Entries for a `bounds` claim that together say exactly what the requirement does.

    With `as_limits`, limits on single outputs are entries of their own, which the outputs' extremes judge.
    """
    if isinstance(requirement, Trend):
        return [{"output": requirement.output, "relation": requirement.direction, "input": requirement.input}]
    limits = output_limits(requirement, model.inputs) if as_limits else None
    return limits or [{"condition": stored_conditions(requirement)}]


def requirement_text(requirement: Requirement, model: Model) -> str:
    """A requirement as `--require` takes it."""
    if isinstance(requirement, Trend):
        return required_text(claim_entries(requirement, model)[0], model)
    return spelled_condition(requirement, model)


@dataclass(frozen=True)
class JudgedRequirement:
    """A requirement with its verdict. One that limits an output on both sides is judged as two.

    Attributes
    ----------
    text : str
        The requirement, as `require` takes it.
    verdict : Verdict
        `proved`, `refuted` or `undecided`.
    points : tuple of tuple of float
        If it is refuted: an input at which it fails, or for a trend two that differ in one input alone.
    """

    text: str
    verdict: Verdict
    points: tuple[tuple[float, ...], ...]

    @staticmethod
    def of(entry: JudgedEntry, names: Named) -> "JudgedRequirement":
        """From an entry of a claim's `requirements`."""
        points = tuple(map(tuple, entry["points"]))
        return JudgedRequirement(required_text(entry, names), Verdict(entry["verdict"]), points)
