from itertools import product

import numpy as np
import sympy
import z3

from polyverify.checker.claims.audit import terms
from polyverify.checker.claims.audit.circuits import Circuits
from polyverify.checker.claims.audit.limits import Work
from proofs.prover import holds, size


def test_curvature_along_the_first_atoms_zero_set():
    """Second-order jets at a common zero, in three variables, with ∇q = μ∇p and ∂p/∂z = 1."""
    t, mu, *rest = sympy.symbols("t mu n0 n1 v0 v1 w0 w1")
    normal, (v0, v1, w0, w1) = sympy.Matrix([*rest[:2], 1]), rest[2:]
    first, second = (sympy.Matrix(3, 3, sympy.symbols(f"{name}:9")) for name in "PQ")

    def form(matrix, x):
        return (x.T * matrix * x)[0]

    v = sympy.Matrix([v0, v1, -normal[0] * v0 - normal[1] * v1])
    w = sympy.Matrix([w0, w1, -normal[0] * w0 - normal[1] * w1 - form(first, v)])
    curve = v * t + w * t**2 / 2
    p, q = normal.dot(curve) + form(first, curve) / 2, mu * normal.dot(curve) + form(second, curve) / 2

    def derivative(function, order):
        return sympy.expand(function.diff(t, order).subs(t, 0))

    assert derivative(p, 1) == derivative(p, 2) == derivative(q, 1) == 0
    assert derivative(q, 2) == sympy.expand(form(second - mu * first, v))
    assert derivative(q, 2) != sympy.expand(form(second + mu * first, v))


def test_the_checker_s_jets_are_taylor_coefficients(monkeypatch):
    t, outer = sympy.Symbol("t"), sympy.exp

    def jet(function):
        return terms._Jet(*(function.diff(t, k).subs(t, 0) / sympy.factorial(k) for k in range(3)))

    def equal(a, b):
        return all(sympy.expand(x - y) == 0 for x, y in zip(vars(a).values(), vars(b).values(), strict=True))

    f, g = (sum(c * t**k for k, c in enumerate(sympy.symbols(f"{name}:3"))) for name in "fg")
    monkeypatch.setattr(terms, "_series", lambda name, x, order: [outer(x), outer(x), outer(x) / 2])
    assert equal(jet(f) * jet(g), jet(f * g)) and equal(-jet(f) + jet(g), jet(g - f))
    assert equal(terms._apply_jet("exp", jet(f)), jet(outer(f)))


def test_a_move_with_the_checker_s_polarities_makes_each_zero_of_a_circuit_positive():
    circuits = Circuits(Work(float("inf")))
    literals = [side * circuits.atom(atom) for atom in range(3) for side in (1, -1)]
    patterns = np.array(list(product((-1, 0, 1), repeat=3))).T
    plain = 0
    for a, b, c, join in product(literals, literals, literals, (circuits.both, circuits.times)):
        root = circuits.both(-join(a, b), c)
        if rising := circuits.polarities(root):
            plain += 1
            moved = {
                atom: np.where(patterns[atom] == 0, side, patterns[atom]) for atom, side in rising.items()
            }
            before = circuits.evaluate([root], dict(enumerate(patterns)), 27)[root]
            assert (circuits.evaluate([root], moved, 27)[root] == np.where(before == 0, 1, before)).all()
    assert plain > 48


def test_opposite_sides_of_the_parallelogram_have_opposite_signs():
    value, own, other, t = z3.Reals("value own other t")
    claim = z3.And(own * (value + own + other * t) > 0, own * (value - own + other * t) < 0)
    assert holds(claim, size(t) <= 1, size(own) > size(other) + size(value))
    assert not holds(claim, size(t) <= 1, size(own) > size(other), size(own) > size(value))
