"""The inequalities of code.md. Each has a falsified twin."""

from types import SimpleNamespace

import pytest
import z3

from polyverify.checker.claims.export import precision
from proofs.prover import holds, size

x, y, a, b, e, f, u, tiny = z3.Reals("x y a b e f u tiny")
NEAR = size(a - x) <= e, size(b - y) <= f  # a and b are the computed x and y


def least(p, q):
    return z3.If(p < q, p, q)


def sign(p):
    return z3.If(p > 0, 1, z3.If(p < 0, -1, 0))


@pytest.fixture
def on_symbols(monkeypatch):
    """`Precision` and `Rounded` in exact arithmetic, where nothing overflows."""
    monkeypatch.setattr(precision, "rounded_up", lambda value: value)
    monkeypatch.setattr(precision, "np", SimpleNamespace(where=lambda fits, error, _: error, nan=None))


def test_rounding_a_result_that_has_an_error(on_symbols):
    rounded = size(b - a) <= u * size(a) + tiny, size(a - x) <= e, u > 0, tiny > 0
    error = precision.Precision(float, u, tiny, 1.0).rounded(size(x), e).error
    assert holds(size(b - x) <= error, *rounded)
    assert not holds(size(b - x) <= error - u * e, *rounded)


def test_product(on_symbols):
    exact, moved = precision.Precision(float, 0, 0, 1.0), (size(a) <= e, size(b) <= f)
    error = (precision.Rounded(exact, size(x), e) * precision.Rounded(exact, size(y), f)).error
    change = size((x + a) * (y + b) - x * y)
    assert holds(change <= error, *moved)
    assert not holds(change <= error - e * f, *moved)


def test_minimum():
    assert holds(size(least(a, b) - least(x, y)) <= -least(-e, -f), *NEAR)
    assert not holds(size(least(a, b) - least(x, y)) <= least(e, f), *NEAR)


def test_inverse():
    assert holds(size(1 / a - 1 / x) <= e / size(x * a), NEAR[0], x * a > 0)
    assert not holds(size(1 / a - 1 / x) <= e / (x * x), NEAR[0], x * a > 0)


def test_root_of_a_value_that_may_have_become_negative():
    roots = y >= 0, y * y == x, b >= 0, b * b == -least(-a, 0), NEAR[0]
    assert holds(z3.And((b - y) ** 2 <= e, size(b - y) * y <= e), *roots)
    assert not holds(2 * size(b - y) * y <= e, *roots)


def test_length_moves_by_at_most_the_move_of_one_side():
    lengths = e >= 0, e * e == x * x + y * y, f >= 0, f * f == a * a + y * y
    assert holds(size(f - e) <= size(a - x), *lengths)
    assert not holds(2 * size(f - e) <= size(a - x), *lengths)


@pytest.mark.parametrize("unit", [z3.Q(1, 2**24), z3.Q(1, 2**53)])
def test_rounding_within_a_length(unit):
    """x is the exact length, y the root of the rounded sum, and a the root of `tiny`."""
    rounded = x >= 0, y >= 0, a >= 0, size(y * y - x * x) <= (2 * unit + unit * unit) * x * x + 4 * a * a
    assert holds(size(y - x) <= 2 * unit * x + 2 * a, *rounded)
    assert not holds(size(y - x) <= 2 * unit * x + a, *rounded)


alpha, root, ratio, theta, guard = z3.Reals("alpha root ratio theta guard")
ROOT = alpha > -1, alpha < 1, root >= 0, root * root == x * x + y * y - 2 * alpha * x * y
DIVISOR = root + size(x + y)


def test_the_form_of_a_conjunction_that_code_uses():
    def rest(factor):
        return (x + y - root - factor * least(x + y, 0)) * DIVISOR == 2 * (1 + alpha) * x * y

    assert holds(rest(2), *ROOT)
    assert not holds(rest(1), *ROOT)


def test_no_operand_is_much_above_the_divisor():
    assert holds(size(x) <= DIVISOR, *ROOT, alpha >= 0)
    assert holds((1 - alpha * alpha) * x * x <= root * root, *ROOT)
    assert not holds(size(x) <= DIVISOR, *ROOT)


def test_dividing_by_the_guarded_divisor():
    """x is D, a is W, y is T, and b is T'. The size of T is at most 2m**2 / D."""
    rounded = size(a - x - guard) <= theta * x + guard / 2, theta >= 0, 2 * theta <= 1, guard > 0, x >= 0
    given = *rounded, size(y) <= 2 * ratio * ratio * x, b * a == y * x
    assert holds(z3.And(2 * a >= x + guard, size(b) <= 2 * size(y)), *given)
    assert holds(size(b - y) <= 2 * theta * size(y) + 6 * ratio * ratio * guard, *given)
    assert not holds(size(b - y) <= theta * size(y) + 6 * ratio * ratio * guard, *given)
    assert not holds(size(b - y) <= 2 * theta * size(y) + ratio * ratio * guard, *given)


@pytest.mark.parametrize("unit", [z3.Q(1, 2**24), z3.Q(1, 2**53)])
def test_three_roundings_in_a_row(unit):
    """T' is multiplied by three factors within u of 1, and the first underflow by two of them and 2fg."""
    factors = [size(factor - 1) <= unit for factor in (a, b, e)]
    assert holds(z3.And(size(a * b * e - 1) <= 4 * unit, 2 * size(b * e) <= 3), *factors)
    assert not holds(size(a * b * e - 1) <= 3 * unit, *factors)


def test_one_more_addition():
    """With x = n*u: the step of the induction for (1 + u)**n <= 1 / (1 - n*u)."""
    assert holds((1 + u) / (1 - x) <= 1 / (1 - x - u), u > 0, x >= 0, x + u < 1)
    assert not holds((1 + u) * (1 + x) <= 1 + x + u, u > 0, x >= 0, x + u < 1)


def test_a_break_stands_for_any_cut_since_the_float_before_it():
    """a and b are neighbouring floats, x is a float, and y is the cut."""
    floats = a < b, z3.Or(x <= a, x >= b)
    assert holds((x >= y) == (x >= b), *floats, a < y, y <= b)
    assert holds((x > y) == (x >= b), *floats, a <= y, y < b)
    assert not holds((x >= y) == (x >= b), *floats, a <= y, y <= b)


def test_a_side_is_sound_at_the_clamped_point_and_beyond():
    """x and y are the constraint at the two points, a is its computed value, and f the band."""
    side = z3.If(a > f, 1, z3.If(a < -f, -1, 0))
    claim = z3.If(side == 0, size(y) <= 2 * f, z3.And(side == sign(x), side == sign(y)))
    assert holds(claim, NEAR[0], size(y - x) <= e, 2 * e <= f)
    assert not holds(claim, NEAR[0], size(y - x) <= e, e <= f)


def test_minimum_keeps_sides_sound():
    sound = z3.Or(a == 0, a == sign(x)), z3.Or(b == 0, b == sign(y))
    assert holds(z3.Or(least(a, b) == 0, least(a, b) == sign(least(x, y))), *sound)
    assert not holds(least(a, b) == sign(least(x, y)), *sound)
