import math
from fractions import Fraction
from types import SimpleNamespace

import pytest
import sympy as sp
import z3

from polyverify.checker.bounds.cells import cuts_of
from proofs.prover import holds, size

x, rises, falls, up, down, slope, width = z3.Reals("x rises falls up down slope width")


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (3, 1), (-3, 1), (0, 0), (0, 1), (0, -1)])
def test_the_cuts_count_the_piece_at_every_real(scale, shift):
    basis = SimpleNamespace(breaks=(-2.0, 0.0, 1.0), strict_breaks=(0.0,))
    cuts = cuts_of(SimpleNamespace(basis=basis, a=Fraction(scale), b=Fraction(shift)))
    u = scale * x + shift
    piece = z3.Sum([u >= knot for knot in basis.breaks] + [u > knot for knot in basis.strict_breaks])

    def passed(cuts):
        tests = [True if p == -math.inf else x > p if strict else x >= p for p, strict in cuts]
        count = z3.Sum([z3.If(test, 1, 0) for test in tests])
        return len(cuts) - count if scale < 0 else count

    assert holds(passed(cuts) == piece)
    assert not scale or not holds(passed([(p, not strict) for p, strict in cuts]) == piece)


def test_b_splines_are_continuous_on_distinct_knots():
    """A hat is continuous, and the recursion keeps continuity: it multiplies by lines and adds."""
    u, t0, t1, t2 = sp.symbols("u t:3")
    rising, falling = (u - t0) / (t1 - t0), (t2 - u) / (t2 - t1)
    assert [rising.subs(u, t0), rising.subs(u, t1) - falling.subs(u, t1), falling.subs(u, t2)] == [0, 0, 0]
    assert falling.subs(u, t1) != 0  # what is left where t0 = t1


def test_lagrange_s_remainders():
    """The remainder is the fourth derivative against a positive kernel, whose integral is `weight` / 24."""
    h, s, *c = sp.symbols("t s c:8")
    f = sum(coefficient * s**k for k, coefficient in enumerate(c))
    for order, weight in ((0, h**4), (1, 4 * h**3), (2, 12 * h**2)):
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
