import sympy as sp
import z3

from proofs.prover import holds, size

u, v, c1, c2, r, t = z3.Reals("u v c1 c2 r t")
UNIT = size(u) <= 1, size(v) <= 1


def t2(x):
    return 2 * x * x - 1


def test_economising_a_cube():
    assert holds(size(t * t * t - 3 * r * r * t / 4) <= r * r * r / 4, size(t) <= r)
    assert not holds(size(t * t * t - 3 * r * r * t / 4) <= r * r * r / 5, size(t) <= r)


def test_the_peak_of_a_parabola():
    def is_peak(at):
        return holds(c1 * u + c2 * t2(u) <= size(c1) * at + c2 * t2(at), *UNIT)

    assert is_peak(z3.If(z3.And(c2 < 0, size(c1) < -4 * c2), size(c1) / (-4 * c2), 1))
    assert not is_peak(1)


def test_a_patch_in_a_member_s_coordinate():
    alpha, beta, w = sp.symbols("alpha beta w")
    rest = sp.expand(t2(alpha + beta * w) - 4 * alpha * beta * w - beta**2 * t2(w))
    assert rest == 2 * alpha**2 + beta**2 - 1 != t2(alpha)


def test_mixed_terms():
    assert holds(size(u * v) <= (t2(u) + 1) / 4 + (t2(v) + 1) / 4)
    assert not holds(size(u * v) <= (t2(u) + 1) / 5 + (t2(v) + 1) / 5, *UNIT)


def test_the_product_of_two_forms():
    """What the product leaves out is a sum of products of two parts, and the bound is that same sum."""
    c, line, square, e, d, other_line, other_square, f = parts = sp.symbols("c L Q e d M R f")
    kept = c * (d + other_line + other_square) + d * (line + square) + line * other_line
    left_out = sp.expand((c + line + square + e) * (d + other_line + other_square + f) - kept)
    dropped = line * other_square + square * (other_line + other_square)
    carried = e * (d + other_line + other_square + f) + f * (c + line + square)
    assert set(sp.Poly(left_out, *parts).coeffs()) == {1}  # so each part may be replaced by its size
    assert sp.expand(dropped + carried) == left_out != sp.expand(dropped + carried - e * f)
