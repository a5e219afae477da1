"""Tables of edges against exact values, with no tolerance."""

from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.cells import Partition
from polyverify.checker.bounds.edge_table import EdgeTable
from polyverify.checker.network.graph import Network
from polyverify.model import BSpline, Clamped, Function, Graph, Pieces, Sum, Term
from tests.networks import _odd_basis, exact_outputs, one_edge, uniform_knots

pytestmark = pytest.mark.usefixtures("quiet_floats")
seeds = st.integers(0, 2**32)
STEP = 2.0**-30


def table_of(model, resolution=8):
    (layer,) = Network(model.content).blocks.values()
    cells = Partition(model.box[0].tolist(), layer.terms, resolution)
    return EdgeTable(cells, layer.terms, np.arange(len(layer.bias)))


def odd_edges(seed):
    """Two edges from one input, each a sum of up to three terms of any basis."""
    rng, graph = np.random.default_rng(seed), Graph(1)
    bases = [_odd_basis(rng) for _ in range(rng.integers(1, 4))]
    terms = [Term(0, (0, 1), basis, rng.normal(size=(2, basis.size))) for basis in bases]
    terms.append(Term(0, (1,), Function("x^2"), [[1.0]]))
    return graph.model(graph.add(Sum(2, tuple(terms))), box=np.array([[-1.0, 1.0]]))


def exact(model, x):
    return np.array(exact_outputs(model, [x]))


def limits(table, ball, cell, x):
    """The exact ends of what a table says at x."""
    if not np.isfinite(ball.radius[:, cell]).all():
        return -np.inf, np.inf
    u = (Fraction(x) - Fraction(table.partition.centre[cell])) / Fraction(table.partition.radius[cell])
    rational = np.vectorize(Fraction, otypes=[object])
    middle = np.array([1, u, 2 * u * u - 1]) @ rational(ball.midpoint[:, :, cell])
    return middle - rational(ball.radius[:, cell]), middle + rational(ball.radius[:, cell])


def hull(ball, first, last):
    cells = ball[:, first : last + 1]
    return -(-cells).quadratic_maximum().max(axis=1), cells.quadratic_maximum().max(axis=1)


def within(values, ends):
    return not any((values < ends[0]) | (values > ends[1]))


@given(seeds)
def test_values_and_derivatives_hold_inside_each_cell(seed):
    model = odd_edges(seed)
    table, rng = table_of(model), np.random.default_rng(seed)
    cells = table.partition
    for cell in np.flatnonzero(cells.radius > 1e-3)[:: max(1, len(cells.lo) // 6)]:
        x = np.round((cells.centre[cell] + cells.radius[cell] * rng.uniform(-0.999, 0.999)) / STEP) * STEP
        before, at, after = (exact(model, x + k * STEP) for k in (-1, 0, 1))
        assert within(at, limits(table, table.values, cell, x))
        # A divided difference is a derivative somewhere between its points, where the bounds are nearly lines.
        quotients = (after - before) / Fraction(2 * STEP), (after - 2 * at + before) / Fraction(STEP) ** 2
        for quotient, ball in zip(quotients, (table.derivatives, table.second_derivatives), strict=True):
            lo, hi = zip(*(limits(table, ball, cell, x + k * STEP) for k in (-1, 0, 1)), strict=True)
            assert within(quotient, (np.min(lo, axis=0), np.max(hi, axis=0)))


@given(seeds)
def test_changes_across_cells_are_covered_by_derivatives_and_jumps(seed):
    model = odd_edges(seed)
    table = table_of(model)
    for a in np.unique(np.round(table.partition.lo * 4) / 4).clip(-1 + STEP, 1 - STEP):
        points = a - STEP, a, a + STEP
        values = [exact(model, x) for x in points]
        for (x, y), (at_x, at_y) in zip(pairwise(points), pairwise(values), strict=True):
            (first,), (last,), _ = table.partition.locate(Interval([x], [y]))
            jumps = table.jumps(Interval([x], [y]))
            slack = 0.0 if jumps is None else jumps[:, 0] / STEP
            lo, hi = hull(table.derivatives, first, last)
            assert within((at_y - at_x) / Fraction(STEP), (lo - slack, hi + slack))
        (first,), (last,), _ = table.partition.locate(Interval([points[0]], [points[2]]))
        bend = (values[0] - 2 * values[1] + values[2]) / Fraction(STEP) ** 2
        assert within(bend, hull(table.second_derivatives, first, last))


@pytest.mark.parametrize(
    ("basis", "coefficients"),
    [
        (Function("abs"), [1.0]),
        (Function("relu", -2.0, 0.0), [1.0]),
        (Function("step"), [1.0]),
        (Pieces(2, (0.0,)), [0.0, 1.0, 0.0, 0.0, 2.0, 0.0]),
        (Clamped(1, (-1.0, 0.0, 1.0)), [1.0, 0.0, 1.0]),
        (BSpline(1, (-1.0, 0.0, 1.0)), [1.0]),
        (BSpline(2, (-3.0, -2.0, -1.0, 0.0, 0.0, 1.0, 2.0, 3.0)), [1.0, 2.0, 3.0, 4.0, 5.0]),
    ],
)
def test_second_derivatives_are_unbounded_at_a_kink_and_only_there(basis, coefficients):
    table = table_of(one_edge(basis, coefficients, (-0.9, 0.9)))
    unbounded = ~np.isfinite(table.second_derivatives.radius[0])
    assert set(table.partition.lo[unbounded]) == {0.0}


def test_a_root_has_no_second_derivative_at_zero():
    table = table_of(one_edge(Function("x^1.5"), [1e-250], (0.0, 1.0)))
    assert not np.isfinite(table.second_derivatives.radius[0, 0])


def test_a_cubic_spline_has_tight_second_derivatives_and_no_jumps():
    table = table_of(one_edge(BSpline(3, uniform_knots(-1.0, 1.0, 4)), [1.0, -2.0, 3.0, 0.0, 1.0, 5.0, 2.0]))
    assert table.second_derivatives.radius.max() < 1e-10
    assert table.jumps(Interval([-1.0], [1.0])) is None


def test_jumps_are_tight():
    table = table_of(one_edge(Pieces(0, (-0.5, 0.0, 0.5)), [0.0, 2.0, 1.0, 4.0]))
    sizes = table.jumps(Interval([-1.0, -0.1, 0.2], [1.0, 0.1, 0.3]))[0]
    assert sizes.tolist() == pytest.approx([5, 1, 0]) and sizes[2] == 0
