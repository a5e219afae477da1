from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scipy.interpolate import BSpline

from polyverify import Region
from polyverify.fitting import grids
from polyverify.fitting.spline_network import SplineNetwork
from polyverify.model import Clamped
from polyverify.progress import NEVER
from polyverify.training.assembly import assemble
from polyverify.training.dataset import Examples, prepare
from polyverify.training.descent import dense_round, gradient_round
from polyverify.training.network import GatedBranch, GatedNetwork
from polyverify.training.pruning import ALL_SOURCES, EdgeScore, edge_scores, without
from polyverify.training.settings import Settings
from polyverify.training.smoothing import Penalty
from tests.training.tasks import uniform

SHAPES = {"plain": [None], "additive": [None], "multiplicative": [0, 1], "agnostic": [None, 0, 1]}


def problem(variant, widths=(2, 3, 2, 2), count=60):
    """Two regions, one gate soft and one hard, two outputs, odd units, and an edge missing."""
    rng, x = np.random.default_rng(1), uniform(count) * (3, 50) + (1, 200)
    texts = () if variant == "plain" else ("a**2 + (b/50 - 4)**2 <= 4", "a >= 1.5")
    examples = Examples(x, np.column_stack([x.prod(axis=1), np.sin(x[:, 0])]), ("a", "b"), ("u", "v"))
    settings = Settings(variant=None if variant == "plain" else variant)
    data = prepare(examples, None, [Region.parse(text, "ab") for text in texts], settings)
    graph = [np.ones(shape, dtype=bool) for shape in pairwise(widths)]
    graph[0][1, 0] = False
    kans = (
        grids.regrid(SplineNetwork.random(graph, rng), data.rows.x, data.probes(rng), 3)
        for _ in SHAPES[variant]
    )
    jumps = np.zeros((0 if variant == "multiplicative" else len(texts), 2))
    kappas = np.array([1.5, np.inf])[: len(texts)]
    network = GatedNetwork(tuple(map(GatedBranch, kans, SHAPES[variant])), jumps, kappas, learns_kappa=True)
    return network.with_parameters(network.parameters + rng.normal(0, 0.1, len(network.parameters))), data


@pytest.mark.parametrize("variant", SHAPES)
def test_the_jacobian_matches_finite_differences(variant):
    network, data = problem(variant)
    point, slopes = network.parameters, network.jacobian(data.rows)
    for column, step in zip(slopes.T, 1e-6 * np.eye(len(point)), strict=True):
        ahead, behind = (network.with_parameters(point + s).errors(data.rows).ravel() for s in (step, -step))
        np.testing.assert_allclose(column, (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-7)
    assert slopes[:, -1].any()


@pytest.mark.parametrize("variant", SHAPES)
def test_the_gradient_by_chunks_matches_the_jacobian(variant):
    network, data = problem(variant, count=5000)
    errors, (squares, gradient) = network.errors(data.rows).ravel(), network.squares(data.rows)
    assert squares == pytest.approx(errors @ errors)
    np.testing.assert_allclose(gradient, 2 * errors @ network.jacobian(data.rows), rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("variant", SHAPES)
def test_the_model_is_the_network_in_the_users_units(variant):
    network, data = problem(variant)
    expected = data.known.y + network.errors(data.rows).T * data.units.scale
    np.testing.assert_allclose(assemble(network, data)(data.known.x), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("dense", [True, False])
def test_each_optimiser_fits_a_gated_network(dense):
    network, data = problem("agnostic", widths=(2, 3, 2), count=300)
    for _ in range(3):
        network = (
            dense_round(network, data.rows, data.rows, NEVER)
            if dense
            else gradient_round(network, data.rows, data.rows, NEVER)
        )
    assert network.mean_square(data.rows) < 2e-3


def test_the_penalty_is_one_form_whether_dense_or_applied():
    network, _ = problem("agnostic")
    penalty = Penalty.of(network)
    np.testing.assert_allclose(
        penalty.times(network.parameters), penalty.dense() @ network.parameters, atol=1e-9
    )
    assert np.linalg.eigvalsh(penalty.dense()).min() > -1e-9


def test_roughness_is_the_integral_of_the_squared_derivatives():
    basis, weights = Clamped.uniform(3, -1, 1, 4), np.random.default_rng(0).normal(size=7)
    spline, x = BSpline(np.pad(basis.knots, 3, mode="edge"), weights, 3), np.arange(-0.9999, 1, 2e-4)
    expected = sum(weight * 2 * np.mean(spline(x, order) ** 2) for order, weight in grids._ORDERS.items())
    assert weights @ grids.roughness(basis) @ weights == pytest.approx(expected, rel=1e-6)


def test_a_finer_grid_keeps_the_function_follows_the_data_and_spans_the_probes():
    rng = np.random.default_rng(0)
    kan = SplineNetwork.random([np.ones((2, 3), dtype=bool), np.ones((3, 1), dtype=bool)], rng)
    x, probes = 0.1 * uniform(500).T ** 3, uniform(100).T
    finer = grids.regrid(kan, x, probes, 12)
    np.testing.assert_allclose(finer.trace(x)[-1], kan.trace(x)[-1], atol=1e-6)
    assert np.sum(np.abs(finer.layers[0].bases[0].knots) < 0.03) >= 5
    for basis, values in zip(finer.layers[0].bases, probes, strict=True):
        assert basis.grid_range == pytest.approx((values.min(), values.max()))


def test_removing_a_node_without_effect_keeps_the_function():
    network, data = problem("plain", widths=(2, 3, 2))
    first, last = network.branches[0].kan.layers
    coefficients = last.coefficients.copy()
    coefficients[1] = 0.7  # a constant, which the other edges must take over
    network = network.with_kan(0, SplineNetwork((first, replace(last, coefficients=coefficients))))
    idle = {(p.layer, p.source, p.target) for p in edge_scores(network, data.rows) if p.score < 1e-9}
    assert idle == {(0, 0, 1), (0, 1, 1), (1, 1, 0), (1, 1, 1)}
    smaller = without(network, [EdgeScore(0, 0, ALL_SOURCES, 1, 0.0)], data.rows)
    assert smaller.branches[0].kan.widths == [2, 2, 2]
    np.testing.assert_allclose(smaller.errors(data.rows), network.errors(data.rows), atol=1e-12)
    assert without(network, [EdgeScore(0, 0, ALL_SOURCES, node, 0.0) for node in range(3)], data.rows) is None
