"""Cutting a node's range into cells, on each of which every edge is one smooth piece (proofs/cells.md)."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, bracket
from polyverify.checker.network.edges import Term
from polyverify.checker.network.strict_json import require

Cut = tuple[Fraction | float, bool]  # (p, False) is passed by x >= p, and (p, True) by x > p
Span = tuple[Ints, Ints, Bools]  # the first and last cell that an interval meets; whether it is in the domain


def cuts_of(term: Term) -> list[Cut]:
    """Where, exactly, the term's piece number changes. It rises at each cut, or falls if a < 0."""
    marks = [(u, False) for u in term.basis.breaks] + [(u, True) for u in term.basis.strict_breaks]
    if term.a == 1 and term.b == 0:
        return sorted(marks)
    if term.a == 0:
        return [(-math.inf, False) for u, strict in marks if (term.b > u if strict else term.b >= u)]
    return sorted(((Fraction(u) - term.b) / term.a, strict != (term.a < 0)) for u, strict in marks)


class Partition:
    """Closed cells [lo, hi], sorted by both ends. Each x of the domain has a cell that holds x and its pieces.

    Between two neighbouring cuts lies a *stretch*, on which no term changes its piece. Floats between its ends
    divide it into cells, about `resolution` in all. Each cell lies within `radius` of its `centre`.
    """

    def __init__(self, domain: Sequence[float], terms: Sequence[Term], resolution: int) -> None:
        """`domain` is (lo, hi), or (lo, p, q, hi) to make the cells finer from p to q."""
        self.marks = tuple(domain)
        self.domain = first, last = domain[0], domain[-1]
        focus = domain[1:-1] or domain
        self._term_cuts = {key: cuts_of(term) for key, term in {t.functions: t for t in terms}.items()}
        cuts = {cut for own in self._term_cuts.values() for cut in own} | {(p, False) for p in focus}
        inner = sorted(cut for cut in cuts if (first, False) < cut < (last, True))
        self._cuts = [(first, False), *inner, (last, True)]
        below, above = np.array([bracket(position) for position, _ in self._cuts]).T
        start, end = np.minimum(above[:-1], below[1:]), below[1:]  # floats within each stretch

        in_focus = (focus[0] <= start) & (end <= focus[1])
        share = np.nan_to_num((end - start) / np.where(in_focus, focus[1] - focus[0], last - first))
        counts = np.ceil(resolution * np.clip(share, 1 / max(32, len(start)), 1))
        counts = np.where(end > start, counts, 1).astype(np.int64)

        self._stretch = stretch = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(stretch)) - (np.cumsum(counts) - counts)[stretch]
        start, end, counts = start[stretch], end[stretch], counts[stretch]
        points = np.clip(start + (end - start) * (place / counts), start, end)
        self.lo: Floats = np.where(place == 0, below[stretch], points)
        self.hi: Floats = np.where(place == counts - 1, above[stretch + 1], np.append(points[1:], 0.0))
        require((np.diff(self.lo) >= 0) & (np.diff(self.hi) >= 0), "a range cannot be divided into cells")
        self.centre, self.radius = covering_ball(self.lo, self.hi)

    def locate(self, x: Interval) -> Span:
        """The first and last cell that x meets, and whether x stays in the domain."""
        last = np.maximum(np.searchsorted(self.lo, x.hi, "right") - 1, 0)
        first = np.minimum(np.searchsorted(self.hi, x.lo, "left"), last)
        return first, last, self.contains(x)

    def contains(self, x: Interval) -> Bools:
        """Whether each interval is defined and lies in the domain."""
        return (self.domain[0] <= x.lo) & (x.lo <= x.hi) & (x.hi <= self.domain[1])

    def pieces(self, term: Term) -> Ints:
        """The piece, on each cell, of one of the terms that made the partition."""
        cuts = self._term_cuts[term.functions]
        passed = np.searchsorted([bisect_left(self._cuts, cut) for cut in cuts], self._stretch, "right")
        return np.asarray(len(cuts) - passed if term.a < 0 else passed)


def covering_ball(lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """The centre of each interval, and a radius that covers it and is safe to divide by."""
    centre, radius = Interval(lo, hi).ball()
    return centre, np.maximum(radius, 2.0**-400)
