"""`read_table`: the one reader of data, for training, points, boxes and samples."""

import csv
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

from polyverify.data.delimited import read_delimited
from polyverify.data.npy import is_numpy_file, read_numpy
from polyverify.data.sheet import Sheet, Table, find_column
from polyverify.readers.files import MAX_TEXT_BYTES, parsing, read_bytes
from polyverify.storage import PathLike

__all__ = ["Sheet", "Table", "open_sheet", "read_table"]


def open_sheet(path: PathLike, expected: Sequence[str] = ()) -> Sheet:
    """The names of a table's columns, with none converted yet."""
    source, data = Path(path).name, read_bytes(Path(path), MAX_TEXT_BYTES)
    with parsing(source, "table", csv.Error, TokenError, SyntaxError):
        return read_numpy(source, data) if is_numpy_file(data) else read_delimited(source, data, expected)


def read_table(path: PathLike, wanted: Sequence[str] | None = None) -> Table:
    """All columns, or those `wanted`, in that order. Cells of the other columns may hold anything."""
    sheet = open_sheet(path, wanted or ())
    if wanted is None:
        return sheet.table(range(len(sheet.names)))
    return sheet.table([find_column(sheet.names, name) for name in wanted])
