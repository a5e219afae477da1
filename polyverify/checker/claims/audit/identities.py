"""The circuit for a formula's sign, built from the identities that the certificate lists (proofs/signs.md).

Each identity holds wherever the formula is defined. A polynomial that no identity explains is an atom.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from polyverify.checker.claims.audit.algebra import Algebra, Polynomial
from polyverify.checker.claims.audit.circuits import TRUE, ZERO, Circuits
from polyverify.checker.claims.audit.exclusions import is_nonnegative
from polyverify.checker.claims.audit.terms import SIGN_OPERATIONS
from polyverify.checker.network.strict_json import Rejected, integer, require

POSITIVE = ("exp", "sigmoid", "gaussian", "pi")
SIGN_KEEPING = ("root", "tanh", "arctan", "arcsin", "arctanh", "silu")
_FALSE = "an identity between signs is not proved"


@dataclass(frozen=True)
class Atom:
    """`sign` times the step at `place`. It is a positive multiple of `polynomial`, if there is one."""

    place: int
    sign: int
    polynomial: Polynomial


def _monic(p: Polynomial) -> tuple[int, Polynomial]:
    """The sign of the leading coefficient, and the polynomial divided by that coefficient."""
    lead = p.leading_coefficient()
    return (1 if lead > 0 else -1), p / lead


class Identities:
    """The atoms and circuits of one gate. `places` holds the place of each step that the certificate numbers."""

    def __init__(self, algebra: Algebra, places: Sequence[int], identities: Sequence[Any]) -> None:
        self.algebra = algebra
        self.circuits = Circuits(algebra.terms.work)
        self.atoms: list[Atom] = []
        self.radicands: set[str] = set()  # polynomials that are proved to be at least 0 for all values
        self._places = places
        self._of_step: dict[int, int] = {}
        self._of_monic: dict[str, int] = {}
        for identity in identities:
            p, circuit = self._derive(identity)
            require(p is not None and not p.is_constant(), _FALSE)
            sign, monic = _monic(p)
            self._of_monic.setdefault(str(monic), sign * circuit)

    def circuit(self, place: int) -> int:
        """The circuit that has the sign of a step."""
        terms, known = self.algebra.terms, self._of_step
        for i in terms.skeleton([place]):
            if i in known:
                continue
            step = terms.steps[i]
            if step.operation not in SIGN_OPERATIONS:
                p = self.algebra.polynomial(i)
                known[i] = self._new_atom(Atom(i, 1, None)) if p is None else self.sign(p)
                continue
            signs = [known[operand] for operand in step.operands]
            match step.operation:
                case "neg":
                    known[i] = -signs[0]
                case "and":
                    known[i] = self.circuits.both(*signs)
                case "or":
                    known[i] = -self.circuits.both(-signs[0], -signs[1])
                case _:
                    known[i] = self.circuits.times(*signs)
        return known[place]

    def sign(self, p: Polynomial) -> int:
        """The circuit that has the sign of a polynomial. Constant multiples of each other share theirs."""
        require(p is not None, _FALSE)
        if p.is_zero():
            return ZERO
        sign, monic = _monic(p)
        if p.is_constant():
            return sign * TRUE
        if (key := str(monic)) not in self._of_monic:
            self._of_monic[key] = self._new_atom(Atom(self.algebra.expand(monic), 1, monic))
        return sign * self._of_monic[key]

    def read(self, content: Any) -> Polynomial:
        """A polynomial of the certificate, whose variables are named by the steps that introduce them."""
        return self.algebra.read(content, lambda step: self.algebra.introduced[self._place(step)])

    def _place(self, step: Any) -> int:
        return self._places[integer(step, 0, len(self._places) - 1)]

    def _new_atom(self, atom: Atom) -> int:
        self.atoms.append(atom)
        return self.circuits.atom(len(self.atoms) - 1)

    def _derive(self, identity: Any) -> tuple[Polynomial, int]:
        """Check one identity, and return the polynomial that it is about with the circuit for its sign."""
        match identity:
            case ["atom", step]:
                place = self._place(step)
                sign, monic = _monic(self.algebra.polynomial(place))
                return monic, self._new_atom(Atom(place, sign, monic))
            case ["product", *written]:
                factors = [self.read(factor) for factor in written]
                signs = [self.sign(factor) for factor in factors]
                return reduce(self.algebra.product, factors), reduce(self.circuits.times, signs)
            case [rule, step, *written]:
                number = self.algebra.introduced[self._place(step)]
                return self._eliminate(rule, number, [self.read(p) for p in written])
        raise Rejected(_FALSE)

    def _eliminate(self, rule: str, number: int, given: list[Polynomial]) -> tuple[Polynomial, int]:
        """The identities that remove one generator, whose argument is q."""
        algebra, circuits = self.algebra, self.circuits
        generator, q = algebra.ring.gen(number), algebra.generators[number].argument
        match rule, algebra.generators[number].kind, given:
            case "function", kind, [] if kind in POSITIVE:
                return generator, TRUE
            case "function", kind, [] if kind in SIGN_KEEPING:
                return generator, self.sign(q)
            case "function", "log", []:
                return generator, self.sign(q - 1)
            case "inverse", "inverse", [p]:
                circuit = self.sign(algebra.without_inverse(p, number))
                return p, circuits.times(circuit, self.sign(q)) if p.degrees()[number] % 2 else circuit
            # Beyond the box, a clipped root's square is q only if q is not negative there either.
            case "square", "root", [p] if is_nonnegative(algebra, q):
                return p, self.sign(algebra.without_squares(p, number))
            case "root", "root", [a] if a.degrees()[number] <= 0:
                return a - generator, circuits.both(self.sign(a), self.sign(algebra.product(a, a) - q))
            case "conjunction", "root", [f, g] if (f + g).degrees()[number] <= 0:
                # With q = (f + g)² - c·f·g and c > 0, this is the R-conjunction for α = c/2 - 1.
                rest, cross = algebra.product(f + g, f + g) - q, algebra.product(f, g)
                c = rest.leading_coefficient() / cross.leading_coefficient()
                require(c > 0 and rest == c * cross, _FALSE)
                if c <= 4:
                    self.radicands.add(str(q))
                return f + g - generator, circuits.both(self.sign(f), self.sign(g))
        raise Rejected(_FALSE)
