"""Printing bounds so that the printed number is still a bound."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal


def _rounded(value: float, digits: int, direction: str) -> str:
    if not math.isfinite(value):
        return str(value)
    number = Context(prec=digits, rounding=direction).normalize(Decimal(value + 0.0))
    return f"{number:f}" if -5 < number.adjusted() < 9 else f"{number:e}"


def above(value: float, digits: int = 5) -> str:
    return _rounded(value, digits, ROUND_CEILING)


def below(value: float, digits: int = 5) -> str:
    return _rounded(value, digits, ROUND_FLOOR)


def enclosure(ends: Sequence[float | None], digits: int = 6) -> str:
    """`None` stands for an unbounded end."""
    lo, hi = ends
    return f"[{'-inf' if lo is None else below(lo, digits)}, {'inf' if hi is None else above(hi, digits)}]"


def point_text(point: Sequence[float], most: int = 8) -> str:
    shown = ", ".join(f"{value:.9g}" for value in point[:most])
    return f"({shown}{', …' if len(point) > most else ''})"
