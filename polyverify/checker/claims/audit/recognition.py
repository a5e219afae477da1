"""From a formula to the circuit for its sign, by exact identities only (proofs/signs.md).

Each identity holds wherever the formula is defined. What no identity explains becomes an atom.
"""

import math
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

from polyverify.checker.claims.audit.algebra import Algebra, Polynomial, small_product
from polyverify.checker.claims.audit.circuits import TRUE, Circuits
from polyverify.checker.claims.audit.exclusions import ceiling

MAX_REWRITES = 400
MAX_NESTING = 100
MAX_FACTORS = 10
_POSITIVE = ("exp", "sigmoid", "gaussian", "pi")
_SIGN_KEEPING = ("root", "tanh", "arctan", "arcsin", "arctanh", "silu")


@dataclass(frozen=True)
class Atom:
    """`sign` times the step at `place`. It is a positive multiple of `polynomial`, if there is one."""

    place: int
    sign: int
    polynomial: Polynomial


class Recogniser:
    def __init__(self, algebra: Algebra) -> None:
        self.algebra, self.circuits = algebra, Circuits()
        self.atoms: list[Atom] = []
        self._steps: dict[int, int] = {}
        self._factors: dict[str, int] = {}
        self._rewrites = self._nesting = 0

    def circuit(self, place: int) -> int:
        pending, known, both = [place], self._steps, self.circuits.both
        while pending:
            if pending[-1] in known:
                pending.pop()
                continue
            step = self.algebra.terms.steps[pending[-1]]
            if step.operation not in ("neg", "and", "or", "mul", "div"):
                known[pending[-1]] = self._primitive(pending[-1])
            elif missing := [i for i in step.operands if i not in known]:
                pending += missing[::-1]
            elif step.operation == "neg":
                known[pending[-1]] = -known[step.operands[0]]
            else:
                a, b = (known[i] for i in step.operands)
                join = both if step.operation in ("and", "or") else self.circuits.times
                known[pending[-1]] = -join(-a, -b) if step.operation == "or" else join(a, b)
        return known[place]

    def _primitive(self, place: int) -> int:
        p = self.algebra.polynomial(place)
        return self._atom(Atom(place, 1, None)) if p is None else self._sign(p)

    def _atom(self, atom: Atom) -> int:
        self.atoms.append(atom)
        return self.circuits.atom(len(self.atoms) - 1)

    def _sign(self, p: Polynomial) -> int:
        if p.is_zero():
            return 0
        lead, factors = self.algebra.factors(p)
        return reduce(self.circuits.times, map(self._factor, factors), TRUE if lead > 0 else -TRUE)

    def _factor(self, p: Polynomial) -> int:
        if (key := str(p)) not in self._factors:
            self._nesting += 1
            affordable = self._nesting < MAX_NESTING and self._rewrites < MAX_REWRITES
            circuit = self._rewritten(p) if affordable else None
            self._nesting -= 1
            self._factors[key] = self._atom(Atom(*self.algebra.written(p), p)) if circuit is None else circuit
        return self._factors[key]

    def _rewritten(self, p: Polynomial) -> int | None:
        """Remove a generator. An argument holds earlier generators only, so the latest are tried first."""
        for number, generator in reversed(list(enumerate(self.algebra.generators))):
            degree, kind, q = int(p.degrees()[number]), generator.kind, generator.argument
            alone = p == self.algebra.ring.gen(number)
            if alone and kind in _POSITIVE:
                return TRUE
            if alone and kind in (*_SIGN_KEEPING, "log"):
                return self._sign(q - 1 if kind == "log" else q)
            if degree > 0 and kind in ("root", "inverse"):
                self._rewrites += 1
                rule = self._without_root if kind == "root" else self._without_inverse
                if (circuit := rule(self._coefficients(p, number), q)) is not None:
                    return circuit
        return None

    def _coefficients(self, p: Polynomial, number: int) -> list[Polynomial]:
        found = []
        while not p.is_zero():
            found.append(p.subs({number: 0}))
            p = (p - found[-1]) / self.algebra.ring.gen(number)
        return found

    def _without_inverse(self, coefficients: list[Polynomial], q: Polynomial) -> int | None:
        """The sum of c[k] / q**k has the sign of its numerator times that of q**degree."""
        numerator = _horner(coefficients, q)
        if numerator is None:
            return None
        return self.circuits.times(self._sign(numerator), TRUE if len(coefficients) % 2 else self._sign(q))

    def _without_root(self, coefficients: list[Polynomial], q: Polynomial) -> int | None:
        if len(coefficients) > 2 and not ceiling(self.algebra, -q) <= 0:
            return None  # beyond the box, a clipped root's square need not be q
        even, odd = (_horner(coefficients[start::2][::-1], q) for start in (0, 1))
        if even is None or odd is None or not odd.is_constant():
            return None
        if odd.is_zero():
            return self._sign(even)
        # The polynomial is -b * (a - sqrt(q)), and a - sqrt(q) has the sign of min(a, a² - q).
        b = odd.leading_coefficient()
        a, side = -even / b, -1 if b > 0 else 1
        if (square := small_product(a, a)) is None:
            return None
        parts = self._conjuncts(a, square - q)
        if parts is None and not a.is_constant() and square != q:
            return None
        if parts is not None and 4 * parts[2] >= 1:
            self.algebra.nonnegative.add(str(q))
        u, v = (a, square - q) if parts is None else parts[:2]
        return side * self.circuits.both(self._sign(u), self._sign(v))

    def _conjuncts(self, a: Polynomial, target: Polynomial) -> tuple[Polynomial, Polynomial, Any] | None:
        """u, v and λμ such that uv = target and λu + μv = a, with λ, μ > 0: the shape of an R-conjunction."""
        if target.is_zero():
            return None
        lead, factors = self.algebra.factors(target)
        one = self.algebra.ring.constant(1)
        for chosen in product((0, 1), repeat=len(factors)) if len(factors) <= MAX_FACTORS else ():
            u = math.prod((f for f, taken in zip(factors, chosen, strict=True) if taken), start=one)
            v = lead * math.prod(
                (f for f, taken in zip(factors, chosen, strict=True) if not taken), start=one
            )
            lam, mu = _combination(a, u, v)
            if lam * mu > 0 and lam * u + mu * v == a:
                return (u, v, lam * mu) if lam > 0 else (-u, -v, lam * mu)
        return None


def _horner(coefficients: list[Polynomial], q: Polynomial) -> Polynomial:
    """The first coefficient goes with the highest power."""
    total = 0 * q
    for coefficient in coefficients:
        if (total := small_product(total, q)) is None:
            return None
        total = total + coefficient
    return total


def _combination(a: Polynomial, u: Polynomial, v: Polynomial) -> tuple[Any, Any]:
    """A guess at λ and μ with λu + μv = a."""
    lead, size = u.monomial(0), u.leading_coefficient()
    rest = v - u * (v[lead] / size)
    if rest.is_zero():  # u and v are proportional, so each may give half
        return a[lead] / (2 * size), a[lead] / (2 * v[lead])
    mu = (a - u * (a[lead] / size))[rest.monomial(0)] / rest.leading_coefficient()
    return (a[lead] - mu * v[lead]) / size, mu
