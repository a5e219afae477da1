"""The Lagrangian bound for given multipliers, in floats.

It repeats what `checker/bounds/lagrangian.py` proves, with room for rounding, so that the checker accepts every leaf.
"""

import math

from polyverify.arrays import Floats
from polyverify.search.compiling import compiled, compiled_exactly
from polyverify.search.kernels.arrays import DIFFERENCE, SHEETS, SINGLE, SLOPE, Packed, Workspace, uint

_FEW_CELLS = 8  # up to here it pays to follow the checker's finer bounds on differences
_ULP = 2.0**-52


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
def locate(cells: Floats, start: int, stop: int, lo: float, hi: float) -> tuple[int, int]:
    """Among a block's cells: the first that meets [lo, hi], and the one after the last."""
    last = max(count_below(cells, 0, start, stop, hi, True) - 1, start)
    return min(count_below(cells, 1, start, stop, lo, False), last), last + 1


@compiled_exactly
def _window(lo: float, hi: float, least: float, most: float) -> tuple[float, float]:
    """The hull of [lo, hi] and that interval less [least, most], rounded outward by more than the checker does."""
    room = 16 * _ULP * (abs(lo) + abs(hi) + abs(least) + abs(most)) + 1e-300
    return lo - max(most, 0.0) - room, hi - min(least, 0.0) + room


@compiled
def coordinate(cells: Floats, cell: int, x: float) -> float:
    """The u of x in a cell, kept within -1 and 1."""
    return min(max((x - cells[2, cell]) / cells[3, cell], -1.0), 1.0)


@compiled
def _summit(line: float, square: float, lo: float, hi: float) -> float:
    """Where line·u + square·(2u² - 1) is greatest from lo to hi."""
    vertex = -0.25 * line / min(square, -1e-300)
    return min(max(vertex if square < 0 else math.copysign(1.0, line + 2 * square * (lo + hi)), lo), hi)


@compiled
def _peak(constant: float, line: float, square: float, lo: float, hi: float) -> float:
    """The maximum of constant + line·u + square·(2u² - 1) from lo to hi."""
    u = _summit(line, square, lo, hi)
    return constant + line * u + square * (2 * u * u - 1)


@compiled
def enter_box(p: Packed, w: Workspace, lo: Floats, hi: Floats) -> None:
    """Find the cells that meet a box."""
    for b in range(len(p.kind)):
        v = p.variable[b]
        first, stop = locate(p.cells, p.cell_start[b], p.cell_start[b + 1], lo[v], hi[v])
        w.span[0, b], w.span[1, b] = first, stop
        for c in range(uint(first), uint(stop)):
            w.ends[0, c], w.ends[1, c] = -1.0, 1.0
        w.ends[0, first] = coordinate(p.cells, first, lo[v])
        w.ends[1, stop - 1] = coordinate(p.cells, stop - 1, hi[v])


@compiled
def weigh(
    p: Packed, b: int, sheet: int, first: int, stop: int, weights: Floats, out: Floats, errors: bool
) -> None:
    """The weighted sum of a sheet's rows on a run of cells."""
    entries, sheet_u = p.entries, uint(sheet)
    for c in range(uint(first), uint(stop)):
        out[sheet_u, 0, c] = out[sheet_u, 1, c] = out[sheet_u, 2, c] = 0.0
    if errors:
        for c in range(uint(first), uint(stop)):
            out[sheet_u, 3, c] = 0.0
    for r in range(p.row_start[SHEETS * b + sheet], p.row_start[SHEETS * b + sheet + 1]):
        weight, shift = weights[p.rows[r]], uint(p.entry_start[r] - p.cell_start[b])
        if weight != 0:
            for part in range(3):
                for c in range(uint(first), uint(stop)):
                    out[sheet_u, uint(part), c] += weight * entries[uint(part), shift + c]
            if errors:
                for c in range(uint(first), uint(stop)):
                    out[sheet_u, 3, c] += abs(weight) * entries[3, shift + c]


@compiled
def cell_bound(w: Workspace, c: int, end: int, d: float, lo: float, hi: float) -> float:
    """An upper bound on L for u from lo to hi in one cell, with the partner at d, one `end` of its interval."""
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
def _bound_differences(p: Packed, w: Workspace, b: int, multipliers: Floats, lo: Floats, hi: Floats) -> None:
    """Set `extra` and `sloped` for a block of differences, by the better of the checker's two variants."""
    start, end = p.cell_start[b], p.cell_start[b + 1]
    first, stop = w.span[0, b], w.span[1, b]
    v, least, most, t = p.variable[b], lo[p.partner[b]], hi[p.partner[b]], w.weighted
    below, above = _window(lo[v], hi[v], least, most)
    left, right = locate(p.cells, start, end, below, above)
    weigh(p, b, 1, left, right, multipliers, t, True)
    weigh(p, b, 2, left, right, multipliers, t, True)
    for c in range(left, right):
        w.extremes[0, c], w.extremes[1, c], w.extremes[2, c] = _steepness(t, c, -1.0, 1.0)
    jumps = 0.0
    if least != 0 or most != 0:
        for r in range(p.row_start[SHEETS * b + 1], p.row_start[SHEETS * b + 2]):
            for c in range(uint(left + 1), uint(right)):
                jumps += abs(multipliers[p.rows[r]]) * p.entries[4, uint(p.entry_start[r] - start) + c]
    first_top = second_top = -1e300
    touch = min(max(0.5 * (least + most), 2 * min(most, 0.0)), 2 * max(least, 0.0))
    for c in range(first, stop):
        below, above = _window(max(p.cells[0, c], lo[v]), min(p.cells[1, c], hi[v]), least, most)
        near, far = locate(p.cells, left, right, below, above)
        rise = fall = bend = -1e300
        rough = False
        for k in range(uint(near), uint(far)):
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
            second_top = max(second_top, cell_bound(w, c, side, d, w.ends[0, c], w.ends[1, c]))
    if first_top < second_top:
        for c in range(first, stop):
            w.sloped[c], w.extra[0, c], w.extra[1, c] = 0.0, w.offset[0, c], w.offset[1, c]
    if stop - first <= _FEW_CELLS:
        weigh(p, b, 3, left, right, multipliers, t, True)
        _try_two_values(p, w, b, multipliers, lo, hi, min(first_top, second_top))


@compiled
def _try_two_values(
    p: Packed, w: Workspace, b: int, multipliers: Floats, lo: Floats, hi: Floats, best: float
) -> None:
    """Take the checker's variant that bounds g(v) and -g(v - d) apart, if it beats the `best` of the others."""
    v, least, most, t = p.variable[b], lo[p.partner[b]], hi[p.partner[b]], w.weighted
    weight = size = 0.0
    for r in range(p.row_start[SHEETS * b + 1], p.row_start[SHEETS * b + 2]):
        weight += multipliers[p.rows[r]] * p.drift[r]
        size += abs(multipliers[p.rows[r]] * p.drift[r])
    below, above = lo[v] - most, hi[v] - least
    room = 4 * _ULP * (abs(lo[v]) + abs(hi[v]) + abs(least) + abs(most))
    near, far = locate(p.cells, p.cell_start[b], p.cell_start[b + 1], below - room, above + room)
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
    middle, radius = 0.5 * (lo + hi), 0.5 * (hi - lo)
    rise, bend = radius * (line + 4 * square * middle), 2 * square * radius * radius
    level, sag = (
        constant + line * middle + square * (2 * middle * middle - 1) + max(bend, 0.0),
        max(-bend, 1e-300),
    )
    exact = min(max(0.5 * rise / sag, -1.0), 1.0)
    z = min(max(0.5 * rise / (sag + soft), -1.0), 1.0)
    return level + (rise - sag * exact) * exact, level + (rise - (sag + soft) * z) * z, z


@compiled
def cell_heights(p: Packed, w: Workspace, lo: Floats, hi: Floats, step: float, softness: float) -> float:
    """Each cell's maximum of values + slopes·d + offset, a `step` along the direction. Gives the sum of the tops."""
    t, s = w.weighted, w.direction
    total = 0.0
    height, place, ends, offset, exact = w.height, w.place, w.ends, w.offset, w.extremes[0]
    for b in range(len(p.kind)):
        top, soft_top = -1e300, -1e300
        first, stop = uint(w.span[0, b]), uint(w.span[1, b])
        soft = softness / (stop - first)
        for side in range(uint(1 if p.kind[b] == SINGLE else 2)):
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
def weighted_constants(p: Packed, multipliers: Floats) -> float:
    """An upper bound on the sum of the equations' constants, each times its multiplier."""
    total = 0.0
    for row in range(len(multipliers)):
        total += multipliers[row] * p.constants[0, row] + abs(multipliers[row]) * p.constants[1, row]
    return total


@compiled
def exact_bound(p: Packed, w: Workspace, multipliers: Floats, lo: Floats, hi: Floats) -> float:
    """At least what the checker derives from these multipliers. Afterwards `height` holds each cell's bound."""
    t = w.weighted
    for b in range(len(p.kind)):
        first, stop = w.span[0, b], w.span[1, b]
        weigh(p, b, 0, first, stop, multipliers, t, True)
        if p.kind[b] == SINGLE:
            for c in range(uint(first), uint(stop)):
                w.offset[0, c] = w.extra[0, c] = t[0, 3, c]
            continue
        if p.kind[b] == DIFFERENCE:
            _bound_differences(p, w, b, multipliers, lo, hi)
        else:
            weigh(p, b, 1, first, stop, multipliers, t, True)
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
                    w.offset[side, c] = cell_bound(w, c, side, d, below, above) - tangent
    return cell_heights(p, w, lo, hi, 0.0, 0.0) + weighted_constants(p, multipliers)
