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


def ball(lo: float, hi: float) -> arb:
    return arb(lo).union(arb(hi)) if lo <= hi else arb("nan")


def upper(x: arb) -> float:
    """A float that is at least every member of the ball, or NaN. Only Arb's comparison is believed."""
    near = float(x.upper()) if x.is_finite() else math.nan
    return next((end for end in (near, math.nextafter(near, math.inf)) if x <= arb(end)), math.nan)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Products keep total degrees up to `order`, or up to MAX_DEGREE in one variable."""

    terms: dict[Monomial, arb]
    order: int

    @staticmethod
    def sum(parts: Iterable[tuple[arb, "Polynomial"]], order: int) -> "Polynomial":
        terms: dict[Monomial, arb] = {(): arb(0)}
        for weight, part in parts:
            for monomial, value in part.terms.items():
                terms[monomial] = terms.get(monomial, 0) + weight * value
        return Polynomial(terms, order)

    def __neg__(self) -> "Polynomial":
        return Polynomial.sum([(arb(-1), self)], self.order)

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.sum([(arb(1), self), (arb(1), other)], self.order)

    @cached_property
    def _degrees(self) -> dict[int, list[tuple[Monomial, arb]]]:
        degrees: dict[int, list[tuple[Monomial, arb]]] = {}
        for monomial, value in self.terms.items():
            degrees.setdefault(len(monomial), []).append((monomial, value))
        return degrees

    @cached_property
    def _sizes(self) -> dict[int, arb]:
        return {k: sum(value.abs_upper() for _, value in own) for k, own in self._degrees.items()}

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        single = len({i for part in (self, other) for monomial in part.terms for i in monomial}) <= 1
        terms: dict[Monomial, arb] = {(): arb(0)}
        dropped = arb(0)
        for j, left in self._degrees.items():
            for k, right in other._degrees.items():
                if j and k and j + k > (MAX_DEGREE if single else self.order):
                    dropped += self._sizes[j] * other._sizes[k]
                    continue
                for first, a in left:
                    for second, b in right:
                        monomial = tuple(sorted(first + second))
                        terms[monomial] = terms.get(monomial, 0) + a * b
        terms[()] += dropped.union(-dropped)
        return Polynomial(terms, self.order)

    @cached_property
    def range(self) -> Interval:
        constant, reach = self.terms.get((), arb(0)), sum(size for k, size in self._sizes.items() if k)
        return Interval(-upper(reach - constant), upper(reach + constant))

    @property
    def blur(self) -> float:
        """How far the quantity may be from the polynomial of the balls' midpoints."""
        return upper(sum((value.rad() for value in self.terms.values()), arb(0)))

    def powers(self, centre: float, degree: int) -> list["Polynomial"]:
        """(self - centre)**k for k from 0 to `degree`."""
        offset = self + Polynomial({(): arb(-centre)}, self.order)
        powers = [Polynomial({(): arb(1)}, self.order), offset]
        while len(powers) <= degree:
            powers.append(powers[-1] * offset)
        return powers[: degree + 1]
