"""Coordinate search for witnesses on a relaxation's tables, where changing one input costs only its own edges."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.search.compiling import compiled, entry_point
from polyverify.search.kernels import SHEETS, SINGLE, SLOPE, Packed, coordinate, count_below

_u = np.uint64


@compiled
def _copy(source: Floats, target: Floats) -> None:
    for row in range(len(source)):
        target[row] = source[row]


@compiled
def _push(p: Packed, b: int, x: float, d: float, sign: float, sums: Floats) -> None:
    """Add a block's terms at a point to the sums of its equations."""
    start, stop, entries = p.cell_start[b], p.cell_start[b + 1], p.entries
    # Values at x; then slopes at x or, for a difference, by Simpson's rule from x - d to x.
    for sample in range(1 if p.kind[b] == SINGLE else 2 if p.kind[b] == SLOPE else 4):
        at = x - 0.5 * d * max(sample - 1, 0)
        weight = 1.0 if sample == 0 else d if p.kind[b] == SLOPE else d * (4 if sample == 2 else 1) / 6
        c = min(count_below(p.cells, 1, start, stop, at, False), stop - 1)
        u, sheet = coordinate(p.cells, c, at), SHEETS * b + min(sample, 1)
        for r in range(p.row_start[sheet], p.row_start[sheet + 1]):
            e = _u(p.entry_start[r] + c - start)
            sums[_u(p.rows[r])] += (
                sign * weight * (entries[0, e] + entries[1, e] * u + entries[2, e] * (2 * u * u - 1))
            )


@compiled
def _finish(p: Packed, inputs: int, sums: Floats) -> float:
    """Go on through the other blocks. Gives the quantity, or less than it ever is if a condition fails."""
    broken = 0.0
    for b in range(len(p.kind)):
        if p.variable[b] >= inputs or p.defining_rows[0, b] >= 0:
            row, partner_row = p.defining_rows[0, b], p.defining_rows[1, b]
            x = sums[row] if row >= 0 else 1.0
            if row >= 0 and x > p.row_limits[row]:
                broken += (x - p.row_limits[row]) / (p.widths[p.variable[b]] + 1e-300)
            _push(p, b, x, sums[partner_row] if partner_row >= 0 else 1.0, 1.0, sums)
    return sums[0] if broken == 0 else p.lowest - (1 + abs(p.lowest)) * (1 + broken)


@compiled
def _start(p: Packed, point: Floats, sums: Floats) -> None:
    """The sums of the equations with the inputs' terms alone."""
    _copy(p.constants[0], sums)
    for b in range(len(p.kind)):
        if p.variable[b] < len(point) and p.defining_rows[0, b] < 0:
            _push(p, b, point[p.variable[b]], 1.0, 1.0, sums)


@compiled
def _height(p: Packed, sums: Floats, targets: Floats) -> float:
    """The quantity or, with targets (2, rows), minus the weighted squares by which the sums miss them."""
    if not targets.size:
        return _finish(p, p.inputs, sums)
    miss = 0.0
    for row in range(len(sums)):
        miss += targets[1, row] * (sums[row] - targets[0, row]) ** 2
    return -miss


@entry_point
def _climb(
    p: Packed, points: Floats, box: Floats, sweeps: int, targets: Floats, heights: Floats, scratch: Floats
) -> None:
    sums, trial = scratch[0], scratch[1]
    for k in range(len(points)):
        _start(p, points[k], sums)
        _copy(sums, trial)
        heights[k] = _height(p, trial, targets)
        for turn in range(sweeps * len(p.kind)):
            sweep, b = divmod(turn, len(p.kind))
            v = p.variable[b]
            if v >= p.inputs or p.defining_rows[0, b] >= 0 or box[v, 0] == box[v, 1]:
                continue
            _push(p, b, points[k, v], 1.0, -1.0, sums)
            width, stations = box[v, 1] - box[v, 0], 17 if sweep % 3 == 0 else 0
            reach = width / 32 / (1 + sweep % 3)
            for attempt in range(stations + 8):
                if attempt < stations:
                    x = box[v, 0] + width * attempt / 16
                else:
                    x = points[k, v] + reach
                    reach *= -1.0 if (attempt - stations) % 2 == 0 else -0.4
                x = min(max(x, box[v, 0]), box[v, 1])
                if x != points[k, v]:
                    _copy(sums, trial)
                    _push(p, b, x, 1.0, 1.0, trial)
                    height = _height(p, trial, targets)
                    if height > heights[k]:
                        heights[k], points[k, v] = height, x
            _push(p, b, points[k, v], 1.0, 1.0, sums)


def climb(p: Packed, points: Floats, box: Floats, sweeps: int, targets: Floats | None = None) -> Floats:
    """Improve points in place, one input at a time: across its side, then ever nearer. Gives their heights."""
    heights, scratch = np.empty(len(points)), np.empty((2, p.constants.shape[1]))
    _climb(
        p,
        points,
        np.array(box, order="C"),
        sweeps,
        np.empty((2, 0)) if targets is None else targets,
        heights,
        scratch,
    )
    return heights


def approach(p: Packed, values: Floats, box: Floats) -> Floats:
    """Inputs at which the first hidden layer comes near to its part of `values`, a value for each variable.

    With many inputs a layer can reach almost any values, while the climb alone sticks on a lesser summit.
    """
    targets, first_layer = np.zeros((2, p.constants.shape[1])), np.ones(p.constants.shape[1], dtype=bool)
    for b in np.flatnonzero(p.defining_rows[0] >= 0):
        rows = p.rows[p.row_start[SHEETS * b] : p.row_start[SHEETS * b + 1]]
        first_layer[rows[rows != p.defining_rows[0, b]]] = False
    rows = np.intersect1d(np.intersect1d(np.flatnonzero(first_layer), p.defining_rows[0]), p.free)
    variables = p.row_variable[rows]
    targets[:, rows] = values[variables], np.where(p.widths[variables] > 0, p.widths[variables], np.inf) ** -2
    point = values[None, : p.inputs].copy()
    climb(p, point, box, 6, targets)
    return point
