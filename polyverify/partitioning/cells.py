"""The axis-aligned cells into which the first layer's knots cut a box."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.proof.tree import Kind, halves, joined
from polyverify.errors import InputError
from polyverify.search.branch_and_bound import Branches
from polyverify.search.trees import TreeBuilder

MAX_GRAPH_CELLS = 1_000_000
Index = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Cell:
    """One cell. `index` counts the intervals of each input from 0, and `box` has the shape (inputs, 2)."""

    index: Index
    box: Floats


@dataclass(frozen=True, eq=False)
class Cells:
    """The grid of cells between each input's `borders`. They are made one at a time, since they can be countless."""

    borders: Sequence[Floats]

    @property
    def shape(self) -> Index:
        """How many intervals each input has."""
        return tuple(len(borders) - 1 for borders in self.borders)

    @property
    def count(self) -> int:
        """How many cells there are."""
        return math.prod(self.shape)

    def __iter__(self) -> Iterator[Cell]:
        return map(self.__getitem__, itertools.product(*map(range, self.shape)))

    def __getitem__(self, index: Sequence[int]) -> Cell:
        shaped = np.shape(index) == (len(self.shape),)
        if not (shaped and all(i in range(count) for i, count in zip(index, self.shape, strict=True))):
            raise InputError(
                f"There is no cell {index}; give one index for each input, from 0 and below {self.shape[:12]}."
            )
        index = tuple(map(int, index))
        sides = [borders[i : i + 2] for i, borders in zip(index, self.borders, strict=True)]
        return Cell(index, np.array(sides))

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


def split_into_cells(layout: PieceLayout, tree: TreeBuilder) -> Branches:
    """Cut a tree's root at every border, the middle one first. Gives the cells, the last input running fastest."""
    cells = Branches.root(layout.box)
    for side, borders in enumerate(layout.borders):
        while True:
            first = np.searchsorted(borders, cells["lo"][:, side], "right")
            stop = np.searchsorted(borders, cells["hi"][:, side], "left")
            cut = first < stop  # some border lies inside
            if not cut.any():
                break
            points = borders[(first + stop)[cut] // 2]
            sides = np.full(len(points), side)
            nodes = tree.branch(cells["node"][cut], Kind.SPLIT, variables=sides, points=points)
            children = Branches.of(nodes, joined(list(halves(cells.take(cut).boxes, sides, points))))
            cells = Branches.join([cells.take(~cut), children])
    return cells.take(np.lexsort(cells["lo"].T[::-1]))
