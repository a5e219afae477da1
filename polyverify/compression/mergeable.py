"""`mergeable`: whether one polynomial stays within eps of a run of pieces."""

from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.claims.edge_fit import surely_inside
from polyverify.checker.claims.mergeable import FILE, SingleEdge, verdict
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import MergeableClaim
from polyverify.compression.merging.splines import require_interval, spline_model
from polyverify.errors import InputError
from polyverify.fitting.minimax import Fitter, Problems, exchange, linear_programme, power_series
from polyverify.fitting.piecewise import PieceGrid, require_degree
from polyverify.model import Edge
from polyverify.model.decimals import exact_value, is_storable, stored
from polyverify.model.rational import refusing_overflow
from polyverify.results import Bundle, Result, typed_claim
from polyverify.statements.tolerances import Amount

_FITTERS: dict[str, Fitter] = {"exchange": exchange, "lp": linear_programme}
_GAP = 1e-4  # between the bounds, relative; less where the verdict hangs on it
_FINEST_WORK = 1 << 21  # tuned: cells times (degree + 1)²


class Mergeability(Result):
    """No polynomial of the degree has an error below `lower`, and `polynomial` has one of at most `upper`."""

    _claim = typed_claim(MergeableClaim)

    @property
    def lower(self) -> float:
        """Every polynomial of the degree is off by at least this somewhere in the interval."""
        return self._claim["lower"]

    @property
    def upper(self) -> float:
        """`polynomial` is off by at most this in the whole interval."""
        return self._claim["upper"]

    @property
    def polynomial(self) -> Polynomial:
        """In powers of x minus a point of the interval; `.convert()` gives rounded powers of x."""
        origin = self._claim["origin"]
        radius = 2.0 ** np.frexp(origin)[1]
        return Polynomial(self._claim["coefficients"], [origin - radius, origin + radius], [-radius, radius])

    @property
    def points(self) -> Floats:
        """The alternation points that show `lower`."""
        return np.array(self.bundle.certificate["proof"]["points"])


def _undefined(lo: float, hi: float) -> InputError:
    """The error for an edge that has no finite values on the whole interval."""
    return InputError(
        f"The edge has a pole, is undefined or overflows in [{lo}, {hi}]; give an interval that keeps clear of it."
    )


def _minimax(
    edge: Edge, grid: PieceGrid, origin: float, degree: int, fitter: Fitter
) -> tuple[Floats, Floats]:
    """Powers of x - origin and alternation points, from samples that close in on those points."""
    x, (lo, hi) = grid.x, grid.borders[[0, -1]]
    centre, radius = 0.5 * lo + 0.5 * hi, 0.5 * hi - 0.5 * lo or 1.0
    for _ in range(4):
        if not np.isfinite(y := edge(x)).all():
            raise _undefined(lo, hi)
        u = np.clip((x - centre) / radius, -1, 1)
        fit = fitter(Problems(u[None], y[None], np.array([len(x)])), degree, None)
        points, around = x[fit.reference[0]], np.clip(fit.reference[0] + [[-1], [1]], 0, len(x) - 1)
        x = np.union1d(x, np.clip(np.linspace(x[around[0]], x[around[1]], 34), lo, hi))
    return power_series(fit.series, np.array([(origin - centre) / radius]), np.array([1 / radius]))[0], points


def _lower_bound(edge: SingleEdge, points: Floats) -> float:
    """The error that no polynomial can stay below at these alternation points."""
    if (np.diff(points) <= 0).any():  # the interval holds too few floats
        return 0.0
    least = edge.least_error(points)
    return least * (1 - 1e-12) if least > 0 else 0.0


def mergeable(
    spline: Any, lo: float, hi: float, degree: int, eps: float, *, solver: str = "exchange"
) -> Mergeability:
    """Prove or refute that one polynomial is within `eps` of a spline on an interval.

    Parameters
    ----------
    spline : Edge, scipy.interpolate.BSpline or scipy.interpolate.PPoly
        The function to fit.
    lo, hi : float
        The ends of the interval, which is closed.
    degree : int
        The degree of the polynomial.
    eps : float
        The error that is allowed.
    solver : {"exchange", "lp"}
        The Remez exchange, or a linear programme, which needs cvxpy.

    Returns
    -------
    Mergeability
        The verdict, the best `polynomial` found, and proved bounds on the least error.

    Examples
    --------
    >>> from scipy.interpolate import make_interp_spline
    >>> from polyverify import mergeable
    >>> corner = make_interp_spline([-1, 0, 1], [1, 0, 1], k=1)
    >>> result = mergeable(corner, -1, 1, degree=2, eps=0.1)
    >>> result.verdict, round(result.lower, 3), round(result.upper, 3)
    ('refuted', 0.125, 0.125)
    """
    require_interval(lo, hi)
    degree = require_degree(degree)
    tolerance = Amount.read(eps, "eps")
    eps = tolerance.number
    remarks = tolerance.remarks("eps")
    ends = exact_value(lo), exact_value(hi)
    lo, hi = stored(ends[0], -np.inf), stored(ends[1], np.inf)
    if not all(map(is_storable, ends)):
        remarks.append("The interval has more digits than a certificate stores, so it was rounded outwards.")
    if tolerance.percentage:
        raise InputError("A share of the span is no eps for one edge; give an absolute eps.")
    if solver not in _FITTERS:
        raise InputError(f"The solver {solver!r} is unknown; use one of {', '.join(_FITTERS)}.")
    model = spline_model(spline, lo, hi)
    exact = SingleEdge(Network(model.content))
    borders = np.array([lo, *exact.edges.knots(lo, hi).get(0, ()), hi])
    # With a bit to spare, the origin survives NumPy's mapping of domains exactly, unless its square underflows.
    mantissa, exponent = np.frexp(0.5 * lo + 0.5 * hi)
    origin = float(np.ldexp(np.round(mantissa * 2**48), exponent - 48)) if exponent > -480 else 0.0
    with refusing_overflow():
        grid = PieceGrid.over(borders, degree, 256 if solver == "lp" else 2048)
        powers, points = _minimax(model.sums()[0][0].edge(0, 0), grid, origin, degree, _FITTERS[solver])
        if not np.isfinite(powers).all():
            raise InputError(f"Powers of degree {degree} overflow on so short an interval; lower the degree.")
        inner = surely_inside(Interval(lo, hi))
        points = np.clip(points, inner.lo, inner.hi)
        lower = _lower_bound(exact, points)
        upper, resolution = np.inf, 0
        for finer in (1 << 8, 1 << 10, 1 << 12, 1 << 14, MAX_RESOLUTION):
            bound = exact.error_of(origin, powers, (lo, hi), finer) * (1 + 1e-12)
            stalled = bound > upper - 0.1 * (upper - lower)  # what is left is rounding
            if bound < upper:
                upper, resolution = bound, finer
            settled = upper <= lower * (1 + _GAP) and not lower <= eps < upper
            if settled or stalled or 4 * finer * (degree + 1) ** 2 > _FINEST_WORK:
                break
    if not resolution:
        raise _undefined(lo, hi)
    claim: MergeableClaim = {
        "verdict": verdict(lower, upper, eps),
        "interval": [lo, hi],
        "degree": degree,
        "eps": eps,
        "lower": lower,
        "upper": upper,
        "origin": origin,
        "coefficients": powers.tolist(),
    }
    proof = {"resolution": resolution, "points": points.tolist() if lower else []}
    notes = {"remarks": remarks} if remarks else {}
    return Mergeability(Bundle.seal("mergeable", claim, proof, {FILE: model}, notes))
