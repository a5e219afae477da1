"""Uniform knots for the edges that leave one node, with finer levels where those edges need them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.quantising.additive import OutgoingBranches
from polyverify.model import BSpline, Clamped, Function, Pieces, Radial

_SPACING_BITS = 30  # which leaves room in a double for every knot to be exact
_SNAP = 1e-4  # of a piece: an input's end that is this near a knot is taken to be on it
_SAMPLES_PER_PIECE = 6
_RIDGE = 1e-7  # tuned: settles the coefficients that the samples leave open


@dataclass(frozen=True)
class Level:
    """B-splines whose pieces are `division` times shorter than the grid's, and that are 0 outside `support`."""

    degree: int = 3
    division: int = 1
    support: tuple[float, float] = (-math.inf, math.inf)


@dataclass(frozen=True)
class KnotGrid:
    """`pieces` of length `spacing` from `zero` on. An `anchored` grid has the original's knots among its own."""

    zero: float
    spacing: float
    pieces: int
    levels: tuple[Level, ...] = (Level(),)
    anchored: bool = False

    @property
    def finest(self) -> float:
        """The length of the shortest pieces of any level."""
        return self.spacing / max(level.division for level in self.levels)

    @property
    def _quantum(self) -> float:
        """A power of two whose multiples are doubles, well beyond the grid's ends."""
        farthest = abs(self.zero) + (2 * self.pieces + 8) * self.spacing
        return max(math.ldexp(1, math.frexp(self.finest)[1] - _SPACING_BITS), 4 * math.ulp(farthest))

    def exact(self) -> "KnotGrid":
        """The grid widened a trifle, so that all its knots are doubles, and so are those that `covering` may add."""
        quantum = self._quantum
        finest = (math.ceil(self.finest / quantum) + 1) * quantum
        zero = math.floor(self.zero / quantum) * quantum
        return replace(self, zero=zero, spacing=finest * (self.spacing / self.finest))

    def covering(self, lo: float, hi: float) -> "KnotGrid":
        """The fewest pieces of this spacing that cover a range. An exact grid stays exact."""
        stride = self.spacing if self.anchored else self._quantum
        zero = self.zero + stride * math.floor((lo - self.zero) / stride)
        return replace(self, zero=zero, pieces=max(1, math.ceil((hi - zero) / self.spacing)))

    def snapped(self, lo: float, hi: float) -> "KnotGrid":
        """The grid laid over a range, and shifted and stretched a trifle if that saves a piece at either end."""
        first = math.floor((lo - self.zero) / self.spacing + _SNAP)
        zero = min(lo, self.zero + first * self.spacing)
        pieces = max(1, math.ceil((hi - zero) / self.spacing - _SNAP))
        return replace(self, zero=zero, spacing=max(self.spacing, (hi - zero) / pieces), pieces=pieces)

    def _knot_range(self, level: Level) -> tuple[int, int]:
        """The first and last knot of a level, counted from `zero`. Splines go on beyond the grid's ends."""
        count = self.pieces * level.division
        lo, hi = np.clip((np.array(level.support) - self.zero) * level.division / self.spacing, 0, count)
        first, last = min(math.floor(lo), count - 1), max(math.ceil(hi), 1)
        last = min(count, max(last, first + level.degree + 1))
        return first - level.degree * (first == 0), last + level.degree * (last == count)

    def basis(self, level: Level) -> BSpline:
        """The B-splines of one level."""
        first, last = self._knot_range(level)
        knots = self.zero + np.arange(first, last + 1) * (self.spacing / level.division)
        return BSpline(level.degree, tuple(knots.tolist()))

    def length(self, level: Level) -> int:
        """The words that code stores for one column of a level."""
        first, last = self._knot_range(level)
        return min(last, self.pieces * level.division) - max(first, 0) + 3

    def samples(self, lo: float, hi: float, per_piece: int = _SAMPLES_PER_PIECE) -> Floats:
        """Points from lo to hi, with so many on each piece of every level."""
        knots = [self.basis(level).knots for level in self.levels]
        inner = [np.linspace(own[0], own[-1], per_piece * (len(own) - 1) + 1) for own in knots]
        return np.unique(np.clip(np.concatenate(inner), lo, hi))


class NodeEdges:
    """The edges that leave a node, and where the original's own bases have their detail."""

    def __init__(self, edges: OutgoingBranches) -> None:
        self.edges = edges

    def _places(self) -> Iterator[tuple[object, Floats]]:
        """Each basis with its knots, or with the point where a named function's argument is 0."""
        for branch in (branch for branch in self.edges.branches if branch.a):
            basis, marks = branch.term.basis, np.zeros(0)
            if isinstance(basis, BSpline | Clamped | Pieces | Radial):
                marks = np.array(basis.knots)
            elif isinstance(basis, Function) and basis.a and basis.name != "x":
                marks = np.array([-basis.b / basis.a])
            yield basis, np.unique((marks - branch.b) / branch.a)

    @cached_property
    def original_grid(self) -> KnotGrid | None:
        """The knots of the original's splines, if they are evenly spaced."""
        for basis, knots in self._places():
            if isinstance(basis, BSpline | Clamped) and len(knots) > 1:
                spacing = float(np.ptp(knots)) / (len(knots) - 1)
                if np.ptp(np.diff(knots)) < 1e-3 * spacing:
                    level = Level(1 if basis.degree == 1 else 3)
                    return KnotGrid(float(knots[0]), spacing, len(knots) - 1, (level,), anchored=True)
        return None

    @cached_property
    def kink(self) -> float | None:
        """Where the first edge with an absolute value or a ReLU has its corner, if there is one."""
        kinked = (
            marks[0]
            for basis, marks in self._places()
            if isinstance(basis, Function) and basis.name in ("abs", "relu") and len(marks)
        )
        return next(map(float, kinked), None)

    def detail(self, lo: float, hi: float) -> Floats:
        """Points of a range that miss no feature of the edges."""
        points = [np.linspace(lo, hi, 25)]
        for _, marks in self._places():
            if len(marks) > 1:
                points.append(np.interp(np.arange(4 * len(marks) - 3) / 4, np.arange(len(marks)), marks))
            elif len(marks):
                offsets = (hi - lo) * 2.0 ** -np.arange(4, 13)
                points += [marks, marks[0] + offsets, marks[0] - offsets]
        return np.unique(np.clip(np.concatenate(points), lo, hi))


class GridFit:
    """The least-squares splines on a grid for a node's edges. Arrays have a column for each target."""

    def __init__(self, node: NodeEdges, grid: KnotGrid, lo: float, hi: float) -> None:
        self.grid = grid
        self.x = np.union1d(grid.samples(lo, hi), node.detail(lo, hi))
        self.values = node.edges(self.x)
        self.matrices = [grid.basis(level).matrix(self.x) for level in grid.levels]
        # Weights by the root of the samples' spacing keep a cluster from outvoting the rest.
        gaps = np.sqrt(np.gradient(self.x) / (hi - lo))
        self.weights = np.concatenate([[3 * gaps.max()], gaps[1:-1], [3 * gaps.max()]])

    def gram(self, first: int, last: int) -> Floats:
        """The normal equations' matrix for some consecutive levels."""
        matrix = np.hstack(self.matrices[first:last])
        gram = matrix.T * self.weights @ matrix
        penalty = np.eye(len(gram))
        if first == 0:  # the first level must stay free to hold any constant
            size = self.matrices[0].shape[1]
            differences = np.diff(np.eye(size), axis=0)
            penalty[:size, :size] = differences.T @ differences
        return np.asarray(gram + _RIDGE * np.diag(gram).mean() * penalty)

    def coefficients(self, values: Floats, first: int = 0) -> list[Floats]:
        """For each level from `first` on, the coefficients (size, targets) of their best joint fit."""
        matrices = self.matrices[first:]
        moments = np.hstack(matrices).T * self.weights @ values
        joint = np.linalg.solve(self.gram(first, len(self.matrices)), moments)
        return np.split(joint, np.cumsum([matrix.shape[1] for matrix in matrices])[:-1])

    @cached_property
    def solution(self) -> list[Floats]:
        """For each level, the coefficients of the best fit to the edges themselves."""
        return self.coefficients(self.values)

    @cached_property
    def residuals(self) -> Floats:
        """What that fit leaves of the edges at the samples."""
        return self.values - np.hstack(self.matrices) @ np.vstack(self.solution)
