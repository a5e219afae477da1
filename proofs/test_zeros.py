from itertools import product

import sympy
import z3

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


def test_a_convex_atom_is_positive_on_one_side_of_its_zero():
    slope, ahead, behind, t = z3.Reals("slope ahead behind t")
    positive = z3.Or(slope * t + ahead * t * t > 0, -slope * t + behind * t * t > 0)
    assert holds(positive, ahead > 0, behind > 0, t > 0)
    assert not holds(positive, ahead >= 0, behind >= 0, t > 0)


def test_raising_every_zero_commutes_with_monotone_operations():
    def raised(x):
        return x or 1

    def commutes(operation):
        pairs = product((-1, 0, 1), repeat=2)
        return all(operation(raised(x), raised(y)) == raised(operation(x, y)) for x, y in pairs)

    assert commutes(min) and commutes(max)
    assert not commutes(int.__mul__)


def test_opposite_sides_of_the_parallelogram_have_opposite_signs():
    value, own, other, t = z3.Reals("value own other t")
    claim = z3.And(own * (value + own + other * t) > 0, own * (value - own + other * t) < 0)
    assert holds(claim, size(t) <= 1, size(own) > size(other) + size(value))
    assert not holds(claim, size(t) <= 1, size(own) > size(other), size(own) > size(value))
