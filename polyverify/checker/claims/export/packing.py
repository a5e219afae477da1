"""A program's sums as a stream of bits and a list of floats, which `c_packed` reads in order (proofs/code.md)."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from polyverify.checker.claims.export.program import Table, Tables
from polyverify.checker.claims.export.splines import ComputedKnots, SplineTable
from polyverify.checker.network.strict_json import require

# The C text has these constants as numbers.
MOST_BITS = (
    25  # four bytes hold so many from any bit on, and a float holds every signed integer of this width
)
_LEAST_EXPONENT, _MOST_EXPONENT = -46, 15  # of a block's step
_WIDTH_BITS, _SHIFT_BITS, _FORM_BITS = 5, 5, 5
_SHIFTS = 31  # a step is one of two constants times 2^shift, and a long need not hold 2^31

# The bits of a table's form. With FIRST_IS_ZERO, the first coefficient of each piece or spline is not stored.
SPLINE, _FIRST_IS_ZERO = 1, 2
_CENTRED, _SCALED, _BROKEN = 4, 8, 16  # of polynomials
_CLAMPED, _EVEN, _NEW_GRID = 4, 8, 16  # of splines

# Fields that are as wide as their largest value in the whole program needs.
COUNTS = ("start", "nodes", "tables", "source", "degree", "pieces", "edges", "target")

Field = tuple[str | int, int]  # one of COUNTS or a number of bits, and the value


def _fixed_point(numbers: Sequence[float]) -> tuple[int, int, list[int]] | None:
    """The width, the exponent e and the integers m with number = m * 2^e, or None if a block cannot hold them."""
    exact = list(map(Fraction, numbers))
    # n & -n is the lowest bit of n, and a denominator is a power of two.
    lowest = ((x.numerator & -x.numerator).bit_length() - x.denominator.bit_length() for x in exact if x)
    exponent = min([_MOST_EXPONENT, *lowest])
    integers = [int(x / Fraction(2) ** exponent) for x in exact]
    width = 1 + max(max(integers), ~min(integers)).bit_length()
    return (width, exponent, integers) if width <= MOST_BITS and exponent >= _LEAST_EXPONENT else None


class PackedSum:
    """The `fields` and the `floats` of one sum, and the `forms` of its tables.

    `sources` has the number that stands for each source's step.
    """

    def __init__(self, layer: Tables, sources: Mapping[int, int]) -> None:
        self.fields: list[Field] = [("nodes", len(layer.bias)), ("tables", len(layer.tables))]
        self.floats: list[float] = []
        self.forms: set[int] = set()
        self._grid = (0.0, 1.0)  # the origin and the spacing that the reader holds
        self._block(layer.bias)
        for table in layer.tables:
            self.fields += [("source", sources[table.source]), ("edges", len(table.targets))]
            edges = self._polynomials(table) if isinstance(table, Table) else self._splines(table)
            for target, coefficients in zip(table.targets.tolist(), edges, strict=True):
                self.fields.append(("target", target))
                self._block(coefficients)

    def _block(self, values: ArrayLike) -> None:
        """Append at least one number: as integers with a common step if that is exact, or else as floats."""
        numbers = np.ravel(values).tolist()
        if packed := _fixed_point(numbers):
            width, exponent, integers = packed
            constant, shift = divmod(exponent - _LEAST_EXPONENT, _SHIFTS)
            self.fields += [(_WIDTH_BITS, width), (_SHIFT_BITS, shift), (1, constant)]
            self.fields += [(width, integer + (1 << (width - 1))) for integer in integers]
        else:
            self.fields += [(_WIDTH_BITS, 0), (_SHIFT_BITS, 0), (1, 0)]
            self.floats += numbers

    def _shape(self, form: int, degree: int) -> None:
        """Append a table's form and degree."""
        self.forms.add(form)
        self.fields += [(_FORM_BITS, form), ("degree", degree)]

    def _polynomials(self, table: Table) -> list[ArrayLike]:
        """Append what the edges of a table of polynomials share, and give the coefficients of each edge."""
        pieces, powers, _ = table.coefficients.shape
        skipped = powers > 1 and not table.coefficients[:, 0].any()
        centred = bool(table.centres.any())
        form = _FIRST_IS_ZERO * skipped + _CENTRED * centred + _SCALED * table.scaled
        self._shape(form + _BROKEN * (pieces > 1), powers - 1)
        if pieces > 1:
            self.fields.append(("pieces", pieces))
            self._block(table.breaks)
        if centred:
            self._block(table.centres)
        if table.scaled:
            self._block(table.scales)
        return list(table.coefficients[:, int(skipped) :].transpose(2, 0, 1))

    def _splines(self, table: SplineTable) -> list[ArrayLike]:
        """Append what the edges of a table of splines share, and give the coefficients of each edge."""
        skipped = table.clamped and not table.coefficients[0].any()
        grid = table.grid or ComputedKnots(0.0, 1.0, table.knots)
        is_new = (grid.origin, grid.spacing) != self._grid
        form = SPLINE + _FIRST_IS_ZERO * skipped + _CLAMPED * table.clamped
        self._shape(form + _EVEN * (grid.positions is None) + _NEW_GRID * is_new, table.degree)
        self.fields.append(("pieces", len(table.knots) - 1))
        if is_new:
            self._grid = grid.origin, grid.spacing
            self._block(self._grid)
        if grid.positions is not None:
            self._block(grid.positions)
        return list(table.coefficients[int(skipped) :].T)


class Stream:
    """Sums one after another, of which equal ones are stored once.

    `starts` has the first bit of each sum in `data`, and `widths` the bits of each of COUNTS. A sum's first field
    is its place among the `floats`.
    """

    def __init__(self, sums: Sequence[PackedSum]) -> None:
        contents = [(tuple(one.fields), tuple(one.floats)) for one in sums]
        self.floats: list[float] = []
        distinct = {}
        for fields, floats in dict.fromkeys(contents):
            distinct[fields, floats] = [("start", len(self.floats)), *fields]
            self.floats += floats
        self.widths = dict.fromkeys(COUNTS, 0)
        for kind, value in (field for fields in distinct.values() for field in fields):
            if isinstance(kind, str):
                self.widths[kind] = max(self.widths[kind], value.bit_length())
        bits = bytearray()
        starts = {}
        for content, listed in distinct.items():
            starts[content] = len(bits)
            for kind, value in listed:
                width = self.widths[kind] if isinstance(kind, str) else kind
                bits.extend(value >> bit & 1 for bit in range(width))
        require(max(self.widths.values()) <= MOST_BITS and len(bits) < 1 << 31, "the program is too large")
        self.starts = [starts[content] for content in contents]
        # The reader loads four bytes, even for a field of no bits at the very end.
        packed = np.packbits(np.frombuffer(bits, np.uint8), bitorder="little").tobytes()
        self.data = packed.ljust(len(bits) // 8 + 4, b"\0")
