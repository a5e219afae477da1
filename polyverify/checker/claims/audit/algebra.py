"""Steps as exact polynomials in the inputs and in generators, which stand for all that is not polynomial."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

from flint import fmpq, fmpq_mpoly_ctx

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.terms import Terms
from polyverify.checker.network.strict_json import require

Polynomial = Any
# Past these sizes a step has no polynomial. That loses power, never soundness.
MAX_TERMS = 4000
MAX_DEGREE = 24
MAX_GENERATORS = 96
MAX_BITS = 20_000
MAX_BYTES = 1 << 27  # of all the steps' polynomials together
POSITIVE = ("exp", "sigmoid", "gaussian", "pi")
SIGN_KEEPING = ("root", "inverse", "tanh", "arctan", "arcsin", "arctanh", "silu")


@dataclass(frozen=True)
class Generator:
    """A variable of the polynomials, whose value is that of the step at `place`.

    `kind` is "root" (the square root of `argument`), "inverse", the name of a function, or "input".
    """

    place: int
    kind: Any
    argument: Polynomial = None

    @property
    def sign_like(self) -> Polynomial:
        """A polynomial in earlier generators that has this one's sign, or None if none is known."""
        if self.kind in POSITIVE:
            return 0 * self.argument + 1
        if self.kind == "log":
            return self.argument - 1
        return self.argument if self.kind in SIGN_KEEPING else None


def rational(value: Fraction) -> Any:
    """A Python fraction as FLINT's rational, which polynomials have for coefficients."""
    return fmpq(value.numerator, value.denominator)


def fraction(value: Any) -> Fraction:
    """FLINT's rational as a Python fraction."""
    return Fraction(int(value.p), int(value.q))


def _bits(p: Polynomial) -> int:
    """The size of a polynomial's longest numerator or denominator."""
    return max((int(c.height_bits()) for c in p.coeffs()), default=0)


class Algebra:
    """The polynomial of each step, or None where that would be too large.

    Generators are free: sqrt(q)**2 is not reduced to q. So an identity holds whatever their values.
    """

    def __init__(self, terms: Terms, inputs: int) -> None:
        self.terms = terms
        self.inputs = inputs
        opaque = sum(step.operation in ("call", "div", "pow", "pi", "and", "or") for step in terms.steps)
        self.ring = fmpq_mpoly_ctx.get(("g", inputs + min(opaque, MAX_GENERATORS)), "lex")
        self.generators = [Generator(terms.add("input", parameter=i), "input") for i in range(inputs)]
        self._numbers: dict[tuple[Any, str], int] = {}
        self._polynomials: dict[int, Polynomial] = {}
        self._bytes = 0

    def polynomial(self, place: int) -> Polynomial:
        """The polynomial of a step, or None."""
        for i in self.terms.needed([place], self._polynomials):
            p = self._polynomials[i] = self._convert(i) if self._bytes < MAX_BYTES else None
            self._bytes += 0 if p is None else len(p) * (8 + self.ring.nvars() + _bits(p) // 4)
        return self._polynomials[place]

    def known(self, place: int) -> Polynomial:
        """The polynomial of a step that a certificate needs to have one."""
        require(self.polynomial(place) is not None, "a polynomial is past the limits on size")
        return self._polynomials[place]

    def product(self, a: Polynomial, b: Polynomial) -> Polynomial:
        """The product, or None if that or a factor is too large."""
        if a is None or b is None or len(a) * len(b) > 25 * MAX_TERMS:
            return None
        self.terms.work.spend(CALL + len(a) * len(b) * (10 + _bits(a) * _bits(b) // 2**16))
        result = a * b
        small = len(result) <= MAX_TERMS and result.total_degree() <= MAX_DEGREE
        return result if small and _bits(result) <= MAX_BITS else None

    def _convert(self, place: int) -> Polynomial:
        """The polynomial of a step, from those of its operands."""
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
                return self.product(x[0], self._inverse(step.operands[1]))
            case "pow", exponent:
                base = x[0] if exponent >= 0 else self._inverse(step.operands[0])
                return reduce(self.product, [base] * abs(exponent), self.ring.constant(1))
            case "call", "abs":
                return self._generator(place, "root", self.product(x[0], x[0]))
            case "call", name:
                return self._generator(place, "root" if name == Fraction(1, 2) else name, x[0])
            case "pi", _:
                return self._generator(place, "pi", self.ring.constant(0))
        return self._r_operation(place, *x)

    def _r_operation(self, place: int, f: Polynomial, g: Polynomial) -> Polynomial:
        """The printed formula of an R-operation.

        With side = 1 for "or" and -1 for "and": (1 + α)·step = f + g + side·√((f + g)² - 2(1 + α)fg).
        """
        step, add = self.terms.steps[place], self.terms.add
        alpha = rational(step.parameter)
        side = 1 if step.operation == "or" else -1
        square, cross = self.product(f + g, f + g), self.product(f, g)
        if square is None or cross is None:
            return None
        scaled = add("mul", add("const", parameter=1 + step.parameter), place)
        total = add("add", *step.operands)
        written = add("sub", scaled, total) if side > 0 else add("sub", total, scaled)
        root = self._generator(written, "root", square - 2 * (1 + alpha) * cross)
        return None if root is None else (f + g + side * root) / (1 + alpha)

    def _inverse(self, divisor: int) -> Polynomial:
        """The polynomial for 1 over a step: a constant if the step is one, and else a generator."""
        p = self._polynomials[divisor]
        if p.is_constant() and not p.is_zero():
            return self.ring.constant(1 / p.leading_coefficient())
        return self._generator(self.terms.add("pow", divisor, parameter=-1), "inverse", p)

    def _generator(self, place: int, kind: Any, argument: Polynomial) -> Polynomial:
        """The generator for a function of a polynomial. If it is new, the step at `place` gives its value."""
        key = kind, str(argument)
        if key not in self._numbers:
            if argument is None or len(self.generators) == self.ring.nvars():
                return None
            self._numbers[key] = len(self.generators)
            self.generators.append(Generator(place, kind, argument))
        return self.ring.gen(self._numbers[key])

    def generators_in(self, *polynomials: Polynomial) -> set[int]:
        """The numbers of the generators, inputs aside, that occur in any of these."""
        return {i for p in polynomials for i, n in enumerate(p.degrees()) if n > 0 and i >= self.inputs}

    def in_inputs(self, p: Polynomial) -> bool:
        """Whether p is a polynomial in the inputs alone, with no other generator."""
        return p is not None and not self.generators_in(p)

    def value(self, p: Polynomial, point: Sequence[Fraction], cell: Interval) -> Fraction | None:
        """The value at a point of the cell, if the generators in it are known exactly there, as cos(0) is."""
        if p is None:
            return None
        values = [*point, *[Fraction(0)] * (self.ring.nvars() - self.inputs)]
        for number in self.generators_in(p):
            known = self.terms.values([self.generators[number].place], cell)
            if known.lo != known.hi:
                return None
            values[number] = Fraction(known.lo.item())
        return fraction(p(*map(rational, values)))
