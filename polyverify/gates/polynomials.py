"""Exact algebra for the searches: polynomials as steps, and the witnesses that one is never negative."""

from collections.abc import Sequence
from fractions import Fraction
from functools import reduce

from polyverify.checker.claims.audit.algebra import Algebra, Polynomial, fraction, rational
from polyverify.checker.claims.audit.identities import Identities

_LARGEST_COEFFICIENT = 2**500  # a sum with larger ones is scaled, so that floats can enclose its sign


def fraction_text(value: Fraction) -> str:
    """A rational number as a certificate holds it."""
    return f"{value.numerator}/{value.denominator}"


def constant(algebra: Algebra, value: Fraction | int) -> int:
    """The place of a step with this value."""
    return algebra.terms.add("const", parameter=Fraction(value))


def multiple(algebra: Algebra, factor: Fraction, place: int) -> int:
    """The place of a constant multiple of a step."""
    return place if factor == 1 else algebra.terms.add("mul", constant(algebra, factor), place)


def _total(algebra: Algebra, places: Sequence[int]) -> int:
    """Summed in pairs, so that the partial sums' polynomials are small."""
    if len(places) < 2:
        return places[0] if places else constant(algebra, 0)
    half = (len(places) + 1) // 2
    return algebra.terms.add("add", _total(algebra, places[:half]), _total(algebra, places[half:]))


def expanded(algebra: Algebra, p: Polynomial) -> int:
    """The place of a step that spells out a polynomial, term by term."""
    add = algebra.terms.add
    largest = max((abs(fraction(c)) for c in p.coeffs()), default=Fraction(1))
    scale = largest if largest > _LARGEST_COEFFICIENT else Fraction(1)
    summands = []
    for exponents, coefficient in p.terms():
        value = fraction(coefficient) / scale
        pairs = zip(algebra.generators, map(int, exponents), strict=False)
        factors = [g.place if e == 1 else add("pow", g.place, parameter=e) for g, e in pairs if e]
        if abs(value) != 1 or not factors:
            factors.append(constant(algebra, abs(value)))
        term = reduce(lambda a, b: add("mul", a, b), factors)
        summands.append(term if value > 0 else add("neg", term))
    return multiple(algebra, scale, _total(algebra, summands))


def coefficients(algebra: Algebra, p: Polynomial, number: int) -> list[Polynomial]:
    """The c[k] for which p is the sum of c[k] * generator**k."""
    found = []
    while not p.is_zero():
        found.append(p.subs({number: 0}))
        p = (p - found[-1]) / algebra.ring.gen(number)
    return found


def horner(algebra: Algebra, highest_first: Sequence[Polynomial], q: Polynomial) -> Polynomial:
    """The polynomial in q with these coefficients, or None if it is too large."""
    total = 0 * q
    for coefficient in highest_first:
        if (total := algebra.product(total, q)) is None:
            return None
        total = total + coefficient
    return total


def quadratic_form(p: Polynomial, variables: Sequence[int]) -> list[list[Fraction]]:
    """The symmetric M with p = zᵀMz, where z is these generators and then 1."""
    size = len(variables)
    matrix = [[Fraction(0)] * (size + 1) for _ in range(size + 1)]
    for exponents, coefficient in p.terms():
        i, j, *_ = [k for k, v in enumerate(variables) for _ in range(exponents[v])] + [size, size]
        matrix[i][j] += fraction(coefficient) / 2
        matrix[j][i] += fraction(coefficient) / 2
    return matrix


def _completed_squares(algebra: Algebra, p: Polynomial) -> list[int] | None:
    """A quadratic as the steps m, c, s, c, s, ... of m + Σ c·s², if it is never negative."""
    variables = [i for i, degree in enumerate(p.degrees()) if degree > 0]
    basis = [*map(algebra.ring.gen, variables), algebra.ring.constant(1)]
    matrix = quadratic_form(p, variables)
    squares = []
    while len(matrix) > 1:
        (pivot, *row), *rest = matrix
        if pivot < 0 or (pivot == 0 and any(row)):
            return None
        first, *basis = basis
        if pivot:
            squares.append(
                (pivot, first + sum(rational(x / pivot) * z for x, z in zip(row, basis, strict=True)))
            )
        matrix = [
            [x - (head * y / pivot if pivot else 0) for x, y in zip(tail, row, strict=True)]
            for head, *tail in rest
        ]
    if matrix[0][0] < 0:
        return None
    pairs = [(constant(algebra, weight), expanded(algebra, base)) for weight, base in squares]
    return [constant(algebra, matrix[0][0]), *(place for pair in pairs for place in pair)]


def nonnegativity_witness(identities: Identities, p: Polynomial) -> list[int] | None:
    """Steps from which `Identities.floor` shows that p is at least 0 for all real inputs, if any are found."""
    algebra = identities.algebra
    witness = _completed_squares(algebra, p) if p.total_degree() <= 2 else None
    if witness is None:
        size = abs(p.leading_coefficient())
        witness = [multiple(algebra, fraction(size), expanded(algebra, p / size))]
    if any(algebra.polynomial(place) is None for place in witness):
        return None
    if any(algebra.product(algebra.known(base), algebra.known(base)) is None for base in witness[2::2]):
        return None
    total, least = identities.floor(*witness)
    return witness if total == p and least >= 0 else None
