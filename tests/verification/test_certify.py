from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import polyverify
from polyverify import InputError, Region
from polyverify.model import BSpline, Function, Pieces, Term
from polyverify.proving.distance import Comparison
from polyverify.results import ProofError
from polyverify.search.sampling import random_points
from tests.marks import quick_first
from tests.networks import exact_outputs, gated, odd_network, one_edge, perturbed, smooth_kan, with_term


def exact_distance(a, b, point):
    return max(abs(p - q) for p, q in zip(exact_outputs(a, point), exact_outputs(b, point), strict=True))


@settings(max_examples=12)
@given(st.integers(0, 2**32))
def test_bound_and_witness_hold_exactly(seed):
    a = odd_network(seed)
    b = perturbed(a, 0.01, seed)
    result = polyverify.certify(a, b, gap=0.5, timeout=0.5)
    assert result.witness.value <= exact_distance(a, b, result.witness.x) <= result.bound
    x = random_points(a.box, 4000, np.random.default_rng(0))
    assert exact_distance(a, b, x[np.abs(a(x) - b(x)).max(axis=1).argmax()]) <= result.bound


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (smooth_kan([2, 4, 1]), perturbed(smooth_kan([2, 4, 1]), 1e-3)),
        (smooth_kan([3, 3, 2, 2]), perturbed(smooth_kan([3, 3, 2, 2]), 1e-2)),
        (smooth_kan([2, 4, 1]), smooth_kan([2, 2, 3, 1], seed=1, grid=5)),
        (smooth_kan([3, 3, 1], grid=8), smooth_kan([3, 3, 1], grid=20)),
    ],
)
def test_the_gap_is_met(a, b):
    result = polyverify.certify(a, b, gap="2%")
    assert result.witness.value <= result.bound <= 1.0201 * result.witness.value


@pytest.mark.parametrize("seed", quick_first(3, range(12)))
def test_no_planted_spike_is_missed(seed):
    rng = np.random.default_rng(seed)
    model = smooth_kan([int(rng.integers(2, 4)), 3, 2, 1], seed)
    depth, point = seed % 3, rng.uniform(-0.9, 0.9, (1, model.inputs))
    layer = model.layers[depth]
    source, width = int(rng.choice(layer.sources)), 10 ** rng.uniform(-9, -4)
    spike = BSpline(3, tuple(model.values(point)[source, 0] + width * np.arange(-2, 3)))
    spiked = with_term(model, depth, Term(source, (int(rng.integers(layer.width)),), spike, [[0.3]]))
    height = exact_distance(model, spiked, point[0])
    result = polyverify.certify(model, spiked, gap=0.1)
    assert height <= result.bound <= 1.11 * result.witness.value
    assert polyverify.certify(model, spiked, eps=0.9 * float(height)).verdict == "refuted"


def test_eps_is_proved_refuted_or_undecided():
    a, b = one_edge(Pieces(2), [0.0, 0.0, 1.0]), one_edge(Pieces(1), [0.5, 0.0])
    verdicts = [polyverify.certify(a, b, eps=eps, timeout=0.5).verdict for eps in (0.501, 0.499, 0.5)]
    assert verdicts == ["proved", "refuted", "undecided"]


def test_a_model_is_at_distance_zero_from_itself():
    assert polyverify.certify(odd_network(5), odd_network(5)).bound == 0


def test_on_one_point_a_distance_of_rounding_alone_meets_the_gap():
    model = Region.implicit("sin(x)**2 + cos(x)**2").model
    result = polyverify.certify(model, formula="1 + 0*x", box="0.3:0.3")
    assert result.verdict == "proved" and 0 < result.bound < 1e-12


def test_two_forms_of_one_function_end_without_the_time_out():
    result = polyverify.certify(one_edge(Pieces(2), [0.0, 0.0, 1.0]), formula="x0*x0")
    assert result.bound < 1e-9 and not result.timed_out


def test_a_formula_is_compared_with_its_exact_decimals():
    sine = one_edge(Function("sin", 3.0), [2.0])
    result = polyverify.certify(sine, formula="2*sin(3*x0) + 0.01*exp(x0)", gap=1e-3)
    assert result.witness.value <= 0.01 * np.e <= result.bound <= 0.01002 * np.e


@pytest.mark.parametrize("kappa", [200, np.inf])
def test_a_shared_gate_costs_nothing_at_its_jump(kappa):
    gate, model = (
        Region.parse("x0**2 <= 0.25 and x1**2 <= 0.16").gate(kappa, ["x0", "x1"]),
        smooth_kan([2, 3, 1]),
    )
    result = polyverify.certify(gated(model, gate), gated(perturbed(model, 1e-3), gate))
    assert 0 < result.bound <= 1.051 * result.witness.value < 0.01


def test_a_wide_model_gets_a_tight_bound():
    a = smooth_kan([20, 3, 1], grid=4)
    b = perturbed(a, 1e-4)
    result = polyverify.certify(a, b)
    assert result.bound <= 1.05 * result.witness.value < Comparison(a, b, a.box).layered[0]


def test_a_pole_in_reach_is_refused_and_one_out_of_reach_is_not():
    pole = one_edge(Function("1/x", 1.0, -0.3), [1.0])
    with pytest.raises(InputError, match=r"1/x.*pole"):
        polyverify.certify(pole, formula="x0")
    assert polyverify.certify(pole, formula="0", box="0.5:1").bound == pytest.approx(5, rel=0.051)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"eps": 0}, "not positive"),
        ({"eps": "-1%"}, "not positive"),
        ({"eps": "nan"}, "not positive"),
        ({"eps": "0,5"}, "decimal points"),
        ({"box": "1:-1"}, "empty"),
        ({"timeout": 0}, "time-out"),
        ({"b": smooth_kan([3, 1])}, "inputs, outputs"),
        ({"b": replace(smooth_kan([2, 1]), input_names=("x1", "x0"))}, "order"),
        ({"b": None, "formula": "x0; x1"}, "2 formulas"),
        ({"formula": "x0"}, "not both"),
    ],
)
def test_bad_input_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        polyverify.certify(smooth_kan([2, 1]), **{"b": smooth_kan([2, 1])} | options)


def test_the_command_s_status_follows_the_verdict(cli, tmp_path):
    one_edge(Pieces(1), [0.0, 1.0]).save(path := tmp_path / "line.json")
    proved = cli("certify", path, "--formula", "x0 + 0.25", "--eps", "15%", "-o", tmp_path / "out", "--json")
    assert proved.status == 0 and 0.29999 < proved.json["eps"][0] <= 0.3 and "box" in proved.err
    assert cli("check", tmp_path / "out").status == 0
    assert cli("certify", path, "--formula", "x0 + 0.25", "--eps", 0.2).status == 1
    assert cli("certify", path, path, "-o", tmp_path / "out").status == 2


@pytest.mark.parametrize(
    ("first", "second", "refused"),
    [("x y", "Y X", True), ("p q", "q r", True), ("x0 x1", "x1 x0", True), ("x0 x1", "x1 x2", False)],
)
def test_columns_in_another_order_are_refused(first, second, refused):
    models = [replace(smooth_kan([2, 1]), input_names=tuple(names.split())) for names in (first, second)]
    with pytest.raises(InputError, match="order") if refused else nullcontext():
        assert polyverify.certify(*models).bound == 0


def test_a_bound_that_the_checker_rejects_is_an_error(monkeypatch):
    first = smooth_kan([2, 2, 1])
    monkeypatch.setattr("polyverify.proving.distance._SLACK", -0.01)
    with pytest.raises(ProofError, match="does not hold"):
        polyverify.certify(first, perturbed(first, 0.01))
