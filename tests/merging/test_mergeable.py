import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import interpolate

import polyverify
from polyverify import InputError, mergeable
from polyverify.model import Edge, Function, Pieces, Term
from tests.forgery import forged
from tests.networks import exact_outputs, odd_network

X = np.linspace(0, 1, 8)
WAVE = interpolate.CubicSpline(X, np.sin(7 * X))
REPEATED = interpolate.BSpline([0, 0, 0, 0.3, 0.3, 0.6, 1, 1, 1], [0, 1, -1, 2, 0.5, 1], 2)
SPLINES = {
    "cubic": WAVE,
    "clamped": interpolate.make_interp_spline(X, np.sin(7 * X), k=5),
    "open": interpolate.BSpline(np.arange(-3, 9) / 5, np.cos(np.arange(8)), 3),
    "repeated knots": REPEATED,
    "empty intervals": interpolate.PPoly.from_spline(REPEATED),
    "padded coefficients": interpolate.BSpline(*interpolate.splrep(X, np.exp(X))),
    "one column": interpolate.PchipInterpolator(X, np.sin(7 * X)[:, None]),
    "steps": interpolate.BSpline([0, 0.4, 0.7, 1], [1.0, 3.0, 2.0], 0),
}


def edge(basis, *coefficients):
    return Edge((Term(0, (0,), basis, [coefficients]),))


def fifth_power(width, height):
    """It rises from 0 to `height`, and then stays there."""
    return interpolate.BSpline(width * np.repeat([0, 1, 2], 6), height * np.repeat([0, 1], [5, 7]), 5)


@pytest.mark.parametrize("ends", [(0, 1), (-0.2, 1.3)])
@pytest.mark.parametrize("name", SPLINES)
def test_scipy_splines_are_read_as_scipy_evaluates_them(name, ends):
    fit, x = mergeable(SPLINES[name], *ends, 3, 10), np.linspace(*ends, 4001)
    values = SPLINES[name](x).ravel()
    np.testing.assert_allclose(fit.bundle.model("edge.json")(x[:, None])[:, 0], values, atol=1e-10)
    assert 0.99 * fit.lower <= np.abs(fit.polynomial(x) - values).max() <= fit.upper <= 1.001 * fit.lower


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(0, 5))
def test_the_upper_bound_holds_exactly(seed, degree):
    layer = odd_network(seed).sums()[0][0]
    fit = mergeable(layer.edge(*next(layer.pairs())), -1, 1, degree, 1)
    claim, model = fit.bundle.claim, fit.bundle.model("edge.json")
    for x in [*fit.points, *np.linspace(-1, 1, 9)]:
        value = sum(
            Fraction(c) * (Fraction(x) - Fraction(claim["origin"])) ** k
            for k, c in enumerate(claim["coefficients"])
        )
        assert abs(value - exact_outputs(model, [x])[0]) <= fit.upper
    assert fit.lower <= fit.upper <= 1.01 * fit.lower + 1e-9


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
@pytest.mark.parametrize("degree", [0, 1, 4, 11])
def test_chebyshevs_error_is_enclosed(degree, scale):
    fit = mergeable(edge(Pieces(degree + 1), *[0.0] * (degree + 1), scale), -1, 1, degree, 1)
    assert fit.lower <= scale / 2**degree <= fit.upper <= 1.001 * fit.lower


def test_both_solvers_give_the_same_bounds():
    fast, slow = (mergeable(WAVE, 0, 1, 4, 1, solver=solver) for solver in ("exchange", "lp"))
    assert (slow.lower, slow.upper) == pytest.approx((fast.lower, fast.upper), rel=1e-4)


def test_verdicts_follow_the_bounds():
    parabola = edge(Pieces(2), 0.0, 0.0, 1.0)
    verdicts = [mergeable(parabola, -1, 1, 1, eps).verdict for eps in (0.499999, 0.5, 0.500001)]
    assert verdicts == ["refuted", "undecided", "proved"]


def test_a_jump_at_the_right_end_counts():
    step = edge(Pieces(0, (1.0,)), 0.0, 2.0)
    assert mergeable(step, 0, 1, 2, 0.5).verdict == "refuted"
    assert mergeable(step, 0, math.nextafter(1, 0), 2, 1e-9).verdict == "proved"


@pytest.mark.parametrize(
    "sawtooth",
    [
        interpolate.PPoly([[1.0], [0.0]], [0, 1], extrapolate="periodic"),
        interpolate.PPoly([[0.0, 1.0, 0.0], [7.0, 0.0, 1.0]], [0, 0, 1, 1], extrapolate="periodic"),
        interpolate.BSpline([0, 0, 1, 1], [0.0, 1.0], 1, extrapolate="periodic"),
        interpolate.BSpline([-1, 0, 1, 2], [0.0, 1.0], 1, extrapolate="periodic"),
        interpolate.BSpline([0, 0, 1, 1, 1], [0.0, 1.0, 5.0], 1, extrapolate="periodic"),
    ],
)
def test_a_periodic_spline_starts_again_at_its_last_knot(sawtooth):
    fit, x = mergeable(sawtooth, 0, 1, 1, 0.1), np.linspace(0, 1, 5)
    assert fit.verdict == "refuted"
    assert fit.bundle.model("edge.json")(x[:, None])[:, 0] == pytest.approx(sawtooth(x))
    assert mergeable(sawtooth, 0, math.nextafter(1, 0), 1, 1e-9).verdict == "proved"


def test_the_polynomial_of_a_tiny_interval_is_the_certified_one():
    line = interpolate.PPoly([[1e30], [0.0]], [1e-170, 2e-170])
    fit, x = mergeable(line, 1e-170, 2e-170, 1, 1), Fraction(1e-170)
    constant, slope = map(Fraction, fit.bundle.claim["coefficients"])
    certified = constant + slope * (x - Fraction(fit.bundle.claim["origin"]))
    assert abs(fit.polynomial(1e-170) - certified) < 1e-150


@pytest.mark.parametrize("ends", [(0.3, 0.3), (0.3, math.nextafter(0.3, 1)), (0.0, 1 / 7)])
def test_one_piece_or_one_point_has_no_error(ends):
    fit = mergeable(WAVE, *ends, 3, 1e-9)
    assert fit.verdict == "proved"
    assert fit.polynomial(ends[0]) == pytest.approx(WAVE(ends[0]), abs=1e-9)


def test_an_interval_far_from_zero_keeps_its_accuracy():
    far = interpolate.CubicSpline(1e8 + 0.1 + X, np.sin(7 * X))
    fit, x = mergeable(far, far.x[0], far.x[-1], 5, 1), np.linspace(far.x[0], far.x[-1], 999)
    assert np.abs(fit.polynomial(x) - far(x)).max() <= fit.upper <= 1.001 * fit.lower


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((WAVE, 1, 0, 3, 0.1), "lower one first"),
        ((WAVE, 0, math.nan, 3, 0.1), "finite"),
        ((WAVE, 0, 1, -1, 0.1), "degree"),
        ((WAVE, 0, 1, 2.5, 0.1), "whole number"),
        ((WAVE, 0, 1, 33, 0.1), "limit"),
        ((WAVE, 0, 1, 3, 0), "positive"),
        ((WAVE, 0, 1, 3, "1%"), "absolute"),
        ((np.sin, 0, 1, 3, 0.1), "BSpline or PPoly"),
        ((interpolate.CubicSpline(X, np.c_[X, X]), 0, 1, 3, 0.1), "several values"),
        ((interpolate.CubicSpline(X, X, extrapolate=False), 0, 2, 3, 0.1), "cover only"),
        ((interpolate.PPoly([[math.nan]], [0, 1]), 0, 1, 3, 0.1), "NaN"),
        ((interpolate.PPoly([[1.0]], [1, 0]), 0, 1, 3, 0.1), "decrease"),
        ((interpolate.BSpline([0, 0, 1, 1, 1], [0.0, 1.0, 5.0], 1), 0, 1, 1, 0.1), "end knot"),
        ((interpolate.BSpline([0, 0, 0, 1, 1], [3.0, 1.0, 5.0], 1), -1, 1, 1, 0.1), "end knot"),
        ((interpolate.PPoly([[1.0]], [1, 1], extrapolate="periodic"), 1, 1, 0, 0.1), "period"),
        ((fifth_power(1e50, 1e-100), 0, 1e50, 0, 1e-106), "underflow"),
        ((fifth_power(1e-70, 1.0), 0, 1e-70, 0, 0.1), "overflow"),
        ((edge(Function("1/x"), 1.0), -1, 1.1, 3, 0.1), "pole"),
        ((edge(Function("log"), 1.0), -1, 1, 3, 0.1), "undefined"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        mergeable(*arguments)


def test_the_bundle_rechecks_and_forgeries_do_not(tmp_path):
    fit = mergeable(WAVE, 0, 1, 3, 0.01)
    fit.save(tmp_path / "fit")
    assert polyverify.check(tmp_path / "fit").claim["verdict"] == "refuted"
    assert forged(fit.bundle).verdict == "accepted"

    def halve(content):
        rows = content["layers"][0]["terms"][0]["coefficients"]
        rows[0] = [0.5 * value for value in rows[0]]

    forgeries = [
        ({"upper": 0.999 * fit.upper}, "upper bound"),
        ({"lower": 1.001 * fit.lower}, "overstated"),
        ({"verdict": "proved"}, "verdict"),
        ({"interval": [0.0, 1.2]}, "upper bound"),
        ({"interval": [0.2, 0.8]}, "outside"),
        ({"degree": 4, "coefficients": [*fit.bundle.claim["coefficients"], 0.0]}, "array"),
        ({"upper": math.nan}, "finite"),
        ({"change": lambda c: c["proof"]["points"].reverse()}, "increase"),
        ({"files": {"edge.json": halve}}, "upper bound"),
        ({"files": {"edge.json": lambda content: content["layers"][0].update(bias=[1.0])}}, "single edge"),
    ]
    for change, reason in forgeries:
        assert reason in forged(fit.bundle, **change).reason
