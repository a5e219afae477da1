"""The loop that Python calls: it bounds many boxes, contracts them, and chooses where to split them next."""

from typing import NamedTuple

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.search.compiling import compiled, entry_point
from polyverify.search.kernels.arrays import SHEETS, Packed, Target, Workspace
from polyverify.search.kernels.bound import cell_heights, exact_bound
from polyverify.search.kernels.branching import contract, score_block, stepped
from polyverify.search.kernels.newton import excess_of, hottest, least_bound, soften

_CATCHING_UP_ROUNDS = 16  # tuned: further Newton steps for a box whose bound is above its parent's
_REHEATING = 1.5  # from a box's temperature to its children's
_PULL_TO_MEAN = 0.7  # a cut lies this far from the middle towards the mixture's mean,
_OFF_CENTRE = 0.4  # and within this share of the width from the middle


class Solved(NamedTuple):
    """One row for each box. `lo`, `hi`, `multipliers`, `cooling` and `upper` come in from its parent."""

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
def _measure(p: Packed, w: Workspace) -> tuple[float, int]:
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
def _is_empty(p: Packed, w: Workspace, multipliers: Floats, lo: Floats, hi: Floats) -> bool:
    """Whether the multipliers give a negative bound without the quantity. If not, the workspace is as before."""
    multipliers[0] = 0.0
    empty = exact_bound(p, w, multipliers, lo, hi) < 0
    multipliers[0] = 1.0
    if not empty:
        exact_bound(p, w, multipliers, lo, hi)
    return empty


@entry_point
def solve_boxes(p: Packed, boxes: Solved, target: Target, rounds: int, w: Workspace) -> None:
    """Bound each box. If it stays above the goal, contract it and choose its split.

    `rounds` limits the Newton steps.
    """
    scores, goal = w.scores, target.goal
    for k in range(len(boxes.upper)):
        lo, hi, multipliers, steps = boxes.lo[k], boxes.hi[k], boxes.multipliers[k], boxes.contraction[k]
        w.cooling[0] = min(boxes.cooling[k] * _REHEATING, hottest(p))
        bound, passes = least_bound(p, w, multipliers, lo, hi, target, rounds)
        if bound > boxes.upper[k]:  # the multipliers lag behind, and splits that they suggest would be wasted
            bound, further = least_bound(p, w, multipliers, lo, hi, target, _CATCHING_UP_ROUNDS)
            passes += further + 2
        blur, entries = _measure(p, w)
        boxes.upper[k], boxes.cooling[k], boxes.variable[k] = bound, w.cooling[0], -1
        boxes.blur[k], boxes.work[k] = blur, entries * (passes + 2)
        if bound < p.lowest and _is_empty(p, w, multipliers, lo, hi):
            boxes.upper[k] = -np.inf
            continue
        if bound > goal:
            contract(p, w, lo, hi, (bound - goal) * (1 + 1e-9), steps)
        excess = excess_of(bound, target)
        temperature = w.cooling[0] * excess
        cell_heights(p, w, lo, hi, 0.0, temperature)
        soften(p, w, temperature)
        for v in range(len(lo)):
            scores[0, v] = scores[1, v] = scores[2, v] = 0.0
        for b in range(len(p.kind)):
            score_block(p, w, b, multipliers, lo, hi, boxes.points[k], excess)
        best = 0.0
        for v in range(len(lo)):
            lo[v], hi[v] = stepped(lo[v], hi[v], steps[0, v]), stepped(hi[v], lo[v], steps[1, v])
            middle, radius = 0.5 * (lo[v] + hi[v]), _OFF_CENTRE * (hi[v] - lo[v])
            at = min(max(middle + _PULL_TO_MEAN * (scores[1, v] - middle), middle - radius), middle + radius)
            if scores[0, v] > best and lo[v] < at < hi[v]:
                best, boxes.variable[k], boxes.at[k] = scores[0, v], v, at
