"""Gaps between linked formulas: sound against exact values, and far tighter than two ranges."""

from fractions import Fraction

import numpy as np
import pytest

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import Link
from polyverify.errors import InputError
from polyverify.model import Formula, Graph, Pieces, Sum, Term
from polyverify.search.pairing import guess_links, twin_links
from tests.checker.test_program import boxes_with_points, inside, model_holds, program_for
from tests.networks import SQUARE, TOTAL_FUNCTIONS, exact_outputs

pytestmark = pytest.mark.usefixtures("quiet_floats")
LAST_STEPS = [
    *(("call", 2, name) for name in (*TOTAL_FUNCTIONS, "exp", "step", "sgn")),
    *(("pow", 2, exponent) for exponent in (0, 1, 2, 7)),
    ("and", 2, 3, 0.0),
    ("or", 2, 3, -0.5),
    ("min", 2, 3),
    ("mul", 2, 2),
]


def model_with(last, slope=1.0, constant=0.25):
    """A last step on h + constant (step 2) and the second input (step 3), where h = slope·x₀ + x₁²/2."""
    graph = Graph(2)
    terms = Term(0, (0,), Pieces(1), [[0.0, slope]]), Term(1, (0,), Pieces(2), [[0.0, 0.0, 0.5]])
    (h,) = graph.add(Sum(1, terms))
    steps = ("input", h), ("const", constant), ("add", 0, 1), ("input", 1), last
    return graph.model(graph.add(Formula(steps)), box=SQUARE)


def assert_sound(first, second, boxes, points):
    program = program_for([first, second], twin_links(first))
    gap = program.run(boxes).difference(program.outputs[0][0], program.outputs[1][0])
    for box in np.flatnonzero(gap.bounds.defined):
        truth = exact_outputs(second, points[box])[0] - exact_outputs(first, points[box])[0]
        assert inside(gap.bounds, box, truth) and model_holds(gap.model, boxes, box, points[box], truth)
    return gap.bounds.defined


@pytest.mark.parametrize("last", LAST_STEPS, ids=str)
def test_the_gap_of_every_kind_of_step_is_enclosed(last):
    for seed, (slope, constant) in enumerate([(1.001, 0.25), (0.5, 0.25), (1.0, 0.5), (-1.0, -0.1)]):
        first, second = model_with(last), model_with(last, slope, constant)
        assert assert_sound(first, second, *boxes_with_points(first, seed, 16)).all()


@pytest.mark.parametrize("last", [("call", 2, "1/x"), ("call", 2, "tan"), ("pow", 2, -2)], ids=str)
def test_a_pole_between_the_two_values_is_not_crossed_by_slopes(last):
    first, second = model_with(last, constant=-1.0), model_with(last, constant=2.0)
    points = np.array([[0.1, 0.0], [-0.2, 0.5]])
    assert assert_sound(first, second, Interval(points.T - 0.01, points.T + 0.01), points).all()


@pytest.mark.parametrize("last", [("call", 2, "sigmoid"), ("call", 2, "abs"), ("and", 2, 3, 0.0)], ids=str)
def test_a_slightly_changed_copy_is_bounded_at_once(last):
    first, second = model_with(last), model_with(last, 1 + 1e-6, 0.25 + 1e-6)
    points = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    program = program_for([first, second], guess_links(first, second, points))
    seen = max(abs(exact_outputs(second, x)[0] - exact_outputs(first, x)[0]) for x in points[:20])
    assert seen <= Fraction(program.differences(program.root).magnitude.item()) < 5 * seen


@pytest.mark.parametrize(
    ("last", "partner"), [(("call", 2, "cos"), 3), (("call", 3, "sin"), 3), (("call", 2, "sin"), 2)]
)
def test_only_formulas_of_one_shape_can_be_linked(last, partner):
    with pytest.raises(InputError, match="linked formulas differ"):
        program_for([model_with(("call", 2, "sin")), model_with(last, 0.9)], {3: Link(partner)})
