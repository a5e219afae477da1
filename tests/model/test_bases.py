import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import interpolate, special

from polyverify import InputError
from polyverify.model import BSpline, Chebyshev, Clamped, Function, Pieces, Radial, Term
from polyverify.model.functions import FUNCTIONS
from tests.readers.networks import b_splines

X = np.r_[np.linspace(-3, 3, 25), np.random.default_rng(0).uniform(-3, 3, 40)]
QUARTERS = st.integers(-8, 8).map(lambda n: n / 4)


@given(st.integers(0, 4), st.lists(QUARTERS, min_size=6, max_size=12))
def test_bsplines_follow_pykans_recursion_on_repeated_knots(degree, knots):
    basis, expected = BSpline(degree, tuple(sorted(knots))), b_splines(X, sorted(knots), degree)
    assert_allclose(basis.matrix(X), expected, atol=1e-11)
    weights = np.random.default_rng(0).normal(size=(2, basis.size))
    assert_allclose(Term(0, (0, 1), basis, weights)(X), expected @ weights.T, atol=1e-11)


@given(st.integers(0, 5), st.sets(QUARTERS, min_size=2, max_size=8), st.booleans())
def test_clamped_splines_match_scipy_and_extrapolate(degree, knots, slope):
    basis = Clamped(degree, tuple(sorted(knots)))
    spline = interpolate.BSpline(np.pad(basis.knots, degree, "edge"), np.eye(basis.size), degree)
    assert_allclose(basis.matrix(X, slope), spline(X, nu=int(slope)), rtol=1e-8, atol=1e-7)


def test_pieces_are_closed_on_the_left_and_measured_from_their_origins():
    term = Term(0, (0,), Pieces(1, (1.0, 2.0)), [[10, 1, 20, 2, 30, 3]])
    assert term(np.array([0, 1, 1.5, 2, 3]))[:, 0].tolist() == [9, 20, 21, 30, 33]
    assert Pieces(2, origin=1.0).matrix(np.array([3.0])).tolist() == [[1, 2, 4]]


def test_chebyshev_and_radial_values():
    assert_allclose(Chebyshev(6).matrix(X), special.eval_chebyt(np.arange(7), X[:, None]), atol=1e-9)
    assert_allclose(Radial((0.0, 1.0), 2.0).matrix(np.array([1.0])), [[np.exp(-0.25), 1]])


SMOOTH = [
    BSpline(3, tuple(np.linspace(-1, 2, 9))),
    Pieces(0),
    Chebyshev(0),
    Chebyshev(5),
    Radial((0.0, 1.0), 0.7),
]


@pytest.mark.parametrize("basis", SMOOTH + [Function(name, 0.5, 0.3) for name in FUNCTIONS], ids=repr)
def test_slopes_match_finite_differences(basis):
    x, step = np.linspace(0.01, 0.99, 9), 1e-6
    differences = (basis.matrix(x + step) - basis.matrix(x - step)) / (2 * step)
    assert_allclose(basis.matrix(x, slope=True), differences, rtol=1e-6, atol=1e-7)


def test_sigmoid_keeps_its_precision_in_the_tails():
    x = np.array([-700.0, -40, 0, 40, 1e300])
    assert_allclose(Function("sigmoid").matrix(x)[:, 0], special.expit(x), rtol=1e-14)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (BSpline, (1, (0.0, 2.0, 1.0))),
        (BSpline, (3, (0.0, 1.0))),
        (Clamped, (1, (0.0, 0.0, 1.0))),
        (Clamped.uniform, (1, 0, 1, 10**12)),
        (Pieces, (1, (np.nan,))),
        (Chebyshev, (33,)),
        (Function, ("gamma",)),
        (Radial, ((0.0,), 0.0)),
    ],
)
def test_malformed_bases(kind, arguments):
    with pytest.raises(InputError):
        kind(*arguments)
