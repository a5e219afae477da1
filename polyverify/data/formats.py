"""Opening a table of any format: text, a workbook, Parquet or NumPy's, packed or not."""

import csv
import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

from polyverify.data.files import MAX_TEXT_BYTES, decompressed, parsing, read_bytes, unzipped
from polyverify.data.sheet import Sheet
from polyverify.data.typed import read_numpy, read_parquet
from polyverify.errors import InputError
from polyverify.storage import PathLike

# A file's first bytes tell its format.
_ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PARTS = {"[Content_Types].xml", "content.xml"}  # of Excel and of OpenDocument


def table_file(path: PathLike) -> tuple[Path, str | None]:
    """The file and the worksheet that `book.xlsx#Sheet2` names."""
    file, _, worksheet = str(path).rpartition("#")
    if file and not os.path.exists(path) and os.path.isfile(file):
        return Path(file), worksheet
    return Path(path), None


def open_sheet(path: PathLike, expected: Sequence[str] = ()) -> Sheet:
    """A table's file as named columns, not yet converted. `expected` names help to find its header and worksheet."""
    file, worksheet = table_file(path)
    data = read_bytes(file, MAX_TEXT_BYTES)
    return replace(_parsed(file.name, data, worksheet, expected), sha256=hashlib.sha256(data).hexdigest())


def _parsed(source: str, data: bytes, worksheet: str | None, expected: Sequence[str]) -> Sheet:
    """Tell the format from the first bytes, whatever the file's name, and hand over to its reader."""
    with parsing(source, "table", csv.Error, TokenError, SyntaxError):
        members = unzipped(source, data) if data.startswith(_ZIP) else {}
        if data.startswith(_OLD_EXCEL) or _WORKBOOK_PARTS & members.keys():
            from polyverify.data.workbook import read_workbook

            return read_workbook(source, data, expected, worksheet)
        if worksheet is not None:
            raise InputError(f"{source} is no workbook; leave out #{worksheet}.")
        if members and all(name.endswith(".npy") for name in members):
            return read_numpy(source, members)
        if len(members) > 1:
            raise InputError(f"{source} is an archive of several files; unpack it and give the table.")
        data = decompressed(source, next(iter(members.values()), data), MAX_TEXT_BYTES)
        if data.startswith(b"\x93NUMPY"):
            return read_numpy(source, {"x.npy": data})
        if data.startswith(b"PAR1") and b"\0" in data:  # a CSV file may start with a column PAR1
            return read_parquet(source, data)
        from polyverify.data.delimited import read_delimited

        return read_delimited(source, data, expected)
