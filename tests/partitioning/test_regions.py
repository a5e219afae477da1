import math
from dataclasses import replace
from fractions import Fraction
from itertools import islice

import networkx
import numpy as np
import pytest
import sympy

from polyverify import InputError, Region, regions
from polyverify.model import Affine, Function, Graph, Pieces, Standardise, Sum, Term
from tests.networks import SQUARE, exact_nodes, exact_outputs, gated, odd_network, one_edge, smooth_kan

RELU = [[0.0, 0.0, 0.0, 1.0]]


def kinked(first_layer, knot, box=SQUARE):
    """max(h - knot, 0), where h adds one polynomial of each input."""
    graph, basis = Graph(len(box)), Pieces(len(first_layer) - 1)
    (hidden,) = graph.add(Sum(1, tuple(Term(i, (0,), basis, [first_layer]) for i in graph.inputs)))
    return graph.model(graph.add(Sum(1, (Term(hidden, (0,), Pieces(1, (knot,)), RELU),))), box=np.array(box))


def value(expression, point):
    return expression.xreplace({sympy.Symbol(f"x{i}"): sympy.Rational(x) for i, x in enumerate(point)})


def assert_remainder_holds(model, result):
    lo, hi = result.cell.T
    for point in (lo, hi, np.random.default_rng(0).uniform(lo, hi)):
        outputs = zip(
            result.polynomials, exact_outputs(model, point), result.bundle.claim["remainders"], strict=True
        )
        for polynomial, exact, remainder in outputs:
            assert abs(Fraction(str(value(polynomial, point))) - exact) <= remainder


def test_cells_are_counted_and_listed_lazily():
    result = regions(smooth_kan([30, 1], grid=10))
    assert result.cells.count == result.bundle.claim["cells"] == result.count_bound == 10**30
    first, second = islice(result.cells, 2)
    assert first.index == (0,) * 30 and second.box[-1] == pytest.approx([-0.8, -0.6])
    with pytest.raises(InputError, match="limit"):
        result.adjacency()


def test_the_adjacency_is_a_grid():
    graph = regions(smooth_kan([2, 1], grid=4), box="-1:1,-0.1:0.7").adjacency()
    assert networkx.utils.edges_equal(graph.edges, networkx.grid_2d_graph(4, 3).edges)
    assert graph.edges[(0, 1), (0, 2)] == {"input": 1, "knot": 0.5}
    assert graph.nodes[3, 0]["box"].tolist() == [[0.5, 1.0], [-0.1, 0.0]]


def test_rounding_at_the_ends_of_a_scaled_grid_makes_no_cell():
    graph = Graph(2)
    scaled = graph.add(Standardise((0, 1), [0.1, 7.3], [0.3, -1.7]))
    terms = tuple(replace(t, source=scaled[t.source]) for t in smooth_kan([2, 1], grid=5).layers[0].terms)
    assert regions(graph.model(graph.add(Sum(1, terms)))).cells.shape == (5, 5)


def stairs(graph, source, box):
    term = Term(source, (0,), Pieces(0, (-0.5, 0.0, 0.5)), [[1.0, 2.0, 3.0, 4.0]])
    return graph.model(graph.add(Sum(1, (term,))), box=np.array([box]))


def test_a_narrow_box_far_from_zero_keeps_its_knots():
    graph = Graph(1)
    (scaled,) = graph.add(Standardise((0,), [1e15], [2.0]))
    result = regions(stairs(graph, scaled, [1e15 - 2, 1e15 + 2]), refine=0)
    assert result.cells.count == result.count_bound == 4


def test_knots_that_round_to_one_float_count_as_several():
    graph = Graph(1)
    (hidden,) = graph.add(Sum(1, (Term(0, (0,), Pieces(1), [[0.0, 1.0]]),), [1e17]))
    (shifted,) = graph.add(Affine((hidden,), [1.0], [-1e17]))
    assert regions(stairs(graph, shifted, [-1.0, 1.0]), refine=0).bundle.claim["count_bound"] == 4


@pytest.mark.parametrize(
    ("first_layer", "knot", "side"),
    [([0.0, 1.0], 0.0, lambda x, y: x + y), ([0.0, 0.0, 1.0], 0.25, lambda x, y: x * x + y * y - 0.25)],
)
def test_deeper_regions_are_no_boxes(first_layer, knot, side):
    result = regions(kinked(first_layer, knot), refine=2000)
    single, crossed = result.boxes(), result.boxes("straddling")
    assert result.cells.count == 1 and result.bundle.notes["one_pattern_share"] > 0.97

    def signs(boxes):
        lines = np.linspace(boxes[..., 0], boxes[..., 1], 5)
        return (side(lines[:, None, :, 0], lines[None, :, :, 1]) >= 0).reshape(25, -1).mean(axis=0)

    assert set(signs(single)) == {0, 1} and len(crossed) > 100 and not {0, 1} & set(signs(crossed))
    everything = np.vstack([single, crossed, result.boxes("undecided")])
    assert np.ptp(everything, axis=2).prod(axis=1).sum() == 4


def test_the_count_bound_counts_patterns_not_regions():
    result = regions(kinked([0.0, -3.0, 0.0, 4.0], 0.0, [[-1.0, 0.9]]), refine=200)
    assert result.count_bound == 2
    borders = result.boxes("straddling").mean(axis=(1, 2))
    assert sorted(set(borders.round(4) + 0.0)) == pytest.approx(
        [-math.sqrt(3) / 2, 0, math.sqrt(3) / 2], abs=1e-4
    )


def test_without_silu_a_cell_has_its_exact_polynomial():
    result = regions(kinked([0.0, 0.0, 1.0], 0.25), at=[0.9, -0.8])
    x, y = sympy.symbols("x0 x1")
    assert result.one_pattern and result.remainder < 1e-13
    assert sympy.expand(result.expressions[0]) == x**2 + y**2 - sympy.Rational(1, 4)
    assert max(map(abs, sympy.Poly(result.polynomials[0] - result.expressions[0], x, y).coeffs())) < 1e-13


def test_with_silu_the_polynomial_has_a_remainder_and_the_expression_has_none():
    model = smooth_kan([2, 2, 2])
    result = regions(model, at=[0.3, -0.6], remainder=1e-9)
    assert 0 < result.remainder <= 1e-9 and result.one_pattern
    assert_remainder_holds(model, result)
    for expression, exact in zip(result.expressions, exact_outputs(model, result.cell[:, 0]), strict=True):
        assert expression.has(sympy.exp)
        assert abs(value(expression, result.cell[:, 0]).evalf(50) - sympy.Rational(exact)) < 1e-40
    text = sympy.sympify(result.bundle.claim["polynomials"][1], rational=True)
    assert sympy.expand(text - result.polynomials[1]) == 0


def test_a_whole_cell_by_its_index():
    model = smooth_kan([2, 1], grid=4)
    result = regions(model, cell=(3, 0))
    assert result.cell.tolist() == [[0.5, 1.0], [-1.0, -0.5]] and result.one_pattern
    assert_remainder_holds(model, result)


@pytest.mark.parametrize("point", [(0.5, -1.0), (1.0, 1.0), (math.nextafter(0.5, 0), 0.0)])
def test_points_on_and_next_to_knots(point):
    model = smooth_kan([2, 2, 1], grid=4)
    result = regions(model, at=point)
    assert result.verdict == "proved" and (np.ptp(result.cell, axis=1) > 1e-3).all()
    assert_remainder_holds(model, result)


@pytest.mark.parametrize(("offset", "single"), [(0.0, False), (1e-13, False), (1e-5, True), (-1e-5, True)])
def test_points_on_and_next_to_a_curved_boundary(offset, single):
    model = kinked([0.0, 0.0, 1.0], 0.25)
    result = regions(model, at=(0.3, 0.4 + offset))
    assert result.verdict == "proved" and result.one_pattern == single
    assert (np.ptp(result.cell, axis=1) > 1e-7).all()
    assert_remainder_holds(model, result)


def test_jumps():
    steps = one_edge(Pieces(0, (0.0, 1.0)), [1.0, 2.0, 3.0])
    found = [regions(steps, at=[x]) for x in (-1e-300, 0.0, 1.0)]
    assert [result.polynomials[0] for result in found] == [1, 2, 3]
    assert [result.cell[0, 1] for result in found] == [-5e-324, math.nextafter(1, 0), 1]
    model = gated(smooth_kan([2, 1]), Region.parse("x0**2 + x1**2 <= 0.25", ["x0", "x1"]).gate(math.inf))
    near, on = regions(model, at=(0.3, 0.4 + 1e-10)), regions(model, at=(0.0, 0.5))
    assert near.verdict == "proved" and on.verdict == "undecided" and on.remainder > 0.1
    for result in (near, on):
        assert_remainder_holds(model, result)


@pytest.mark.slow
def test_a_deep_model_has_a_short_polynomial():
    model = smooth_kan([3, 4, 4, 4, 4, 1])
    result = regions(model, at=(0.1, 0.2, 0.3))
    assert result.verdict == "proved" and len(result.bundle.claim["polynomials"][0]) < 8000
    assert_remainder_holds(model, result)


def test_edges_exactly_and_as_polynomials():
    model, x = smooth_kan([1, 1, 1], grid=3), sympy.Symbol("x")
    exact, fitted = (list(regions(model, refine=0, degree=degree).edges()) for degree in (None, 4))
    assert [(edge.source, edge.target, len(edge.pieces)) for edge in exact] == [(0, 1, 3), (1, 2, 11)]
    assert exact[1].intervals[0][0] == -math.inf and 0 < fitted[0].remainder < 1e-5
    for (lo, hi), piece, polynomial in zip(
        exact[0].intervals, exact[0].pieces, fitted[0].pieces, strict=True
    ):
        at = 0.3 * lo + 0.7 * hi
        truth = sympy.Rational(exact_nodes(model, [at])[1])
        assert abs(piece.subs(x, sympy.Rational(at)).evalf(50) - truth) < 1e-40
        assert abs(polynomial.subs(x, sympy.Rational(at)) - truth) <= fitted[0].remainder


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(s, marks=pytest.mark.slow) for s in range(3, 60))]
)
def test_odd_networks(seed):
    model, rng = odd_network(seed), np.random.default_rng(seed)
    for point in (rng.uniform(-1, 1, model.inputs), rng.integers(-4, 5, model.inputs) / 4):
        assert_remainder_holds(model, regions(model, at=point, remainder=1e-3))
    assert_remainder_holds(model, regions(model, cell=[0] * model.inputs))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": [0.0]}, "1 numbers for 2 inputs"),
        ({"at": [0.0, 2.0]}, "outside"),
        ({"at": [0.0, math.nan]}, "outside"),
        ({"at": "here"}, "Cannot read"),
        ({"at": [0.0, 0.0], "cell": [0, 0]}, "keep one"),
        ({"cell": [0, 99]}, "no cell"),
        ({"remainder": 0.1}, "without a point"),
        ({"refine": 3}, "cells already"),
        ({"refine": 10**9}, "limit"),
        ({"degree": -1}, "degree"),
    ],
)
def test_bad_input_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        regions(smooth_kan([2, 1]), **options)


def test_a_huge_cell_and_a_very_steep_edge_have_bounds():
    assert regions(one_edge(Function("sin"), [1.0], (-1e90, 1e90)), cell=[0]).remainder >= 1
    assert 1 <= regions(one_edge(Function("sin", 1e100), [1.0]), at=[0.0]).remainder < 2


def test_a_pole_is_refused():
    with pytest.raises(InputError, match="pole"):
        regions(one_edge(Function("1/x"), [1.0]), at=[0.0], remainder=0.1)


def test_expressions_go_through_affine_layers_exactly():
    graph = Graph(1)
    (scaled,) = graph.add(Standardise((0,), np.array([0.25]), np.array([3.0])))
    (bent,) = graph.add(Sum(1, (Term(scaled, (0,), Function("relu"), [[2.0]]),)))
    model = graph.model(graph.add(Affine((bent,), np.array([0.5]), np.array([1.0]))))
    (expression,) = regions(model, box="-1:1", at=[0.5]).expressions
    assert expression.subs("x0", 1) == sympy.Rational(5, 4)
