"""Numbers as people write them, with decimal points or commas."""

import re
from collections.abc import Iterable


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


def number(cell: str, decimal: str) -> float | None:
    return float(cell.translate(_PLAIN[decimal])) if _PATTERNS[decimal].fullmatch(cell) else None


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
