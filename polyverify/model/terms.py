"""Edges. An edge is a sum of terms, and a term is a weighted basis that the edges from one node share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.bases import Basis, Piecewise


def frozen_array(content: ArrayLike, shape: tuple[int, ...], what: str) -> Floats:
    """A read-only copy of finite numbers in this shape. `what` names them in the error."""
    array = np.array(content, dtype=float)
    if array.shape != shape:
        raise InputError(f"The {what} have shape {array.shape} where {shape} is needed; check the file.")
    if not np.isfinite(array).all():
        raise InputError(f"The {what} hold NaN or infinity; use a checkpoint from before training diverged.")
    array.flags.writeable = False
    return array


@dataclass(frozen=True, eq=False)
class Term:
    """The edges from one node that share a basis, each with its own coefficients.

    Edge e adds `factors[0][e] * factors[1][e] * ... * (coefficients[e] · basis(source))` to node `targets[e]`.
    `targets` count from the layer's first node. Factors stay apart because multiplying them in would round.
    """

    source: int
    targets: tuple[int, ...]
    basis: Basis
    coefficients: Floats
    factors: tuple[Floats, ...] = ()

    def __post_init__(self) -> None:
        edges = len(self.targets)
        if not edges or len(set(self.targets)) < edges:
            raise InputError("A term has no target or names one twice; check the file.")
        factors = (frozen_array(factor, (edges,), "scales") for factor in self.factors)
        coefficients = frozen_array(self.coefficients, (edges, self.basis.size), "coefficients")
        object.__setattr__(self, "source", int(self.source))
        object.__setattr__(self, "targets", tuple(map(int, self.targets)))
        object.__setattr__(self, "factors", tuple(factor for factor in factors if (factor != 1).any()))
        object.__setattr__(self, "coefficients", coefficients)

    @cached_property
    def weights(self) -> Floats:
        """The coefficients with the factors multiplied in, rounded."""
        scale: Floats = np.prod([np.ones(len(self.targets)), *self.factors], axis=0)
        return self.coefficients * scale[:, None]

    @cached_property
    def powers(self) -> Floats:
        """The edges of a piecewise basis as one polynomial a piece: shape (degree + 1, pieces, edges)."""
        assert isinstance(self.basis, Piecewise)
        return self.basis.polynomials(self.weights)

    def __call__(self, x: Floats, slope: bool = False) -> Floats:
        """Each edge's share at n points: shape (n, edges)."""
        if isinstance(self.basis, Piecewise):
            return self.basis.horner(self.powers, x, slope)
        return self.basis.matrix(x, slope) @ self.weights.T

    def select(self, rows: list[int]) -> "Term":
        """The same term for some of its edges."""
        targets = tuple(self.targets[row] for row in rows)
        factors = tuple(factor[rows] for factor in self.factors)
        return Term(self.source, targets, self.basis, self.coefficients[rows], factors)


def dense_terms(sources: Sequence[int], basis: Basis, coefficients: Floats) -> tuple[Term, ...]:
    """An edge from each source to each target, all on one basis. `coefficients` is indexed [in, out, function]."""
    targets = tuple(range(coefficients.shape[1]))
    return tuple(Term(node, targets, basis, rows) for node, rows in zip(sources, coefficients, strict=True))


@dataclass(frozen=True, eq=False)
class Edge:
    """One univariate function: the sum of terms that have one target each."""

    terms: tuple[Term, ...]

    def __call__(self, x: ArrayLike, slope: bool = False) -> Floats:
        points = np.asarray(x, dtype=float)
        shares = (term(points.ravel(), slope)[:, 0] for term in self.terms)
        return sum(shares, np.zeros(points.size)).reshape(points.shape)
