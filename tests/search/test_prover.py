"""The search: that the checker takes what it finds, that it is tight, and that workers change nothing."""

from pathlib import Path

import cvxpy
import numpy as np
import pytest

import polyverify
from polyverify.checker.bounds.quantity import Quantity
from polyverify.model import Formula, Pieces, Term
from polyverify.proving.distance import Comparison
from polyverify.search import prover
from polyverify.search.branch_and_bound import Branches, Limits
from polyverify.search.compiling import entry_point
from polyverify.search.decomposition import solved
from polyverify.search.kernels.arrays import Target
from polyverify.search.packing import packed
from tests.networks import exact_outputs, gated, odd_network, perturbed, smooth_kan, with_term
from tests.wide_networks import program_for, relaxation_for, rough_kan


def widest(result):
    return max(max(np.ptp(own.min), np.ptp(own.max)) / (own.max[0] - own.min[1]) for own in result.outputs)


def rules(result):
    return {
        "lagrangian" if "cells" in tree else "taylor" for tree in result.bundle.certificate["proof"]["trees"]
    }


@pytest.mark.slow
@pytest.mark.parametrize("widths", [[40, 6, 2], [6, 3, 3, 3, 3, 1]])
def test_wide_and_deep_extremes_are_closed(widths):
    result = polyverify.bounds(smooth_kan(widths, grid=5, reach=1.0))
    assert result.verdict == "proved" and widest(result) <= 1e-3 and rules(result) == {"lagrangian"}


def test_products_and_gates_are_closed():
    gate = Formula((("input", 0), ("input", 1), ("and", 0, 1, 0.0), ("call", 2, "sigmoid")))
    result = polyverify.bounds(gated(smooth_kan([12, 3, 1], grid=5, reach=1.0), gate))
    assert result.verdict == "proved" and rules(result) == {"lagrangian"}


def test_a_trend_is_proved_where_intervals_cannot_show_it():
    """A line is added that outweighs the steepest fall by a little."""
    model = smooth_kan([12, 4, 1], seed=1, grid=5, reach=1.0)
    corners = np.random.default_rng(0).uniform(-2, 2, (4000, 12)).clip(-1, 1)
    fall = -model.adjoints(model.values(corners), model.outputs[0])[0].min()
    model = with_term(model, 1, Term(0, (0,), Pieces(1), [[0.0, 1.4 * fall]]))
    assert polyverify.bounds(model).monotone[0][0] == "unproved"
    result = polyverify.bounds(model, require="y0 increasing in x0")
    assert result.verdict == "proved" and result.monotone[0][0] == "increasing"


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 30), marks=pytest.mark.slow)])
def test_planted_features_are_within_the_bounds(seeds):
    for seed in seeds:
        model, points = rough_kan(seed)
        other = perturbed(model, 1e-3)
        (found,) = polyverify.bounds(model, gap=0.01, timeout=2).outputs
        bound = polyverify.certify(model, other, gap=0.5, timeout=2).bound
        for point in points:
            (value,), (moved,) = exact_outputs(model, point), exact_outputs(other, point)
            assert found.min[0] <= value <= found.max[1] and abs(moved - value) <= bound


@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 120), marks=pytest.mark.slow)])
def test_the_checker_takes_the_lagrangian_trees_of_any_network(seeds, monkeypatch):
    monkeypatch.setattr(prover, "FEW_INPUTS", -1)
    monkeypatch.setattr(prover, "_TAYLOR_AT_ALL", -1)
    used = set()
    for seed in seeds:
        model = odd_network(seed)
        used |= rules(polyverify.bounds(model, gap=1e-4, timeout=1))
        used |= rules(polyverify.certify(model, perturbed(model, 0.03), gap=0.01, timeout=1))
    assert "lagrangian" in used


def test_newton_steps_reach_the_linear_programme_s_optimum():
    model = smooth_kan([10, 5, 1], seed=2, grid=5, reach=0.7)
    with np.errstate(all="ignore"):
        program = program_for([model])
        relaxation = relaxation_for(program, Quantity((program.outputs[0][0],)), cells=64)
        root = relaxation.box(program.root)
        arrays, first = packed(relaxation, root)
    multipliers, u = cvxpy.Variable(len(first)), np.linspace(-1, 1, 5)
    tops = []
    for block in relaxation.blocks:
        values = np.einsum("trc,tu->cur", block.values.midpoint, [u**0, u, 2 * u * u - 1])
        tops.append(cvxpy.max(values.reshape(-1, len(block.rows)) @ multipliers[block.rows]))
    objective = cvxpy.Minimize(relaxation.constants.hi @ multipliers + sum(tops))
    optimum = cvxpy.Problem(objective, [multipliers[0] == 1]).solve("CLARABEL")
    span = float(relaxation.range.hi - relaxation.range.lo)

    def bound(goal):
        box = Branches(node=np.zeros(1), lo=root.lo[None], hi=root.hi[None], multipliers=first[None])
        box.update(cooling=np.ones(1), uppers=np.full((1, 1), np.inf))
        return solved(arrays, box, Target(goal, 1e-4 * span, np.inf), 100)["upper"][0]

    assert optimum - 1e-6 * span <= bound(optimum - 1e-4 * span) <= optimum + 5e-4 * span


@pytest.fixture(scope="module")
def pair():
    model = smooth_kan([10, 5, 2], seed=2, grid=5, reach=0.7)
    return model, perturbed(model, 0.02)


def test_any_number_of_jobs_gives_the_same_certificate(pair):
    one, three = (polyverify.certify(*pair, gap=0.02, jobs=jobs).bundle.certificate for jobs in (1, 3))
    assert one == three and one["notes"]["boxes"] > 50


@pytest.mark.slow
def test_a_cluster_gives_the_same_certificate(pair, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("polyverify.search.branch_and_bound._CLUSTER_WORK", 0.0005)
    alone = polyverify.certify(*pair, gap=0.02).bundle.certificate
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with distributed.get_task_stream(client) as stream:
            sent = polyverify.certify(*pair, gap=0.02, scheduler=cluster.scheduler_address)
        assert sent.bundle.certificate == alone and len(stream.data) > 2


@pytest.mark.slow
def test_a_search_keeps_to_its_effort(pair):
    proposal = Comparison(*pair, pair[0].box).prove(None, 1e-9, Limits(boxes=8))
    assert not proposal.notes["timed_out"] and proposal.notes["boxes"] < 5000


def test_the_cache_of_compiled_code_follows_the_files_of_its_callees(monkeypatch):
    def name():
        return entry_point(lambda: 0).py_func.__qualname__

    before = name()
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read(path) + b"#" * (path.name == "newton.py"))
    assert name() != before
