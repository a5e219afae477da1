import sympy as sp
import z3

from proofs.prover import holds, size

a, b, t, x, rises, falls, up, down, slope, width = z3.Reals("a b t x rises falls up down slope width")


def test_cuts():
    p = (t - b) / a
    assert holds((a * x + b >= t) == (x >= p), a > 0) and holds((a * x + b > t) == (x > p), a > 0)
    assert holds((a * x + b >= t) == z3.Not(x > p), a < 0) and holds((a * x + b > t) == z3.Not(x >= p), a < 0)
    assert not holds((a * x + b >= t) == z3.Not(x >= p), a < 0)


def test_multiplying_a_series_by_a_line():
    v, offset, *s = sp.symbols("v t s:5")
    product = sp.Poly((v + offset) * sum(c * offset**k for k, c in enumerate(s)), offset)
    assert all(product.nth(k) == v * s[k] + s[k - 1] for k in range(1, 5))
    assert product.nth(2) != v * s[2]


def test_b_splines_are_continuous_on_distinct_knots():
    """A hat is continuous, and the recursion keeps continuity: it multiplies by lines and adds."""
    u, t0, t1, t2 = sp.symbols("u t:3")
    rising, falling = (u - t0) / (t1 - t0), (t2 - u) / (t2 - t1)
    assert [rising.subs(u, t0), rising.subs(u, t1) - falling.subs(u, t1), falling.subs(u, t2)] == [0, 0, 0]
    assert falling.subs(u, t1) != 0  # what is left where t0 = t1


def test_lagrange_s_remainders():
    """The remainder is the fourth derivative against a positive kernel, whose integral is t⁴/24 or 4t³/24."""
    h, s, *c = sp.symbols("t s c:8")
    f = sum(coefficient * s**k for k, coefficient in enumerate(c))
    for order, weight in ((0, h**4), (1, 4 * h**3)):
        kernel = (h - s) ** (3 - order) / sp.factorial(3 - order)
        rest = sum(coefficient * h**k for k, coefficient in enumerate(c) if k > 3).diff(h, order)
        assert sp.expand(sp.integrate(sp.expand(kernel * f.diff(s, 4)), (s, 0, h)) - rest) == 0
        assert sp.expand(24 * sp.integrate(kernel, (s, 0, h))) == weight != h ** (4 - order) / 2


def test_jumps():
    some = up >= 0, up <= rises, down >= 0, down <= falls
    assert holds(z3.Or(size(up - down) <= rises, size(up - down) <= falls), *some)
    assert not holds(size(up - down) <= size(rises - falls), *some)
    quotient = (slope * width + up - down) / width
    assert holds(quotient >= slope, *some, width > 0, falls == 0)
    assert not holds(quotient >= slope, *some, width > 0)
