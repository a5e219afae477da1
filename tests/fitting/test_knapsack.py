import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, milp

from polyverify.fitting.knapsack import Knapsack


def random_knapsack(seed, items=25, options=6):
    rng = np.random.default_rng(seed)
    costs = np.cumsum(rng.integers(1, 4, (items, options)), axis=1).astype(float)
    errors = rng.lognormal(size=(items, 1)) * np.cumprod(rng.uniform(0.2, 0.9, (items, options)), axis=1)
    errors[:, -1] = 0
    return Knapsack(costs, errors)


def optimum(objective, constrained, limit):
    items, options = objective.shape
    one_each = LinearConstraint(np.kron(np.eye(items), np.ones(options)), 1, 1)
    within = LinearConstraint(constrained.ravel(), ub=limit)
    return milp(objective.ravel(), constraints=[one_each, within], integrality=1, bounds=Bounds(0, 1)).fun


@pytest.mark.parametrize("seed", range(4))
def test_the_cost_within_an_error_is_near_the_integer_programme_s(seed):
    knapsack = random_knapsack(seed)
    choice = knapsack.within_error(3.0)
    least = optimum(knapsack.costs, knapsack.errors, 3.0)
    assert knapsack.error(choice) <= 3.0
    assert least - 1e-6 <= knapsack.cost(choice) <= least + 2


@pytest.mark.parametrize("seed", range(4))
def test_a_choice_within_a_cost_has_the_least_error_for_what_it_spends(seed):
    knapsack = random_knapsack(seed)
    choice = knapsack.within_cost(170)
    assert 170 - np.ptp(knapsack.costs, axis=1).max() <= knapsack.cost(choice) <= 170
    least = optimum(knapsack.errors, knapsack.costs, knapsack.cost(choice))
    assert knapsack.error(choice) == pytest.approx(least, rel=1e-4)


def test_missing_options_are_never_chosen_and_a_veto_holds():
    knapsack = Knapsack(
        np.array([[3.0, 1.0, np.inf], [3.0, 2.0, 0.0]]), np.array([[0, 1, np.inf], [0, 1, 2]])
    )
    assert knapsack.within_error(100).tolist() == [1, 2]
    assert knapsack.filled(np.zeros(2, int), lambda _: 100, lambda choice: choice[1] < 2).tolist() == [1, 1]
