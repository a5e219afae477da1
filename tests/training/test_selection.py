import hashlib
import json

import numpy as np
import pytest

from polyverify import load, train
from polyverify.checker.network.graph import Network
from polyverify.progress import NEVER, silent
from polyverify.training.dataset import Examples, prepare
from polyverify.training.descent import dense_round
from polyverify.training.settings import Settings
from polyverify.training.trainer import fit_network
from tests.training.tasks import rms, uniform


def noisy(function, rows, inputs, noise):
    x = uniform(rows, inputs=inputs)
    return x, function(x) + np.random.default_rng(1).normal(0, noise, rows)


def ridge_error(x, y, unseen, truth):
    """The least error of ridge regression over its weight, chosen with knowledge of the truth."""
    centred = x - x.mean(axis=0)
    errors = []
    for weight in np.geomspace(0.01, 1000, 30):
        slopes = np.linalg.solve(centred.T @ centred + weight * np.eye(x.shape[1]), centred.T @ y)
        errors.append(rms((unseen - x.mean(axis=0)) @ slopes + y.mean() - truth))
    return min(errors)


@pytest.mark.parametrize(("rows", "inputs"), [(60, 8), pytest.param(150, 100, marks=pytest.mark.slow)])
def test_few_noisy_rows_of_a_linear_law_are_fitted_as_well_as_by_ridge(rows, inputs):
    slopes = np.random.default_rng(2).normal(size=inputs) * np.sqrt(8 / inputs)
    x, y = noisy(lambda x: x @ slopes, rows, inputs, 1.0)
    result = train((x, y), test_share=0, starts=1)
    unseen = uniform(2000, 5, inputs)
    error = rms(result.model(unseen)[:, 0] - unseen @ slopes)
    assert result.cross_validated
    assert np.hypot(error, 1) <= 1.03 * np.hypot(ridge_error(x, y, unseen, unseen @ slopes), 1)


def test_the_simplest_exact_model_is_taken():
    x = uniform(200)
    assert train((x, 3 * x[:, 0] - x[:, 1])).kind == "linear"
    result = train((x, x[:, 0] ** 3 + x[:, 1] ** 2))
    assert (result.kind, result.widths) == ("additive", ((2, 1),))
    assert result.test_rmse < 1e-4


@pytest.mark.slow
def test_a_noisy_interaction_gets_a_committee():
    def law(x):
        return x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2])

    result = train(noisy(law, 300, 3, 0.3), starts=1)
    unseen = uniform(2000, 5, 3)
    assert result.kind == "committee" and len(result.model.widths) == 3
    assert rms(result.model(unseen)[:, 0] - law(unseen)) < 0.17  # no additive model gets below 1/3
    assert result.validation_rmse == pytest.approx(0.33, abs=0.05)


def test_an_input_that_explains_nothing_is_shrunk_away():
    x, y = noisy(lambda x: np.sin(4 * x[:, 0]), 400, 6, 0.1)
    settings = Settings(width="6,1", grid=8)
    data = prepare(Examples(x, y[:, None], tuple("abcdef"), ("y",)), None, [], settings)
    network = fit_network(data, settings, NEVER, silent).network
    for _ in range(10):
        network = dense_round(network, data.rows, data.rows, NEVER)
    useful, *idle = network.branches[0].kan.layers[0].smoothing[:, 0]
    assert np.median(idle) > 100 * useful


def test_the_file_records_the_training_within_the_first_format(cli, tmp_path):
    x = uniform(100)
    table = tmp_path / "runs.csv"
    np.savetxt(table, np.column_stack([x, np.sin(x[:, 0])]), delimiter=",", header="a,b,f", comments="")
    test_rmse = cli("train", table, "--width", "2,1", "-o", tmp_path / "m.json", "--json").json["test_rmse"]
    model = load(tmp_path / "m.json")
    assert model.origin.assumptions == ()
    assert model.origin.training[0] == (
        f"table runs.csv, 100 rows, SHA-256 {hashlib.sha256(table.read_bytes()).hexdigest()}"
    )
    assert model.origin.training[1] == "settings width=2,1, seed=0"
    assert model.origin.training[-1] == f"test RMSE {test_rmse:.4g} for f on 10 unseen rows"
    assert model.content["origin"].keys() == {"format", "files", "assumptions"}
    assert Network(model.content).inputs == 2
    cli("bounds", tmp_path / "m.json", "-o", tmp_path / "bundle")
    assert "100 rows" in (tmp_path / "bundle" / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tables/diabetes", "tabular/concrete", "tabular/red-wine"])
def test_real_tables_are_fitted_about_as_well_as_by_the_best_peer(suite, name):
    peers = json.loads((suite / name / "case.json").read_text())["rmse"]
    result = train(suite / name / "train.csv", test=suite / name / "test.csv")
    assert result.test_rmse <= min(1.03 * peers["ridge"], 1.1 * min(peers.values()))
