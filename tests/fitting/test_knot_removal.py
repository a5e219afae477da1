import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline

from polyverify.fitting.knot_removal import splines_on_fewer_knots
from polyverify.model import Clamped


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("intervals", [8, 120])
def test_each_step_is_the_least_squares_spline_on_the_knots_that_are_left(degree, intervals):
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 900)
    basis = Clamped.uniform(degree, -1, 1, intervals)
    values, weights = np.sin(np.outer(x, [3, 7, 11]) + 1), rng.uniform(0.1, 1, (900, 3))
    steps = list(splines_on_fewer_knots(basis, x, values, weights))
    assert [kept.sum(axis=1).tolist() for kept, _ in steps] == [[n] * 3 for n in range(intervals - 1, 0, -1)]
    for kept, coefficients in steps[:: intervals // 8]:
        for column in range(3):
            knots = np.pad([-1, *np.array(basis.breaks)[kept[column]], 1], degree, mode="edge")
            expected = make_lsq_spline(x, values[:, column], knots, degree, np.sqrt(weights[:, column]))
            assert basis.matrix(x) @ coefficients[column] == pytest.approx(expected(x), abs=1e-6)


def test_each_function_keeps_the_knots_at_which_it_bends():
    x, basis = np.linspace(0, 10, 400), Clamped.uniform(3, 0, 10, 10)
    values = np.column_stack([np.maximum(x - 2, 0) ** 3, np.maximum(7 - x, 0) ** 3])
    *_, (kept, coefficients) = splines_on_fewer_knots(basis, x, values, np.ones_like(values))
    assert [np.array(basis.breaks)[row].tolist() for row in kept] == [[2], [7]]
    assert basis.matrix(x) @ coefficients.T == pytest.approx(values, abs=1e-6)
