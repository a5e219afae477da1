"""How far an integer program is from its model, and that each node stays in range (proofs/integers.md)."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval, bracket
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.claims.export.integer.program import INPUT_DISTANCE, ONE, IntegerProgram, PackedFan
from polyverify.checker.network.edges import Term
from polyverify.checker.network.graph import Network, Sum
from polyverify.checker.network.strict_json import require

# In units of a weight: the errors of the line and of the two cubes in `weights`, the position's rounding included.
LINE_ERROR = 0.75
CUBE_ERROR = 1.5
MOST_GRID_VALUES = 1 << 22  # boxes times nodes times outputs
_CELLS_PER_PIECE = 4


@dataclass(frozen=True)
class Deviation:
    """`total` bounds each output's distance from the model's. `by_input` is the part from rounding each input."""

    total: Floats
    by_input: Floats


def deviation(program: IntegerProgram, network: Network, parts: int = 1) -> Deviation:
    """Bound the code's distance from its model, and reject it unless every node stays in its integer's range.

    With `parts` above 1, each input's range is also cut into as many, which helps deep networks.
    """
    units = np.array([float(grid.unit) for grid in program.grids])
    noises = [(fan.spline.targets, _fan_noise(fan, units)) for fan in program.fans]
    # How far each node is moved: an input by its rounding, and any other by that of its bias and its edges.
    moves = units / 2
    moves[: program.inputs] = [_input_move(program, node) for node in range(program.inputs)]
    all_moves = moves.copy()
    for targets, noise in noises:
        all_moves[targets] += noise.max(axis=1)
    all_moves = rounded_up(all_moves, len(noises))
    node_ranges = _NodeRanges(program, network, all_moves)

    gains = node_ranges.gains()
    total = moves @ gains
    for targets, noise in noises:
        total += (noise.T @ gains[targets]).max(axis=0)
    if parts > 1:
        by_box = np.einsum("n,nob->ob", all_moves, node_ranges.derivatives(parts).magnitude)
        total = np.fmin(total, by_box.max(axis=1))
    total += [_output_error(program, node) for node in program.outputs]
    by_input = (moves[:, None] * gains)[: program.inputs]
    return Deviation(rounded_up(total, network.nodes + len(noises)), by_input)


def _fan_noise(fan: PackedFan, units: Floats) -> Floats:
    """How far each edge, as computed, is from the model's at the same node value: shape (edges, pieces)."""
    error = LINE_ERROR * np.abs(np.diff(fan.fields))[:, 1:-1]
    if fan.spline.degree == 3:
        # Both cubes are rounded down, so bends of opposite signs cannot add up.
        bends = np.diff(fan.fields, 2)
        left, right = bends[:, :-1], bends[:, 1:]
        error += CUBE_ERROR * np.abs([left, right, left + right]).max(axis=0)
    shifts = np.array(fan.shifts)[:, None]
    return rounded_up((np.ldexp(error, -shifts) + 0.5) * units[fan.spline.targets, None])


class _NodeRanges:
    """The values that each node may take when it is moved by up to its entry of `moves`, and its edges on them."""

    def __init__(self, program: IntegerProgram, network: Network, moves: Floats) -> None:
        self._program, self._moves = program, moves
        self._starts = Interval(-moves, moves.copy())
        terms: dict[int, list[Term]] = {}
        for node in range(program.inputs):
            self._starts[node] += _accepted_reals(program, node)
        for first, block in network.blocks.items():
            assert isinstance(block, Sum)
            self._starts[first : first + len(block.bias)] += block.bias
            for term in block.terms:
                terms.setdefault(term.source, []).append(replace(term, targets=term.targets + first))
        self._ranges = Interval(self._starts.lo.copy(), self._starts.hi.copy())
        self._tables: dict[int, EdgeTable] = {}
        for node, grid in enumerate(program.grids):
            lo, hi = float(self._ranges.lo[node]), float(self._ranges.hi[node])
            inside = node < program.inputs or grid.zero <= lo <= hi <= grid.value(grid.limit)
            require(inside, "a node may leave the range of its integer")
            if own := terms.get(node):
                cells = _CELLS_PER_PIECE * max(term.basis.size for term in own)
                table = self._tables[node] = EdgeTable(Partition((lo, hi), own, cells), own)
                self._ranges[table.targets] += table.range(self._ranges[node][None])[:, 0]

    def _unit_outputs(self) -> Floats:
        """The derivative of each output by each node before any edge counts: 1 where the node is that output."""
        outputs = self._program.outputs
        return np.equal.outer(np.arange(len(self._moves)), outputs).astype(np.float64)

    def gains(self) -> Floats:
        """For each node, how much a change of it can be magnified in each output: shape (nodes, outputs)."""
        gains = self._unit_outputs()
        for node, table in reversed(self._tables.items()):
            by_cell = table.derivatives.range(1).magnitude.T @ gains[table.targets]
            gains[node] = rounded_up(gains[node] + by_cell.max(axis=0), len(table.targets))
        return gains

    def derivatives(self, parts: int) -> Interval:
        """Enclose each output's derivative by each node, on a grid over the inputs: shape (nodes, outputs, boxes)."""
        inputs = self._program.inputs
        values = parts**inputs * len(self._moves) * len(self._program.outputs)
        require(values <= MOST_GRID_VALUES, "too many parts")
        places = np.indices((parts,) * inputs).reshape(inputs, -1)
        starts = np.array([self._starts.lo, self._starts.hi])
        ranges = Interval(*np.tile(starts[..., None], places.shape[1]))
        for node, place in enumerate(places):
            cuts = np.sort(np.linspace(self._ranges.lo[node], self._ranges.hi[node], parts + 1))
            move = self._moves[node]
            ranges[node] = Interval(cuts[place], cuts[place + 1]) + Interval(-move, move)
        for node, table in self._tables.items():
            ranges[node] = ranges[node].narrowed(self._ranges[node])
            ranges[table.targets] += table.range(ranges[node])
        derivatives = Interval(*np.tile(self._unit_outputs()[..., None], (2, 1, 1, places.shape[1])))
        for node, table in reversed(self._tables.items()):
            slopes = table.derivative_range(ranges[node])[:, None]
            derivatives[node] += (slopes * derivatives[table.targets]).sum()
        return derivatives


def _interface_error(program: IntegerProgram, node: int) -> Fraction:
    """How far the stated scale and offset, which are doubles, move the real that an int16 stands for."""
    scale, offset = program.grids[node].scale_and_offset(node < program.inputs)
    stated_scale, stated_offset = map(Fraction, program.interface(node))
    return abs(scale - stated_scale) * ONE + abs(offset - stated_offset)


def _input_move(program: IntegerProgram, node: int) -> float:
    """How far a real input may be from the value that the code computes with."""
    return bracket(INPUT_DISTANCE * Fraction(program.interface(node)[0]) + _interface_error(program, node))[1]


def _accepted_reals(program: IntegerProgram, node: int) -> Interval:
    """What an input's accepted integers stand for."""
    scale, offset = program.grids[node].scale_and_offset(is_input=True)
    least, greatest = (Interval.exact(offset + scale * end) for end in program.accepted[node])
    return least.hull(greatest)


def _output_error(program: IntegerProgram, node: int) -> float:
    """How far the real that an output stands for may be from its node's value."""
    grid = program.grids[node]
    return bracket(grid.unit * ((1 << grid.output_shift) - 1) / 2 + _interface_error(program, node))[1]
