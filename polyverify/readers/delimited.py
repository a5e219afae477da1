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
from polyverify.errors import InputError
from polyverify.readers.numerals import decimal_mark, is_label, is_number, number
from polyverify.readers.sheet import Sheet, default_names, name_key, require_table_size

_SEPARATORS = "\t;|, "
_SAMPLE_ROWS = 60  # enough to see the layout below a title or a block of settings
_SUMMARY = re.compile(r"((grand |sub-?)?totals?|sum|mean|average):?", re.IGNORECASE)

Row = tuple[int, list[str]]  # the line number and the cells


def read_delimited(source: str, data: bytes, expected: Sequence[str] = ()) -> Sheet:
    """`expected` names help to tell the header from a title."""
    text = data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{source} is no UTF-8 text; save it as CSV in UTF-8, or as .npy or .npz.")
    separator = max(_SEPARATORS, key=lambda separator: _fitness(text, separator))
    if _is_one_column(list(itertools.islice(_rows(text, separator, False), _SAMPLE_ROWS)), separator):
        separator = ";"
    rows, cells = [], 0
    for row in _rows(text, separator, True):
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


def _rows(text: str, separator: str, strict: bool) -> Iterator[Row]:
    """The rows that are not blank, without trailing empty cells."""
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _fitness(text: str, separator: str) -> tuple[bool, float]:
    """Whether the separator splits most rows that it finds numbers in, and the share of text read as numbers."""
    try:
        rows = [
            cells for _, cells in itertools.islice(_rows(text[: 1 << 20], separator, False), _SAMPLE_ROWS)
        ]
    except csv.Error:  # one overlong field, so not this separator
        return False, 0.0
    numeric = [cells for cells in rows if any(map(is_number, cells))]
    splits = 2 * sum(len(cells) > 1 for cells in numeric) > len(numeric)
    # Numbers that a wrong separator cuts out of "1,5;2,5" or of a label leave pieces of others behind.
    whole = [cells for cells in numeric if not any(_holds_several(cell, separator) for cell in cells)]
    if separator == " ":
        whole = [cells for cells in whole if not any(cell[-1:] in (",", ";") for cell in cells)]
    return splits and bool(whole), len(whole) / max(len(rows), 1)


def _holds_several(cell: str, separator: str) -> bool:
    stronger = _SEPARATORS[: _SEPARATORS.index(separator)]
    if is_number(cell):
        return False
    return any(
        mark in cell and any(is_number(part.strip()) for part in cell.split(mark)) for mark in stronger
    )


def _is_one_column(rows: list[Row], separator: str) -> bool:
    """One name above rows like 1,5 is one column with decimal commas."""
    if separator not in ", " or len(rows) < 2 or len(rows[0][1]) > 1 or is_number(rows[0][1][0]):
        return False
    joined = [separator.join(cells) for _, cells in rows[1:]]
    return all(is_number(cell) and ("," not in cell or "." not in cell) for cell in joined)


def _split(source: str, rows: list[Row], expected: Sequence[str]) -> tuple[list[str] | None, list[Row]]:
    """The header, if any, and the records. Only what cannot be a record is passed over as a title."""
    filled = [sum(map(bool, cells)) for _, cells in rows[:_SAMPLE_ROWS]]
    counts = [n for n, (_, cells) in zip(filled, rows, strict=False) if any(map(is_number, cells))]
    if not counts:
        raise InputError(f"{source} has no number in its first {_SAMPLE_ROWS} rows; give a table of numbers.")
    width = max(Counter(counts).items(), key=lambda item: (item[1], item[0]))[0]
    headers, first = [], 0
    for first, (_, cells) in enumerate(rows):  # noqa: B007
        words = [cell for cell in _uncommented(cells) if cell]
        if words and all(map(is_label, words)):
            if len(words) >= max(width - 1, min(width, 2)) or (cells[0] == "" and len(words) == width - 1):
                headers.append(first)
            elif headers:
                break
        elif headers or not (words and is_label(words[0]) and (len(words) < width or _is_comment(cells))):
            break
    if not headers:
        # Without a header below them, short rows with numbers may be records with missing cells.
        start = next(
            i for i, (_, c) in enumerate(rows) if not _is_comment(c) and not all(map(_is_wording, c))
        )
        return _numbered_header(source, rows[start:])
    header = _chosen_header(rows, headers, expected)
    return _uncommented(rows[header][1]), [row for row in rows[header + 1 :] if not _is_comment(row[1])]


def _is_wording(cell: str) -> bool:
    return not cell or is_label(cell)


def _is_comment(cells: list[str]) -> bool:
    return cells[0] == "#" or cells[0].startswith("# ")


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy's savetxt writes its header as a comment."""
    if cells[0] == "#" and len(cells) > 1:
        return cells[1:]
    return [cells[0].removeprefix("# "), *cells[1:]]


def _chosen_header(rows: list[Row], headers: list[int], expected: Sequence[str]) -> int:
    """The first candidate of the last block, so that a record of words is refused and not taken for names."""
    keys = set(map(name_key, expected))
    for index in headers:
        if keys and keys <= set(map(name_key, _uncommented(rows[index][1]))):
            return index
    widest = max(len(rows[index][1]) for index in headers)
    full = [index for index in headers if len(rows[index][1]) == widest]
    titles = [i for i in full[:-1] if _is_comment(rows[i][1]) or rows[i + 1][0] > rows[i][0] + 1]
    return next(index for index in full if index > max(titles, default=-1))


def _numbered_header(source: str, rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """pandas names unnamed columns 0, 1, 2, which looks like a record."""
    (line, cells), rest = rows[0], [row for row in rows[1:] if not _is_comment(row[1])]
    counting = list(map(str, range(len(cells))))
    if len(cells) > 2 and cells == ["", *counting[:-1]] and rest and rest[0][1][0]:
        return cells, rest
    if cells == counting and len(cells) > 1 and len(rest) > 20 and not any(c[0].isdigit() for _, c in rest):
        raise InputError(
            f"Row {line} of {source}, {','.join(cells[:4])}, may be column numbers or a record; "
            "put a row of names in its place, or above it."
        )
    return None, [rows[0], *rest]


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
        cells, mark = self.columns[column], self._mark(column)
        values = np.array([number(cell, mark) for cell in cells], dtype=float)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            place = self._place(row, column)
            if not cells[row]:
                raise InputError(f"{place} is empty; fill it in or remove the row.")
            fault = "has another decimal mark than its column" if is_number(cells[row]) else "is no number"
            fault = "is too large" if math.isinf(values[row]) else fault
            raise InputError(f"{place}, {cells[row][:40]!r}, {fault}; correct it or remove the row.")
        if any(_SUMMARY.fullmatch(cells[-1]) for cells in self.columns[:3]):
            raise InputError(f"Row {self.lines[-1]} of {self.source} is a summary of the others; remove it.")
        return values

    def _mark(self, column: int) -> str:
        """The column's own decimal mark, else the one that the others share."""
        if own := self.marks[column]:
            return own
        if len(shown := {mark for mark in self.marks if mark}) == 1:
            return shown.pop()
        for row, cell in enumerate(self.columns[column]):
            if ("," in cell or ("." in cell and (shown or self.separator == ";"))) and is_number(cell):
                raise InputError(
                    f"{self._place(row, column)}, {cell!r}, may have a decimal mark or a thousands separator; "
                    "save the table with commas between cells, decimal points and no grouping."
                )
        return "."

    def _place(self, row: int | np.intp, column: int) -> str:
        name = f" ({self.labels[column][:40]})" if self.labels[column] else ""
        return f"The cell in row {self.lines[row]}, column {column + 1}{name} of {self.source}"
