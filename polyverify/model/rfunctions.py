"""The R-conjunction in floating point, with the right sign at any scale. f ∨ g is -(-f ∧ -g)."""

import numpy as np

from polyverify.arrays import Floats


def _scaled(f: Floats, g: Floats, alpha: float) -> tuple[Floats, Floats, Floats, Floats]:
    """Scale two operands to size 1, so that their squares neither overflow nor underflow.

    It gives (s, u, v, root): s = max(|f|, |g|), (u, v) = (f, g) / s, and root = sqrt(u² + v² - 2αuv).
    """
    size = np.maximum(np.abs(f), np.abs(g))
    u, v = (np.divide(w, size, out=np.zeros_like(size), where=size != 0) for w in (f, g))
    # A sum of squares, so rounding cannot make it negative.
    return size, u, v, np.sqrt((u - alpha * v) ** 2 + (1 - alpha) * (1 + alpha) * v**2)


def conjunction(f: Floats, g: Floats, alpha: float) -> Floats:
    """The R-conjunction (f + g - sqrt(f² + g² - 2αfg)) / (1 + α), which has the sign of min(f, g)."""
    size, u, v, root = _scaled(f, g, alpha)
    # Where u + v > 0 the printed form cancels; there it equals 2 min(f, g) / (u + v + root).
    cancels = u + v > 0
    factor = np.where(cancels, 2 / np.where(cancels, u + v + root, 1), (u + v - root) / (1 + alpha))
    least = np.minimum(f, g)
    value = np.where(cancels, least, size) * factor
    return np.where(value == 0, least, value)  # half of the least subnormal rounds to 0


def conjunction_slopes(f: Floats, g: Floats, alpha: float) -> tuple[Floats, Floats]:
    """The conjunction's partial derivatives by f and g. Where there are none, their limits along f = g > 0."""
    _, u, v, root = _scaled(f, g, alpha)
    diagonal = np.full_like(root, np.sqrt((1 - alpha) / 2))
    by_f = np.divide(u - alpha * v, root, out=diagonal.copy(), where=root != 0)
    by_g = np.divide(v - alpha * u, root, out=diagonal, where=root != 0)
    return (1 - by_f) / (1 + alpha), (1 - by_g) / (1 + alpha)
