"""Exact algebra for the searches: polynomials as steps, and the witnesses that one is never negative."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from polyverify.checker.claims.audit.algebra import Polynomial, fraction, rational
from polyverify.checker.claims.audit.identities import Identities

_LARGEST_COEFFICIENT = 2**500  # a sum with larger ones is scaled, so that floats can enclose its sign


def fraction_text(value: Fraction) -> str:
    """A rational number as a certificate holds it."""
    return f"{value.numerator}/{value.denominator}"


def quadratic_form(p: Polynomial, variables: Sequence[int]) -> list[list[Fraction]]:
    """The symmetric M with p = zᵀMz, where z is these generators and then 1."""
    size = len(variables)
    matrix = [[Fraction(0)] * (size + 1) for _ in range(size + 1)]
    for exponents, coefficient in p.terms():
        i, j, *_ = [k for k, v in enumerate(variables) for _ in range(exponents[v])] + [size, size]
        matrix[i][j] += fraction(coefficient) / 2
        matrix[j][i] += fraction(coefficient) / 2
    return matrix


class StepWriter:
    """Adds steps that spell out polynomials to a gate's table, since a certificate can only name steps."""

    def __init__(self, identities: Identities) -> None:
        self.identities, self.algebra, self.terms = identities, identities.algebra, identities.terms

    def constant(self, value: Fraction | int) -> int:
        """The place of a step with this value."""
        return self.terms.add("const", parameter=Fraction(value))

    def product(self, factor: Fraction, *places: int) -> int:
        """The place of a constant times the product of some steps."""
        place = reduce(partial(self.terms.add, "mul"), places)
        return place if factor == 1 else self.terms.add("mul", self.constant(factor), place)

    def _total(self, places: Sequence[int]) -> int:
        """The place of the sum of some steps. It is taken in pairs, so that the partial sums' polynomials are small."""
        if len(places) < 2:
            return places[0] if places else self.constant(0)
        half = (len(places) + 1) // 2
        return self.terms.add("add", self._total(places[:half]), self._total(places[half:]))

    def expanded(self, p: Polynomial) -> int:
        """The place of a step that spells out a polynomial, term by term."""
        add = self.terms.add
        largest = max((abs(fraction(c)) for c in p.coeffs()), default=Fraction(1))
        scale = largest if largest > _LARGEST_COEFFICIENT else Fraction(1)
        summands = []
        for exponents, coefficient in p.terms():
            value = fraction(coefficient) / scale
            pairs = zip(self.algebra.generators, map(int, exponents), strict=False)
            factors = [g.place if e == 1 else add("pow", g.place, parameter=e) for g, e in pairs if e]
            if abs(value) != 1 or not factors:
                factors.append(self.constant(abs(value)))
            term = reduce(partial(add, "mul"), factors)
            summands.append(term if value > 0 else add("neg", term))
        return self.product(scale, self._total(summands))

    def _completed_squares(self, p: Polynomial) -> list[int] | None:
        """A quadratic as the steps m, c, s, c, s, ... of m + Σ c·s², if it is never negative.

        This is the LDLᵀ factorisation of its matrix: each pivot gives a square, and leaves its Schur complement.
        """
        variables = [i for i, degree in enumerate(p.degrees()) if degree > 0]
        basis = [*map(self.algebra.ring.gen, variables), self.algebra.ring.constant(1)]
        matrix = np.array(quadratic_form(p, variables))
        squares = []
        for k, first in enumerate(basis[:-1]):
            pivot, row = matrix[k, k], matrix[k, k + 1 :]
            if pivot < 0 or (pivot == 0 and any(row)):
                return None
            if pivot:
                rest = sum(rational(x / pivot) * z for x, z in zip(row, basis[k + 1 :], strict=True))
                squares.append((pivot, first + rest))
                matrix[k + 1 :, k + 1 :] -= np.outer(row, row) / pivot
        if matrix[-1, -1] < 0:
            return None
        steps = [place for weight, base in squares for place in (self.constant(weight), self.expanded(base))]
        return [self.constant(matrix[-1, -1]), *steps]

    def nonnegativity_witness(self, p: Polynomial) -> list[int] | None:
        """Steps from which `Identities.floor` shows that p is at least 0 for all real inputs, if any are found."""
        algebra = self.algebra
        witness = self._completed_squares(p) if p.total_degree() <= 2 else None
        if witness is None:
            size = abs(p.leading_coefficient())
            witness = [self.product(fraction(size), self.expanded(p / size))]
        if any(algebra.polynomial(place) is None for place in witness):
            return None
        if any(algebra.product(algebra.known(base), algebra.known(base)) is None for base in witness[2::2]):
            return None
        total, least = self.identities.floor(*witness)
        return witness if total == p and least >= 0 else None
