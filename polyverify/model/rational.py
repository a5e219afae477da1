"""The polynomial pieces of splines in exact rational arithmetic."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from polyverify.errors import InputError
from polyverify.model.bases import BSpline, Clamped, Pieces, Piecewise, cox_de_boor


@contextmanager
def refusing_overflow() -> Iterator[None]:
    """Report as bad input an exact number that fits no float. Floats overflow silently, for the caller to handle."""
    try:
        with np.errstate(all="ignore"):
            yield
    except OverflowError:
        raise InputError("An edge is so steep that its derivatives overflow; rescale its input.") from None


def _exact(values: Sequence[float]) -> NDArray[np.object_]:
    """The floats as FLINT's rationals, with which the recursion runs faster than with Python's."""
    return np.array([fmpq(*value.as_integer_ratio()) for value in values])


def spline_piece(
    knots: Sequence[float], span: int, weights: Sequence[float], drop_repeated: bool = False
) -> list[Fraction]:
    """One piece of a spline in ascending powers of x - knots[span], from the weights of the B-splines active there.

    `drop_repeated` zeroes a B-spline that divides by 0, as pykan does.
    """
    degree = len(weights) - 1
    nearby = _exact(knots[span - degree : span + degree + 2])
    powers = _exact(weights) @ cox_de_boor(nearby, np.array([degree]), degree, drop_repeated)[0]
    return [Fraction(int(power.p), int(power.q)) for power in powers]


def exact_piece(basis: Piecewise, weights: Sequence[float], piece: int) -> tuple[float, list[Fraction]]:
    """One piece of an edge with these weights: its origin, and its exact ascending powers of x - origin."""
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
