"""Enclosures of the R-conjunction (proofs/rfunctions.md). The disjunction is -(-f ∧ -g)."""

from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Interval


def _root(f: Interval, g: Interval, alpha: Fraction) -> Interval:
    """√(f² + g² - 2αfg), written as a sum of squares so that its enclosure is never negative."""
    squares = (f - Interval.exact(alpha) * g) ** 2 + Interval.exact(1 - alpha**2) * g**2
    return squares.sqrt()


def conjunction(f: Interval, g: Interval, alpha: Fraction) -> Interval:
    """It increases in f and in g, so the lower ends give the minimum and the upper ends the maximum."""
    if alpha == 1:
        return f.minimum(g)
    ends = np.broadcast_arrays(f.lo, f.hi, g.lo, g.hi)
    x, y = np.stack(ends[:2]), np.stack(ends[2:])
    size, least = np.maximum(np.abs(x), np.abs(y)), np.minimum(x, y)
    u, v = Interval(x) / size, Interval(y) / size
    root = _root(u, v, alpha)
    stable = least * (2 / (u + v + root))  # equal to the printed form where x + y > 0
    printed = size * ((u + v - root) / Interval.exact(1 + alpha))
    values = stable.where(x + y > 0, printed).where(least != 0, 0.0)
    return Interval(values.lo[0], values.hi[1]).only(f.defined & g.defined)


def _lean(f: Interval, g: Interval, alpha: Fraction) -> Interval:
    """(f - αg) / root, which is w / sqrt(w² + (1 - α²)g²) for w = f - αg, and so rises with w."""
    w, rest = f - Interval.exact(alpha) * g, Interval.exact(1 - alpha**2).sqrt() * abs(g)
    lo, hi, least, most = np.broadcast_arrays(w.lo, w.hi, rest.lo, rest.hi)
    ends = np.stack([lo, hi])
    beside = np.stack([np.where(lo > 0, most, least), np.where(hi > 0, least, most)])
    leans = (np.sign(ends) / (1 + (Interval(beside) / ends) ** 2).sqrt()).or_entire()
    if (flat := np.abs(ends) < 2.0**-400 * beside).any():  # there the quotient overflows; |lean| <= |w| / b
        leans = (Interval(ends) / beside).hull(Interval(0.0)).or_entire().where(flat, leans)
    return Interval(np.maximum(leans.lo[0], -1), np.minimum(leans.hi[1], 1))


def conjunction_slopes(f: Interval, g: Interval, alpha: Fraction) -> tuple[Interval, Interval]:
    """Enclose both partial derivatives, (1 - (f - αg) / root) / (1 + α) and its mirror image."""
    factor = Interval.exact(1 / (1 + alpha))
    return (1 - _lean(f, g, alpha)) * factor, (1 - _lean(g, f, alpha)) * factor
