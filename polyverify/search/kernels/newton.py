"""The multipliers that make a box's bound least, by Newton's method on a smoothed maximum.

Each block's maximum over its cells becomes a log-sum-exp at some *temperature*. Its weights mix the cells, and the
gradient is by how much those mixtures miss the equations. The *excess* is the bound's over its goal.
The constants are tuned on bounds and distances of networks with 3 to 48 inputs.
"""

import math

import numpy as np

from polyverify.arrays import Floats
from polyverify.search.compiling import compiled
from polyverify.search.kernels.arrays import SHEETS, SINGLE, Packed, Target, Workspace, uint
from polyverify.search.kernels.bound import cell_heights, enter_box, exact_bound, weigh, weighted_constants

_MARGIN_SHARE = 0.1  # of the margin: the least excess that the smoothing works with
_HOTTEST = 0.5  # the first temperature, in excesses for each multiplier
_MOST_DEFICIT = 0.4  # of the excess: what smoothing may hide before the temperature is lowered
_LEAST_GAIN = 0.15  # of the excess: what a Newton step must promise
_MOST_MISMATCH = 3.0  # in temperatures: what a step may promise at a point that counts as settled
_DAMPING = 3e-3
LEAST_SHARE = 4e-3  # of the top cell's weight: a lighter cell is left out of the derivatives


@compiled
def soften(p: Packed, w: Workspace, temperature: float) -> float:
    """Weigh the cells near each block's top. Gives the sum of the blocks' log-sum-exps."""
    smoothed = 0.0
    for b in range(len(p.kind)):
        total = 0.0
        sides = uint(1 if p.kind[b] == SINGLE else 2)
        first, stop = uint(w.span[0, b]), uint(w.span[1, b])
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
def _differentiate(
    p: Packed, w: Workspace, lo: Floats, hi: Floats, temperature: float, softness: float
) -> float:
    """The gradient and Hessian of the smoothed bound. Gives how far the mixed heights lie below the tops."""
    deficit = 0.0
    column, turn, mean = w.vectors[0], w.vectors[1], w.vectors[2]
    t, entries = w.weighted, p.entries
    for row in range(len(w.gradient)):
        for other in range(row + 1):
            w.hessian[row, other] = 0.0
        w.gradient[row], w.penalty[row] = p.constants[0, row], 0.0
    for b in range(len(p.kind)):
        sides = 1 if p.kind[b] == SINGLE else 2
        first, stop = w.span[0, b], w.span[1, b]
        start, count = p.row_start[SHEETS * b], p.row_start[SHEETS * b + 1] - p.row_start[SHEETS * b]
        total, seen = 0.0, 0
        for side in range(sides):
            for c in range(uint(first), uint(stop)):
                root = w.share[uint(side), c]
                w.share[uint(side), c] = root**7
                total += root**7 if root**7 >= LEAST_SHARE else 0.0
        for i in range(count):
            mean[i] = 0.0
        held = 0.0
        for side in range(sides):
            d = 0.0 if sides == 1 else hi[p.partner[b]] if side else lo[p.partner[b]]
            for c in range(first, stop):
                if w.share[side, c] < LEAST_SHARE:
                    continue
                share = w.share[side, c] / total
                deficit += share * (w.top[b] - w.height[side, c])
                z, square = w.place[side, c], t[0, 2, c] + d * t[1, 2, c]
                middle, radius = 0.5 * (w.ends[0, c] + w.ends[1, c]), 0.5 * (w.ends[1, c] - w.ends[0, c])
                u, inside = middle + radius * z, abs(z) < 1
                second = 2 * (u * u + (radius * radius * (1 - z * z) if square > 0 else 0.0)) - 1
                bend = 4 * radius * (middle if square > 0 else u)
                for i in range(count):
                    e = uint(p.entry_start[start + i] + c - p.cell_start[b])
                    column[i] = entries[0, e] + entries[1, e] * u + entries[2, e] * second
                    turn[i] = entries[1, e] * radius + entries[2, e] * bend
                    w.penalty[p.rows[start + i]] += share * entries[3, e]
                    if sides == 2:
                        e = uint(p.entry_start[start + count + i] + c - p.cell_start[b])
                        column[i] += d * (entries[0, e] + entries[1, e] * u + entries[2, e] * second)
                        turn[i] += d * (entries[1, e] * radius + entries[2, e] * bend)
                        w.penalty[p.rows[start + i]] += share * abs(d) * entries[3, e]
                # Welford's update of the covariance, and the curvature that a moving summit adds.
                held += share
                spread = share * (1 - share / held) / temperature
                sag = max(-2 * square * radius * radius, 0.0) + softness / (stop - first)
                moving = 0.5 * share / sag if inside else 0.0
                for i in range(count):
                    column[i] -= mean[i]
                    mean[i] += column[i] * share / held
                if seen or inside:
                    for i in range(count):
                        own, x, y = uint(p.rows[start + i]), spread * column[i], moving * turn[i]
                        for j in range(uint(i + 1)):
                            w.hessian[own, uint(p.rows[uint(start) + j])] += x * column[j] + y * turn[j]
                seen += 1
        for i in range(count):
            w.gradient[p.rows[start + i]] += mean[i]
    return deficit


@compiled
def _newton_step(p: Packed, w: Workspace, damping: Floats, step: Floats) -> float:
    """Solve (Hessian + damping)·step = -gradient on the free rows, by Cholesky. Gives the slope along the step."""
    free, factor, y = p.free, w.factor, w.vectors[0]
    for i in range(len(free)):
        for j in range(i + 1):
            value = w.hessian[free[i], free[j]]
            for k in range(uint(j)):
                value -= factor[uint(i), k] * factor[uint(j), k]
            if i == j:
                factor[i, i] = math.sqrt(
                    max(value, 0.0) + damping[free[i]] + 1e-12 * w.hessian[free[i], free[i]]
                )
            else:
                factor[i, j] = value / factor[j, j]
        value = -w.gradient[free[i]]
        for k in range(uint(i)):
            value -= factor[uint(i), k] * y[k]
        y[i] = value / factor[i, i]
    slope = 0.0
    for i in range(len(free) - 1, -1, -1):
        step[free[i]] = value = y[i] / factor[i, i]
        slope += value * w.gradient[free[i]]
        for k in range(uint(i)):
            y[k] -= factor[uint(i), k] * value
    return slope


@compiled
def hottest(p: Packed) -> float:
    """The highest temperature, as a share of the excess. Each block's smoothing adds to the bound."""
    return _HOTTEST / max(len(p.free) + 2, len(p.kind) / 4)


@compiled
def excess_of(bound: float, target: Target) -> float:
    """The scale against which a bound is made precise."""
    return min(max(bound - target.goal, 0.0), target.most_excess) + _MARGIN_SHARE * target.margin


@compiled
def _minimise(
    p: Packed,
    w: Workspace,
    multipliers: Floats,
    lo: Floats,
    hi: Floats,
    bound: float,
    target: Target,
    rounds: int,
) -> tuple[float, int]:
    """Lower the bound until it meets the goal or is nearly least. `exact_bound` must have run for the multipliers."""
    goal = target.goal
    step, damping = w.vectors[3], w.vectors[4]
    caution = _DAMPING
    constant, softness = weighted_constants(p, multipliers), 0.0
    for done in range(rounds):
        excess = excess_of(bound, target)
        temperature = w.cooling[0] * excess
        if not 0.4 * softness < temperature < 2.5 * softness:
            softness = temperature
            cell_heights(p, w, lo, hi, 0.0, softness)
        smoothed = constant + soften(p, w, temperature)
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
            w.cooling[0] = min(2 * w.cooling[0], hottest(p))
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
                weigh(p, b, sheet, w.span[0, b], w.span[1, b], step, w.direction, False)
        length, reached = min(1.0, 4 * excess / -slope), bound
        for attempt in range(8):
            moved = constant + length * drift
            for row in p.free:
                moved += w.penalty[row] * (abs(multipliers[row] + length * step[row]) - abs(multipliers[row]))
            reached = moved + cell_heights(p, w, lo, hi, length, softness)
            gain = smoothed - moved - soften(p, w, temperature)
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
            for sheet in range(uint(1 if p.kind[b] == SINGLE else 2)):
                for part in range(uint(3)):
                    for c in range(uint(w.span[0, b]), uint(w.span[1, b])):
                        w.weighted[sheet, part, c] += length * w.direction[sheet, part, c]
        bound, constant = reached, moved
        if bound < goal - 0.02 * target.margin:
            return bound, done + 1
    return bound, rounds


@compiled
def least_bound(
    p: Packed, w: Workspace, multipliers: Floats, lo: Floats, hi: Floats, target: Target, rounds: int
) -> tuple[float, int]:
    """The best bound found for a box. The multipliers end as single-precision numbers, and the workspace as theirs."""
    enter_box(p, w, lo, hi)
    goal = target.goal
    start = w.vectors[5]
    bound = exact_bound(p, w, multipliers, lo, hi)
    steps = 0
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
            bound = exact_bound(p, w, multipliers, lo, hi)
            if bound - before <= _MOST_DEFICIT * excess_of(before, target):
                break
        if share < 1:
            break
        # The errors and second-order terms were held fixed meanwhile. Go on only if that mattered.
        if done == 0 or (expected > goal and abs(bound - expected) < 0.1 * excess_of(bound, target)):
            break
    return bound, steps
