"""A model's inputs, and outputs, among the columns of a table."""

import os
import re
from collections.abc import Sequence

from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.data.formats import open_sheet
from polyverify.data.sheet import NumericTable, Sheet, find_column
from polyverify.errors import InputError, listing
from polyverify.model import Model
from polyverify.model.frames import checked_rows
from polyverify.model.names import are_positional, name_key
from polyverify.storage import PathLike

_OUTPUT_NAME = re.compile(r"(y|z|f|targets?|labels?|outputs?|out|response) ?\d*")
_INPUT_NAME = re.compile(r"(x|inputs?|in|features?|arr) ?\d*")


def _by_name(sheet: Sheet, names: Sequence[str]) -> list[int] | None:
    """The columns with these names, if the sheet has them all."""
    return [find_column(sheet.names, name) for name in names] if sheet.has_columns(names) else None


def input_columns(sheet: Sheet, model: Model, with_outputs: bool = False) -> list[int]:
    """The column of each input: by name if the names are there, else by position if that is clear.

    `with_outputs` says that the table also has a column for each output.
    """
    keys = list(map(name_key, sheet.names))
    if are_positional(model.input_names):
        # With one more of x0, x1, ... the table was made for another model.
        if f"x{model.inputs}" not in keys and (named := _by_name(sheet, model.input_names)):
            return named
    elif sheet.has_columns(model.input_names) or (sheet.has_header and not all(map(str.isdigit, keys))):
        shares_a_name = not set(keys).isdisjoint(map(name_key, model.input_names))
        if shares_a_name or not any(map(_INPUT_NAME.fullmatch, keys)):
            return [find_column(sheet.names, name) for name in model.input_names]
    columns = list(range(len(keys)))
    expected = model.inputs + with_outputs * len(model.outputs)
    if len(columns) > expected:
        columns = [column for column in columns if column not in sheet.text | sheet.counters]
    if sheet.has_header:
        like_inputs = [column for column in columns if _INPUT_NAME.fullmatch(keys[column])]
        if len(like_inputs) == model.inputs:
            return sorted(like_inputs, key=lambda column: (len(keys[column]), keys[column]))
        for count in range(1, len(model.outputs) + 1):  # in x, y, z only the last is an output
            outputs = [column for column in columns if _OUTPUT_NAME.fullmatch(keys[column])][-count:]
            if len(columns) - len(outputs) == model.inputs < len(columns):
                return [column for column in columns if column not in outputs]
    if len(columns) != expected:
        held = f"{len(keys)} columns ({listing(sheet.names)})"
        needed = f"{model.inputs} inputs" + (f" and {len(model.outputs)} outputs" if with_outputs else "")
        raise InputError(
            f"{sheet.source} has {held} for a model with {needed}; "
            f"keep just those, or head the inputs' columns {listing(model.input_names)}."
        )
    return columns[: model.inputs]


def read_points(path: PathLike, model: Model) -> NumericTable:
    """The columns that are the model's inputs, in its order."""
    sheet = open_sheet(path, model.input_names)
    return sheet.table(input_columns(sheet, model))


def given_rows(source: PathLike | ArrayLike, model: Model) -> tuple[Floats, Sequence[str]]:
    """The model's inputs from a table's path, a data frame or an array, and a remark on each row that was left out."""
    if isinstance(source, str | os.PathLike):
        table = read_points(source, model)
        return table.values, table.notes
    if not len(rows := checked_rows(source, model.input_names, "row")):
        raise InputError("There are no rows; give at least one.")
    return rows, ()


def read_samples(path: PathLike, model: Model) -> tuple[Floats, Floats]:
    """The inputs in a table, and the outputs that the model is said to give there."""
    sheet = open_sheet(path, model.input_names)
    inputs = input_columns(sheet, model, with_outputs=True)
    others = sorted(set(range(len(sheet.names))) - set(inputs) - sheet.text - sheet.counters)
    values = sheet.table([*inputs, *(_by_name(sheet, model.output_names) or others)]).values
    return values[:, : model.inputs], values[:, model.inputs :]
