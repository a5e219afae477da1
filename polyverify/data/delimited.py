"""CSV and its relatives, as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.numerals import decimal_mark, is_label, is_number, numbers
from polyverify.data.separators import SAMPLE_ROWS, find_separator
from polyverify.data.sheet import Sheet, default_names, require_table_size
from polyverify.errors import InputError
from polyverify.model.names import name_key

_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)

Row = tuple[int, list[str]]  # the line number and the cells


def read_delimited(source: str, data: bytes, expected: Sequence[str] = ()) -> Sheet:
    """`expected` names help to tell the header from a title."""
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{source} is no UTF-8 text; save it as CSV in UTF-8, or as .npy or .npz.")
    separator = find_separator(text)
    rows, cells = [], 0
    for row in _rows(text, separator):
        rows.append(row)
        require_table_size(source, cells := cells + len(row[1]), 1)
    header, body = _split(source, rows, expected)
    width = max(len(cells) for _, cells in (*body, (0, header or [])))
    require_table_size(source, len(body), width)
    columns = list(zip(*(cells + [""] * (width - len(cells)) for _, cells in body), strict=True))
    labels = [*(header or ()), *[""] * width][:width]
    kept = [i for i in range(width) if labels[i] or any(columns[i])]
    if header is not None:
        kept = _named_columns(source, labels, kept, body)
    names = default_names(len(kept)) if header is None else tuple(labels[i] for i in kept)
    grid = _Cells(source, separator, [line for line, _ in body], columns, labels)
    wordy = frozenset(k for k, i in enumerate(kept) if not any(map(is_number, columns[i])))
    return Sheet(source, names, header is not None, wordy, lambda column: grid.numbers(kept[column]))


def _rows(text: str, separator: str) -> Iterator[Row]:
    """The rows that are not blank, without trailing empty cells."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if separator == " " and cells[:1] == ["#"]:
            cells[:2] = [" ".join(cells[:2])]
        if cells:
            yield reader.line_num, cells


def _split(source: str, rows: list[Row], expected: Sequence[str]) -> tuple[list[str] | None, list[Row]]:
    """The header, if any, and the records. Only what cannot be a record is passed over as a title."""
    sample = [cells for _, cells in rows[:SAMPLE_ROWS] if not _is_comment(cells)]
    counts = Counter(sum(map(bool, cells)) for cells in sample if any(map(is_number, cells)))
    if not counts:
        raise InputError(f"{source} has no number in its first {SAMPLE_ROWS} rows; give a table of numbers.")
    width = max(counts, key=lambda count: (counts[count], count))
    headers = {}
    for index, (_, cells) in enumerate(rows[:SAMPLE_ROWS]):
        words = [cell for cell in _uncommented(cells) if cell]
        if all(map(is_label, words)):
            # One name may be missing, as over an index; a single word among two columns is a title.
            if len(words) + (not cells[0]) >= max(width - 1, min(width, 2)):
                headers[index] = len(words) == width
        elif not _is_comment(cells) and (headers or len(words) >= width or not is_label(words[0])):
            break
    if not headers:
        # Without a header below them, short rows with numbers may be records with missing cells.
        return _numbered_header(source, list(itertools.dropwhile(_is_title, rows)))
    header = _chosen_header(rows, headers, expected)
    return _uncommented(rows[header][1]), rows[header + 1 :]


def _is_title(row: Row) -> bool:
    return _is_comment(row[1]) or all(is_label(cell) for cell in row[1] if cell)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ")


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy's savetxt writes its header as a comment."""
    return [cells[0].removeprefix("# "), *cells[1:]]


def _chosen_header(rows: list[Row], headers: dict[int, bool], expected: Sequence[str]) -> int:
    """`headers` says of each candidate whether it is as wide as the records.

    Of adjacent ones the first is taken, so that a record of words is refused and not read as names.
    """
    keys = set(map(name_key, expected))
    for index in headers:
        if keys and keys <= set(map(name_key, _uncommented(rows[index][1]))):
            return index
    widest = max(len(rows[index][1]) for index in headers)
    full = [index for index in headers if headers[index]]
    if not full or not _is_comment(rows[min(headers)][1]):
        full = [index for index in headers if len(rows[index][1]) == widest]
    titles = [i for i in full[:-1] if _is_comment(rows[i][1]) or rows[i + 1][0] > rows[i][0] + 1]
    return next(index for index in full if index > max(titles, default=-1))


def _numbered_header(source: str, rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """pandas names unnamed columns 0, 1, 2, which looks like a record."""
    (line, cells), rest = rows[0], rows[1:]
    counting = list(map(str, range(len(cells))))
    if len(cells) > 2 and cells == ["", *counting[:-1]] and rest and rest[0][1][0]:
        return cells, rest
    if cells == counting and len(cells) > 1 and len(rest) > 20 and not any(c[0].isdigit() for _, c in rest):
        raise InputError(
            f"Row {line} of {source}, {','.join(cells[:4])}, may be column numbers or a record; "
            "put a row of names in its place, or above it."
        )
    return None, rows


def _named_columns(source: str, labels: list[str], kept: list[int], body: list[Row]) -> list[int]:
    """Without the unnamed first column in which pandas and R number the rows."""
    if len(kept) > 1 and labels[kept[0]] in ("", "Unnamed: 0") and _is_index(body, kept[0]):
        kept = kept[1:]
    for column in (column for column in kept if not labels[column]):
        line = next(line for line, cells in body if any(cells[column : column + 1]))
        raise InputError(
            f"Row {line} of {source} has a value in column {column + 1}, which has no name; "
            "name the column, or check that row's separators and decimal marks."
        )
    return kept


def _is_index(body: list[Row], column: int) -> bool:
    cells = ["".join(cells[column : column + 1]) for _, cells in body]
    return all(cell.isdigit() or is_label(cell) for cell in cells)


@dataclass(frozen=True)
class _Cells:
    source: str
    separator: str
    lines: list[int]
    columns: list[tuple[str, ...]]
    labels: list[str]

    @cached_property
    def marks(self) -> list[str | None]:
        return [decimal_mark(cells) for cells in self.columns]

    def numbers(self, column: int) -> Floats:
        values = numbers(self.columns[column], self._mark(column))
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            cell, place = self.columns[column][row], self._place(row, column)
            if not cell:
                raise InputError(f"{place} is empty; fill it in or remove the row.")
            fault, remedy = "is no number", "correct it or remove the row"
            if is_number(cell):
                fault = (
                    "is too large" if math.isinf(values[row]) else "has another decimal mark than its column"
                )
            elif row == 0 and is_label(cell) and self.labels[column]:
                remedy += ", or put a blank line above it if it is the header"
            raise InputError(f"{place}, {cell[:40]!r}, {fault}; {remedy}.")
        if any(_SUMMARY.fullmatch(cells[-1]) for cells in self.columns[:3]):
            raise InputError(f"Row {self.lines[-1]} of {self.source} is a summary of the others; remove it.")
        return values

    def _mark(self, column: int) -> str:
        """The column's own decimal mark, else the one that the others share."""
        if own := self.marks[column]:
            return own
        if self.separator == "," and not any("," in cell for cell in self.columns[column]):
            return "."
        if len(shown := {mark for mark in self.marks if mark}) == 1:
            return shown.pop()
        for row, cell in enumerate(self.columns[column]):
            if ("," in cell or ("." in cell and (shown or self.separator == ";"))) and is_number(cell):
                raise InputError(
                    f"{self._place(row, column)}, {cell!r}, may have a decimal or a thousands mark; "
                    "save the table with commas between cells, decimal points and no grouping."
                )
        return "."

    def _place(self, row: int | np.intp, column: int) -> str:
        name = f" ({self.labels[column][:40]})" if self.labels[column] else ""
        return f"The cell in row {self.lines[row]}, column {column + 1}{name} of {self.source}"
