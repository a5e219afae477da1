"""What becomes of a box whose bound is too high: which ends of its intervals go, and where it is split.

The constants are tuned on bounds and distances of networks with 3 to 48 inputs.
"""

from polyverify.arrays import Floats, Ints
from polyverify.search.compiling import compiled, compiled_exactly
from polyverify.search.kernels.arrays import DIFFERENCE, SHEETS, SINGLE, Packed, Workspace, uint
from polyverify.search.kernels.bound import cell_bound, coordinate, locate, weigh
from polyverify.search.kernels.newton import LEAST_SHARE

_LEAST_CONTRACTION = 20  # mean 256ths of an interval: less is not worth the checker's time
_PARTNER_WEIGHT = 1.3  # of a split's score, against a hidden node's
_INPUT_WEIGHT = 0.3
_WIDTH_EXPONENT = 0.3  # prefers intervals that are still wide
_SHIFT_WEIGHT = 0.3  # of the excess: decides when no block gains by mixing


@compiled_exactly
def stepped(end: float, other: float, steps: int) -> float:
    """An end of an interval after a contraction, bit for bit as the proof tree defines it."""
    moved = end + (other - end) * (steps / 256)
    return min(max(moved, min(end, other)), max(end, other))


@compiled
def _droppable(p: Packed, w: Workspace, b: int, side: int, lo: Floats, hi: Floats, level: float) -> int:
    """How many 256ths of a block's interval, from one side, have an L of at most `level`."""
    v, first, stop = p.variable[b], w.span[0, b], w.span[1, b]
    sides = 1 if p.kind[b] == SINGLE else 2
    c, onward = (stop - 1, -1) if side else (first, 1)
    while max(w.height[0, c], w.height[sides - 1, c]) <= level and first <= c + onward < stop:
        c += onward
    steps = 0
    for bit in range(7, -1, -1):
        x = stepped(hi[v], lo[v], steps + (1 << bit)) if side else stepped(lo[v], hi[v], steps + (1 << bit))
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
                    cell_bound(w, c, end, d, u if side else w.ends[0, c], w.ends[1, c] if side else u)
                    <= level
                )
        steps += safe << bit
    return steps


@compiled
def contract(p: Packed, w: Workspace, lo: Floats, hi: Floats, slack: float, steps: Ints) -> None:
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
    """The value at u of a sheet's quadratic on one cell."""
    return float(table[sheet, 0, c] + table[sheet, 1, c] * u + table[sheet, 2, c] * (2 * u * u - 1))


@compiled
def _true_change(p: Packed, w: Workspace, b: int, multipliers: Floats, x: float, d: float) -> float:
    """The weighted g(x) - g(x - d), with the partner's own terms, for a block of differences."""
    change = 0.0
    for r in range(p.row_start[SHEETS * b + 1], p.row_start[SHEETS * b + 2]):
        change += multipliers[p.rows[r]] * p.drift[r] * d
    for sign in (1.0, -1.0):
        at = x if sign > 0 else x - d
        c = locate(p.cells, p.cell_start[b], p.cell_start[b + 1], at, at)[0]
        weigh(p, b, 3, c, c + 1, multipliers, w.weighted, False)
        change += sign * _polynomial(w.weighted, 3, c, coordinate(p.cells, c, at))
    return change


@compiled
def _credit(p: Packed, w: Workspace, v: int, gain: float, mean: float, lo: Floats, hi: Floats) -> None:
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
        e = uint(p.entry_start[start + i] + c - p.cell_start[b])
        sums[i] += weight * (p.entries[0, e] + p.entries[1, e] * u + p.entries[2, e] * (2 * u * u - 1))


@compiled
def score_block(
    p: Packed, w: Workspace, b: int, multipliers: Floats, lo: Floats, hi: Floats, point: Floats, excess: float
) -> None:
    """Score a block's variables by what the relaxation gains from mixing its cells, and note the top's place.

    That gain is the mixture's mean of L, less L at the mixture's mean.
    """
    t, v, d = w.weighted, p.variable[b], p.partner[b]
    first, stop = w.span[0, b], w.span[1, b]
    soft = w.cooling[0] * excess / (stop - first)
    start, column = p.row_start[SHEETS * b], w.vectors[0]
    for i in range(p.row_start[SHEETS * b + 1] - start):
        column[i] = 0.0
    total = mean = mixed = change = plain = slope = curve = 0.0
    for side in range(1 if p.kind[b] == SINGLE else 2):
        for c in range(first, stop):
            share = w.share[side, c] ** 7
            if share >= LEAST_SHARE:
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
    c = locate(p.cells, first, stop, mean, mean)[0]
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
