"""Running the dynamic programme on a model's edges, and proving the error of each result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.claims.edge_fit import deviations
from polyverify.compression.merging.edge_options import merged_size
from polyverify.fitting.outgoing_edges import Fan, exact_term
from polyverify.fitting.piecewise import Merger, PieceGrid, fewest_pieces
from polyverify.progress import Timer

BATCH_EDGES = 1024
KEEP = -1  # in place of a degree


@dataclass(frozen=True)
class MergedEdge:
    """A merged edge with its proved error, and the budget at which the programme found it."""

    merger: Merger
    error: float
    budget: float

    @property
    def size(self) -> float:
        """The numbers that the merged edge stores, with its share of the knots."""
        return float(merged_size(self.merger.basis.degree, len(self.merger.coefficients)))


class EdgeMerger:
    """Merges edges within their budgets. It remembers its results, since most budgets stay from round to round."""

    def __init__(self, fans: Sequence[Fan], resolution: int) -> None:
        self._fans, self._resolution = fans, resolution
        self._known: dict[tuple[int, bytes, int, float], MergedEdge | None] = {}

    def merge(self, ranges: Floats, degrees: Ints, budgets: Floats, timer: Timer) -> dict[int, MergedEdge]:
        """The merged edges by their numbers. An edge is left out if it cannot meet its budget, or would grow."""
        keys = {
            number: (number, ranges[fan.exact.source].tobytes(), int(degrees[number]), float(budgets[number]))
            for fan in self._fans
            for number in fan.numbers
            if degrees[number] != KEEP
        }
        waiting = np.zeros(len(degrees), dtype=bool)
        waiting[[number for number, key in keys.items() if key not in self._known]] = True
        batches: dict[int, list[Fan]] = {}
        for fan in (fan for fan in self._fans if waiting[fan.numbers].any()):
            batches.setdefault(fan.start // BATCH_EDGES, []).append(fan)
        for fans in batches.values():
            if timer.is_up:
                break
            mergers = self._merge(fans, ranges, np.where(waiting, degrees, KEEP), budgets)
            for fan in fans:
                errors = self._proved_errors(fan, mergers, ranges[fan.exact.source])
                for number in (number for number in fan.numbers if waiting[number]):
                    # An edge whose proved error is far above its budget had a feature between the samples.
                    held = errors.get(number, np.inf) <= 2 * budgets[number]
                    edge = MergedEdge(mergers[number], errors[number], budgets[number]) if held else None
                    self._known[keys[number]] = edge
        return {number: edge for number, key in keys.items() if (edge := self._known.get(key))}

    def _merge(self, fans: list[Fan], ranges: Floats, degrees: Ints, budgets: Floats) -> dict[int, Merger]:
        """The dynamic programme on these fans' edges, in one batch for each degree."""
        jobs: dict[int, list[tuple[int, float, PieceGrid, Floats]]] = {}
        for fan in fans:
            for borders, rows in fan.groups(*ranges[fan.exact.source]):
                if len(rows := rows[degrees[fan.start + rows] != KEEP]):
                    chosen = degrees[fan.start + rows].tolist()
                    grid = PieceGrid.over(borders, max(chosen), 2 * self._resolution)
                    for row, degree, values in zip(rows, chosen, fan.values(rows, grid.x), strict=True):
                        number = fan.start + int(row)
                        jobs.setdefault(degree, []).append((number, fan.sizes[row], grid, values))
        mergers = {}
        for degree, job in jobs.items():
            numbers, sizes, grids, samples = zip(*job, strict=True)
            found = fewest_pieces(grids, samples, degree, budgets[list(numbers)])
            for number, size, merger in zip(numbers, sizes, found, strict=True):
                if merger and merged_size(degree, len(merger.coefficients)) <= size:
                    mergers[number] = merger
        return mergers

    def _proved_errors(self, fan: Fan, mergers: Mapping[int, Merger], ends: Floats) -> dict[int, float]:
        """The checker's bound on the error of each merged edge of a fan, between the `ends`."""
        if not (numbers := [number for number in fan.numbers if number in mergers]):
            return {}
        targets, new = fan.targets[np.array(numbers) - fan.start], map(exact_term, fan.new_terms(mergers))
        errors = deviations(fan.exact.only(targets), list(new), targets, ends.tolist(), self._resolution)
        return dict(zip(numbers, errors.tolist(), strict=True))
