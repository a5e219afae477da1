"""CSV and its relatives, as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import chardet

from polyverify.data.grid import CellGrid
from polyverify.data.plain_numbers import extended
from polyverify.data.records import read_records
from polyverify.data.separators import SAMPLE_CHARACTERS, find_separator
from polyverify.data.sheet import SAMPLE_CELLS, Sheet
from polyverify.errors import InputError

# A table has too few letters to tell more code pages apart: left free, the detector takes "Länge" for Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_START_LINES = SAMPLE_CELLS + 500
_LONG_BYTES = 1 << 21


def read_delimited(source: str, data: bytes, expected: Sequence[str] = ()) -> Sheet:
    """The sheet of a text file. `expected` names help to tell the header from a title.

    A long file is judged by its start, and the rest is read the quick way if it holds only plain numbers.
    """
    if len(data) > _LONG_BYTES and data.count(b"\n") > 4 * _START_LINES:
        with suppress(InputError, csv.Error):  # the whole file gives the right message
            start, separator = _read_cells(source, b"".join(islice(io.BytesIO(data), _START_LINES)), expected)
            # Between semicolons, a point may be a thousands mark.
            if separator != ";" and (whole := extended(start, data, _START_LINES - start.rows, separator)):
                return whole
    return _read_cells(source, data, expected)[0]


def _read_cells(source: str, data: bytes, expected: Sequence[str]) -> tuple[Sheet, str]:
    """The sheet, from every cell as text, and the separator."""
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise InputError(f"{source} is no table; give CSV, a workbook, Parquet, .npy or .npz.")
    text = io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace", newline="")
    separator = find_separator(text.read(SAMPLE_CHARACTERS))
    text.seek(0)
    # Between spaces, the sign of a comment is no cell of its own.
    lines = (re.sub(r"^# +", "#\N{NO-BREAK SPACE}", line) for line in text) if separator == " " else text
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    return read_records(source, CellGrid.of(source, rows), separator, expected), separator
