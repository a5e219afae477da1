"""`read_table`: a file of numbers as an array with names (docs/data.md)."""

from collections.abc import Sequence

from polyverify.data.formats import open_sheet
from polyverify.data.sheet import Table, find_column
from polyverify.storage import PathLike


def read_table(path: PathLike, wanted: Sequence[str] | None = None) -> Table:
    """All columns, or those `wanted`, in that order. Cells of the other columns may hold anything."""
    sheet = open_sheet(path, wanted or ())
    if wanted is None:
        return sheet.table(range(len(sheet.names)))
    return sheet.table([find_column(sheet.names, name) for name in wanted])
