"""Which pieces are active where: cells of the inputs, and patterns of the rest (proofs/regions.md)."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.functions import KINKED
from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints
from polyverify.checker.bounds.program import Program
from polyverify.checker.claims.edge_fit import ExactEdges, edges_of
from polyverify.checker.network.bases import Function
from polyverify.checker.network.edges import mapped
from polyverify.checker.network.formula import INTERVALS, trace
from polyverify.checker.network.graph import Closed, Network
from polyverify.checker.network.strict_json import Json
from polyverify.checker.proof.tree import batch_size

MAX_DIGITS = 4000  # Python reads no longer integer from JSON


def _product(powers: Sequence[Sequence[int]]) -> int | None:
    """The product of some powers (base, exponent), or None if it has more than MAX_DIGITS digits."""
    # Bit lengths, unlike logarithms, are the same on every machine.
    if sum((base.bit_length() - 1) * exponent for base, exponent in powers) > 4 * MAX_DIGITS:
        return None
    value = math.prod(base**exponent for base, exponent in powers)
    return int(value) if value < 10**MAX_DIGITS else None


class PieceLayout:
    """Where a network's edges change their pieces, on a box.

    The knots of edges from the inputs cut the box into *cells*, and `borders` lists them for each input, with the box's
    ends. Every other choice of a piece is made by a *switch*, and a point's *pattern* lists the pieces of all switches.
    """

    def __init__(self, network: Network, box: Interval) -> None:
        self.network, self.box = network, box
        self.views = network.base_views()
        self.outgoing_edges = [self._on_base(fan) for fan in edges_of(network).values()]
        cuts: list[set[float]] = [set() for _ in range(network.inputs)]
        for fan in self.outgoing_edges:
            if fan.source < network.inputs:
                cuts[fan.source].update(*set(fan.knots(*self._ends(fan)).values()))
        self.borders = [np.array([box.lo[i], *sorted(knots), box.hi[i]]) for i, knots in enumerate(cuts)]

    def _on_base(self, fan: ExactEdges) -> ExactEdges:
        """The same edges, as functions of the node of which their source is a view."""
        view = self.views[fan.source]
        maps = ((term, view.then(term.a, term.b)) for term in fan.terms)
        return ExactEdges(fan.first, view.base, [replace(term, a=line.a, b=line.b) for term, line in maps])

    def _ends(self, fan: ExactEdges) -> tuple[float, float]:
        """The ends of the range on which the knots of these edges count."""
        if fan.source >= self.network.inputs:
            return -np.inf, np.inf
        lo, hi = float(self.box.lo[fan.source]), float(self.box.hi[fan.source])
        # A box that is the grid of a scaled input misses the end knots by a rounding, which makes no cell.
        scaled = any(term.basis.breaks and (term.a != 1 or term.b != 0) for term in fan.terms)
        margin = min(2.0**-48 * max(-lo, hi), 2.0**-20 * (hi - lo)) if scaled else 0.0
        return lo + margin, hi - margin

    @cached_property
    def piece_counts(self) -> list[list[int]]:
        """Pairs of a number of pieces and how many edges have it."""
        counts = Counter(count for fan in self.outgoing_edges for count in fan.piece_counts(*self._ends(fan)))
        return [list(pair) for pair in sorted(counts.items())]

    def counts(self) -> Json:
        """The part of the claim that counts cells and pieces."""
        cells_per_input = [len(borders) - 1 for borders in self.borders]
        return {
            "cells": _product([(count, 1) for count in cells_per_input]),
            "cells_per_input": cells_per_input,
            "count_bound": _product(self.piece_counts),
            "piece_counts": self.piece_counts,
        }

    def within_cells(self, boxes: Interval) -> Bools:
        """Whether each of some boxes, of shape (inputs, n), has no border of a cell inside it."""
        sides = zip(self.borders, boxes.lo, boxes.hi, strict=True)
        clear = [cuts.searchsorted(lo, "right") >= cuts.searchsorted(hi, "left") for cuts, lo, hi in sides]
        return np.asarray(np.all(clear, axis=0))

    def _switches(self, node: Callable[[int], Interval]) -> Iterator[tuple[Interval, Sequence[float], bool]]:
        """Each quantity that chooses a piece, its breaks, and whether 0 is a piece of its own."""
        hidden = (fan for fan in self.outgoing_edges if fan.source >= self.network.inputs)
        arguments = ((fan.source, term.basis, term.a, term.b) for fan in hidden for term in fan.terms)
        for source, basis, a, b in dict.fromkeys(arguments):
            if basis.breaks:
                is_sign = isinstance(basis, Function) and basis.name == "sgn"
                yield mapped(node(source), a, b), basis.breaks, is_sign
        for block in (block for block in self.network.blocks.values() if isinstance(block, Closed)):
            values = trace(block.steps, node, INTERVALS)
            for step in block.steps:
                x = [values[operand] for operand in step.operands]
                if step.operation == "call" and step.parameter in KINKED:
                    yield x[0], (0.0,), step.parameter == "sgn"
                elif step.operation in ("min", "max", "and", "or") and step.alpha == 1:
                    yield x[0] - x[1], (0.0,), False

    def piece_ranges(self, node: Callable[[int], Interval], count: int) -> tuple[Ints, Ints]:
        """The least and greatest piece that each switch may choose, given enclosures: shape (switches, count)."""
        rows = [np.zeros((2, count), dtype=np.int64)]
        for value, breaks, is_sign in self._switches(node):
            whole = value.or_entire()
            ends = np.stack([np.broadcast_to(end, count) for end in (whole.lo, whole.hi)])
            rows.append(np.searchsorted(breaks, ends, "right") + (is_sign & (ends > 0)))
        first, last = np.stack(rows, axis=1)
        return first, last

    def one_pattern(self, program: Program, boxes: Interval) -> Bools:
        """Whether each box is proved to hold one pattern, by the program's enclosures of the nodes.

        A face on the border of the whole box reaches as far as the program's box, which holds the ends as written.
        """
        lo = np.where(boxes.lo == self.box.lo[:, None], program.box.lo[:, None], boxes.lo)
        hi = np.where(boxes.hi == self.box.hi[:, None], program.box.hi[:, None], boxes.hi)
        batch = batch_size(self.network.nodes)
        found = np.zeros(lo.shape[1], dtype=bool)
        for start in range(0, len(found), batch):
            state = program.run(Interval(lo, hi)[:, start : start + batch])
            bounds = [state.bounds(view) for view in program.views[0]]
            first, last = self.piece_ranges(bounds.__getitem__, state.count)
            found[start : start + batch] = (first == last).all(axis=0)
        return found

    def patterns_differ(self, points: Floats) -> Bools:
        """Whether the patterns provably differ at each pair of points, given in shape (pairs, 2, inputs)."""
        values = self.network.values(points.reshape(-1, self.network.inputs))
        first, last = self.piece_ranges(values.__getitem__, 2 * len(points))
        return np.asarray(((last[:, ::2] < first[:, 1::2]) | (last[:, 1::2] < first[:, ::2])).any(axis=0))
