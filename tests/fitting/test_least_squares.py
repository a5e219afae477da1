import numpy as np
import pytest

from polyverify.fitting.least_squares import least_squares
from polyverify.fitting.minimax import lawson


@pytest.mark.parametrize("weight_columns", [1, 3])
def test_each_column_gets_numpy_s_weighted_solution(weight_columns):
    rng = np.random.default_rng(0)
    basis, values = rng.normal(size=(40, 5)), rng.normal(size=(40, 3))
    weights = rng.uniform(0.1, 9, (40, weight_columns))
    roots = np.sqrt(np.broadcast_to(weights, values.shape))
    for column, found in enumerate(least_squares(basis, values, weights)):
        expected = np.linalg.lstsq(basis * roots[:, [column]], (values * roots)[:, column])[0]
        assert found == pytest.approx(expected)


def test_lawson_s_iteration_comes_near_the_minimax_error():
    """The best quadratic misses x**4 on [-1, 1] by 1/8, and least squares by 8/35."""
    x = np.linspace(-1, 1, 201)[:, None]
    basis, ones = x ** np.arange(3), np.ones_like(x)
    error = np.abs(basis @ lawson(basis, x**4, ones, ones, 30).T - x**4).max()
    assert 0.1249 <= error <= 0.13
