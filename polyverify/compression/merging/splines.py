"""An edge or a SciPy spline as a model with one input and one edge."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from polyverify.compression.merging.rational import spline_piece
from polyverify.errors import InputError
from polyverify.model import BSpline, Clamped, Edge, Model, Origin, Pieces, Sum, Term
from polyverify.model.bases import MAX_DEGREE
from polyverify.model.boxes import MAX_COORDINATE

_ROUNDED = "the B-spline's polynomial pieces were rounded to 106 bits"


def require_degree(degree: Any) -> int:
    if not isinstance(degree, Integral) or not 0 <= int(degree) <= MAX_DEGREE:
        raise InputError(f"The degree is {degree}; give a whole number from 0 to the limit of {MAX_DEGREE}.")
    return int(degree)


def require_interval(lo: Any, hi: Any) -> None:
    if not (isinstance(lo, Real) and isinstance(hi, Real)) or not (
        -MAX_COORDINATE <= float(lo) <= float(hi) <= MAX_COORDINATE
    ):
        raise InputError(f"The interval runs from {lo} to {hi}; give finite ends, the lower one first.")


def edge_model(edge: Edge, origin: Origin | None = None) -> Model:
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
    if (spline.extrapolate == "periodic" or not spline.extrapolate) and not first <= lo <= hi <= last:
        raise InputError(f"The spline's pieces cover only [{first}, {last}]; give an interval inside that.")
    terms, assumptions = (_power_terms(spline), ()) if piecewise else _bspline_terms(spline, lo, hi)
    return edge_model(Edge(tuple(terms)), Origin("scipy", (), assumptions))


def _pieces_term(knots: list[float], rows: Any) -> Term:
    """Row 0 holds left of knots[0], about that knot; each other row holds from its knot on."""
    powers = np.array(rows, dtype=float)
    return Term(0, (0,), Pieces(powers.shape[1] - 1, tuple(knots)), powers.reshape(1, -1))


def _power_terms(spline: Any) -> list[Term]:
    # SciPy skips empty intervals, except that it extrapolates with the first and the last.
    used = np.flatnonzero(np.append(np.diff(spline.x)[:-1] > 0, True))
    powers = spline.c.reshape(spline.c.shape[:2])[::-1].T
    return [_pieces_term(spline.x[used].tolist(), powers[[0, *used]])]


def _bspline_terms(spline: Any, lo: float, hi: float) -> tuple[list[Term], tuple[str, ...]]:
    knots, degree = spline.t.tolist(), int(spline.k)
    size = len(knots) - degree - 1
    weights, inner = spline.c.ravel()[:size], knots[degree : size + 1]
    if knots[0] == inner[0] and knots[-1] == inner[-1] and len(set(inner)) == len(inner):
        return [Term(0, (0,), Clamped(degree, tuple(inner)), weights[None])], ()
    if degree and len(set(knots)) == len(knots) and inner[0] <= lo <= hi <= inner[-1]:
        return [Term(0, (0,), BSpline(degree, tuple(knots)), weights[None])], ()
    # No basis of the model file has these knots, so each coefficient becomes the sum of two floats.
    spans = [span for span in range(degree, size) if knots[span] < knots[span + 1]]
    exact = [spline_piece(knots, span, weights[span - degree : span + 1].tolist()) for span in spans]
    exact = [exact[0], *exact]
    rest = [[value - type(value)(float(value)) for value in row] for row in exact]
    terms = [_pieces_term([knots[span] for span in spans], rows) for rows in (exact, rest)]
    return terms, (_ROUNDED,)
