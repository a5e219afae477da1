"""`read_table`: a file of numbers as an array with names (docs/data.md)."""

from collections.abc import Sequence

from polyverify.data.formats import open_sheet
from polyverify.data.sheet import NumericTable, find_column
from polyverify.storage import PathLike


def read_table(path: PathLike, wanted: Sequence[str] | None = None) -> NumericTable:
    r"""Read a table of numbers, as people save it.

    Parameters
    ----------
    path
        CSV or its like, a workbook, Parquet, .npy or .npz. `book.xlsx#Sheet2` names a worksheet.
    wanted
        The columns to read, in order; by default all. Cells of the other columns may hold anything.

    Returns
    -------
    NumericTable
        The `names`, the `values`, and `notes` on the rows that were left out.

    Examples
    --------
    >>> _ = Path("runs.csv").write_text("Time;Yield\n1,5;20\n2,5;35\n")
    >>> read_table("runs.csv", ["time"]).values.tolist()
    [[1.5], [2.5]]
    """
    sheet = open_sheet(path, wanted or ())
    if wanted is None:
        return sheet.table(range(len(sheet.names)))
    return sheet.table([find_column(sheet.names, name) for name in wanted])
