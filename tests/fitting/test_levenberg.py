import numpy as np
import pytest

from polyverify.fitting.levenberg import levenberg_marquardt
from polyverify.progress import Deadline


def valley(p):
    return np.array([100 * (p[1] - p[0] ** 2), 1 - p[0]])


def valley_slopes(p):
    return np.array([[-200 * p[0], 100], [-1, 0]])


def test_it_follows_a_curved_valley():
    found = levenberg_marquardt(valley, valley_slopes, np.array([-1.2, 1]), steps=50)
    assert found.parameters == pytest.approx([1, 1], abs=1e-9)
    assert found.steps < 50


def test_a_penalty_gives_ridge_regression():
    rng = np.random.default_rng(0)
    a, b, penalty = rng.normal(size=(6, 9)), rng.normal(size=6), np.diag(rng.uniform(1, 2, 9))
    found = levenberg_marquardt(lambda p: a @ p - b, lambda p: a, np.zeros(9), steps=30, penalty=penalty)
    best = np.linalg.solve(a.T @ a + penalty, a.T @ b)
    assert found.parameters == pytest.approx(best, abs=1e-7)
    assert found.cost == pytest.approx(np.sum((a @ best - b) ** 2) + best @ penalty @ best)


def test_it_steps_back_from_where_the_residuals_are_undefined():
    found = levenberg_marquardt(np.log, lambda p: np.diag(1 / p), np.array([500.0]), steps=60)
    assert found.parameters == pytest.approx([1])


@pytest.mark.parametrize("slope", [0.0, np.nan, np.inf])
def test_a_useless_jacobian_leaves_the_start(slope):
    found = levenberg_marquardt(valley, lambda p: np.full((2, 2), slope), np.zeros(2), steps=9)
    assert (found.parameters.tolist(), found.cost, found.steps) == ([0, 0], 1, 0)


def test_it_stops_at_the_deadline():
    assert levenberg_marquardt(valley, valley_slopes, np.zeros(2), steps=9, deadline=Deadline(0)).steps == 0
