"""The Lagrangian rule against exact values, with no tolerance."""

from fractions import Fraction

import numpy as np
import pytest

from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.strict_json import Rejected
from polyverify.model import Formula, Graph
from polyverify.search.pairing import twin_links
from tests.networks import exact_nodes, odd_network, perturbed, smooth_kan
from tests.wide_networks import program_for, relaxation_for, rough_kan

pytestmark = pytest.mark.usefixtures("quiet_floats")


def exact_variables(models, program, relaxation, point):
    """The values of a relaxation's nodes and gaps, by variable; and the models' first outputs."""
    nodes = [exact_nodes(model, point) for model in models]
    numbered = enumerate(value for own in nodes for value in own)
    # An affine copy is no variable, so its number may go to a step of a formula.
    values = {node: value for node, value in numbered if node in program.root.values}
    for node, partner in program.root.partners.items():
        values[relaxation.equations.changes[node]] = values[node] - values[partner]
    return values, [own[model.outputs[0]] for own, model in zip(nodes, models, strict=True)]


def boxes_around(values, relaxation, root, rng, count):
    """Boxes from a point to the whole root box, each of which holds the values."""
    lo, hi = (np.tile(end[:, None], count) for end in (root.lo, root.hi))
    reach = rng.choice([0, 1e-9, 1e-3, 0.05, 1], count) * rng.choice([0, 0.3, 1], (2, *lo.shape)) * (hi - lo)
    for place, number in enumerate(relaxation.numbers):
        if number in values:
            below, above = bracket(values[number])
            lo[place] = np.maximum(lo[place], below - reach[0, place])
            hi[place] = np.minimum(hi[place], above + reach[1, place])
    return Interval(lo, hi)


def random_multipliers(relaxation, root, rng, count):
    """Of the size that matters, and some that are far too large, so that rounding shows."""
    widths = dict(zip(relaxation.numbers, root.hi - root.lo, strict=True))
    span = float(relaxation.range.hi - relaxation.range.lo)
    sizes = [span / (widths.get(number) or 1.0) for number in relaxation.defined]
    multipliers = rng.normal(size=(count, len(sizes))) * sizes * rng.choice([0, 0.1, 1, 1e6], (count, 1))
    return np.column_stack([np.ones(count), multipliers])


def count_enclosures(models, points, seed, boxes_per_point):
    """Check leaves, empty leaves and contractions at each point. Gives how many bounds were finite."""
    rng, program = (
        np.random.default_rng(seed),
        program_for(models, twin_links(models[0]) if models[1:] else None),
    )
    outputs = [own[0] for own in program.outputs]
    quantity = Quantity(differences=(tuple(outputs),)) if models[1:] else Quantity(tuple(outputs))
    sign, finite = int(rng.choice([-1, 1])), 0
    relaxation = relaxation_for(program, quantity if sign > 0 else -quantity)
    root = relaxation.box(program.root)
    for point in points:
        values, exact = exact_variables(models, program, relaxation, point)
        value = sign * (exact[-1] - exact[0] if models[1:] else exact[0])
        boxes = boxes_around(values, relaxation, root, rng, boxes_per_point)
        multipliers = random_multipliers(relaxation, root, rng, boxes_per_point)
        bounds = relaxation.bound(multipliers, boxes)
        assert not any(bound < value for bound in bounds.tolist())

        # Keep a part of one variable's interval that leaves the point out, so that it is dropped.
        kept = Interval(boxes.lo.copy(), boxes.hi.copy())
        place = rng.choice([place for place, number in enumerate(relaxation.numbers) if number in values])
        below, above = bracket(values[relaxation.numbers[place]])
        if rng.random() < 0.5:
            kept.lo[place] = np.nextafter(above, np.inf)
        else:
            kept.hi[place] = np.nextafter(below, -np.inf)
        drops = kept.defined[place]
        dropped = (
            relaxation.bound(multipliers[drops], boxes[:, drops], kept[:, drops])
            if drops.any()
            else bounds[:0]
        )
        assert not any(bound < value for bound in dropped.tolist())

        multipliers[:, 0] = 0
        assert not (relaxation.bound(multipliers, boxes) < 0).any()
        finite += int(np.isfinite(bounds).sum() + np.isfinite(dropped).sum())
    return finite


def wide_case(seed, points):
    model, planted = rough_kan(seed)
    others = np.random.default_rng(seed).uniform(*model.box.T, (points, model.inputs))
    return [model, perturbed(model, 1e-2)][: 1 + seed % 2], np.vstack([planted, others])


@pytest.mark.parametrize("seed", range(4))
def test_wide_networks_are_enclosed(seed):
    assert count_enclosures(*wide_case(seed, 0), seed, 40) > 120


@pytest.mark.slow
def test_a_campaign_of_a_hundred_thousand_enclosures():
    assert sum(count_enclosures(*wide_case(seed, 2), seed, 250) for seed in range(4, 64)) >= 100_000


@pytest.mark.parametrize("seeds", [range(16), pytest.param(range(16, 200), marks=pytest.mark.slow)])
def test_every_kind_of_layer_is_enclosed(seeds):
    finite = 0
    for seed in seeds:
        model, rng = odd_network(seed), np.random.default_rng(seed)
        shape = 3, model.inputs
        points = np.where(rng.random(shape) < 0.5, rng.integers(-4, 5, shape) / 4, rng.uniform(-1, 1, shape))
        try:
            finite += count_enclosures([model, perturbed(model, 0.05)][: 1 + seed % 2], points, seed, 20)
        except Rejected as error:
            assert "constant" in str(error)
    assert finite > 60 * len(seeds)


@pytest.mark.parametrize("seed", range(4))
def test_slopes_are_enclosed(seed):
    model, rng = smooth_kan([6, 3, 2, 1], seed, grid=4), np.random.default_rng(seed)
    program = program_for([model])
    relaxation = relaxation_for(program, Quantity((program.outputs[0][0],), slope_input=2))
    root, start = relaxation.box(program.root), rng.uniform(-0.9, 0.9, 6)
    end = start + 1e-7 * np.eye(6)[2]
    first, last = (exact_nodes(model, point) for point in (start, end))
    quotient = (last[-1] - first[-1]) / (Fraction(end[2]) - Fraction(start[2]))
    boxes = boxes_around(dict(enumerate(first)), relaxation, root, rng, 200)
    boxes = Interval(
        np.maximum(boxes.lo - 1e-5, root.lo[:, None]), np.minimum(boxes.hi + 1e-5, root.hi[:, None])
    )
    multipliers = random_multipliers(relaxation, root, rng, 200)
    # The adjoints are the multipliers that cancel the slopes' own variables, and so make the bound tight.
    adjoints = model.adjoints(model.values(start[None]), model.outputs[0])[:, 0]
    by_variable = {change: adjoints[node] for node, change in relaxation.equations.changes.items()}
    multipliers[::2, 1:] = [by_variable.get(number, 0.0) for number in relaxation.defined]
    bounds = relaxation.bound(multipliers, boxes)
    assert quotient <= bounds.min() <= quotient + 0.01


def test_a_bound_does_not_depend_on_its_batch():
    models, points = wide_case(1, 0)
    rng, program = np.random.default_rng(0), program_for(models, twin_links(models[0]))
    relaxation = relaxation_for(program, Quantity(differences=(tuple(own[0] for own in program.outputs),)))
    root = relaxation.box(program.root)
    boxes = boxes_around(
        exact_variables(models, program, relaxation, points[0])[0], relaxation, root, rng, 70
    )
    multipliers = random_multipliers(relaxation, root, rng, 70)
    alone = [relaxation.bound(multipliers[[k]], boxes[:, [k]])[0] for k in range(0, 70, 7)]
    assert relaxation.bound(multipliers, boxes)[::7].tolist() == alone


def test_a_function_of_an_affine_step_is_an_edge_of_its_node():
    """Then the least value of a convex formula, here 1/4 at x0 = 1, is found without a split."""
    graph = Graph(1)
    steps = (
        ("input", 0),
        ("const", 0.7),
        ("sub", 0, 1),
        ("neg", 2),
        ("const", 0.6),
        ("div", 3, 4),
        ("pow", 5, 2),
    )
    model = graph.model(graph.add(Formula(steps)), box=np.array([[1.0, 2.0]]))
    program = program_for([model])
    relaxation = relaxation_for(program, -Quantity((program.outputs[0][0],)))
    (bound,) = relaxation.bound(np.array([[1.0, -1.0]]), relaxation.box(program.root)[:, None])
    assert relaxation.numbers == [0, 1] and -0.25 <= bound <= -0.25 + 1e-12
