"""Taylor models of the edges that leave one node, on cells that hold one piece each (proofs/cells.md)."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, bracket, inflate
from polyverify.checker.network.bases import Radial
from polyverify.checker.network.edges import Term, mapped
from polyverify.checker.network.strict_json import require

Cut = tuple[Fraction | float, bool]  # (p, False) is passed by x >= p, and (p, True) by x > p
MAX_CELL_EDGES = 20_000_000
_MAX_CELL_GAUSSIANS = 1 << 23
_ORDERS = 5


def _cuts(term: Term) -> list[Cut]:
    """Where, exactly, the term's piece number changes. It rises at each cut, or falls if a < 0."""
    marks = [(u, False) for u in term.basis.breaks] + [(u, True) for u in term.basis.strict_breaks]
    if term.a == 1 and term.b == 0:
        return sorted(marks)
    if term.a == 0:
        return [(-math.inf, False) for u, strict in marks if (term.b > u if strict else term.b >= u)]
    return sorted(((Fraction(u) - term.b) / term.a, strict != (term.a < 0)) for u, strict in marks)


@dataclass(frozen=True)
class Series:
    """For each cell and edge, with t = x - centre: f(x) is in the sum of (centres ± radii)[k] * t**k.

    f'(x) is in that sum's derivative ± `slope_radius`. Only where `jumps` is set may f jump on entering a cell.
    Unless `kinks` is set, f' does not jump either, and f'' is in the sum's second derivative.
    """

    centres: Floats
    radii: Floats
    slope_radius: Floats
    jumps: Bools
    kinks: Bools


class Partition:
    """Closed cells [lo, hi], sorted by both ends. Each x of the domain has a cell that holds x and its pieces."""

    def __init__(self, domain: Sequence[float], terms: Sequence[Term], resolution: int) -> None:
        """`domain` is (lo, hi), or (lo, p, q, hi) to make the cells finer from p to q."""
        first, last = domain[0], domain[-1]
        self.domain = first, last
        self.marks = tuple(domain)
        focus = domain[1:-1] or domain
        self._term_cuts = {(term.basis, term.a, term.b): _cuts(term) for term in terms}
        inner = {cut for cuts in self._term_cuts.values() for cut in cuts} | {(p, False) for p in focus}
        self._cuts = [
            (first, False),
            *sorted(c for c in inner if (first, False) < c < (last, True)),
            (last, True),
        ]
        below, above = np.array([bracket(position) for position, _ in self._cuts]).T
        # Between two cuts lies a stretch, which floats between its ends divide into cells.
        start, end = np.minimum(above[:-1], below[1:]), below[1:]
        inside = (focus[0] <= start) & (end <= focus[1])
        share = np.nan_to_num((end - start) / np.where(inside, focus[1] - focus[0], last - first))
        counts = np.ceil(resolution * np.clip(share, 1 / max(32, len(start)), 1))
        counts = np.where(end > start, counts, 1).astype(np.int64)
        self._stretch = stretch = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(stretch)) - (np.cumsum(counts) - counts)[stretch]
        self._opens = place == 0
        points = np.clip(
            start[stretch] + (end - start)[stretch] * (place / counts[stretch]), start[stretch], end[stretch]
        )
        self.lo: Floats = np.where(self._opens, below[stretch], points)
        self.hi: Floats = np.where(np.roll(self._opens, -1), above[stretch + 1], np.roll(points, -1))
        require((np.diff(self.lo) >= 0) & (np.diff(self.hi) >= 0), "a range cannot be divided into cells")
        self.centre, self.radius = covering_ball(self.lo, self.hi)

    def locate(self, x: Interval) -> tuple[Ints, Ints, Bools]:
        """The first and last cell that x meets, and whether x stays in the domain."""
        last = np.maximum(np.searchsorted(self.lo, x.hi, "right") - 1, 0)
        first = np.minimum(np.searchsorted(self.hi, x.lo, "left"), last)
        return first, last, (self.domain[0] <= x.lo) & (x.lo <= x.hi) & (x.hi <= self.domain[1])

    def series(self, terms: Sequence[Term], targets: Ints) -> Series:
        """The sum of some of the terms that made the partition, with a column for each of the sorted targets."""
        require(len(self.lo) * len(targets) <= MAX_CELL_EDGES, "a node's table is too large")
        gaussians = max((term.basis.size for term in terms if isinstance(term.basis, Radial)), default=0)
        require(len(self.lo) * gaussians <= _MAX_CELL_GAUSSIANS, "a node's table is too large")
        shape = len(self.lo), len(targets)
        centres, radii, sizes = np.zeros((3, _ORDERS, *shape))
        slope_radius, jumps = np.zeros(shape), np.zeros(shape, dtype=bool)
        kinks = np.zeros(shape, dtype=bool)
        for term in terms:
            columns = (
                slice(None)
                if np.array_equal(term.targets, targets)
                else np.searchsorted(targets, term.targets)
            )
            piece = self._pieces(term)
            active, functions, slopes = self._functions(term, piece)
            centre, radius = term.weigh(active, functions)
            centres[: len(centre), :, columns] += centre
            radii[: len(centre), :, columns] += radius
            sizes[: len(centre), :, columns] += np.abs(centre)
            if slopes.any():
                rough = term.weigh(active, Interval(-slopes, slopes))
                slope_radius[:, columns] += np.nan_to_num(
                    np.abs(rough[0]) + rough[1], nan=np.inf, posinf=np.inf
                )
                kinks[:, columns] |= slopes.any(axis=1, keepdims=True)
            if term.basis.may_kink:
                kinks[1:, columns] |= (np.diff(piece) != 0)[:, None]
            if term.basis.may_jump:
                jumps[1:, columns] |= (np.diff(piece) != 0)[:, None]
        return Series(
            centres, inflate(radii, sizes, len(terms)), inflate(slope_radius, 0.0, len(terms)), jumps, kinks
        )

    def _pieces(self, term: Term) -> Ints:
        cuts = self._term_cuts[term.basis, term.a, term.b]
        passed = np.searchsorted([bisect_left(self._cuts, cut) for cut in cuts], self._stretch, "right")
        return np.asarray(len(cuts) - passed if term.a < 0 else passed)

    def _functions(self, term: Term, piece: Ints) -> tuple[Ints, Interval, Floats]:
        """The active basis functions' Taylor coefficients in x, and bounds on the slopes that these leave out."""
        degree = term.basis.polynomial_degree
        active, series = term.basis.expand(
            piece, mapped(Interval(self.centre), term.a, term.b), min(3, 4 if degree is None else degree)
        )
        slopes = np.zeros(active.shape)
        if degree is None or degree > 3:
            ends = Interval.stack(Interval.exact(term.a * Fraction(end) + term.b) for end in self.domain)
            u = mapped(Interval(self.lo, self.hi), term.a, term.b).narrowed(ends[0].hull(ends[1]))
            whole = term.basis.expand(piece, u, 4)[1]
            series = Interval.stack([*(series[k] for k in range(4)), whole[4]])  # Lagrange's remainder
            # Near a singularity, or where the function is steep, its plain range is the better model.
            reach = (bracket(abs(term.a))[1] * self.radius[:, None]) ** 4 * whole[4].magnitude
            smooth = (reach <= whole[0].hi - whole[0].lo) & np.isfinite(series.magnitude).all(axis=0)
            smooth &= abs(term.a) < 2**255  # or else a**4 overflows
            if degree is None and not smooth.all():
                series = series.where(smooth, Interval.stack([whole[0], *[Interval(0.0)] * 4]))
                slopes = np.where(smooth, 0, (whole[1].or_entire() * Interval.exact(term.a)).magnitude)
        if term.a != 1:
            series = (
                series
                * Interval.stack(Interval.exact(term.a**k) for k in range(len(series.lo)))[:, None, None]
            )
        return active, series, slopes

    @cached_property
    def _borders(self) -> tuple[Interval, Interval]:
        """Where cell k - 1 meets cell k, as offsets from the centres of both."""
        border = Interval(self.lo[1:], self.hi[:-1])[:, None]
        return border - self.centre[:-1, None], border - self.centre[1:, None]

    def jump_sizes(self, series: Series) -> Interval:
        """Enclose each edge's jump on entering each cell but the first: shape (cells - 1, edges)."""
        terms = Interval(-series.radii, series.radii) + series.centres
        limits = []
        for cells, offset in zip((slice(None, -1), slice(1, None)), self._borders, strict=True):
            value = terms[-1, cells]
            for order in range(_ORDERS - 2, -1, -1):
                value = value * offset + terms[order, cells]
            limits.append(value)
        return (limits[1] - limits[0]).or_entire().where(series.jumps[1:], 0.0)


def covering_ball(lo: Floats, hi: Floats) -> tuple[Floats, Floats]:
    """With a radius that is safe to divide by."""
    centre, radius = Interval(lo, hi).ball()
    return centre, np.maximum(radius, 2.0**-400)
