"""Excel and OpenDocument workbooks. No formula or macro is run: a cell has the value that was saved."""

import io
from collections.abc import Sequence
from contextlib import suppress

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from polyverify.data.files import parsing
from polyverify.data.grid import CellGrid
from polyverify.data.layout import NoNumbers
from polyverify.data.records import read_records
from polyverify.data.sheet import Sheet
from polyverify.errors import InputError, listing

_LEAST_ROWS = 3  # a worksheet with fewer rows of numbers is taken for notes, if another has more


def _text(cell: object) -> str:
    """A cell as text. A number's point must not look like the thousands mark of 1.234."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if text[-4:-3] == "." else text
    return cell.value if isinstance(cell, CellError) else str(cell)


def _read_worksheet(source: str, book: CalamineWorkbook, name: str, expected: Sequence[str]) -> Sheet:
    """The sheet of one worksheet. Its cells go through the same rules as those of a text file."""
    worksheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = worksheet.iter_rows(preserve_errors=True) if worksheet.height else ()
    return read_records(source, CellGrid.of(source, (list(map(_text, row)) for row in rows)), None, expected)


def _only_table(source: str, tables: dict[str, Sheet], expected: Sequence[str]) -> Sheet:
    """The one worksheet that has the `expected` columns, or else the one with more than a few rows."""
    names = [name for name, sheet in tables.items() if expected and sheet.has_columns(expected)]
    names = names or [name for name, sheet in tables.items() if sheet.rows >= _LEAST_ROWS] or list(tables)
    if len(names) > 1:
        raise InputError(
            f"{source} has tables on the sheets {listing(names)}; name one, as in '{source}#{names[0]}'."
        )
    return tables[names[0]]


def read_workbook(source: str, data: bytes, expected: Sequence[str], chosen: str | None) -> Sheet:
    """The `chosen` worksheet, else the only visible one that holds a table or has the `expected` columns."""
    with parsing(source, "workbook", CalamineError), CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        if chosen is not None:
            for name in book.sheet_names:
                if name.casefold() == chosen.casefold():
                    return _read_worksheet(source, book, name, expected)
            raise InputError(f"{source} has no sheet {chosen!r}; name one of {listing(book.sheet_names)}.")
        tables = {}
        for about in book.sheets_metadata:
            if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
                with suppress(NoNumbers):
                    tables[about.name] = _read_worksheet(source, book, about.name, expected)
    if not tables:
        raise InputError(f"No sheet of {source} starts with rows of numbers; give a table of numbers.")
    return _only_table(source, tables, expected)
