"""Sharing the bits of 16-bit columns among a fan's edges."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.integer.program import WORD_BITS
from polyverify.compression.quantising.storage import FAN_COST, HALF_WORD

Widths = dict[int, int]  # the bits of each edge in one column
_MOST_POLISHED_EDGES = 24


@dataclass(frozen=True)
class Packing:
    """The edges of whole `columns`, and those of `half` a column, whose other half is left to another fan."""

    columns: list[Widths]
    half: Widths

    @property
    def widths(self) -> Widths:
        return {edge: width for column in (*self.columns, self.half) for edge, width in column.items()}


class Packer:
    """`penalties` (edges, 17) are in bytes, for each edge with 0 to 16 bits. One bit costs `bit_cost` bytes."""

    def __init__(self, penalties: Floats, bit_cost: float) -> None:
        self._bit_cost = bit_cost
        self._penalties = (penalties - penalties[:, :1]).tolist()
        self._wanted = (penalties + bit_cost * np.arange(WORD_BITS + 1)).argmin(axis=1).tolist()
        self._order = sorted(
            (e for e, bits in enumerate(self._wanted) if bits), key=lambda e: -self._wanted[e]
        )

    def streamed(self) -> Packing:
        """In a stream each edge gets the bits that suit it best. The edges keep their order, and may all be dropped."""
        widths = {edge: width for edge, width in enumerate(self._wanted) if width}
        total = FAN_COST + self._cost(widths, sum(widths.values()))
        return Packing([widths] if total < 0 else [], {})

    def in_columns(self) -> Packing:
        """The least sum of penalties and bytes over a few numbers of half words. It may drop every edge."""
        fewest = max(1, sum(self._wanted) // HALF_WORD)
        most = max(fewest + 2, 2 * sum(bits > HALF_WORD for bits in self._wanted))
        best, least = Packing([], {}), 0.0
        for halves in sorted(
            {max(1, fewest - 1), fewest, fewest + 1, fewest + 2, (fewest + most) // 2, most}
        ):
            sizes = [WORD_BITS] * (halves // 2) + [HALF_WORD] * (halves % 2)
            columns = self._spread(sizes)
            if len(self._order) <= _MOST_POLISHED_EDGES:
                self._polish(columns, sizes)
            filled = [(self._filled(column, size), size) for column, size in zip(columns, sizes, strict=True)]
            if (total := FAN_COST + sum(self._cost(*pair) for pair in filled)) < least:
                whole = [widths for widths, size in filled if widths and size == WORD_BITS]
                best, least = Packing(whole, filled[-1][0] if halves % 2 else {}), total
        return best

    def _spread(self, sizes: list[int]) -> list[list[int]]:
        """The widest edges first, each into the column with the most room."""
        columns: list[list[int]] = [[] for _ in sizes]
        room = list(sizes)
        for edge in self._order:
            roomiest = room.index(max(room))
            columns[roomiest].append(edge)
            room[roomiest] -= self._wanted[edge]
        return columns

    def _polish(self, columns: list[list[int]], sizes: list[int]) -> None:
        """Swap edges between two columns, or move one over, wherever that lowers their cost."""

        def cost(column: list[int], place: int) -> float:
            return self._cost(self._filled(column, sizes[place]), sizes[place])

        for first in range(len(columns)):
            for second in range(first):
                one, other = columns[first], columns[second]
                trials = [(one, other)]
                for given in (*one, None):
                    for taken in (*other, None):
                        trials.append((_exchanged(one, given, taken), _exchanged(other, taken, given)))
                columns[first], columns[second] = min(
                    trials, key=lambda own: cost(own[0], first) + cost(own[1], second)
                )

    def _filled(self, column: list[int], size: int) -> Widths:
        """Take bits where they are missed least, or give them where they help most, until the column is full."""
        widths, penalties = {edge: self._wanted[edge] for edge in column}, self._penalties
        while widths and (excess := sum(widths.values()) - size):
            change = -1 if excess > 0 else 1
            edge = min(
                widths, key=lambda own: penalties[own][widths[own] + change] - penalties[own][widths[own]]
            )
            widths[edge] += change
            if not widths[edge]:
                del widths[edge]
        return widths

    def _cost(self, widths: Widths, size: int) -> float:
        stored = size * self._bit_cost if widths else 0.0
        return stored + float(sum(self._penalties[edge][width] for edge, width in widths.items()))


def _exchanged(column: list[int], given: int | None, taken: int | None) -> list[int]:
    return [edge for edge in (*column, taken) if edge is not None and edge != given]
