"""Containers, and files that are damaged, foreign or too large."""

import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from safetensors.numpy import save_file

from polyverify import InputError, load
from polyverify.data import files
from polyverify.readers import checkpoint
from tests.readers.networks import efficient_layer, efficient_value, points, pykan_layer, save_pykan
from tests.readers.writers import Call, View, save, save_pickle

LAYER, X = efficient_layer(3, 2), points(3)


@pytest.mark.parametrize("options", [{}, {"legacy": True}, {"order": "big"}])
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "bfloat16"])
def test_every_container_and_precision_is_read_exactly(tmp_path, options, dtype):
    if dtype == "bfloat16":
        stored = {name: (t.astype("f4").view("u4") >> 16).astype("u2") for name, t in LAYER.items()}
        exact = {name: (t.astype("f4").view("u4") & 0xFFFF0000).view("f4") for name, t in LAYER.items()}
    else:
        stored = exact = {name: tensor.astype(dtype) for name, tensor in LAYER.items()}
    term = load(save(tmp_path / "model.pt", stored, **options)).layers[0].terms[0]
    assert (term.coefficients == exact["spline_weight"][:, 0]).all()
    assert term.basis.knots == tuple(exact["grid"][0].tolist())


def test_strided_and_broadcast_views(tmp_path):
    storage = np.r_[np.nan, LAYER["base_weight"].T.ravel(), np.nan]
    views = {
        "base_weight": View(storage, 1, (2, 3), (1, 2)),
        "grid": View(LAYER["grid"][0], 0, (3, 10), (0, 1)),
    }
    expected = efficient_value(LAYER | {"grid": np.tile(LAYER["grid"][0], (3, 1))}, X)
    assert_allclose(load(save(tmp_path / "model.pt", LAYER | views))(X), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (View(np.ones(5), 0, (2, 3), (3, 1)), "beyond its storage"),
        (View(np.ones(6), 5, (2, 3), (-3, -1)), "malformed shape"),
        (View(np.ones(1), 0, (10**9, 10**9), (0, 0)), "limit"),
        (np.ones((2, 3), "c8"), "ComplexFloat"),
        (Call("torch._utils._rebuild_sparse_tensor", (0, 0)), "sparse"),
    ],
)
def test_bad_tensors(tmp_path, weights, cause):
    with pytest.raises(InputError, match=cause):
        load(save(tmp_path / "model.pt", LAYER | {"base_weight": weights}))


def test_nothing_in_a_pickle_or_config_is_run(tmp_path):
    made = tmp_path / "made"
    state = pykan_layer(0, 2, 1, 1) | {"extra": Call("os.mkdir", (str(made),))}
    model = load(save_pykan(tmp_path, state, [2, 1], f"extra: !!python/object/apply:os.mkdir [{made}]\n"))
    assert model.widths == [2, 1]
    assert not made.exists()


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_python_objects_of_every_protocol_are_passed_over(tmp_path, protocol):
    cycle = {"numbers": [np.float32(1), np.eye(2), {1}, frozenset({2}), b"b", 10**30], (1, 2): None}
    cycle["self"] = cycle
    with pytest.raises(InputError, match="no known KAN"):
        load(save_pickle(tmp_path / "model.pt", pickle.dumps(cycle, protocol)))


def test_an_archive_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1 << 20)
    with zipfile.ZipFile(tmp_path / "model.pt", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/data.pkl", bytes(2 << 20))
    with pytest.raises(InputError, match="unpacked, is larger than the limit"):
        load(tmp_path / "model.pt")


def test_a_file_past_the_limit(tmp_path):
    with (tmp_path / "model.pt").open("wb") as stream:
        stream.truncate(files.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 1024 MiB"):
        load(tmp_path / "model.pt")


@pytest.mark.parametrize(("branches", "depth"), [(9, 30), (1, 200)])
def test_shared_or_deep_pickles_are_refused(tmp_path, monkeypatch, branches, depth):
    monkeypatch.setattr(checkpoint, "MAX_ENTRIES", 10_000)
    content = {}
    for _ in range(depth):
        content = dict.fromkeys(range(branches), content)
    with pytest.raises(InputError, match="limit"):
        load(save_pickle(tmp_path / "model.pt", pickle.dumps(content)))


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}, *a{i}]\n" for i in range(60))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{i + 1}: &a{i + 1} {{<<: [*a{i}, *a{i}]}}\n" for i in range(60))


@pytest.mark.parametrize(
    "text",
    [ALIASES + f"{key}: *a60" for key in ("base_fun_name", "width")]
    + [MERGES, "a: " + "[" * 100_000, "a: ["],
    ids=["aliased base", "aliased width", "merges", "deep", "truncated"],
)
def test_configs_that_expand_or_nest_without_end(tmp_path, text):
    with pytest.raises(InputError):
        load(save_pykan(tmp_path, pykan_layer(0, 2, 1, 1), [2, 1], text))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"x,y\n1,2\n", "no model file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b'{"a": 1}', "no polyverify model"),
        (b'{"a": 1, "a": 2}', "repeats a key"),
        (b'{"a":' * 100_000, "damaged"),
        (b"PK\x03\x04", "truncated"),
    ],
    ids=range(7),
)
def test_foreign_files(tmp_path, data, cause):
    (tmp_path / "model").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "model")


def test_missing_paths_and_other_objects(tmp_path):
    (tmp_path / "lone_config.yml").write_text("width: [1, 1]")
    for source, cause in (
        (tmp_path / "absent", "Cannot read"),
        (tmp_path, "no checkpoint"),
        (tmp_path / "lone_config.yml", "lone_state is missing"),
        (LAYER, "dict is no model"),
    ):
        with pytest.raises(InputError, match=cause):
            load(source)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    save_file(LAYER, folder / "safetensors")
    load(save(folder / "zip", LAYER)).save(folder / "native")
    save(folder / "legacy", LAYER, legacy=True)
    return folder


@settings(max_examples=300)
@given(st.sampled_from(["zip", "legacy", "safetensors", "native"]), st.floats(0, 0.999), st.integers(0, 255))
def test_damage_gives_a_message_or_a_model_and_truncation_a_message(originals, name, share, byte):
    data, damaged = (originals / name).read_bytes(), originals / "damaged"
    place = int(share * len(data))
    damaged.write_bytes(data[:place])
    with pytest.raises(InputError):
        load(damaged)
    damaged.write_bytes(data[:place] + bytes([byte]) + data[place + 1 :])
    try:
        assert load(damaged).inputs == 3
    except InputError as error:
        assert "\n" not in str(error)


def pyomo_content():
    def keyed(array, *head):
        return {",".join(map(str, head + place)): value for place, value in np.ndenumerate(array)}

    return {"width": [3, 2], "degree": 3, "coefs_size": 6, "knots_size": 10, "input_lb_dict": {}} | {
        "knots_dict": keyed(np.stack([LAYER["grid"]] * 2), 0),
        "coefs_dict": keyed(LAYER["spline_weight"], 0),
        "scale_sp_dict": keyed(LAYER["spline_scaler"], 0),
        "scale_base_dict": keyed(LAYER["base_weight"], 0),
        "biases_dict": keyed([1.0, 2.0], 0),
        "mean_input_dict": keyed([1.0, 0.0, -1.0]),
        "std_input_dict": keyed([3.0, 1.0, 0.5]),
        "mean_output_dict": keyed([5.0, 6.0]),
        "std_output_dict": keyed([7.0, 8.0]),
    }


def test_pyomo_json_takes_and_gives_the_users_units(tmp_path):
    (tmp_path / "model.json").write_text(json.dumps(pyomo_content()))
    model = load(tmp_path / "model.json")
    expected = (efficient_value(LAYER, (X - [1, 0, -1]) / [3, 1, 0.5]) + np.array([1, 2])) * [7, 8] + [5, 6]
    assert_allclose(model(X), expected, atol=1e-11)
    assert_allclose(model.box[0], 3 * LAYER["grid"][0, [3, -4]] + 1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"mask_dict": {}}, "unexplained"),
        ({"width": [3, 10**12]}, "too few"),
        ({"degree": 2}, "do not fit"),
        ({"biases_dict": {"0,0": 1.0, "0,1": np.nan}}, "NaN"),
        ({"biases_dict": {"0,0": 1.0, "0,1": 1.0, "1,0": 1.0}}, "beyond"),
        ({"std_input_dict": {"0": 0.0, "1": 1.0, "2": 1.0}}, "deviation is 0"),
    ],
)
def test_bad_pyomo_json(tmp_path, change, cause):
    (tmp_path / "model.json").write_text(json.dumps(pyomo_content() | change))
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "model.json")


def test_a_native_file_comes_back_as_stored(originals):
    with pytest.raises(InputError, match="leave out --base"):
        load(originals / "native", base="tanh")
    model = load(originals / "native")
    assert model.to_bytes() == (originals / "native").read_bytes()
    assert load(model) is model
