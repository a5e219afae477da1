import numpy as np
import sympy
import z3

from polyverify.checker.bounds.variable_terms import tangent_point
from proofs.prover import holds

b, d, t, lo, hi = z3.Reals("b d t lo hi")


def test_adding_multiples_of_the_equations_separates_the_variables():
    x, y, c, first, second = sympy.symbols("x y c first second")
    p, q, r, s, u, v = sympy.symbols("p q r s u v", cls=sympy.Function)
    hidden = p(x) + q(y) + c, r(x) + s(y)
    h, k = sympy.symbols("h k")
    parts = first * p(x) + second * r(x), first * q(y) + second * s(y), u(h) - first * h, v(k) - second * k
    separated = (first * c + sum(parts)).subs({h: hidden[0], k: hidden[1]})
    assert sympy.expand(separated - u(hidden[0]) - v(hidden[1])) == 0
    assert sympy.expand(separated - first * c - u(hidden[0]) - v(hidden[1])) != 0


def test_a_product_is_a_paired_term():
    v, partner, a, shift, c, e = sympy.symbols("v partner a shift c e")
    p, q = a * v + shift, c * partner + e
    assert sympy.expand(c / (2 * a) * sympy.diff(p**2, v) * partner + e * p - p * q) == 0
    assert sympy.expand(c / 2 * sympy.diff(p**2, v) * partner + e * p - p * q) != 0


def test_half_a_square_lies_below_its_chord_or_its_tangent():
    below_tangent = b * d * d / 2 <= b * (t * d - t * t / 2)
    assert holds(below_tangent, b < 0) and not holds(below_tangent, b > 0)
    below_chord = b * d * d * (hi - lo) <= b * (lo * lo * (hi - d) + hi * hi * (d - lo))
    assert holds(below_chord, b >= 0, lo <= d, d <= hi) and not holds(below_chord, lo <= d, d <= hi)


def test_a_looser_bend_never_gives_a_lower_bound():
    """The search relies on this: its windows are wider than the checker's."""
    ends = np.sort(np.random.default_rng(0).integers(-9, 10, (2, 500)), axis=0).astype(float)
    touch, middle = tangent_point(*ends), ends.mean(axis=0)
    assert (touch * ends - touch**2 / 2 >= 0).all() and not (middle * ends - middle**2 / 2 >= 0).all()


def test_the_maximum_of_lines_lies_below_its_chord():
    p, q, r, s, share = z3.Reals("p q r s share")

    def top(x, pick):
        return z3.If(pick(p + q * x, r + s * x), p + q * x, r + s * x)

    for pick, is_true in ((lambda x, y: x >= y, True), (lambda x, y: x <= y, False)):
        claim = top(share, pick) <= (1 - share) * top(0, pick) + share * top(1, pick)
        assert holds(claim, share >= 0, share <= 1) == is_true
