"""The region alone: which cells lie in it or miss it, and its volume (proofs/volume.md)."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints
from polyverify.checker.bounds.shares import WHOLE, relative_sizes, signed_shares
from polyverify.checker.claims.audit.gate import Gate, RationalPoint
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.survey import Survey


class RegionSurvey(Survey):
    """A survey of R alone. `sign` is its strict sign on each cell, or 0 if that is unknown."""

    def __init__(self, gate: Gate, cells: Interval) -> None:
        super().__init__(gate, gate.roots[:1], cells)
        self.sign = self.signs[gate.roots[0]]

    def _values(self) -> Interval:
        """Enclose a function that has the sign of R, and is defined and continuous where R is."""
        return self.gate.terms.values(self.gate.outlines[:1], self.cells)[0]

    def vacant(self) -> Bools:
        """Where R is positive at no point of the box."""
        return np.asarray(self.always(lambda sign: sign <= 0, inside=True) | (self._values().hi <= 0))

    def one_sided(self, side: int) -> Bools:
        """Where a cell lies in the closure of the region (side 1), or has no point with R > 0 (side -1)."""
        if side < 0:
            return self.always(lambda sign: sign <= 0)
        return np.asarray(self.always(lambda sign: sign > 0, generic=True) & self._values().defined)

    def strictly(self, side: int) -> Bools:
        """Where R is defined and has this sign on the whole cell."""
        return np.asarray((self.sign == side) & self._values().defined)

    def shares(self) -> tuple[Ints, Ints]:
        """Lower bounds, in units of 1/WHOLE, on the shares of each cell on which R > 0 and on which R < 0."""
        atoms, circuits, (root,) = self.atoms, self.gate.circuits, self.roots
        rows, cells = np.nonzero(self.live)
        self.gate.work.spend(100 * CALL + 200 * len(cells))
        parts = np.zeros((2, *self.live.shape), dtype=np.int64)
        slopes = Interval(atoms.slopes.lo[rows, :, cells].T, atoms.slopes.hi[rows, :, cells].T)
        parts[:, rows, cells] = signed_shares(atoms.middle[rows, cells], slopes, self.cells[:, cells])
        share: dict[int, Ints] = {}  # of the cell on which a circuit is positive

        def overlap(a: int, b: int) -> Ints:
            """Fréchet's lower bound on the share on which both circuits are positive."""
            return np.maximum(share[a] + share[b] - WHOLE, 0)

        for node in circuits.under([root]):
            kind, a, b = circuits.nodes[node]
            if kind == "and":
                positive, negative = overlap(a, b), np.maximum(share[-a], share[-b])
            elif kind == "times":
                positive, negative = overlap(a, b) + overlap(-a, -b), overlap(a, -b) + overlap(-a, b)
            else:
                positive, negative = parts[:, self.rows[a]] if kind == "atom" else np.zeros((2, 1), np.int64)
            share[-node] = np.where(self.signs[node] < 0, WHOLE, negative)
            share[node] = np.where(self.signs[node] > 0, WHOLE, positive)
        defined = self._values().defined
        return share[root] * defined, share[-root] * defined


def anchored(gate: Gate, inner: Floats, outer: Floats) -> Bools:
    """Where R > 0 at `inner` and R < 0 at `outer`, so that the segment between the two meets the boundary."""
    passed = np.ones(inner.shape[1], dtype=bool)
    for some in gate.batches(np.arange(len(passed))):
        for side, points in ((1, inner), (-1, outer)):
            passed[some] &= RegionSurvey(gate, Interval(points[:, some])).strictly(side)
    return passed


def volume(gate: Gate, parts: Iterable[tuple[Interval, Ints, Ints]]) -> tuple[Fraction, Fraction]:
    """Enclose the region's volume, from batches of cells that partition the box, each with its `shares`."""
    lower = upper = Fraction(0)
    for cells, inside, outside in parts:
        size = relative_sizes(cells, gate.box)
        lower += Fraction(float((size * inside.astype(float)).sum().lo)) / WHOLE
        upper += Fraction(float((size * (WHOLE - outside).astype(float)).sum().hi)) / WHOLE
    sides = np.array(RationalPoint.of(gate.full_box.hi)) - np.array(RationalPoint.of(gate.full_box.lo))
    stated = Fraction(math.prod(sides[gate.axes]))
    covered = math.prod(Fraction(hi) - Fraction(lo) for lo, hi in np.hstack([gate.box.lo, gate.box.hi]))
    # The cells cover a little more than the stated box, and all of that surplus may have been counted as inside.
    least = max(Fraction(0), lower * covered - (covered - stated))
    most = min(stated, upper * covered)
    unread = Fraction(math.prod(np.delete(sides, gate.axes)))  # the sides along which R is constant
    return least * unread, most * unread
