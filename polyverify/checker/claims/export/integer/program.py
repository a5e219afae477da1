"""The integer program for a model, and its value bit for bit (docs/certificates/integers.md)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.network.bases import BSpline
from polyverify.checker.network.edges import Term
from polyverify.checker.network.graph import Network, Sum
from polyverify.checker.network.strict_json import Rejected, as_written, integer, listed, real, require

WORD_BITS = 16
ONE = 1 << 16  # one piece in a position, and the number of values of an int16
WEIGHT_TOTAL = 49152  # of the four weights: 6 * 2**13, since a cubic B-spline has the denominator 6
ACTIVE = 4  # the coefficients that one piece reads
INPUT_DISTANCE = Fraction(1, 2) + Fraction(1, 1024)  # how far, in steps, an input may be from its integer
MOST_STREAM_SHIFT = 14  # 1 more than an edge's shift fills half of its byte in a stream
_MODULUS = 1 << 32


@dataclass(frozen=True)
class Grid:
    """A node's integer v, from 0 to `limit`, stands for zero + unit * v. An input's v is x + 32768.5."""

    zero: Fraction
    unit: Fraction
    limit: int

    def value(self, v: Fraction | int) -> Fraction:
        """The real that the integer v stands for."""
        return self.zero + self.unit * v

    @property
    def output_shift(self) -> int:
        """An output is (v >> shift) - 32768."""
        return max(0, self.limit.bit_length() - WORD_BITS)

    def scale_and_offset(self, is_input: bool) -> tuple[Fraction, Fraction]:
        """An int16 q of the interface stands for offset + scale * q: the middle of what is rounded to it."""
        size = 1 if is_input else 1 << self.output_shift
        middle = Fraction(1, 2) if is_input else Fraction(size - 1, 2)
        return self.unit * size, self.value(ONE // 2 * size + middle)


@dataclass(frozen=True, eq=False)
class SplineRows:
    """The edges of one term, which share their source's position and its weights.

    The position counts 65536 to a piece. It is v * `scale` for an input, and v >> `scale` for another node,
    rounded down. `rows` has each edge's coefficients for the pieces from `first` on, less their least, the
    edge's entry of `floors`. Only if `clamped` may the position lie outside these pieces, where the edges are 0.
    """

    source: int
    scale: int
    degree: int
    first: int
    clamped: bool
    targets: Ints
    steps: Sequence[float]
    rows: Ints
    floors: Ints

    @property
    def length(self) -> int:
        """The coefficients that each edge stores."""
        return int(self.rows.shape[1])

    @property
    def widths(self) -> list[int]:
        """The bits that each edge needs for one coefficient."""
        return [max(1, height.bit_length()) for height in self.rows.max(axis=1).tolist()]


@dataclass(frozen=True, eq=False)
class PackedFan:
    """Edge e adds (weights · fields[e]) >> shifts[e] to its target. Its row is stored `lowest_bits[e]` bits up."""

    spline: SplineRows
    lowest_bits: list[int]
    shifts: list[int]

    @property
    def fields(self) -> Ints:
        """What the code reads for each edge: shape (edges, length)."""
        return np.asarray(self.spline.rows << np.array(self.lowest_bits)[:, None])


def _places_in_columns(splines: Sequence[SplineRows]) -> list[list[int]]:
    """For each fan, the lowest bit of each row when rows fill columns of 16-bit words from the top.

    A column's last row takes the lowest bits, and is its longest.
    """
    places, free = [], WORD_BITS
    for spline, following in zip(splines, [*splines[1:], None], strict=False):
        widths, lowest_bits = spline.widths, []
        goes_on = following is not None and following.length >= spline.length
        next_widths = [*widths[1:], following.widths[0] if following and goes_on else WORD_BITS]
        for width, next_width in zip(widths, next_widths, strict=True):
            lowest_bits.append(free - width if width + next_width <= free else 0)
            free = lowest_bits[-1] or WORD_BITS
        places.append(lowest_bits)
    return places


def weights(t: Any, degree: int) -> list[Any]:
    """WEIGHT_TOTAL times the B-splines at t / 65536, nearly. They are not negative, and have that sum exactly."""
    rest = ONE - 1 - t
    falling = (rest * rest >> 16) * rest >> 19 if degree == 3 else 0 * t
    rising = (t * t >> 16) * t >> 19 if degree == 3 else 0 * t
    upper = ((3 * t + 3) >> 2) + falling - rising
    return [falling, WEIGHT_TOTAL - upper - falling, upper - rising, rising]


class IntegerProgram:
    """`fans` are in the model's order, so each node is whole before it is read. Sums are taken modulo 2**32.

    The coefficients lie in columns of words or, if `streamed`, in one stream of bits, which is smaller and slower.
    """

    def __init__(self, network: Network, box: Interval, grids: object, streamed: bool = False) -> None:
        self.inputs, self.outputs, self.streamed = network.inputs, network.outputs, streamed
        self.grids = [_read_grid(own) for own in listed(grids)]
        require(len(self.grids) == network.nodes, "the grids are miscounted")
        require(min(self.outputs) >= self.inputs, "an output is an input")
        written = as_written(box)
        self.accepted = [self._accepted(i, written.lo[i], written.hi[i]) for i in range(self.inputs)]
        self._starts: dict[int, Fraction] = {}
        splines = []
        for first, block in network.blocks.items():
            if not isinstance(block, Sum) or block.idle:
                raise Rejected("integer code has only sums of splines")
            for node, bias in enumerate(block.bias.tolist(), first):
                self._starts[node] = (Fraction(bias) - self.grids[node].zero) / self.grids[node].unit
            splines += [self._rows(term, first) for term in block.terms]
        require(all(max(own.widths) <= WORD_BITS for own in splines), "an edge needs more than 16 bits")
        places = [[0] * len(own.targets) for own in splines] if streamed else _places_in_columns(splines)
        self.fans = list(map(self._packed, splines, places))
        self.biases = [round(start) % _MODULUS for start in self._starts.values()]

    def _accepted(self, node: int, lo: float, hi: float) -> list[int]:
        """The least and the greatest integer that may stand for an input from lo to hi."""
        scale, offset = map(Fraction, self.interface(node))
        least = math.ceil((Fraction(lo) - offset) / scale - INPUT_DISTANCE)
        greatest = math.floor((Fraction(hi) - offset) / scale + INPUT_DISTANCE)
        require(-ONE // 2 <= least <= greatest < ONE // 2, "an input does not fit int16")
        return [least, greatest]

    def interface(self, node: int) -> tuple[float, float]:
        """The scale and the offset of an input or an output, as the claim states them."""
        scale, offset = self.grids[node].scale_and_offset(node < self.inputs)
        return float(scale), float(offset)

    def _rows(self, term: Term, first_node: int) -> SplineRows:
        """A term of the layer that starts at `first_node`, as rows of integers on its source's grid."""
        basis, grid = term.basis, self.grids[term.source]
        if not isinstance(basis, BSpline) or basis.degree not in (1, 3):
            raise Rejected("an edge of integer code is no linear or cubic B-spline")
        knots = list(map(Fraction, basis.knots))
        spacing = knots[1] - knots[0]
        start = (knots[0] - grid.zero) / spacing
        uniform = all(knot == knots[0] + place * spacing for place, knot in enumerate(knots))
        require(uniform and start.denominator == 1, "the knots are not on their node's grid")
        if term.source < self.inputs:
            pieces = ONE * grid.unit / spacing
            require(pieces.denominator == 1 and pieces < ONE // 2, "the pieces do not tile an input's range")
            scale = reached = int(pieces)
        else:
            scale = _exponent(spacing / (ONE * grid.unit), 0, 15)
            reached = (grid.limit >> scale) // ONE + 1
        first, end = max(0, int(start)), min(reached, int(start) + len(knots) - 1)
        require(first < end, "a spline lies outside its node's range")
        # A piece reads the splines that are not 0 on it; for degree 1 these are the middle two of four.
        places = np.arange(first, end + ACTIVE - 1) - int(start) - (basis.degree + 3) // 2
        whole = (term.coefficients == np.rint(term.coefficients)) & (np.abs(term.coefficients) < ONE)
        require(whole.all() and len(term.factors) <= 1, "an edge is not integers times one step")
        stored = (places >= 0) & (places < basis.size)
        rows = np.where(stored, term.coefficients[:, np.where(stored, places, 0)], 0).astype(np.int64)
        floors = rows.min(axis=1)
        targets, steps = term.targets + first_node, term.factors.prod(axis=0).tolist()
        clamped = end - first < reached
        return SplineRows(
            term.source, scale, basis.degree, first, clamped, targets, steps, rows - floors[:, None], floors
        )

    def _packed(self, spline: SplineRows, lowest_bits: list[int]) -> PackedFan:
        """Find each edge's shift, and move its least coefficient to its target's bias."""
        shifts = []
        edges = spline.targets.tolist(), spline.steps, spline.floors.tolist(), lowest_bits
        for target, step, floor, lowest_bit in zip(*edges, strict=True):
            units = Fraction(step) / self.grids[target].unit
            most = MOST_STREAM_SHIFT if self.streamed else 31
            shifts.append(_exponent((WEIGHT_TOTAL << lowest_bit) / units, 0, most))
            self._starts[target] += floor * units + Fraction(1, 2)  # half a unit for what the shift drops
        return PackedFan(spline, lowest_bits, shifts)

    def __call__(self, x: Ints) -> Ints:
        """The outputs (n, outputs) for accepted inputs (n, inputs)."""
        nodes = np.vstack([x.T, np.tile(np.array(self.biases)[:, None], len(x))]).astype(np.int64)
        for fan in self.fans:
            spline, fields = fan.spline, fan.fields
            v, is_input = nodes[spline.source], spline.source < self.inputs
            position = (2 * v + ONE + 1) * spline.scale >> 1 if is_input else v >> spline.scale
            last = (spline.length - ACTIVE + 1) * ONE - 1
            piece, t = np.divmod(np.clip(position - spline.first * ONE, 0, last), ONE)
            total = sum(weight * fields[:, piece + k] for k, weight in enumerate(weights(t, spline.degree)))
            nodes[spline.targets] += total >> np.array(fan.shifts)[:, None]
            nodes[spline.targets] %= _MODULUS
        return np.column_stack([(nodes[j] >> self.grids[j].output_shift) - ONE // 2 for j in self.outputs])


def _read_grid(content: Any) -> Grid:
    """A node's [zero, unit, limit] from a certificate."""
    zero, unit, limit = content
    require(real(unit) > 0, "a grid has no step")
    return Grid(Fraction(real(zero)), Fraction(unit), integer(limit, 0, _MODULUS - 1))


def _exponent(ratio: Fraction, least: int, most: int) -> int:
    """The shift that stands for a ratio."""
    exponent = ratio.numerator.bit_length() - 1
    require(ratio == 2**exponent and least <= exponent <= most, "a scale is no shift of 32 bits")
    return exponent
