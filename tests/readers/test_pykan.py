import hashlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyverify import InputError, load
from tests.readers.networks import b_splines, points, pykan_layer, pykan_value, save_pykan, silu
from tests.readers.writers import prefixed, save

X = points(2)
WIDTH = [[2, 0], [3, 0]]


@pytest.fixture
def state():
    return pykan_layer(0, 2, 3, 3)


def test_the_checkpoints_numbers_go_in_unmultiplied(tmp_path, state):
    path = save_pykan(tmp_path, state, WIDTH)
    model = load(path)
    assert_allclose(model(X), pykan_value(state, 0, X), atol=1e-12)
    term = model.layers[0].terms[1]
    assert (term.coefficients == state["act_fun.0.coef"][1]).all()
    assert (np.array(term.factors) == [state["act_fun.0.mask"][1], state["act_fun.0.scale_sp"][1]]).all()
    assert (model.box == state["act_fun.0.grid"][:, [3, -4]]).all()
    assert dict(model.origin.files)["0.1_state"] == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("name", ["", "0.1", "0.1_state", "0.1_config.yml", "0.1_cache_data"])
def test_any_path_of_the_triple_will_do(tmp_path, state, name):
    expected = load(save_pykan(tmp_path, state, WIDTH)).to_bytes()
    save(tmp_path / "0.1_cache_data", None)
    assert load(tmp_path / name).to_bytes() == expected


def test_a_folder_with_several_checkpoints_lists_them(tmp_path, state):
    save_pykan(tmp_path, state, WIDTH)
    save(tmp_path / "0.2_state", state)
    with pytest.raises(InputError, match=r"0\.1_state, 0\.2_state"):
        load(tmp_path)


def test_products_of_mixed_arity(tmp_path):
    state = pykan_layer(0, 2, 6, 3) | pykan_layer(1, 3, 1, 1)
    model = load(save_pykan(tmp_path, state, [[2, 0], [1, 2], [1, 0]], mult_arity=[[], [3, 2], []]))
    hidden = pykan_value(state, 0, X, products=lambda v: np.c_[v[:, 0], v[:, 1:4].prod(1), v[:, 4:].prod(1)])
    assert_allclose(model(X), pykan_value(state, 1, hidden), atol=1e-12)
    assert model.widths == [2, 3, 1]
    with pytest.raises(InputError, match="product nodes"):
        load(save_pykan(tmp_path, state, [[2, 0], [1, 2], [1, 0]]))
    with pytest.raises(InputError, match="arity"):
        load(save(tmp_path / "bare.pt", state))


def test_a_layer_of_products_alone(tmp_path):
    state = pykan_layer(0, 2, 2, 1)
    expected = pykan_value(state, 0, X, products=lambda v: v.prod(1, keepdims=True))
    assert_allclose(load(save_pykan(tmp_path, state, [[2, 0], [0, 1]]))(X), expected, atol=1e-12)
    assert_allclose(load(save(tmp_path / "bare.pt", state))(X), expected, atol=1e-12)


def test_a_layer_pruned_to_nothing_leaves_a_constant(tmp_path):
    state = pykan_layer(0, 2, 0, 0) | pykan_layer(1, 0, 1, 1)
    model = load(save_pykan(tmp_path, state, [[2, 0], [0, 0], [1, 0]]))
    assert_allclose(model(X), (state["node_scale_1"] * state["subnode_bias_1"] + state["node_bias_1"]).item())


def test_a_collapsed_grid_row(tmp_path, state):
    state["act_fun.0.grid"][1] = 0.25
    model = load(save_pykan(tmp_path, state, WIDTH))
    x = np.vstack([X, [0, 0.25]])
    assert_allclose(model(x), pykan_value(state, 0, x), atol=1e-12)
    assert model.box[1].tolist() == [0.25, 0.25]


def test_symbolic_edges(tmp_path, state):
    state["symbolic_fun.0.mask"][[2, 0], [1, 0]] = 0.5, 1
    names = {"symbolic.funs_name.0": [["0", "log"], ["custom", "0"], ["0", "sin"]]}
    (a, b, c, d), constant = state["symbolic_fun.0.affine"][2, 1], state["symbolic_fun.0.affine"][0, 0, 3]
    added = np.c_[np.full(len(X), constant), np.zeros(len(X)), 0.5 * (c * np.sin(a * X[:, 1] + b) + d)]
    model = load(save_pykan(tmp_path, state, WIDTH, **names))
    assert_allclose(model(X), pykan_value(state, 0, X, symbolic=added), atol=1e-12)
    disabled = load(save_pykan(tmp_path, state, WIDTH, symbolic_enabled=False, **names))
    assert_allclose(disabled(X), pykan_value(state, 0, X), atol=1e-12)
    with pytest.raises(InputError, match="active symbolic edges"):
        load(save(tmp_path / "bare.pt", state))
    state["symbolic_fun.0.mask"][1, 0] = 1
    with pytest.raises(InputError, match="custom function"):
        load(save_pykan(tmp_path, state, WIDTH, **names))


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("identity", lambda x: x),
        ("zero", np.zeros_like),
        ("!!python/object:torch.nn.modules.activation.Tanh {training: true, hooks: !!set {}}", np.tanh),
        ("!!python/name:torch.nn.functional.silu ''", silu),
        (
            "!!python/object/apply:builtins.getattr [!!python/name:torch._VariableFunctionsClass '', sin]",
            np.sin,
        ),
    ],
)
def test_base_activations_in_the_config(tmp_path, state, text, base):
    model = load(save_pykan(tmp_path, state, WIDTH, f"base_fun_name: {text}\n"))
    assert_allclose(model(X), pykan_value(state, 0, X, base), atol=1e-12)


@pytest.mark.parametrize(
    "text", ["snake", "!!python/name:__main__.%3Clambda%3E ''", "!!python/name:mine.silu ''"]
)
def test_an_unknown_base_is_refused_until_it_is_named(tmp_path, state, text):
    path = save_pykan(tmp_path, state, WIDTH, f"base_fun_name: {text}\n")
    with pytest.raises(InputError, match=r"base activation .* --base"):
        load(path)
    assert_allclose(load(path, base="Tanh")(X), pykan_value(state, 0, X, np.tanh), atol=1e-12)


def test_columns_restore_the_input_selection(tmp_path, state):
    path, wide = save_pykan(tmp_path, state, WIDTH), points(5)
    assert_allclose(load(path, columns="3,0/5")(wide), pykan_value(state, 0, wide[:, [3, 0]]), atol=1e-12)
    for wrong in ("0/5", "0,5/5", "-1,2/5", "0,3", "a,b/c", "0,1/99999999999"):
        with pytest.raises(InputError, match="columns"):
            load(path, columns=wrong)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("act_fun.0.coef", lambda t: t * np.nan, r"act_fun\.0\.coef holds NaN"),
        ("node_bias_0", lambda t: t + np.inf, "infinity"),
        ("act_fun.0.grid", lambda t: t[:, ::-1], "unsorted"),
        ("act_fun.0.grid", lambda t: t[:, :4], "too few"),
        ("act_fun.0.mask", np.transpose, "shape"),
        ("act_fun.0.gain", lambda t: np.ones(2), r"act_fun\.0\.gain is unexplained"),
        ("act_fun.0.scale_base", lambda t: None, "scale_base is missing"),
    ],
)
def test_refusals_name_the_cause(tmp_path, state, name, change, cause):
    with pytest.raises(InputError, match=cause):
        load(save_pykan(tmp_path, state | {name: change(state.get(name))}, WIDTH))


def test_a_config_of_another_model_is_refused(tmp_path, state):
    with pytest.raises(InputError, match="saved together"):
        load(save_pykan(tmp_path, state, [*WIDTH, [1, 0]]))


def test_version_0_0_has_flat_edges_and_extends_each_grid(tmp_path):
    rng = np.random.default_rng(0)
    layer = {name: rng.normal(size=6) for name in ("mask", "scale_base", "scale_sp")}
    layer |= {"grid": np.sort(rng.uniform(-1, 1, (6, 5))), "coef": rng.normal(size=(6, 6))}
    rest = {"symbolic_fun.0.mask": np.zeros((3, 2)), "symbolic_fun.0.affine": np.zeros((3, 2, 4))}
    bias = rng.normal(size=(1, 3))
    model = load(save(tmp_path / "old", prefixed("act_fun.0.", layer) | rest | {"biases.0.weight": bias}))
    expected = np.tile(bias, (len(X), 1))
    for edge, grid in enumerate(layer["grid"]):
        (j, i), steps = divmod(edge, 2), np.ptp(grid) / 4 * np.array([1, 2])
        curve = (
            b_splines(X[:, i], np.r_[grid[0] - steps[::-1], grid, grid[-1] + steps], 2) @ layer["coef"][edge]
        )
        share = layer["scale_base"][edge] * silu(X[:, i]) + layer["scale_sp"][edge] * curve
        expected[:, j] += layer["mask"][edge] * share
    assert_allclose(model(X), expected, atol=1e-12)
