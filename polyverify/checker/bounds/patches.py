"""Quadratics with a proved error, on cells and on runs of cells (proofs/forms.md)."""

from dataclasses import dataclass

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints, inflate
from polyverify.checker.bounds.cells import covering_ball

_RUN = 8  # a window is up to this many blocks; a block of level k is 2**k cells
_NODES = np.array([-(0.75**0.5), 0.0, 0.75**0.5])  # interpolation there is near minimax; any fit is sound


def peak(c1: Floats, c2: Floats) -> Floats:
    """The maximum of c1*u + c2*T2(u) on [-1, 1], where T2(u) = 2u² - 1."""
    slope = np.abs(c1)
    u = np.fmin(0.25 * slope / np.abs(np.minimum(c2, 0)), 1)  # the vertex, or else the end
    return np.asarray(slope * u + c2 * (2 * u * u - 1))


@dataclass(frozen=True)
class Patches:
    """|f(x) - (c0 + c1*u + c2*T2(u))| <= error for x in [lo, hi], with u = (x - centre) / radius.

    `parts` stacks c0, c1, c2 and error, in shape (4, edges, ...); `lo` and `hi` have the trailing shape.
    """

    lo: Floats
    hi: Floats
    parts: Floats

    @staticmethod
    def from_powers(lo: Floats, hi: Floats, centres: Floats, radii: Floats) -> "Patches":
        """From four or more coefficients ± radii, in shape (powers, cells, edges), of x - centre."""
        radius = covering_ball(lo, hi)[1][:, None]
        b, spread = centres.copy(), radii.copy()
        for order in range(1, len(b)):
            b[order:] *= radius
            spread[order:] *= radius
        sizes = np.abs(b)
        # u² = (T2 + 1)/2 and u³ = (T3 + 3u)/4. The last term covers an underflow that `radius` then enlarged.
        error = spread.sum(0) + sizes[3] / 4 + sizes[4:].sum(0) + 2.0**-1000 * radius * radius * radius
        parts = b[0] + b[2] / 2, b[1] + 0.75 * b[3], b[2] / 2, inflate(error, sizes.sum(0))
        return Patches(lo, hi, np.ascontiguousarray(np.stack(parts).transpose(0, 2, 1)))

    def range(self) -> Interval:
        c0, c1, c2, error = self.parts
        error = inflate(error, np.abs(c0) + np.abs(c1) + np.abs(c2))
        return Interval(c0 - peak(c1, -c2) - error, c0 + peak(c1, c2) + error)

    def take(self, index: Ints) -> "Patches":
        return Patches(self.lo[index], self.hi[index], self.parts.take(index, axis=2))

    def joined(self, first: Ints, last: Ints, longest: int) -> "Patches":
        """One patch for each run of at most `longest` neighbours."""
        runs = self.take(np.minimum(first + np.arange(longest)[:, None], last))  # (longest, runs)
        lo, hi = runs.lo[0], runs.hi[-1]
        (centre, radius), (centres, radii) = covering_ball(lo, hi), covering_ball(runs.lo, runs.hi)
        shift, scale = (
            (centres - centre) / radius,
            radii / radius,
        )  # the run's u is shift + scale * a member's u

        member = np.maximum((shift - scale <= _NODES[:, None, None]).sum(axis=1) - 1, 0), np.arange(len(lo))
        u = np.clip((_NODES[:, None] - shift[member]) / scale[member], -1, 1)
        m0, m1, m2, _ = runs.parts[:, :, *member]
        left, middle, right = (m0 + m1 * u + m2 * (2 * u * u - 1)).transpose(1, 0, 2)
        c1, c2 = (right - left) / (2 * _NODES[2]), (left + right - 2 * middle) / 3

        m0, m1, m2, error = runs.parts
        k1, k2, square = c1[:, None], c2[:, None], scale * scale
        reach = 1 + np.abs(shift) + scale
        size = np.abs(m0) + np.abs(m1) + np.abs(m2) + (np.abs(k1) + 3 * np.abs(k2)) * reach * reach
        constant = m0 - k1 * shift - k2 * (2 * shift * shift + square - 1)
        misfit = constant, m1 - (k1 + 4 * k2 * shift) * scale, m2 - k2 * square, inflate(error, size)
        rest = Patches(runs.lo, runs.hi, np.stack(misfit)).range()
        c0, error = Interval(rest.lo.min(axis=1), rest.hi.max(axis=1)).ball()
        return Patches(lo, hi, np.stack([c0, c1, c2, error]))


class Windows:
    """A patch that covers any run of cells and little more. Each is made when it is first needed."""

    def __init__(self, cells: Patches) -> None:
        levels = [cells]
        while (count := len(levels[-1].lo)) > _RUN:
            first = np.arange(0, count, 2)
            levels.append(levels[-1].joined(first, np.minimum(first + 1, count - 1), 2))
        self._starts = np.cumsum([0, *(len(level.lo) for level in levels)])
        lo, hi, parts = (
            np.concatenate([getattr(p, key) for p in levels], -1) for key in ("lo", "hi", "parts")
        )
        self._blocks = Patches(lo, hi, parts)
        count = _RUN * len(lo)
        self._made = np.zeros(count, dtype=bool)
        self._windows = Patches(np.empty(count), np.empty(count), np.empty((*parts.shape[:2], count)))

    def cover(self, first: Ints, last: Ints) -> Patches:
        level = np.maximum(np.frexp(last - first)[1] - 3, 0)
        level += (last >> level) - (first >> level) >= _RUN
        level = np.minimum(level, len(self._starts) - 2)
        keys = _RUN * (self._starts[level] + (first >> level)) + (last >> level) - (first >> level)
        if len(new := np.unique(keys[~self._made[keys]])):
            patches, kept = self._blocks.joined(new // _RUN, new // _RUN + new % _RUN, _RUN), self._windows
            kept.lo[new], kept.hi[new], kept.parts[:, :, new] = patches.lo, patches.hi, patches.parts
            self._made[new] = True
        return self._windows.take(keys)
