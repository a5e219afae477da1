from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyverify
from polyverify import InputError, Region
from polyverify.compression.shrinking.folding import can_fold, folded
from polyverify.model import Affine, BSpline, Function, Graph, Pieces, Product, Standardise, Term
from polyverify.results import ProofError
from polyverify.search.sampling import random_points
from tests.forgery import forged
from tests.marks import quick_first
from tests.networks import exact_outputs, gated, odd_network, one_edge, smooth_kan, with_term

QUICK = {"effort": 0.02}


def worst_error(model, result, x=None):
    """Exactly, at the worst of many points."""
    x = random_points(result.box, 20_000, np.random.default_rng(1)) if x is None else x
    point = x[np.abs(model(x) - result.model(x)).max(axis=1).argmax()]
    return max(
        abs(a - b)
        for a, b in zip(exact_outputs(model, point), exact_outputs(result.model, point), strict=True)
    )


@pytest.fixture(scope="module")
def model():
    return smooth_kan([2, 3, 1])


@pytest.fixture(scope="module")
def result(model):
    return polyverify.compress(model, "1%", **QUICK)


def test_the_result_is_sound(model, result):
    assert result.verdict == "proved"
    assert worst_error(model, result) <= result.bound <= result.bundle.claim["eps"][0]


def test_the_result_is_small_and_its_bound_tight(model, result):
    assert result.numbers_after == result.model.numbers < model.numbers / 6
    assert result.bound <= 1.05 * result.witness.value


def test_the_compressed_model_keeps_to_its_box(result):
    with pytest.raises(InputError, match="outside"):
        result.model([[1.5, 0.0]])
    assert result.model([[1.5, 0.0]], clamp=True) == result.model([[1.0, 0.0]])


def test_false_sizes_and_boxes_are_rejected(result):
    assert "size" in forged(result.bundle, numbers_after=result.numbers_after - 1).reason
    assert (
        "box"
        in forged(result.bundle, files={"compressed.json": lambda m: m.update(box=[[-2.0, 2.0]] * 2)}).reason
    )
    assert (
        "box" in forged(result.bundle, files={"compressed.json": lambda m: m.update(confined=False)}).reason
    )


@pytest.mark.slow
def test_the_same_seed_gives_the_same_model_with_any_number_of_jobs(model, result):
    assert polyverify.compress(model, "1%", jobs=2, **QUICK).model.to_bytes() == result.model.to_bytes()


@settings(max_examples=2)
@given(st.integers(0, 2**32))
def test_odd_networks_are_sound_and_never_grow(seed):
    model = odd_network(seed)
    result = polyverify.compress(model, 0.02, effort=0.002, timeout=10)
    assert result.verdict == "proved" and result.numbers_after <= result.numbers_before
    assert worst_error(model, result) <= result.bound <= 0.02


def test_scales_and_products_fold_without_changing_the_function():
    inner, graph = smooth_kan([2, 3, 1]), Graph(2)
    scaled = graph.add(Standardise(graph.inputs, [0.1, -0.2], [-1.5, 2.0]))
    first = replace(
        inner.layers[0], terms=tuple(replace(t, source=scaled[t.source]) for t in inner.layers[0].terms)
    )
    hidden = graph.add(Affine(graph.add(first), [2.0, -1.0, 0.5], [0.1, 0.2, 0.3]))
    nodes = (*hidden[:2], *graph.add(Product((hidden[1:],))))
    last = replace(
        inner.layers[1], terms=tuple(replace(t, source=nodes[t.source - 2]) for t in inner.layers[1].terms)
    )
    model = graph.model(graph.add(Affine(graph.add(last), [-3.0], [7.0])), box=inner.box)
    x = random_points(model.box, 500, np.random.default_rng(0))
    flat = folded(model, model.values(x))
    assert can_fold(model) and len(flat.layers) == 3 and flat(x) == pytest.approx(model(x), abs=1e-11)
    assert polyverify.compress(model, "1%", **QUICK).numbers_after < model.numbers / 3


def test_a_node_without_effect_goes(model):
    last = model.layers[1]
    faint = tuple(
        replace(t, coefficients=t.coefficients * (1e-5 if t.source == 4 else 1)) for t in last.terms
    )
    weakened = replace(model, layers=(model.layers[0], replace(last, terms=faint)))
    assert polyverify.compress(weakened, "0.1%", **QUICK).model.widths[1] <= 2


def test_a_spike_survives(model):
    spiked = with_term(model, 0, Term(0, (1,), BSpline(3, tuple(0.3 + 1e-7 * np.arange(5))), [[1.0]]))
    result = polyverify.compress(spiked, 0.01, **QUICK)
    x = np.column_stack([np.full(50, 0.3 + 2e-7), np.linspace(-1, 1, 50)])
    assert np.abs(spiked(x) - model(x)).max() > 0.05
    assert (
        worst_error(spiked, result, x) <= result.bound <= 0.01 and result.numbers_after < spiked.numbers / 2
    )


@pytest.mark.parametrize("kappa", quick_first(1, [200, np.inf]))
def test_a_gated_model_holds_across_its_boundary(model, kappa):
    whole = gated(model, Region.parse("x0**2 + x1**2 <= 0.25").gate(kappa, ["x0", "x1"]))
    result = polyverify.compress(whole, 0.005, **QUICK)
    radius, angle = np.meshgrid(
        0.5 + np.outer([-1, 1], np.geomspace(1e-12, 0.1, 40)), np.linspace(0, 2 * np.pi, 400)
    )
    x = np.column_stack([(radius * np.cos(angle)).ravel(), (radius * np.sin(angle)).ravel()])
    assert worst_error(whole, result, x) <= result.bound <= 0.005 and result.numbers_after < whole.numbers / 3


@pytest.mark.slow
def test_a_very_wide_model_shrinks_without_splitting(monkeypatch):
    monkeypatch.setattr("polyverify.compression.shrinking.best._MOST_PRICED_EDGES", 100)
    model = smooth_kan([30, 4, 2])
    result = polyverify.compress(model, [0.01, "5%"], **QUICK)
    assert result.numbers_after < model.numbers / 3
    assert result.bounds[0] <= 0.01 < result.bundle.claim["eps"][1]
    assert worst_error(model, result) <= result.bound


def test_a_model_that_cannot_shrink_comes_back_with_the_reason():
    result = polyverify.compress(one_edge(Function("sin", 9.0), [1.0]), 1e-3)
    assert (result.bound, result.numbers_after) == (0, result.numbers_before)
    assert "fewer numbers" in result.bundle.notes["unchanged"]


def test_a_time_out_still_gives_a_proved_model(model):
    result = polyverify.compress(model, "1%", timeout=1e-3)
    assert result.verdict == "proved" and result.timed_out and result.numbers_after <= result.numbers_before


@pytest.mark.slow
def test_more_size_buys_less_error(model):
    small, large = (polyverify.compress(model, max_size=size, **QUICK) for size in (15, 45))
    assert small.numbers_after <= 15 < large.numbers_after <= 45
    assert worst_error(model, large) <= large.bound < small.bound / 4


def test_pykan_s_form_has_one_grid_size_in_each_layer(model):
    result = polyverify.compress(model, "1%", form="pykan", **QUICK)
    assert result.numbers_after < model.numbers / 2 and worst_error(model, result) <= result.bound
    for layer, _ in result.model.sums():
        assert len({(type(term.basis), term.basis.size) for term in layer.terms}) == 1
        assert isinstance(layer.terms[0].basis, BSpline)


def test_pykan_s_form_drops_the_pruned_edges_of_a_model_with_products():
    inner, graph = smooth_kan([3, 3, 1], grid=5), Graph(3)
    masked = (
        replace(t, coefficients=t.coefficients * np.eye(3)[:, [t.source]]) for t in inner.layers[0].terms
    )
    hidden = graph.add(replace(inner.layers[0], terms=tuple(masked)))
    nodes = {3: hidden[0], 4: graph.add(Product((hidden[1:],)))[0]}
    terms = (replace(t, source=nodes[t.source]) for t in inner.layers[1].terms if t.source in nodes)
    model = graph.model(graph.add(replace(inner.layers[1], terms=tuple(terms))), box=inner.box)
    result = polyverify.compress(model, "1%", form="pykan", **QUICK)
    assert result.numbers_after < model.numbers / 2 and worst_error(model, result) <= result.bound
    assert sum(len(term.targets) for term in result.model.sums()[0][0].terms) == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "one goal"),
        ({"eps": 0.1, "max_size": 9}, "one goal"),
        ({"eps": -1}, "not positive"),
        ({"eps": 0.1, "method": "fast"}, "unknown"),
        ({"eps": 0.1, "jobs": 0}, "jobs"),
        ({"max_size": 0}, "positive"),
        ({"max_size": 9, "method": "merge"}, "drop one"),
        ({"eps": "1%", "box": "0:0"}, "constant"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        polyverify.compress(one_edge(Pieces(2), [0.0, 1.0, 1.0]), **options)


def test_the_command_sweeps_and_its_bundle_checks(cli, tmp_path):
    smooth_kan([1, 1]).save(path := tmp_path / "edge.json")
    run = cli("compress", path, "--sweep", "--effort", 0.02, "-o", tmp_path / "out", "--json")
    sizes = [point["numbers"] for point in run.json["sweep"]]
    assert run.status == 0 and sizes == sorted(sizes) and sizes[0] < sizes[-1]
    assert cli("check", tmp_path / "out").status == 0
    assert polyverify.load(tmp_path / "out" / "compressed.json").numbers == run.json["numbers_after"]


def test_a_rejected_proof_is_an_error_and_no_reason_to_fall_back(model, monkeypatch):
    monkeypatch.setattr("polyverify.proving.distance._SLACK", -0.01)
    with pytest.raises(ProofError, match="does not hold"):
        polyverify.compress(model, "1%", **QUICK)


@pytest.mark.parametrize("dtype", [None, "int16"])
@pytest.mark.parametrize("box", [[[0, 1], [0, 1e-200]], [[1e-30, 2e-30], [-1e-200, 1e-200]]])
def test_sides_too_short_for_powers_of_x_are_no_obstacle(box, dtype):
    model = smooth_kan([2, 2, 1], grid=4)
    result = polyverify.compress(model, 0.01, box=box, dtype=dtype, **QUICK)
    assert result.verdict == "proved" and result.numbers_after < result.numbers_before
