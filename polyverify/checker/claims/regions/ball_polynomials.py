"""Polynomials in u ∈ [-1, 1]^n whose coefficients are Arb balls (proofs/regions.md).

Containment: at each u, the quantity equals the polynomial for some choice of coefficients from the balls.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from flint import arb

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.network.bases import MAX_DEGREE

Monomial = tuple[int, ...]  # its variables in ascending order, each as often as its exponent


def ball_between(lo: float, hi: float) -> arb:
    """A ball that holds both ends, or NaN if they are out of order."""
    return arb(lo).union(arb(hi)) if lo <= hi else arb("nan")


def upper_float(x: arb) -> float:
    """A float that is at least every member of the ball, or NaN. Only Arb's comparison is believed."""
    near = float(x.upper()) if x.is_finite() else math.nan
    return next((end for end in (near, math.nextafter(near, math.inf)) if x <= arb(end)), math.nan)


@dataclass(frozen=True, eq=False)
class BallPolynomial:
    """A ball for each monomial. Products keep total degrees up to `order`, or up to MAX_DEGREE in one variable."""

    terms: dict[Monomial, arb]
    order: int

    @staticmethod
    def sum(parts: Iterable[tuple[arb, "BallPolynomial"]], order: int) -> "BallPolynomial":
        """Add up (weight, polynomial) pairs."""
        terms: dict[Monomial, arb] = {(): arb(0)}
        for weight, part in parts:
            for monomial, value in part.terms.items():
                terms[monomial] = terms.get(monomial, 0) + weight * value
        return BallPolynomial(terms, order)

    def __neg__(self) -> "BallPolynomial":
        return BallPolynomial.sum([(arb(-1), self)], self.order)

    def __add__(self, other: "BallPolynomial") -> "BallPolynomial":
        return BallPolynomial.sum([(arb(1), self), (arb(1), other)], self.order)

    @cached_property
    def _by_degree(self) -> dict[int, list[tuple[Monomial, arb]]]:
        """The terms, grouped by their total degree."""
        degrees: dict[int, list[tuple[Monomial, arb]]] = {}
        for monomial, value in self.terms.items():
            degrees.setdefault(len(monomial), []).append((monomial, value))
        return degrees

    @cached_property
    def _sizes(self) -> dict[int, arb]:
        """For each degree, a bound on the sum of its terms."""
        return {k: sum(value.abs_upper() for _, value in terms) for k, terms in self._by_degree.items()}

    def __mul__(self, other: "BallPolynomial") -> "BallPolynomial":
        """What passes the degree that is kept joins the constant's radius."""
        univariate = len({i for part in (self, other) for monomial in part.terms for i in monomial}) <= 1
        terms: dict[Monomial, arb] = {(): arb(0)}
        dropped = arb(0)
        for j, left in self._by_degree.items():
            for k, right in other._by_degree.items():
                if j and k and j + k > (MAX_DEGREE if univariate else self.order):
                    dropped += self._sizes[j] * other._sizes[k]
                    continue
                for first, a in left:
                    for second, b in right:
                        monomial = tuple(sorted(first + second))
                        terms[monomial] = terms.get(monomial, 0) + a * b
        terms[()] += dropped.union(-dropped)
        return BallPolynomial(terms, self.order)

    @cached_property
    def range(self) -> Interval:
        """Enclose the polynomial's values: the constant, plus or minus the sizes of the other terms."""
        constant = self.terms.get((), arb(0))
        spread = sum(size for k, size in self._sizes.items() if k)
        return Interval(-upper_float(spread - constant), upper_float(spread + constant))

    @property
    def radius(self) -> float:
        """How far the quantity may be from the polynomial of the balls' midpoints."""
        return upper_float(sum((value.rad() for value in self.terms.values()), arb(0)))

    def powers(self, centre: float, degree: int) -> list["BallPolynomial"]:
        """(self - centre)**k for k from 0 to `degree`."""
        offset = self + BallPolynomial({(): arb(-centre)}, self.order)
        powers = [BallPolynomial({(): arb(1)}, self.order), offset]
        while len(powers) <= degree:
            powers.append(powers[-1] * offset)
        return powers[: degree + 1]
