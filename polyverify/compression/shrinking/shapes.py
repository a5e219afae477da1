"""The forms that a compressed edge can take, on its source's span scaled to u in [-1, 1]."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial import chebyshev

from polyverify.arrays import Floats
from polyverify.model import Clamped, Edge, Function

TOP_DEGREE = 13  # beyond it, power coefficients lose too many digits in float32
_DERIVATIVE = np.pad(chebyshev.chebder(np.eye(TOP_DEGREE + 1)), ((0, 1), (0, 0)))[:, 1:]


def chebyshev_rows(u: Floats, degree: int) -> Floats:
    """T_0 to T_degree: shape (degree + 1, n)."""
    rows, twice = np.empty((degree + 1, len(u))), 2 * u
    rows[0], rows[1:2] = 1, u
    for k in range(2, degree + 1):
        np.multiply(twice, rows[k - 1], out=rows[k])
        rows[k] -= rows[k - 2]
    return rows


@dataclass(frozen=True)
class Shape:
    """One polynomial, or a spline on uniform intervals or on free inner `knots`. Constants go to the bias."""

    degree: int
    intervals: int = 1
    knots: tuple[float, ...] = ()

    @staticmethod
    def free(degree: int, knots: Floats) -> "Shape":
        """Knots in any order, moved apart and inside where they need to be."""
        gap = 1e-9 * np.arange(len(knots))
        apart = np.maximum.accumulate(np.sort(np.clip(knots, -0.9999, 0.9999)) - gap) + gap
        return Shape(degree, len(knots) + 1, tuple(apart.tolist()))

    @property
    def size(self) -> int:
        return self.degree + self.intervals - 1

    @property
    def cost(self) -> int:
        return self.size + len(self.knots)

    @property
    def spline(self) -> Clamped:
        return _spline(self)

    def on(self, lo: float, hi: float) -> Clamped:
        if not self.knots:
            return Clamped.uniform(self.degree, lo, hi, self.intervals)
        return Clamped(self.degree, (lo, *(0.5 * (lo + hi) + 0.5 * (hi - lo) * u for u in self.knots), hi))

    def rows(self, u: Floats) -> Floats:
        """The basis without its first function: shape (size, n)."""
        return chebyshev_rows(u, self.degree)[1:] if self.intervals == 1 else self.spline.matrix(u).T[1:]


@lru_cache(maxsize=1024)
def _spline(shape: Shape) -> Clamped:
    return shape.on(-1.0, 1.0)


NOTHING = Shape(0)


@dataclass(frozen=True, eq=False)
class Curve:
    shape: Shape
    coefficients: Floats

    @property
    def cost(self) -> int:
        return self.shape.cost

    @property
    def degree(self) -> int:
        return self.shape.degree

    @cached_property
    def _powers(self) -> Floats:
        return self.shape.spline.polynomials(np.append(0.0, self.coefficients)[None])

    def __call__(self, u: Floats, slope: bool = False, rows: Floats | None = None) -> Floats:
        """`rows` are Chebyshev rows at u, if the caller has them."""
        if self.shape.intervals > 1:
            return self.shape.spline.horner(self._powers, u, slope)[:, 0]
        degree = self.shape.degree
        rows = chebyshev_rows(u, degree) if rows is None else rows
        if slope:
            return np.asarray(_DERIVATIVE[:degree, :degree] @ self.coefficients @ rows[:degree])
        return np.asarray(self.coefficients @ rows[1 : degree + 1])


@dataclass(frozen=True, eq=False)
class Fixed:
    """An edge in the source's own units that no refit moves: the original, or merged pieces."""

    edge: Edge
    sharers: int = 1  # edges that can share the cost of its knots
    degree = -1

    @cached_property
    def cost(self) -> float:
        cost = 0.0
        for term in self.edge.terms:
            basis = term.basis
            anchored = basis.size > 1 and not term.coefficients[0, 0]
            cost += (
                basis.size - anchored + len(term.factors) + len(getattr(basis, "knots", ())) / self.sharers
            )
            cost += (basis.a != 1) + (basis.b != 0) if isinstance(basis, Function) else 0
        return cost


def weighted_fit(shape: Shape, u: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Least squares for columns of `values` (n, m), with `weights` (n, m) or (n, 1).

    Gives the coefficients (m, 1 + size), the constant first, and the residuals (n, m).
    """
    return solve_fit(np.vstack([np.ones(len(u)), shape.rows(u)]), values, weights)


def solve_fit(rows: Floats, values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    gram = (weights.T[:, None] * rows) @ rows.T
    gram += 1e-14 * np.trace(gram, axis1=1, axis2=2)[:, None, None] * np.eye(len(rows))
    right = rows @ (weights * values)
    if len(gram) == 1:
        coefficients = np.linalg.solve(gram[0], right).T
    else:
        coefficients = np.linalg.solve(gram, right.T[..., None])[..., 0]
    return coefficients, values - rows.T @ coefficients.T
