"""The share of a cell on which a function that lies between two planes is positive (proofs/volume.md)."""

import math
from itertools import product

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints

WHOLE = 1 << 30  # shares are whole numbers, so that their sums are exact


def _below(level: Floats, slants: Floats) -> Ints:
    """A lower bound on the share of [-1, 1]^n on which the sum of slants[i] * t[i] is below `level`."""
    size = len(slants)
    total, scale = Interval(0.0), Interval(float(math.factorial(size) * 2**size))
    for corner in product((1.0, -1.0), repeat=size):
        height = Interval(np.minimum(level, size))
        for side, slant in zip(corner, slants, strict=True):
            height = height + side * slant
        power = Interval(np.maximum(height.lo, 0), np.maximum(height.hi, 0)) ** size
        total = total + power if math.prod(corner) > 0 else total - power
    for slant in slants:
        scale = scale * slant
    return np.asarray(np.floor(np.clip(np.nan_to_num((total / scale).lo), 0, 1) * WHOLE), dtype=np.int64)


def signed_shares(middle: Interval, slopes: Interval, cells: Interval, axes: int = 4) -> tuple[Ints, Ints]:
    """Lower bounds, in units of 1/WHOLE, on where a function is above 0 and where it is below 0.

    At each point x of a cell, the function lies in middle + Σ slopes·(x - the cell's centre). The steepest `axes`
    are integrated exactly, and the others count as error.
    """
    rises = slopes * ((Interval(cells.hi) - cells.lo) * 0.5)
    size = rises.magnitude.max(axis=0)
    rises, middle = rises / size, middle / size
    guess = np.nan_to_num(0.5 * rises.lo + 0.5 * rises.hi)
    order = np.argsort(-np.abs(guess), axis=0)[:axes]
    kept = np.take_along_axis(guess, order, axis=0)
    least = 2.0**-10 if len(kept) <= 4 else 2.0**-6  # tuned: smaller slants make the alternating sum cancel
    slants, plane = np.maximum(np.abs(kept), least), np.zeros_like(guess)
    np.put_along_axis(plane, order, np.copysign(slants, kept), axis=0)
    error = abs(rises - plane).sum().hi
    level = middle + Interval(-error, error)
    return _below(level.lo, slants), _below(-level.hi, slants)


def relative_sizes(cells: Interval, box: Interval) -> Interval:
    """The volume of each cell as a share of the box, which has the shape (sides, 1)."""
    sides = (Interval(cells.hi) - cells.lo) / (Interval(box.hi) - box.lo)
    return math.prod((sides[axis] for axis in range(1, len(cells.lo))), start=sides[0])
