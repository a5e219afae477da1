"""The steps of regions.md."""

import sympy
import z3

from proofs.prover import holds

BREAKS = z3.Reals("t0 t1 t2")


def piece(x):
    return z3.Sum([z3.If(t <= x, 1, 0) for t in BREAKS])


def test_equal_pieces_at_the_ends_give_one_piece():
    lo, x, hi = z3.Reals("lo x hi")
    assert holds(piece(x) == piece(lo), lo <= x, x <= hi, piece(lo) == piece(hi))
    assert not holds(piece(x) == piece(lo), lo <= x, x <= hi, piece(lo) + 1 >= piece(hi))


def test_disjoint_numbers_give_different_pieces():
    x, hi, lo, y = z3.Reals("x hi lo y")
    assert holds(piece(x) != piece(y), x <= hi, lo <= y, piece(hi) < piece(lo))
    assert not holds(piece(x) != piece(y), x <= hi, lo <= y, hi < lo)


def test_the_remainder_is_a_mean_of_the_fourth_derivative():
    x, s = sympy.symbols("x s")
    f = sum(c * x**k for k, c in enumerate(sympy.symbols("c:8")))
    rest, kernel = (
        f - sum(f.diff(x, k).subs(x, 0) * x**k / sympy.factorial(k) for k in range(4)),
        4 * (1 - s) ** 3,
    )
    mean = sympy.integrate(sympy.expand(kernel * f.diff(x, 4).subs(x, s * x)), (s, 0, 1))
    assert sympy.integrate(kernel, (s, 0, 1)) == 1
    assert sympy.expand(rest - mean * x**4 / 24) == 0
    assert sympy.expand(rest - f.diff(x, 4).subs(x, 0) * x**4 / 24) != 0
