"""Which character separates a table's cells. `csv.Sniffer` takes a decimal comma for one."""

import csv
import io
import itertools

from polyverify.data.numerals import is_number

SAMPLE_ROWS = 60  # enough to see the layout below a title or a block of settings
SAMPLE_CHARACTERS = 1 << 22  # enough for a few rows of the widest table
_SEPARATORS = "\t;|, "  # the first wins a tie


def _sample(text: str, separator: str) -> list[list[str]]:
    """The first rows that are not blank, as this separator splits them."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows = ([cell.strip() for cell in row] for row in reader)
    try:
        return list(itertools.islice(filter(any, rows), SAMPLE_ROWS))
    except csv.Error:  # a whole long line is one field, so this is not the separator
        return []


def _digits_read(rows: list[list[str]], separator: str) -> int:
    """How many digits end up in numbers: a wrong separator leaves pieces such as 5;2 of 1,5;2,5."""
    numeric = [cells for cells in rows if any(map(is_number, cells))]
    if 2 * sum(len(cells) > 1 for cells in numeric) < len(numeric):
        return 0
    if separator == " ":  # spaces also stand within the cells of other tables
        words = "".join(cell for cells in numeric if cells[0] != "#" for cell in cells if not is_number(cell))
        if not set(words).isdisjoint(_SEPARATORS):
            return 0
    return sum(sum(map(str.isdigit, cell)) for cells in numeric for cell in cells if is_number(cell))


def _is_one_column(rows: list[list[str]], separator: str) -> bool:
    """Whether the rows are one name above cells like 1,5, and so a single column with decimal commas."""
    records = list(itertools.dropwhile(lambda cells: len(cells) == 1 and not is_number(cells[0]), rows))
    joined = [separator.join(cells) for cells in records]
    return len(records) < len(rows) and all(is_number(cell) and "." not in cell for cell in joined)


def find_separator(text: str) -> str:
    """The separator under which the most digits end up in numbers."""
    samples = {separator: _sample(text, separator) for separator in _SEPARATORS}
    digits = {separator: _digits_read(rows, separator) for separator, rows in samples.items()}
    best = max(digits, key=digits.__getitem__) if any(digits.values()) else ","
    return ";" if best == "," and _is_one_column(samples[best], best) else best
