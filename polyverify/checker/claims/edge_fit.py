"""Single edges: their knots, and both bounds on their distance from polynomials (proofs/alternation.md)."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.network.bases import MAX_DEGREE, Pieces
from polyverify.checker.network.edges import ONE, ZERO, Term
from polyverify.checker.network.graph import Network, Sum
from polyverify.checker.network.strict_json import as_written, require

_LARGEST = Fraction(sys.float_info.max)
_Position = TypeVar("_Position", float, Fraction | float)


def breaks_of(term: Term) -> list[Fraction | float]:
    """Where, exactly, the term changes its piece, on the axis of its source."""
    if term.a == 1 and term.b == 0:
        return list(term.basis.breaks)
    return [(Fraction(u) - term.b) / term.a for u in term.basis.breaks if term.a]


@dataclass(frozen=True, eq=False)
class ExactEdges:
    """The edges from one node into one layer, whose nodes start at `first`."""

    first: int
    source: int
    terms: Sequence[Term]

    @cached_property
    def by_target(self) -> dict[int, tuple[int, ...]]:
        """The places in `terms` of each edge's terms, by ascending target."""
        found: dict[int, tuple[int, ...]] = {}
        for place, term in enumerate(self.terms):
            for target in term.targets.tolist():
                found[target] = (*found.get(target, ()), place)
        return dict(sorted(found.items()))

    def knots(self, lo: float = -np.inf, hi: float = np.inf) -> dict[int, tuple[float, ...]]:
        """Each edge's distinct knots strictly between lo and hi. A kink counts as the float nearest to it."""
        return self._between([{float(p) for p in breaks_of(term) if _fits(p)} for term in self.terms], lo, hi)

    def piece_counts(self, lo: float, hi: float) -> list[int]:
        """Each edge's pieces from lo to hi. Exact, since distinct breaks can round to one float."""
        own = [set(breaks_of(term)) for term in self.terms]
        return [len(breaks) + 1 for breaks in self._between(own, lo, hi).values()]

    def _between(self, own: list[set[_Position]], lo: float, hi: float) -> dict[int, tuple[_Position, ...]]:
        """For each edge, the positions of all its terms that lie strictly between lo and hi, in order."""
        shared = {
            places: tuple(sorted({p for place in places for p in own[place] if lo < p < hi}))
            for places in set(self.by_target.values())
        }
        return {target: shared[places] for target, places in self.by_target.items()}

    def only(self, targets: Sequence[int] | Ints) -> list[Term]:
        """The terms, cut down to their edges into these targets."""
        wanted = set(map(int, targets))
        rows = ([target in wanted for target in term.targets.tolist()] for term in self.terms)
        pairs = zip(self.terms, rows, strict=True)
        return [term if all(own) else term.select(np.array(own)) for term, own in pairs if any(own)]

    def values(self, targets: Ints, points: Floats) -> Interval:
        """Enclose the edge into `targets[n]` at the points of row n."""
        distinct, places = np.unique(points, return_inverse=True)
        places, total = places.reshape(points.shape), Interval(np.zeros(points.shape))
        for term in self.only(targets):
            own = targets[:, None] == term.targets
            share = term.values(Interval(distinct))[places, own.argmax(axis=1)[:, None]]
            total = total + share.where(own.any(axis=1)[:, None], 0.0)
        return total

    def least_errors(self, targets: Ints, points: Floats) -> Floats:
        """For rows of d + 2 increasing points: by how much every polynomial of degree d misses that row's edge.

        The weights w of the divided difference annihilate such polynomials, so the error is at least |w·f| / |w|₁.
        """
        require(np.diff(points) > 0, "alternation points do not increase")
        weights, places = Interval(np.ones(points.shape)), np.arange(points.shape[1])
        for place in places:  # a row's common factor only keeps the weights near 1
            gaps = (Interval(points) - points[:, place, None]) / (points[:, -1:] - points[:, :1])
            weights = weights / gaps.where(places != place, 1.0)
        return (abs((weights * self.values(targets, points)).sum(1)) / abs(weights).sum(1)).lo


def _fits(position: Fraction | float) -> bool:
    """Whether a position can be rounded to a float without overflow."""
    return isinstance(position, float) or abs(position) <= _LARGEST


def edges_of(network: Network) -> dict[tuple[int, int], ExactEdges]:
    """By (first node of the layer, source), in ascending order."""
    fans: dict[tuple[int, int], list[Term]] = {}
    for first, block in network.blocks.items():
        for term in block.terms if isinstance(block, Sum) else ():
            fans.setdefault((first, term.source), []).append(term)
    return {key: ExactEdges(*key, fans[key]) for key in sorted(fans)}


def polynomial_term(targets: Sequence[int], knots: Sequence[float], origin: float, rows: Floats) -> Term:
    """A term in the basis `pieces`, from coefficients of shape (targets, pieces, degree + 1)."""
    count, pieces, size = rows.shape
    require(pieces == len(knots) + 1 and 1 <= size <= MAX_DEGREE + 1, "a polynomial has the wrong shape")
    basis, scales = Pieces(size - 1, tuple(knots), origin), np.ones((1, count))
    return Term(0, np.array(targets), basis, rows.reshape(count, -1), scales[:0], scales[0], ONE, ZERO)


def deviations(
    old: Sequence[Term], new: Sequence[Term], targets: Ints, ends: Sequence[float], resolution: int
) -> Floats:
    """For each of the sorted targets, an upper bound on |new - old| from ends[0] to ends[1], or NaN."""
    terms = [*new, *(replace(term, divisors=-term.divisors) for term in old)]
    partition = Partition(ends, terms, resolution)
    cells = EdgeTable(partition, terms, targets).values
    return np.asarray(cells.range(1).magnitude.max(axis=1))


def ends_as_written(lo: float, hi: float) -> tuple[Fraction, Fraction]:
    """The hull of two floats and their shortest decimals. Exact, so that it reaches no knot at the next float."""
    return min(Fraction(lo), Fraction(repr(float(lo)))), max(Fraction(hi), Fraction(repr(float(hi))))


def deviations_as_written(
    old: Sequence[Term], new: Sequence[Term], targets: Ints, ends: Sequence[float], resolution: int
) -> Floats:
    """As `deviations`, and also on the slivers between each end and its shortest decimal."""
    first, last = ends_as_written(*ends)
    errors = deviations(old, new, targets, ends, resolution)
    slivers: list[tuple[Any, Any]] = [(first, ends[0]), (ends[1], last)]
    for sliver in slivers:
        if sliver[0] < sliver[1]:
            errors = np.maximum(errors, deviations(old, new, targets, sliver, 1))
    return errors


def surely_inside(x: Interval) -> Interval:
    """The floats that lie in x whether its ends are read as floats or as their shortest decimals."""
    return Interval(as_written(Interval(x.lo)).hi, as_written(Interval(x.hi)).lo)
