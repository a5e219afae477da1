"""Enclosures of random networks against exact values, with no tolerance."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyverify.checker.arithmetic.ball import pairs
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.backward import backward_differences
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.network.graph import Network
from polyverify.model import Affine, BSpline, Function, Graph, Pieces, Sum, Term
from polyverify.proving.distance import Comparison
from polyverify.search.pairing import twin_links
from polyverify.search.preparation import Preparation
from polyverify.search.sampling import random_points
from tests.marks import quick_first
from tests.networks import SQUARE, exact_nodes, exact_outputs, odd_network, one_edge, perturbed, smooth_kan

pytestmark = pytest.mark.usefixtures("quiet_floats")
seeds = st.integers(0, 2**32)


def program_for(models, links=None, resolution=32):
    points = random_points(models[0].box, 64, np.random.default_rng(0))
    return Preparation(models, models[0].box, points, links or {}).build(resolution).program


def boxes_with_points(model, seed, count=10):
    """Boxes from a point to the whole domain, many with a corner on a knot, and a point of each."""
    rng = np.random.default_rng(seed)
    shape = model.inputs, count
    points = np.where(rng.random(shape) < 0.4, rng.integers(-4, 5, shape) / 4, rng.uniform(-1, 1, shape))
    below, above = np.geomspace(1e-4, 2, count) * rng.choice([0, 0.3, 1], (2, *shape))
    return Interval(np.clip(points - below, -1, 1), np.clip(points + above, -1, 1)), points.T


def inside(bounds, index, value):
    return float(bounds.lo[index]) <= value <= float(bounds.hi[index])


def model_holds(model, boxes, box, point, value):
    if not np.isfinite(model.error[box]):
        return True
    centre, radius = boxes[:, box].ball()
    sides = zip(point, centre, radius, strict=True)
    scaled = [(Fraction(x) - Fraction(c)) / Fraction(r or 1) for x, c, r in sides]
    s = [scaled[i] if i < len(scaled) else np.nan for i in model.variables]  # NaN for a gate's own variable
    terms = [1, *s, *(2 * x * x - 1 for x in s), *(s[i] * s[j] for i, j in pairs(len(s)).T)]
    total, error = Fraction(0), Fraction(model.error[box])
    for coefficient, term in zip(map(Fraction, model.ball.midpoint[:, box]), terms, strict=False):
        if term == term:
            total += coefficient * term
        else:
            error += abs(coefficient)
    return abs(total - value) <= error


@given(seeds)
def test_every_node_is_enclosed(seed):
    model = odd_network(seed)
    program, (boxes, points) = program_for([model]), boxes_with_points(model, seed)
    state, at_points = program.run(boxes), Network(model.content).values(points)
    for box, point in enumerate(points):
        for node, value in enumerate(exact_nodes(model, point)):
            view = program.views[0][node]
            assert inside(at_points[node], box, value)
            assert inside(program.root.bounds(view), 0, value)
            assert inside(state.bounds(view), box, value)
            assert model_holds(state.view(view).model, boxes, box, point, value)


@given(seeds, st.sampled_from([0.0, 1e-6, 1e-2, 0.3]), st.booleans())
def test_differences_are_enclosed_whatever_the_links(seed, noise, misleading):
    first, rng = odd_network(seed), np.random.default_rng(seed)
    second, links = perturbed(first, noise, seed), twin_links(first)
    for _, nodes in first.sums() if misleading else ():
        for node, partner in zip(nodes, rng.permutation(nodes).tolist(), strict=True):
            links[node] = Link(partner, float(rng.choice([-1.5, 1, 0.7])), float(rng.choice([0, 0.1])))
            if rng.random() < 0.2:
                del links[node]
    program, (boxes, points) = program_for([first, second], links), boxes_with_points(first, seed, 6)
    state = program.run(boxes)
    backward = backward_differences(program, list(zip(*program.outputs, strict=True)))
    for box, point in enumerate(points):
        outputs = zip(
            exact_outputs(first, point), exact_outputs(second, point), *program.outputs, strict=True
        )
        for output, (a, b, *views) in enumerate(outputs):
            assert inside(backward, output, b - a)
            assert inside(program.root.difference(*views).bounds, 0, b - a)
            assert inside(state.difference(*views).bounds, box, b - a)
            assert model_holds(state.difference(*views).model, boxes, box, point, b - a)


@given(seeds)
def test_slopes_enclose_difference_quotients(seed):
    model = odd_network(seed)
    program, (boxes, points) = program_for([model]), boxes_with_points(model, seed, 6)
    slopes = program.slopes(program.run(boxes), program.outputs[0][0])
    for box, point in enumerate(points):
        side = box % model.inputs
        lo, hi = (
            np.where(np.arange(model.inputs) == side, end[:, box], point) for end in (boxes.lo, boxes.hi)
        )
        if lo[side] < hi[side]:
            rise = exact_outputs(model, hi)[0] - exact_outputs(model, lo)[0]
            assert inside(slopes, (side, box), rise / (Fraction(hi[side]) - Fraction(lo[side])))


def bits(program, boxes):
    state = program.run(boxes)
    nodes = [*state.values.values(), *state.gaps.values()]
    slopes = program.slopes(state, program.outputs[0][0])
    rows = [row for node in nodes for row in (node.bounds.lo, node.bounds.hi, node.model.error)]
    return np.vstack([*rows, slopes.lo, slopes.hi])


@pytest.mark.parametrize("seed", quick_first(3, range(12)))
def test_a_box_s_bounds_do_not_depend_on_its_batch(seed):
    first = odd_network(seed) if seed > 2 else smooth_kan([[2, 12, 1], [9, 9, 2], [18, 3, 1]][seed])
    models, links = [first, perturbed(first, 1e-3)], twin_links(first)
    boxes = boxes_with_points(first, seed, 30)[0][:, np.arange(600) % 30]
    together, fresh = bits(program_for(models, links), boxes), program_for(models, links)
    for part in (slice(7, 8), slice(29, 30), slice(10, 13), slice(0, 100)):
        assert np.array_equal(bits(fresh, boxes[:, part]), together[:, part], equal_nan=True)


@pytest.mark.parametrize("inputs", [13, 16, 17, 40])
def test_wide_networks_are_enclosed_soundly_and_tightly(inputs):
    model, rng = smooth_kan([inputs, 3, 3, 1], grid=3), np.random.default_rng(inputs)
    program, centre = program_for([model], resolution=256), rng.uniform(-0.9, 0.9, (inputs, 1))
    boxes, view = Interval(centre - 0.01, centre + 0.01), program.outputs[0][0]
    state = program.run(boxes)
    uphill = np.sign(state.view(view).model.ball.midpoint[1 : 1 + inputs])
    corners = [np.where(sign * uphill > 0, boxes.hi, boxes.lo)[:, 0] for sign in (-1, 1)]
    values = [exact_outputs(model, corner)[0] for corner in corners]
    for corner, value in zip(corners, values, strict=True):
        assert inside(state.bounds(view), 0, value)
        assert model_holds(state.view(view).model, boxes, 0, corner, value)
    assert state.bounds(view).hi - state.bounds(view).lo < 1.05 * (values[1] - values[0])


def test_jumps_that_meet_from_opposite_sides_are_seen_at_their_one_point():
    graph = Graph(1)
    (mirrored,) = graph.add(Affine((0,), [-3.0], [1.0]))
    steps = (
        Term(0, (0,), Function("step", 3.0, -1.0), [[1.0]]),
        Term(mirrored, (0,), Pieces(0, (0.0,)), [[0.0, 1.0]]),
    )
    program = program_for([graph.model(graph.add(Sum(1, steps)), box=SQUARE[:1])])
    assert program.root.bounds(program.outputs[0][0]).hi >= 2  # at x = 1/3 alone, which is no float


def test_a_jump_at_the_end_of_the_box_counts():
    program = program_for([one_edge(Pieces(0, (1.0,)), [0.0, 5.0])])
    assert program.root.bounds(program.outputs[0][0]).hi >= 5


def test_taylor_models_converge_with_the_cube_of_the_width():
    program, centres = (
        program_for([smooth_kan([2, 3, 1])], resolution=1024),
        np.random.default_rng(0).uniform(-0.7, 0.7, (2, 50)),
    )
    wide, narrow = (
        program.run(Interval(centres - r, centres + r)).view(program.outputs[0][0]).model.error
        for r in (0.2, 0.02)
    )
    assert np.median(wide / narrow) > 400


def test_the_first_layer_s_ranges_are_exact():
    model = smooth_kan([3, 4, 1])
    program, layer, x = program_for([model], resolution=256), model.layers[0], np.linspace(-1, 1, 4001)
    for row in range(4):
        bounds = program.root.bounds(program.views[0][3 + row])
        assert bounds.hi[0] == pytest.approx(sum(layer.fan(i, x)[:, row].max() for i in range(3)), abs=1e-5)
        assert bounds.lo[0] == pytest.approx(sum(layer.fan(i, x)[:, row].min() for i in range(3)), abs=1e-5)


def test_the_value_at_a_point_stays_narrow_through_many_layers():
    model = smooth_kan([2, *[3] * 15, 1], grid=12)
    points = np.random.default_rng(0).uniform(-1, 1, (3, 2))
    values = Network(model.content).values(points)
    assert (values[-1].hi - values[-1].lo).max() < 1e-8
    for column, point in enumerate(points):
        # Moving the inputs makes the enclosures wide enough for the mean value theorem from the first layer on.
        wide = Network(model.content).values(Interval(point[None], point[None] + 1e-6))
        for node, value in enumerate(model.values(point[None] + 9e-7)[:, 0]):
            assert wide[node].lo[0] <= value <= wide[node].hi[0]
        assert values[-1].lo[column] <= model(point[None])[0, 0] <= values[-1].hi[column]


def test_the_backward_pass_is_attained_where_edges_peak_at_different_points():
    """Three edges from one input rise by 1 in turn, and the output adds them up."""

    def network(height):
        graph, hats = Graph(1), BSpline(1, (-1.0, -0.5, 0.0, 0.5, 1.0))
        hidden = graph.add(Sum(3, (Term(0, (0, 1, 2), hats, 1 + height * np.eye(3)),)))
        lines = tuple(Term(node, (0,), Pieces(1), [[0.0, 1.0]]) for node in hidden)
        return graph.model(graph.add(Sum(1, lines)), box=np.array([[-1.0, 1.0]]))

    program = program_for([network(0), network(1)], twin_links(network(0)))
    pair = program.outputs[0][0], program.outputs[1][0]
    assert program.root.difference(*pair).bounds.hi[0] >= 3
    assert 1 <= backward_differences(program, [pair]).hi[0] < 1.001


@pytest.mark.parametrize("widths", [[16, 6, 2], [14, 4, 3, 1]])
def test_the_backward_pass_holds_at_the_worst_inputs_found_and_beats_the_forward_one(widths):
    first = smooth_kan(widths)
    comparison = Comparison(first, perturbed(first, 1e-3), first.box, twin_links(first))
    program = comparison.prepared.program
    assert (comparison.seen <= comparison.layered).all()
    assert (comparison.layered < 0.99 * program.differences(program.root).magnitude[:, 0]).all()
