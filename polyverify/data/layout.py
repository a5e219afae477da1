"""Telling a table's header and records from the titles, units and footnotes around them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from polyverify.data.grid import CellGrid
from polyverify.data.numerals import DASHES, is_label, is_missing, is_number
from polyverify.data.separators import SAMPLE_ROWS
from polyverify.errors import InputError
from polyverify.model.names import name_key

_COMMENT = re.compile(r"#\s+")  # NumPy's savetxt writes its header as a comment
_FENCE = "```"
_UNIT_SYMBOL = re.compile(
    r"[GMkhdcmµμun]?(?:m|g|s|A|K|mol|Hz|N|Pa|J|W|V|F|T|L|l|Wh|Ah|Nm|Pas|bar|rad|eV|Ω|[oO]hm|M|S|cal|P)"
    r"|[°º][CF]?|deg[CF]?|degrees?|C|%|wt%|ppm|ppb|psi|atm|rpm|dB|min|sec|h|hr|d|yr|t|in|ft|lbf?|mph|[$€£]|USD|EUR"
)
_LONG_NUMBER = 6  # characters, from which a number was probably written by a program


class NoNumbers(InputError):
    """The file, or the worksheet, holds no table at all."""


@dataclass(frozen=True)
class TableLayout:
    """The names, if there are any, the rows below them, and a note on each guess that passed over a row."""

    header: list[str] | None
    records: CellGrid
    notes: tuple[str, ...] = ()


def find_layout(source: str, grid: CellGrid, expected: Sequence[str]) -> TableLayout:
    """Find the header and the records among a grid's rows. Only what cannot be a record is passed over.

    `expected` names help to tell the header from a title.
    """
    rows = [grid.row(index) for index in range(min(len(grid), SAMPLE_ROWS))]
    numeric = [cells for cells in rows if not _is_comment(cells) and any(map(is_number, cells))]
    if not numeric:
        raise NoNumbers(f"{source} has no number in its first {SAMPLE_ROWS} rows; give a table of numbers.")
    counts = Counter(len(_filled(cells)) for cells in numeric)
    width = max(counts, key=lambda count: (counts[count], count))
    grid = _without_footer(grid, width)
    candidates = _header_candidates(rows, width)
    if not candidates:
        # Without a header below them, short rows with numbers may be records with missing cells.
        first = next(index for index, cells in enumerate(rows) if not _is_title(cells))
        return _numbered_header(source, grid[first:])
    header = _chosen_header(grid, candidates, width, expected)
    first = header + 1
    while first < len(rows) - 1 and (_is_units(rows[first]) or _is_remark(rows[first])):
        first += 1
    notes = tuple(
        f"Row {line} of {source} holds no data, and is left out." for line in grid.lines[header + 1 : first]
    )
    return TableLayout(_uncommented(rows[header]), grid[first:], notes)


def _filled(cells: list[str]) -> list[str]:
    """The cells that are not empty."""
    return [cell for cell in cells if cell]


def _is_comment(cells: list[str]) -> bool:
    """Whether the row starts with `# ` or is the fence of a Markdown code block."""
    return bool(_COMMENT.match(cells[0])) or cells[0].startswith(_FENCE)


def _is_remark(cells: list[str]) -> bool:
    """Whether the row is a comment that cannot be a record with an id such as `# 12`."""
    return _is_comment(cells) and not any(map(is_number, cells))


def _uncommented(cells: list[str]) -> list[str]:
    """The row without a `# ` in front of its first cell."""
    return [_COMMENT.split(cells[0], maxsplit=1)[-1] if _COMMENT.match(cells[0]) else cells[0], *cells[1:]]


def _is_title(cells: list[str]) -> bool:
    """Whether the row is a comment or holds only words."""
    return _is_comment(cells) or all(map(is_label, _filled(cells)))


def _is_unit(cell: str) -> bool:
    """Whether the cell looks like a unit: anything in brackets, or powers of known symbols, such as kg/m³."""
    symbols = _filled(re.split(r"[-−⁻\d¹²³^/*·.()\s]+", cell))
    return cell[0] + cell[-1] in ("[]", "()") or (bool(symbols) and all(map(_UNIT_SYMBOL.fullmatch, symbols)))


def _is_units(cells: list[str]) -> bool:
    """Whether this is a row of units, where a dash stands for none, or the rule below a Markdown table's header."""
    words = [cell for cell in _uncommented(cells) if cell.strip(DASHES + ":")]
    if any(is_number(word) or is_missing(word) for word in words):
        return False
    return 2 * sum(map(_is_unit, words)) >= len(words)


def _without_footer(grid: CellGrid, width: int) -> CellGrid:
    """Drop comments at the end, and single cells of text that a blank row sets apart from a wider table."""
    end = len(grid)
    for index in reversed(range(max(1, len(grid) - SAMPLE_ROWS), len(grid))):
        cells = grid.row(index)
        words = _filled(cells)
        if _is_remark(cells):
            end = index if end == index + 1 else end
        elif not (len(words) == 1 < width and is_label(words[0])):
            break
        if grid.follows_gap(index):
            end = index
    return grid[:end]


def _header_candidates(rows: list[list[str]], width: int) -> list[int]:
    """The rows of words above the first record that are wide enough to name its `width` cells."""
    candidates: list[int] = []
    for index, cells in enumerate(rows):
        words = _filled(_uncommented(cells))
        if all(map(is_label, words)):
            # One name may be missing, as over an index; a single word among two columns is a title.
            is_wide = len(words) + (not cells[0]) >= max(width - 1, min(width, 2))
            if is_wide and not cells[0].startswith(_FENCE):
                candidates.append(index)
        elif not _is_comment(cells) and (candidates or len(words) >= width or not is_label(words[0])):
            break
    return candidates


def _chosen_header(grid: CellGrid, candidates: list[int], width: int, expected: Sequence[str]) -> int:
    """Pick the header among the candidate rows.

    Of adjacent ones the first is taken, so that a record of words is refused and not read as names.
    """
    names = {index: _filled(_uncommented(grid.row(index))) for index in candidates}
    keys = set(map(name_key, expected))
    for index in candidates:
        if keys and keys <= set(map(name_key, names[index])):
            return index
    last = candidates[-1]
    # Below a title and a blank row, single letters such as m, g and h are names.
    if len(candidates) > 1 and _is_units(names[last]) and max(map(len, names[last])) > 1:
        candidates = candidates[:-1]
    full = [index for index in candidates if len(names[index]) == width]
    if not full or not _is_comment(grid.row(candidates[0])):
        widest = max(len(names[index]) for index in candidates)
        full = [index for index in candidates if len(names[index]) == widest]
    titles = [index for index in full[:-1] if _is_comment(grid.row(index)) or grid.follows_gap(index + 1)]
    return next(index for index in full if index > max(titles, default=-1))


def _numbered_header(source: str, grid: CellGrid) -> TableLayout:
    """The layout of a grid without a row of names, whose first row may be pandas' column numbers 0, 1, 2.

    Such a row differs from the records in holding only whole numbers. A doubtful one is refused.
    """
    first = grid.row(0)
    below = [grid.row(index) for index in range(1, min(len(grid), SAMPLE_ROWS))]
    counting = list(map(str, range(len(first))))
    if len(first) > 2 and first == ["", *counting[:-1]] and below and below[0][0]:
        return TableLayout(first, grid[1:])
    if first != counting or len(first) < 2 or not below:
        return TableLayout(None, grid)
    columns = list(zip(*below, strict=False))
    fractional = [cells for cells in columns if not any(cell.lstrip("-").isdigit() for cell in cells)]
    # A first column that rises from 0, as a time or a grid does, makes the row look like its start.
    starts = [float(cell.replace(",", ".")) for cell in columns[0] if re.fullmatch(r"\d+[.,]?\d*", cell)]
    rises = len(starts) == len(below) and starts == sorted(starts)
    if len(first) < 4 and (not fractional or (rises and columns[0] not in fractional)):
        return TableLayout(None, grid)
    by_program = len(first) > 2 or max(len(cell) for cells in columns for cell in cells) >= _LONG_NUMBER
    if fractional and by_program and not rises:
        note = f"Row {grid.lines[0]} of {source} numbers the columns, and is no data."
        return TableLayout(first, grid[1:], (note,))
    raise InputError(
        f"Row {grid.lines[0]} of {source}, {','.join(first[:4])}, may be column numbers or a record; "
        "put a row of names in its place, or above it."
    )
