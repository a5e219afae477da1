from dataclasses import replace

import numpy as np
import pytest

import polyverify
from polyverify.compression.shrinking.adversarial_refit import refitted
from polyverify.compression.shrinking.adversary import Adversary
from polyverify.compression.shrinking.candidates import Candidates
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.edge_budget import EdgeBudget, sampled_effects
from polyverify.compression.shrinking.node_removal import with_fewer_nodes, with_first_layer_fixed
from polyverify.compression.shrinking.refit import Refit
from polyverify.compression.shrinking.shapes import Shape
from polyverify.compression.shrinking.task import Task
from polyverify.compression.shrinking.to_model import to_model
from polyverify.model import BSpline, Graph, Sum, Term
from polyverify.progress import NEVER, silent
from polyverify.search.sampling import random_points
from polyverify.workers import Workers
from tests.networks import smooth_kan


def setting(model, eps=0.01, jobs=1):
    task = Task(model, model.box, np.array([eps]), None, 1.0, 0, NEVER, Workers(jobs), silent)
    return Candidates(task, task.eps), random_points(model.box, 4000, np.random.default_rng(0))


def polynomial_draft(model, pool, degree):
    values = model.values(pool)
    exact = DraftModel.exact(model, values, 0.1)
    return exact.reshaped(dict.fromkeys(exact.edges, Shape(degree)), values)


def noisy_layer(inputs, outputs):
    """Even knots that do not line up with the box, as pykan leaves them after training on other rows."""
    rng, graph = np.random.default_rng(0), Graph(inputs)
    basis = BSpline(3, tuple(np.linspace(-0.9, 0.7, 13).tolist()))
    terms = (Term(i, tuple(range(outputs)), basis, rng.normal(size=(outputs, 9))) for i in range(inputs))
    return graph.model(graph.add(Sum(outputs, tuple(terms))), box=np.tile([-0.55, 0.25], (inputs, 1)))


@pytest.mark.slow
def test_the_adversary_finds_the_maximum_that_samples_miss():
    """Without hidden nodes, the largest error is the sum of the edges' own."""
    model = noisy_layer(40, 1)
    candidates, pool = setting(model, eps=1.0)
    draft = polynomial_draft(model, pool, 3)
    copy, x = to_model(draft), np.linspace(-0.55, 0.25, 2001)
    errors = np.array([(copy.layers[0].fan(i, x) - model.layers[0].fan(i, x))[:, 0] for i in range(40)])
    bias = copy.layers[0].bias[0]
    largest = max(bias + errors.max(axis=1).sum(), -bias - errors.min(axis=1).sum())
    assert np.abs(copy(pool) - model(pool)).max() < 0.5 * largest
    assert 0.95 * largest <= Adversary(pool, candidates).attack(draft, 8).largest <= 1.0001 * largest


@pytest.mark.slow
def test_the_refit_lowers_the_largest_error_alike_on_any_number_of_threads():
    model, outcomes = smooth_kan([12, 4, 1]), []
    for jobs in (1, 2):
        candidates, pool = setting(model, jobs=jobs)
        draft, effects = (
            polynomial_draft(model, pool, 2),
            sampled_effects(model, pool, candidates.units).worst,
        )
        outcomes.append(refitted(draft, Adversary(pool, candidates), effects, 10, NEVER)[0])
    before, after = (Adversary(pool, candidates).attack(own, 8).largest for own in (draft, outcomes[0]))
    assert after < 0.8 * before
    assert to_model(outcomes[0]).to_bytes() == to_model(outcomes[1]).to_bytes()


def test_noisy_edges_keep_their_even_knots_and_store_only_two():
    model = noisy_layer(1, 4)
    candidates, pool = setting(model)
    candidates.units = np.full(4, 0.01)
    edges = EdgeBudget(model, sampled_effects(model, pool, candidates.units), candidates.task, True)
    copy = to_model(edges.draft(edges.priced(100.0)))
    assert np.abs(copy(pool) - model(pool)).max() < 1e-6
    assert len(copy.content["knots"]) == 2


@pytest.mark.slow
def test_a_wide_model_spends_most_of_its_eps_with_any_number_of_jobs():
    model = smooth_kan([40, 4, 1])
    one, two = (polyverify.compress(model, "1%", effort=0.3, timeout=600, jobs=jobs) for jobs in (1, 2))
    assert one.witness.value > 0.7 * one.bundle.claim["eps"][0]
    assert one.model.to_bytes() == two.model.to_bytes()


def with_a_repeated_node(widths):
    """The last hidden node is nearly a multiple of the first."""
    model, terms = smooth_kan(widths), []
    for term in model.layers[0].terms:
        weights = term.weights.copy()
        weights[-1] = 0.7 * weights[0] + 0.002 * weights[-1]
        terms.append(Term(term.source, term.targets, term.basis, weights))
    return replace(model, layers=(replace(model.layers[0], terms=tuple(terms)), model.layers[1]))


def test_node_removal_finds_a_node_that_repeats_another_at_100_inputs():
    model = with_a_repeated_node([100, 3, 1])
    candidates, pool = setting(model)
    refit = Refit(candidates.task, pool, candidates.units, NEVER)
    *_, narrowest = with_fewer_nodes(with_first_layer_fixed(model, refit), refit, 0.4, np.inf)
    copy = to_model(narrowest)
    assert copy.widths == [100, 2, 1]
    assert np.std(copy(pool[-1000:]) - model(pool[-1000:])) < 0.002


@pytest.mark.slow
def test_a_network_with_a_node_removed_is_proved_at_100_inputs():
    model = with_a_repeated_node([100, 4, 1])
    eps = 0.02 * np.ptp(model(random_points(model.box, 4000, np.random.default_rng(0))))
    result = polyverify.compress(model, eps, timeout=900)
    assert (result.verdict, result.model.widths) == ("proved", [100, 3, 1])
