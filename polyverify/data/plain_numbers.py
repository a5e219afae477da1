"""The quick way through a long text file that holds nothing but plain numbers below its header."""

import io
from dataclasses import replace

import numpy as np

from polyverify.data.sheet import MAX_CELLS, Sheet
from polyverify.data.summaries import count_summary_rows


def extended(start: Sheet, data: bytes, skipped: int, separator: str) -> Sheet | None:
    """The whole file's sheet, given that of its `start` and the number of lines above the records.

    None if anything calls for the careful reader: a cell that is no plain number, or a row that may be a summary.
    """
    width = len(start.names)
    if start.text or data.count(b"\n") * width > MAX_CELLS:
        return None
    try:
        delimiter = None if separator == " " else separator
        values = np.loadtxt(
            io.BytesIO(data),
            delimiter=delimiter,
            comments=None,
            skiprows=skipped,
            ndmin=2,
            encoding="latin-1",
        )
        known = start.table(range(width)).values
    except ValueError:  # InputError is one too
        return None
    if not np.array_equal(values[: start.rows], known) or not np.isfinite(values).all():
        return None
    measured = sorted(set(range(width)) - start.counters)
    for rows in (values, values[::-1]):
        columns = rows.T
        if count_summary_rows(len(rows), measured, columns.__getitem__, lambda row: False, lambda row: True):
            return None
    return replace(start, rows=len(values), convert=lambda column: values[:, column])
