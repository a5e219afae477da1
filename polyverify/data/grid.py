"""The cells of a text file or a worksheet, as text, before it is known which are names and which are data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from polyverify.arrays import Ints
from polyverify.data.sheet import require_table_size

Texts = NDArray[Any]  # of StringDType, which takes a quarter of the memory of Python's strings

_CHUNK_ROWS = 500


@dataclass(frozen=True, eq=False)
class CellGrid:
    """A rectangle of text `cells`, of shape (rows, columns), without blank rows. `lines` number them as the file
    does.
    """

    cells: Texts
    lines: Ints

    @staticmethod
    def of(source: str, rows: Iterable[Sequence[str]]) -> "CellGrid":
        """Gather rows of any lengths, a few at a time, so that a file past the limit is refused early."""
        chunks: list[Texts] = []
        height = 0
        width = 1
        remaining = iter(rows)
        while chunk := list(islice(remaining, _CHUNK_ROWS)):
            lengths = set(map(len, chunk))
            height += len(chunk)
            width = max(width, *lengths)
            require_table_size(source, height, width)
            if lengths != {width}:
                chunk = [[*row, *[""] * (width - len(row))] for row in chunk]
            chunks.append(np.array(list(chain.from_iterable(chunk)), StringDType()).reshape(-1, width))
        cells = np.empty((height, width), StringDType())  # which holds empty strings
        for place, texts in enumerate(chunks):
            cells[place * _CHUNK_ROWS :][: len(texts), : texts.shape[1]] = texts
        blank = np.strings.strip(cells[:, 0]) == ""
        blank[blank] = (np.strings.strip(cells[blank]) == "").all(axis=1)
        grid = CellGrid(cells, np.arange(1, height + 1))
        return grid[np.flatnonzero(~blank)] if blank.any() else grid

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | Ints) -> "CellGrid":
        return CellGrid(self.cells[rows], self.lines[rows])

    def row(self, index: int) -> list[str]:
        """A row's cells without the spaces around them, up to the last one that is not empty."""
        cells = stripped(self.cells[index])
        while not cells[-1] and len(cells) > 1:
            cells.pop()
        return cells

    def follows_gap(self, index: int) -> bool:
        """Whether a blank row stood between this row and the one before it."""
        return index > 0 and bool(self.lines[index] > self.lines[index - 1] + 1)


def stripped(cells: Texts) -> list[str]:
    """The cells as Python's strings, without the spaces around them."""
    return [cell.strip() for cell in cells.tolist()]
