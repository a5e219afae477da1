"""The lemma of alternation.md."""

import pytest
import sympy
import z3

from proofs.prover import holds, size


def divided_difference(points, power):
    return sympy.cancel(
        sympy.together(sum(x**power / sympy.prod(x - y for y in points if y != x) for x in points))
    )


@pytest.mark.parametrize("degree", range(4))
def test_the_weights_annihilate_the_degree_and_no_more(degree):
    points = sympy.symbols(f"x:{degree + 2}")
    assert [divided_difference(points, power) for power in range(degree + 2)] == [0] * (degree + 1) + [1]


def test_each_term_keeps_the_sum_within_the_error_times_the_weights():
    total, weights, w, r, error = z3.Reals("total weights w r error")
    given = size(total) <= error * weights, size(r) <= error
    assert holds(size(total + w * r) <= error * (weights + size(w)), *given)
    assert not holds(size(total + w * r) <= error * (weights + w), *given)


def test_three_points_bound_every_line_and_the_bound_is_attained():
    x, a, b, error, *f = z3.Reals("x a b error f0 f1 f2")
    near = [size(value - a - b * point) <= error for value, point in zip(f, (0, x, 1), strict=True)]
    weighted = size((1 - x) * f[0] - f[1] + x * f[2])  # the weights times x(1 - x); their sizes add up to 2
    assert holds(weighted <= 2 * error, x > 0, x < 1, *near)
    assert not holds(weighted < 2 * error, x > 0, x < 1, error > 0, *near)
