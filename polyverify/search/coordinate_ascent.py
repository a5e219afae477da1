"""The compiled search for witnesses: coordinate ascent on tables of the edges.

A wide network is a sum of many small wiggles, one for each input. Random points see a third of its maximum, and
gradients stop at the nearest wiggle. So each point here moves one input at a time, to the best of a few places.
The search keeps the *sums* that the inputs' edges feed, so a trial costs one look-up for each hidden node.

It climbs on two kinds of table. `NetworkTables` are quick to make and to read, for the compressor's thousands of
points. `RelaxationTables` are those that the prover has already, which hold any quantity, its conditions, and a cell
for each narrow feature. All share a file because numba's cache goes by file.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyverify.arrays import Floats, Ints
from polyverify.model import Model
from polyverify.search.compiling import by_first_argument, compiled, entry_point
from polyverify.search.kernels.arrays import SHEETS, SINGLE, SLOPE, Packed
from polyverify.search.kernels.bound import coordinate, count_below

_CELLS = 384
_OVERSHOOT = 0.1  # of a side: draws beyond the box land on its faces, where errors gather


class NetworkTables(NamedTuple):
    """The edges of both networks, on even cells of each *source*: first the inputs, then the hidden nodes."""

    lo: Floats  # of each source's table
    density: Floats  # cells for each unit of the source
    to_hidden: NDArray[np.float32]  # (sources, cells + 1, hidden nodes)
    fed: Ints  # (sources, 2): the range of hidden nodes that each source feeds
    to_difference: Floats  # (outputs, sources, cells + 1)
    constants: Floats  # the hidden nodes' biases


def tabulated(models: Sequence[Model], box: Floats, points: Floats) -> NetworkTables:
    """Tables of the second network's outputs less the first's, for networks of sums and scales alone.

    `points` show the ranges of their hidden nodes.
    """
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


def _add_edges(
    tables: NetworkTables, source: int, x: float, weight: float, output: int, sums: Floats
) -> float:
    """Add `weight` times a source's edges at x to the hidden nodes. Gives its edges' part of the difference."""
    position = (x - tables.lo[source]) * tables.density[source]
    cell = max(0, min(int(position), _CELLS - 1))
    share = position - cell
    for node in range(tables.fed[source, 0], tables.fed[source, 1]):
        k = np.uint64(node)
        left = tables.to_hidden[source, cell, k]
        sums[k] += weight * (left + share * (tables.to_hidden[source, cell + 1, k] - left))
    start = tables.to_difference[output, source, cell]
    return float(start + share * (tables.to_difference[output, source, cell + 1] - start))


def _network_rest(tables: NetworkTables, output: int, sums: Floats) -> float:
    """Go on through the hidden nodes, and give their part of an output's difference."""
    inputs, difference = len(tables.lo) - len(sums), 0.0
    for node in range(len(sums)):
        difference += _add_source(tables, inputs + node, sums[node], 1.0, output, sums)
    return difference


class RelaxationTables(NamedTuple):
    """A packed relaxation, with a sum for each of its equations. Its quantity is its only output, number 0."""

    packed: Packed
    constants: Floats  # of the equations
    input_blocks: Ints  # the block of each input, or -1 for one that nothing reads
    targets: (
        Floats  # (2, rows): if there are any, the values that the sums are to come near, and their weights
    )

    @staticmethod
    def of(packed: Packed) -> "RelaxationTables":
        """The tables on which the height is the relaxation's quantity."""
        blocks = np.flatnonzero((packed.variable < packed.inputs) & (packed.defining_rows[0] < 0))
        input_blocks = np.full(packed.inputs, -1)
        input_blocks[packed.variable[blocks]] = blocks
        return RelaxationTables(packed, packed.constants[0], input_blocks, np.empty((2, 0)))

    def aimed_at(self, values: Floats) -> "RelaxationTables":
        """The tables on which the height is how near the first hidden layer is to its part of `values`.

        With many inputs a layer can reach almost any values, while the quantity's ascent sticks on a lesser summit.
        """
        p, first_layer = self.packed, np.ones(len(self.constants), dtype=bool)
        for b in np.flatnonzero(p.defining_rows[0] >= 0):
            rows = p.rows[p.row_start[SHEETS * b] : p.row_start[SHEETS * b + 1]]
            first_layer[rows[rows != p.defining_rows[0, b]]] = False
        rows = np.intersect1d(np.intersect1d(np.flatnonzero(first_layer), p.defining_rows[0]), p.free)
        targets, widths = np.zeros((2, len(first_layer))), p.widths[p.row_variable[rows]]
        targets[:, rows] = values[p.row_variable[rows]], np.where(widths > 0, widths, np.inf) ** -2
        return self._replace(targets=targets)


@compiled
def _add_block(p: Packed, b: int, x: float, d: float, sign: float, sums: Floats) -> None:
    """Add the terms of block b, whose variable is x and whose partner is d, to the sums of its equations."""
    start, stop, entries = p.cell_start[b], p.cell_start[b + 1], p.entries
    # Values at x; then slopes at x or, for a difference, by Simpson's rule from x - d to x.
    for sample in range(1 if p.kind[b] == SINGLE else 2 if p.kind[b] == SLOPE else 4):
        at = x - 0.5 * d * max(sample - 1, 0)
        weight = 1.0 if sample == 0 else d if p.kind[b] == SLOPE else d * (4 if sample == 2 else 1) / 6
        c = min(count_below(p.cells, 1, start, stop, at, False), stop - 1)
        u, sheet = coordinate(p.cells, c, at), SHEETS * b + min(sample, 1)
        for r in range(p.row_start[sheet], p.row_start[sheet + 1]):
            e = np.uint64(p.entry_start[r] + c - start)
            term = entries[0, e] + entries[1, e] * u + entries[2, e] * (2 * u * u - 1)
            sums[np.uint64(p.rows[r])] += sign * weight * term


def _add_input(
    tables: RelaxationTables, source: int, x: float, weight: float, output: int, sums: Floats
) -> float:
    """Add `weight` times an input's terms at x to the sums, which hold its part of the quantity too."""
    if tables.input_blocks[source] >= 0:
        _add_block(tables.packed, tables.input_blocks[source], x, 1.0, weight, sums)
    return 0.0


def _relaxation_rest(tables: RelaxationTables, output: int, sums: Floats) -> float:
    """Go on through the other blocks. Gives the quantity, or less than it ever is if a condition fails."""
    p, miss = tables.packed, 0.0
    if tables.targets.size:
        for row in range(len(sums)):
            miss += tables.targets[1, row] * (sums[row] - tables.targets[0, row]) ** 2
        return -miss
    for b in range(len(p.kind)):
        if p.variable[b] >= p.inputs or p.defining_rows[0, b] >= 0:
            row, partner_row = p.defining_rows[0, b], p.defining_rows[1, b]
            x = sums[row] if row >= 0 else 1.0
            if row >= 0 and x > p.row_limits[row]:
                miss += (x - p.row_limits[row]) / (p.widths[p.variable[b]] + 1e-300)
            _add_block(p, b, x, sums[partner_row] if partner_row >= 0 else 1.0, 1.0, sums)
    return sums[0] if miss == 0 else p.lowest - (1 + abs(p.lowest)) * (1 + miss)


Tables = NetworkTables | RelaxationTables
_add_source = by_first_argument({NetworkTables: _add_edges, RelaxationTables: _add_input})
_add_rest = by_first_argument({NetworkTables: _network_rest, RelaxationTables: _relaxation_rest})


@compiled
def _copy(source: Floats, target: Floats) -> None:
    """Copy an array in a plain loop, since assigning to a slice may allocate."""
    for row in range(len(source)):
        target[row] = source[row]


@entry_point
def _ascend(
    tables: Tables,
    box: Floats,
    points: Floats,
    outputs: Ints,
    signs: Floats,
    draws: Floats,
    trials: int,
    scratch: Floats,
) -> None:
    """Move the points in place. The scratch array has two rows for the sums, and gets the heights in its third."""
    sums, trial = scratch[0, : len(tables.constants)], scratch[1, : len(tables.constants)]
    for k in range(len(points)):
        point, output = points[k], outputs[k]
        _copy(tables.constants, sums)
        for i in range(len(point)):
            _add_source(tables, i, point[i], 1.0, output, sums)
        for turn in range(draws.shape[1] * len(point)):
            sweep, i = divmod(turn, len(point))
            _add_source(tables, i, point[i], -1.0, output, sums)
            best, width = -1e300, box[i, 1] - box[i, 0]
            for attempt in range(trials + 1 if width else 0):
                # A Weyl sequence spreads the trials. Every other one stays ever nearer, to refine the point.
                draw = (draws[k, sweep] + 0.618034 * (attempt // 2) + 0.754878 * i) % 1.0
                if attempt == 0:
                    x = point[i]
                elif attempt % 2:
                    x = box[i, 0] + width * ((1 + 2 * _OVERSHOOT) * draw - _OVERSHOOT)
                else:
                    x = point[i] + width * (draw - 0.5) * 0.36 * 0.56 ** (attempt // 2)
                x = min(max(x, box[i, 0]), box[i, 1])
                _copy(sums, trial)
                height = _add_source(tables, i, x, 1.0, output, trial)
                height = signs[k] * (height + _add_rest(tables, output, trial))
                if height > best:
                    best, point[i] = height, x
            _add_source(tables, i, point[i], 1.0, output, sums)
        scratch[2, k] = _add_rest(tables, output, sums)


def ascended(
    tables: Tables, box: Floats, points: Floats, outputs: Ints, signs: Floats, draws: Floats, trials: int = 6
) -> tuple[Floats, Floats]:
    """The points, each moved to raise its sign times its output; and for a relaxation, its quantity there.

    `draws` holds uniform random numbers, one for each point and each sweep over the inputs. A sweep tries so many
    `trials` for each input.
    """
    moved = np.array(points, dtype=float, order="C")
    scratch = np.empty((3, max(len(tables.constants), len(points))))
    _ascend(tables, np.array(box, order="C"), moved, outputs, signs, draws, trials, scratch)
    return moved, scratch[2, : len(points)]
