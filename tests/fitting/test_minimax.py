from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import chebyshev, polynomial

from polyverify.fitting import minimax
from polyverify.fitting.minimax import Problems, exchange, linear_programme, power_series
from polyverify.fitting.piecewise import PieceGrid, Runs, fewest_pieces
from polyverify.model import BSpline, Clamped, Edge, Pieces, Term
from polyverify.model.rational import exact_piece
from tests.networks import exact_outputs, one_edge, uniform_knots


def problems(seed, scale=1.0, rows=4):
    """Waves with a kink, a jump and noise, on uneven samples of different lengths."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(12, 60, rows)
    u = np.array([np.r_[-1, np.sort(rng.uniform(-1, 1, n - 2)), np.ones(61 - n)] for n in counts])
    a, b, c, d = rng.normal(size=(4, rows, 1)) * rng.integers(0, 2, (4, rows, 1))
    y = np.sin(3 * u + a) + b * np.abs(u - 0.2) + c * (u > -0.3) + 0.1 * d * np.sin(1e3 * u)
    return Problems(u, scale * y, counts)


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("degree", [0, 1, 3, 7])
def test_exchange_agrees_with_the_linear_programme(degree, scale):
    own = problems(degree, scale)
    fast, slow = exchange(own, degree), linear_programme(own, degree)
    for bound in (fast.lower, slow.lower, slow.upper):
        np.testing.assert_allclose(bound, fast.upper, rtol=1e-5)


@given(st.integers(0, 10**6), st.integers(0, 9))
def test_errors_equioscillate(seed, degree):
    own = problems(seed)
    fits = exchange(own, degree)
    residuals = own.y - chebyshev.chebval(own.u, fits.series.T[:, :, None], tensor=False)
    peaks = np.take_along_axis(residuals, fits.reference, 1)
    assert (peaks[:, 1:] * peaks[:, :-1] < 0).all()
    np.testing.assert_allclose(np.abs(peaks).min(axis=1), np.abs(residuals).max(axis=1), rtol=1e-4)


def test_a_stalled_exchange_falls_back_on_the_linear_programme(monkeypatch):
    own = problems(1)
    best = exchange(own, 3).upper
    monkeypatch.setattr(minimax, "_ROUNDS", 1)
    np.testing.assert_allclose(exchange(own, 3).upper, best, rtol=1e-5)


def test_too_few_samples_get_a_constant():
    own = Problems(np.array([[-1.0, 1.0, 1.0]]), np.array([[2.0, 5.0, 5.0]]), np.array([2]))
    for fitter in (exchange, linear_programme):
        assert fitter(own, 3).series.tolist() == [[3.5, 0, 0, 0]]


def test_power_series_is_the_same_polynomial():
    series, t = np.random.default_rng(0).normal(size=(1, 7)), np.linspace(0, 4, 9)
    powers = power_series(series, np.array([-1.0]), np.array([0.5]))[0]
    np.testing.assert_allclose(
        polynomial.polyval(t, powers), chebyshev.chebval(t / 2 - 1, series[0]), atol=1e-10
    )


def full_table_count(runs, pieces, budget):
    """The programme as printed: every pair of knots is tested."""
    fewest = [0]
    for stop in range(1, pieces + 1):
        starts = np.arange(stop)
        errors = runs.fit(0 * starts, starts, np.full(stop, stop))[0].upper
        fewest.append(1 + min((fewest[start] for start in starts[errors <= budget]), default=np.inf))
    return fewest[-1]


@given(st.integers(0, 10**6), st.integers(0, 4), st.floats(-3, 0))
def test_the_programme_matches_the_full_table(seed, degree, exponent):
    rng = np.random.default_rng(seed)
    basis = BSpline(3, uniform_knots(-1.0, 1.0, 9))
    edge = Edge((Term(0, (0,), basis, [0.3 * rng.normal(size=basis.size).cumsum()]),))
    grid, budget = PieceGrid.over(np.array(basis.knots[3:-3]), degree, 64), 10**exponent
    (merger,) = fewest_pieces([grid], [edge(grid.x)], degree, np.array([budget]))
    count = full_table_count(Runs([grid], [edge(grid.x)], degree, exchange), 9, budget)
    assert (len(merger.coefficients) if merger else np.inf) == count
    if merger:
        merged = Term(0, (0,), merger.basis, merger.coefficients.reshape(1, -1))
        assert np.abs(merged(grid.x)[:, 0] - edge(grid.x)).max() <= budget * (1 + 1e-9)


def test_a_batch_of_unlike_edges_gives_what_each_gives_alone():
    grids = [
        PieceGrid.over(np.linspace(-1, reach, count), 2) for reach, count in ((1, 9), (3, 30), (0, 2), (2, 5))
    ]
    values, budgets = [np.sin(3 * grid.x) for grid in grids], np.array([0.02, 0.01, 1.0, 1e-6])
    together = fewest_pieces(grids, values, 2, budgets)
    alone = [fewest_pieces([grids[e]], [values[e]], 2, budgets[[e]])[0] for e in range(4)]
    assert [m and m.basis for m in together] == [m and m.basis for m in alone]
    assert together[3] is None and together[1].basis.knots


@pytest.mark.parametrize(
    "basis",
    [
        BSpline(3, (-1.0, -0.7, -0.2, -0.2, 0.1, 0.3, 0.6, 0.7, 0.8, 0.9)),
        BSpline(2, uniform_knots(-0.5, 0.5, 4, 2)),
        BSpline(0, (-1.0, 0.0, 0.5)),
        Clamped(3, (-0.5, 0.1, 0.3, 0.8)),
        Pieces(2, (-0.2, 0.3)),
    ],
)
def test_rational_pieces_are_exact(basis):
    weights = np.random.default_rng(0).normal(size=basis.size).tolist()
    for x in [*np.linspace(-1.2, 1.2, 25), *basis.knots]:
        origin, powers = exact_piece(basis, weights, int(basis.piece(np.array(x))))
        value = sum(c * (Fraction(x) - Fraction(origin)) ** k for k, c in enumerate(powers))
        assert value == exact_outputs(one_edge(basis, weights), [x])[0]
