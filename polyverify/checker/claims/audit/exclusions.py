"""Patterns of signs that no point has, because a combination of atoms is never positive (proofs/signs.md)."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Interval
from polyverify.checker.claims.audit.algebra import Algebra, Polynomial, fraction
from polyverify.checker.claims.audit.circuits import Signs
from polyverify.checker.claims.audit.limits import CALL


@dataclass(frozen=True)
class Exclusion:
    """The sum of weight times atom is at most 0 everywhere; below 0 if `strict`."""

    weights: Mapping[int, Fraction]
    strict: bool

    def forbids(self, signs: Mapping[int, Signs]) -> Bools:
        """Which patterns of signs would make the sum too large."""
        terms = np.array([signs[atom] * (1 if weight > 0 else -1) for atom, weight in self.weights.items()])
        return np.asarray((terms >= 0).all(axis=0) & (self.strict | (terms > 0).any(axis=0)))


def quadratic_form(p: Polynomial, variables: list[int]) -> list[list[Fraction]]:
    """The symmetric M with p = zᵀMz, where z is these generators and then 1."""
    size = len(variables)
    matrix = [[Fraction(0)] * (size + 1) for _ in range(size + 1)]
    for exponents, coefficient in p.terms():
        i, j, *_ = [k for k, v in enumerate(variables) for _ in range(exponents[v])] + [size, size]
        matrix[i][j] += fraction(coefficient) / 2
        matrix[j][i] += fraction(coefficient) / 2
    return matrix


def _quadratic_maximum(p: Polynomial) -> Fraction | None:
    """By completing squares. None if it is unbounded."""
    matrix = quadratic_form(p, [i for i, degree in enumerate(p.degrees()) if degree > 0])
    while len(matrix) > 1:
        (pivot, *row), *rest = matrix
        if pivot > 0 or (pivot == 0 and any(row)):
            return None
        matrix = [
            [x - (first * y / pivot if pivot else 0) for x, y in zip(tail, row, strict=True)]
            for first, *tail in rest
        ]
    return matrix[0][0]


def ceiling(algebra: Algebra, p: Polynomial) -> Fraction | float:
    """An upper bound, over all real inputs, on a positive multiple of p. NaN or inf if none is known."""
    algebra.terms.work.spend(CALL * sum(degree > 0 for degree in p.degrees()) ** 3 // 10)
    if p.total_degree() <= 2 and (most := _quadratic_maximum(p)) is not None and most <= 0:
        return most
    everywhere = Interval(*np.broadcast_to([[[-np.inf]], [[np.inf]]], (2, algebra.inputs, 1)))
    return float(
        algebra.terms.values([algebra.expand(p / abs(p.leading_coefficient()))], everywhere).hi.item()
    )


def is_nonnegative(algebra: Algebra, p: Polynomial) -> bool:
    """Whether p is proved to be at least 0 for all real inputs."""
    return bool(ceiling(algebra, -p) <= 0)
