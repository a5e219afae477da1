"""Tables, before and after their columns are turned into numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError, listing
from polyverify.model.names import name_key

MAX_CELLS = 50_000_000
MAX_ARRAY_CELLS = 100_000_000  # cheaper than cells of text
MAX_COLUMNS = 100_000
SAMPLE_CELLS = 2000  # from which the kind of a column is judged


def find_column(names: Sequence[str], name: str) -> int:
    """The place of the column with this name, or else of one that differs in letter case, spaces or underscores."""
    matches = [i for i, known in enumerate(names) if known == name]
    matches = matches or [i for i, known in enumerate(names) if name_key(known) == name_key(name)]
    if not matches:
        raise InputError(f"The table has no column {name!r}; its columns are {listing(names, 20)}.")
    if len(matches) > 1:
        raise InputError(f"The table has {len(matches)} columns named {name!r}; rename them to differ.")
    return matches[0]


def require_table_size(source: str, rows: int, columns: int, is_array: bool = False) -> None:
    """Refuse a table with too many cells or columns. Arrays may have more cells than text."""
    limit = MAX_ARRAY_CELLS if is_array else MAX_CELLS
    if rows * columns > limit or columns > MAX_COLUMNS:
        raise InputError(
            f"{source} is past the limit of {limit} cells or {MAX_COLUMNS} columns; give a part of it."
        )


@dataclass(frozen=True, eq=False)
class NumericTable:
    """Columns of finite numbers: `values` has one row for each record, and one column for each of the `names`.

    `notes` say which rows of the file were left out, such as units and totals.
    """

    names: tuple[str, ...]
    values: Floats
    notes: tuple[str, ...] = ()

    def column(self, name: str) -> int:
        """The place of the column with this name."""
        return find_column(self.names, name)


@dataclass(frozen=True)
class Sheet:
    """A table with named columns, each converted on demand, so that ids or dates do no harm unless they are used.

    Without a header the names are x0, x1, and so on. `text` lists the columns that hold no number at all, and
    `words` gives the cells of such a column. `counters` lists the columns that only number or date the rows.
    `sha256` is the digest of the file, if there is one.
    """

    source: str
    names: tuple[str, ...]
    has_header: bool
    text: frozenset[int]
    convert: Callable[[int], Floats]
    rows: int = 0
    counters: frozenset[int] = frozenset()
    words: Callable[[int], list[str]] = field(default=lambda column: [])
    notes: tuple[str, ...] = ()
    sha256: str = ""

    def has_columns(self, names: Sequence[str]) -> bool:
        """Whether the header has all these names, letter case, spaces and underscores aside."""
        return self.has_header and set(map(name_key, names)) <= set(map(name_key, self.names))

    def table(self, columns: Sequence[int]) -> NumericTable:
        """These columns as numbers, or an error that names the first bad cell."""
        values = [self.convert(column) for column in columns]
        if len(lengths := {len(column) for column in values}) > 1:
            raise InputError(f"The arrays of {self.source} differ in length; save those of one table alone.")
        if not any(lengths):
            raise InputError(f"{self.source} holds no row of numbers; give a table with data.")
        return NumericTable(
            tuple(self.names[column] for column in columns), np.column_stack(values), self.notes
        )
