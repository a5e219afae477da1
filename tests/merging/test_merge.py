import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import polyverify
from polyverify import Region
from polyverify.compression.merging.merge import edge_pieces
from polyverify.model import Edge, Formula, Function, Graph, Pieces, Product, Standardise, Sum, Term
from polyverify.progress import Deadline
from tests.merging.tasks import merge
from tests.networks import exact_outputs, gated, odd_network, one_edge, smooth_kan, with_term


def merged(model, eps, **options):
    """Also holds the bound against exact values, with no tolerance."""
    result = merge(model, model.box, np.broadcast_to(eps, len(model.outputs)).astype(float), **options)
    assert result.verdict == "proved" and (np.array(result.bounds) <= eps).all()
    for x in [result.witness.x, *np.random.default_rng(0).uniform(*model.box.T, (3, model.inputs))]:
        pairs = zip(exact_outputs(model, x), exact_outputs(result.model, x), result.bounds, strict=True)
        assert all(abs(old - new) <= Fraction(bound) for old, new, bound in pairs)
    return result


def statuses(result):
    return result.bundle.claim["minimality"]["status"]


def test_a_smooth_network_shrinks_with_every_edge_minimal():
    result = merged(smooth_kan([2, 3, 1]), 0.01)
    facts = result.to_json()
    assert 3 * result.numbers_after < result.numbers_before
    assert facts["pieces_after"] < facts["pieces_before"] and statuses(result) == "p" * 9
    assert 0.008 < facts["layer_budgets"][-1] <= 0.01
    assert all(np.array(facts["layer_errors"]) <= 1.01 * np.array(facts["layer_budgets"]))


def test_each_output_keeps_its_own_eps():
    result = merged(smooth_kan([2, 2, 2]), np.array([0.001, 0.1]))
    assert result.bounds[1] > 0.002


def test_a_given_degree_is_used_and_a_merged_model_merges_again():
    first = merged(smooth_kan([2, 2, 1], grid=24), 0.03, degree=1)
    assert set(first.bundle.claim["minimality"]["degrees"]) == {1}
    assert merged(first.model, 0.08).numbers_after < first.numbers_after


def test_edges_that_cannot_meet_their_budgets_stay():
    model = smooth_kan([2, 2, 1])
    result = merged(model, 1e-13)
    assert statuses(result) == "k" * 6 and result.bound == 0
    assert result.numbers_after == result.numbers_before


def test_budget_flows_from_an_edge_that_cannot_use_it():
    plain = smooth_kan([2, 1])
    wild = with_term(plain, 0, Term(0, (0,), Function("sin", 900.0), [[1.0]]))
    budgets = [merged(model, 0.05, degree=1).bundle.claim["minimality"]["budgets"] for model in (plain, wild)]
    assert len(budgets[1]) == 1 and budgets[1][0] > budgets[0][1]


def test_nothing_moves_before_a_large_jump():
    smooth = smooth_kan([1, 1, 1])
    knot = float(smooth.values(np.array([[-0.5]]))[1, 0])
    result = merged(with_term(smooth, 1, Term(1, (0,), Pieces(0, (knot,)), [[0.0, 1.0]])), 0.01)
    assert statuses(result) == "kp" and knot in result.model.layers[1].terms[0].basis.knots


def test_products_and_standardised_inputs():
    graph, inner = Graph(2), smooth_kan([2, 2]).layers[0]
    scaled = graph.add(Standardise((0, 1), [100.0, -3.0], [20.0, -0.1]))
    hidden = graph.add(Sum(2, tuple(replace(t, source=scaled[t.source]) for t in inner.terms), [30.0, 0.0]))
    model = graph.model(graph.add(Product((hidden,))), box=np.array([[80, 120], [-3.1, -2.9]]))
    result = merged(model, 0.05)
    budgets = result.bundle.claim["minimality"]["budgets"]
    assert statuses(result) == "pppp" and max(budgets[1::2]) < 0.05 / 29 < max(budgets[::2])


@pytest.mark.parametrize("kappa", [pytest.param(200.0, marks=pytest.mark.slow), math.inf])
def test_gated_models(kappa):
    gate = Region.parse("x0**2 <= 0.25 and x1**2 <= 0.16", ["x0", "x1"]).gate(kappa)
    result = merged(gated(smooth_kan([2, 2, 1]), gate), 0.03)
    assert 2 * result.numbers_after < result.numbers_before


def test_a_formula_after_the_edges():
    inner = smooth_kan([1, 1])
    squashed = replace(
        inner, layers=(*inner.layers, Formula((("input", 1), ("call", 0, "tanh")))), outputs=(2,)
    )
    assert statuses(merged(squashed, 0.01)) == "p"


def test_a_model_without_edges_and_a_box_without_width():
    assert statuses(merged(one_edge(Pieces(1), [0.0, 0.0]), 0.1)) == ""
    flat = replace(smooth_kan([2, 2, 1]), box=np.array([[0.25, 0.25], [-1, 1]]))
    assert merged(flat, 0.01).numbers_after < 30


def test_a_passed_deadline_gives_the_unchanged_model():
    result = merged(smooth_kan([2, 2, 1]), 0.1, deadline=Deadline(0.0))
    assert result.timed_out and statuses(result) == "k" * 6


@pytest.mark.slow
def test_the_result_is_repeatable():
    first, second = (merge(smooth_kan([2, 2, 1]), np.tile([-1.0, 1], (2, 1)), np.array([0.01])) for _ in "12")
    assert first.bundle.certificate == second.bundle.certificate


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.slow) for s in range(3, 40))]
)
def test_odd_networks(seed):
    model = odd_network(seed)
    spans = np.ptp(model(np.random.default_rng(0).uniform(-1, 1, (500, model.inputs))), axis=0)
    merged(model, 0.02 * spans + 1e-6)


@pytest.mark.slow
def test_a_wide_model():
    model = smooth_kan([60, 20, 1], grid=20)
    result = merge(model, model.box, np.array([0.01]))
    assert result.verdict == "proved" and 3 * result.numbers_after < result.numbers_before


def test_edge_pieces_keeps_the_edges_nodes_or_gives_up():
    edge = smooth_kan([2, 3]).layers[0].edge(1, 2)
    term, x = edge_pieces(edge, -1, 1, 2, 0.003), np.linspace(-1, 1, 2001)
    assert (term.source, term.targets) == (1, (2,)) and term.basis.knots
    assert np.abs(Edge((term,))(x) - edge(x)).max() <= 0.003 * 1.001
    assert edge_pieces(edge, -1, 1, 0, 1e-6) is None


def test_the_command(cli, tmp_path):
    smooth_kan([2, 2, 1]).save(tmp_path / "model.json")
    run = cli(
        "compress", tmp_path / "model.json", "--eps=1%", "--method=merge", "-o", tmp_path / "out", "--json"
    )
    assert run.status == 0 and {"pieces_before", "pieces_after", "layer_budgets"} <= run.json.keys()
    assert polyverify.check(tmp_path / "out").claim["minimality"]["proved"] == 6
