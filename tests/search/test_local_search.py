"""The local searches, on functions whose answers are known."""

import numpy as np
import pytest

from polyverify.search.coordinate_ascent import ascended, tabulated
from polyverify.search.local_search import (
    constrained_minimum,
    first_crossings,
    gradient_ascent,
    nearest_zeros,
    random_ascent,
)
from tests.networks import smooth_kan

BOX = np.array([[-1.0, 1.0], [-1.0, 1.0], [0.5, 0.5]])
STARTS = np.random.default_rng(0).uniform(*BOX.T, (16, 3))


def test_gradient_ascent_reaches_a_summit_on_a_face():
    def height(x):
        return -((x - [0.3, 2, 0]) ** 2).sum(axis=1), -2 * (x - [0.3, 2, 0])

    summits, heights = gradient_ascent(height, STARTS, np.full_like(STARTS, 0.25), *BOX.T)
    assert np.abs(summits - [0.3, 1, 0.5]).max() < 0.01
    assert heights.tolist() == height(summits)[0].tolist()


def test_random_ascent_follows_a_ridge_and_never_descends():
    def height(x):
        return x[:, 0] + x[:, 1] - 3 * np.abs(x[:, 0] - x[:, 1])

    found = random_ascent(height, STARTS, BOX, np.geomspace(0.3, 0.01, 40), np.random.default_rng(0))
    assert (height(found) >= height(STARTS)).all() and np.median(height(found)) > 1.9
    assert ((BOX[:, 0] <= found) & (found <= BOX[:, 1])).all()


def test_nearest_zeros_slide_along_a_face_that_blocks_them():
    def residuals(x):
        return x @ [[4.0], [1.0], [1.0]] - 5.4, np.tile([4.0, 1.0, 1.0], (len(x), 1, 1))

    found = nearest_zeros(residuals, STARTS, BOX, 12)
    assert np.abs(residuals(found)[0]).max() < 1e-9
    assert ((BOX[:, 0] <= found) & (found <= BOX[:, 1])).all()


@pytest.mark.parametrize(("parts", "rounds"), [(2, 24), (16, 6)])
def test_a_crossing_is_bracketed(parts, rounds):
    ends = np.array([[1.0, 0.0], [2.0, 5.0]])
    before, after = first_crossings(lambda x: x[:, 0] > 0.3, np.zeros(2), ends, parts, rounds)
    assert (before <= [0.3, 0.15]).all() and (after > [0.3, 0.15]).all()
    assert (after - before == 2.0**-24).all()


def test_a_constrained_minimum_lies_on_its_constraint():
    def rows(x):
        return np.array([-x.sum(), x @ x - 1]), np.array([[-1.0, -1.0], 2 * x])

    found = constrained_minimum(rows, np.array([0.1, 0.3]), [(0, 1), (0, 0.6)], 25, 1e-9)
    assert found == pytest.approx([0.8, 0.6], abs=1e-6)


def test_coordinate_ascent_on_tables_beats_a_large_sample():
    models = [smooth_kan([12, 4, 1], seed=seed) for seed in (0, 1)]
    box, rng = np.tile([-1.0, 1.0], (12, 1)), np.random.default_rng(0)
    points = rng.uniform(-1, 1, (4096, 12))
    signs = np.resize([1.0, -1.0], 32)
    tables = tabulated(models, box, points)
    found, _ = ascended(tables, box, points[:32], np.zeros(32, dtype=np.int64), signs, rng.random((32, 3)))
    sampled, climbed = ((models[1](x) - models[0](x))[:, 0] for x in (points, found))
    assert climbed[signs > 0].max() > sampled.max() and climbed[signs < 0].min() < sampled.min()
