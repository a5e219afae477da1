"""The search for identities that reduce the signs of a region and a gate to those of shared atoms.

It recognises a written-out R-function, clears roots and reciprocals, and factors. The checker verifies each
identity that it lists (checker/claims/audit/identities.py).
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Any

from polyverify.arrays import Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.algebra import Polynomial, fraction
from polyverify.checker.claims.audit.gate import Gate, split_gate
from polyverify.checker.claims.audit.identities import Identities
from polyverify.checker.claims.audit.limits import Work
from polyverify.checker.network.formula import read_steps
from polyverify.checker.network.strict_json import as_written
from polyverify.claim_shapes import Steps
from polyverify.gates.polynomials import StepWriter, fraction_text

MAX_REWRITES = 400
MAX_NESTING = 100
MAX_FACTORS = 10


class Recogniser:
    """Builds the checker's `gate` and its `kappa` from the steps of R and σ(κG), and lists the identities it needs.

    To explain a polynomial is to find a step that has it, and whose circuit is made of the simplest atoms.
    `atoms` has a step for each monic polynomial that no rule explains, in the order in which they were met.
    """

    def __init__(self, region: Steps, whole: Steps, box: Interval, work: Work) -> None:
        self.kappa, formula = split_gate(read_steps(whole, len(box.lo)))
        self._identities = Identities(read_steps(region, len(box.lo)), formula, work)
        self._writer = StepWriter(self._identities)
        self._algebra = self._identities.algebra
        self._listed: list[tuple[str, Sequence[int]]] = []
        self._written: dict[str, int] = {}  # the user's own step for a multiple of a monic polynomial
        self._noted: set[int] = set()
        self._explained: dict[str, int] = {}
        self._rewrites = 0
        self._nesting = 0
        self.atoms: list[int] = []
        for place in self._identities.parts:
            self._explain_step(place)
        self._explain_radicands(as_written(box[self._identities.axes, None]))
        self.gate = Gate(self._identities, box)

    def proof(self, exclusions: Sequence[tuple[Sequence[int], Sequence[int]]]) -> Json:
        """The certificate's `steps`, `identities` and `exclusions`, with steps numbered as the checker does."""
        terms, given = self._algebra.terms, self._identities.places
        numbers = {place: number for number, place in enumerate(given)}
        used = [place for _, places in self._listed for place in places]
        used += [place for weighted, witness in exclusions for place in (*weighted, *witness)]
        steps: list[Any] = []
        for place in terms.needed(used, numbers):
            step = terms.steps[place]
            if step.operation == "const":
                parameters = [fraction_text(step.parameter)]
            else:
                parameters = [] if step.parameter is None else [step.parameter]
            numbers[place] = len(given) + len(steps)
            steps.append([step.operation, *(numbers[i] for i in step.operands), *parameters])
        return {
            "steps": steps,
            "identities": [[rule, *(numbers[i] for i in places)] for rule, places in self._listed],
            "exclusions": [[[numbers[i] for i in places] for places in pair] for pair in exclusions],
        }

    def _list(self, rule: str, *places: int) -> bool:
        """Use an identity and list it for the certificate. Gives False if the checker could not multiply it out."""
        if rule != "nonnegative" and places[0] in self._identities.circuit_of:
            return True
        if any(self._algebra.polynomial(place) is None for place in places):
            return False
        self._identities.add(rule, *places)
        self._listed.append((rule, places))
        return True

    def _explain_radicands(self, box: Interval) -> None:
        """Explain the arguments of roots: a root is defined on the box if its argument's sign is never negative."""
        terms = self._algebra.terms
        for radicand in [step.operands[0] for step in terms.steps if step.operation == "guard"]:
            if terms.values([radicand], box).lo >= 0:
                continue
            p = self._algebra.polynomial(radicand)
            if p is None or not self._prove_nonnegative(p):
                for place in terms.sign_parts([radicand]):
                    self._explain_step(place)

    def _prove_nonnegative(self, p: Polynomial) -> bool:
        """Whether p is shown to be at least 0 for all inputs. The identity for that is listed."""
        if str(p) in self._identities.nonnegative:
            return True
        witness = self._writer.nonnegativity_witness(p)
        return witness is not None and self._list("nonnegative", *witness)

    def _explain_step(self, place: int) -> None:
        """Give a step of the formulas the circuit of its polynomial."""
        algebra = self._algebra
        if algebra.terms.constant(place) is not None:
            return
        for step in algebra.terms.needed([place], self._noted):
            self._noted.add(step)
            p = algebra.polynomial(step)
            if p is not None and not p.is_constant():
                self._written.setdefault(str(p / p.leading_coefficient()), step)
        if (p := algebra.polynomial(place)) is None:
            self.atoms.append(place)
            return
        twin = self._explain(p)
        self._identities.circuit(twin)  # if the step is an atom of its twin, it needs no identity
        self._list("equal", place, twin)

    def _factors(self, p: Polynomial) -> list[Polynomial]:
        """The monic factors of p, repeated as often as they divide. Just one if the checker could not multiply
        them.
        """
        monics = (f / f.leading_coefficient() for f, count in p.factor()[1] for _ in range(count))
        found = sorted(monics, key=str)
        return found if reduce(self._algebra.product, found) is not None else [p / p.leading_coefficient()]

    def _explain(self, p: Polynomial) -> int:
        """The place of a step whose polynomial is p, as a product of explained factors."""
        lead = Fraction(0) if p.is_zero() else fraction(p.leading_coefficient())
        if p.is_constant():
            return self._writer.constant(lead)
        return self._writer.product(lead, *map(self._explain_factor, self._factors(p)))

    def _spelled(self, p: Polynomial) -> int:
        """A step for p. The user's own is preferred, since expanding a formula widens its enclosures."""
        place = None if p.is_zero() else self._written.get(str(p / p.leading_coefficient()))
        if place is None:
            return self._writer.expanded(p)
        ratio = p.leading_coefficient() / self._algebra.known(place).leading_coefficient()
        return self._writer.product(fraction(ratio), place)

    def _explain_factor(self, p: Polynomial) -> int:
        """A step for a monic factor, which is an atom unless a rule removes a generator from it."""
        if (key := str(p)) not in self._explained:
            place = self._spelled(p)
            if not self._rewrite(place, p):
                self.atoms.append(place)
            self._explained[key] = place
        return self._explained[key]

    def _rewrite(self, place: int, p: Polynomial) -> bool:
        """Try to remove a generator. An argument holds earlier generators only, so the latest come first."""
        if self._nesting + 1 >= MAX_NESTING or self._rewrites >= MAX_REWRITES:
            return False
        self._nesting += 1
        numbers = sorted(self._algebra.generators_in(p), reverse=True)
        removed = any(self._remove(place, p, number) for number in numbers)
        self._nesting -= 1
        return removed

    def _remove(self, place: int, p: Polynomial, number: int) -> bool:
        """Try the rule that suits one generator on the step at `place`, whose polynomial is p."""
        generator = self._algebra.generators[number]
        if p == self._algebra.ring.gen(number) and generator.sign_like is not None:
            return self._list("function", place, generator.place, self._explain(generator.sign_like))
        if generator.kind not in ("root", "inverse"):
            return False
        self._rewrites += 1
        if generator.kind == "inverse":
            return self._remove_inverse(place, p, number)
        if p.degrees()[number] > 1:
            return self._remove_squares(place, p, number)
        return self._remove_root(place, p, number)

    def _coefficients(self, p: Polynomial, number: int) -> list[Polynomial]:
        """The c[k] for which p is the sum of c[k]·gᵏ, for the generator g with this number."""
        found = []
        while not p.is_zero():
            found.append(p.subs({number: 0}))
            p = (p - found[-1]) / self._algebra.ring.gen(number)
        return found

    def _horner(self, highest_first: Sequence[Polynomial], q: Polynomial) -> Polynomial:
        """The polynomial in q with these coefficients, or None if it is too large."""
        total = 0 * q
        for coefficient in highest_first:
            if (total := self._algebra.product(total, q)) is None:
                return None
            total = total + coefficient
        return total

    def _remove_inverse(self, place: int, p: Polynomial, number: int) -> bool:
        """Clear a reciprocal: a polynomial of degree n in 1/q is a numerator over qⁿ."""
        algebra, generator = self._algebra, self._algebra.generators[number]
        q, degree = generator.argument, int(p.degrees()[number])
        numerator = self._horner(self._coefficients(p, number), q)
        cleared = reduce(algebra.product, [q] * degree, p)
        if numerator is None or cleared is None:
            return False
        relation = algebra.ring.gen(number) * q - 1
        cofactor = (cleared - numerator) / relation
        if algebra.product(cofactor, relation) is None:
            return False
        top = self._explain(numerator)
        bottom = self._explain(q) if degree % 2 else self._spelled(q)
        return self._list("inverse", place, generator.place, top, self._writer.expanded(cofactor), bottom)

    def _remove_squares(self, place: int, p: Polynomial, number: int) -> bool:
        """Put q in place of each square of √q. That serves if no root is left, or one that can be removed."""
        algebra, generator = self._algebra, self._algebra.generators[number]
        root, q = algebra.ring.gen(number), generator.argument
        even, odd = (self._horner(self._coefficients(p, number)[start::2][::-1], q) for start in (0, 1))
        if even is None or odd is None or not odd.is_constant() or not self._prove_nonnegative(q):
            return False
        reduced = even + odd * root
        cofactor = (p - reduced) / (root * root - q)
        if algebra.product(cofactor, root * root - q) is None:
            return False
        twin = self._explain(reduced) if odd.is_zero() else self._spelled(reduced)
        if not odd.is_zero() and not self._remove_root(twin, reduced, number):
            return False
        return self._list("square", place, generator.place, twin, self._writer.expanded(cofactor))

    def _remove_root(self, place: int, p: Polynomial, number: int) -> bool:
        """Clear a root from a polynomial of degree 1 in it. That works if it is a multiple of a - √q."""
        generator = self._algebra.generators[number]
        even, odd = self._coefficients(p, number)
        if not odd.is_constant():
            return False
        a = -even / odd.leading_coefficient()
        if (square := self._algebra.product(a, a)) is None:
            return False
        rest = square - generator.argument
        operands = self._conjuncts(a, rest) or ([a, rest] if a.is_constant() or rest.is_zero() else [])
        return bool(operands) and self._list("root", place, generator.place, *map(self._explain, operands))

    def _conjuncts(self, a: Polynomial, target: Polynomial) -> list[Polynomial]:
        """f and g with f + g = a, and f·g a positive multiple of the target. Empty if none are found."""
        if target.is_zero():
            return []
        factors = [] if target.is_constant() else self._factors(target)
        one = self._algebra.ring.constant(1)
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
