"""How far an integer program is from its model, and that each node stays in range (proofs/integers.md)."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints, bracket
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.claims.export.integer.program import INPUT_REACH, ONE, IntegerProgram, PackedFan
from polyverify.checker.network.edges import Term
from polyverify.checker.network.graph import Network, Sum
from polyverify.checker.network.strict_json import require

# In units of a weight: the errors of the line and of the two cubes in `weights`, the position's rounding included.
LINE_ERROR = 0.75
CUBE_ERROR = 1.5
_CELLS_PER_PIECE = 4


@dataclass(frozen=True)
class Deviation:
    """`total` bounds each output's distance from the model's. `by_input` is the part from rounding each input."""

    total: Floats
    by_input: Floats


def deviation(program: IntegerProgram, network: Network) -> Deviation:
    units = np.array([float(grid.unit) for grid in program.grids])
    noises = [(fan.spline.targets, _fan_noise(fan, program.fields(fan), units)) for fan in program.fans]
    node_noise = units / 2  # the bias is rounded
    for targets, noise in noises:
        node_noise[targets] += noise.max(axis=1)
    gains = _gains(program, _slopes(program, network, rounded_up(node_noise, len(noises))))

    moves = np.array([_input_move(program, node) for node in range(program.inputs)])
    by_input = moves[:, None] * gains[: program.inputs]
    total = by_input.sum(axis=0) + (units / 2)[program.inputs :] @ gains[program.inputs :]
    for targets, noise in noises:
        total += (noise.T @ gains[targets]).max(axis=0)
    total += [_output_error(program, node) for node in program.outputs]
    return Deviation(rounded_up(total, 2 * network.nodes + len(noises)), by_input)


def _fan_noise(fan: PackedFan, fields: Ints, units: Floats) -> Floats:
    """How far each edge, as computed, is from the model's at the same node value: shape (edges, pieces)."""
    error = LINE_ERROR * np.abs(np.diff(fields))[:, 1:-1]
    if fan.spline.degree == 3:
        bends = np.abs(np.diff(fields, 2))
        error += CUBE_ERROR * (bends[:, :-1] + bends[:, 1:])
    shifts = np.array(fan.shifts)[:, None]
    return rounded_up((np.ldexp(error, -shifts) + 0.5) * units[fan.spline.targets, None])


def _slopes(program: IntegerProgram, network: Network, noise: Floats) -> dict[int, tuple[Ints, Floats]]:
    """For each source: its targets, and the steepest slope to each on each cell of all that the source may reach."""
    terms: dict[int, list[Term]] = {}
    ranges = Interval(np.zeros(network.nodes), np.zeros(network.nodes))
    for first, block in network.blocks.items():
        assert isinstance(block, Sum)
        nodes = slice(first, first + len(block.bias))
        ranges[nodes] = Interval(-noise[nodes], noise[nodes]) + block.bias
        for term in block.terms:
            terms.setdefault(term.source, []).append(replace(term, targets=term.targets + first))
    slopes = {}
    for node, grid in enumerate(program.grids):
        if node < program.inputs:
            reach = _input_reach(program, node)
        else:
            reach = ranges[node]
            inside = grid.zero <= float(reach.lo) <= float(reach.hi) <= grid.value(grid.limit)
            require(inside, "a node may leave the range of its integer")
        if own := terms.get(node):
            cells = _CELLS_PER_PIECE * max(term.basis.size for term in own)
            table = EdgeTable(Partition((float(reach.lo), float(reach.hi)), own, cells), own)
            ranges[table.targets] += table.range(reach[None])[:, 0]
            slopes[node] = table.targets, table.derivatives.range().magnitude
    return slopes


def _gains(program: IntegerProgram, slopes: dict[int, tuple[Ints, Floats]]) -> Floats:
    """For each node, how much a change of it can be magnified in each output: shape (nodes, outputs)."""
    gains = np.zeros((len(program.grids), len(program.outputs)))
    gains[program.outputs, np.arange(len(program.outputs))] = 1
    for node, (targets, steepest) in reversed(slopes.items()):
        gains[node] = rounded_up(gains[node] + (steepest.T @ gains[targets]).max(axis=0), len(targets))
    return gains


def _interface_error(program: IntegerProgram, node: int) -> Fraction:
    """How far the stated scale and offset, which are doubles, move the real that an int16 stands for."""
    scale, offset = program.grids[node].scale_and_offset(node < program.inputs)
    stated_scale, stated_offset = map(Fraction, program.interface(node))
    return abs(scale - stated_scale) * ONE + abs(offset - stated_offset)


def _input_move(program: IntegerProgram, node: int) -> float:
    return bracket(INPUT_REACH * Fraction(program.interface(node)[0]) + _interface_error(program, node))[1]


def _input_reach(program: IntegerProgram, node: int) -> Interval:
    """What the accepted integers stand for, and every real input that may be rounded to one of them."""
    scale, offset = program.grids[node].scale_and_offset(is_input=True)
    least, greatest = (Interval.exact(offset + scale * end) for end in program.accepted[node])
    move = _input_move(program, node)
    return least.hull(greatest) + Interval(-move, move)


def _output_error(program: IntegerProgram, node: int) -> float:
    grid = program.grids[node]
    return bracket(grid.unit * ((1 << grid.output_shift) - 1) / 2 + _interface_error(program, node))[1]
