"""Requirements on a model, as `--require` takes them."""

import re
from collections.abc import Sequence
from fractions import Fraction

from polyverify.arrays import Json
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.names import find_name

_TREND = re.compile(r"(.+?)\s+(?:is\s+)?(increasing|decreasing)\s+in\s+(.+)", re.IGNORECASE)
_NUMBER = re.compile(r"[+-]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})(e[+-]?\d{1,2})?", re.IGNORECASE)
_MIRROR = str.maketrans("<>", "><")
_LONGEST = 1000


def _place(name: str, names: Sequence[str], letter: str, what: str) -> int:
    if (place := find_name(name, names, letter)) is not None:
        return place
    if name.lower() == letter and len(names) == 1:
        return 0
    raise InputError(
        f"The requirement names {name!r}, which is no {what}; use one of {', '.join(names[:20])}."
    )


def _limit(text: str) -> float:
    if Fraction(repr(float(text))) != Fraction(text):
        raise InputError(f"The limit {text} has more digits than a certificate stores; give at most 15.")
    return float(text)


def parse_requirement(text: str, model: Model) -> list[Json]:
    """`y0 <= 5`, `0 < y0 <= 5` or `y0 increasing in x1`."""
    clean = text.strip().replace("≤", "<=").replace("≥", ">=").replace("−", "-")
    if len(clean) > _LONGEST:
        raise InputError(
            f"A requirement is past the limit of {_LONGEST} characters; give each its own --require."
        )
    if match := _TREND.fullmatch(clean):
        output, side = (
            _place(match[1], model.output_names, "y", "output"),
            _place(match[3], model.input_names, "x", "input"),
        )
        return [{"output": output, "relation": match[2].lower(), "input": side}]
    parts, limits = [part.strip() for part in re.split(r"([<>]=?)", clean)], []
    for left, relation, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        if _NUMBER.fullmatch(left):
            left, relation, right = right, relation.translate(_MIRROR), left
        if _NUMBER.fullmatch(right):
            limits.append(
                {
                    "output": _place(left, model.output_names, "y", "output"),
                    "relation": relation,
                    "limit": _limit(right),
                }
            )
    if not limits or 2 * len(limits) + 1 != len(parts):
        name = model.output_names[0]
        raise InputError(
            f"Cannot read the requirement {text!r}; write '{name} <= 2.5', '0 <= {name} <= 5' or "
            f"'{name} increasing in {model.input_names[0]}'."
        )
    return limits


def requirement_text(requirement: Json, model: Model) -> str:
    start = f"{model.output_names[requirement['output']]} {requirement['relation']}"
    if "limit" in requirement:
        return f"{start} {requirement['limit']!r}"
    return f"{start} in {model.input_names[requirement['input']]}"
