"""Clauses about an audit that the terminal and the reports share. Each is true as printed."""

import math
from collections.abc import Mapping

from polyverify import digits
from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.subject import decimals


def shortfall(kappa: float, side: int, peak: float) -> str:
    """What the gate fails to do, if side·G is at most `peak`. Its value is rounded away from ½."""
    argument = Interval.exact(decimals([kappa])[0]) * Interval([side * peak])
    value = taylor("sigmoid", argument, 0)[0]
    end = float((value.hi if side > 0 else value.lo)[0])
    count = digits.resolving(end, max(0.1 * abs(end - 0.5), 1e-12), 4)
    if side > 0:
        return f"never opens past {digits.above(end, count)} in the box"
    return f"never shuts below {digits.below(end, count)} in the box"


def blur_text(blur: Mapping[str, float]) -> str:
    """How far the blur extends from the boundary along each variable on which the gate depends."""
    if math.inf in blur.values():
        return "no bound was proved"
    names_at: dict[str, list[str]] = {}
    for name, distance in blur.items():
        if distance:
            names_at.setdefault(digits.above(distance, 4), []).append(name)
    parts = [f"{distance} along {', '.join(names)}" for distance, names in names_at.items()]
    return "at most " + " and ".join(parts) if parts else "none in the box"
