"""The search for identities that reduce the signs of a region and a gate to those of shared atoms.

It recognises a written-out R-function, clears roots and reciprocals, and factors. The checker verifies each
identity that it lists (checker/claims/audit/identities.py).
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import product
from typing import Any

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.algebra import MAX_BITS, MAX_DEGREE, Algebra, Polynomial
from polyverify.checker.claims.audit.exclusions import is_nonnegative
from polyverify.checker.claims.audit.identities import POSITIVE, SIGN_KEEPING
from polyverify.checker.claims.audit.limits import Work
from polyverify.checker.claims.audit.subject import Subject, axes_of
from polyverify.checker.claims.audit.terms import Terms
from polyverify.checker.network.formula import Step

MAX_REWRITES = 400
MAX_NESTING = 100
MAX_FACTORS = 10


def _storable(p: Polynomial) -> bool:
    return p.total_degree() <= MAX_DEGREE and all(c.height_bits() <= MAX_BITS for c in p.coeffs())


class Recogniser:
    """Finds the `identities` for a region and a gate, each listed after those that it uses.

    `atoms` has the monic polynomial of each atom in the order in which it was met, or None if that is too large.
    """

    def __init__(self, region: Sequence[Step], gate: Sequence[Step], work: Work) -> None:
        self._formulas = region, gate
        self._work = work
        axes, terms = axes_of(region, gate), Terms(work)
        places = terms.include(region, axes) + terms.include(gate, axes)
        self._step_at = {place: step for step, place in reversed(list(enumerate(places)))}
        self._algebra = Algebra(terms, len(axes))
        self._written: dict[str, int] = {}  # the user's own step for a monic polynomial
        self._seen_steps: set[int] = set()
        self._seen_polynomials: set[str] = set()
        self._names: dict[int, int] = {}
        self._rewrites = 0
        self._nesting = 0
        self.identities: list[Any] = []
        self.atoms: list[Polynomial] = []
        self._explain([places[len(region) - 1], places[-1]])

    def subject(self, box: Interval) -> Subject:
        """The gate as the checker will see it."""
        subject = Subject(*self._formulas, box, self.identities, self._work)
        # The sign of a root's argument may show that it is never negative. Both tables begin alike.
        doubtful = [
            subject.terms.steps[g].operands[0] for g in subject.guards if g not in subject.terms.clipped
        ]
        if not doubtful:
            return subject
        self._explain(doubtful)
        return Subject(*self._formulas, box, self.identities, self._work)

    def stored(self, p: Polynomial) -> list[list[Any]]:
        """A polynomial as a certificate holds it."""
        terms = []
        for exponents, coefficient in p.terms():
            names = [self._names[number] for number, power in enumerate(exponents) for _ in range(power)]
            terms.append([f"{coefficient.p}/{coefficient.q}", *names])
        return terms

    def _explain(self, places: list[int]) -> None:
        algebra, explained = self._algebra, set()
        for place in algebra.operands(places):
            p = algebra.polynomial(place)
            for step in algebra.terms.needed([place]):
                if step not in self._seen_steps and step in self._step_at:
                    self._note(step)
            if p is not None:
                self._visit(p)
            elif place not in explained:
                explained.add(place)
                self.atoms.append(None)

    def _note(self, place: int) -> None:
        """Remember which polynomial a step spells out, and which generator it names."""
        self._seen_steps.add(place)
        p = self._algebra.polynomial(place)
        if p is not None and not p.is_constant():
            self._written.setdefault(str(p / p.leading_coefficient()), self._step_at[place])
        if place in self._algebra.introduced:
            self._names.setdefault(self._algebra.introduced[place], self._step_at[place])

    def _factors(self, p: Polynomial) -> list[Polynomial]:
        """Monic factors, repeated as often as they divide. Just one if the checker could not multiply them."""
        monic = p / p.leading_coefficient()
        found = sorted(
            (f / f.leading_coefficient() for f, count in p.factor()[1] for _ in range(count)), key=str
        )
        if len(found) > 1 and not (
            all(map(_storable, found)) and reduce(self._algebra.product, found) is not None
        ):
            return [monic]
        return found

    def _visit(self, p: Polynomial) -> None:
        """List the identities for the sign of a polynomial."""
        if p.is_constant() or (key := str(p / p.leading_coefficient())) in self._seen_polynomials:
            return
        factors = self._factors(p)
        if len(factors) > 1:
            for factor in factors:
                self._visit(factor)
            self.identities.append(["product", *map(self.stored, factors)])
        elif not self._rewrite(factors[0]):
            self.atoms.append(factors[0])
            # The user's own form is preferred, since expanding a formula widens its enclosures.
            if key in self._written:
                self.identities.append(["atom", self._written[key]])
        self._seen_polynomials.add(key)

    def _rewrite(self, p: Polynomial) -> bool:
        """Try to remove a generator. An argument holds earlier generators only, so the latest come first."""
        if self._nesting + 1 >= MAX_NESTING or self._rewrites >= MAX_REWRITES or not _storable(p):
            return False
        self._nesting += 1
        numbers = reversed(range(self._algebra.inputs, len(self._algebra.generators)))
        removed = any(self._remove(p, number) for number in numbers if p.degrees()[number] > 0)
        self._nesting -= 1
        return removed

    def _list(self, rule: str, number: int, given: Sequence[Polynomial], parts: Sequence[Polynomial]) -> bool:
        """List an identity about a generator, after those for the parts whose signs it uses."""
        if any(part is None for part in parts) or not all(map(_storable, given)):
            return False
        for part in parts:
            self._visit(part)
        self.identities.append([rule, self._names[number], *map(self.stored, given)])
        return True

    def _remove(self, p: Polynomial, number: int) -> bool:
        algebra = self._algebra
        kind, q = algebra.generators[number].kind, algebra.generators[number].argument
        if p == algebra.ring.gen(number) and kind in (*POSITIVE, *SIGN_KEEPING, "log"):
            return self._list(
                "function", number, [], [] if kind in POSITIVE else [q - 1 if kind == "log" else q]
            )
        if kind not in ("root", "inverse"):
            return False
        self._rewrites += 1
        if kind == "inverse":
            divisors = [q] if p.degrees()[number] % 2 else []
            return self._list("inverse", number, [p], [algebra.without_inverse(p, number), *divisors])
        if p.degrees()[number] == 1:
            return self._remove_root(p, number)
        reduced = algebra.without_squares(p, number) if is_nonnegative(algebra, q) else None
        if reduced is None:
            return False
        if reduced.degrees()[number] <= 0:
            return self._list("square", number, [p], [reduced])
        return self._remove_root(reduced, number) and self._list("square", number, [p], [])

    def _remove_root(self, p: Polynomial, number: int) -> bool:
        """For a polynomial of degree 1 in a root. It serves if it is a multiple of a - sqrt(q)."""
        even, odd = self._algebra.coefficients(p, number)
        if not odd.is_constant():
            return False
        a = -even / odd.leading_coefficient()
        if (square := self._algebra.product(a, a)) is None:
            return False
        rest = square - self._algebra.generators[number].argument
        if operands := self._conjuncts(a, rest):
            return self._list("conjunction", number, operands, operands)
        return (a.is_constant() or rest.is_zero()) and self._list("root", number, [a], [a, rest])

    def _conjuncts(self, a: Polynomial, target: Polynomial) -> list[Polynomial]:
        """f and g with f + g = a, and f·g a positive multiple of the target. Empty if none are found."""
        if target.is_zero():
            return []
        factors, one = self._factors(target), self._algebra.ring.constant(1)
        if len(factors) > MAX_FACTORS:
            return []
        for chosen in product((0, 1), repeat=len(factors)):
            u = math.prod((f for f, taken in zip(factors, chosen, strict=True) if taken), start=one)
            v = target / u
            lam, mu = _combination(a, u, v)
            if lam * mu > 0 and lam * u + mu * v == a and self._algebra.product(lam * u, mu * v) is not None:
                return [lam * u, mu * v]
        return []


def _combination(a: Polynomial, u: Polynomial, v: Polynomial) -> tuple[Any, Any]:
    """A guess at λ and μ with λu + μv = a."""
    lead, size = u.monomial(0), u.leading_coefficient()
    rest = v - u * (v[lead] / size)
    if rest.is_zero():  # u and v are proportional, so each may give half
        return a[lead] / (2 * size), a[lead] / (2 * v[lead])
    mu = (a - u * (a[lead] / size))[rest.monomial(0)] / rest.leading_coefficient()
    return (a[lead] - mu * v[lead]) / size, mu
