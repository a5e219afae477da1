"""CSV and its relatives, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence

import chardet

from polyverify.data.grid import CellGrid
from polyverify.data.records import read_records
from polyverify.data.separators import find_separator
from polyverify.data.sheet import Sheet
from polyverify.errors import InputError

# A table has too few letters to tell more code pages apart: left free, the detector takes "Länge" for Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def read_delimited(source: str, data: bytes, expected: Sequence[str] = ()) -> Sheet:
    """`expected` names help to tell the header from a title."""
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise InputError(f"{source} is no table; give CSV, a workbook, Parquet, .npy or .npz.")
    text = data.decode(encoding, errors="replace")
    separator = find_separator(text)
    if separator == " ":  # the sign of a comment is no cell of its own
        text = re.sub(r"(?m)^# +", "#\N{NO-BREAK SPACE}", text)
    lines = io.StringIO(text, newline="")
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    return read_records(source, CellGrid.of(source, rows), separator, expected)
