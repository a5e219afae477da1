"""The user's own units and names: scalers, training tables, pipelines and data frames."""

import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyverify
from polyverify import InputError, load
from polyverify.readers.guesses import open_guesses
from tests.readers.networks import pykan_layer, pykan_value, save_pykan
from tests.readers.writers import save

STATE = pykan_layer(0, 2, 1, 1)
ROWS = np.random.default_rng(0).uniform([290, 1e5], [350, 9e5], (80, 2))
MEAN, STD = ROWS.mean(0), ROWS.std(0)
SCALED = {
    "standard": (ROWS - MEAN) / STD,
    "minmax": (ROWS - ROWS.min(0)) / np.ptp(ROWS, axis=0),
    "minmax-symmetric": 2 * (ROWS - ROWS.min(0)) / np.ptp(ROWS, axis=0) - 1,
}


def network(x):
    return pykan_value(STATE, 0, x)


@pytest.fixture
def path(tmp_path):
    return save_pykan(tmp_path, STATE, [2, 1])


@pytest.fixture
def table(tmp_path):
    def write(header, *columns):
        np.savetxt(
            tmp_path / "train.csv", np.column_stack(columns), delimiter=",", header=header, comments=""
        )
        return tmp_path / "train.csv"

    return write


def test_pairs_of_arrays_and_names(path):
    model = load(path, scaler=(MEAN, STD), output_scaler=(40, 7), names=["T", "p", "yield"])
    assert_allclose(model(ROWS), 7 * network(SCALED["standard"]) + 40, atol=1e-11)
    assert (model.input_names, model.output_names) == (("T", "p"), ("yield",))
    assert_allclose(model.box, load(path).box * STD[:, None] + MEAN[:, None])
    assert not open_guesses(model)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scaler": (np.zeros(3), np.ones(3))}, "3 columns where the model has 2"),
        ({"scaler": (MEAN, [1, 0])}, "scale of 0"),
        ({"scaler": "standard"}, "is no scaler"),
        ({"names": "T"}, "1 names for 2 inputs"),
        ({"names": "T,T"}, "different input names"),
        ({"scaling": "minmax"}, "--scale-from"),
    ],
)
def test_units_that_do_not_fit_are_refused(path, options, cause):
    with pytest.raises(InputError, match=cause):
        load(path, **options)


@pytest.mark.parametrize("method", SCALED)
def test_the_table_s_targets_show_how_it_was_scaled(path, table, method):
    y = network(SCALED[method])
    model = load(path, scale_from=table("T,p,rate", ROWS, y))
    assert_allclose(model(ROWS), y, atol=1e-11)
    assert (model.input_names, model.output_names) == (("T", "p"), ("rate",))
    assert model.box.tolist() == np.c_[ROWS.min(0), ROWS.max(0)].tolist()
    assert model.rows.tolist() == ROWS.tolist()


def test_a_scaling_that_nothing_shows_is_a_guess_until_it_is_named_or_sampled(path, table):
    data, y = table("T,p", ROWS), network(SCALED["minmax"])
    assert any("--scaling standard" in guess for guess in open_guesses(load(path, scale_from=data)))
    for options in ({"scaling": "min-max"}, {"samples": (ROWS, y)}):
        model = load(path, scale_from=data, **options)
        assert_allclose(model(ROWS), y, atol=1e-11)
        assert not open_guesses(model)


def test_samples_tell_the_two_standard_deviations_apart(path, table):
    y = network((ROWS - MEAN) / ROWS.std(0, ddof=1))
    assert_allclose(load(path, scale_from=table("T,p", ROWS), samples=(ROWS, y))(ROWS), y, atol=1e-11)


def test_names_pick_the_inputs_from_a_wider_table(path, table):
    data = table("batch,p,other,T", np.arange(80) % 7, ROWS[:, 1], np.ones(80), ROWS[:, 0])
    model = load(path, scale_from=data, names="T,p", scaling="standard")
    assert_allclose(model(ROWS), network(SCALED["standard"]), atol=1e-11)


def test_the_cached_batch_is_carried_into_the_user_s_units(path, tmp_path):
    save(tmp_path / "0.1_cache_data", SCALED["standard"])
    assert_allclose(load(path, scaler=(MEAN, STD)).rows, ROWS)


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("gcc") is None, reason="needs gcc")
def test_the_scaling_is_inside_the_proof_and_the_code(cli, path, table, tmp_path):
    y = network(SCALED["standard"])
    units = "--scale-from", table("T,p", ROWS), "--scaling", "standard"
    bundle, code = tmp_path / "bundle", tmp_path / "code"
    assert cli("compress", path, *units, "--eps", 0.05, "--effort", 0.1, "-o", bundle).status == 0
    assert cli("check", bundle, "--against", path, *units).status == 0
    assert cli("check", bundle, "--against", path).status == 1
    assert cli("export", bundle, "-o", code).status == 0
    subprocess.run(
        ["gcc", "-ffp-contract=off", "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"],
        cwd=code,
        check=True,
    )
    function, found = ctypes.CDLL(str(code / "model.so")).model, np.empty(1, np.float32)
    for row, wanted in zip(ROWS.astype(np.float32), y, strict=True):
        assert function(row.ctypes, found.ctypes) == 0
        assert abs(found - wanted) <= 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("MinMaxScaler", {"feature_range": (-1, 2), "clip": True}),
        ("MaxAbsScaler", {}),
        ("RobustScaler", {}),
    ],
)
def test_scikit_learn_s_scalers(path, name, settings):
    kind = getattr(pytest.importorskip("sklearn.preprocessing"), name)
    scaler, output_scaler = kind(**settings).fit(ROWS[:9]), kind(**settings).fit(ROWS[:, :1])
    expected = output_scaler.inverse_transform(network(scaler.transform(ROWS)))
    assert_allclose(load(path, scaler=scaler, output_scaler=output_scaler)(ROWS), expected, rtol=1e-10)
    with pytest.raises(InputError, match="not fitted"):
        load(path, scaler=kind())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_pipelines():
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("sklearn")
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import PowerTransformer, StandardScaler

    frame, y = pandas.DataFrame(ROWS, columns=["T", "p"]), ROWS[:, 0] ** 2
    small = {"hidden_layer_sizes": [4], "max_iter": 20, "random_state": 0}
    pipeline = make_pipeline(StandardScaler(), MLPRegressor(**small))
    regressor = TransformedTargetRegressor(pipeline, transformer=StandardScaler()).fit(frame, y)
    model = load(regressor)
    assert model.input_names == ("T", "p")
    assert_allclose(model(frame)[:, 0], regressor.predict(frame), rtol=1e-10)
    assert polyverify.bounds(regressor, box="T=300:301,p=1e5:2e5", require="y0 > 0")
    classifier = make_pipeline(StandardScaler(), MLPClassifier(**small)).fit(frame, np.arange(80) % 3)
    assert_allclose(load(classifier)(frame), classifier.predict_proba(frame), rtol=1e-10)
    with pytest.raises(InputError, match="PowerTransformer"):
        load(make_pipeline(PowerTransformer(), MLPRegressor(**small)).fit(frame, y))
    with pytest.raises(InputError, match="FunctionTransformer"):
        load(TransformedTargetRegressor(pipeline, func=np.log, inverse_func=np.exp).fit(frame, y))


@pytest.mark.parametrize(
    ("names", "columns"),
    [
        ("flow,heat", {"heat": 2.0, "note": "ok", "flow": 1.0}),
        ("flow rate,heat", {"HEAT": 2.0, "Flow_rate": 1.0}),
        ("flow,heat", {0: 1.0, 1: 2.0}),
        (None, {"b": 1.0, "a": 2.0}),
        (None, {"x1": 2.0, "x0": 1.0}),
        (None, {"x_2": 2.0, "x_1": 1.0, "y": 9.0}),
    ],
)
def test_a_frame_s_columns_are_found_by_name(path, names, columns):
    frame = pytest.importorskip("pandas").DataFrame([columns])
    assert_allclose(load(path, names=names)(frame), network(np.array([[1.0, 2.0]])))


@pytest.mark.parametrize(("names", "columns"), [("flow,heat", ["heat", "mass"]), (None, ["x1", "mass"])])
def test_a_frame_that_lacks_an_input_is_refused(path, names, columns):
    frame = pytest.importorskip("pandas").DataFrame([[1.0, 2.0]], columns=columns)
    with pytest.raises(InputError, match="no columns named"):
        load(path, names=names)(frame)
