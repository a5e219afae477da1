"""Numbers as text that is true as printed.

A bound is rounded to its safe side. A point, an end of a box or a tolerance is never rounded: it prints as the
shortest decimal that reads back as the same float, and the checker's claims hold for that decimal too.
"""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction

_MOST_DIGITS = 18  # these tell any two floats apart, whichever way they are rounded


def exact(value: float) -> str:
    """The shortest decimal that reads back as the same float."""
    return repr(float(value) + 0.0).removesuffix(".0")


def _rounded(value: float | Fraction, digits: int, direction: str) -> str:
    """The value to so many significant digits, rounded exactly in one of `decimal`'s directions."""
    if not isinstance(value, Fraction) and not math.isfinite(value):
        return str(value)
    ratio = value if isinstance(value, Fraction) else Fraction(float(value))
    context = Context(prec=digits, rounding=direction)
    number = context.normalize(context.divide(Decimal(ratio.numerator), Decimal(ratio.denominator)))
    return f"{number:f}" if -5 < number.adjusted() < max(9, digits) else f"{number:e}"


def above(value: float | Fraction, digits: int = 5) -> str:
    """A decimal of so many significant digits that is at least the value."""
    return _rounded(value, digits, ROUND_CEILING)


def below(value: float | Fraction, digits: int = 5) -> str:
    """A decimal of so many significant digits that is at most the value."""
    return _rounded(value, digits, ROUND_FLOOR)


def resolving(value: float, step: float, digits: int = 6) -> int:
    """The significant digits, `digits` or more, at which rounding moves the value by less than `step`."""
    if not (value and math.isfinite(value) and math.isfinite(step)):
        return digits
    needed = Decimal(value).adjusted() - Decimal(step).adjusted() + 1 if step else _MOST_DIGITS
    return max(digits, min(needed, _MOST_DIGITS))


def outward(ends: Sequence[float | None], digits: int = 6, step: float | None = None) -> tuple[str, str]:
    """Both ends of an interval, rounded outward. `None` stands for an unbounded end.

    Each end moves by less than `step`, so a narrow interval far from 0 stays narrow. By default that is a tenth
    of the width, or 1e-12 of the ends' size if the width is no more than rounding.
    """
    lo = -math.inf if ends[0] is None else float(ends[0])
    hi = math.inf if ends[1] is None else float(ends[1])
    if step is None:
        step = max(0.1 * (hi - lo), 1e-12 * max(abs(lo), abs(hi)))
    return below(lo, resolving(lo, step, digits)), above(hi, resolving(hi, step, digits))


def enclosure(ends: Sequence[float | None], digits: int = 6, step: float | None = None) -> str:
    """The interval of `outward`, in brackets."""
    return "[{}, {}]".format(*outward(ends, digits, step))


def at_most(bound: float, limit: float = math.inf) -> str:
    """An upper bound, with digits enough that one which meets the printed `limit` is seen to."""
    texts = (above(bound, digits) for digits in range(5, _MOST_DIGITS + 1))
    return next((text for text in texts if Decimal(text) <= Decimal(exact(limit))), above(bound))


def at_least(value: float, limit: float = math.inf) -> str:
    """A lower bound, with digits enough that one which exceeds the printed `limit` is seen to."""
    texts = (below(value, digits) for digits in range(5, _MOST_DIGITS + 1))
    return next((text for text in texts if Decimal(text) > Decimal(exact(limit))), below(value))


def percentage(share: float) -> str:
    """A share that the user gave, such as 0.001, as 0.1%."""
    return f"{Decimal(exact(share)).scaleb(2):f}%"


def point_text(point: Sequence[float], most: int | None = None) -> str:
    """A point in brackets, unrounded. Past `most` coordinates, the text counts the rest."""
    shown = ", ".join(map(exact, point[:most]))
    rest = len(point) - len(point[:most])
    return f"({shown}, and {rest:,} more with --json)" if rest else f"({shown})"
