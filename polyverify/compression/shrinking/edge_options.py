"""The options of the edges that leave one node, and the choice among them at a price of error."""

from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.compression.shrinking.even_grid import GRID_NUMBERS, EvenGrid
from polyverify.compression.shrinking.shapes import Part

_OVERLAP = 0.5  # tuned: the share of an edge's error that is first expected to add to the others'
_CROWDING = 0.1  # tuned: what the users of a knot pay for it together, so that they leave one that few need


class EdgeOption(NamedTuple):
    """One way to write one edge.

    `size` counts its numbers but for the `knots`, which the file stores once for all edges. `errors` has its
    largest weighted error on each of some equal parts of the source's range. Few options are ever chosen, so
    only `build` makes the edge, if there is one, with the constant that goes to its target's bias.
    """

    size: int
    knots: tuple[float, ...]
    errors: Floats
    build: Callable[[], tuple[Part | None, float]]


def _soft_maximum(errors: Floats) -> Floats:
    """The 8-norm along the last axis. Lower peaks count too, since a proof has to rule them out as well."""
    return np.asarray(np.square(np.square(np.square(errors))).mean(axis=-1) ** (1 / 8))


class FanOptions:
    """The options of one node's edges to `targets`. Arrays have a row for each edge and a column for each option."""

    def __init__(self, targets: list[int], options: list[list[EdgeOption]], grid: EvenGrid | None) -> None:
        self.targets, self.grid = targets, grid
        self._builds = [[option.build for option in row] for row in options]
        self._built: dict[tuple[int, int], tuple[Part | None, float]] = {}
        knots = list(dict.fromkeys(knot for option in chain(*options) for knot in option.knots))
        numbers = {knot: number for number, knot in enumerate(knots)}
        self._on_grid = grid.holds(knots) if grid else np.zeros(len(knots), dtype=bool)
        shape = len(targets), max(map(len, options))
        self._sizes = np.full(shape, np.inf)
        self._errors = np.full((*shape, len(options[0][0].errors)), np.inf)
        self._knots = np.zeros((*shape, len(knots)), dtype=bool)
        for row, edge_options in enumerate(options):
            sizes, stored, errors, _ = zip(*edge_options, strict=True)
            self._sizes[row, : len(sizes)] = sizes
            self._errors[row, : len(sizes)] = errors
            for column in np.flatnonzero(list(map(len, stored))):
                self._knots[row, column, [numbers[knot] for knot in stored[column]]] = True

    def _knot_cost(self, used: Bools, grid_cost: float) -> Floats:
        """The numbers to store for the knots that are marked along the last axis."""
        on_grid = used[..., self._on_grid].sum(axis=-1)
        return np.asarray(used.sum(axis=-1) - on_grid + np.minimum(on_grid, grid_cost))

    def costs(self, grid_cost: float) -> Floats:
        """The sizes with a guess at each edge's share of the knots. The grid costs this many numbers."""
        return np.asarray(self._sizes + self._knot_cost(self._knots, grid_cost) / np.sqrt(len(self.targets)))

    @cached_property
    def errors(self) -> Floats:
        """The largest weighted errors."""
        return np.asarray(self._errors.max(axis=2))

    def needs_grid(self, choice: Ints) -> bool:
        """Whether these options, one for each edge, store fewer numbers with the grid."""
        used = self._knots[np.arange(len(choice)), choice].any(axis=0)
        return bool(np.count_nonzero(used & self._on_grid) > GRID_NUMBERS)

    def priced(self, price: float, grid_cost: float) -> Ints:
        """An option for each edge, for a low total of numbers + price·error.

        A knot counts once however many edges use it, and errors add up only where they meet at one value of
        the source. So the edges reply in turn to the others' choices. They start once as if knots were nearly
        free, and once as if none were shared.
        """
        rows = np.arange(len(self.targets))
        alone = self._sizes + _OVERLAP * price * self.errors
        knots_alone = self._knot_cost(self._knots, grid_cost)
        outcomes = []
        for knot_share in (_CROWDING, 1):
            choice = (alone + knot_share * knots_alone).argmin(axis=1)
            users = self._knots[rows, choice].sum(axis=0)
            errors = self._errors[rows, choice].sum(axis=0)
            for row in np.tile(rows, 2):
                users -= self._knots[row, choice[row]]
                errors -= self._errors[row, choice[row]]
                numbers = self._sizes[row] + self._knot_cost(self._knots[row] | (users > 0), grid_cost)
                numbers += self._knots[row] @ np.where(self._on_grid, 0, _CROWDING / (users + 1))
                choice[row] = (numbers + price * _soft_maximum(errors + self._errors[row])).argmin()
                users += self._knots[row, choice[row]]
                errors += self._errors[row, choice[row]]
            numbers = self._sizes[rows, choice].sum() + self._knot_cost(users > 0, grid_cost)
            outcomes.append((numbers + price * _soft_maximum(errors), choice))
        return np.asarray(min(outcomes, key=lambda outcome: outcome[0])[1])

    def option(self, row: int, column: int) -> tuple[Part | None, float]:
        """The edge, if any, and the constant that goes to its target's bias."""
        if (row, column) not in self._built:
            self._built[row, column] = self._builds[row][column]()
        return self._built[row, column]
