"""From what the user gives, a file, named columns or arrays, to examples and regions."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from polyverify.arrays import Floats, each
from polyverify.data.formats import open_sheet
from polyverify.data.numerals import is_text
from polyverify.data.sheet import SAMPLE_CELLS, Sheet, find_column
from polyverify.errors import InputError, refusing
from polyverify.model.region import Region
from polyverify.training.dataset import Examples
from polyverify.training.labels import MOST_CLASSES, class_names, one_hot, require_labels

Data = Any  # a path, a mapping or data frame of columns, an array of rows, or a pair (inputs, targets)
Names = str | Sequence[str] | None
Regions = str | Region | Sequence[str | Region] | None

_NOTES_NAME = re.compile(r"note|remar|[ck]omment|bemerk|anmerk|observa|descri|info", re.IGNORECASE)
_LABELS_NAME = re.compile(r"class|label|target|categor|outcome|species|diagnosis|^y$", re.IGNORECASE)


def _floats(values: Any, what: str) -> Floats:
    """The values as a float array. `what` names them if they are refused."""
    with refusing(f"Cannot read {what} as real numbers; give numbers only, in rows of one length."):
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError("text, dates and complex numbers would convert, with a loss")
        return array.astype(float)


def _are_words(values: Any) -> bool:
    """Whether this is one column of text, by the rule for files."""
    cells = list(islice(values, SAMPLE_CELLS)) if np.iterable(values) else []
    words = [cell.strip() for cell in cells if isinstance(cell, str)]
    return 2 * len(words) > len(cells) and is_text(words)


def _numbered(values: Any, letter: str) -> dict[str, Any]:
    """The columns of a frame under their names, or those of an array as x0, x1, ... with this `letter`."""
    if hasattr(values, "keys") and np.ndim(values) != 1:  # a data frame, and not one series of it
        return {str(name): values[name] for name in values}
    array = np.asarray(values) if _are_words(values) else _floats(values, "the data")
    if array.ndim not in (1, 2):
        raise InputError(f"The data have shape {array.shape}; give an array of shape (rows, columns).")
    return {f"{letter}{i}": column for i, column in enumerate(np.atleast_2d(array.T))}


def _last_measured(sheet: Sheet, classify: bool) -> str:
    """The column to predict by default: the last, not counting notes, dates and ids after it."""
    for place, name in reversed(list(enumerate(sheet.names))):
        if place not in sheet.text | sheet.counters:
            return name
        if place in sheet.text and not _NOTES_NAME.search(name):
            words = sheet.words(place)[:SAMPLE_CELLS]
            are_labels = all(words) and 2 <= len(set(words)) <= min(MOST_CLASSES, len(words) / 3)
            # Labels may as well name the batch or the operator, and the model would then be of another thing.
            if are_labels and (_LABELS_NAME.search(name) or classify):
                return name
            if are_labels or not any(words):  # an empty column holds results that are still to be filled in
                alternative = "pass --classify to predict its labels, or " if are_labels else ""
                raise InputError(
                    f"The last column of {sheet.source}, {name[:40]}, holds no numbers; "
                    f"{alternative}name the column to predict with --target."
                )
    raise InputError(
        f"{sheet.source} has no column of measurements; name the columns with --target and --inputs."
    )


def _sheet(data: Data, expected: Sequence[str]) -> tuple[Sheet, Sequence[str]]:
    """The table, and the columns that were given apart as targets."""
    if isinstance(data, str | os.PathLike):
        return open_sheet(data, expected), ()
    is_pair = isinstance(data, tuple) and len(data) == 2
    inputs = _numbered(data[0] if is_pair else data, "x")
    targets = _numbered(data[1], "y") if is_pair else {}
    names = (*inputs, *targets)
    columns = [*inputs.values(), *targets.values()]
    if len({np.shape(column) for column in columns}) != 1 or np.ndim(columns[0]) != 1:
        raise InputError("The columns of the data differ in length; give one number a row in each.")
    sheet = Sheet(
        "The data",
        names,
        has_header=True,
        text=frozenset(place for place, column in enumerate(columns) if _are_words(column)),
        convert=lambda place: _floats(columns[place], f"column {names[place]}"),
        words=lambda place: ["" if cell is None else str(cell).strip() for cell in columns[place]],
    )
    return sheet, tuple(targets)


def _places(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """The columns that the user named. A name that no column has may be a list with commas."""
    parts = [part for name in names for part in ([name] if name in sheet.names else name.split(","))]
    places = [find_column(sheet.names, part.strip()) for part in parts]
    if len(set(places)) < len(places):
        raise InputError(f"A column is named twice in {', '.join(parts)}; name each once.")
    return places


def _labelled(sheet: Sheet, sources: list[int], outputs: list[int], classes: Sequence[str]) -> Examples:
    """The examples of a classifier, for these `classes` or else for those in the table."""
    if len(outputs) > 1:
        raise InputError("A classifier predicts one column of labels; name that one with --target.")
    (place,) = outputs
    column = sheet.names[place]
    if place in sheet.text:
        labels = sheet.words(place)
    else:
        labels = [repr(value + 0).removesuffix(".0") for value in sheet.convert(place).tolist()]
    require_labels(labels, column)
    classes = classes or class_names(labels, column)
    targets, names = one_hot(labels, classes, column)
    table = sheet.table(sources)
    return Examples(table.values, targets, table.names, names, tuple(classes), column)


def read_test_examples(data: Data, like: Examples) -> Examples:
    """Another table's examples, with the columns and the classes of `like`."""
    target = like.label_column or like.output_names
    return read_examples(data, target, like.input_names, bool(like.classes), like.classes)[0]


def read_examples(
    data: Data, target: Names, inputs: Names, classify: bool = False, classes: Sequence[str] = ()
) -> tuple[Examples, list[str]]:
    """The examples, and a remark on each part of the table that was left out.

    A target of text holds labels, and with `classify` so does one of numbers.
    """
    if not all(isinstance(name, str) for name in ([] if target is None else np.ravel(target)[:1])):
        raise InputError("The target must name columns; pass arrays as one pair, train((x, y)).")
    targets, chosen = ([str(name) for name in each(names)] for names in (target, inputs))
    sheet, default = _sheet(data, [name for name in targets + chosen if "," not in name])
    outputs = _places(sheet, targets or default or [_last_measured(sheet, classify)])
    others = [place for place in range(len(sheet.names)) if place not in outputs]
    numeric = [place for place in others if place not in sheet.text]
    measured = [place for place in numeric if place not in sheet.counters] or numeric
    sources = _places(sheet, chosen or [sheet.names[place] for place in measured])
    if not sources or set(sources) & set(outputs):
        raise InputError("The model needs an input column that is no target; check --target and --inputs.")
    remarks = list(sheet.notes)
    if classify or not sheet.text.isdisjoint(outputs):
        examples = _labelled(sheet, sources, outputs, classes)
    else:
        table = sheet.table([*sources, *outputs])
        x, y = np.hsplit(table.values, [len(sources)])
        examples = Examples(x, y, table.names[: len(sources)], table.names[len(sources) :])
        if y.shape[1] == 1 and set(np.unique(y).tolist()) == {0, 1}:
            remarks.append(f"{table.names[-1]} is fitted as a number; if it is a class, pass --classify.")
    if sheet.sha256:
        examples = replace(examples, file=(sheet.source, sheet.sha256))
    for reason, places in (
        ("hold only text", sheet.text),
        ("only number or date the rows", sheet.counters - sheet.text),
    ):
        unused = [sheet.names[place] for place in others if place in places and place not in sources]
        if unused and not chosen:
            remarks.append(f"Left out, since they {reason}: {', '.join(unused)}.")
    return examples, remarks


def read_regions(given: Regions, names: tuple[str, ...], alpha: float) -> list[Region]:
    """The regions that the user gave, each as a function of all the inputs."""
    return [
        Region.parse(item, names, alpha)
        if isinstance(item, str)
        else Region(item.formula(names), names, item.alpha)
        for item in each(given)
    ]
