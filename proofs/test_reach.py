import z3

from proofs.prover import holds


def test_the_level():
    growth, tolerance = z3.Reals("growth tolerance")  # growth = exp(κG)
    gate, odds = growth / (1 + growth), 1 / tolerance - 1
    blurred, given = (
        z3.And(gate > tolerance, gate < 1 - tolerance),
        (growth > 0, tolerance > 0, tolerance < 0.5),
    )
    assert holds(blurred == z3.And(growth < odds, 1 / growth < odds), *given)
    assert not holds(blurred == z3.And(growth < odds + 1, 1 / growth < odds + 1), *given)


def test_a_segment_is_no_farther_than_its_ends():
    aa, ab, bb, bound, t = z3.Reals("aa ab bb bound t")  # the inner products of a - x and b - x
    given = aa - 2 * ab + bb >= 0, aa <= bound, bb <= bound
    claim = (1 - t) * (1 - t) * aa + 2 * t * (1 - t) * ab + t * t * bb <= bound
    assert holds(claim, *given, t >= 0, t <= 1)
    assert not holds(claim, *given, t >= 0)


def test_a_path_gives_both_signs():
    behind, here, ahead = z3.Reals("behind here ahead")
    crossing = z3.And(z3.Or(here > 0, ahead > 0), z3.Or(here < 0, behind < 0))
    assert holds(crossing, z3.Implies(here >= 0, behind < 0), z3.Implies(here <= 0, ahead > 0))
    assert not holds(crossing, z3.Implies(here > 0, behind < 0), z3.Implies(here < 0, ahead > 0))
