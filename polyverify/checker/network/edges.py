"""Terms: a basis, with a row of weights for each edge that shares it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.ball import Addend, Ball
from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints
from polyverify.checker.network.bases import Basis, BSpline, Function, read_basis
from polyverify.checker.network.strict_json import Json, indices, integer, reals, require

ONE, ZERO = Fraction(1), Fraction(0)
_NARROW = 2.0**-40  # tuned: an interval below this relative radius is not worth a second look


def mapped(x: Interval, a: Fraction, b: Fraction) -> Interval:
    """a*x + b, with no rounding where there is nothing to do."""
    scaled = x if a == 1 else x * Interval.exact(a)
    return scaled + Interval.exact(b) if b else scaled


@dataclass(frozen=True, eq=False)
class Term:
    """Edge e adds prod(factors[:, e]) / divisors[e] * coefficients[e] · basis(a*x + b) to `targets[e]`."""

    source: int
    targets: Ints
    basis: Basis
    coefficients: Floats
    factors: Floats
    divisors: Floats
    a: Fraction
    b: Fraction

    @property
    def functions(self) -> Hashable:
        """Terms with equal `functions` combine the same functions of their source."""
        return self.basis, self.a.as_integer_ratio(), self.b.as_integer_ratio()

    def select(self, rows: Bools) -> "Term":
        """The term with only some of its edges."""
        return replace(
            self,
            targets=self.targets[rows],
            coefficients=self.coefficients[rows],
            factors=self.factors[:, rows],
            divisors=self.divisors[rows],
        )

    def vanishes(self) -> Bools:
        """The edges that are 0 at every real."""
        if isinstance(self.basis, Function) and self.basis.name not in ("silu", "x"):
            return np.zeros(len(self.targets), dtype=bool)  # it may be undefined, even with weight 0
        collapsed = isinstance(self.basis, BSpline) and self.basis.knots[0] == self.basis.knots[-1]
        return np.asarray(~self.coefficients.any(axis=1) | ~self.factors.all(axis=0) | collapsed)

    def identities(self) -> list[Hashable]:
        """Edges with equal identities add the same function of their source to the same target."""
        shared = self.functions
        rows = zip(
            self.targets.tolist(), self.coefficients, self.factors.T, self.divisors.tolist(), strict=True
        )
        return [(shared, j, row.tobytes(), scales[scales != 1].tobytes(), by) for j, row, scales, by in rows]

    @cached_property
    def _weights(self) -> Ball:
        """Shape (edges, size + 1); the last column is zero."""
        weights = Interval(np.column_stack([self.coefficients, np.zeros(len(self.targets))]))
        for factor in self.factors:
            weights = weights * factor[:, None]
        return Ball.of(weights if (self.divisors == 1).all() else weights / self.divisors[:, None])

    def weigh(self, active: Ints, functions: Interval) -> Ball:
        """Combine basis functions (..., n, w), numbered by `active` (n, w), into edges (..., edges, n)."""
        active = np.where((active >= 0) & (active < self.basis.size), active, self.basis.size)
        centres, radii = (np.moveaxis(part, -1, 0)[..., None, :].copy() for part in functions.ball())
        addends = [
            Addend(self._weights.take(columns), centres[w], radii[w]) for w, columns in enumerate(active.T)
        ]
        return Ball.sum(addends, shape=(*centres.shape[1:-2], len(self.targets), len(active)))

    def values(self, x: Interval) -> Interval:
        """The edges at n narrow intervals, shape (n, edges): the hull over every piece that x may be in."""
        u = mapped(x, self.a, self.b)
        first, last = self.basis.piece(u.lo), self.basis.piece(u.hi)
        hull = Interval(np.inf, -np.inf)
        for step in range(int((last - first).max(initial=0)) + 1):
            hull = hull.hull(self._on_pieces(np.minimum(first + step, last), u))
        return Interval(hull.lo.T, hull.hi.T).only(u.defined[:, None])

    def _on_pieces(self, piece: Ints, u: Interval) -> Interval:
        """The formulas of some pieces on intervals of the basis's argument, shape (edges, n)."""
        plain = self.weigh(*self.basis.expand(piece, u, 0))[0].range()
        centre, radius = u.ball()
        # Basis functions widen an interval one by one, and layers multiply that. The mean value theorem does not.
        wide = radius > _NARROW * np.maximum(np.abs(centre), 1)
        if self.basis.size == 1 or not wide.any():
            return plain
        middle = self.weigh(*self.basis.expand(piece, Interval(centre), 0))[0].range()
        slopes = self.weigh(*self.basis.expand(piece, u, 1))[1].range()
        return plain.narrowed((middle + slopes * Interval(-radius, radius)).only(wide))


def targets_of(terms: Iterable[Term]) -> Ints:
    """The targets of any of the terms, sorted."""
    return np.unique(np.concatenate([np.zeros(0, dtype=np.int64), *(term.targets for term in terms)]))


def read_term(content: Json, knots: Floats, nodes: int, width: int) -> Term:
    """A term of a layer with `width` targets. A row of coefficients may leave out its first, which is then 0."""
    rest = dict(content)
    source, targets = integer(rest.pop("source"), 0, nodes - 1), indices(rest.pop("targets"), width)
    require(len(set(targets.tolist())) == len(targets) > 0, "a term has no target or names one twice")
    coefficients = reals(rest.pop("coefficients"), len(targets), None)
    factors, basis = reals(rest.pop("factors", []), None, len(targets)), read_basis(rest, knots)
    if coefficients.shape[1] == basis.size - 1 > 0:
        coefficients = np.hstack([np.zeros((len(targets), 1)), coefficients])
    require(coefficients.shape[1] == basis.size, "a term has the wrong number of coefficients")
    return Term(source, targets, basis, coefficients, factors, np.ones(len(targets)), *basis.argument)
