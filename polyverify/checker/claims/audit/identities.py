"""The circuit for a formula's sign, from the identities that the certificate lists (proofs/signs.md).

An identity names steps, and is checked by multiplying out their polynomials. It gives the first of them a
circuit made of the others'. A step that neither an identity nor its own operation explains is an atom.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.algebra import Algebra, Polynomial
from polyverify.checker.claims.audit.circuits import TRUE, Circuits
from polyverify.checker.claims.audit.limits import Work
from polyverify.checker.claims.audit.terms import SIGN_OPERATIONS, Terms
from polyverify.checker.network.formula import Step
from polyverify.checker.network.strict_json import Rejected, require

_FALSE = "an identity between signs is not proved"


class Identities:
    """The steps of a region's formula R and a gate's formula G, with what has been proved about their signs.

    `places` has the place in `terms` of each step of R, and then of G. `axes` are the inputs that they read,
    and `parts` the steps on whose signs theirs rest.
    """

    def __init__(self, region: Sequence[Step], gate: Sequence[Step], work: Work) -> None:
        self.terms = terms = Terms(work)
        self.region_steps = region
        self.axes = sorted({step.parameter for step in (*region, *gate) if step.operation == "input"})
        self.places = terms.include(region, self.axes) + terms.include(gate, self.axes)
        self.formulas = self.places[len(region) - 1], self.places[-1]
        self.algebra = Algebra(terms, len(self.axes))
        # Polynomials share limits, so those of the formulas' own parts come first.
        self.parts = terms.sign_parts(self.formulas)
        for place in self.parts:
            self.algebra.polynomial(place)
        self.circuits = Circuits(work)
        self.circuit_of: dict[int, int] = {}
        self.nonnegative: set[str] = set()  # polynomials that are proved to be at least 0 for all inputs

    def circuit(self, place: int) -> int:
        """The circuit that has the sign of a step, wherever the step is defined."""
        for i in self.terms.needed([place], self.circuit_of, SIGN_OPERATIONS):
            step = self.terms.steps[i]
            match step.operation, [self.circuit_of.get(operand, 0) for operand in step.operands]:
                case "const", _:
                    circuit = TRUE * ((step.parameter > 0) - (step.parameter < 0))
                case "neg", [a]:
                    circuit = -a
                case "and", [a, b]:
                    circuit = self.circuits.both(a, b)
                case "or", [a, b]:
                    circuit = -self.circuits.both(-a, -b)
                case "mul" | "div", [a, b]:
                    circuit = self.circuits.times(a, b)
                case _:
                    circuit = self.circuits.atom(i)
            self.circuit_of[i] = circuit
        return self.circuit_of[place]

    def without(self, step: int, operand: int | None) -> int:
        """The circuit of the region with one operand of one Boolean step left out or, for None, all of it."""
        if operand is None:
            require(step == len(self.region_steps) - 1, "the step is not the whole region")
            return TRUE
        require(self.region_steps[step].operation in ("and", "or"), "the step is not Boolean")
        return self.circuit(self.terms.include(self.region_steps, self.axes, (step, operand))[-1])

    def floor(self, rest: int, *squares: int) -> tuple[Polynomial, float]:
        """The polynomial rest + Σ c·s², for steps c, s, c, s, ..., and a lower bound on it for all real inputs."""
        total = self.algebra.known(rest)
        for weight, base in zip(squares[::2], squares[1::2], strict=True):
            require((self.terms.constant(weight) or 0) > 0, _FALSE)
            s = self.algebra.known(base)
            total += self.algebra.known(weight) * self._times(s, s)
        ends = np.full((len(self.axes), 1), np.inf)
        return total, float(self.terms.values([rest], Interval(-ends, ends)).lo.item())

    def add(self, rule: str, *places: int) -> None:
        """Check one identity, and use it from now on."""
        if rule == "nonnegative":
            p, least = self.floor(*places)
            require(least >= 0, _FALSE)
            self.nonnegative.add(str(p))
        elif rule == "equal":
            step, other = places
            require(self.algebra.known(step) == self.algebra.known(other), _FALSE)
            self.circuit_of.setdefault(step, self.circuit(other))
        else:
            self.circuit_of.setdefault(places[0], self._without_generator(rule, *places))

    def _times(self, a: Polynomial, b: Polynomial) -> Polynomial:
        """A product that an identity needs. One past the limits on size rejects it."""
        product = self.algebra.product(a, b)
        require(product is not None, _FALSE)
        return product

    def _without_generator(self, rule: str, step: int, generator: int, *parts: int) -> int:
        """The rules that remove from a polynomial p the generator g, whose argument is q."""
        p, g = self.algebra.known(step), self.algebra.known(generator)
        number = self.algebra.ring.gens().index(g)
        kind, q = self.algebra.generators[number].kind, self.algebra.generators[number].argument
        given = [self.algebra.known(part) for part in parts]
        # Only a generator that p or q holds is known to be defined wherever p is.
        require(kind != "input" and number in self.algebra.generators_in(p), _FALSE)
        require(self.algebra.generators_in(*given) <= self.algebra.generators_in(p, q), _FALSE)
        match rule, given:
            case "function", [a] if p == g and a == self.algebra.generators[number].sign_like:
                return self.circuit(parts[0])
            case "inverse", [a, k, b] if kind == "inverse" and b == q:
                degree = int(p.degrees()[number])
                require(reduce(self._times, [q] * degree, p) == a + self._times(k, g * q - 1), _FALSE)
                numerator = self.circuit(parts[0])
                return self.circuits.times(numerator, self.circuit(parts[2]) if degree % 2 else TRUE)
            # Beyond the box, a clipped root's square is q only if q is not negative there either.
            case "square", [a, k] if kind == "root" and str(q) in self.nonnegative:
                require(p == a + self._times(k, g * g - q), _FALSE)
                return self.circuit(parts[0])
            case "root", [u, v] if kind == "root" and (slope := p.derivative(number)).is_constant():
                self._require_conjuncts(g - p / slope, q, u, v)
                least = self.circuits.both(self.circuit(parts[0]), self.circuit(parts[1]))
                return least if slope.leading_coefficient() < 0 else -least
        raise Rejected(_FALSE)

    def _require_conjuncts(self, w: Polynomial, q: Polynomial, u: Polynomial, v: Polynomial) -> None:
        """Require that w - √q has the sign of min(u, v)."""
        rest = self._times(w, w) - q
        if (u, v) != (w, rest):
            # With w = u + v and w² - q = c·u·v, it is the R-conjunction for α = c/2 - 1.
            cross = self._times(u, v)
            c = rest.leading_coefficient() / cross.leading_coefficient()
            require(u + v == w and rest == c * cross and c > 0, _FALSE)
            if c <= 4:
                self.nonnegative.add(str(q))
