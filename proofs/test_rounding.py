import z3

from proofs.prover import holds, size

u, k, g, a, b, c, d, x, y = z3.Reals("u k g a b c d x y")


def steps_below(step_exponent, tiny):
    """In a format with 11 bits of precision, where z3 can try every float: `down` moves by at least one."""
    half, nearest = z3.Float16(), z3.RNE()
    x = z3.FP("x", half)
    step = z3.fpAdd(
        nearest, z3.fpMul(nearest, z3.fpAbs(x), z3.FPVal(2.0**step_exponent, half)), z3.FPVal(tiny, half)
    )
    usable = z3.Not(z3.Or(z3.fpIsNaN(x), z3.fpIsInf(x))) if tiny else z3.fpIsNormal(x)
    return holds(z3.fpLT(z3.fpSub(nearest, x, step), x), usable)


def test_stepping_outward():
    assert steps_below(-10, 2.0**-24) and steps_below(-10, 0.0)
    assert not steps_below(-12, 2.0**-24)


def test_a_centre_lies_in_its_interval():
    small, nearest = z3.FPSort(4, 6), z3.RNE()
    lo, hi, half = z3.FP("lo", small), z3.FP("hi", small), z3.FPVal(0.5, small)
    total = z3.fpAdd(nearest, lo, hi)

    def inside(centre):
        finite = z3.Not(z3.Or(z3.fpIsNaN(total), z3.fpIsInf(total)))
        return holds(z3.And(z3.fpLEQ(lo, centre), z3.fpLEQ(centre, hi)), z3.fpLEQ(lo, hi), finite)

    assert inside(z3.fpMul(nearest, half, total))
    assert not inside(z3.fpAdd(nearest, z3.fpMul(nearest, half, lo), z3.fpMul(nearest, half, hi)))


def test_a_product_is_extreme_at_the_ends():
    box = a <= x, x <= b, c <= y, y <= d
    assert holds(z3.Or([p * q <= x * y for p in (a, b) for q in (c, d)]), *box)
    assert not holds(z3.Or(a * c <= x * y, b * d <= x * y), *box)


def test_roundings_accumulate():
    """The induction step, for g = (1 + u)**k - 1."""
    before = u > 0, k >= 0, (k + 1) * u < 1, g >= 0, g * (1 - k * u) <= k * u
    after = (1 + g) * (1 + u) - 1
    assert holds(after * (1 - (k + 1) * u) <= (k + 1) * u, *before)
    assert not holds(after <= (k + 1) * u, *before)


def test_inflate_covers_the_result_and_itself():
    def covers(factor):
        unit, error, total = z3.Q(1, 2**53), x, y
        gamma = z3.Q(4, 3) * k * unit
        seen_error, seen_total = (1 - gamma) * error, (1 - gamma) * total
        computed = (seen_error + factor * unit * (k + 2) * (seen_error + seen_total) * (1 - 4 * unit)) * (
            1 - unit
        )
        return holds(
            computed >= error + gamma * total, error >= 0, total >= 0, k >= 1, k * unit <= z3.Q(1, 8)
        )

    assert covers(2) and not covers(1)


def test_the_product_of_two_balls():
    near = size(x - a) <= b, size(y - c) <= d
    assert holds(size(x * y - a * c) <= size(a) * d + b * (size(c) + d), *near)
    assert not holds(size(x * y - a * c) <= size(a) * d + b * size(c), *near)
