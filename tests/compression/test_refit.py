import numpy as np
import pytest

import polyverify
from polyverify.compression.shrinking.refit import Emphasis
from polyverify.model import Pieces
from tests.networks import one_edge, smooth_kan


@pytest.mark.parametrize("emphasis", [Emphasis(), Emphasis(0.5), Emphasis(0.8, 16, 1e6)])
def test_an_emphasis_s_slopes_are_its_derivatives(emphasis):
    errors, step = np.linspace(-3, 3, 61), 1e-7
    quotients = (emphasis(errors + step)[0] - emphasis(errors - step)[0]) / (2 * step)
    assert emphasis(errors)[1] == pytest.approx(quotients, rel=1e-5)


@pytest.mark.slow
def test_a_deep_model_of_one_input_becomes_one_edge():
    result = polyverify.compress(smooth_kan([1, 3, 3, 1]), "1%", effort=0.05)
    assert [layer.width for layer, _ in result.model.sums()] == [1]


def test_the_refit_comes_near_the_minimax_error():
    """The best quadratic misses x**4 on [-1, 1] by 1/8, and least squares by 8/35."""
    quartic = one_edge(Pieces(4, (0.0,)), [0.0, 0.0, 0.0, 0.0, 1.0] * 2)
    result = polyverify.compress(quartic, max_size=3, effort=0.05)
    assert 0.125 <= result.bound <= 0.135


@pytest.mark.slow
def test_a_wide_model_of_few_inputs_becomes_a_small_network():
    model = smooth_kan([2, 40, 40, 1])
    result = polyverify.compress(model, "1%", effort=0.5, timeout=600)
    x = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    assert np.abs(model(x) - result.model(x)).max() <= result.bound <= result.bundle.claim["eps"][0]
    assert result.numbers_after < 100
