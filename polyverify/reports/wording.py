"""Small pieces of a report's sentences."""

from collections.abc import Sequence

from polyverify.arrays import Json
from polyverify.digits import above, below, resolving
from polyverify.digits import exact as exact
from polyverify.escaping import NO_BREAK
from polyverify.model import Model
from polyverify.verification.requirements import requirement_text

SENTENCE_COORDINATES = 8
TABLE_COORDINATES = 200
MODEL_ROLES = {
    "model.json": "the model",
    "original.json": "the original",
    "compressed.json": "the compressed",
    "a.json": "model A",
    "b.json": "model B",
}


def shortened(text: str, most: int = 40) -> str:
    """Cut in the middle, since long names often differ only at their ends."""
    tail = most // 4
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[len(text) - tail :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def measured(value: float | None) -> str:
    """A figure that was measured on rows, and so has no safe side."""
    return "undefined" if value is None else f"{value:.4g}"


def rows_text(fit: Json) -> str:
    """On which rows a fit was measured."""
    table = f" of {fit['table']}" if fit["table"] else ""
    rows = f"{counted(fit['rows'], 'row')}{table}"
    if fit["rows_in_box"] == fit["rows"]:
        return f"{rows}, all in the box"
    return f"{fit['rows_in_box']:,} of the {rows} lie in the box, and only those count"


def sentence(clause: str) -> str:
    """The clause with a capital and a full stop."""
    return clause[:1].upper() + clause[1:].removesuffix(".") + "."


def located(point: Sequence[float], names: Sequence[str], most: int = SENTENCE_COORDINATES) -> str:
    """A point by name, unrounded. Past `most` coordinates, it says how many more there are."""
    pairs = zip(names[:most], point, strict=False)
    shown = ", ".join(f"{shortened(name)}{NO_BREAK}={NO_BREAK}{exact(value)}" for name, value in pairs)
    rest = len(point) - most
    return f"{shown} and {rest:,} more in certificate.json" if rest > 0 else shown


def required_text(requirement: Json, model: Model) -> str:
    """A requirement of a claim of `bounds`, in full."""
    return str(requirement.get("text") or requirement_text(requirement, model))


def grid_text(entry: Json, model: Model) -> str:
    """A hidden node's grid: rounded inward if the node leaves it, and else outward, so that this stays true."""
    lo, hi = entry["grid"]
    low, high = (resolving(end, 1e-6 * (hi - lo)) for end in (lo, hi))
    if entry["status"] == "leaves":
        text = f"{above(lo, low)} to {below(hi, high)}"
    else:
        text = f"{below(lo, low)} to {above(hi, high)}"
    _, scale, shift = model.views[entry["node"]]
    return text if (scale, shift) == (1, 0) else f"{text} (after its scale and shift)"
