"""Splines that code stores as the model does: one coefficient for each B-spline."""

from fractions import Fraction

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.claims.export.splines import SplineTable
from polyverify.checker.network.bases import BSpline, Clamped
from polyverify.checker.network.edges import Term
from polyverify.fitting.least_squares import least_squares
from polyverify.model import bases as model_bases

_LEAST_GAP = 16  # tuned: between two knots, in roundings of the largest
_EVEN_ROUNDINGS = 6  # knots that are this near to even ones are computed, and not stored
_EXTREME = 2.0**40  # knots stay below it and gaps above its inverse, lest de Boor's quotients overflow


def copied_spline(
    term: Term, source: int, domain: SourceRange, tolerances: Floats | None, precision: Precision
) -> SplineTable | None:
    """A term's splines, on knots in the units of the step `source`. None if the type cannot hold them so."""
    basis = term.basis
    if not isinstance(basis, BSpline | Clamped) or not basis.degree or not term.a:
        return None
    order = np.argsort(term.targets)
    direction = 1 if term.a > 0 else -1
    knots = np.array([float((Fraction(knot) - term.b) / term.a) for knot in basis.knots[::direction]])
    weights = term.coefficients * (term.factors.prod(axis=0) / term.divisors)[:, None]
    coefficients = weights[order].T[::direction]
    clamped = isinstance(basis, Clamped)
    least_gap = max(_LEAST_GAP * precision.unit * np.abs(knots).max(), 1 / _EXTREME)
    is_wide = np.diff(precision.nearest(knots)) > least_gap
    if clamped and is_wide.any() and tolerances is not None:
        # An end piece that the type cannot resolve goes, with its coefficient, if the edges are level across it.
        is_level = (np.abs(np.diff(coefficients, axis=0)) <= tolerances[term.targets[order]]).all(axis=1)
        before, after = (int(is_level[end] and not is_wide[end]) for end in (0, -1))
        kept = slice(before, -after or None)
        knots, coefficients, is_wide = knots[kept], coefficients[kept], is_wide[kept]
    if not is_wide.all():
        return None
    wider = _covering_knots(knots, domain, precision) if clamped else knots
    if not np.abs(wider).max() < _EXTREME:
        return None
    if not np.array_equal(wider, knots):
        coefficients = _on_wider_knots(basis.degree, knots, coefficients, wider)
    if not (np.abs(coefficients) < 2.0**60).all():
        return None
    stored, spacing = _stored_knots(wider, precision)
    coefficients = precision.nearest(coefficients)
    return SplineTable(source, term.targets[order], basis.degree, clamped, stored, spacing, coefficients)


def _stored_knots(knots: Floats, precision: Precision) -> tuple[Floats, float]:
    """The knots in the type, and their spacing if code can compute them from it, or else 0."""
    rounded = precision.nearest(knots)
    spacing = float(precision.nearest((rounded[-1] - rounded[0]) / (len(knots) - 1)))
    even = precision.evenly_spaced(rounded[0], spacing, len(knots))
    is_even = np.abs(even - rounded).max() <= _EVEN_ROUNDINGS * precision.unit * np.abs(knots).max()
    return (even, spacing) if is_even else (rounded, 0.0)


def _covering_knots(knots: Floats, domain: SourceRange, precision: Precision) -> Floats:
    """Knots that end within about a gap of the domain's ends, since de Boor's recursion cancels far beyond them.

    Even knots go on evenly, if the new coefficients are fewer than the knots that would have to be stored.
    Otherwise the end knots move outwards.
    """
    gaps = np.diff(knots)
    overhangs = np.array([knots[0] - domain.lo, domain.hi - knots[-1]]) / gaps[[0, -1]]
    before, after = np.where(overhangs > 1, np.round(overhangs), 0)
    if not before + after:
        return knots
    if before + after < len(gaps) and _stored_knots(knots, precision)[1]:
        steps = np.arange(-before, len(knots) + after)
        return np.asarray(knots[0] + steps * gaps.mean())
    first, last = precision.nearest([domain.lo, domain.hi])
    return np.array([first if before else knots[0], *knots[1:-1], last if after else knots[-1]])


def _on_wider_knots(degree: int, knots: Floats, coefficients: Floats, wider: Floats) -> Floats:
    """The coefficients of the same clamped splines on wider knots, which include the inner ones."""
    x = (wider[:-1, None] + np.diff(wider)[:, None] * np.linspace(0, 1, degree + 2)).ravel()
    old, new = (model_bases.Clamped(degree, tuple(given.tolist())).matrix(x) for given in (knots, wider))
    refitted = least_squares(new, old @ coefficients, penalty=np.zeros(1)).T
    if wider[0] == knots[0]:
        refitted[0] = coefficients[0]  # the value at that end; code leaves it out if it is exactly 0
    return refitted
