from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from polyverify.fitting.averaging import weighted_sum
from polyverify.fitting.grids import regrid
from polyverify.fitting.monotone import TrendConstraints, made_monotone
from polyverify.fitting.spline_network import SplineNetwork

X = np.random.default_rng(0).uniform(-1, 1, (3, 400))
CORNERS = np.array([[-1.0, 1.0]] * 3)
TRENDS = np.array([1.0, 0.0, -1.0])


def wiggly(widths, seed):
    rng = np.random.default_rng(seed)
    graph = [np.ones(shape, dtype=bool) for shape in pairwise(widths)]
    network = regrid(SplineNetwork.random(graph, rng), X, CORNERS, 4)
    return network.with_parameters(network.parameters + rng.normal(0, 0.1, len(network.parameters)))


def test_a_stored_design_gives_the_same_values():
    network = wiggly((3, 4, 2), 0)
    design = network.layers[0].design(X)
    np.testing.assert_allclose(network.trace(X, design)[-1], network.trace(X)[-1], atol=1e-12)


def test_a_weighted_sum_is_one_network_with_all_hidden_nodes():
    members = [wiggly((3, 2, 2), 0), wiggly((3, 3, 2), 1), wiggly((3, 2), 2)]
    finer = regrid(members[1], X, CORNERS, 7)
    members[1] = replace(finer, layers=(members[1].layers[0], finer.layers[1]))
    weights = np.array([0.2, 0.3, 0.5])
    whole = weighted_sum(members, weights)
    expected = sum(weight * member.trace(X)[-1] for weight, member in zip(weights, members, strict=True))
    assert whole.widths == [3, 7, 2]
    np.testing.assert_allclose(whole.trace(X)[-1], expected, atol=1e-9)


@pytest.mark.parametrize("widths", [(3, 1), (3, 4, 2), (3, 3, 2, 1)])
def test_a_network_made_monotone_follows_the_trends_far_from_its_points(widths):
    network = made_monotone(wiggly(widths, 1), TRENDS, 0.3 * X)
    x = np.clip(1.5 * X, -0.99, 0.99)
    for place in (0, 2):
        moved = x + 0.01 * TRENDS[place] * np.eye(3)[:, [place]]
        assert (network.trace(moved)[-1] > network.trace(x)[-1]).all()
    assert TrendConstraints.of(network, TRENDS).violations(network.parameters).max() < 1e-3


def test_the_derivatives_of_the_violations_agree():
    network = wiggly((3, 2, 1), 1)
    constraints = TrendConstraints.of(network, TRENDS)
    point = network.parameters
    violations = constraints.violations(point)
    step = 1e-8 * np.random.default_rng(0).normal(size=len(point))
    assert violations.any()
    slopes = constraints.jacobian(point)
    np.testing.assert_allclose(constraints.violations(point + step) - violations, slopes @ step, atol=1e-14)
    np.testing.assert_allclose(constraints.gradient(point), 2 * violations @ slopes, atol=1e-12)
