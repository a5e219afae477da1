"""Small pieces of a report's sentences."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple

from polyverify.digits import exact
from polyverify.escaping import NO_BREAK
from polyverify.measurements import MeasuredClasses, MeasuredFit
from polyverify.reports.document import Cell, TextTable

_SENTENCE_COORDINATES = 8
TABLE_COORDINATES = 200
LONGEST_FORMULA = 100_000  # characters. Shared steps can make a formula exponentially longer than its file
_NAME_AND_UNIT = re.compile(r"(.{1,200}) [\[(](.{1,40})[\])]")
MODEL_ROLES = {
    "model.json": "the model",
    "original.json": "the original",
    "compressed.json": "the compressed",
    "a.json": "model A",
    "b.json": "model B",
}


def shortened(text: str, most: int = 40) -> str:
    """A name of at most so many letters. It is cut in the middle, since long names often differ only at their
    ends.
    """
    tail = most // 4
    return text if len(text) <= most else f"{text[: most - tail - 1]}…{text[len(text) - tail :]}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 edge" or "1,200 edges"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def rows_text(fit: MeasuredFit) -> str:
    """On which rows a fit was measured."""
    table = f" of {fit.table}" if fit.table else ""
    rows = f"{counted(fit.rows, 'row')}{table}"
    place = "the box where the conditions hold" if fit.conditioned else "the box"
    if fit.rows_in_box == fit.rows:
        return f"{rows}, all in {place}"
    return f"the {fit.rows_in_box:,} of {rows} that lie in {place}"


def error_rows(fit: MeasuredFit) -> Iterator[tuple[str, ...]]:
    """The column, the model, the RMSE, the largest error and R². Measured figures have no safe side."""
    for target in fit.targets:
        for file, errors in target.errors.items():
            figures = ("undefined" if value is None else f"{value:.4g}" for value in astuple(errors))
            yield target.column, MODEL_ROLES[file], *figures


def accuracy_rows(classes: MeasuredClasses) -> list[tuple[str, ...]]:
    """The column, the model and its accuracy."""
    return [(classes.column, MODEL_ROLES[file], f"{share:.1%}") for file, share in classes.accuracy.items()]


def capitalised(text: str) -> str:
    """The text with a capital first letter. The other letters, which may be a user's name, keep their case."""
    return text[:1].upper() + text[1:]


def sentence(clause: str) -> str:
    """The clause with a capital and a full stop."""
    return capitalised(clause).removesuffix(".") + "."


def located(point: Sequence[float], names: Sequence[str], most: int = _SENTENCE_COORDINATES) -> str:
    """A point by name, unrounded. Past `most` coordinates, it says how many more there are."""
    pairs = zip(names[:most], point, strict=False)
    shown = ", ".join(f"{shortened(name)}{NO_BREAK}={NO_BREAK}{exact(value)}" for name, value in pairs)
    rest = len(point) - most
    return f"{shown} and {rest:,} more in certificate.json" if rest > 0 else shown


def output_table(names: Sequence[str], head: Sequence[str], rows: Sequence[Sequence[Cell]]) -> TextTable:
    """One row for each output. A unit at the end of a name, as in `power (kW)`, gets a column of its own."""
    matches = [_NAME_AND_UNIT.fullmatch(name) for name in names]
    if any(matches):
        head = ["Unit", *head]
        rows = [[match[2] if match else "", *row] for match, row in zip(matches, rows, strict=True)]
        names = [match[1] if match else name for match, name in zip(matches, names, strict=True)]
    named = ([shortened(name), *row] for name, row in zip(names, rows, strict=True))
    return TextTable.of(["Output", *head], named, len(names))
