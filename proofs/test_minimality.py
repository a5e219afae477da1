"""The lemmas of minimality.md."""

import z3

from proofs.prover import holds, size


def test_the_sweep_stays_ahead_given_heredity():
    mergeable = z3.Function("mergeable", z3.IntSort(), z3.IntSort(), z3.BoolSort())
    own, own_next, other, other_next = z3.Ints("own own_next other other_next")
    hereditary = z3.Implies(
        z3.And(mergeable(other, other_next), other <= own, own < other_next), mergeable(own, other_next)
    )
    farthest = own_next >= own, z3.Implies(mergeable(own, other_next), other_next <= own_next)
    given = own >= other, mergeable(other, other_next), *farthest
    assert holds(own_next >= other_next, hereditary, *given)
    assert not holds(own_next >= other_next, *given)


def test_pinned_ends_break_heredity():
    a, b, *f = z3.Reals("a b f0 f1 f2 f3")
    whole = [size(value - a - b * x) <= 1 for x, value in enumerate(f)]
    # By the alternation bound and its sharpness, three values are within 1 of a line exactly if this holds.
    assert holds(size(f[0] - 2 * f[1] + f[2]) <= 4, *whole)
    assert not holds(size(f[1] - (f[0] + f[2]) / 2) <= 1, *whole, a == f[0], a + 3 * b == f[3])


def test_an_obstacle_without_a_knot_lies_in_one_piece():
    left, right, a, x, b = z3.Reals("left right a x b")
    given, inside = (left <= a, a < right, a <= x, x <= b), z3.And(left <= x, x < right)
    assert holds(inside, z3.Not(z3.And(a < right, right <= b)), *given)
    assert not holds(inside, z3.Not(z3.And(a < right, right < b)), *given)


def test_counting_knots_keeps_obstacles_apart():
    knots, (b, a) = z3.Reals("t0 t1 t2 t3"), z3.Reals("b a")
    upto_b, upto_a = (z3.Sum([z3.If(t <= end, 1, 0) for t in knots]) for end in (b, a))
    apart = z3.Not(z3.Or([z3.And(t <= b, a < t) for t in knots]))
    assert holds(apart, upto_b <= upto_a)
    assert not holds(apart, upto_b <= upto_a + 1)
