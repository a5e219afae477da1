"""Nothing is proved about a guess that nobody settled, and a settled one travels with the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import polyverify
from polyverify import InputError, load
from polyverify.readers.guesses import open_guesses
from polyverify.readers.load import load_for_proof
from tests.readers.networks import (
    chain,
    efficient_layer,
    efficient_value,
    gelu,
    points,
    pykan_layer,
    pykan_value,
    save_pykan,
    sigmoid,
)
from tests.readers.writers import save

X = points(2)
FIRST, SECOND = efficient_layer(2, 3), efficient_layer(3, 2, seed=1)
HIDDEN = efficient_value(FIRST, X)
Y = efficient_value(SECOND, HIDDEN)
PROVING_COMMANDS = [
    ("bounds",),
    ("compress", "--eps", "10%"),
    ("certify", "--formula", "x0"),
    ("regions",),
    ("export",),
    ("audit",),
]


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "model.pt", chain(FIRST, SECOND))


@pytest.fixture
def small(tmp_path):
    return save(tmp_path / "small.pt", efficient_layer(1, 1))


@pytest.mark.parametrize("command", PROVING_COMMANDS, ids=lambda command: command[0])
def test_no_command_proves_anything_about_an_open_guess(cli, small, tmp_path, command):
    run = cli(command[0], small, *command[1:], "-o", tmp_path / "out")
    assert run.status == 2
    assert "--samples" in run.err and "--as-read" in run.err and "SiLU" in run.err
    assert not (tmp_path / "out").exists()


def test_the_second_model_of_a_pair_needs_settling_too(small):
    with pytest.raises(InputError, match="--as-read"):
        polyverify.certify(load(small, as_read=True), small)


def test_looking_at_a_model_needs_no_settling(cli, path):
    assert_allclose(load(path)(X), Y, atol=1e-12)
    assert len(cli("inspect", path, "--json").json["guesses"]) == 2
    assert cli("inspect", path, "--as-read", "--json").json["guesses"] == []


def test_saving_a_model_does_not_settle_its_guesses(path, tmp_path):
    load(path).save(native := tmp_path / "model.json")
    with pytest.raises(InputError, match="--as-read"):
        load_for_proof(native)
    assert_allclose(load_for_proof(load(native, samples=(X, sigmoid(Y))))(X), sigmoid(Y), atol=1e-12)


def test_naming_one_guess_leaves_the_others_open(path):
    (guess,) = open_guesses(load(path, base="silu", after="sigmoid"))
    assert "forward pass" in guess


def test_an_accepted_guess_reaches_check_the_report_and_the_header(cli, small, tmp_path):
    bundle, code = tmp_path / "bundle", tmp_path / "code"
    compressed = cli("compress", small, "--as-read", "--eps", "5%", "--effort", 0.1, "-o", bundle)
    assert compressed.status == cli("export", bundle, "-o", code).status == 0
    checks = [cli("check", folder).out for folder in (bundle, code)]
    files = [path.read_text(encoding="utf-8") for path in (bundle / "report.html", code / "model.h")]
    for text in (compressed.out, *checks, *files):
        assert "accepted guess: the base activation is silu" in " ".join(text.lower().split())


def test_pykan_with_its_config_leaves_nothing_to_guess(tmp_path):
    state = pykan_layer(0, 2, 3, 3)
    assert_allclose(
        load_for_proof(save_pykan(tmp_path, state, [2, 3]))(X), pykan_value(state, 0, X), atol=1e-12
    )
    with pytest.raises(InputError, match="--as-read"):
        load_for_proof(save(tmp_path / "bare.pt", state))


@pytest.mark.parametrize(
    ("options", "y"),
    [
        ({}, Y),
        ({"after": "sigmoid"}, sigmoid(Y)),
        ({"after": "Softmax"}, np.exp(Y) / np.exp(Y).sum(1, keepdims=True)),
        ({"between": "tanh"}, efficient_value(SECOND, np.tanh(HIDDEN))),
        ({"between": "relu", "after": "tanh"}, np.tanh(efficient_value(SECOND, np.maximum(HIDDEN, 0)))),
        ({"base": "gelu"}, efficient_value(SECOND, efficient_value(FIRST, X, gelu), gelu)),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_what_exists_only_in_code_is_named_or_found_by_samples(path, options, y):
    assert_allclose(load(path, **options)(X), y, atol=1e-12)
    found = load_for_proof(load(path, samples=(X[:20], y[:20].astype(np.float32))))
    assert_allclose(found(X), y, atol=1e-12)


def test_samples_of_an_unknown_function_are_refused_even_as_read(path):
    with pytest.raises(InputError, match="no other known reading fits"):
        load(path, base="silu", samples=(X, Y + 0.01), as_read=True)


def test_samples_do_not_overrule_an_option(path):
    with pytest.raises(InputError, match="disagrees"):
        load(path, base="silu", after="tanh", samples=(X, sigmoid(Y)))


def test_samples_of_a_bfloat16_forward_pass(path):
    def rounded(values):
        mantissas, exponents = np.frexp(values)
        return np.ldexp(np.rint(mantissas * 256) / 256, exponents)

    y = rounded(efficient_value(SECOND, rounded(HIDDEN)))
    model = load_for_proof(load(path, samples=(X, y)))
    assert_allclose(model(X), Y, atol=1e-12)
    assert "the reading agrees with 50 samples of bfloat16 precision" in model.origin.assumptions
    with pytest.raises(InputError, match="disagrees"):  # the same error is too large for finer numbers
        load(path, base="silu", samples=(X, y * (1 + 1e-5)))


def test_samples_and_the_cached_batch_are_known_rows(tmp_path):
    state = pykan_layer(0, 2, 1, 1)
    path = save_pykan(tmp_path, state, [2, 1])
    cached, sampled = np.array([[0.5, 9.0], [0.25, 0.0]]), np.array([[-7.0, 0.0], [0.0, 0.5]])
    save(tmp_path / "0.1_cache_data", cached)
    assert load(path).rows.tolist() == cached.tolist()
    model = load(path, samples=(sampled, pykan_value(state, 0, sampled)))
    assert model.rows.tolist() == [*cached.tolist(), *sampled.tolist()]
    assert (model.box[0, 0], model.box[1, 1]) == (-7, 9)


def test_a_damaged_cache_is_noted_and_leaves_the_function_alone(tmp_path):
    path = save_pykan(tmp_path, pykan_layer(0, 2, 1, 1), [2, 1])
    (tmp_path / "0.1_cache_data").write_bytes(b"PK")
    model = load_for_proof(path)
    assert model.rows is None
    assert any("0.1_cache_data" in text for text in model.origin.assumptions)
