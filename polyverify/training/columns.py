"""From what the user gives, a file, named columns or arrays, to examples and regions."""

import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.sheet import Sheet, find_column
from polyverify.errors import InputError
from polyverify.gates.region import Region
from polyverify.readers.tables import open_sheet
from polyverify.training.dataset import Examples

Data = Any  # a path, a mapping or data frame of columns, an array of rows, or a pair (inputs, targets)
Names = str | Sequence[str] | None
Regions = str | Region | Sequence[str | Region] | None

_NOTES_NAME = re.compile(r"note|remar|[ck]omment|bemerk|anmerk|observa|descri|info", re.IGNORECASE)
_MOST_CLASSES = 20


def _floats(values: Any, what: str) -> Floats:
    try:
        array = np.asarray(values)
        if array.dtype.kind in "biufO":
            return array.astype(float)
    except (TypeError, ValueError):
        pass
    raise InputError(f"Cannot read {what} as real numbers; give numbers only, in rows of one length.")


def _numbered(values: Any, letter: str) -> dict[str, Any]:
    if hasattr(values, "keys") and np.ndim(values) != 1:  # a data frame, and not one series of it
        return {str(name): values[name] for name in values}
    array = _floats(values, "the data")
    if array.ndim not in (1, 2):
        raise InputError(f"The data have shape {array.shape}; give an array of shape (rows, columns).")
    return {f"{letter}{i}": column for i, column in enumerate(np.atleast_2d(array.T))}


def _last_measured(sheet: Sheet) -> str:
    """The column to predict by default: the last, not counting notes, dates and ids after it."""
    for place, name in reversed(list(enumerate(sheet.names))):
        if place not in sheet.text | sheet.counters:
            return name
        if place in sheet.text and not _NOTES_NAME.search(name):
            words = sheet.words(place)
            # Classes, or results that are still to be filled in, may well be what the user wants predicted.
            are_classes = all(words) and 2 <= len(set(words)) <= min(_MOST_CLASSES, len(words) / 3)
            if are_classes or not any(words):
                raise InputError(
                    f"The last column of {sheet.source}, {name[:40]}, holds no numbers; "
                    "name the column to predict with --target, or write its classes as numbers."
                )
    raise InputError(
        f"{sheet.source} has no column of measurements; name the columns with --target and --inputs."
    )


def _sheet(data: Data, expected: Sequence[str]) -> tuple[Sheet, Sequence[str]]:
    """The table, and the columns that were given apart as targets."""
    if isinstance(data, str | os.PathLike):
        return open_sheet(data, expected), ()
    is_pair = isinstance(data, tuple) and len(data) == 2
    inputs, targets = (
        (_numbered(data[0], "x"), _numbered(data[1], "y")) if is_pair else (_numbered(data, "x"), {})
    )
    names, columns = (*inputs, *targets), [*inputs.values(), *targets.values()]
    if len({np.shape(column) for column in columns}) != 1 or np.ndim(columns[0]) != 1:
        raise InputError("The columns of the data differ in length; give one number a row in each.")
    sheet = Sheet("The data", names, True, frozenset(), lambda i: _floats(columns[i], f"column {names[i]}"))
    return sheet, tuple(targets)


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _places(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """A name that no column has may be a list with commas."""
    parts = [part for name in names for part in ([name] if name in sheet.names else name.split(","))]
    places = [find_column(sheet.names, part.strip()) for part in parts]
    if len(set(places)) < len(places):
        raise InputError(f"A column is named twice in {', '.join(parts)}; name each once.")
    return places


def read_examples(data: Data, target: Names, inputs: Names) -> tuple[Examples, list[str]]:
    """The examples, and a remark on each part of the table that was left out."""
    if not all(isinstance(name, str) for name in ([] if target is None else np.ravel(target)[:1])):
        raise InputError("The target must name columns; pass arrays as one pair, train((x, y)).")
    targets, chosen = _listed(target), _listed(inputs)
    sheet, default = _sheet(data, [name for name in targets + chosen if "," not in name])
    outputs = _places(sheet, targets or default or [_last_measured(sheet)])
    others = [place for place in range(len(sheet.names)) if place not in outputs]
    numeric = [place for place in others if place not in sheet.text]
    measured = [place for place in numeric if place not in sheet.counters] or numeric
    sources = _places(sheet, chosen or [sheet.names[place] for place in measured])
    if not sources or set(sources) & set(outputs):
        raise InputError("The model needs an input column that is no target; check --target and --inputs.")
    table, count = sheet.table([*sources, *outputs]), len(sources)
    examples = Examples(
        table.values[:, :count], table.values[:, count:], table.names[:count], table.names[count:]
    )
    remarks = list(sheet.notes)
    for reason, places in (
        ("hold only text", sheet.text),
        ("only number or date the rows", sheet.counters - sheet.text),
    ):
        if unused := [
            sheet.names[place] for place in others if place in places and place not in sources and not chosen
        ]:
            remarks.append(f"Left out, since they {reason}: {', '.join(unused)}.")
    return examples, remarks


def read_regions(given: Regions, names: tuple[str, ...], alpha: float) -> list[Region]:
    """Each over all the inputs."""
    items = [given] if isinstance(given, str | Region) else given or ()
    return [
        Region.parse(item, names, alpha)
        if isinstance(item, str)
        else Region(item.formula(names), names, item.alpha)
        for item in items
    ]
