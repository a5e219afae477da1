"""Which pieces are active where: cells of the inputs, and patterns of the rest (proofs/regions.md)."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.functions import KINKED
from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints
from polyverify.checker.claims.edge_fit import Edges, edges_of
from polyverify.checker.network.bases import Function
from polyverify.checker.network.edges import mapped
from polyverify.checker.network.formula import INTERVALS, trace
from polyverify.checker.network.graph import Closed, Network
from polyverify.checker.network.strict_json import indices, require
from polyverify.checker.proof.tree import halves, joined

ONE_PATTERN, STRADDLING, UNDECIDED, SPLIT = range(4)  # the code SPLIT + i halves side i
MAX_BOX_SIDES = 1 << 24  # boxes times inputs


class Layout:
    """A network on a box. `fans` holds its edges, each as a function of its source's base node."""

    def __init__(self, network: Network, box: Interval) -> None:
        self.network, self.box = network, box
        self.views = network.base_views()
        self.fans = [self._on_base(fan) for fan in edges_of(network).values()]
        cuts: list[set[float]] = [set() for _ in range(network.inputs)]
        for fan in self.fans:
            if fan.source < network.inputs:
                cuts[fan.source].update(*set(fan.knots(*self._ends(fan)).values()))
        self.borders = [np.array([box.lo[i], *sorted(own), box.hi[i]]) for i, own in enumerate(cuts)]

    def _on_base(self, fan: Edges) -> Edges:
        view = self.views[fan.source]
        maps = ((term, view.then(term.a, term.b)) for term in fan.terms)
        return Edges(fan.first, view.base, [replace(term, a=own.a, b=own.b) for term, own in maps])

    def _ends(self, fan: Edges) -> tuple[float, float]:
        """Only the knots between these count."""
        if fan.source >= self.network.inputs:
            return -np.inf, np.inf
        lo, hi = float(self.box.lo[fan.source]), float(self.box.hi[fan.source])
        # A box that is the grid of a scaled input misses the end knots by a rounding, which makes no cell.
        scaled = any(term.basis.breaks and (term.a != 1 or term.b != 0) for term in fan.terms)
        margin = min(2.0**-48 * max(-lo, hi), 2.0**-20 * (hi - lo)) * scaled
        return lo + margin, hi - margin

    @property
    def cells_per_input(self) -> list[int]:
        return [len(borders) - 1 for borders in self.borders]

    @cached_property
    def piece_counts(self) -> list[list[int]]:
        """Pairs of a number of pieces and how many edges have it."""
        counts = Counter(count for fan in self.fans for count in fan.piece_counts(*self._ends(fan)))
        return [list(pair) for pair in sorted(counts.items())]

    def cells(self) -> Interval:
        """Every cell, the last input running fastest: shape (inputs, cells)."""
        count = np.prod(self.cells_per_input, dtype=float)
        require(count * len(self.borders) <= MAX_BOX_SIDES, "there are too many cells to refine")
        rest, sides = np.arange(int(count)), []
        for borders in reversed(self.borders):
            rest, index = np.divmod(rest, len(borders) - 1)
            sides.append(Interval(borders[index], borders[index + 1]))
        return Interval.stack(reversed(sides))

    def _switches(self, node: Callable[[int], Interval]) -> Iterator[tuple[Interval, Sequence[float], bool]]:
        """Each quantity that chooses a piece, its breaks, and whether 0 is a piece of its own."""
        hidden = (fan for fan in self.fans if fan.source >= self.network.inputs)
        for source, basis, a, b in dict.fromkeys(
            (f.source, t.basis, t.a, t.b) for f in hidden for t in f.terms
        ):
            if basis.breaks:
                yield (
                    mapped(node(source), a, b),
                    basis.breaks,
                    isinstance(basis, Function) and basis.name == "sgn",
                )
        for block in (block for block in self.network.blocks.values() if isinstance(block, Closed)):
            values = trace(block.steps, node, INTERVALS)
            for step in block.steps:
                x = [values[operand] for operand in step.operands]
                if step.operation == "call" and step.parameter in KINKED:
                    yield x[0], (0.0,), step.parameter == "sgn"
                elif step.operation in ("min", "max") or (
                    step.operation in ("and", "or") and step.parameter == 1
                ):
                    yield x[0] - x[1], (0.0,), False

    def pieces(self, node: Callable[[int], Interval], count: int) -> tuple[Ints, Ints]:
        """The least and greatest piece that each switch may choose, given enclosures: shape (switches, count)."""
        rows = [np.zeros((2, count), dtype=np.int64)]
        for value, breaks, three in self._switches(node):
            whole = value.or_entire()
            ends = np.stack([np.broadcast_to(end, count) for end in (whole.lo, whole.hi)])
            rows.append(np.searchsorted(breaks, ends, "right") + (three & (ends > 0)))
        first, last = np.stack(rows, axis=1)
        return first, last

    def differ(self, points: Floats) -> Bools:
        """Whether the patterns provably differ at each pair of points, given in shape (pairs, 2, inputs)."""
        values = self.network.values(points.reshape(-1, self.network.inputs))
        first, last = self.pieces(values.__getitem__, 2 * len(points))
        return np.asarray(((last[:, ::2] < first[:, 1::2]) | (last[:, 1::2] < first[:, ::2])).any(axis=0))


def split(boxes: Interval, codes: Ints) -> Interval:
    return joined(list(halves(boxes[:, codes >= SPLIT], codes[codes >= SPLIT] - SPLIT)))


def marked_boxes(cells: Interval, levels: Sequence[object]) -> tuple[Interval, Ints]:
    """Boxes that cover the cells, and their marks. Each level has a code for each half that the last one made."""
    boxes, leaves, marks, sides = cells, [], [], cells.lo.size
    for level in levels:
        codes = indices(level, SPLIT + len(cells.lo), boxes.lo.shape[1])
        sides += int((codes >= SPLIT).sum()) * len(cells.lo)
        require(sides <= MAX_BOX_SIDES, "there are too many boxes")
        leaves.append(boxes[:, codes < SPLIT])
        marks.append(codes[codes < SPLIT])
        boxes = split(boxes, codes)
    require(boxes.lo.size == 0, "the boxes leave a hole")
    return joined(leaves), np.concatenate(marks)
