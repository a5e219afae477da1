from itertools import product

import pytest
import sympy
import z3

from proofs.prover import holds

a, q, s, u, v, lam, mu, t = z3.Reals("a q s u v lam mu t")
ROOT = s >= 0, s * s == q


def sign(x):
    return z3.If(x > 0, 1, z3.If(x < 0, -1, 0))


def least(x, y):
    return z3.If(x < y, x, y)


def test_a_root_is_squared_away():
    assert holds(sign(a - s) == sign(least(a, a * a - q)), *ROOT)
    assert not holds(sign(a - s) == sign(a * a - q), *ROOT)


def test_the_rules_hold_where_a_root_has_ended():
    assert holds(sign(a) == sign(least(a, a * a - q)), q < 0)
    shape = q < 0, a * a - q == u * v, a == lam * u + mu * v, lam > 0, mu > 0
    assert holds(sign(a) == sign(least(u, v)), *shape)


def test_the_shape_of_a_conjunction():
    shape = *ROOT, a * a - q == u * v, a == lam * u + mu * v
    assert holds(sign(a - s) == sign(least(u, v)), *shape, lam > 0, mu > 0)
    assert not holds(sign(a - s) == sign(least(u, v)), *shape, lam > 0, mu >= 0)


def test_the_radicand_of_a_conjunction_is_never_negative():
    assert holds((lam * u + mu * v) ** 2 >= u * v, 4 * lam * mu >= 1)
    assert not holds((lam * u + mu * v) ** 2 >= u * v, 5 * lam * mu >= 1)


def test_reciprocals_are_cleared():
    assert holds(sign(u + v * t) == sign(u * q + v) * sign(q), q * t == 1)
    assert holds(sign(u + v * t + a * t * t) == sign(u * q * q + v * q + a), q * t == 1)
    assert not holds(sign(u + v * t) == sign(u * q + v), q * t == 1)


def test_functions_that_keep_the_sign_rise_through_zero():
    x = sympy.Symbol("x", real=True)

    def keeps_sign(function, domain=sympy.Reals):
        return function.subs(x, 0) == 0 and sympy.solveset(function.diff(x) <= 0, x, domain) == sympy.EmptySet

    unit = sympy.Interval.open(-1, 1)
    assert keeps_sign(sympy.atan(x)) and keeps_sign(sympy.atanh(x), unit)
    assert keeps_sign(sympy.log(1 + x), sympy.Interval.open(-1, sympy.oo))
    assert not keeps_sign(sympy.cos(x), unit)


@pytest.mark.parametrize(("operation", "safe"), [(min, True), (int.__mul__, True), (int.__add__, False)])
def test_a_known_result_holds_for_all_unknown_signs(operation, safe):
    def fillings(known):
        return [known] if known else [-1, 0, 1]

    pairs = product((-1, 0, 1), repeat=2)
    kept = (
        operation(x, y) in (0, operation(*z)) for x, y in pairs for z in product(fillings(x), fillings(y))
    )
    assert all(kept) == safe


def test_exclusions():
    none_negative = z3.And(u >= 0, v >= 0, a >= 0)
    assert holds(z3.Not(z3.And(none_negative, z3.Or(u > 0, v > 0, a > 0))), u + v + a <= 0)
    assert holds(z3.Not(none_negative), u + v + a < 0)
    assert not holds(z3.Not(none_negative), u + v + a <= 0)


def test_completing_a_square():
    assert holds(a * t * t + 2 * u * t + v <= v - u * u / a, a < 0)
    assert not holds(a * t * t + 2 * u * t + v <= v - u * u / a, a != 0)
