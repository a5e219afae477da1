"""Storing the knots of a model that was trained on even grids once, and not once for each node.

A spline on some of the original's knots reads its source's position on the grid: 0 at the middle knot, 1 at the
next, and so on. That costs a scale and a shift for each source, and all knots are the same few whole numbers.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.model import Affine, Basis, BSpline, Clamped, Graph, Sum, Term
from polyverify.model.native import stored_knots

GRID_NUMBERS = 2  # a scale and a shift
_UNEVENNESS = 1e-3  # of the spacing: what rounding in the training library may have done to a knot
_ROUNDING = 1e-9  # of the spacing: what our own arithmetic may have done to one


@dataclass(frozen=True)
class EvenGrid:
    """The points origin + k·spacing, for every whole number k."""

    origin: float
    spacing: float

    @staticmethod
    def of(terms: Sequence[Term]) -> "EvenGrid | None":
        """The grid of the first spline among these terms, if it is even."""
        splines = (term.basis for term in terms if isinstance(term.basis, BSpline | Clamped))
        if (spline := next(splines, None)) is None:
            return None
        gaps = np.diff(spline.knots)
        if not np.ptp(gaps) < _UNEVENNESS * gaps.min():
            return None
        # Rounded, so that grids which differ only in their last bits are equal.
        spacing = 2 ** round(float(np.log2(gaps.mean())), 10)
        return EvenGrid(spacing * round(spline.knots[len(gaps) // 2] / spacing, 10), spacing)

    def positions(self, x: Floats | Sequence[float]) -> Floats:
        """The k of each x, which is a whole number only for a point of the grid."""
        positions = (np.asarray(x) - self.origin) / self.spacing
        nearest = np.round(positions) + 0.0  # without -0
        return np.asarray(np.where(np.abs(positions - nearest) < _ROUNDING, nearest, positions))

    def points(self, positions: Floats) -> Floats:
        """The x of each k."""
        return self.origin + self.spacing * positions

    def holds(self, x: Floats | Sequence[float]) -> Bools:
        """Which x are points of the grid."""
        return np.asarray(self.positions(x) % 1 == 0)

    def fits(self, basis: Basis) -> bool:
        """Whether this is a spline without jumps whose stored knots are all points of the grid."""
        is_continuous = isinstance(basis, BSpline | Clamped) and basis.degree > 0
        return is_continuous and bool(self.holds(stored_knots(basis)).all())

    def snapped(self, x: Floats | Sequence[float], within: float = 0.0) -> tuple[float, ...]:
        """Each x as the nearest point of the grid, if that is `within` this distance or differs only by rounding."""
        nearest = self.points(np.round(self.positions(x)))
        return tuple(np.where(np.abs(nearest - x) < within + _UNEVENNESS * self.spacing, nearest, x).tolist())


POSITIONS = EvenGrid(0.0, 1.0)  # the grid of a node that is its own position


def on_grids(layer: Sum, grids: Mapping[int, EvenGrid], graph: Graph) -> Sum:
    """The layer with its splines' knots stored as cheaply as the sources' `grids` allow.

    Sources that have the same grid share its points as they are. Others get a node for their position, which is
    added to the graph, if that saves numbers.
    """
    on_grid = [term for term in layer.terms if term.source in grids and grids[term.source].fits(term.basis)]
    sources: dict[EvenGrid, set[int]] = defaultdict(set)
    knots: dict[EvenGrid, dict[float, float]] = defaultdict(dict)  # one float for each position
    for term in on_grid:
        grid, stored = grids[term.source], stored_knots(term.basis)
        sources[grid].add(term.source)
        knots[grid] = dict(zip(grid.positions(stored).tolist(), stored, strict=True)) | knots[grid]

    savings = {grid: len(knots[grid]) - GRID_NUMBERS * len(sources[grid]) for grid in sources}
    replaced = [grid for grid in savings if savings[grid] > 0 and grid != POSITIONS]
    if sum(savings[grid] for grid in replaced) <= len({k for grid in replaced for k in knots[grid]}):
        replaced = []
    nodes = _position_nodes({source: grid for grid in replaced for source in sorted(sources[grid])}, graph)
    for grid in [*replaced, POSITIONS]:
        knots[grid] = {position: position for position in knots[grid]}

    moved = {}
    for term in on_grid:
        grid = grids[term.source]
        stored = tuple(knots[grid][position] for position in grid.positions(stored_knots(term.basis)))
        source = nodes.get(term.source, term.source)
        moved[term] = replace(term, source=source, basis=_with_stored_knots(term.basis, stored))
    return replace(layer, terms=tuple(moved.get(term, term) for term in layer.terms))


def _position_nodes(grids: Mapping[int, EvenGrid], graph: Graph) -> dict[int, int]:
    """Add a node for each source's position on its grid, and give their numbers."""
    if not grids:
        return {}
    origins, spacings = np.array([astuple(grid) for grid in grids.values()]).T
    return dict(zip(grids, graph.add(Affine(tuple(grids), 1 / spacings, -origins / spacings)), strict=True))


def _with_stored_knots(basis: Basis, knots: tuple[float, ...]) -> Basis:
    """A spline basis with these in place of its `stored_knots`."""
    assert isinstance(basis, BSpline | Clamped)
    if len(knots) < len(basis.knots):
        return Clamped.uniform(basis.degree, knots[0], knots[-1], len(basis.knots) - 1)
    return replace(basis, knots=knots)
