"""Taylor series of edges about the centres of cells, with Lagrange's remainder (proofs/cells.md)."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.ball import Addend, Ball
from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, bracket
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.network.bases import Radial
from polyverify.checker.network.edges import Term, mapped
from polyverify.checker.network.strict_json import require

ORDERS = 5  # a cubic and its remainder
MAX_CELL_EDGES = 20_000_000
_MAX_CELL_GAUSSIANS = 1 << 23


@dataclass(frozen=True)
class BasisSeries:
    """A term's basis on each cell: its piece, and the w functions that are `active` there, shape (cells, w).

    `coefficients` (orders, cells, w) are those of `EdgeSeries`. On a *rough* cell the first is a function's
    plain range, the others are 0, and `rough_slopes` bounds the size of its derivative.
    """

    piece: Ints
    active: Ints
    coefficients: Interval
    rough_slopes: Floats


Expansions = Mapping[tuple[Partition, Hashable], BasisSeries]  # by the cells and `Term.functions`


def expand_bases(wanted: Iterable[tuple[Partition, Term]]) -> Expansions:
    """Expand terms on partitions. A family of bases takes one pass, on the cells of all the nodes that use it."""
    uses: dict[Hashable, dict[tuple[Partition, Hashable], Term]] = {}
    for cells, term in wanted:
        gaussians = term.basis.size if isinstance(term.basis, Radial) else 0
        require(len(cells.lo) * gaussians <= _MAX_CELL_GAUSSIANS, "a node's table is too large")
        uses.setdefault(term.basis.family, {})[cells, term.functions] = term
    expansions: dict[tuple[Partition, Hashable], BasisSeries] = {}
    for terms in uses.values():
        series = _expand([(cells, term) for (cells, _), term in terms.items()])
        expansions.update(zip(terms, series, strict=True))
    return expansions


def _expand(uses: Sequence[tuple[Partition, Term]]) -> Iterable[BasisSeries]:
    """Expand in the basis's own argument u = a·x + b; then each use takes its part, by the chain rule."""
    pieces = [cells.pieces(term) for cells, term in uses]
    members = [(term.basis, piece) for (_, term), piece in zip(uses, pieces, strict=True)]
    basis = members[0][0]
    degree = basis.polynomial_degree
    centres = Interval.concatenate(mapped(Interval(cells.centre), term.a, term.b) for cells, term in uses)
    active, series = basis.expand_family(members, centres, 3 if degree is None else min(3, degree))
    slopes = np.zeros(active.shape)
    if degree is None or degree > 3:
        whole = basis.expand_family(members, Interval.concatenate(_arguments(*use) for use in uses), 4)[1]
        series = Interval.concatenate([series, whole[4:]])  # Lagrange's remainder
        # Near a singularity, or where the function is steep, its plain range is the better model.
        radius = np.concatenate([bracket(abs(term.a))[1] * cells.radius for cells, term in uses])
        remainder = np.square(np.square(radius[:, None])) * whole[4].magnitude
        smooth = (remainder <= whole[0].hi - whole[0].lo) & np.isfinite(series.magnitude).all(axis=0)
        in_range = [abs(term.a) < 2**255 for _, term in uses]  # or else a⁴ overflows
        smooth &= np.repeat(in_range, list(map(len, pieces)))[:, None]
        if degree is None and not smooth.all():
            series = series.where(smooth, Interval.stack([whole[0], *[Interval(0.0)] * 4]))
            slopes = np.where(smooth, 0, whole[1].or_entire().magnitude)
    start = 0
    for (_, term), own_piece in zip(uses, pieces, strict=True):
        own = slice(start, start := start + len(own_piece))
        coefficients, rough_slopes = series[:, own], slopes[own]
        if term.a != 1:
            powers = Interval.stack(Interval.exact(term.a**k) for k in range(len(series.lo)))
            coefficients = coefficients * powers[:, None, None]
            if rough_slopes.any():
                rough_slopes = (Interval(-rough_slopes, rough_slopes) * powers[1]).magnitude
        yield BasisSeries(own_piece, active[own], coefficients, rough_slopes)


def _arguments(cells: Partition, term: Term) -> Interval:
    """a·x + b on each cell. Rounding does not take it past its exact values at the ends of the domain."""
    if term.a == 1 and term.b == 0:
        return Interval(cells.lo, cells.hi)
    first, last = (Interval.exact(term.a * Fraction(end) + term.b) for end in cells.domain)
    return mapped(Interval(cells.lo, cells.hi), term.a, term.b).narrowed(first.hull(last))


class EdgeSeries:
    """For each edge f and cell, with t = x - centre: f(x) is in the sum of coefficients[k]·tᵏ.

    f'(x) is in that sum's derivative plus any `rough_slopes`. Only where `jumps` is set may f jump on entering a
    cell. Unless `kinks` is set, f' does not jump either, and f'' is in the sum's second derivative.
    All arrays end in the axes (edges, cells). An edge is the sum of the terms with one of the sorted `targets`.
    """

    def __init__(self, cells: Partition, terms: Sequence[Term], targets: Ints, bases: Expansions) -> None:
        shape = len(targets), len(cells.lo)
        require(shape[0] * shape[1] <= MAX_CELL_EDGES, "a node's table is too large")
        self.jumps: Bools = np.zeros(shape, dtype=bool)
        self.kinks: Bools = np.zeros(shape, dtype=bool)
        addends, rough = [], []
        for term in terms:
            basis = bases[cells, term.functions]
            rows = (
                slice(None) if np.array_equal(term.targets, targets) else targets.searchsorted(term.targets)
            )
            edges = term.weigh(basis.active, basis.coefficients)
            addends.append(Addend(edges, place=(slice(len(edges.radius)), rows)))
            if basis.rough_slopes.any():
                slopes = term.weigh(basis.active, Interval(-basis.rough_slopes, basis.rough_slopes))
                rough.append(Addend(slopes, place=(rows,)))
                self.kinks[rows] |= basis.rough_slopes.any(axis=1)
            if term.basis.may_kink:
                self.kinks[rows, 1:] |= basis.piece[1:] != basis.piece[:-1]
            if term.basis.may_jump:
                self.jumps[rows, 1:] |= basis.piece[1:] != basis.piece[:-1]
        self.coefficients = Ball.sum(addends, shape=(ORDERS, *shape))
        self.rough_slopes = Ball.sum(rough, shape=shape) if rough else None
