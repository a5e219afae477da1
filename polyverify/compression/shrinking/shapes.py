"""The forms that a compressed edge can take, as functions of u: its source, with the span scaled to [-1, 1].

No edge has a constant of its own. That goes to its target's bias, which all edges into a node share.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from polyverify.arrays import Floats
from polyverify.model import Clamped, Edge, Function
from polyverify.model.native import stored_knots

Span = tuple[float, float]
TOP_DEGREE = 13  # beyond it, power coefficients lose too many digits in float32
NARROWEST_SPAN = 1e-20  # on less, the power coefficients of that degree overflow a double
WHOLE_SPAN = (-1.0, 1.0)
_DERIVATIVE = np.pad(chebyshev.chebder(np.eye(TOP_DEGREE + 1)), ((0, 1), (0, 0)))[:, 1:]


def chebyshev_rows(u: Floats, degree: int) -> Floats:
    """T_0 to T_degree at n points: shape (degree + 1, n)."""
    rows = np.empty((degree + 1, len(u)))
    rows[0] = 1
    rows[1:2] = u
    twice = 2 * u
    for k in range(2, degree + 1):
        np.multiply(twice, rows[k - 1], out=rows[k])
        rows[k] -= rows[k - 2]
    return rows


@dataclass(frozen=True)
class Shape:
    """One polynomial, or a spline whose first and last pieces go on beyond its ends.

    The spline has uniform intervals between two `ends`, or free inner `knots` that a refit moves, or `shared`
    knots, its ends among them, that it takes from the original and that other edges use too.
    """

    degree: int
    intervals: int = 1
    knots: tuple[float, ...] = ()
    ends: tuple[float, float] = WHOLE_SPAN
    shared: tuple[float, ...] = ()

    @staticmethod
    def free(degree: int, knots: Floats) -> "Shape":
        """A spline on knots in any order, moved apart and inside where they need to be."""
        gap = 1e-9 * np.arange(len(knots))
        apart = np.maximum.accumulate(np.sort(np.clip(knots, -0.9999, 0.9999)) - gap) + gap
        return Shape(degree, len(knots) + 1, tuple(apart.tolist()))

    @staticmethod
    def sharing(degree: int, knots: Sequence[float]) -> "Shape":
        """A spline on some of the original's knots, or a polynomial if only the two ends are left."""
        return Shape(degree, len(knots) - 1, shared=tuple(knots)) if len(knots) > 2 else Shape(degree)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.degree + self.intervals - 1

    @property
    def cost(self) -> int:
        """The numbers that an edge stores: coefficients, knots, and ends that are not the span's.

        Shared knots count as if three other edges had them too.
        """
        return self.size + len(self.knots) + len(self.shared) // 4 + sum(abs(end) != 1 for end in self.ends)

    def on(self, lo: float, hi: float) -> Clamped:
        """The spline's basis for a source whose span runs from lo to hi."""

        def placed(u: float) -> float:
            return {-1.0: lo, 1.0: hi}.get(u, 0.5 * (lo + hi) + 0.5 * (hi - lo) * u)

        if self.shared:
            return Clamped(self.degree, tuple(map(placed, self.shared)))
        first, last = map(placed, self.ends)
        if not self.knots:
            return Clamped.uniform(self.degree, first, last, self.intervals)
        return Clamped(self.degree, (first, *map(placed, self.knots), last))

    def stored_knots(self, span: Span) -> tuple[float, ...]:
        """The knots that the file needs for this shape. Most nodes share the ends of the usual span."""
        if self.intervals == 1:
            return ()
        return tuple(knot for knot in stored_knots(self.on(*span)) if abs(knot) != 1)

    def rows(self, u: Floats) -> Floats:
        """The basis without its first function, whose place the constant takes: shape (size, n)."""
        return chebyshev_rows(u, self.degree)[1:] if self.intervals == 1 else _spline(self).matrix(u).T[1:]

    def design(self, u: Floats) -> Floats:
        """The matrix to fit by, with the constant first: shape (n, 1 + size)."""
        return np.vstack([np.ones(len(u)), self.rows(u)]).T


@lru_cache(maxsize=4096)
def _spline(shape: Shape) -> Clamped:
    """A shape's basis as a function of u."""
    return shape.on(*WHOLE_SPAN)


NOTHING = Shape(0)


@dataclass(frozen=True, eq=False)
class Curve:
    """An edge that a refit can move: a shape with its coefficients."""

    shape: Shape
    coefficients: Floats

    @property
    def cost(self) -> int:
        """The numbers that the edge stores, with its knots."""
        return self.shape.cost

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.shape.size

    @property
    def degree(self) -> int:
        """The degree of the polynomial, or of the spline's pieces."""
        return self.shape.degree

    def stored_knots(self, span: Span) -> tuple[float, ...]:
        """The knots that the file needs for this edge, if its source has this span."""
        return self.shape.stored_knots(span)

    @cached_property
    def _powers(self) -> Floats:
        """A spline's polynomial on each piece, for Horner's rule."""
        return _spline(self.shape).polynomials(np.append(0.0, self.coefficients)[None])

    def __call__(self, u: Floats, slope: bool = False, rows: Floats | None = None) -> Floats:
        """The values, or the derivatives by u. `rows` are Chebyshev rows at u, if the caller has them."""
        if self.shape.intervals > 1:
            return _spline(self.shape).horner(self._powers, u, slope)[:, 0]
        degree = self.shape.degree
        rows = chebyshev_rows(u, degree) if rows is None else rows
        if slope:
            return np.asarray(_DERIVATIVE[:degree, :degree] @ self.coefficients @ rows[:degree])
        return np.asarray(self.coefficients @ rows[1 : degree + 1])


@dataclass(frozen=True, eq=False)
class Fixed:
    """An edge in the source's own units that no refit moves: the original, or pieces on its knots."""

    edge: Edge
    degree = -1

    @cached_property
    def size(self) -> int:
        """The numbers that the edge stores, its knots aside."""
        size = 0
        for term in self.edge.terms:
            omits_first = term.basis.size > 1 and not term.coefficients[0, 0]
            size += term.basis.size - omits_first + len(term.factors)
            if isinstance(term.basis, Function):
                size += (term.basis.a != 1) + (term.basis.b != 0)
        return size

    @cached_property
    def cost(self) -> int:
        """As if it shared its knots with one other edge."""
        return self.size + len(self.stored_knots(WHOLE_SPAN)) // 2

    def stored_knots(self, span: Span) -> tuple[float, ...]:
        """The knots that the file needs for this edge, whatever its source's span."""
        return tuple(knot for term in self.edge.terms for knot in stored_knots(term.basis))


Part = Curve | Fixed
