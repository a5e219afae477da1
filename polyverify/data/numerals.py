"""Numbers as people write them, with decimal points or commas."""

import contextlib
import re
from collections.abc import Iterable, Sequence

import numpy as np

from polyverify.arrays import Floats


def _pattern(decimal: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group} \u00a0\u2009\u202f'’]\d{{3}})+|\d+)"
    return re.compile(rf"[-+−]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+−]?\d+)?", re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_PLAIN = {
    decimal: str.maketrans(dict.fromkeys(group + " \u00a0\u2009\u202f'’") | {decimal: ".", "−": "-"})
    for decimal, group in (".,", ",.")
}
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


def numbers(cells: Sequence[str], decimal: str) -> Floats:
    """Not finite where a cell is no number with this decimal mark."""
    if decimal == "." and "_" not in "".join(cells):  # Python reads 1_0 as 10
        with contextlib.suppress(ValueError):
            return np.array(list(map(float, cells)))
    pattern, plain = _PATTERNS[decimal], _PLAIN[decimal]
    return np.array([float(cell.translate(plain)) if pattern.fullmatch(cell) else np.nan for cell in cells])


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _PATTERNS.values())


def is_label(cell: str) -> bool:
    """Neither a number nor a sign that one is missing."""
    return cell.lower() not in _MISSING and not is_number(cell)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first cell that can be read in one way only; 1,234 can be read in two."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
    return None
