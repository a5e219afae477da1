"""What stands around and between the KAN layers of a file is part of the function, or refuses it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyverify import InputError, load
from polyverify.checker.network.graph import Network
from polyverify.checker.network.scores import head_of
from polyverify.readers.guesses import open_guesses
from tests.readers.networks import (
    chain,
    efficient_layer,
    efficient_value,
    layer_norm,
    points,
    pykan_layer,
    pykan_value,
    sigmoid,
)
from tests.readers.writers import Call, Name, kan_linear, module, nn, prefixed, save, sequence, state_dict

X = points(3)
FIRST, SECOND = efficient_layer(3, 2), efficient_layer(2, 1, seed=1)
HIDDEN = efficient_value(FIRST, X)
MEAN, STD = np.array([1.0, -2.0, 0.5]), np.array([2.0, 3.0, 0.7])
WEIGHT, BIAS = np.array([0.5, 2.0]), np.array([0.1, -0.3])


def network(x):
    return efficient_value(SECOND, efficient_value(FIRST, x))


@pytest.fixture
def read(tmp_path):
    return lambda content, *prefix, **options: load(save(tmp_path / "model.pt", content), *prefix, **options)


def test_a_module_after_the_kan_is_never_dropped(read):
    state = pykan_layer(0, 3, 1, 1)
    content = state_dict(prefixed("kan.", state), ["kan", "sigmoid"])
    y = pykan_value(state, 0, X)
    for options in ({}, {"as_read": True}):
        with pytest.raises(InputError, match=r"sigmoid is unexplained.*--after"):
            read(content, **options)
    for options in ({"after": "sigmoid"}, {"samples": (X, sigmoid(y))}):
        assert_allclose(read(content, **options)(X), sigmoid(y), atol=1e-12)
    part = read(content, "kan")
    assert_allclose(part(X), y, atol=1e-12)
    assert "the model is the part kan alone, without sigmoid" in part.origin.assumptions


def test_a_recorded_function_is_never_dropped(read):
    tail = Call("builtins.getattr", (Name("torch._C._VariableFunctionsClass"), "sigmoid"))
    content = module("mine.Net", None, {"kan": kan_linear(FIRST)}, tail=tail)
    with pytest.raises(InputError, match="function tail is unexplained"):
        read(content)
    assert_allclose(read(content, after="sigmoid")(X), sigmoid(HIDDEN), atol=1e-12)
    with pytest.raises(InputError, match="function tail is unexplained"):
        read(content, after="tanh")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda kan: {"mean": MEAN, "std": STD} | prefixed("kan.", kan),
        lambda kan: {"model": kan, "x_mean": MEAN, "x_std": STD},
        lambda kan: {"model": kan, "scaler_params": {"mean": MEAN.tolist(), "scale": STD.tolist()}},
        lambda kan: {"model": kan, "config": {"mu": MEAN.tolist(), "sigma": STD.tolist(), "lr": 0.1}},
    ],
)
def test_a_stored_mean_and_deviation_scale_the_inputs(read, wrap):
    model = read(wrap(chain(FIRST, SECOND)))
    assert_allclose(model(X), network((X - MEAN) / STD), atol=1e-12)
    assert any("inputs are standardised" in guess for guess in open_guesses(model))
    assert_allclose(read(wrap(chain(FIRST, SECOND)), samples=(X, network(X)))(X), network(X), atol=1e-12)
    with pytest.raises(InputError, match="scaled twice"):
        read(wrap(chain(FIRST, SECOND)), scaler=(MEAN, STD))


def test_a_lone_hyperparameter_is_no_statistic(read):
    assert_allclose(read({"model": FIRST, "config": {"sigma": 0.1}})(X), HIDDEN, atol=1e-12)


def test_statistics_of_the_outputs_scale_them_back(read):
    content = {"model": chain(FIRST, SECOND), "y_mean": 40.0, "y_std": 7.0}
    assert_allclose(read(content)(X), 7 * network(X) + 40, atol=1e-12)


def test_a_stored_range_needs_samples_to_say_what_it_maps_onto(read):
    content = {"x_min": MEAN, "x_max": MEAN + STD} | prefixed("kan.", chain(FIRST, SECOND))
    with pytest.raises(InputError, match="--samples"):
        read(content)
    y = network(2 * (X - MEAN) / STD - 1)
    assert_allclose(read(content, samples=(X, y))(X), y, atol=1e-11)


def rms_norm(x, eps):
    return x / np.sqrt((x * x).mean(1, keepdims=True) + eps) * WEIGHT


@pytest.mark.parametrize(
    ("between", "hidden"),
    [
        (nn("normalization.RMSNorm", {"weight": WEIGHT}, eps=1e-3), rms_norm(HIDDEN, 1e-3)),
        (
            nn("normalization.LayerNorm", {"weight": WEIGHT, "bias": BIAS}, eps=1e-2),
            layer_norm(HIDDEN, WEIGHT, BIAS, 1e-2),
        ),
        (
            nn("batchnorm.BatchNorm1d", {"running_mean": BIAS, "running_var": WEIGHT}, eps=0.25),
            (HIDDEN - BIAS) / np.sqrt(WEIGHT + 0.25),
        ),
        (nn("activation.PReLU", {"weight": BIAS}), np.where(HIDDEN > 0, HIDDEN, BIAS * HIDDEN)),
        (nn("activation.LeakyReLU", negative_slope=0.2), np.maximum(HIDDEN, 0.2 * HIDDEN)),
    ],
    ids=["rms", "layer", "batch", "prelu", "leaky"],
)
def test_recorded_layers_between_two_kan_layers(read, between, hidden):
    model = read(sequence("Sequential", kan_linear(FIRST), between, kan_linear(SECOND)))
    assert_allclose(model(X), efficient_value(SECOND, hidden), atol=1e-11)


def test_a_norm_without_a_bias_is_not_taken_for_a_layernorm(read):
    content = prefixed("0.", FIRST) | {"1.weight": WEIGHT} | prefixed("2.", SECOND)
    with pytest.raises(InputError, match="RMSNorm or a LayerNorm"):
        read(content)
    for hidden in (rms_norm(HIDDEN, 1e-6), layer_norm(HIDDEN, WEIGHT, 0)):
        y = efficient_value(SECOND, hidden)
        assert_allclose(read(content, samples=(X, y))(X), y, atol=1e-11)


def test_a_plain_perceptron(read):
    first, second = {"weight": FIRST["base_weight"], "bias": BIAS}, {"weight": WEIGHT[None]}
    y = np.tanh(X @ first["weight"].T + BIAS) @ WEIGHT[:, None]
    whole = sequence(
        "Sequential", nn("linear.Linear", first), nn("activation.Tanh"), nn("linear.Linear", second)
    )
    assert_allclose(read(whole)(X), y, atol=1e-12)
    assert not open_guesses(read(whole))
    for state in (
        prefixed("fc1.", first) | prefixed("fc2.", second),
        prefixed("0.", first) | prefixed("2.", second),
    ):
        with pytest.raises(InputError, match="--between"):
            read(state)
        assert_allclose(read(state, between="tanh")(X), y, atol=1e-12)
        assert_allclose(read(state, samples=(X, y))(X), y, atol=1e-12)


def test_an_activation_at_some_places_only(read):
    rng = np.random.default_rng(0)
    stem, head = rng.normal(size=(3, 3)), rng.normal(size=(2, 1))
    content = {"stem.weight": stem} | prefixed("kan.", chain(FIRST, SECOND)) | {"head.weight": head}
    y = sigmoid(network(np.maximum(X @ stem.T, 0)) @ head.T)
    named = read(content, between="leaky_relu(0), none, none", after="sigmoid", as_read=True)
    for model in (named, read(content, samples=(X, y))):
        assert_allclose(model(X), y, atol=1e-12)
        assert any(text.endswith("is applied ahead of kan.layers.0") for text in model.origin.assumptions)
    with pytest.raises(InputError, match="2 activations for 3 places"):
        read(content, between="clamp(0, 1), none", as_read=True)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("activation", ["sigmoid", "softmax", "log_softmax"])
def test_a_classifier_s_last_step_is_found_again_in_the_saved_model(cli, read, tmp_path, activation, classes):
    layer = efficient_layer(3, classes)
    read(layer, after=activation).save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    head = head_of(Network(model.content))
    assert (head.name, model.widths) == (activation, [3, classes])
    assert_allclose(model.evaluate(X, head.scores), efficient_value(layer, X), atol=1e-12)
    assert cli("inspect", tmp_path / "model.json", "--json").json["head"] == activation


def test_other_last_steps_are_no_head(read):
    reversed_outputs = replace(model := read(FIRST, after="softmax"), outputs=model.outputs[::-1])
    scaled_back = read(FIRST, after="sigmoid", output_scaler=(1, 2))
    for model in (read(FIRST), read(FIRST, after="tanh"), reversed_outputs, scaled_back):
        assert head_of(Network(model.content)) is None


def test_the_weights_of_another_module_beside_the_kan_refuse_the_whole(read):
    content = {"kan": FIRST, "head": {"weight": np.ones((1, 2))}}
    with pytest.raises(InputError, match="--prefix kan"):
        read(content)
    assert_allclose(read(content, "kan")(X), HIDDEN, atol=1e-12)


def test_a_pickle_that_would_run_code_runs_none(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "model.pkl").write_bytes(pickle.dumps({"model": Touch()}))
    with pytest.raises(InputError, match="no known KAN"):
        load(tmp_path / "model.pkl")
    assert not (tmp_path / "touched").exists()
