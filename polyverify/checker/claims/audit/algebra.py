"""Steps as exact polynomials in the inputs and in generators, which stand for all that is not polynomial."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.terms import SIGN_OPERATIONS, Terms
from polyverify.checker.network.strict_json import integer, require

Polynomial = Any
# Past these sizes a step has no polynomial. That loses power, never soundness.
MAX_TERMS = 4000
MAX_DEGREE = 24
MAX_GENERATORS = 96
MAX_BITS = 20_000
MAX_CHARACTERS = 1 << 27  # of all the steps' polynomials together


@dataclass(frozen=True)
class Generator:
    """A variable of the polynomials, whose value is that of the step at `place`.

    `kind` is "root" (the square root of `argument`), "inverse", the name of a function, or "input".
    """

    place: int
    kind: Any
    argument: Polynomial = None


def rational(value: Fraction) -> Any:
    return fmpq(value.numerator, value.denominator)


def fraction(value: Any) -> Fraction:
    return Fraction(int(value.p), int(value.q))


def _bits(p: Polynomial) -> int:
    return max((int(c.height_bits()) for c in p.coeffs()), default=0)


class Algebra:
    """The polynomial of each step, or None where that would be too large.

    Generators are free: sqrt(q)**2 is not reduced to q. So an identity holds whatever their values.
    """

    def __init__(self, terms: Terms, inputs: int) -> None:
        self.terms, self.inputs = terms, inputs
        opaque = sum(step.operation in ("call", "div", "pow", "pi", "and", "or") for step in terms.steps)
        self.ring = fmpq_mpoly_ctx.get(("g", inputs + min(opaque, MAX_GENERATORS)), "lex")
        self.generators = [Generator(terms.add("input", parameter=i), "input") for i in range(inputs)]
        self._numbers: dict[tuple[Any, str], int] = {}
        # The number of the generator that the step at each place brings in.
        self.introduced = {generator.place: i for i, generator in enumerate(self.generators)}
        self._polynomials: dict[int, Polynomial] = {}
        self._characters = 0

    def operands(self, places: list[int]) -> list[int]:
        """The steps, from left to right, on whose signs those of the given ones rest."""
        skeleton = self.terms.skeleton(places)
        return [i for i in skeleton if self.terms.steps[i].operation not in SIGN_OPERATIONS]

    def polynomial(self, place: int) -> Polynomial:
        for i in [] if place in self._polynomials else self.terms.needed([place]):
            if i not in self._polynomials:
                p = self._polynomials[i] = self._convert(i) if self._characters < MAX_CHARACTERS else None
                if p is not None and not p.is_constant():
                    self._characters += len(str(p / p.leading_coefficient()))
        return self._polynomials[place]

    def product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        if a is None or b is None or len(a) * len(b) > 25 * MAX_TERMS:
            return None
        self.terms.work.spend(CALL + len(a) * len(b) * (10 + _bits(a) * _bits(b) // 2**16))
        result = a * b
        small = len(result) <= MAX_TERMS and result.total_degree() <= MAX_DEGREE
        return result if small and _bits(result) <= MAX_BITS else None

    def read(self, content: Any, generator: Callable[[Any], int]) -> Polynomial:
        """From terms ["p/q", name, name, ...], where `generator` gives the number for each name."""
        terms = {}
        for coefficient, *names in content:
            self.terms.work.spend(CALL)
            exponents = [0] * self.ring.nvars()
            for name in names:
                exponents[generator(name)] += 1
            integer(len(names), 0, MAX_DEGREE)
            require(type(coefficient) is str and len(coefficient) <= MAX_BITS, "a coefficient is malformed")
            terms[tuple(exponents)] = fmpq(coefficient)
        return self.ring.from_dict(terms)

    def _convert(self, place: int) -> Polynomial:
        step = self.terms.steps[place]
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
                return self.product(*x)
            case "div", _:
                return self.product(x[0], self._inverse(place, step.operands[1]))
            case "pow", exponent:
                base = x[0] if exponent >= 0 else self._inverse(place, step.operands[0])
                return reduce(self.product, [base] * abs(exponent), self.ring.constant(1))
            case "call", "abs":
                return self._generator(place, "root", self.product(x[0], x[0]))
            case "call", name:
                return self._generator(place, "root" if name == Fraction(1, 2) else name, x[0])
            case "pi", _:
                return self._generator(place, "pi", self.ring.constant(0))
        return self._r_operation(place, *x)

    def _r_operation(self, place: int, f: Polynomial, g: Polynomial) -> Polynomial:
        """With side = 1 for "or" and -1 for "and": (1 + α) * step = f + g + side * root."""
        step, add = self.terms.steps[place], self.terms.add
        alpha = rational(step.parameter)
        side = 1 if step.operation == "or" else -1
        square, cross = self.product(f + g, f + g), self.product(f, g)
        if square is None or cross is None:
            return None
        scaled = add("mul", add("const", parameter=1 + step.parameter), place)
        written = add("sub", *(scaled, add("add", *step.operands))[::side])
        root = self._generator(place, "root", square - 2 * (1 + alpha) * cross, written)
        return None if root is None else (f + g + side * root) / (1 + alpha)

    def _inverse(self, place: int, divisor: int) -> Polynomial:
        p = self._polynomials[divisor]
        if p.is_constant() and not p.is_zero():
            return self.ring.constant(1 / p.leading_coefficient())
        return self._generator(place, "inverse", p, self.terms.add("pow", divisor, parameter=-1))

    def _generator(self, place: int, kind: Any, argument: Polynomial, value: int | None = None) -> Polynomial:
        """The generator that a step brings in. `value` is the place of its value, if that is another step."""
        key = kind, str(argument)
        if key not in self._numbers:
            if argument is None or len(self.generators) == self.ring.nvars():
                return None
            self._numbers[key] = len(self.generators)
            self.generators.append(Generator(place if value is None else value, kind, argument))
        self.introduced[place] = self._numbers[key]
        return self.ring.gen(self._numbers[key])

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

    def coefficients(self, p: Polynomial, number: int) -> list[Polynomial]:
        """The c[k] for which p is the sum of c[k] * generator**k."""
        found = []
        while not p.is_zero():
            found.append(p.subs({number: 0}))
            p = (p - found[-1]) / self.ring.gen(number)
        return found

    def without_inverse(self, p: Polynomial, number: int) -> Polynomial:
        """p * q**n, for a polynomial p of degree n in the generator 1/q."""
        return self._horner(self.coefficients(p, number), self.generators[number].argument)

    def without_squares(self, p: Polynomial, number: int) -> Polynomial:
        """p, with q in place of each square of the generator sqrt(q)."""
        coefficients, q = self.coefficients(p, number), self.generators[number].argument
        even, odd = (self._horner(coefficients[start::2][::-1], q) for start in (0, 1))
        return None if even is None or odd is None else even + odd * self.ring.gen(number)

    def _horner(self, coefficients: list[Polynomial], q: Polynomial) -> Polynomial:
        """The first coefficient goes with the highest power of q."""
        total = 0 * q
        for coefficient in coefficients:
            if (total := self.product(total, q)) is None:
                return None
            total = total + coefficient
        return total
