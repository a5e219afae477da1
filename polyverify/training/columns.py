"""From what the user gives, a file, named columns or arrays, to examples and regions."""

import os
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


def _sheet(data: Data, expected: Sequence[str]) -> tuple[Sheet, Sequence[str]]:
    """The table, and the columns to predict unless others are named."""
    if isinstance(data, str | os.PathLike):
        sheet = open_sheet(data, expected)
        return sheet, sheet.names[-1:]
    is_pair = isinstance(data, tuple) and len(data) == 2
    inputs, targets = (
        (_numbered(data[0], "x"), _numbered(data[1], "y")) if is_pair else (_numbered(data, "x"), {})
    )
    names, columns = (*inputs, *targets), [*inputs.values(), *targets.values()]
    if len({np.shape(column) for column in columns}) != 1 or np.ndim(columns[0]) != 1:
        raise InputError("The columns of the data differ in length; give one number a row in each.")
    sheet = Sheet("The data", names, True, frozenset(), lambda i: _floats(columns[i], f"column {names[i]}"))
    return sheet, tuple(targets) or names[-1:]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]


def _places(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """A name that no column has may be a list with commas."""
    parts = [part for name in names for part in ([name] if name in sheet.names else name.split(","))]
    places = [find_column(sheet.names, part.strip()) for part in parts]
    if len(set(places)) < len(places):
        raise InputError(f"A column is named twice in {', '.join(parts)}; name each once.")
    return places


def read_examples(data: Data, target: Names, inputs: Names) -> tuple[Examples, tuple[str, ...]]:
    """The examples, and the columns that were left out because they hold only text."""
    if not all(isinstance(name, str) for name in ([] if target is None else np.ravel(target)[:1])):
        raise InputError("The target must name columns; pass arrays as one pair, train((x, y)).")
    targets, chosen = _listed(target), _listed(inputs)
    sheet, default = _sheet(data, [name for name in targets + chosen if "," not in name])
    outputs = _places(sheet, targets or default)
    others = [place for place in range(len(sheet.names)) if place not in outputs]
    sources = _places(sheet, chosen or [sheet.names[i] for i in others if i not in sheet.text])
    if not sources or set(sources) & set(outputs):
        raise InputError("The model needs an input column that is no target; check --target and --inputs.")
    table, count = sheet.table([*sources, *outputs]), len(sources)
    examples = Examples(
        table.values[:, :count], table.values[:, count:], table.names[:count], table.names[count:]
    )
    return examples, () if chosen else tuple(sheet.names[i] for i in others if i in sheet.text)


def read_regions(given: Regions, names: tuple[str, ...], alpha: float) -> list[Region]:
    """Each over all the inputs."""
    items = [given] if isinstance(given, str | Region) else given or ()
    return [
        Region.parse(item, names, alpha)
        if isinstance(item, str)
        else Region(item.formula(names), names, item.alpha)
        for item in items
    ]
