"""What the GRS-KAN paper reports, and the three points on which it needs correcting."""

from dataclasses import replace

import numpy as np
import pytest
import sympy

from polyverify import Region, train
from polyverify.fitting.spline_network import SplineNetwork
from polyverify.progress import NEVER, silent
from polyverify.training.dataset import Examples, prepare
from polyverify.training.diagnosis import diagnose
from polyverify.training.settings import Settings
from polyverify.training.trainer import fit_network
from tests.training.tasks import RECTANGLE, VARIANTS, error, rms, table, target, uniform, unseen

X, Y = sympy.symbols("x y", real=True)
SEEDS = [pytest.param(seed, marks=pytest.mark.slow) for seed in range(5)]


def floor(name, points, kappa=200):
    return rms(target(name, points, kappa) - target(name, points))


@pytest.mark.parametrize(("name", "mean", "paper"), [("jump", 0.0893, 0.0915), ("masked", 0.0053, 0.0062)])
def test_the_headline_errors_are_mostly_the_gates_blur(name, mean, paper):
    floors = [floor(name, unseen(seed)) for seed in range(20)]
    assert np.mean(floors) == pytest.approx(mean, rel=0.08)
    assert min(floors) < paper < np.mean(floors) + 2 * np.std(floors)
    many = uniform(200_000)
    assert floor(name, many, 200) / floor(name, many, 800) == pytest.approx(2, rel=0.1)


@pytest.mark.parametrize(("name", "ratio"), [("jump", 0.2388 / 0.0915), ("masked", 0.0152 / 0.0062)])
def test_a_band_of_0_08_gives_the_papers_band_errors(name, ratio):
    points = uniform(100_000)
    nearest = np.clip(points, (-0.5, -0.4), (0.5, 0.4))
    distance = np.maximum(
        np.linalg.norm(points - nearest, axis=1), np.min((0.5, 0.4) - np.abs(points), axis=1)
    )
    ratios = {w: floor(name, points[distance < w]) / floor(name, points) for w in (0.05, 0.08, 0.15)}
    assert ratios[0.08] == pytest.approx(ratio, rel=0.08)
    assert ratios[0.05] > 1.2 * ratio > ratio > 1.2 * ratios[0.15]


@pytest.mark.slow
def test_the_weights_are_not_identifiable_but_the_diagnosis_is():
    points, settings = uniform(400), Settings(variant="agnostic", kappa=np.inf, width="2,2,1", grid=3)
    examples = Examples(points, target("jump", points)[:, None], ("x", "y"), ("f",))
    data = prepare(examples, None, [Region.parse(RECTANGLE)], settings)
    network = fit_network(data, settings, NEVER, silent).network
    # Move the whole jump from the additive weight into the gated branch.
    first, last = network.branches[1].kan.layers
    raised = replace(last, coefficients=last.coefficients + network.jumps[0, 0] / 2)
    twin = replace(network.with_kan(1, SplineNetwork((first, raised))), jumps=0 * network.jumps)
    assert abs(network.jumps[0, 0]) > 0.1
    np.testing.assert_allclose(twin.errors(data.rows), network.errors(data.rows), atol=1e-9)
    for (part,) in (diagnose(each, each, data) for each in (network, twin)):
        assert (part.kind, part.jump_mean) == ("additive", pytest.approx(2, abs=0.02))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("name", "kind", "mean", "sd", "outside"),
    [
        ("jump", "additive", 2, 0, 0.85),
        ("masked", "multiplicative", 0, 0.118, 0),
        ("product", "smooth", 0, 0, 0.364),
    ],
)
def test_the_diagnosis(name, kind, mean, sd, outside, seed):
    (part,) = train(table(name, seed=seed), region=RECTANGLE, variant="agnostic", seed=seed).structure
    assert part.kind == kind
    assert part.jump_mean == pytest.approx(mean, abs=0.02)
    assert (part.jump_sd, part.rms_outside) == pytest.approx((sd, outside), rel=0.15, abs=0.002)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kind"), [("jump", "additive"), ("masked", "multiplicative"), ("exp", "smooth")]
)
def test_the_diagnosis_survives_noise_and_a_blurred_gate(name, kind):
    result = train(table(name, noise=0.03), region=RECTANGLE, kappa=200, starts=4)
    assert (result.diagnosis, result.kappas) == (kind, (200,))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", VARIANTS)
def test_at_the_papers_kappa_the_error_is_the_floor(name, seed):
    model = train(table(name, seed=seed), region=RECTANGLE, variant=VARIANTS[name], kappa=200).model
    assert error(model, name, unseen(seed)) == pytest.approx(floor(name, unseen(seed)), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "limit"), [("jump", 1.1e-4), ("masked", 3.9e-5), ("exp", 1.3e-4)])
def test_without_blur_the_errors_are_far_below_the_papers(name, limit):
    gate = {"region": RECTANGLE, "variant": VARIANTS[name]} if name in VARIANTS else {}
    assert error(train(table(name), **gate).model, name, unseen()) < limit


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize(
    ("name", "widths", "expression"),
    [("exp", (2, 1, 1), sympy.exp(sympy.sin(sympy.pi * X) + Y**2)), ("product", (2, 2, 1), X * Y)],
)
def test_pruning_and_snapping_recover_the_smooth_targets(name, widths, expression, seed):
    result = train(table(name, seed=seed), width="2,5,1", snap=True, seed=seed)
    assert (result.widths, result.formula.expressions) == ((widths,), (expression,))
    assert result.formula.distance.bound < 1e-3


@pytest.mark.slow
def test_peaks_matches_the_published_model(suite):
    result = train(suite / "data/peaks_train.csv", "f", test=suite / "data/peaks_test.csv", width="2,5,1")
    assert result.test_rmse < 4.1e-3
