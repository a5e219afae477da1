"""Norms as a whole: sound against exact values, tight, and only for layers that are exactly a norm."""

import copy
from fractions import Fraction

import numpy as np
import pytest

import polyverify
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.graph import Network
from polyverify.checker.network.norms import find_norms
from polyverify.model import Function, Graph, Model, Radial, Sum, Term
from polyverify.readers.norms import layer_norm, rms_norm
from polyverify.search.pairing import twin_links
from tests.checker.test_lagrangian import count_enclosures
from tests.checker.test_program import boxes_with_points, inside, model_holds, program_for
from tests.forgery import forged
from tests.marks import quick_first
from tests.networks import exact_nodes, exact_outputs
from tests.wide_networks import relaxation_for

pytestmark = pytest.mark.usefixtures("quiet_floats")
both_kinds = pytest.mark.parametrize("normalise", [layer_norm, rms_norm])
# Equal inputs have no variance, and one input apart from the rest gives the largest quotient.
AWKWARD_POINTS = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, -1, -1, -1], [1e-3, 0, -2e-3, 0], [0.5] * 4])


def cube(inputs):
    return np.tile([-1.0, 1.0], (inputs, 1))


def bare(normalise, inputs=4):
    graph = Graph(inputs)
    return graph.model(normalise(graph, graph.inputs, 1e-5), box=cube(inputs))


def behind_a_layer(normalise, noise=0.0, eps=1e-5, inputs=4):
    """Nearly the identity, then the norm, then Gaussians and SiLU as in FastKAN."""
    rng, graph = np.random.default_rng(0), Graph(inputs)
    hidden = graph.linear(graph.inputs, np.eye(inputs) + noise * rng.normal(size=(inputs, inputs)))
    quotients = graph.affine(normalise(graph, graph.affine(hidden, -2.0), eps), 1.1, 0.1)
    terms = [Term(node, (0,), Radial((-1.5, 0.0, 1.5), 1.0), rng.normal(size=(1, 3))) for node in quotients]
    terms += [Term(node, (0,), Function("silu"), rng.normal(size=(1, 1))) for node in hidden]
    return graph.model(graph.add(Sum(1, tuple(terms))), box=cube(inputs))


def awkward_boxes(model, seed):
    boxes, points = boxes_with_points(model, seed)
    reach = 10.0 ** -(2 * seed)
    around = Interval(*np.clip([AWKWARD_POINTS.T - reach, AWKWARD_POINTS.T + reach], -1, 1))
    return Interval.concatenate([boxes, around], axis=1), np.vstack([points, AWKWARD_POINTS])


@both_kinds
@pytest.mark.parametrize(
    ("noise", "eps"), quick_first(2, [(1e-6, 1e-5), (1e-3, 1e-5), (0.5, 1e-5), (1e-9, 4e-5)])
)
def test_values_and_gaps_are_enclosed(normalise, noise, eps):
    models = [behind_a_layer(normalise), behind_a_layer(normalise, noise, eps)]
    program = program_for(models, twin_links(models[0]))
    for seed in range(4):
        boxes, points = awkward_boxes(models[0], seed)
        state = program.run(boxes)
        for box, point in enumerate(points):
            exact = [value for model in models for value in exact_nodes(model, point)]
            gaps = [(gap, exact[node] - exact[state.partners[node]]) for node, gap in state.gaps.items()]
            for enclosure, value in gaps + [(own, exact[node]) for node, own in state.values.items()]:
                assert inside(enclosure.bounds, box, value)
                assert model_holds(enclosure.model, boxes, box, point, value)


@both_kinds
def test_difference_quotients_are_enclosed(normalise):
    for model in (bare(normalise), behind_a_layer(normalise, 0.1)):
        program = program_for([model])
        for seed in range(4):
            boxes, points = awkward_boxes(model, seed)
            slopes = program.slopes(program.run(boxes), program.outputs[0][0])
            for box, point in enumerate(points):
                side, moved = box % 4, point.copy()
                moved[side] = boxes.hi[side, box]
                if step := Fraction(moved[side]) - Fraction(point[side]):
                    rise = exact_outputs(model, moved)[0] - exact_outputs(model, point)[0]
                    assert inside(slopes[side], box, rise / step)


@both_kinds
def test_the_lagrangian_rule_holds_with_the_invariants(normalise):
    model, changed = behind_a_layer(normalise), behind_a_layer(normalise, 1e-3)
    program = program_for([model])
    relaxation = relaxation_for(program, Quantity((program.outputs[0][0],)))
    assert len(relaxation.invariants) == (2 if normalise is layer_norm else 1)
    for seed, models in enumerate([[model], [model, changed]]):
        assert count_enclosures(models, AWKWARD_POINTS, seed, 32) > 100


@pytest.mark.parametrize(("normalise", "limit"), [(layer_norm, 3.0), (rms_norm, 10**0.5)])
def test_the_whole_box_gives_the_true_range_and_slopes_of_the_true_size(normalise, limit):
    program = program_for([bare(normalise, 10)])
    output = program.outputs[0][0]
    assert program.root.bounds(output).magnitude.item() == pytest.approx(limit, rel=1e-4)
    assert program.slopes(program.root, output).magnitude.max() < 3 / 1e-5**0.5


@both_kinds
def test_a_small_change_before_a_norm_is_magnified_only_by_the_root_of_eps(normalise):
    models = [behind_a_layer(normalise), behind_a_layer(normalise, 1e-9)]
    program = program_for(models, twin_links(models[0]))
    assert program.differences(program.root).magnitude.item() < 1e5 * 1e-9


def test_the_witness_finds_where_the_variance_vanishes():
    first, second = (behind_a_layer(layer_norm, noise, inputs=8) for noise in (0.0, 1e-4))
    points = np.random.default_rng(0).uniform(-1, 1, (2000, 8))
    sampled = np.abs(first.evaluate(points) - second.evaluate(points)).max()
    assert polyverify.certify(first, second, eps=20 * sampled).verdict == "refuted"


# The layers of a bare LayerNorm of four inputs.
TOTAL, MEAN, PARTS, SQUARES, VARIANCE, SHIFTED, INVERSE, QUOTIENTS = range(8)
OFF = 1 - 2.0**-53
NO_NORM = {
    "a lighter square": ([SQUARES, "terms", 1, "coefficients"], [[OFF]]),
    "a square's factor": ([SQUARES, "terms", 1, "factors"], [[OFF]]),
    "a square's scale": ([SQUARES, "terms", 1, "a"], OFF),
    "a square's shift": ([SQUARES, "terms", 1, "b"], 1e-300),
    "a fourth power": ([SQUARES, "terms", 1, "name"], "x^4"),
    "a square of another node": ([SQUARES, "terms", 1, "source"], 1),
    "one square twice": ([SQUARES, "terms", 1, "source"], 6),
    "a bias on the squares": ([SQUARES, "bias"], [-1e-6]),
    "no eps": ([SHIFTED, "bias"], [0.0]),
    "a negative factor": ([SHIFTED, "scale"], [-1e-9]),
    "no root": ([INVERSE, "steps", 1], ["call", 0, "1/x"]),
    "a further step": ([INVERSE, "steps"], [["input", 12], ["call", 0, "1/sqrt(x)"], ["add", 1, 1]]),
    "a quotient of another node": ([QUOTIENTS, "groups", 1], [1, 13]),
    "a third factor": ([QUOTIENTS, "groups", 1], [7, 13, 13]),
}
NOT_CENTRED = {
    "a lighter input in the total": ([TOTAL, "terms", 0, "coefficients"], [[0.0, OFF]]),
    "a constant in the total": ([TOTAL, "terms", 0, "coefficients"], [[1e-300, 1.0]]),
    "a bias on the total": ([TOTAL, "bias"], [1e-300]),
    "another divisor": ([MEAN, "std"], [4 * OFF]),
    "a shifted mean": ([MEAN, "mean"], [1e-300]),
    "a lighter input in a part": ([PARTS, "terms", 0, "coefficients"], [[0.0, OFF]]),
    "a part's factor": ([PARTS, "terms", 0, "factors"], [[OFF]]),
    "a part's origin": ([PARTS, "terms", 0, "origin"], 1e-300),
    "a bias on a part": ([PARTS, "bias"], [0.0, 1e-300, 0.0, 0.0]),
}


def edit(content, path, value):
    place = content["layers"]
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return content


def norms_after(path, value):
    return find_norms(Network(edit(copy.deepcopy(bare(layer_norm).content), path, value)))


@both_kinds
def test_what_the_readers_write_is_recognised(normalise):
    (norm,) = find_norms(Network(bare(normalise).content))
    assert (norm.factor, norm.eps, norm.centred) == (Fraction(1, 4), Fraction(1e-5), normalise is layer_norm)


@pytest.mark.parametrize("change", NO_NORM)
def test_nearly_a_norm_is_none(change):
    assert norms_after(*NO_NORM[change]) == []


@pytest.mark.parametrize("change", NOT_CENTRED)
def test_nearly_centred_is_not(change):
    assert [norm.centred for norm in norms_after(*NOT_CENTRED[change])] == [False]


@pytest.mark.parametrize(
    "change",
    [([SQUARES, "terms", 0, "coefficients"], [[0.9]]), ([MEAN, "std"], [5.0]), ([SHIFTED, "scale"], [0.9])],
)
def test_a_norms_range_is_not_accepted_for_a_model_that_leaves_it(change):
    bundle = polyverify.bounds(bare(layer_norm), gap=0.01).bundle
    assert bundle.claim["outputs"][0]["max"][1] < 1.7321
    changed = Model.from_json(edit(copy.deepcopy(bare(layer_norm).content), *change))
    assert changed.evaluate(np.array([[1.0, 0.2, 0.2, 0.2]]))[0, 0] > 1.74

    def keep_only_the_outer_bounds(certificate):
        certificate |= {"gap": None, "slopes": [[[None, None]] * 4] * 4, "lipschitz": [None] * 4}
        certificate["monotone"] = [["unproved"] * 4] * 4
        for output in certificate["outputs"]:
            output["min"][1] = output["max"][0] = 0.0

    assert forged(bundle, keep_only_the_outer_bounds).verdict == "accepted"
    files = {"model.json": changed.to_bytes()}
    assert "a bound does not hold" in forged(bundle, keep_only_the_outer_bounds, files).reason
