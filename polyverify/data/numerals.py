"""Numbers as people write them: with decimal points or commas, thousands marks, percent or currency signs."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.grid import Texts, stripped

_SPACES = " \u00a0\u2009\u202f"
_CURRENCIES = "$€£¥"
SIGNS = "%" + _CURRENCIES
DASHES = "-–—"
_MISSING = {
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "none",
    "inf",
    "-inf",
    "-",
    "--",
    "?",
    "#n/a",
    "#value!",
    "#div/0!",
}
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．，＋－％", "0123456789.,+-%")
_TRUTHS = {"true": 1.0, "false": 0.0}
_QUANTITY = re.compile(
    r"[<>~≈≤≥('=\"]*\s*[-+−–]?\d+(?:[.,]\d{3})?(?:[.,]\d{1,20})?\s*(?:[dD][-+]\d+|(±|\+/-).*|(\D{0,12}|\D{2,12}\d))"
)


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    """What matches a number with this decimal mark and this thousands mark."""
    fraction = rf"(?:[{decimal}]\d*)?"
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_SPACES}'’]\d{{3}})+{fraction}"
    plain = rf"(?:\d+{fraction}|[{decimal}]\d+)"
    amount = rf"(?:{grouped}|{plain})"
    forms = (
        rf"{plain}(?:[eE][-+−]?\d+)?",
        rf"{amount}(?:[{_SPACES}]?[{SIGNS}])?",
        rf"[{_CURRENCIES}][{_SPACES}]?{amount}",
    )
    return re.compile(rf"[-+−]?(?:{'|'.join(forms)})", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    decimal: str.maketrans(
        dict.fromkeys(group + _SPACES + _CURRENCIES + "'’") | {decimal: ".", "−": "-", "%": "e-2"}
    )
    for decimal, group in (".,", ",.")
}


def _usual(cell: str) -> str:
    """The cell with ASCII digits for the full-width ones, and with the minus of 9.5- in front."""
    if not cell.isascii():
        cell = cell.translate(_FULL_WIDTH)
    return "-" + cell[:-1] if cell.endswith("-") else cell


def numbers(cells: Texts, decimal: str) -> Floats:
    """The cells' values: 12.5% is 0.125, and TRUE is 1. NaN marks a cell that is none with this decimal mark."""
    # Python reads 1_0 as 10, and knows only the decimal point.
    if not any((np.strings.find(cells, sign) >= 0).any() for sign in ("_" if decimal == "." else "_.")):
        with contextlib.suppress(ValueError):
            return (cells if decimal == "." else np.strings.replace(cells, ",", ".")).astype(float)
    matches = _PATTERNS[decimal].fullmatch
    plain = _PLAIN[decimal]
    return np.array(
        [
            float(cell.translate(plain)) if matches(cell) else _TRUTHS.get(cell.lower(), np.nan)
            for cell in map(_usual, stripped(cells))
        ]
    )


def is_number(cell: str) -> bool:
    """Whether the cell is a number with a decimal point or with a decimal comma."""
    cell = _usual(cell)
    return bool(_PATTERNS["."].fullmatch(cell) or _PATTERNS[","].fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether the cell is empty or holds a usual sign for no value, such as NA."""
    return cell.lower() in _MISSING


def is_label(cell: str) -> bool:
    """Whether the cell holds a word: neither a number nor a sign that one is missing."""
    return not is_missing(cell) and not is_number(cell)


def is_text(cells: Sequence[str]) -> bool:
    """Whether a column holds ids, dates or notes.

    One of cells like `12.5 kg` or `<0.01` does not. It is data that cannot be read, and must not be left out.
    """
    filled = [cell for cell in cells if not is_missing(cell)]
    if any(map(is_number, filled)) or (filled and all(cell.lower() in _TRUTHS for cell in filled)):
        return False
    amounts = (match for cell in filled if (match := _QUANTITY.fullmatch(cell)))
    units = Counter(match[1] or match[2] for match in amounts)
    return 2 * max(units.values(), default=0) < max(len(filled), 1)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read in one way only. 1,234 can be read in two."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell.strip())]
            if len(marks) == 1:
                return marks[0]
    return None
