import z3

from proofs.prover import holds, size

f, g, df, dg, s, t, h, k, lo, hi, bound = z3.Reals("f g df dg s t h k lo hi bound")


def test_the_product_rule_needs_one_value_from_each_end():
    change = (f + df) * (g + dg) - f * g
    assert holds(change == (f + df) * dg + g * df) and not holds(change == f * dg + g * df)


def test_quotients_chain_along_a_segment():
    within = lo <= s, s <= hi, lo <= t, t <= hi
    claim = z3.And(lo * (h + k) <= s * h + t * k, s * h + t * k <= hi * (h + k))
    assert holds(claim, *within, h >= 0, k >= 0) and not holds(claim, *within, h + k >= 0)


def test_the_lipschitz_constant_is_the_length_of_the_slopes():
    claim = (s * h + t * k) * (s * h + t * k) <= bound * bound * (h * h + k * k)
    assert holds(claim, s * s + t * t <= bound * bound)
    assert not holds(claim, size(s) <= bound, size(t) <= bound)
