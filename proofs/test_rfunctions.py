import pytest
import sympy
import z3

from polyverify.checker.arithmetic import r_functions
from proofs.prover import holds, size

f, g, alpha, r, s, d = z3.Reals("f g alpha r s d")
RANGE = alpha > -1, alpha <= 1
LEAST, MOST = z3.If(f < g, f, g), z3.If(f < g, g, f)


def root(r, f, g):
    return z3.And(r >= 0, r * r == f * f + g * g - 2 * alpha * f * g)


def both(f, g, r):
    return (f + g - r) / (1 + alpha)


def either(f, g, r):
    return (f + g + r) / (1 + alpha)


def test_the_checker_s_root_is_real_and_is_the_printed_one(monkeypatch):
    monkeypatch.setattr(r_functions.Interval, "exact", lambda value: value)
    monkeypatch.setattr(z3.ArithRef, "sqrt", lambda radicand: radicand, raising=False)
    radicand = r_functions._root(f, g, alpha)
    assert holds(radicand == f * f + g * g - 2 * alpha * f * g)
    assert holds(radicand >= 0, *RANGE)
    assert not holds(radicand >= 0, alpha > -1)


@pytest.mark.parametrize("law", [lambda x: x > 0, lambda x: x == 0, lambda x: x < 0], ids=["+", "0", "-"])
def test_signs_and_zero_sets(law):
    assert holds(law(both(f, g, r)) == law(LEAST), root(r, f, g), *RANGE)
    assert holds(law(either(f, g, r)) == law(MOST), root(r, f, g), *RANGE)
    assert not holds(law(both(f, g, r)) == law(MOST), root(r, f, g), *RANGE)


def test_de_morgan():
    given = root(r, f, g), root(s, -f, -g), *RANGE
    assert holds(either(f, g, r) == -both(-f, -g, s), *given)
    assert holds(both(f, g, r) == -either(-f, -g, s), *given)
    assert not holds(either(f, g, r) == both(-f, -g, s), *given)


def test_alpha_one_is_the_minimum():
    assert holds(both(f, g, r) == LEAST, root(r, f, g), alpha == 1)
    assert not holds(both(f, g, r) == LEAST, root(r, f, g), alpha == 0)


def test_scaling():
    assert holds(root(d * r, d * f, d * g), root(r, f, g), d > 0)
    assert not holds(root(d * r, d * f, d * g), root(r, f, g))


def test_the_stable_form_equals_the_printed_one():
    largest = z3.If(size(f) < size(g), size(g), size(f))
    stable = LEAST * 2 / (f / largest + g / largest + r / largest)
    assert holds(stable == both(f, g, r), root(r, f, g), f + g > 0, *RANGE)
    assert not holds(stable == both(f, g, r), root(r, f, g), f + g < 0, f * g != 0, *RANGE)


def test_slopes():
    x, y, a = sympy.symbols("x y a", real=True)
    radical = sympy.sqrt(x**2 + y**2 - 2 * a * x * y)
    slope = ((x + y - radical) / (1 + a)).diff(x)
    assert sympy.simplify(slope - (1 - (x - a * y) / radical) / (1 + a)) == 0
    assert sympy.simplify(slope - (1 - (x + a * y) / radical) / (1 + a)) != 0
    assert holds(size(f - alpha * g) <= r, root(r, f, g), *RANGE)


def test_the_lean_rises_with_w_and_shrinks_with_b():
    w, b = sympy.Symbol("w", real=True), sympy.Symbol("b", positive=True)
    lean = w / sympy.sqrt(w**2 + b**2)
    assert sympy.factor(lean.diff(w)).is_positive
    assert (lean * lean.diff(b)).is_nonpositive
    assert not lean.diff(b).is_nonpositive


def test_monotonicity():
    """Raising f by d adds d² + 2d(f - αg) to r², and |f - αg| <= r."""
    assert holds(
        root(s, f + d, g) == z3.And(s >= 0, s * s == r * r + d * d + 2 * d * (f - alpha * g)), root(r, f, g)
    )
    lean = z3.Real("lean")
    given = s >= 0, s * s == r * r + d * d + 2 * d * lean, size(lean) <= r, d >= 0
    assert holds(f + d + g - s >= f + g - r, *given)
    assert not holds(f + d + g - s > f + g - r, *given, d > 0)
