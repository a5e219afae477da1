"""The fewest runs of an edge's pieces that each lie within a budget of one polynomial.

The dynamic programme is fewest[j] = 1 + min fewest[i] over the mergeable runs (i, j). Part of a mergeable run is
mergeable, so the minimum is at the longest run, and only the states on the optimal path are ever visited.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.errors import InputError
from polyverify.fitting.minimax import Fits, Fitter, Problems, exchange, power_series
from polyverify.model import Pieces
from polyverify.model.bases import MAX_DEGREE

_BATCH_SAMPLES = 1 << 17  # tuned: samples in one batch of fits


def require_degree(degree: Any) -> int:
    """A degree that the user gave, as an int."""
    if not isinstance(degree, Integral) or not 0 <= int(degree) <= MAX_DEGREE:
        raise InputError(f"The degree is {degree}; give a whole number from 0 to the limit of {MAX_DEGREE}.")
    return int(degree)


@dataclass(frozen=True)
class PieceGrid:
    """The points at which an edge is sampled, piece by piece.

    Piece p runs from `borders[p]` to `borders[p + 1]`, and has the samples `x[starts[p] : starts[p + 1]]`.
    """

    borders: Floats
    x: Floats
    starts: Ints

    @staticmethod
    def over(borders: Floats, degree: int, samples: int = 256) -> "PieceGrid":
        """Chebyshev points on each piece. An inner knot belongs to the piece on its right."""
        steps = (degree + 1) * max(2, -(-samples // ((len(borders) - 1) * (degree + 1))))
        x = np.unique(lobatto(borders[:-1], borders[1:], borders[-1], steps))
        return PieceGrid(borders, x, np.append(np.searchsorted(x, borders[:-1]), len(x)))


def lobatto(lo: Floats, hi: Floats, end: float, steps: int) -> Floats:
    """Chebyshev-Lobatto points: a row of steps + 1 in each [lo, hi), or in [lo, hi] where hi is `end`."""
    top = np.where(hi == end, hi, np.nextafter(hi, -np.inf))[:, None]
    x = lo[:, None] + (hi - lo)[:, None] * (0.5 - 0.5 * np.cos(np.pi * np.arange(steps) / steps))
    return np.hstack([np.minimum(x, top), top])


@dataclass(frozen=True)
class Merger:
    """An edge's new pieces, with their sampled error.

    Row m of `obstacles` holds the alternation points of piece m extended by one original piece.
    """

    basis: Pieces
    coefficients: Floats
    error: float
    obstacles: Floats


class Runs:
    """Fits polynomials to runs of neighbouring pieces, for many edges that are each sampled on a grid.

    The samples of all edges lie end to end, so that runs of any edges can be fitted in one batch.
    """

    def __init__(
        self, grids: Sequence[PieceGrid], values: Sequence[Floats], degree: int, fitter: Fitter
    ) -> None:
        self.grids = grids
        self.degree = degree
        self.pieces = np.array([len(grid.borders) - 1 for grid in grids])
        self._fitter = fitter
        self._x = np.concatenate([grid.x for grid in grids])
        self._y = np.concatenate(values)
        offsets = np.cumsum([0, *map(len, values)])
        # Piece p of edge e starts at the sample `_starts[_first[e] + p]`.
        self._starts = np.concatenate([grid.starts + at for grid, at in zip(grids, offsets, strict=False)])
        self._first = np.cumsum(self.pieces + 1) - self.pieces - 1

    def fit(self, edge: Ints, start: Ints, stop: Ints, goals: Floats | None = None) -> tuple[Fits, Floats]:
        """The fits to pieces `start` to `stop` - 1 of each `edge`, and the centre and radius of each one's samples."""
        first, end = (self._starts[self._first[edge] + piece] for piece in (start, stop))
        counts = end - first
        fits = Fits.blank(len(edge), self.degree)
        lo, hi = self._x[first], self._x[end - 1]
        centre, radius = 0.5 * lo + 0.5 * hi, np.where(hi > lo, 0.5 * hi - 0.5 * lo, 1)
        order = np.argsort(-counts, kind="stable")  # runs of like length share a batch, so little is padding
        while len(order):
            rows, order = np.split(order, [max(1, _BATCH_SAMPLES // counts[order[0]])])
            places = np.minimum(first[rows, None] + np.arange(counts[rows[0]]), end[rows, None] - 1)
            u = np.clip((self._x[places] - centre[rows, None]) / radius[rows, None], -1, 1)
            problems = Problems(u, self._y[places], counts[rows])
            part = self._fitter(problems, self.degree, None if goals is None else goals[rows])
            fits.series[rows], fits.lower[rows], fits.upper[rows] = part.series, part.lower, part.upper
            fits.reference[rows] = part.reference + first[rows, None]
        return fits, np.array([centre, radius])

    def fewest(self, budgets: Floats) -> list[list[int] | None]:
        """For each edge the borders of its fewest runs, or None if a single piece already exceeds the budget.

        All edges search in step for the end of their longest run: first the whole rest, and then by bisection.
        """
        borders: list[list[int]] = [[0] for _ in self.grids]
        edge = np.arange(len(borders))
        start = np.zeros_like(edge)
        good, bad = start.copy(), self.pieces + 1  # the longest run from `start` ends from good to bad - 1
        while len(edge):
            last = self.pieces[edge]
            probe = np.where(bad > last, last, (good + bad) // 2)
            fits = self.fit(edge, start, probe, budgets[edge])[0].upper <= budgets[edge]
            good, bad = np.where(fits, probe, good), np.where(fits, bad, probe)
            found = bad == good + 1
            for row, stop in zip(edge[found].tolist(), good[found].tolist(), strict=True):
                borders[row].append(stop)
            unfinished = ~found | ((start < good) & (good < last))
            start, bad = np.where(found, good, start), np.where(found, last + 1, bad)
            edge, start, good, bad = (array[unfinished] for array in (edge, start, good, bad))
        return [ends if ends[-1] == last else None for ends, last in zip(borders, self.pieces, strict=True)]

    def mergers(self, borders: Sequence[list[int] | None]) -> list[Merger | None]:
        """For each edge, the minimax polynomials on the runs between its `borders`. None if there are none."""
        merged = {number: ends for number, ends in enumerate(borders) if ends}
        runs = [(number, *run) for number, ends in merged.items() for run in pairwise(ends)]
        edge, start, stop = np.array(runs, dtype=np.int64).reshape(-1, 3).T
        fits, (centre, radius) = self.fit(edge, start, stop)
        longer = self.fit(*np.array([edge, start, stop + 1])[:, stop < self.pieces[edge]])[0]
        obstacles = iter(self._x[longer.reference])
        bases = {number: self._basis(self.grids[number].borders[ends]) for number, ends in merged.items()}
        origins = np.array([origin for basis in bases.values() for origin in basis.local.origins])
        powers = power_series(fits.series, (origins - centre) / radius, 1 / radius)
        mergers: list[Merger | None] = [None] * len(borders)
        for number, basis in bases.items():
            rows = slice(*np.searchsorted(edge, [number, number + 1]))
            points = np.array([next(obstacles) for _ in basis.knots]).reshape(-1, self.degree + 2)
            if np.isfinite(powers[rows]).all():
                mergers[number] = Merger(basis, powers[rows], float(fits.upper[rows].max()), points)
        return mergers

    def _basis(self, borders: Floats) -> Pieces:
        """The basis of independent polynomials between these borders."""
        lo, *knots, hi = borders.tolist()
        # An origin is one more number to store, so it is spent only where powers of x would cancel badly.
        far = self.degree and not knots and (abs(lo + hi) > 1.5 * (hi - lo) or self.degree > 7)
        return Pieces(self.degree, tuple(knots), 0.5 * lo + 0.5 * hi if far else 0.0)


def fewest_pieces(
    grids: Sequence[PieceGrid],
    values: Sequence[Floats],
    degree: int,
    budgets: Floats,
    fitter: Fitter = exchange,
) -> list[Merger | None]:
    """Merge the pieces of many sampled edges into as few polynomials as keep each edge within its budget.

    An edge gets None if even one of its pieces has no polynomial of this degree that close.
    """
    with np.errstate(all="ignore"):
        runs = Runs(grids, values, degree, fitter)
        return runs.mergers(runs.fewest(budgets))
