"""Thousands of inputs at which two networks differ much, for fitting one to the other.

The difference of wide networks is a sum of many small wiggles, one for each input. Random points see a third
of its maximum, and gradients stop at the nearest wiggle. So each point here moves one input at a time, to the
best of a few random places. On tables of the edges, such a trial costs one look-up for each hidden node.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyverify.arrays import Floats, Ints
from polyverify.model import Model
from polyverify.search.compiling import compiled, entry_point

_CELLS = 384
_TRIALS = 6  # for each input in each sweep
_OVERSHOOT = 0.1  # of a side: draws beyond the box land on its faces, where errors gather


class NetworkTables(NamedTuple):
    """The edges of both networks, on even cells of each *source*: first the inputs, then the hidden nodes."""

    lo: Floats  # of each source's table
    density: Floats  # cells for each unit of the source
    to_hidden: NDArray[np.float32]  # (sources, cells + 1, hidden nodes)
    fed: Ints  # (sources, 2): the range of hidden nodes that each source feeds
    to_difference: Floats  # (outputs, sources, cells + 1)
    bias: Floats  # of the hidden nodes


def tabulated(models: Sequence[Model], box: Floats, points: Floats) -> NetworkTables:
    """For two networks of sums and scales alone. `points` show the ranges of their hidden nodes."""
    inputs = len(box)
    ranges = [*box]
    places = []  # for each model, the number among the sources of each node that edges leave
    for model in models:
        read = {model.views[source][0] for layer, _ in model.sums() for source in layer.sources}
        hidden = sorted(node for node in read if node >= inputs)
        places.append({n: n for n in range(inputs)} | {n: len(ranges) + k for k, n in enumerate(hidden)})
        for values in model.values(points)[hidden]:
            room = 0.05 * np.ptp(values)
            ranges.append(np.array([values.min() - room, values.max() + room]))
    lo, hi = np.transpose(ranges)
    to_hidden = np.zeros((len(lo), _CELLS + 1, len(lo) - inputs), dtype=np.float32)
    to_difference = np.zeros((len(models[0].outputs), len(lo), _CELLS + 1))
    bias = np.zeros(len(lo) - inputs)
    for model, place, sign in zip(models, places, (-1, 1), strict=True):
        output_weights = np.zeros((len(model.outputs), model.nodes))
        for output, (base, scale, _) in enumerate(model.views[node] for node in model.outputs):
            output_weights[output, base] = sign * scale
        for layer, nodes in model.sums():
            rows = [row for row, node in enumerate(nodes) if node in place]
            columns = [place[nodes[row]] - inputs for row in rows]
            bias[columns] = 0 if layer.bias is None else layer.bias[rows]
            for node in layer.sources:
                base, scale, shift = model.views[node]
                source = place[base]
                edges = layer.fan(node, scale * np.linspace(lo[source], hi[source], _CELLS + 1) + shift)
                to_hidden[source][:, columns] += edges[:, rows]
                to_difference[:, source] += output_weights[:, nodes] @ edges.T
    feeds = [np.flatnonzero(table.any(axis=0)) for table in to_hidden]
    fed = np.array([(nodes[0], nodes[-1] + 1) if len(nodes) else (0, 0) for nodes in feeds], dtype=np.int64)
    density = _CELLS / np.where(hi > lo, hi - lo, np.inf)
    return NetworkTables(
        lo.copy(), density, np.nan_to_num(to_hidden), fed, np.nan_to_num(to_difference), bias
    )


@compiled
def _push(tables: NetworkTables, source: int, x: float, weight: float, output: int, hidden: Floats) -> float:
    """Add `weight` times a source's edges at x to the hidden nodes. Gives its edges' part of the difference."""
    position = (x - tables.lo[source]) * tables.density[source]
    cell = max(0, min(int(position), _CELLS - 1))
    share = position - cell
    for node in range(tables.fed[source, 0], tables.fed[source, 1]):
        k = np.uint64(node)
        left = tables.to_hidden[source, cell, k]
        hidden[k] += weight * (left + share * (tables.to_hidden[source, cell + 1, k] - left))
    start = tables.to_difference[output, source, cell]
    return float(start + share * (tables.to_difference[output, source, cell + 1] - start))


@entry_point
def _ascend(
    tables: NetworkTables,
    points: Floats,
    outputs: Ints,
    signs: Floats,
    draws: Floats,
    box: Floats,
    scratch: Floats,
) -> None:
    inputs = points.shape[1]
    hidden, trial = scratch[0], scratch[1]
    for p in range(len(points)):
        for node in range(len(hidden)):
            hidden[node] = tables.bias[node]
        for i in range(inputs):
            _push(tables, i, points[p, i], 1.0, outputs[p], hidden)
        for sweep in range(draws.shape[1]):
            for i in range(inputs):
                _push(tables, i, points[p, i], -1.0, outputs[p], hidden)
                best = -1e300
                for attempt in range(_TRIALS + 1):
                    # A Weyl sequence spreads the trials. Every other one stays near, to refine the point.
                    draw = (draws[p, sweep] + 0.618034 * (attempt // 2) + 0.754878 * i) % 1.0
                    width = box[i, 1] - box[i, 0]
                    if attempt == 0:
                        x = points[p, i]
                    elif attempt % 2:
                        x = box[i, 0] + width * ((1 + 2 * _OVERSHOOT) * draw - _OVERSHOOT)
                    else:
                        x = points[p, i] + width * (draw - 0.5) * 0.4 / attempt
                    x = min(max(x, box[i, 0]), box[i, 1])
                    for node in range(len(hidden)):
                        trial[node] = hidden[node]
                    difference = _push(tables, i, x, 1.0, outputs[p], trial)
                    for node in range(len(hidden)):
                        difference += _push(tables, inputs + node, trial[node], 1.0, outputs[p], trial)
                    if signs[p] * difference > best:
                        best, points[p, i] = signs[p] * difference, x
                _push(tables, i, points[p, i], 1.0, outputs[p], hidden)


def ascended(
    tables: NetworkTables, box: Floats, points: Floats, outputs: Ints, signs: Floats, draws: Floats
) -> Floats:
    """The points, each moved to raise its sign times the second network's output less the first's.

    `draws` holds uniform random numbers, one for each point and each sweep over the inputs.
    """
    moved = np.array(points, dtype=float, order="C")
    _ascend(tables, moved, outputs, signs, draws, np.array(box, order="C"), np.empty((2, len(tables.bias))))
    return moved
