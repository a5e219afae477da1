"""An edge or a SciPy spline as a model with one input and one edge."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from polyverify.errors import InputError
from polyverify.model import BSpline, Clamped, Edge, Model, Origin, Pieces, Sum, Term
from polyverify.model.boxes import MAX_COORDINATE
from polyverify.model.rational import refusing_overflow, spline_piece

_ROUNDED = "the B-spline's polynomial pieces were rounded to 106 bits"


def require_interval(lo: Any, hi: Any) -> None:
    """Refuse ends that are not finite numbers in order."""
    if not (isinstance(lo, Real) and isinstance(hi, Real)) or not (
        -MAX_COORDINATE <= float(lo) <= float(hi) <= MAX_COORDINATE
    ):
        raise InputError(f"The interval runs from {lo} to {hi}; give finite ends, the lower one first.")


def edge_model(edge: Edge, origin: Origin | None = None) -> Model:
    """The edge alone, from one input to one output."""
    terms = tuple(replace(term, source=0, targets=(0,)) for term in edge.terms)
    return Model(1, (Sum(1, terms),), (1,), origin=origin or Origin())


def spline_model(spline: Any, lo: float, hi: float) -> Model:
    """The same function as `spline` from lo to hi."""
    if isinstance(spline, Edge):
        return edge_model(spline)
    from scipy import interpolate

    if not isinstance(spline, interpolate.BSpline | interpolate.PPoly):
        raise InputError(
            f"Cannot take a {type(spline).__name__} as a spline; give an Edge, or a SciPy BSpline or PPoly."
        )
    piecewise = isinstance(spline, interpolate.PPoly)
    if np.iscomplexobj(spline.c) or spline.c.size != np.prod(spline.c.shape[: 1 + piecewise]):
        raise InputError("The spline has complex or several values; give one real component at a time.")
    if not np.isfinite(spline.c).all():
        raise InputError("The spline's coefficients hold NaN or infinity; fit it to finite data.")
    first, last = spline.x[[0, -1]] if piecewise else spline.t[[spline.k, -spline.k - 1]]
    if first > last:
        raise InputError("The spline's breakpoints decrease; build it with increasing ones.")
    if spline.extrapolate == "periodic" and first == last:
        raise InputError("The spline's period is 0, so it has no values; give breakpoints that differ.")
    if (spline.extrapolate == "periodic" or not spline.extrapolate) and not first <= lo <= hi <= last:
        raise InputError(f"The spline's pieces cover only [{first}, {last}]; give an interval inside that.")
    wraps = bool(spline.extrapolate == "periodic" and hi == last)  # there SciPy gives the value at `first`
    with refusing_overflow():
        terms, assumptions = (
            (_power_terms(spline, wraps), ()) if piecewise else _bspline_terms(spline, lo, hi, wraps)
        )
    return edge_model(Edge(tuple(terms)), Origin("scipy", (), assumptions))


def _pieces_term(knots: list[float], rows: Any) -> Term:
    """A term from rows of powers. Row 0 holds left of knots[0], about that knot; each other from its knot on."""
    powers = np.array(rows, dtype=float)
    return Term(0, (0,), Pieces(powers.shape[1] - 1, tuple(knots)), powers.reshape(1, -1))


def _power_terms(spline: Any, wraps: bool) -> list[Term]:
    """The terms for a PPoly. If it `wraps`, its last point has the value of its first."""
    # SciPy skips empty intervals, except that it extrapolates with the first and the last.
    filled, powers = np.diff(spline.x) > 0, spline.c.reshape(spline.c.shape[:2])[::-1].T
    if wraps:
        used = np.flatnonzero(filled)
        return [_pieces_term(spline.x[[*used, -1]].tolist(), powers[[0, *used, used[0]]])]
    used = np.flatnonzero(np.append(filled[:-1], True))
    return [_pieces_term(spline.x[used].tolist(), powers[[0, *used]])]


def _bspline_terms(spline: Any, lo: float, hi: float, wraps: bool) -> tuple[list[Term], tuple[str, ...]]:
    """For a BSpline: the terms, and what had to be assumed to write them."""
    knots, degree = spline.t.tolist(), int(spline.k)
    size = len(knots) - degree - 1
    weights, inner = spline.c.ravel()[:size], knots[degree : size + 1]
    # Beyond an end SciPy continues the outermost interval, even an empty one, which has no polynomial.
    if (lo < inner[0] == inner[1]) or (hi >= inner[-1] == inner[-2] and not wraps):
        raise InputError(
            f"The spline repeats an end knot too often, and has pieces only from {inner[0]} to below {inner[-1]}; "
            "give an interval inside that, or drop the extra knot."
        )
    if not wraps and knots[0] == inner[0] and knots[-1] == inner[-1] and len(set(inner)) == len(inner):
        return [Term(0, (0,), Clamped(degree, tuple(inner)), weights[None])], ()
    if not wraps and degree and len(set(knots)) == len(knots) and inner[0] <= lo <= hi <= inner[-1]:
        return [Term(0, (0,), BSpline(degree, tuple(knots)), weights[None])], ()
    # No basis of the model file has these knots, so each coefficient becomes the sum of two floats.
    spans = [span for span in range(degree, size) if knots[span] < knots[span + 1]]
    exact = [spline_piece(knots, span, weights[span - degree : span + 1].tolist()) for span in spans]
    starts = [knots[span] for span in spans] + [hi] * wraps
    exact = [exact[0], *exact] + [exact[0]] * wraps
    rest = _residues(exact)
    # A coefficient that underflows keeps fewer bits, which matters where its power is large.
    ends = [min(lo, starts[0]), *starts, max(hi, inner[-1])]
    if _largest(_residues(rest), ends) * 2**105 > _largest(exact, ends):
        raise InputError("The spline's polynomial coefficients underflow; rescale its knots or its values.")
    return [_pieces_term(starts, rows) for rows in (exact, rest)], (_ROUNDED,)


def _residues(rows: list[list[Fraction]]) -> list[list[Fraction]]:
    """What rounding to floats takes from each number."""
    return [[value - Fraction(float(value)) for value in row] for row in rows]


def _largest(rows: list[list[Fraction]], ends: list[float]) -> Fraction:
    """The largest size that a single power reaches on its piece."""
    widths = (Fraction(b) - Fraction(a) for a, b in pairwise(ends))
    return max(abs(c) * width**k for row, width in zip(rows, widths, strict=True) for k, c in enumerate(row))
