"""The polynomial pieces of splines in exact rational arithmetic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction

import numpy as np

from polyverify.errors import InputError
from polyverify.model.bases import BSpline, Clamped, Pieces, Piecewise


@contextmanager
def refusing_overflow() -> Iterator[None]:
    """Floats overflow to infinity, which the caller handles. An exact number that fits no float raises."""
    try:
        with np.errstate(all="ignore"):
            yield
    except OverflowError:
        raise InputError("An edge is so steep that its derivatives overflow; rescale its input.") from None


def spline_piece(
    knots: Sequence[float], span: int, weights: Sequence[float], drop_repeated: bool = False
) -> list[Fraction]:
    """Ascending powers of x - knots[span], for the weights of the B-splines that are active on that span.

    De Boor's recursion on polynomials. `drop_repeated` zeroes a B-spline that divides by 0, as pykan does.
    """
    degree = len(weights) - 1
    t = {i: Fraction(knots[i]) - Fraction(knots[span]) for i in range(span - degree, span + degree + 2)}
    rows = {span - degree + j: [Fraction(weight)] for j, weight in enumerate(weights)}
    for level in range(degree, 0, -1):
        for i in rows:
            if drop_repeated and (t[i + level] == t[i] or t[i + level + 1] == t[i + 1]):
                rows[i] = [Fraction(0)] * len(rows[i])
        lower = {}
        for i in range(span - level + 1, span + 1):
            # ((x - t[i]) * rows[i] + (t[i + level] - x) * rows[i - 1]) / (t[i + level] - t[i])
            pairs = list(zip(rows[i], rows[i - 1], strict=True))
            width = t[i + level] - t[i]
            constant = [*(t[i + level] * left - t[i] * right for right, left in pairs), Fraction(0)]
            linear = [Fraction(0), *(right - left for right, left in pairs)]
            lower[i] = [(c + s) / width for c, s in zip(constant, linear, strict=True)]
        rows = lower
    return rows[span]


def exact_piece(basis: Piecewise, weights: Sequence[float], piece: int) -> tuple[float, list[Fraction]]:
    """A piece's origin, and its ascending powers of x - origin."""
    order = basis.degree + 1
    if isinstance(basis, Pieces):
        active = weights[piece * order : (piece + 1) * order]
        return float(basis.local.origins[piece]), list(map(Fraction, active))
    assert isinstance(basis, BSpline | Clamped)
    knots = basis.knots[:1] * order + basis.knots + basis.knots[-1:] * order
    if isinstance(basis, Clamped):
        return basis.knots[piece], spline_piece(knots, piece + order, weights[piece : piece + order])
    if not 0 < piece < len(basis.knots):
        return 0.0, [Fraction(0)]
    active = [weights[i] if 0 <= i < basis.size else 0.0 for i in range(piece - order, piece)]
    return basis.knots[piece - 1], spline_piece(knots, piece + basis.degree, active, drop_repeated=True)
