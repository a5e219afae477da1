import numpy as np
import pytest

import polyverify
from polyverify.compression.shrinking.edge_options import EdgeOption, FanOptions
from polyverify.compression.shrinking.even_grid import EvenGrid, on_grids
from polyverify.compression.shrinking.folding import folded
from polyverify.model import BSpline, Clamped, Graph, Sum, Term
from tests.networks import one_edge, smooth_kan


def thinned_layer(grids):
    """For each grid an input, with three edges on seven of its points each."""
    rng, terms = np.random.default_rng(0), []
    for source, grid in enumerate(grids):
        for target in range(3):
            positions = np.sort([-5, 5, *rng.choice(np.arange(-4, 5), 5, replace=False)])
            knots = grid.points(positions) * (1 + 1e-14 * rng.normal(size=7))
            terms.append(Term(source, (target,), Clamped(3, tuple(knots.tolist())), rng.normal(size=(1, 9))))
    return Sum(3, tuple(terms))


@pytest.mark.parametrize(
    ("grids", "numbers_for_positions"),
    [([EvenGrid(0.1 * i, 0.3 + 0.1 * i) for i in range(8)], 16), ([EvenGrid(0.1, 0.3)] * 8, 0)],
)
def test_even_grids_are_stored_once_and_the_function_stays(grids, numbers_for_positions):
    layer, plain, shared = thinned_layer(grids), Graph(8), Graph(8)
    before = plain.model(plain.add(layer))
    after = shared.model(shared.add(on_grids(layer, dict(enumerate(grids)), shared)))
    assert after.numbers == 8 * 3 * 9 + 11 + numbers_for_positions
    x = np.random.default_rng(1).uniform(-2, 2, (200, 8))
    assert after(x) == pytest.approx(before(x), abs=1e-9)


def test_a_lone_grid_gets_no_node_for_its_position():
    grid, graph = EvenGrid(0.1, 0.3), Graph(1)
    layer = on_grids(thinned_layer([grid]), {0: grid}, graph)
    assert len(graph.model(graph.add(layer)).layers) == 1


def test_uneven_knots_have_no_grid():
    assert EvenGrid.of([Term(0, (0,), BSpline(1, (0.0, 1.0, 2.01, 3.0)), np.ones((1, 2)))]) is None


def test_folding_makes_hidden_nodes_their_positions():
    model = smooth_kan([3, 4, 1], reach=1.7)
    x = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    copy = folded(model, model.values(x), by_grids=True)
    assert {EvenGrid.of(terms) for terms in copy.layers[1].fans.values()} == {EvenGrid(0.0, 1.0)}
    assert copy(x) == pytest.approx(model(x), abs=1e-12)


def test_edges_put_their_errors_where_the_others_have_none():
    """Each edge can save a number by an error on either half of the range."""
    options = [
        EdgeOption(size, (), np.array(errors), None)
        for size, errors in [(5, [0, 0]), (4, [1, 0]), (4, [0, 1])]
    ]
    assert sorted(FanOptions([0, 1], [options, options], None).priced(1.2, 2)) == [1, 2]


def test_an_edge_with_one_wiggle_keeps_only_the_knots_around_it():
    rng, graph, terms = np.random.default_rng(0), Graph(8), []
    for source in range(8):
        coefficients = np.zeros((3, 23))
        coefficients[np.arange(3), rng.integers(4, 19, 3)] = 1
        knots = np.linspace(-1.3, 1.3, 27) * (1 + source)
        terms.append(Term(source, (0, 1, 2), BSpline(3, tuple(knots.tolist())), coefficients))
    model = graph.model(graph.add(Sum(3, tuple(terms))), box=np.outer(np.arange(1, 9), [-1.0, 1.0]))
    result = polyverify.compress(model, 1e-4, effort=0.1, jobs=1)
    assert result.verdict == "proved"
    assert (
        result.numbers_after <= 24 * 8 + 2 * 8 + 21 + 3
    )  # a B-spline has 5 knots, and a cubic 3 numbers more


def test_knots_that_all_but_coincide_are_no_obstacle():
    knots = (-1.6, -1.4, -1.2, -1.0, -0.5, 0.0, 1e-30, 0.3, 0.5, 1.0, 1.2, 1.4, 1.6)
    model = one_edge(BSpline(3, knots), np.sin(np.arange(9.0)), box=(-0.7, 1.0))
    assert polyverify.compress(model, 0.01, effort=0.05, jobs=1).numbers_after < model.numbers
