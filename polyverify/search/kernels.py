"""The compiled inner loops of the Lagrangian search. They share a file because numba's cache goes by file.

`_exact_bound` repeats in floats what `checker/bounds/lagrangian.py` proves, with room for rounding. `_minimise`
looks for the multipliers that make it least, by Newton's method on a smoothed maximum. `solve_boxes` does that
for many boxes, contracts them, and chooses where to split them next. Throughout, `p` is the packed relaxation, `w`
the workspace, `b` a block, `c` a cell, `v` a variable and `d` its partner, or that partner's value.
"""

import math
from typing import NamedTuple

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.search.compiling import compiled, compiled_exactly, entry_point

SINGLE, SLOPE, DIFFERENCE = 0, 1, 2  # the kinds of block, which use 1, 2 and 4 sheets
SHEETS = 4

# Tuned on bounds and distances of networks with 3 to 48 inputs. The *excess* is the bound's over its goal.
_MARGIN_SHARE = 0.1  # of the margin: the least excess that the smoothing works with
_HOTTEST = 0.5  # the first temperature, in excesses for each multiplier
_REHEATING = 1.5  # from a box's temperature to its children's
_MOST_DEFICIT = 0.4  # of the excess: what smoothing may hide before the temperature is lowered
_LEAST_GAIN = 0.15  # of the excess: what a Newton step must promise
_MOST_MISMATCH = 3.0  # in temperatures: what a step may promise at a point that counts as settled
_DAMPING = 3e-3
_LEAST_SHARE = 4e-3  # of the top cell's weight: a lighter cell is left out of the derivatives
_FEW_CELLS = 8  # up to here it pays to follow the checker's finer bounds on differences
_LEAST_CONTRACTION = 20  # mean 256ths of an interval: less is not worth the checker's time
_PARTNER_WEIGHT = 1.3  # of a split's score, against a hidden node's
_INPUT_WEIGHT = 0.3
_WIDTH_EXPONENT = 0.3  # prefers intervals that are still wide
_SHIFT_WEIGHT = 0.3  # of the excess: decides when no block gains by mixing
_PULL_TO_MEAN = 0.7  # a cut lies this far from the middle towards the mixture's mean,
_OFF_CENTRE = 0.4  # and within this share of the width from the middle

_ULP = 2.0**-52
_u = np.uint64  # an unsigned index needs no test for wrapping around, so that loops are vectorised


class Packed(NamedTuple):
    """A relaxation as flat arrays. A block's *sheets* are its values, slopes, and for differences g'' and g."""

    variable: Ints  # by block
    partner: Ints
    kind: Ints
    cell_start: Ints
    row_start: Ints  # by sheet: where its rows start in `rows` and `entry_start`
    rows: Ints
    entry_start: Ints
    entries: Floats  # (5, ...): the coefficients of 1, u and 2u² - 1, the error, and the size of the jump
    cells: Floats  # (4, cells): lo, hi, centre, radius
    drift: Floats  # by row of a block's slopes: the partner's own weight in that equation
    rough: Bools  # by cell: it has no second derivative
    constants: Floats  # (2, rows): midpoint and radius
    free: Ints  # the rows whose multipliers are searched
    row_variable: Ints
    widths: Floats  # by variable, at the root
    row_limits: Floats  # a condition's row is at most this
    defining_rows: Ints  # (2, blocks): of the variable and the partner, or -1
    lowest: float  # of the quantity
    inputs: int


class Target(NamedTuple):
    """A bound is to reach `goal`, which lies `margin` above the best witness."""

    goal: float
    margin: float
    most_excess: float  # far from the goal, bounds are still worked out as if they were only this far


class _Work(NamedTuple):
    span: Ints  # (2, blocks): the first cell that meets the interval, and the one after the last
    ends: Floats  # (2, cells): the range of u
    weighted: Floats  # (sheets, 4, cells): the rows times the multipliers
    direction: Floats  # (2 sheets, 3, cells): the rows times the Newton step
    height: Floats  # (2, cells): the maximum of L, at each end of the partner
    place: Floats  # (2, cells): where it is attained, from -1 to 1 across the range of u
    extra: Floats  # (2, cells): what the bound adds to the polynomial
    offset: Floats  # (2, cells): what it adds to values + slopes·d
    share: Floats  # (2, cells): the weight in the smoothed maximum
    sloped: Floats  # by cell: 1 if the polynomial includes slopes·d
    extremes: Floats  # (3, cells): of the slope, its negative, and the negative second derivative
    top: Floats  # by block
    gradient: Floats
    penalty: Floats  # by row: what the tables' errors add to the bound for each unit of the multiplier
    hessian: Floats
    factor: Floats
    vectors: Floats  # (6, rows), scratch
    cooling: Floats  # one number: the temperature as a share of the excess over the goal
    scores: Floats  # (3, variables): for a split there, the cut's place, and the largest part of the score


def workspace(p: Packed) -> _Work:
    """The scratch arrays for one call of `solve_boxes`."""
    cells, blocks, rows, free = p.cells.shape[1], len(p.kind), p.constants.shape[1], len(p.free)
    return _Work(
        np.zeros((2, blocks), np.int64),
        np.zeros((2, cells)),
        np.zeros((4, 4, cells)),
        np.zeros((2, 3, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros((2, cells)),
        np.zeros(cells),
        np.zeros((3, cells)),
        np.zeros(blocks),
        np.zeros(rows),
        np.zeros(rows),
        np.zeros((rows, rows)),
        np.zeros((free, free)),
        np.zeros((6, rows)),
        np.zeros(1),
        np.zeros((3, len(p.widths))),
    )


@compiled_exactly
def count_below(cells: Floats, side: int, start: int, stop: int, x: float, inclusive: bool) -> int:
    """Bisect a block's cells: the first whose end is above x or, unless `inclusive`, equal to it."""
    while start < stop:
        middle = (start + stop) >> 1
        if cells[side, middle] < x or (inclusive and cells[side, middle] == x):
            start = middle + 1
        else:
            stop = middle
    return start


@compiled_exactly
def _locate(cells: Floats, start: int, stop: int, lo: float, hi: float) -> tuple[int, int]:
    last = max(count_below(cells, 0, start, stop, hi, True) - 1, start)
    return min(count_below(cells, 1, start, stop, lo, False), last), last + 1


@compiled_exactly
def _window(lo: float, hi: float, least: float, most: float) -> tuple[float, float]:
    """The hull of [lo, hi] and that interval less [least, most], rounded outward by more than the checker does."""
    room = 16 * _ULP * (abs(lo) + abs(hi) + abs(least) + abs(most)) + 1e-300
    return lo - max(most, 0.0) - room, hi - min(least, 0.0) + room


@compiled_exactly
def _stepped(end: float, other: float, steps: int) -> float:
    """An end of an interval after a contraction, bit for bit as the proof tree defines it."""
    moved = end + (other - end) * (steps / 256)
    return min(max(moved, min(end, other)), max(end, other))


@compiled
def coordinate(cells: Floats, cell: int, x: float) -> float:
    return min(max((x - cells[2, cell]) / cells[3, cell], -1.0), 1.0)


@compiled
def _summit(line: float, square: float, lo: float, hi: float) -> float:
    """Where line·u + square·(2u² - 1) is greatest from lo to hi."""
    vertex = -0.25 * line / min(square, -1e-300)
    return min(max(vertex if square < 0 else math.copysign(1.0, line + 2 * square * (lo + hi)), lo), hi)


@compiled
def _peak(constant: float, line: float, square: float, lo: float, hi: float) -> float:
    u = _summit(line, square, lo, hi)
    return constant + line * u + square * (2 * u * u - 1)


@compiled
def _enter(p: Packed, w: _Work, lo: Floats, hi: Floats) -> None:
    """Find the cells that meet a box."""
    for b in range(len(p.kind)):
        v = p.variable[b]
        first, stop = _locate(p.cells, p.cell_start[b], p.cell_start[b + 1], lo[v], hi[v])
        w.span[0, b], w.span[1, b] = first, stop
        for c in range(_u(first), _u(stop)):
            w.ends[0, c], w.ends[1, c] = -1.0, 1.0
        w.ends[0, first] = coordinate(p.cells, first, lo[v])
        w.ends[1, stop - 1] = coordinate(p.cells, stop - 1, hi[v])


@compiled
def _weigh(
    p: Packed, b: int, sheet: int, first: int, stop: int, weights: Floats, out: Floats, errors: bool
) -> None:
    """The weighted sum of a sheet's rows on a run of cells."""
    entries, sheet_u = p.entries, _u(sheet)
    for c in range(_u(first), _u(stop)):
        out[sheet_u, 0, c] = out[sheet_u, 1, c] = out[sheet_u, 2, c] = 0.0
    if errors:
        for c in range(_u(first), _u(stop)):
            out[sheet_u, 3, c] = 0.0
    for r in range(p.row_start[SHEETS * b + sheet], p.row_start[SHEETS * b + sheet + 1]):
        weight, shift = weights[p.rows[r]], _u(p.entry_start[r] - p.cell_start[b])
        if weight != 0:
            for part in range(3):
                for c in range(_u(first), _u(stop)):
                    out[sheet_u, _u(part), c] += weight * entries[_u(part), shift + c]
            if errors:
                for c in range(_u(first), _u(stop)):
                    out[sheet_u, 3, c] += abs(weight) * entries[3, shift + c]


@compiled
def _cell_bound(w: _Work, c: int, end: int, d: float, lo: float, hi: float) -> float:
    t, d = w.weighted, d * w.sloped[c]
    return float(w.extra[end, c]) + _peak(
        t[0, 0, c] + d * t[1, 0, c], t[0, 1, c] + d * t[1, 1, c], t[0, 2, c] + d * t[1, 2, c], lo, hi
    )


@compiled
def _steepness(t: Floats, c: int, lo: float, hi: float) -> tuple[float, float, float]:
    """On a part of a cell, upper bounds on the weighted g', -g' and -g''."""
    return (
        _peak(t[1, 0, c], t[1, 1, c], t[1, 2, c], lo, hi) + t[1, 3, c],
        _peak(-t[1, 0, c], -t[1, 1, c], -t[1, 2, c], lo, hi) + t[1, 3, c],
        _peak(-t[2, 0, c], -t[2, 1, c], -t[2, 2, c], lo, hi) + t[2, 3, c],
    )


@compiled
def _bound_differences(p: Packed, w: _Work, b: int, multipliers: Floats, lo: Floats, hi: Floats) -> None:
    """Set `extra` and `sloped` for a block of differences, by the better of the checker's two variants."""
    start, end, first, stop = p.cell_start[b], p.cell_start[b + 1], w.span[0, b], w.span[1, b]
    v, least, most, t = p.variable[b], lo[p.partner[b]], hi[p.partner[b]], w.weighted
    below, above = _window(lo[v], hi[v], least, most)
    left, right = _locate(p.cells, start, end, below, above)
    _weigh(p, b, 1, left, right, multipliers, t, True)
    _weigh(p, b, 2, left, right, multipliers, t, True)
    for c in range(left, right):
        w.extremes[0, c], w.extremes[1, c], w.extremes[2, c] = _steepness(t, c, -1.0, 1.0)
    jumps = 0.0
    if least != 0 or most != 0:
        for r in range(p.row_start[SHEETS * b + 1], p.row_start[SHEETS * b + 2]):
            for c in range(_u(left + 1), _u(right)):
                jumps += abs(multipliers[p.rows[r]]) * p.entries[4, _u(p.entry_start[r] - start) + c]
    first_top = second_top = -1e300
    touch = min(max(0.5 * (least + most), 2 * min(most, 0.0)), 2 * max(least, 0.0))
    for c in range(first, stop):
        below, above = _window(max(p.cells[0, c], lo[v]), min(p.cells[1, c], hi[v]), least, most)
        near, far = _locate(p.cells, left, right, below, above)
        rise = fall = bend = -1e300
        rough = False
        for k in range(_u(near), _u(far)):
            if stop - first <= _FEW_CELLS and (k == near or k == far - 1):
                own = _steepness(t, k, coordinate(p.cells, k, below), coordinate(p.cells, k, above))
            else:
                own = w.extremes[0, k], w.extremes[1, k], w.extremes[2, k]
            rise, fall, bend = max(rise, own[0]), max(fall, own[1]), max(bend, own[2])
            rough |= p.rough[k]
        plain = _peak(t[0, 0, c], t[0, 1, c], t[0, 2, c], w.ends[0, c], w.ends[1, c])
        w.sloped[c] = 0.0 if rough else 1.0
        for side in range(2):
            d = most if side else least
            w.offset[side, c] = t[0, 3, c] + jumps + max(d * rise, -d * fall)
            first_top = max(first_top, plain + w.offset[side, c])
            curved = bend * (0.5 * d * d if bend >= 0 else touch * (d - 0.5 * touch))
            if rough:  # the checker's window is smaller, so it may use either order here
                w.extra[side, c] = w.offset[side, c] + max(curved, 0.0)
            else:
                w.extra[side, c] = t[0, 3, c] + jumps + abs(d) * t[1, 3, c] + curved
            second_top = max(second_top, _cell_bound(w, c, side, d, w.ends[0, c], w.ends[1, c]))
    if first_top < second_top:
        for c in range(first, stop):
            w.sloped[c], w.extra[0, c], w.extra[1, c] = 0.0, w.offset[0, c], w.offset[1, c]
    if stop - first <= _FEW_CELLS:
        _weigh(p, b, 3, left, right, multipliers, t, True)
        _try_two_values(p, w, b, multipliers, lo, hi, min(first_top, second_top))


@compiled
def _try_two_values(
    p: Packed, w: _Work, b: int, multipliers: Floats, lo: Floats, hi: Floats, best: float
) -> None:
    """Take the checker's variant that bounds g(v) and -g(v - d) apart, if it beats the `best` of the others."""
    v, least, most, t = p.variable[b], lo[p.partner[b]], hi[p.partner[b]], w.weighted
    weight = size = 0.0
    for r in range(p.row_start[SHEETS * b + 1], p.row_start[SHEETS * b + 2]):
        weight += multipliers[p.rows[r]] * p.drift[r]
        size += abs(multipliers[p.rows[r]] * p.drift[r])
    below, above = lo[v] - most, hi[v] - least
    room = 4 * _ULP * (abs(lo[v]) + abs(hi[v]) + abs(least) + abs(most))
    near, far = _locate(p.cells, p.cell_start[b], p.cell_start[b + 1], below - room, above + room)
    after = before = plain = -1e300
    for c in range(near, far):
        start, end = coordinate(p.cells, c, below - room), coordinate(p.cells, c, above + room)
        before = max(before, _peak(-t[3, 0, c], -t[3, 1, c], -t[3, 2, c], start, end) + t[3, 3, c])
    for c in range(w.span[0, b], w.span[1, b]):
        after = max(after, _peak(t[3, 0, c], t[3, 1, c], t[3, 2, c], w.ends[0, c], w.ends[1, c]) + t[3, 3, c])
        plain = max(plain, _peak(t[0, 0, c], t[0, 1, c], t[0, 2, c], w.ends[0, c], w.ends[1, c]) + t[0, 3, c])
    change = after + before + 1e-12 * size * max(abs(least), abs(most))
    if plain + change + max(weight * least, weight * most) < best:
        for c in range(w.span[0, b], w.span[1, b]):
            w.sloped[c] = 0.0
            w.extra[0, c], w.extra[1, c] = (
                t[0, 3, c] + change + weight * least,
                t[0, 3, c] + change + weight * most,
            )


@compiled
def _cell_top(
    constant: float, line: float, square: float, lo: float, hi: float, soft: float
) -> tuple[float, float, float]:
    """The maximum of a cell's quadratic; then a smoothed maximum, and its place z from -1 (lo) to 1 (hi).

    A convex quadratic is replaced by its chord, and soft·z² is taken off, so that z moves smoothly.
    """
    middle, reach = 0.5 * (lo + hi), 0.5 * (hi - lo)
    rise, bend = reach * (line + 4 * square * middle), 2 * square * reach * reach
    level, sag = (
        constant + line * middle + square * (2 * middle * middle - 1) + max(bend, 0.0),
        max(-bend, 1e-300),
    )
    exact = min(max(0.5 * rise / sag, -1.0), 1.0)
    z = min(max(0.5 * rise / (sag + soft), -1.0), 1.0)
    return level + (rise - sag * exact) * exact, level + (rise - (sag + soft) * z) * z, z


@compiled
def _heights(p: Packed, w: _Work, lo: Floats, hi: Floats, step: float, softness: float) -> float:
    """Each cell's maximum of values + slopes·d + offset, a `step` along the direction. Gives the sum of the tops."""
    t, s, total = w.weighted, w.direction, 0.0
    height, place, ends, offset, exact = w.height, w.place, w.ends, w.offset, w.extremes[0]
    for b in range(len(p.kind)):
        top, soft_top, first, stop = -1e300, -1e300, _u(w.span[0, b]), _u(w.span[1, b])
        soft = softness / (stop - first)
        for side in range(_u(1 if p.kind[b] == SINGLE else 2)):
            if p.kind[b] == SINGLE:
                for c in range(first, stop):
                    constant = t[0, 0, c] + step * s[0, 0, c] + offset[0, c]
                    line, square = t[0, 1, c] + step * s[0, 1, c], t[0, 2, c] + step * s[0, 2, c]
                    exact[c], height[0, c], place[0, c] = _cell_top(
                        constant, line, square, ends[0, c], ends[1, c], soft
                    )
            else:
                d = hi[p.partner[b]] if side else lo[p.partner[b]]
                for c in range(first, stop):
                    constant = (
                        t[0, 0, c]
                        + step * s[0, 0, c]
                        + d * (t[1, 0, c] + step * s[1, 0, c])
                        + offset[side, c]
                    )
                    line = t[0, 1, c] + step * s[0, 1, c] + d * (t[1, 1, c] + step * s[1, 1, c])
                    square = t[0, 2, c] + step * s[0, 2, c] + d * (t[1, 2, c] + step * s[1, 2, c])
                    exact[c], height[side, c], place[side, c] = _cell_top(
                        constant, line, square, ends[0, c], ends[1, c], soft
                    )
            for c in range(first, stop):
                top, soft_top = max(top, exact[c]), max(soft_top, height[side, c])
        w.top[b] = soft_top
        total += top
    return total


@compiled
def _constant(p: Packed, multipliers: Floats) -> float:
    total = 0.0
    for row in range(len(multipliers)):
        total += multipliers[row] * p.constants[0, row] + abs(multipliers[row]) * p.constants[1, row]
    return total


@compiled
def _exact_bound(p: Packed, w: _Work, multipliers: Floats, lo: Floats, hi: Floats) -> float:
    """At least what the checker derives from these multipliers. Afterwards `height` holds each cell's bound."""
    t = w.weighted
    for b in range(len(p.kind)):
        first, stop = w.span[0, b], w.span[1, b]
        _weigh(p, b, 0, first, stop, multipliers, t, True)
        if p.kind[b] == SINGLE:
            for c in range(_u(first), _u(stop)):
                w.offset[0, c] = w.extra[0, c] = t[0, 3, c]
            continue
        if p.kind[b] == DIFFERENCE:
            _bound_differences(p, w, b, multipliers, lo, hi)
        else:
            _weigh(p, b, 1, first, stop, multipliers, t, True)
        for side in range(2):
            d = hi[p.partner[b]] if side else lo[p.partner[b]]
            for c in range(first, stop):
                if p.kind[b] == SLOPE:
                    w.sloped[c], w.extra[side, c] = 1.0, t[0, 3, c] + abs(d) * t[1, 3, c]
                w.offset[side, c] = w.extra[side, c]
                if w.sloped[c] == 0:
                    below, above = w.ends[0, c], w.ends[1, c]
                    line, square = t[0, 1, c] + d * t[1, 1, c], t[0, 2, c] + d * t[1, 2, c]
                    tangent = _peak(t[0, 0, c] + d * t[1, 0, c], line, square, below, above)
                    w.offset[side, c] = _cell_bound(w, c, side, d, below, above) - tangent
    return _heights(p, w, lo, hi, 0.0, 0.0) + _constant(p, multipliers)


@compiled
def _soften(p: Packed, w: _Work, temperature: float) -> float:
    """Weigh the cells near each block's top. Gives the sum of the blocks' log-sum-exps."""
    smoothed = 0.0
    for b in range(len(p.kind)):
        total, sides, first, stop = (
            0.0,
            _u(1 if p.kind[b] == SINGLE else 2),
            _u(w.span[0, b]),
            _u(w.span[1, b]),
        )
        top, scale = w.top[b], 1 / (8 * temperature)
        for side in range(sides):
            for c in range(first, stop):
                # (1 + x/8)**8 stands in for exp(x): it is cheaper, and exactly 0 far below the top.
                root = max(1 + (w.height[side, c] - top) * scale, 0.0)
                w.share[side, c] = root
                root *= root
                root *= root
                total += root * root
        smoothed += top + temperature * math.log(total)
    return smoothed


@compiled
def _differentiate(p: Packed, w: _Work, lo: Floats, hi: Floats, temperature: float, softness: float) -> float:
    """The gradient and Hessian of the smoothed bound. Gives how far the mixed heights lie below the tops."""
    deficit = 0.0
    column, turn, mean, t, entries = w.vectors[0], w.vectors[1], w.vectors[2], w.weighted, p.entries
    for row in range(len(w.gradient)):
        for other in range(row + 1):
            w.hessian[row, other] = 0.0
        w.gradient[row], w.penalty[row] = p.constants[0, row], 0.0
    for b in range(len(p.kind)):
        sides, first, stop = 1 if p.kind[b] == SINGLE else 2, w.span[0, b], w.span[1, b]
        start, count = p.row_start[SHEETS * b], p.row_start[SHEETS * b + 1] - p.row_start[SHEETS * b]
        total, seen = 0.0, 0
        for side in range(sides):
            for c in range(_u(first), _u(stop)):
                root = w.share[_u(side), c]
                w.share[_u(side), c] = root**7
                total += root**7 if root**7 >= _LEAST_SHARE else 0.0
        for i in range(count):
            mean[i] = 0.0
        held = 0.0
        for side in range(sides):
            d = 0.0 if sides == 1 else hi[p.partner[b]] if side else lo[p.partner[b]]
            for c in range(first, stop):
                if w.share[side, c] < _LEAST_SHARE:
                    continue
                share = w.share[side, c] / total
                deficit += share * (w.top[b] - w.height[side, c])
                z, square = w.place[side, c], t[0, 2, c] + d * t[1, 2, c]
                middle, reach = 0.5 * (w.ends[0, c] + w.ends[1, c]), 0.5 * (w.ends[1, c] - w.ends[0, c])
                u, inside = middle + reach * z, abs(z) < 1
                second = 2 * (u * u + (reach * reach * (1 - z * z) if square > 0 else 0.0)) - 1
                bend = 4 * reach * (middle if square > 0 else u)
                for i in range(count):
                    e = _u(p.entry_start[start + i] + c - p.cell_start[b])
                    column[i] = entries[0, e] + entries[1, e] * u + entries[2, e] * second
                    turn[i] = entries[1, e] * reach + entries[2, e] * bend
                    w.penalty[p.rows[start + i]] += share * entries[3, e]
                    if sides == 2:
                        e = _u(p.entry_start[start + count + i] + c - p.cell_start[b])
                        column[i] += d * (entries[0, e] + entries[1, e] * u + entries[2, e] * second)
                        turn[i] += d * (entries[1, e] * reach + entries[2, e] * bend)
                        w.penalty[p.rows[start + i]] += share * abs(d) * entries[3, e]
                # Welford's update of the covariance, and the curvature that a moving summit adds.
                held += share
                spread = share * (1 - share / held) / temperature
                sag = max(-2 * square * reach * reach, 0.0) + softness / (stop - first)
                moving = 0.5 * share / sag if inside else 0.0
                for i in range(count):
                    column[i] -= mean[i]
                    mean[i] += column[i] * share / held
                if seen or inside:
                    for i in range(count):
                        own, x, y = _u(p.rows[start + i]), spread * column[i], moving * turn[i]
                        for j in range(_u(i + 1)):
                            w.hessian[own, _u(p.rows[_u(start) + j])] += x * column[j] + y * turn[j]
                seen += 1
        for i in range(count):
            w.gradient[p.rows[start + i]] += mean[i]
    return deficit


@compiled
def _newton_step(p: Packed, w: _Work, damping: Floats, step: Floats) -> float:
    """Solve (Hessian + damping)·step = -gradient on the free rows, by Cholesky. Gives the slope along the step."""
    free, factor, y = p.free, w.factor, w.vectors[0]
    for i in range(len(free)):
        for j in range(i + 1):
            value = w.hessian[free[i], free[j]]
            for k in range(_u(j)):
                value -= factor[_u(i), k] * factor[_u(j), k]
            if i == j:
                factor[i, i] = math.sqrt(
                    max(value, 0.0) + damping[free[i]] + 1e-12 * w.hessian[free[i], free[i]]
                )
            else:
                factor[i, j] = value / factor[j, j]
        value = -w.gradient[free[i]]
        for k in range(_u(i)):
            value -= factor[_u(i), k] * y[k]
        y[i] = value / factor[i, i]
    slope = 0.0
    for i in range(len(free) - 1, -1, -1):
        step[free[i]] = value = y[i] / factor[i, i]
        slope += value * w.gradient[free[i]]
        for k in range(_u(i)):
            y[k] -= factor[_u(i), k] * value
    return slope


@compiled
def _hottest(p: Packed) -> float:
    return _HOTTEST / max(len(p.free) + 2, len(p.kind) / 4)


@compiled
def _excess(bound: float, target: Target) -> float:
    """The scale against which a bound is made precise."""
    return min(max(bound - target.goal, 0.0), target.most_excess) + _MARGIN_SHARE * target.margin


@compiled
def _minimise(
    p: Packed,
    w: _Work,
    multipliers: Floats,
    lo: Floats,
    hi: Floats,
    bound: float,
    target: Target,
    rounds: int,
) -> tuple[float, int]:
    """Lower the bound until it meets the goal or is nearly least. `_exact_bound` must have run for the multipliers."""
    goal = target.goal
    step, damping, caution = w.vectors[3], w.vectors[4], _DAMPING
    constant, softness = _constant(p, multipliers), 0.0
    for done in range(rounds):
        excess = _excess(bound, target)
        temperature = w.cooling[0] * excess
        if not 0.4 * softness < temperature < 2.5 * softness:
            softness = temperature
            _heights(p, w, lo, hi, 0.0, softness)
        smoothed = constant + _soften(p, w, temperature)
        deficit = _differentiate(p, w, lo, hi, temperature, softness)
        for row in p.free:
            v = p.row_variable[row]
            width = max(hi[v] - lo[v], 1e-9 * p.widths[v])
            damping[row] = caution * width * min(p.widths[v], 32 * width) / excess + 1e-300
            w.gradient[row] += math.copysign(w.penalty[row], multipliers[row])
        slope = _newton_step(p, w, damping, step)
        promising = -slope > _LEAST_GAIN * excess * min(1.0, _DAMPING / caution)
        if not promising and -slope > _MOST_MISMATCH * temperature:
            # The mixtures are far from meeting the equations, and only the cold makes the step so short.
            w.cooling[0] = min(2 * w.cooling[0], _hottest(p))
        elif not promising:
            if deficit <= _MOST_DEFICIT * excess:
                return bound, done
            w.cooling[0] *= max(0.7 * _MOST_DEFICIT * excess / deficit, 0.25)
            continue
        drift = 0.0
        for row in p.free:
            drift += step[row] * p.constants[0, row]
        for b in range(len(p.kind)):
            for sheet in range(1 if p.kind[b] == SINGLE else 2):
                _weigh(p, b, sheet, w.span[0, b], w.span[1, b], step, w.direction, False)
        length, reached = min(1.0, 4 * excess / -slope), bound
        for attempt in range(8):
            moved = constant + length * drift
            for row in p.free:
                moved += w.penalty[row] * (abs(multipliers[row] + length * step[row]) - abs(multipliers[row]))
            reached = moved + _heights(p, w, lo, hi, length, softness)
            gain = smoothed - moved - _soften(p, w, temperature)
            if gain > -0.1 * slope * length or reached < goal:
                break
            if attempt == 7:
                return bound, done
            length *= min(max(0.5 * slope * length / (gain + slope * length), 0.1), 0.5)
            caution *= 2
        if attempt == 0:
            caution /= 3
        for row in p.free:
            multipliers[row] += length * step[row]
        for b in range(len(p.kind)):
            for sheet in range(_u(1 if p.kind[b] == SINGLE else 2)):
                for part in range(_u(3)):
                    for c in range(_u(w.span[0, b]), _u(w.span[1, b])):
                        w.weighted[sheet, part, c] += length * w.direction[sheet, part, c]
        bound, constant = reached, moved
        if bound < goal - 0.02 * target.margin:
            return bound, done + 1
    return bound, rounds


@compiled
def _solve(
    p: Packed, w: _Work, multipliers: Floats, lo: Floats, hi: Floats, target: Target, rounds: int
) -> tuple[float, int]:
    """The best bound found for a box. The multipliers end as single-precision numbers, and the workspace as theirs."""
    _enter(p, w, lo, hi)
    goal = target.goal
    start, bound, steps = w.vectors[5], _exact_bound(p, w, multipliers, lo, hi), 0
    for _ in range(2):
        if bound <= goal:
            break
        for row in p.free:
            start[row] = multipliers[row]
        expected, done = _minimise(p, w, multipliers, lo, hi, bound, target, rounds)
        steps += done
        before = bound
        # The bound is convex in the multipliers, so if it rose by much then a part of the way is better.
        for share in (1.0, 0.4, 0.25, 0.0):
            for row in p.free:
                moved = start[row] + share * (multipliers[row] - start[row]) if share else start[row]
                multipliers[row] = np.float32(min(max(moved, -1e37), 1e37))
            bound = _exact_bound(p, w, multipliers, lo, hi)
            if bound - before <= _MOST_DEFICIT * _excess(before, target):
                break
        if share < 1:
            break
        # The errors and second-order terms were held fixed meanwhile. Go on only if that mattered.
        if done == 0 or (expected > goal and abs(bound - expected) < 0.1 * _excess(bound, target)):
            break
    return bound, steps


@compiled
def _droppable(p: Packed, w: _Work, b: int, side: int, lo: Floats, hi: Floats, level: float) -> int:
    """How many 256ths of a block's interval, from one side, have an L of at most `level`."""
    v, first, stop, sides = p.variable[b], w.span[0, b], w.span[1, b], 1 if p.kind[b] == SINGLE else 2
    c, onward = (stop - 1, -1) if side else (first, 1)
    while max(w.height[0, c], w.height[sides - 1, c]) <= level and first <= c + onward < stop:
        c += onward
    steps = 0
    for bit in range(7, -1, -1):
        x = _stepped(hi[v], lo[v], steps + (1 << bit)) if side else _stepped(lo[v], hi[v], steps + (1 << bit))
        safe = x > p.cells[1, c] if side else x < p.cells[0, c]
        following = c + onward
        if not safe and (
            not first <= following < stop
            or (x > p.cells[1, following] if side else x < p.cells[0, following])
        ):
            u, safe = coordinate(p.cells, c, x), True
            for end in range(sides):
                d = 0.0 if sides == 1 else hi[p.partner[b]] if end else lo[p.partner[b]]
                safe &= (
                    _cell_bound(w, c, end, d, u if side else w.ends[0, c], w.ends[1, c] if side else u)
                    <= level
                )
        steps += safe << bit
    return steps


@compiled
def _contract(p: Packed, w: _Work, lo: Floats, hi: Floats, slack: float, steps: Ints) -> None:
    """A point at which one L is `slack` below its top meets the goal already. Count the 256ths of such points."""
    for b in range(len(p.kind)):
        v, level = p.variable[b], w.top[b] - slack
        if lo[v] < hi[v]:
            for side in range(2):
                steps[side, v] = max(steps[side, v], _droppable(p, w, b, side, lo, hi, level))
        d = p.partner[b]
        if p.kind[b] != SINGLE and d != v and hi[d] - lo[d] > 1e-9 * abs(lo[d]):
            for side in range(2):
                low = -1e300
                for c in range(w.span[0, b], w.span[1, b]):
                    low = max(low, w.height[side, c])
                if low < level:
                    steps[side, d] = max(steps[side, d], int(255.999 * (level - low) / (w.top[b] - low)))
    total = 0
    for v in range(len(lo)):
        total += steps[0, v] + steps[1, v]
    if total < _LEAST_CONTRACTION * len(lo):
        for v in range(len(lo)):
            steps[0, v] = steps[1, v] = 0


@compiled
def _polynomial(table: Floats, sheet: int, c: int, u: float) -> float:
    return float(table[sheet, 0, c] + table[sheet, 1, c] * u + table[sheet, 2, c] * (2 * u * u - 1))


@compiled
def _true_change(p: Packed, w: _Work, b: int, multipliers: Floats, x: float, d: float) -> float:
    """The weighted g(x) - g(x - d), with the partner's own terms, for a block of differences."""
    change = 0.0
    for r in range(p.row_start[SHEETS * b + 1], p.row_start[SHEETS * b + 2]):
        change += multipliers[p.rows[r]] * p.drift[r] * d
    for sign in (1.0, -1.0):
        at = x if sign > 0 else x - d
        c = _locate(p.cells, p.cell_start[b], p.cell_start[b + 1], at, at)[0]
        _weigh(p, b, 3, c, c + 1, multipliers, w.weighted, False)
        change += sign * _polynomial(w.weighted, 3, c, coordinate(p.cells, c, at))
    return change


@compiled
def _credit(p: Packed, w: _Work, v: int, gain: float, mean: float, lo: Floats, hi: Floats) -> None:
    """Add to a variable's score. Its cut goes near the mean in the block that gains most."""
    if gain > 0 and lo[v] < hi[v]:
        gain *= ((hi[v] - lo[v]) / p.widths[v]) ** _WIDTH_EXPONENT * (_INPUT_WEIGHT if v < p.inputs else 1.0)
        w.scores[0, v] += gain
        if gain > w.scores[2, v]:
            w.scores[1, v], w.scores[2, v] = mean, gain


@compiled
def _add_column(p: Packed, b: int, c: int, u: float, weight: float, sums: Floats) -> None:
    """Add a block's values at a point of a cell to `sums`, which has a place for each of its rows."""
    start = p.row_start[SHEETS * b]
    for i in range(p.row_start[SHEETS * b + 1] - start):
        e = _u(p.entry_start[start + i] + c - p.cell_start[b])
        sums[i] += weight * (p.entries[0, e] + p.entries[1, e] * u + p.entries[2, e] * (2 * u * u - 1))


@compiled
def _score_block(
    p: Packed, w: _Work, b: int, multipliers: Floats, lo: Floats, hi: Floats, point: Floats, excess: float
) -> None:
    """Score a block's variables by what the relaxation gains from mixing its cells, and note the top's place.

    That gain is the mixture's mean of L, less L at the mixture's mean.
    """
    t, v, d, first, stop = w.weighted, p.variable[b], p.partner[b], w.span[0, b], w.span[1, b]
    soft = w.cooling[0] * excess / (stop - first)
    start, column = p.row_start[SHEETS * b], w.vectors[0]
    for i in range(p.row_start[SHEETS * b + 1] - start):
        column[i] = 0.0
    total = mean = mixed = change = plain = slope = curve = 0.0
    for side in range(1 if p.kind[b] == SINGLE else 2):
        for c in range(first, stop):
            share = w.share[side, c] ** 7
            if share >= _LEAST_SHARE:
                u = w.ends[0, c] + 0.5 * (w.ends[1, c] - w.ends[0, c]) * (1 + w.place[side, c])
                x = p.cells[2, c] + p.cells[3, c] * u
                total += share
                mean += share * x
                _add_column(p, b, c, u, share, column)
                mixed += share * (w.height[side, c] - t[0, 3, c] + soft * w.place[side, c] ** 2)
                if w.height[side, c] == w.top[b]:
                    point[v] = min(max(x, lo[v]), hi[v])
                if p.kind[b] != SINGLE:
                    change += share * (hi[d] if side else lo[d])
                    plain += share * _polynomial(t, 0, c, u)
                    slope += share * _polynomial(t, 1, c, u)
                    curve += share * _polynomial(t, 2, c, u)
    mean, change, mixed = mean / total, change / total, mixed / total
    c = _locate(p.cells, first, stop, mean, mean)[0]
    u = coordinate(p.cells, c, mean)
    gain = mixed - _polynomial(t, 0, c, u)
    if p.kind[b] != SINGLE:
        # The partner's part is what would go if it alone were held at its mean.
        expansion, by_partner = change * _polynomial(t, 1, c, u), mixed - (plain + change * slope) / total
        if p.kind[b] == DIFFERENCE:
            by_partner += 0.5 * change * change * curve / total
            expansion -= 0.5 * change * change * _polynomial(t, 2, c, u)
            missed = expansion - _true_change(p, w, b, multipliers, mean, change)
            expansion -= missed
            # Once d is narrow, what is left comes from its size, and the wider of the two must shrink.
            narrow = hi[d] - lo[d] < min(hi[v] - lo[v], (abs(lo[d]) + abs(hi[d])) / 16)
            by_partner = 0.0 if narrow else by_partner + missed
        gain -= expansion
        _credit(p, w, d, _PARTNER_WEIGHT * by_partner, change, lo, hi)
    # Where the multipliers are near 0 no block gains, and what counts is how far mixing moves the equations.
    _add_column(p, b, c, u, -total, column)
    shift = 0.01 * (hi[v] - lo[v]) / (p.widths[v] + 1e-300)
    for i in range(p.row_start[SHEETS * b + 1] - start):
        if p.rows[start + i]:
            shift = max(
                shift, abs(column[i]) / (total * p.widths[p.row_variable[p.rows[start + i]]] + 1e-100)
            )
    _credit(p, w, v, max(gain, 0.0) + _SHIFT_WEIGHT * excess * min(shift, 1.0), mean, lo, hi)


class Solved(NamedTuple):
    """One row for each box. `lo`, `hi`, `multipliers` and `cooling` come in from its parent."""

    lo: Floats
    hi: Floats
    multipliers: Floats
    cooling: Floats
    upper: Floats  # -∞ for a box that the multipliers prove empty
    blur: Floats  # the part of the bound that is the tables' error
    contraction: Ints  # (boxes, 2, variables): the steps that lead to the new `lo` and `hi`
    variable: Ints  # to split next, or -1
    at: Floats
    points: Floats  # each variable's value at the top of its L
    work: Ints  # table entries that were read, roughly


@compiled
def _measure(p: Packed, w: _Work) -> tuple[float, int]:
    """The tables' errors at the blocks' tops, and the number of entries in the box."""
    blur, entries = 0.0, 0
    for b in range(len(p.kind)):
        sheets = min(p.kind[b], 1) + 1
        rows = p.row_start[SHEETS * b + 1] - p.row_start[SHEETS * b]
        entries += (w.span[1, b] - w.span[0, b] + rows + 8) * (rows + 6) * sheets * sheets
        for c in range(w.span[0, b], w.span[1, b]):
            if max(w.height[0, c], w.height[sheets - 1, c]) == w.top[b]:
                blur += w.weighted[0, 3, c]
                break
    return blur, entries


@compiled
def _is_empty(p: Packed, w: _Work, multipliers: Floats, lo: Floats, hi: Floats) -> bool:
    """Whether the multipliers give a negative bound without the quantity. If not, the workspace is as before."""
    multipliers[0] = 0.0
    empty = _exact_bound(p, w, multipliers, lo, hi) < 0
    multipliers[0] = 1.0
    if not empty:
        _exact_bound(p, w, multipliers, lo, hi)
    return empty


@entry_point
def solve_boxes(p: Packed, boxes: Solved, target: Target, rounds: int, w: _Work) -> None:
    """Bound each box. If it stays above the goal, contract it and choose its split.

    `rounds` limits the Newton steps.
    """
    scores, goal = w.scores, target.goal
    for k in range(len(boxes.upper)):
        lo, hi, multipliers, steps = boxes.lo[k], boxes.hi[k], boxes.multipliers[k], boxes.contraction[k]
        w.cooling[0] = min(boxes.cooling[k] * _REHEATING, _hottest(p))
        bound, passes = _solve(p, w, multipliers, lo, hi, target, rounds)
        blur, entries = _measure(p, w)
        boxes.upper[k], boxes.cooling[k], boxes.variable[k] = bound, w.cooling[0], -1
        boxes.blur[k], boxes.work[k] = blur, entries * (passes + 2)
        if bound < p.lowest and _is_empty(p, w, multipliers, lo, hi):
            boxes.upper[k] = -np.inf
            continue
        if bound > goal:
            _contract(p, w, lo, hi, (bound - goal) * (1 + 1e-9), steps)
        excess = _excess(bound, target)
        temperature = w.cooling[0] * excess
        _heights(p, w, lo, hi, 0.0, temperature)
        _soften(p, w, temperature)
        for v in range(len(lo)):
            scores[0, v] = scores[1, v] = scores[2, v] = 0.0
        for b in range(len(p.kind)):
            _score_block(p, w, b, multipliers, lo, hi, boxes.points[k], excess)
        best = 0.0
        for v in range(len(lo)):
            lo[v], hi[v] = _stepped(lo[v], hi[v], steps[0, v]), _stepped(hi[v], lo[v], steps[1, v])
            middle, reach = 0.5 * (lo[v] + hi[v]), _OFF_CENTRE * (hi[v] - lo[v])
            at = min(max(middle + _PULL_TO_MEAN * (scores[1, v] - middle), middle - reach), middle + reach)
            if scores[0, v] > best and lo[v] < at < hi[v]:
                best, boxes.variable[k], boxes.at[k] = scores[0, v], v, at
