"""The less usual kinds of layer, and ways to store one."""

import json

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebvander
from numpy.testing import assert_allclose

from polyverify import InputError, load
from tests.readers.networks import (
    chain,
    efficient_layer,
    efficient_value,
    fast_layer,
    fast_value,
    points,
    pykan_layer,
    pykan_value,
    save_pykan,
    sigmoid,
)
from tests.readers.writers import save

X = points(3)
RNG = np.random.default_rng(0)


@pytest.fixture
def read(tmp_path):
    return lambda content, **options: load(save(tmp_path / "model.pt", content), **options)


def test_fourierkan(read):
    coefficients, bias = RNG.normal(size=(2, 2, 3, 4)), RNG.normal(size=(1, 2))
    angles = X[..., None] * np.arange(1, 5)
    y = np.einsum("cnik,coik->no", np.array([np.cos(angles), np.sin(angles)]), coefficients) + bias
    assert_allclose(read({"fouriercoeffs": coefficients, "bias": bias})(X), y, atol=1e-12)


def test_fasterkan_and_a_fastkan_without_a_base(read):
    layer = {name: tensor for name, tensor in fast_layer(3, 2, norm=False).items() if "base" not in name}
    assert_allclose(read(layer, basis="gaussian")(X), fast_value(layer, X), atol=1e-12)
    switches = 1 - np.tanh((X[..., None] - layer["rbf.grid"]) * 1.5) ** 2
    y = switches.reshape(len(X), -1) @ layer["spline_linear.weight"].T
    for options in ({"basis": "switch"}, {"samples": (X, y)}):
        assert_allclose(read(layer | {"rbf.inv_denominator": np.array(1.5)}, **options)(X), y, atol=1e-12)


@pytest.mark.parametrize(("widths", "needs_samples"), [((3, 4, 2), False), ((3, 3, 3), True)])
def test_chebyshev_coefficients_stored_by_output(read, widths, needs_samples):
    layers, y = [RNG.normal(size=(widths[i + 1], widths[i], 4)) for i in range(2)], X
    for coefficients in layers:
        y = np.einsum("nid,oid->no", chebvander(np.tanh(y), 3), coefficients)
    content = chain(*({"cheby_coeffs": coefficients} for coefficients in layers))
    assert_allclose(read(content, squash="tanh", samples=(X, y) if needs_samples else None)(X), y, atol=1e-10)


def test_a_grid_of_one_shared_row(read):
    layer = efficient_layer(3, 2)
    expected = efficient_value(layer | {"grid": np.tile(layer["grid"][0], (3, 1))}, X)
    for grid in (layer["grid"][0], layer["grid"][:1]):
        assert_allclose(read(layer | {"grid": grid})(X), expected, atol=1e-12)


def test_the_masks_of_torch_s_pruning(read):
    layer = efficient_layer(3, 2)
    weights = layer.pop("spline_weight")
    mask = (weights > 0).astype(float)
    model = read(layer | {"spline_weight_orig": weights, "spline_weight_mask": mask})
    assert_allclose(model(X), efficient_value(layer | {"spline_weight": weights * mask}, X), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "function"), [("sigmoid", sigmoid), ("relu", lambda x: np.maximum(x, 0)), ("cosh", np.cosh)]
)
def test_functions_that_users_add_to_pykan(tmp_path, name, function):
    state = pykan_layer(0, 1, 1, 1) | {"symbolic_fun.0.mask": np.array([[0.5]])}
    (a, b, c, d), x = state["symbolic_fun.0.affine"][0, 0], points(1)
    model = load(save_pykan(tmp_path, state, [1, 1], **{"symbolic.funs_name.0": [[name]]}))
    expected = pykan_value(state, 0, x, symbolic=0.5 * (c * function(a * x + b) + d))
    assert_allclose(model(x), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["log", "sqrt"])
def test_a_masked_edge_has_no_value_where_pykan_gives_nan(tmp_path, name):
    state = pykan_layer(0, 1, 1, 1) | {"symbolic_fun.0.affine": np.array([[[1.0, 0.0, 1.0, 0.0]]])}
    model = load(save_pykan(tmp_path, state, [1, 1], **{"symbolic.funs_name.0": [[name]]}))
    x = np.array([[0.5], [-0.5]])
    assert_allclose(model(x), [pykan_value(state, 0, x)[0], [np.nan]], atol=1e-12)


def test_a_collapsed_row_with_a_knot_one_float_out_of_order(tmp_path):
    state = pykan_layer(0, 3, 1, 1)
    state["act_fun.0.grid"][1] = 0.25
    expected = pykan_value(state, 0, X)
    state["act_fun.0.grid"][1, 4] = np.nextafter(np.float32(0.25), np.float32(1))
    assert_allclose(load(save_pykan(tmp_path, state, [3, 1]))(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("content", "library"),
    [
        ({"layers.0.wavelet_weights": np.ones((2, 3)), "layers.0.scale": np.ones((2, 3))}, "WavKAN"),
        (chain(efficient_layer(3, 2) | {"rbf.grid": np.ones(8)}), "BSRBF-KAN"),
    ],
)
def test_other_libraries_are_refused_by_name(read, content, library):
    with pytest.raises(InputError, match=f"is of {library}"):
        read(content)


def test_onnx_is_refused_by_name(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    with pytest.raises(InputError, match="ONNX"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("version", "cause"), [("1", 'is "1", not a'), (1.0, "is 1.0, not a"), (9, "upgrade")]
)
def test_the_message_about_a_version_names_what_is_wrong(read, tmp_path, version, cause):
    (tmp_path / "model.json").write_text(
        json.dumps(read(efficient_layer(1, 1)).content | {"version": version})
    )
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "model.json")


def test_the_suite_s_files_are_read_rightly_with_their_samples(suite):
    cases = sorted(suite.glob("files/*/case.json"))
    assert cases
    for path in cases:
        case, samples = json.loads(path.read_text()), path.with_name("reference.npz")
        model = load(path.with_name(case["file"]), samples=samples)
        x, y = (np.load(samples)[key] for key in "xy")
        assert np.abs(model(x) - y).max() <= 1e-6 * np.ptp(y), path.parent.name
