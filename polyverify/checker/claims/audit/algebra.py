"""Steps as exact polynomials in the inputs and in generators, which stand for all that is not polynomial."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.terms import Terms

Polynomial = Any
# Past these sizes a step has no polynomial. That loses power, never soundness.
MAX_TERMS = 4000
MAX_DEGREE = 24
MAX_GENERATORS = 96
MAX_BITS = 20_000
MAX_CHARACTERS = 1 << 27  # of all the steps' polynomials together


@dataclass(frozen=True)
class Generator:
    """`kind` is "root" (the square root of `argument`), "inverse", the name of a function, or "input"."""

    place: int
    kind: Any
    argument: Polynomial = None


def rational(value: Fraction) -> Any:
    return fmpq(value.numerator, value.denominator)


def fraction(value: Any) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def small_product(a: Polynomial, b: Polynomial) -> Polynomial:
    if a is None or b is None or len(a) * len(b) > 25 * MAX_TERMS:
        return None
    result = a * b
    small = len(result) <= MAX_TERMS and result.total_degree() <= MAX_DEGREE
    return result if small and all(c.height_bits() <= MAX_BITS for c in result.coeffs()) else None


class Algebra:
    """Generators are free: sqrt(q)**2 is not reduced to q. So an identity holds whatever their values."""

    def __init__(self, terms: Terms, inputs: int) -> None:
        self.terms, self.inputs = terms, inputs
        opaque = sum(step.operation in ("call", "div", "pow", "pi", "and", "or") for step in terms.steps)
        self.ring = fmpq_mpoly_ctx.get(("g", inputs + min(opaque, MAX_GENERATORS)), "lex")
        self.generators = [Generator(terms.add("input", parameter=i), "input") for i in range(inputs)]
        self.nonnegative: set[str] = set()  # polynomials that are at least 0 for all values
        self._numbers: dict[tuple[Any, str], int] = {}
        self._polynomials: dict[int, Polynomial] = {}
        self._written: dict[str, tuple[int, int]] = {}
        self._characters = 0

    def polynomial(self, place: int) -> Polynomial:
        for i in [] if place in self._polynomials else self.terms.needed([place]):
            if i not in self._polynomials:
                p = self._polynomials[i] = self._convert(i) if self._characters < MAX_CHARACTERS else None
                if p is not None and not p.is_constant():
                    lead = p.leading_coefficient()
                    self._written.setdefault(text := str(p / lead), (i, 1 if lead > 0 else -1))
                    self._characters += len(text)
        return self._polynomials[place]

    def _convert(self, place: int) -> Polynomial:
        step, add = self.terms.steps[place], self.terms.add
        x = [self._polynomials[i] for i in step.operands]
        if any(p is None for p in x):
            return None
        match step.operation, step.parameter:
            case "input", axis:
                return self.ring.gen(axis)
            case "const", value:
                return self.ring.constant(rational(value))
            case "neg", _:
                return -x[0]
            case "guard", _:
                return x[0]
            case "add" | "sub", _:
                return x[0] + x[1] if step.operation == "add" else x[0] - x[1]
            case "mul", _:
                return small_product(*x)
            case "div", _:
                return small_product(x[0], self._inverse(step.operands[1]))
            case "pow", exponent:
                base = x[0] if exponent >= 0 else self._inverse(step.operands[0])
                return reduce(small_product, [base] * abs(exponent), self.ring.constant(1))
            case "call", "abs":
                return self._generator(place, "root", small_product(x[0], x[0]))
            case "call", name:
                return self._generator(place, "root" if name == Fraction(1, 2) else name, x[0])
            case "pi", _:
                return self._generator(place, "pi", self.ring.constant(0))
        # With side = 1 for "or" and -1 for "and": (1 + α) * step = f + g + side * root.
        (f, g), alpha, side = x, rational(step.parameter), 1 if step.operation == "or" else -1
        square, cross = small_product(f + g, f + g), small_product(f, g)
        if square is None or cross is None:
            return None
        scaled = add("mul", add("const", parameter=1 + step.parameter), place)
        written = add("sub", *(scaled, add("add", *step.operands))[::side])
        root = self._generator(written, "root", square - 2 * (1 + alpha) * cross)
        return None if root is None else (f + g + side * root) / (1 + alpha)

    def _inverse(self, place: int) -> Polynomial:
        p = self._polynomials[place]
        if p.is_constant() and not p.is_zero():
            return self.ring.constant(1 / p.leading_coefficient())
        return self._generator(self.terms.add("pow", place, parameter=-1), "inverse", p)

    def _generator(self, place: int, kind: Any, argument: Polynomial) -> Polynomial:
        key = kind, str(argument)
        if key not in self._numbers:
            if argument is None or len(self.generators) == self.ring.nvars():
                return None
            self._numbers[key] = len(self.generators)
            self.generators.append(Generator(place, kind, argument))
        return self.ring.gen(self._numbers[key])

    def written(self, monic: Polynomial) -> tuple[int, int]:
        """A step and a sign whose product is a positive multiple of the polynomial.

        The user's own form is preferred, since expanding a formula widens its enclosures.
        """
        return self._written.get(str(monic)) or (self.expand(monic), 1)

    def expand(self, p: Polynomial) -> int:
        """A step with this value, or a positive multiple of it if a coefficient is too large for a float."""
        add, summands = self.terms.add, []
        largest = max((abs(fraction(c)) for c in p.coeffs()), default=Fraction(1))
        for exponents, coefficient in p.terms():
            value = fraction(coefficient) / (largest if largest > 2**500 else 1)
            pairs = zip(self.generators, map(int, exponents), strict=False)
            factors = [g.place if e == 1 else add("pow", g.place, parameter=e) for g, e in pairs if e]
            if abs(value) != 1 or not factors:
                factors.append(add("const", parameter=abs(value)))
            term = reduce(lambda a, b: add("mul", a, b), factors)
            summands.append(term if value > 0 else add("neg", term))
        return reduce(lambda a, b: add("add", a, b), summands or [add("const", parameter=Fraction(0))])

    def in_inputs(self, p: Polynomial) -> bool:
        return p is not None and all(degree <= 0 for degree in p.degrees()[self.inputs :])

    def value(self, p: Polynomial, point: list[Fraction], cell: Interval) -> Fraction | None:
        """The value at a point of the cell, if the generators in it are known exactly there, as cos(0) is."""
        if p is None:
            return None
        values = [*point, *[Fraction(0)] * (self.ring.nvars() - self.inputs)]
        for number in range(self.inputs, len(self.generators)):
            if p.degrees()[number] > 0:
                known = self.terms.values([self.generators[number].place], cell)
                if known.lo != known.hi:
                    return None
                values[number] = Fraction(known.lo.item())
        return fraction(p(*map(rational, values)))

    def factors(self, p: Polynomial) -> tuple[Any, list[Polynomial]]:
        """A constant and monic factors, repeated as often as they divide. Their product is checked."""
        found = [f / f.leading_coefficient() for f, count in p.factor()[1] for _ in range(count)]
        lead = p.leading_coefficient()
        exact = math.prod(found, start=self.ring.constant(lead)) == p
        return lead, sorted(found, key=str) if exact else [p / lead]
