"""The steps of integers.md, on the checker's own weights and constants. Each has a falsified twin."""

import numpy as np
import pytest
import sympy

from polyverify.checker.claims.export.integer.errors import CUBE_ERROR, LINE_ERROR
from polyverify.checker.claims.export.integer.program import ONE, WEIGHT_TOTAL, weights

EVERY_T = np.arange(ONE, dtype=np.int64)


def test_a_uniform_cubic_spline_is_a_line_and_two_cubes():
    tau, (c0, c1, c2, c3) = sympy.Symbol("tau"), sympy.symbols("c0:4")
    splines = sympy.bspline_basis_set(3, tuple(range(-3, 5)), tau)
    inside = [next(f for f, where in own.args if where.subs(tau, sympy.Rational(1, 2))) for own in splines]
    spline = sum(c * f for c, f in zip((c0, c1, c2, c3), inside, strict=True))
    cubes = (1 - tau) ** 3 * (c0 - 2 * c1 + c2), tau**3 * (c1 - 2 * c2 + c3)
    line = 6 * c1 + 6 * tau * (c2 - c1)
    assert sympy.expand(6 * spline - line - cubes[0] - cubes[1]) == 0
    assert sympy.expand(6 * spline - line - cubes[0]) != 0


@pytest.mark.parametrize("degree", [1, 3])
def test_the_weights_are_near_their_factors_for_every_position(degree):
    """Each factor is monotone, so the two ends of a position's interval decide. All is in exact integers."""
    falling, _, third, rising = weights(EVERY_T, degree)
    line = third - falling + 2 * rising
    line_errors, cube_errors = [], []
    for tau in (EVERY_T, EVERY_T + 1):
        line_errors += [line * ONE - WEIGHT_TOTAL * tau]
        # 8192 (tau / 65536)³ = tau³ / 2³⁵
        exact = ((ONE - tau) ** 3, tau**3) if degree == 3 else (0, 0)
        cube_errors += [(falling << 35) - exact[0], (rising << 35) - exact[1]]
    assert 0.9 * LINE_ERROR * ONE < np.abs(line_errors).max() <= LINE_ERROR * ONE
    assert -CUBE_ERROR * 2**35 <= np.min(cube_errors) <= np.max(cube_errors) <= 0
    assert degree == 1 or np.abs(cube_errors).max() > 0.9 * CUBE_ERROR * 2**35


@pytest.mark.parametrize("degree", [1, 3])
def test_the_weights_share_their_total_and_nothing_overflows(degree):
    own = np.array(weights(EVERY_T, degree))
    assert (own >= 0).all() and (own.sum(axis=0) == WEIGHT_TOTAL).all()
    assert WEIGHT_TOTAL * (ONE - 1) < 2**32 <= 2 * WEIGHT_TOTAL * (ONE - 1)
    largest_input, most_pieces = 2 * (ONE // 2 - 1) + ONE + 1, ONE // 2 - 1
    assert largest_input * most_pieces < 2**32 <= largest_input * (most_pieces + 2)
