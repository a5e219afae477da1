"""From a grid of text to named columns of numbers."""

import math
import re
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.grid import CellGrid, stripped
from polyverify.data.layout import find_layout
from polyverify.data.numerals import SIGNS, decimal_mark, is_label, is_number, is_text, numbers
from polyverify.data.sheet import SAMPLE_CELLS, Sheet
from polyverify.data.summaries import MOST_SUMMARY_ROWS, SUMMARY_LABEL, count_summary_rows
from polyverify.errors import InputError
from polyverify.model.names import positional_names

_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)*|\.\.\.\d+")  # as pandas and R's readr fill in a missing name
_COUNTER_NAME = re.compile(r"index|idx|level_0|#|n[or]\.?|row|run|(\w+[ _])?id", re.IGNORECASE)

_DATE_NAME = re.compile(r"(\w+[ _])?(date|datum|fecha)", re.IGNORECASE)
_SERIAL_DATE = re.compile(r"[2-6]\d{4}([.,]\d*)?")  # a spreadsheet's count of days, from 1954 to 2091


class _TextColumns:
    """The columns below the header, each turned into numbers when it is first needed.

    `separator` is None for a worksheet.
    """

    def __init__(self, source: str, grid: CellGrid, header: list[str] | None, separator: str | None) -> None:
        self.source = source
        self.grid = grid
        self.separator = separator
        self.width = grid.cells.shape[1]
        self.labels = [*(header or ()), *[""] * self.width][: self.width]
        self._values: dict[int, Floats] = {}

    def sample(self, column: int, rows: slice = slice(None)) -> list[str]:
        """The first cells of a column that are not empty."""
        cells = self.grid.cells[rows, column]
        if not all(sample := stripped(cells[:SAMPLE_CELLS])):
            sample = [cell for cell in stripped(cells[cells != ""][:SAMPLE_CELLS]) if cell]
        return sample

    @cached_property
    def _marks(self) -> list[str | None]:
        """Each column's decimal mark, if its first cells show one."""
        return [decimal_mark(self.sample(column)) for column in range(self.width)]

    @cached_property
    def _shared_marks(self) -> set[str]:
        """The decimal marks that a column without its own may take over from the others."""
        # Between commas, one column of cells like "1,2" may as well hold lists.
        if self.separator == "," and self._marks.count(",") < 2:
            return {"."} & set(self._marks)
        return set(filter(None, self._marks))

    def _mark(self, column: int) -> str | None:
        """The column's own decimal mark, else the one that the others share. None if that leaves a doubt."""
        if mark := self._marks[column]:
            return mark
        cells = self.grid.cells[:, column]
        marked = cells[(np.strings.find(cells, ".") >= 0) | (np.strings.find(cells, ",") >= 0)].tolist()
        if mark := decimal_mark(marked):
            return mark
        if len(self._shared_marks) == 1:
            return next(iter(self._shared_marks))
        return None if any(map(self._is_doubtful, marked)) else "."

    def _is_doubtful(self, cell: str) -> bool:
        """Whether the cell is a number such as 1,234, whose mark may be of either kind."""
        doubts_point = bool(self._shared_marks) or self.separator == ";"
        return ("," in cell or ("." in cell and doubts_point)) and is_number(cell.strip())

    def values(self, column: int) -> Floats:
        """A column as numbers. NaN marks a cell that is none, and all of a column whose decimal mark is in doubt."""
        if column not in self._values:
            mark = self._mark(column)
            cells = self.grid.cells[:, column]
            self._values[column] = numbers(cells, mark) if mark else np.full(len(cells), np.nan)
        return self._values[column]

    def checked(self, column: int, rows: slice) -> Floats:
        """The column's values in these rows, or an error that names the first bad cell."""
        values = self.values(column)[rows]
        cells = self.grid.cells[rows, column]

        def refusal(row: int | np.intp, fault: str) -> InputError:
            name = f" ({self.labels[column][:40]})" if self.labels[column] else ""
            place = f"row {self.grid.lines[rows][row]}, column {column + 1}{name} of {self.source}"
            shown = f", {cells[row].strip()[:40]!r}," if cells[row].strip() else ""
            return InputError(f"The cell in {place}{shown} {fault}.")

        bad = np.flatnonzero(~np.isfinite(values))
        if len(bad) and self._mark(column) is None:
            raise refusal(
                next((row for row, cell in enumerate(cells) if self._is_doubtful(cell)), 0),
                "may have a decimal or a thousands mark; "
                "save the table with commas between cells, decimal points and no grouping",
            )
        if len(bad):
            row = bad[0]
            may_be_header = bool(row == 0 and self.labels[column] and np.isfinite(values[1:]).all())
            raise refusal(row, _fault(cells[row].strip(), values[row], may_be_header))
        for sign in set("".join(self.sample(column, rows) + stripped(cells[-SAMPLE_CELLS:]))) & set(SIGNS):
            if len(bare := np.flatnonzero((np.strings.find(cells, sign) < 0) & (values != 0))):
                raise refusal(bare[0], f"lacks the {sign} of others in its column; write them all in one way")
        return values

    def is_index(self, column: int, rows: slice = slice(None)) -> bool:
        """Whether the column has only whole numbers and words, as when it numbers or names the rows."""
        return all(cell.isdigit() or is_label(cell) for cell in self.sample(column, rows))

    def is_counter(self, column: int, rows: slice = slice(None)) -> bool:
        """Whether the column holds row numbers, ids or a spreadsheet's dates, by its name and its values."""
        if _DATE_NAME.fullmatch(self.labels[column]):
            return all(map(_SERIAL_DATE.fullmatch, self.sample(column, rows)))
        if not (_COUNTER_NAME.fullmatch(self.labels[column]) and self.is_index(column, rows)):
            return False
        sample = self.sample(column, rows)
        return len(set(sample)) == len(sample) > 1

    def is_measured(self, column: int) -> bool:
        """Whether a summary row would give a statistic of the column, and not a label or a row number."""
        upper = slice(max(len(self.grid) - MOST_SUMMARY_ROWS, len(self.grid) // 2 + 1))
        is_unnamed = any(self.labels) and _UNNAMED.fullmatch(self.labels[column])
        if (is_unnamed and self.is_index(column, upper)) or self.is_counter(column, upper):
            return False
        return not is_text(self.sample(column, upper))


def _fault(cell: str, value: float, may_be_header: bool) -> str:
    """What is wrong with a cell, and the remedy."""
    if not cell:
        return "is empty; fill it in or remove the row"
    if is_number(cell):
        fault = "is too large" if math.isinf(value) else "has another decimal mark than its column"
        return f"{fault}; correct it or remove the row"
    if cell[0] + cell[-1] == "()" and is_number(cell[1:-1]):
        return "may be negative or only set in brackets; write it with a minus sign, or without the brackets"
    if may_be_header and is_label(cell):
        return "is no number; correct it or remove the row, or put a blank line above it if it is the header"
    return "is no number; correct it, remove the row or leave the column out"


def _summary_rows(columns: _TextColumns, measured: list[int], order: slice) -> int:
    """How many rows at the end summarise the others, with the rows taken forwards or backwards."""
    grid = columns.grid[order]
    middle = len(grid) // 2
    typical = [_form(cells) for cells in map(stripped, grid.cells[max(0, middle - 5) : middle + 1])]

    def looks_odd(row: int) -> bool:
        """Set apart by a blank row, or with an empty cell or a word where the records have none."""
        forms = zip(_form(stripped(grid.cells[row])), *typical, strict=True)
        is_set_apart = abs(grid.lines[row] - grid.lines[row - 1]) > 1
        return is_set_apart or any(form not in usual for form, *usual in forms)

    return count_summary_rows(
        len(grid),
        measured,
        lambda column: columns.values(column)[order],
        partial(_is_labelled, grid),
        looks_odd,
    )


def _is_labelled(grid: CellGrid, row: int) -> bool:
    """Whether the row alone has a word such as Total. A category `max` that others share is no label."""
    labels = [column for column, cell in enumerate(grid.row(row)) if SUMMARY_LABEL.fullmatch(cell)]
    return any(np.sum(grid.cells[:, column] == grid.cells[row, column]) == 1 for column in labels)


def _form(cells: list[str]) -> list[str]:
    """For each cell, whether it holds digits, a word or nothing."""
    return ["digits" if re.search(r"\d", cell) else "word" if cell else "empty" for cell in cells]


def _data_rows(columns: _TextColumns, measured: list[int]) -> slice:
    """The rows that are no summaries."""
    grid = columns.grid
    start = _summary_rows(columns, measured, slice(None, None, -1))
    end = len(grid) - _summary_rows(columns, measured, slice(start, None))
    if end - start > 2 and _is_labelled(grid, end - 1):
        # A total that is out of date, or that counts subtotals, matches nothing but is no record either.
        sizes = [np.abs(columns.values(column)[start:end]) for column in measured]
        beyond = [size[-1] > 1.5 * np.fmax.reduce(size[:-1]) for size in sizes if np.isfinite(size[-1])]
        if 2 * sum(beyond) > len(beyond):
            raise InputError(
                f"Row {grid.lines[end - 1]} of {columns.source} looks like a summary, but does not match the "
                "rows above it; remove it, and any subtotals."
            )
    return slice(start, end)


def _named(columns: _TextColumns, present: list[int], rows: slice) -> list[int]:
    """The columns to keep. Those without a name go: the indexes of pandas and R, and notes beside the table."""
    kept: list[int] = []
    for column in present:
        sample = columns.sample(column, rows)
        if not _UNNAMED.fullmatch(columns.labels[column]):
            kept.append(column)
        elif not sample or (not kept and column != present[-1] and columns.is_index(column, rows)):
            continue
        elif columns.labels[column]:
            kept.append(column)
        # A stray separator pushes a row's last cell out here, and a number in among the notes before it.
        elif not is_text(sample) or len(set(map(is_number, columns.sample(column - 1, rows)))) > 1:
            line = columns.grid.lines[rows][np.argmax(columns.grid.cells[rows, column] != "")]
            raise InputError(
                f"Row {line} of {columns.source} has a value in column {column + 1}, which has no name; "
                "name the column, or check that row's separators and decimal marks."
            )
    return kept


def read_records(source: str, grid: CellGrid, separator: str | None, expected: Sequence[str]) -> Sheet:
    """The grid's data as a sheet, without titles, units, summary rows and unnamed columns.

    `separator` is None for a worksheet. `expected` names help to tell the header from a title.
    """
    layout = find_layout(source, grid, expected)
    has_header = layout.header is not None
    columns = _TextColumns(source, layout.records, layout.header, separator)
    present = [column for column in range(columns.width) if columns.labels[column] or columns.sample(column)]
    if not len(layout.records):
        raise InputError(f"{source} holds no row of numbers; give a table with data.")

    measured = [column for column in present if columns.is_measured(column)]
    rows = _data_rows(columns, measured)
    kept = _named(columns, present, rows) if has_header else [c for c in present if columns.sample(c, rows)]
    lines = layout.records.lines
    summaries = [*lines[: rows.start], *lines[rows.stop :]]
    return Sheet(
        source,
        names=tuple(columns.labels[column] for column in kept) if has_header else positional_names(len(kept)),
        has_header=has_header,
        text=frozenset(place for place, column in enumerate(kept) if is_text(columns.sample(column, rows))),
        convert=lambda place: columns.checked(kept[place], rows),
        rows=rows.stop - rows.start,
        counters=frozenset(place for place, column in enumerate(kept) if columns.is_counter(column, rows)),
        words=lambda place: stripped(layout.records.cells[rows, kept[place]]),
        notes=(
            *layout.notes,
            *(f"Row {line} of {source} is a summary of the others, and is left out." for line in summaries),
        ),
    )
