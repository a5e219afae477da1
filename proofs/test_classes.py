from itertools import permutations

import z3

from polyverify.checker.claims.score_distance import STEEPEST
from proofs.prover import holds, size

A, B = z3.RealVector("a", 3), z3.RealVector("b", 3)
margin, floor, eps = z3.Reals("margin floor eps")


def leads_by(scores, i, amount):
    return z3.And([scores[i] - scores[k] > amount for k in range(3) if k != i])


def pair_is_ruled_out(i, j, disagree):
    domain = z3.And(disagree, *(A[i] - A[k] >= floor for k in range(3) if k != i))
    change = (A[i] - A[j]) - (B[i] - B[j])
    return z3.Implies(domain, z3.Or(A[i] - A[j] <= margin, change <= margin))


def test_ruling_out_every_pair_gives_the_margin():
    claim = z3.And([z3.Implies(leads_by(A, i, margin), leads_by(B, i, 0)) for i in range(3)])
    closed = [pair_is_ruled_out(i, j, B[j] >= B[i]) for i, j in permutations(range(3), 2)]
    without_ties = [pair_is_ruled_out(i, j, B[j] > B[i]) for i, j in permutations(range(3), 2)]
    assert holds(claim, *closed, floor <= margin)
    assert not holds(claim, *closed) and not holds(claim, *without_ties, floor <= margin)


def test_a_distance_gives_twice_itself_as_a_margin():
    near = [size(a - b) <= eps for a, b in zip(A, B, strict=True)]
    assert holds(leads_by(B, 0, 0), leads_by(A, 0, 2 * eps), *near)
    assert not holds(leads_by(B, 0, 0), leads_by(A, 0, 1.9 * eps), *near)


def test_a_softmax_keeps_the_order():
    """A holds the exponentials of the scores, which are in the scores' own order."""
    shares = [1 / (1 + sum(A[j] / A[i] for j in range(3) if j != i)) for i in range(3)]
    positive = [a > 0 for a in A]
    assert holds((shares[0] > shares[1]) == (A[0] > A[1]), *positive)
    lacking = 1 / (1 + A[1] / A[0])
    assert not holds((lacking > shares[1]) == (A[0] > A[1]), *positive)


def test_a_sigmoid_passes_its_threshold_at_the_odds():
    power, threshold = z3.Reals("power threshold")
    above, given = 1 / (1 + 1 / power) > threshold, (power > 0, threshold > 0, threshold < 1)
    assert holds(above == (power > threshold / (1 - threshold)), *given)
    assert not holds(above == (power > threshold), *given)


def test_limits_from_an_enclosed_centre():
    y, centre, lo, hi = z3.Reals("y centre lo hi")
    known = lo <= centre, centre <= hi
    assert holds(size(y - centre) <= eps, y <= lo + eps, y >= hi - eps, *known)
    assert not holds(size(y - centre) <= eps, y <= hi + eps, y >= lo - eps, *known)


def test_the_slopes_of_a_head():
    """`rest` is the mean change of the other scores, weighted by their shares."""
    p, own, rest = z3.Reals("p own rest")
    given, rate = (p >= 0, p <= 1, size(own) <= 1, size(rest) <= 1), own - (p * own + (1 - p) * rest)
    for slope, head in ((p * (1 - p) * own, "sigmoid"), (p * rate, "softmax"), (rate, "log_softmax")):
        most = z3.Q(*STEEPEST[head].as_integer_ratio())
        assert holds(size(slope) <= most, *given) and not holds(size(slope) <= 0.99 * most, *given)
