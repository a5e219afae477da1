import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

from polyverify import InputError, load
from polyverify.readers.guesses import open_guesses
from tests.marks import quick_first
from tests.readers.networks import (
    chain,
    efficient_layer,
    efficient_value,
    fast_layer,
    fast_value,
    gelu,
    layer_norm,
    points,
)
from tests.readers.writers import kan_linear, module, nn, prefixed, save, sequence, state_dict

X = points(3)
FIRST, SECOND = efficient_layer(3, 2), efficient_layer(2, 1, seed=1)
Y = efficient_value(SECOND, efficient_value(FIRST, X))


def whole(attributes=None, **children):
    layers = sequence("ModuleList", kan_linear(FIRST), kan_linear(SECOND))
    return module("kan.KAN", None, {"layers": layers} | children, **attributes or {})


@pytest.fixture
def read(tmp_path):
    return lambda content, *prefix, **options: load(save(tmp_path / "model.pt", content), *prefix, **options)


def test_efficient_kan_with_and_without_its_scaler(read):
    model = read(chain(FIRST, SECOND))
    assert_allclose(model(X), Y, atol=1e-12)
    assert any("SiLU" in text for text in model.origin.assumptions)
    plain = {name: tensor for name, tensor in FIRST.items() if name != "spline_scaler"}
    assert_allclose(read(plain)(X), efficient_value(plain, X), atol=1e-12)


def test_safetensors_keeps_the_order_of_more_than_ten_layers(tmp_path):
    layers, value = [efficient_layer(3, 3, seed) for seed in range(12)], X
    save_file(chain(*layers), tmp_path / "deep.safetensors")
    for layer in layers:
        value = efficient_value(layer, value)
    assert_allclose(load(tmp_path / "deep.safetensors")(X), value, rtol=1e-8, atol=1e-8)


def test_a_kan_inside_a_training_checkpoint(read):
    content = {
        "epoch": 3,
        "model": prefixed("net.", chain(FIRST, SECOND)),
        "optimizer": {0: np.ones(3) * np.nan},
    }
    model = read(content)
    assert_allclose(model(X), Y, atol=1e-12)
    assert not any("optimizer" in text for text in model.origin.assumptions)
    assert any("(gain) has no effect" in text for text in open_guesses(read(content | {"gain": np.ones(3)})))


def test_two_kans_need_a_prefix(read):
    content = prefixed("a.", chain(FIRST, SECOND)) | prefixed("b.", chain(SECOND))
    for prefix in ((), ("c",)):
        with pytest.raises(InputError, match=r"'a\.', 'b\.'"):
            read(content, *prefix)
    assert [read(content, prefix).widths for prefix in ("a", "b.", "a.layers.0")] == [
        [3, 2, 1],
        [2, 1],
        [3, 2],
    ]


def test_a_whole_module_records_its_base(read):
    model = read(kan_linear(FIRST, "Tanh"))
    assert_allclose(model(X), efficient_value(FIRST, X, np.tanh), atol=1e-12)
    assert not any("base" in text for text in model.origin.assumptions)
    assert_allclose(read(kan_linear(FIRST, "GELU"))(X), efficient_value(FIRST, X, gelu), atol=1e-12)
    with pytest.raises(InputError, match="Tanhshrink is unknown"):
        read(kan_linear(FIRST, "Tanhshrink"))


def test_a_sequential_is_read_with_what_stands_between_its_layers(read):
    linear = {"weight": np.arange(9.0).reshape(3, 3) / 9, "bias": np.ones(3)}
    steps = nn("linear.Linear", linear), kan_linear(FIRST), nn("dropout.Dropout"), nn("activation.Tanh")
    model = read(sequence("Sequential", *steps, kan_linear(SECOND)))
    hidden = np.tanh(efficient_value(FIRST, X @ linear["weight"].T + 1))
    assert_allclose(model(X), efficient_value(SECOND, hidden), atol=1e-12)


def test_dropout_is_harmless(read):
    assert_allclose(read(whole(drop=nn("dropout.Dropout")))(X), Y, atol=1e-12)
    assert_allclose(read(state_dict(chain(FIRST, SECOND), ["layers", "dropout"]))(X), Y, atol=1e-12)


@pytest.mark.parametrize(
    ("content", "cause"),
    quick_first(
        5,
        [
            (whole(drop=nn("activation.ReLU")), r"drop \(ReLU\) is unexplained"),
            (whole({"mean": np.ones(3)}), "mean is unexplained"),
            (whole({"gain": np.ones(3)}), "gain is unexplained"),
            (whole({"_forward_hooks": {0: "hook"}}), "forward hook"),
            (
                sequence("Sequential", kan_linear(FIRST), kan_linear(SECOND), nn("activation.Softmin")),
                "Softmin",
            ),
            (state_dict(chain(FIRST, SECOND), ["layers", "act"]), "act is unexplained"),
            (prefixed("0.", FIRST) | prefixed("2.", SECOND), "module 1 is unexplained"),
        ],
    ),
)
def test_what_may_change_the_function_is_refused_unless_samples_clear_it(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)
    assert "the reading agrees with 50 samples" in read(content, samples=(X, Y)).origin.assumptions
    with pytest.raises(InputError, match="disagrees"):
        read(content, samples=(X, np.minimum(Y, 0)))


@pytest.mark.parametrize(
    ("extra", "cause"),
    [
        ({"layers.0.prelu.weight": np.ones(1)}, r"prelu\.weight is unexplained"),
        ({"head.gain": np.ones((1, 1))}, r"head\.gain is unexplained"),
        ({"layers.0.grid": np.zeros((3, 10))}, "repeats a knot"),
        (chain(FIRST, FIRST), "shape"),
    ],
)
def test_forks_and_faults_are_refused_even_with_samples(read, extra, cause):
    with pytest.raises(InputError, match=cause):
        read(chain(FIRST, SECOND) | extra, samples=(X, Y))


def test_samples_in_single_precision_confirm_the_right_base_only(read):
    y = efficient_value(FIRST, X, np.tanh).astype(np.float32)
    assert read(FIRST, base="tanh", samples=(X, y)).widths == [3, 2]
    assert_allclose(read(FIRST, samples=(X, y))(X), efficient_value(FIRST, X, np.tanh), atol=1e-12)
    for samples, cause in (((X, y), "disagrees"), ((X, y[:, 0]), "shapes"), ((X, y * np.nan), "NaN")):
        with pytest.raises(InputError, match=cause):
            read(FIRST, base="silu", samples=samples)


def test_fastkan_with_and_without_layernorm(read):
    first, second = fast_layer(3, 4), fast_layer(4, 2, norm=False)
    model = read(chain(first, second))
    assert_allclose(model(X), fast_value(second, fast_value(first, X)), atol=1e-11)
    assert (model.widths, model.box) == ([3, 4, 2], None)
    assert read(second).box.tolist() == [[-2, 2]] * 4


def test_a_whole_fastkan_layer_and_its_switches(read):
    layer = fast_layer(3, 2)

    def saved(**switches):
        return module(
            "kan.FastKANLayer", layer, {"rbf": module("kan.RadialBasisFunction", denominator=0.7)}, **switches
        )

    assert_allclose(read(saved())(X), fast_value(layer, X, 0.7), atol=1e-11)
    for switch in ("use_layernorm", "use_base_update"):
        with pytest.raises(InputError, match="unexplained"):
            read(saved(**{switch: False}))


def test_layernorm_needs_few_edges(read):
    model = read(fast_layer(100, 1))
    assert sum(len(list(layer.pairs())) for layer, _ in model.sums()) < 7 * 100


def test_a_stored_gaussian_width_is_used_and_a_hidden_one_is_not_guessed(read):
    layer = fast_layer(3, 2) | {"rbf.grid": np.array([-2, -0.5, 0, 1, 2.0])}
    assert_allclose(
        read(layer | {"rbf.denominator": np.array(0.3)})(X), fast_value(layer, X, 0.3), atol=1e-11
    )
    with pytest.raises(InputError, match="width"):
        read(layer)


def test_tensors_that_fasterkan_shares_need_samples(read):
    layer = {name: tensor for name, tensor in fast_layer(3, 2).items() if "base" not in name}
    with pytest.raises(InputError, match="FasterKAN"):
        read(layer)
    assert read(layer, samples=(X, fast_value(layer, X))).origin.format == "FastKAN"


@pytest.mark.parametrize(
    ("name", "squash"), [("tanh", np.tanh), ("clamp", lambda x: x.clip(-1, 1)), ("none", lambda x: x)]
)
def test_chebykan_asks_for_its_squashing(read, name, squash):
    rng = np.random.default_rng(0)
    first, second, norm = rng.normal(size=(3, 4, 5)), rng.normal(size=(4, 1, 5)), rng.normal(size=(2, 4))
    content = {
        "kan1.cheby_coeffs": first,
        "kan1.arange": np.arange(5),
        "ln1.weight": norm[0],
        "ln1.bias": norm[1],
    }
    content["kan2.cheby_coeffs"] = second
    hidden = layer_norm(np.einsum("nid,iod->no", chebvander(squash(X), 4), first), *norm)
    y = np.einsum("nid,iod->no", chebvander(squash(hidden), 4), second)
    with pytest.raises(InputError, match="--squash"):
        read(content)
    for model in (read(content, squash=name), read(content, samples=(X, y))):
        assert_allclose(model(X), y, atol=1e-9)
        assert model.widths == [3, 4, 1]


def test_samples_that_fit_two_squashings_settle_nothing(read):
    with pytest.raises(InputError, match="several ways"):
        read({"cheby_coeffs": np.array([[[0.0, 1.0]]])}, samples=(X[:, 0] / 3, X[:, 0] / 3))
