"""For each node, the choices of knots and precision, with their estimated bytes and errors."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.integer.errors import CUBE_ERROR, LINE_ERROR
from polyverify.checker.claims.export.integer.program import WEIGHT_TOTAL, WORD_BITS
from polyverify.compression.quantising.additive import AdditiveNetwork
from polyverify.compression.quantising.grids import GridFit, KnotGrid, Level, NodeEdges
from polyverify.compression.quantising.storage import FAN_COST, Storage
from polyverify.errors import InputError
from polyverify.fitting.knapsack import Knapsack

DROP_WEIGHT = 1.3  # tuned: dropped edges' errors meet at one input more often than rounding errors do
ROUNDING_ERROR = 0.5  # measured: an edge's error, as a share of its coefficients' range over 2**bits
_ARITHMETIC_WEIGHT = 2.0  # tuned: the proof counts these errors in full, and the others only where they meet
_LIMITS_COST = 8.0  # an input whose box does not fill its integers needs limits
LOWEST_PRICE, HIGHEST_PRICE = 1e-3, 1e8  # bytes for one unit of error
_PRICES = np.geomspace(LOWEST_PRICE, HIGHEST_PRICE, 89)
_PIECE_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64, 96)
_LONG_GRID = 20  # pieces, from which finer levels may cost less than one fine grid
_MOST_LEVELS = 6
_POOR_SHARES = (
    0.02,
    0.1,
    0.3,
)  # tuned: a finer level goes where the misfit is this share of its largest, or more
_MARGIN = 0.015  # of a node's range at each end, for the errors of the edges into it
_NEGLIGIBLE = 0.02  # all nodes' misfits together, in units of error


def with_margin(lo: float, hi: float, margin: float) -> tuple[float, float]:
    """A range widened at both ends, and never so narrow that doubles cannot tell 65536 parts of it apart."""
    margin = max(margin, 2.0**-26 * max(abs(lo), abs(hi)) - (hi - lo), 1e-30)
    return lo - margin, hi + margin


class Plans:
    """The grids that each node could take, in a knapsack with a row for each node and an option for each price.

    An error counts by its node's entry of `weights`: how far it can move the outputs, in their `units`.
    """

    def __init__(self, network: AdditiveNetwork, box: Floats, units: Floats, storage: Storage) -> None:
        self.network, self.storage = network, storage
        self.nodes = {node: NodeEdges(network.outgoing[node]) for node in sorted(network.outgoing)}
        self.ranges: list[tuple[float, float]] = []
        self.weights = self._surveyed_gains(box, units).mean(axis=1)
        self._grids: list[list[KnotGrid | None]] = []
        costs, errors = np.zeros((2, len(self.nodes), len(_PRICES)))
        for row, node in enumerate(self.nodes):
            grids, costs[row], errors[row] = self._options(node)
            self._grids.append(grids)
        self._knapsack = Knapsack(costs, errors)

    def grids_at(self, price: float) -> dict[int, KnotGrid | None]:
        """Each node's best grid when a unit of error is worth `price` bytes. None drops the node's edges."""
        choice = zip(self.nodes, self._grids, self._knapsack.priced(price).tolist(), strict=True)
        return {node: grids[option] for node, grids, option in choice}

    def price_for(self, budget: float) -> float:
        """The least price at which the estimated errors add up to at most `budget`, or else the greatest."""
        within = (price for price in _PRICES if self._knapsack.error(self._knapsack.priced(price)) <= budget)
        return float(next(within, HIGHEST_PRICE))

    def _surveyed_gains(self, box: Floats, units: Floats) -> Floats:
        """Fill in the nodes' `ranges`, and give how far each node can move each output: shape (nodes, outputs).

        Both are sums over the edges' worst cases, as the checker will bound them.
        """
        network = self.network
        ends = np.tile(np.array(network.biases)[:, None], 2)
        slopes = {}
        for node in range(len(ends)):
            lo, hi = (box if node < network.inputs else ends)[node].tolist()
            self.ranges.append(with_margin(lo, hi, (hi - lo) * (2.0**-21 if node < len(box) else _MARGIN)))
            if node in self.nodes:
                edges = self.nodes[node].edges
                x = np.union1d(np.linspace(*self.ranges[node], 129), self.nodes[node].detail(lo, hi))
                x = x[np.append(True, np.diff(x) > 1e-7 * np.ptp(x))]
                if not np.isfinite(values := edges(x)).all():
                    raise InputError(
                        "An edge has a pole, or the end of its domain, in or next to the range of its source, "
                        "so integer code cannot follow it. A LayerNorm or RMSNorm has one where its variance may come "
                        "near 0. Use a smaller box, or leave out --dtype."
                    )
                ends[edges.targets] += np.column_stack([values.min(axis=0), values.max(axis=0)])
                slopes[node] = np.abs(np.diff(values, axis=0)) / np.diff(x)[:, None]
        gains = np.zeros((len(ends), len(units)))
        gains[network.outputs, np.arange(len(units))] = 1 / units
        for node in reversed(slopes):
            gains[node] += (slopes[node] @ gains[self.nodes[node].edges.targets]).max(axis=0)
        return gains

    def _fit(self, node: int, grid: KnotGrid) -> GridFit:
        """The best splines for a node's edges on a grid, once that is laid over the node's range."""
        lo, hi = self.ranges[node]
        keeps_knots = node >= self.network.inputs and grid.anchored
        return GridFit(
            self.nodes[node], grid.covering(lo, hi) if keeps_knots else grid.snapped(lo, hi), lo, hi
        )

    def _is_exact(self, node: int, fit: GridFit) -> bool:
        """Whether a fit is so good that more pieces could gain nothing."""
        misfit = np.abs(fit.residuals).max(axis=0) @ self.weights[self.nodes[node].edges.targets]
        return bool(misfit * len(self.nodes) < _NEGLIGIBLE)

    def _fits(self, node: int) -> Iterator[GridFit]:
        """Grids on the original's knots, then even ones until one is exact, then grids with finer levels."""
        lo, hi = self.ranges[node]
        enough = math.inf  # the fewest pieces that have given an exact fit
        for grid in self._anchored_grids(node):
            if (hi - lo) / grid.spacing < min(enough, _PIECE_COUNTS[-1]):
                yield (fit := self._fit(node, grid))
                enough = min(enough, fit.grid.pieces) if self._is_exact(node, fit) else enough
        for pieces in _PIECE_COUNTS:
            if pieces <= enough:
                yield (fit := self._fit(node, KnotGrid(lo, (hi - lo) / pieces, pieces)))
                enough = pieces if self._is_exact(node, fit) else enough
        if enough > _LONG_GRID:
            yield from (self._fit(node, grid) for grid in self._two_level_grids(node))
            for poor_share in _POOR_SHARES:
                yield from self._refined_fits(node, poor_share)

    def _two_level_grids(self, node: int) -> Iterator[KnotGrid]:
        """The original's own knots, over a coarse grid for the smooth tails beyond them."""
        (lo, hi), original = self.ranges[node], self.nodes[node].original_grid
        if original and original.pieces < _PIECE_COUNTS[-1] and hi - lo < 2**12 * original.spacing:
            coarsest = max(2, math.ceil(math.log2((hi - lo) / 4 / original.spacing)))
            for division, beyond in itertools.product((2**coarsest, 2 ** (coarsest - 1)), (0, 4, 8)):
                first = original.zero + original.spacing * (0.5 - beyond)
                last = original.zero + original.spacing * (original.pieces + beyond - 0.5)
                fine = Level(original.levels[0].degree, division, (first, last))
                yield replace(original, spacing=division * original.spacing, levels=(Level(), fine))

    def _anchored_grids(self, node: int) -> Iterator[KnotGrid]:
        """Grids that have the original's knots, or its kink, among their own."""
        (lo, hi), edges = self.ranges[node], self.nodes[node]
        if grid := edges.original_grid:
            yield from (replace(grid, spacing=grid.spacing / parts) for parts in (1, 2, 4))
        if edges.kink is not None and lo < edges.kink < hi:
            spacing = 1.02 * max(edges.kink - lo, hi - edges.kink)
            yield KnotGrid(edges.kink, spacing, 2, (Level(1),), anchored=True)
            for parts in (1, 2, 4, 8):
                yield KnotGrid(edges.kink, spacing / parts, 2, (Level(3), Level(1)), anchored=True)

    def _refined_fits(self, node: int, poor_share: float) -> Iterator[GridFit]:
        """From a coarse grid, add four times finer levels where the misfit is `poor_share` of its largest."""
        (lo, hi), edges = self.ranges[node], self.nodes[node]
        grid = KnotGrid(lo, (hi - lo) / 8, 8)
        if original := edges.original_grid:
            coarsening = max(1, math.ceil(math.log((hi - lo) / 16 / original.spacing, 4)))
            grid = replace(original, spacing=original.spacing * 4**coarsening, levels=(Level(),))
        fit = self._fit(node, grid)
        while len(fit.grid.levels) < _MOST_LEVELS and not self._is_exact(node, fit):
            misfit = np.abs(fit.residuals) @ self.weights[edges.edges.targets]
            poor = fit.x[misfit >= poor_share * misfit.max()]
            step = fit.grid.finest / 4
            if np.ptp(poor) > _PIECE_COUNTS[-1] * step:
                return
            level = Level(3, round(fit.grid.spacing / step), (poor[0] - 2 * step, poor[-1] + 2 * step))
            yield (fit := self._fit(node, replace(fit.grid, levels=(*fit.grid.levels, level))))

    def _options(self, node: int) -> tuple[list[KnotGrid | None], Floats, Floats]:
        """For each price, the best grid with its cost and its error."""
        lo, hi = self.ranges[node]
        weights = self.weights[self.nodes[node].edges.targets]
        fits = list(self._fits(node))
        grids = [None, *(fit.grid for fit in fits)]  # the first option drops the node's edges
        costs = [np.zeros(len(_PRICES))]
        errors = [np.full(len(_PRICES), DROP_WEIGHT * radii(fits[0].values) @ weights)]
        for fit in fits:
            limited = node < self.network.inputs and fit.grid.pieces * fit.grid.spacing > 1.00001 * (hi - lo)
            cost, error = _estimate(fit, weights, self.storage)
            costs.append(cost + _LIMITS_COST if limited else cost)
            errors.append(error)
        best = (np.array(costs) + _PRICES * np.array(errors)).argmin(axis=0)
        picked = best, np.arange(len(_PRICES))
        return [grids[place] for place in best], np.array(costs)[picked], np.array(errors)[picked]


def radii(values: Floats) -> Floats:
    """Each column's error if the best constant stands in for it."""
    return np.asarray(np.ptp(values, axis=0) / 2)


def _arithmetic_errors(coefficients: Floats, degree: int) -> Floats:
    """What the code's rounded weights cost each edge. Long pieces with wild coefficients cost most."""
    errors = LINE_ERROR * np.abs(np.diff(coefficients, axis=0)).max(axis=0, initial=0)
    if degree == 3:
        errors += 2 * CUBE_ERROR * np.abs(np.diff(coefficients, 2, axis=0)).max(axis=0, initial=0)
    return np.asarray(_ARITHMETIC_WEIGHT * errors / WEIGHT_TOTAL)


def _estimate(fit: GridFit, weights: Floats, storage: Storage) -> tuple[Floats, Floats]:
    """At each price, the cost and the error of a fit once each edge has its best number of bits."""
    prices = _PRICES[:, None]
    cost = np.zeros(len(prices))
    error = np.full(len(prices), radii(fit.residuals) @ weights)
    for level, matrix, coefficients in zip(fit.grid.levels, fit.matrices, fit.solution, strict=True):
        bit_cost = fit.grid.length(level) / 8
        spread = ROUNDING_ERROR * np.ptp(coefficients, axis=0) * weights
        # One more bit pays while it saves more error, at the price, than it costs.
        bits = np.clip(np.log2(prices * spread * math.log(2) / bit_cost + 1e-300), 1, WORD_BITS)
        rounding = spread * 2**-bits
        dropped = DROP_WEIGHT * radii(matrix @ coefficients) * weights
        kept = storage.edge_cost + bits * bit_cost + prices * rounding < prices * dropped
        rounding += _arithmetic_errors(coefficients, level.degree) * weights
        count, used = kept.sum(axis=1), (bits * kept).sum(axis=1)
        stored = storage.granule * np.ceil(used / storage.granule)
        cost += FAN_COST * (count > 0) + storage.edge_cost * count + stored * bit_cost
        spare = 2 ** -((stored - used) / np.maximum(count, 1))
        error += spare * (rounding * kept).sum(axis=1) + (dropped * ~kept).sum(axis=1)
    return cost, error
