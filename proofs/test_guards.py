import z3

from proofs.prover import holds, size

a, b, c, d, e, t, q, w, room, margin = z3.Reals("a b c d e t q w room margin")


def least(x, y):
    return z3.If(x < y, x, y)


def test_a_convex_node_stays_at_most_0_between_two_such_points():
    between = t >= 0, t <= 1, a <= 0, b <= 0
    assert holds(c <= 0, *between, c <= (1 - t) * a + t * b)
    assert not holds(c <= 0, *between, c >= (1 - t) * a + t * b)


def test_squares_and_sizes_are_convex_and_cubes_are_not():
    def convex(function):
        return holds(function((1 - t) * a + t * b) <= (1 - t) * function(a) + t * function(b), t >= 0, t <= 1)

    assert convex(lambda x: x * x) and convex(size) and not convex(lambda x: x * x * x)


def test_a_minimum_has_the_larger_error_of_its_operands():
    claim = size(least(a, b) - least(c, d)) <= e
    assert holds(claim, size(a - c) <= e, size(b - d) <= e) and not holds(claim, size(a - c) <= e)


def test_a_float_difference_is_positive_only_if_the_exact_one_is():
    x, y = z3.FPs("x y", z3.Float16())
    positive = z3.fpGT(z3.fpSub(z3.RNE(), x, y), 0)
    assert holds(z3.fpGT(x, y), positive) and not holds(z3.fpGT(x, y), z3.fpGEQ(z3.fpSub(z3.RNE(), x, y), 0))
    assert holds(room > 0, size(c - room) <= margin, c > margin)


def test_an_integer_weight_loses_no_more_than_its_slack():
    known = size(q) <= 2**15, size(d) <= 1
    assert holds(a * (q + d) >= w * q - size(a) - 2**15 * size(a - w), *known)
    assert not holds(a * (q + d) >= w * q - 2**15 * size(a - w), *known)
