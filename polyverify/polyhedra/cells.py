"""The axis-aligned cells into which the first layer's knots cut a box."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError

MAX_GRAPH_CELLS = 1_000_000
Index = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cell:
    """`index` counts the intervals of each input from 0; `box` has shape (inputs, 2)."""

    index: Index
    box: Floats


@dataclass(frozen=True, eq=False)
class Cells:
    """Made one at a time, since there can be more than `len` can count."""

    borders: Sequence[Floats]

    @property
    def shape(self) -> Index:
        return tuple(len(borders) - 1 for borders in self.borders)

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    def __iter__(self) -> Iterator[Cell]:
        return map(self.__getitem__, itertools.product(*map(range, self.shape)))

    def __getitem__(self, index: Sequence[int]) -> Cell:
        if np.shape(index) != (len(self.shape),) or any(
            i not in range(count) for i, count in zip(index, self.shape, strict=True)
        ):
            raise InputError(
                f"There is no cell {index}; give one index for each input, from 0 and below {self.shape[:12]}."
            )
        own = tuple(map(int, index))
        return Cell(own, np.array([borders[i : i + 2] for i, borders in zip(own, self.borders, strict=True)]))

    def neighbours(self, index: Index) -> Iterator[tuple[Index, int]]:
        """The cells that share a face with this one, each with the input across which it lies."""
        for side, count in enumerate(self.shape):
            for place in (index[side] - 1, index[side] + 1):
                if 0 <= place < count:
                    yield (*index[:side], place, *index[side + 1 :]), side

    def adjacency(self) -> Any:
        """A networkx graph on the cells' indices. A node has its `box`; an edge has its `input` and `knot`."""
        import networkx

        if self.count > MAX_GRAPH_CELLS:
            raise InputError(
                f"The graph would be past the limit of {MAX_GRAPH_CELLS} cells; give a smaller box, or walk "
                "with `neighbours`."
            )
        graph = networkx.Graph()
        graph.add_nodes_from((cell.index, {"box": cell.box}) for cell in self)
        for index in list(graph):
            for other, side in self.neighbours(index):
                if other > index:
                    graph.add_edge(index, other, input=side, knot=float(self.borders[side][other[side]]))
        return graph
