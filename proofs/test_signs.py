"""The checker's own circuits and tables of signs, decided for all real x and y."""

from itertools import product

import pytest
import sympy
import z3

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.algebra import POSITIVE, SIGN_KEEPING
from polyverify.checker.claims.audit.circuits import Circuits
from polyverify.checker.claims.audit.limits import Work
from polyverify.checker.claims.audit.survey import Survey
from polyverify.gates.relations import Relations
from proofs.prover import holds
from proofs.test_elementary import MEANINGS
from tests.gates.checked import gate_from

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the checker runs with these silenced


def sign(x):
    return z3.If(x > 0, 1, z3.If(x < 0, -1, 0))


class Reals:
    """The steps of a subject as z3 terms. `facts` define their roots, and keep them from dividing by zero."""

    def __init__(self, subject, ended=False):
        self.subject, self.ended, self.facts = subject, ended, []

    def value(self, place):
        step = self.subject.terms.steps[place]
        x = [self.value(operand) for operand in step.operands]
        match step.operation:
            case "input":
                return z3.Real(f"x{step.parameter}")
            case "const":
                return z3.RealVal(str(step.parameter))
            case "guard":
                return z3.If(x[0] < 0, 0, x[0]) if self.ended else x[0]
            case "call":
                root = z3.Real(f"root{place}")
                self.facts += [root >= 0, root * root == (x[0] * x[0] if step.parameter == "abs" else x[0])]
                return root
            case "div":
                self.facts.append(x[1] != 0)
                return x[0] / x[1]
            case "pow":
                return z3.Product([x[0]] * step.parameter)
        return {"neg": lambda a: -a, "add": z3.Sum, "sub": lambda a, b: a - b, "mul": z3.Product}[
            step.operation
        ](*x)

    def circuit(self, node):
        kind, a, b = self.subject.circuits.nodes[abs(node)]
        if node < 0:
            return -self.circuit(-node)
        if kind in ("const", "atom"):
            return z3.IntVal(a) if kind == "const" else sign(self.value(a))
        a, b = self.circuit(a), self.circuit(b)
        return z3.If(a < b, a, b) if kind == "and" else z3.If(a == 0, 0, z3.If(a > 0, b, -b))


RULES = {
    "equal": "x*x - y*y",
    "function": "sqrt(x)*y",
    "root of a constant": "2 - sqrt(x)",
    "root of a square": "x - abs(x)",
    "conjunction": "x + y - sqrt(x*x + y*y)",
    "disjunction with α": "2*x + y + sqrt(4*x*x + y*y - x*y)",
    "conjunction with α > 1": "x + y - sqrt(x*x + y*y - 3*x*y)",
    "inverse": "1/x - y",
    "inverse squared": "(1/x)*(1/x) - y",
    "square": "abs(x)*abs(x) - y",
}


@pytest.mark.parametrize("formula", RULES.values(), ids=RULES)
def test_the_circuit_has_the_sign_of_the_formula(formula):
    subject = gate_from(None, formula)
    assert subject.formula not in subject.circuits.atoms(subject.roots)
    reals = Reals(subject)
    value, circuit = reals.value(subject.formula), reals.circuit(subject.roots[1])
    assert holds(sign(value) == circuit, *reals.facts)
    assert not holds(sign(value) == -circuit, *reals.facts)


@pytest.mark.parametrize("formula", RULES.values(), ids=RULES)
def test_past_the_end_of_a_root_the_circuit_has_any_strict_sign_of_the_formula(formula):
    subject = gate_from(None, formula)
    reals = Reals(subject, ended=True)
    value, circuit = reals.value(subject.formula), reals.circuit(subject.roots[1])
    assert holds(sign(value) == circuit, value != 0, *reals.facts)


def test_the_radicand_of_a_conjunction_is_taken_as_nonnegative_only_if_it_is():
    for cross, nonnegative in (("-1.9", True), ("2", True), ("2.1", False)):
        subject = gate_from(None, f"x + y - sqrt(x*x + y*y - {cross}*x*y)")
        x, y = z3.Reals("x y")
        assert holds(x * x + y * y - z3.RealVal(cross) * x * y >= 0) == nonnegative
        assert bool(subject.identities.nonnegative) == nonnegative


def test_the_listed_functions_are_positive_or_keep_the_sign():
    (x,) = MEANINGS["x"].free_symbols  # a positive symbol
    meanings = MEANINGS | {"pi": sympy.pi, "inverse": 1 / x, "root": sympy.sqrt(x)}
    for name in POSITIVE:
        assert meanings[name].is_positive and meanings[name].subs(x, -x).is_positive
    # These rise through 0 on their domains.
    rising = {"tanh": 4 / (sympy.exp(x) + sympy.exp(-x)) ** 2, "arctan": 1 / (1 + x**2)}
    rising |= {"arcsin": 1 / sympy.sqrt(1 - x**2), "arctanh": 1 / (1 - x**2)}
    for name in set(SIGN_KEEPING) - {"root"}:
        if name in rising:
            assert (
                meanings[name].subs(x, 0) == 0 and sympy.simplify(meanings[name].diff(x) - rising[name]) == 0
            )
        else:
            assert meanings[name].is_positive and meanings[name].subs(x, -x).is_negative


def test_a_known_sign_holds_whatever_the_unknown_ones_are():
    circuits = Circuits(Work(float("inf")))
    a, b = circuits.atom(0), circuits.atom(1)
    roots = [circuits.both(a, b), -circuits.both(-a, -b), circuits.times(a, -b)]
    for known in product((-1, 0, 1), repeat=2):
        partly = circuits.evaluate(roots, dict(enumerate(known)), 1)
        for true in product(*([sign] if sign else [-1, 0, 1] for sign in known)):
            fully = circuits.evaluate(roots, dict(enumerate(true)), 1)
            assert all(partly[root][0] in (0, fully[root][0]) for root in roots)


@pytest.mark.parametrize(
    "region",
    [
        "x >= 0 and y >= 0 and x + y <= 0",
        "x <= 0 or x >= 1e-9",
        "(x - 1)**2 + y**2 <= 1 or (x + 1)**2 + y**2 <= 1",
    ],
)
def test_no_point_has_a_pattern_of_signs_that_the_table_leaves_out(region):
    subject = gate_from(region)
    Relations(subject).learn(Survey(subject, subject.roots, Interval([[-1.0], [-1.0]], [[1.0], [1.0]])))
    atoms, reals = subject.circuits.atoms(subject.roots), Reals(subject)
    signs, count = subject.table(atoms)
    rows = [z3.And([sign(reals.value(a)) == int(signs[a][row]) for a in atoms]) for row in range(count)]
    assert count < 3 ** len(atoms)
    assert holds(z3.Or(rows))
    assert not holds(z3.Or(rows[1:]))
