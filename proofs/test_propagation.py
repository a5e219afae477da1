import sympy as sp
import z3

from polyverify.checker.bounds.changes import Change
from proofs.prover import holds, size

old, new = (z3.Function(name, z3.RealSort(), z3.RealSort()) for name in ("g", "h"))
a, b, e, delta, omega, slope = z3.Reals("a b e delta omega slope")
ERROR = size(new(b) - old(a))
CLOSE_AT_A, CLOSE_AT_B = size(new(a) - old(a)) <= delta, size(new(b) - old(b)) <= delta
OLD_MOVES = size(old(b) - old(a)) <= omega


def test_errors_are_amplified():
    lipschitz = size(b - a) <= e, slope >= 0, size(old(b) - old(a)) <= slope * size(b - a)
    assert holds(delta + slope * e >= ERROR, CLOSE_AT_B, *lipschitz)
    assert not holds(delta + e >= ERROR, CLOSE_AT_B, *lipschitz)


def test_the_second_network_s_slope_will_not_do():
    jump = z3.Real("jump")
    pieces = size(new(b) - new(a)) <= omega + size(jump)
    assert holds(delta + omega >= ERROR, CLOSE_AT_A, pieces, jump == 0)
    assert not holds(delta + omega >= ERROR, CLOSE_AT_A, CLOSE_AT_B, pieces)


def test_the_first_network_s_range_will_not_do():
    assert not holds(delta + omega >= ERROR, CLOSE_AT_A, OLD_MOVES)


def test_products():
    p, q, dp, dq, ep, eq = z3.Reals("p q dp dq ep eq")
    change, small = (p + dp) * (q + dq) - p * q, (size(dp) <= ep, size(dq) <= eq)
    assert holds(change == (Change(p, p + dp, dp) * Change(q, q + dq, dq)).gap)
    assert holds(size(change) <= size(q) * ep + size(p) * eq + ep * eq, *small)
    assert not holds(size(change) <= size(q) * ep + size(p) * eq, *small)


def test_a_line_s_mean_is_its_value_at_the_midpoint():
    x, lo, hi, c0, c1 = sp.symbols("x a b c0 c1")
    rise = sp.expand(sp.integrate(c0 + c1 * x, (x, lo, hi)))
    assert sp.expand((hi - lo) * (c0 + c1 * (lo + hi) / 2)) == rise != sp.expand((hi - lo) * (c0 + c1 * lo))


def test_the_backward_pass_only_regroups_a_weighted_sum_of_gaps():
    weight, middle, bias, *rest = sp.symbols("mu m beta e1 e2 c1 c2")
    changes, centres = rest[:2], rest[2:]
    fans = sum(middle * e + (weight - middle) * (e - c) for e, c in zip(changes, centres, strict=True))
    difference = weight * (bias + sum(changes)) - middle * bias - fans
    assert sp.expand(difference - (weight - middle) * (bias + sum(centres))) == 0
    assert sp.expand(difference - (weight - middle) * bias) != 0
