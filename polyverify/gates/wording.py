"""Clauses about an audit that the terminal and the reports share. Each is true as printed."""

from collections.abc import Sequence
from fractions import Fraction

from polyverify import digits
from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval


def shortfall(kappa: float, side: int, peak: float) -> str:
    """What the gate fails to do, if side·G is at most `peak`. Its value is rounded away from ½."""
    argument = Interval.exact(Fraction(repr(kappa))) * Interval([side * peak])
    value = taylor("sigmoid", argument, 0)[0]
    end = float((value.hi if side > 0 else value.lo)[0])
    count = digits.resolving(end, max(0.1 * abs(end - 0.5), 1e-12), 4)
    if side > 0:
        return f"never opens past {digits.above(end, count)} in the box"
    return f"never shuts below {digits.below(end, count)} in the box"


def blur_text(blur: Sequence[float | None], names: Sequence[str]) -> str:
    """How far a claim's `blur` extends from the boundary along each variable on which the gate depends."""
    if None in blur:
        return "no bound was proved"
    names_at: dict[str, list[str]] = {}
    for name, distance in zip(names, blur, strict=True):
        if distance:
            names_at.setdefault(digits.above(distance, 4), []).append(name)
    parts = [f"{distance} along {', '.join(names)}" for distance, names in names_at.items()]
    return "at most " + " and ".join(parts) if parts else "none in the box"
