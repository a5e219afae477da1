"""Rows of inputs with the values that were observed there, as `--box-from` and `--target` name them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.data.formats import open_sheet
from polyverify.data.points import given_rows, input_columns
from polyverify.data.sheet import Sheet, find_column
from polyverify.errors import InputError, listing, refusing
from polyverify.model import Model
from polyverify.model.names import find_name
from polyverify.storage import PathLike

TargetLike = str | Sequence[str] | ArrayLike


@dataclass(frozen=True, eq=False)
class Observations:
    """Rows of inputs `x` with the values `y` that were observed there, one column for each name in `columns`.

    `outputs` gives the model's output for each column. It is None if the one column holds class numbers.
    `table` and `sha256` identify the file, if there was one, and `notes` say which of its rows were left out.
    """

    x: Floats
    y: Floats
    columns: tuple[str, ...]
    outputs: tuple[int, ...] | None
    table: str | None = None
    sha256: str | None = None
    notes: tuple[str, ...] = ()


def _column_names(target: TargetLike) -> list[str] | None:
    """The names that `target` gives, or None if it gives values."""
    names = [target] if isinstance(target, str) else target
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        return list(map(str, names))
    return None


def _matched_outputs(columns: Sequence[str], y: Floats, model: Model) -> tuple[int, ...] | None:
    """Match columns to outputs by name, or else by position. None if one column holds class numbers."""
    count = len(model.outputs)
    places = [find_name(name, model.output_names, "y") for name in columns]
    named = tuple(place for place in places if place is not None)
    if len(set(named)) == len(columns):
        return named
    if len(columns) == count and all(place in (None, position) for position, place in enumerate(places)):
        return tuple(range(count))
    if len(columns) == 1 and np.isin(y, np.arange(count)).all():
        return None
    raise InputError(
        f"The targets ({listing(columns)}) do not match the outputs ({listing(model.output_names)}); "
        f"give one target for each output, or one column of classes from 0 to {count - 1}."
    )


def _only(sheet: Sheet, kept: Sequence[int]) -> Sheet:
    """The sheet with just these columns."""
    return replace(
        sheet,
        names=tuple(sheet.names[column] for column in kept),
        text=frozenset(place for place, column in enumerate(kept) if column in sheet.text),
        counters=frozenset(place for place, column in enumerate(kept) if column in sheet.counters),
        convert=lambda place: sheet.convert(kept[place]),
    )


def _from_table(path: PathLike, model: Model, target: TargetLike) -> Observations:
    """The model's inputs and the `target` columns of a table. No target is taken for an input."""
    if (names := _column_names(target)) is None:
        raise InputError("The target of a table is the name of a column; give one, or a list of them.")
    sheet = open_sheet(path, model.input_names)
    targets = [find_column(sheet.names, name) for name in names]
    others = [column for column in range(len(sheet.names)) if column not in targets]
    for column in targets:
        if sheet.names[column] in model.input_names:
            raise InputError(
                f"The target {sheet.names[column]!r} is an input of the model; name another column."
            )
    inputs = [others[place] for place in input_columns(_only(sheet, others), model)]
    table = sheet.table([*inputs, *targets])
    x, y = np.hsplit(table.values, [model.inputs])
    columns = table.names[model.inputs :]
    outputs = _matched_outputs(columns, y, model)
    return Observations(x, y, columns, outputs, os.path.basename(path), sheet.sha256, sheet.notes)


def _split_targets(source: Any, target: TargetLike) -> tuple[Any, Any, Sequence[str]]:
    """A data frame or an array without its targets; the targets' values; and their names, if they have any."""
    if (names := _column_names(target)) is None:
        return source, target, [str(label) for label in getattr(target, "columns", ())]
    if not hasattr(source, "columns"):
        raise InputError("An array has no named columns; give the target as an array of values too.")
    labels = list(source.columns)
    chosen = [labels[find_column(list(map(str, labels)), name)] for name in names]
    return source[[label for label in labels if label not in chosen]], source[chosen], list(map(str, chosen))


def observations_of(source: PathLike | ArrayLike | None, target: TargetLike, model: Model) -> Observations:
    """The rows of `box_from` with their targets, from a file, a data frame or an array."""
    if source is None:
        raise InputError("--target names a column of a table; give that table as --box-from.")
    if isinstance(source, str | os.PathLike):
        return _from_table(source, model, target)
    inputs, values, names = _split_targets(source, target)
    x, _ = given_rows(inputs, model)
    with refusing("The target's values are no numbers; give a column's name or an array."):
        y = np.array(values, dtype=float)
    if y.ndim not in (1, 2) or len(y) != len(x) or not y.size:
        raise InputError(f"The target has shape {y.shape}; give a value for each of the {len(x)} rows.")
    if not np.isfinite(y).all():
        raise InputError("A target holds NaN or infinity; remove that row or fill it in.")
    y = y.reshape(len(x), -1)
    if not names:
        names = model.output_names if y.shape[1] == len(model.outputs) else ["the target"] * y.shape[1]
    return Observations(x, y, tuple(names), _matched_outputs(names, y, model))
