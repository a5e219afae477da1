"""Sharing the bits of 16-bit columns among a fan's edges."""

from itertools import product

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.integer.program import WORD_BITS
from polyverify.compression.quantising.storage import FAN_COST, HALF_WORD

Widths = dict[int, int]  # the bits of each of some edges, in the order in which they are stored
# With how many of the last edges fill only half a column, and leave the rest of it to another fan.
Packing = tuple[Widths, int]
_MOST_POLISHED_EDGES = 24


class Packer:
    """Chooses the bits of each edge of one fan.

    `penalties` (edges, 17) are in bytes, for each edge with 0 to 16 bits. One bit costs `bit_cost` bytes.
    """

    def __init__(self, penalties: Floats, bit_cost: float) -> None:
        self._bit_cost = bit_cost
        self._penalties = (penalties - penalties[:, :1]).tolist()
        self._wanted = (penalties + bit_cost * np.arange(WORD_BITS + 1)).argmin(axis=1).tolist()
        kept = (edge for edge, bits in enumerate(self._wanted) if bits)
        self._order = sorted(kept, key=lambda edge: -self._wanted[edge])

    def streamed(self) -> Packing:
        """In a stream each edge gets the bits that suit it best. The edges keep their order, and may all be dropped."""
        widths = {edge: width for edge, width in enumerate(self._wanted) if width}
        total = FAN_COST + self._cost(widths, sum(widths.values()))
        return widths if total < 0 else {}, 0

    def in_columns(self) -> Packing:
        """The packing with the least penalties and bytes, over a few numbers of half words. It may be empty."""
        fewest = max(1, sum(self._wanted) // HALF_WORD)
        most = max(fewest + 2, 2 * sum(bits > HALF_WORD for bits in self._wanted))
        best: Packing = {}, 0
        least = 0.0
        counts = {max(1, fewest - 1), fewest, fewest + 1, fewest + 2, (fewest + most) // 2, most}
        for halves in sorted(counts):
            sizes = [WORD_BITS] * (halves // 2) + [HALF_WORD] * (halves % 2)
            columns = self._spread(sizes)
            if len(self._order) <= _MOST_POLISHED_EDGES:
                self._polish(columns, sizes)
            filled = list(map(self._filled, columns, sizes))
            if (total := FAN_COST + sum(map(self._cost, filled, sizes))) < least:
                widths = {edge: width for column in filled for edge, width in column.items()}
                best = widths, len(filled[-1]) if halves % 2 else 0
                least = total
        return best

    def _spread(self, sizes: list[int]) -> list[list[int]]:
        """Share the edges among columns of these sizes in bits: the widest first, each into the roomiest."""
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
                for given, taken in product((*one, None), (*other, None)):
                    trials.append((_exchanged(one, given, taken), _exchanged(other, taken, given)))
                costs = [cost(left, first) + cost(right, second) for left, right in trials]
                columns[first], columns[second] = trials[costs.index(min(costs))]

    def _filled(self, column: list[int], size: int) -> Widths:
        """Take bits where they are missed least, or give them where they help most, until the column is full."""
        widths, penalties = {edge: self._wanted[edge] for edge in column}, self._penalties
        while widths and (excess := sum(widths.values()) - size):
            change = -1 if excess > 0 else 1
            rises = {
                edge: penalties[edge][bits + change] - penalties[edge][bits] for edge, bits in widths.items()
            }
            edge = min(rises, key=rises.__getitem__)
            widths[edge] += change
            if not widths[edge]:
                del widths[edge]
        return widths

    def _cost(self, widths: Widths, size: int) -> float:
        """The bytes of `size` bits for each coefficient, plus the penalties of the edges that fill them."""
        stored = size * self._bit_cost if widths else 0.0
        return stored + float(sum(self._penalties[edge][width] for edge, width in widths.items()))


def _exchanged(column: list[int], given: int | None, taken: int | None) -> list[int]:
    """A column after it has given one edge away and taken another. Either may be None."""
    return [edge for edge in (*column, taken) if edge is not None and edge != given]
