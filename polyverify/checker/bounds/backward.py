"""Differences on the whole box, from the outputs backwards (proofs/propagation.md).

The forward pass adds the largest change of every edge. The edges that leave one node seldom change most at the
same point, nor all in the direction that hurts. So here each gap gets an interval for its slope in the
difference, and a fan counts with the maximum of its weighted sum.
"""

from collections.abc import Sequence

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.program import Program, State, SumGaps
from polyverify.checker.network.graph import View


def backward_differences(program: Program, pairs: Sequence[tuple[View, View]]) -> Interval:
    """Enclose second - first for each pair of views, at least as tightly as the forward pass: shape (pairs,)."""
    root = program.root
    forward = Interval.stack(root.difference(*pair).bounds[0] for pair in pairs)
    zero = Interval(np.zeros(len(pairs)))
    # At every input, each difference is a number of `total` plus Σ (a number of slopes[node])·(the node's gap).
    total, slopes = Interval(zero.lo.copy(), zero.hi.copy()), dict[int, Interval]()
    for place, (first, second) in enumerate(pairs):
        if root.partners.get(second.base) != first.base:
            total[place] = forward[place]
            continue
        total[place] = root.bounds(View(first.base, second.a - first.a, second.b - first.b))[0]
        own = Interval.exact(second.a).where(np.arange(len(pairs)) == place, 0.0)
        slopes[second.base] = slopes.get(second.base, zero) + own
    for layer in reversed(program.operations):
        if isinstance(layer, SumGaps):
            by_gap = Interval.stack(slopes.pop(node, zero) for node in layer.nodes.tolist())
            total += _weighted_changes(layer, root, *by_gap.ball())
            for drift in layer.drifts:
                way = root.values[drift.source].bounds.hull(root.values[drift.partner].bounds)
                through = (by_gap[drift.table.targets] * drift.table.slopes(way)).sum()
                slopes[drift.source] = slopes.get(drift.source, zero) + through
    for node, slope in slopes.items():  # the gaps of formulas, which count as the forward pass found them
        total += slope * root.gaps[node].bounds
    return forward.narrowed(total)


def _weighted_changes(layer: SumGaps, root: State, middle: Floats, radius: Floats) -> Interval:
    """The changes of a layer's biases and edges, summed with weights middle ± radius of shape (gaps, pairs).

    The middles multiply the changes, which may cancel. The radii multiply each change's distance from a constant
    of its own, and what is left of the bias once it has taken those constants.
    """
    total = (layer.bias[:, None] * middle).sum()
    constants = Interval(layer.bias.lo.copy(), layer.bias.hi.copy())
    for fan in layer.fans:
        targets, changes = fan.table.targets, fan.table.values
        ranges = changes.range(1)
        centres = 0.5 * (ranges.lo.min(axis=1) + ranges.hi.max(axis=1))
        constants[targets] += centres
        spread = rounded_up(radius[targets].T @ (ranges - centres[:, None]).magnitude, len(targets))
        by_cell = changes.weighted(middle[targets].T).range(1) + Interval(-spread, spread)
        covered = fan.table.partition.contains(root.values[fan.source].bounds)
        total += Interval(by_cell.lo.min(axis=1), by_cell.hi.max(axis=1)).only(covered)
    return total + (constants[:, None] * Interval(-radius, radius)).sum()
