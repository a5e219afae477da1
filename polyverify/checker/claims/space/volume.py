"""The volume of a design space, from a tree of cells that are inside, outside or on its boundary (proofs/space.md)."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.ball import Ball
from polyverify.checker.arithmetic.interval import Bools, Interval, Ints
from polyverify.checker.bounds.enclosures import Enclosure
from polyverify.checker.bounds.program import Program, State
from polyverify.checker.bounds.shares import WHOLE, relative_sizes, signed_shares
from polyverify.checker.network.conditions import ConditionNode
from polyverify.checker.network.strict_json import Json, require
from polyverify.checker.proof.evidence import Progress, silent
from polyverify.checker.proof.tree import Kind, ProofTree

INSIDE, OUTSIDE = Kind.MARKED + 0, Kind.MARKED + 1  # a plain leaf may hold points of both kinds
MOST_SLANTED_AXES = 6


def decimal_widths(sides: Interval) -> list[Fraction]:
    """The widths of a box whose ends mean their shortest decimals."""
    ends = zip(sides.lo.tolist(), sides.hi.tolist(), strict=True)
    return [Fraction(repr(hi)) - Fraction(repr(lo)) for lo, hi in ends]


def _between_planes(value: Enclosure, cells: Interval, free: Bools) -> tuple[Interval, Interval]:
    """From a Taylor model: `middle` and `slopes` as `signed_shares` takes them, over the free inputs."""
    variables, ball = value.model.variables, value.model.ball
    rest, lines = ball.midpoint.copy(), np.zeros_like(cells.lo)
    for row, variable in enumerate(variables, start=1):
        if variable < len(free) and free[variable]:
            lines[variable], rest[row] = rest[row], 0.0
    # The model's variable is (x - centre) / radius, and that centre is the cell's only up to rounding.
    centres, radii = cells[free].ball()
    slopes = Interval(lines[free]) / radii
    offsets = ((Interval(cells.lo[free]) - centres) + (Interval(cells.hi[free]) - centres)) * 0.5
    return Ball(rest, ball.radius).range(len(variables)) + (slopes * offsets).sum(), slopes


class CellShares:
    """How much of a cell surely meets all `parts`, and how much surely does not, in units of 1/WHOLE.

    `sides` is the box as the claim states it. Volume is measured over the inputs that it leaves free.
    """

    def __init__(self, program: Program, parts: Sequence[ConditionNode], sides: Interval) -> None:
        self.program, self.parts, self.sides = program, parts, sides
        self.free = sides.lo < sides.hi
        require(self.free.any(), "the box has no volume")

    def on(self, cells: Interval, state: State) -> tuple[Ints, Ints]:
        """The shares that surely hold and surely fail, for cells (inputs, n) and the program's state on them."""
        return self._of_all([self._of(part, cells, state) for part in self.parts])

    @staticmethod
    def _of_all(shares: Sequence[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
        """A conjunction misses at most what its parts miss, and fails wherever one of them does."""
        holds, fails = np.array(shares).transpose(1, 0, 2)
        return np.maximum(WHOLE - (WHOLE - holds).sum(axis=0), 0), fails.max(axis=0)

    def _of(self, condition: ConditionNode, cells: Interval, state: State) -> tuple[Ints, Ints]:
        """The shares of each cell on which one condition surely holds, and surely fails."""
        if condition.parts:
            shares = [self._of(part, cells, state) for part in condition.parts]
            if condition.needs_all:
                return self._of_all(shares)
            fails, holds = self._of_all([(fails, holds) for holds, fails in shares])
            return holds, fails
        value = state.view(self.program.views[0][condition.node])
        holds, fails = WHOLE * (value.bounds.hi < 0), WHOLE * (value.bounds.lo > 0)
        if (crossed := value.bounds.defined & (holds + fails == 0)).any():
            middle, slopes = _between_planes(value, cells, self.free)
            fails[crossed], holds[crossed] = signed_shares(
                middle[crossed], slopes[:, crossed], cells[self.free][:, crossed], MOST_SLANTED_AXES
            )
        return holds, fails

    def sizes(self, cells: Interval) -> Interval:
        """The volume of each cell, as a share of the program's box."""
        return relative_sizes(cells[self.free], self.program.box[self.free][:, None])

    def of_stated_box(self, inside: Fraction, outside: Fraction) -> tuple[Fraction, Fraction]:
        """Enclose the volume, from lower bounds on two shares of the program's box, which is a little larger."""
        cover = self.program.box[self.free]
        covered = math.prod(Fraction(hi) - Fraction(lo) for lo, hi in zip(cover.lo, cover.hi, strict=True))
        ratio = Fraction(covered) / Fraction(math.prod(decimal_widths(self.sides[self.free])))
        return max(Fraction(0), 1 - (1 - inside) * ratio), min(Fraction(1), (1 - outside) * ratio)

    def volume(self, content: Json, progress: Progress = silent) -> tuple[Fraction, Fraction]:
        """Check a tree's marks, and enclose the volume as a share of the stated box."""
        tree = ProofTree(content, self.program.box)
        require(np.isin(tree.kinds, (Kind.HALVE, Kind.LEAF, INSIDE, OUTSIDE)), "a cell's kind is unknown")
        # Both halves of a fixed side would hold the same points.
        halved = tree.rows("variables", np.flatnonzero(tree.kinds == Kind.HALVE))
        require(self.free[halved.astype(np.int64)], "the tree halves an input that the box fixes")
        totals, done = [Fraction(0), Fraction(0)], 0
        for batch in tree.walk(self.program.batch_size):
            inside, outside = self.on(batch.boxes, self.program.run(batch.boxes))
            require(batch.kind != INSIDE or inside == WHOLE, "a cell is not proved inside")
            require(batch.kind != OUTSIDE or outside == WHOLE, "a cell is not proved outside")
            sizes = self.sizes(batch.boxes)
            for place, shares in enumerate((inside, outside)):
                totals[place] += Fraction(float((sizes * shares.astype(float)).sum().lo)) / WHOLE
            done += len(batch.nodes)
            progress(f"{done:,} cells", min(2 * done / len(tree.kinds), 1))
        return self.of_stated_box(*totals)
