"""From a quadratic on each cell to a range and a quadratic on any run of cells (proofs/taylor_models.md)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.ball import Addend, Ball
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.bounds.cells import Span, covering_ball

_RUN = 8  # a window is up to this many blocks of one level; a block of level k is 2**k cells
_NODES = np.array([-(0.75**0.5), 0.0, 0.75**0.5])  # interpolation there is near minimax; any fit is sound


@dataclass(frozen=True)
class Quadratics:
    """For x in each interval [lo, hi], some functions lie in `ball`, of shape (functions, ...).

    It is a quadratic in the interval's own coordinate (x - centre) / radius, by `covering_ball`.
    """

    lo: Floats
    hi: Floats
    ball: Ball

    def take(self, index: Ints) -> "Quadratics":
        """The quadratics of the intervals with these numbers."""
        return Quadratics(self.lo[index], self.hi[index], self.ball.take(index))

    def joined(self, first: Ints, last: Ints, longest: int) -> "Quadratics":
        """One quadratic for each run of at most `longest` neighbours, its *members*.

        Guess c₁ and c₂. Then f - c₁u - c₂T₂(u) is a quadratic on each member, and their ranges give the rest.
        """
        members = self.take(np.minimum(first + np.arange(longest)[:, None], last))  # (longest, runs)
        lo, hi = members.lo[0], members.hi[-1]
        # The run's coordinate u, and T₂(u), in the coordinate of each member.
        u = Ball.line(*covering_ball(members.lo, members.hi)).normalised(*covering_ball(lo, hi))
        bend = Ball.sum([Addend(u.times(u, 1, False), 2.0), Addend(Ball.of(Interval(-1.0)))], 3)
        line, square = _interpolate(members.ball.midpoint, *u.midpoint[:2])
        misfit = [Addend(members.ball), Addend(u, -line[:, None]), Addend(bend, -square[:, None])]
        rest = Ball.sum(misfit, 3).range(1)
        constant, error = Interval(rest.lo.min(axis=1), rest.hi.max(axis=1)).ball()
        return Quadratics(lo, hi, Ball(np.stack([constant, line, square]), error))


def _interpolate(members: Floats, shift: Floats, scale: Floats) -> tuple[Floats, Floats]:
    """A guess at c₁ and c₂ for runs whose coordinate is shift + scale·(that of each member)."""
    holder = np.maximum((shift - scale <= _NODES[:, None, None]).sum(axis=1) - 1, 0)
    place = holder, np.arange(shift.shape[1])
    s = np.clip((_NODES[:, None] - shift[place]) / scale[place], -1, 1)
    constant, line, square = members[:, :, *place]
    left, middle, right = (constant + line * s + square * (2 * s * s - 1)).transpose(1, 0, 2)
    return (right - left) / (2 * _NODES[2]), (left + right - 2 * middle) / 3


class RunHulls:
    """The hull of any run of columns, from two overlapping runs of length 2**k: a sparse table."""

    def __init__(self, columns: Interval) -> None:
        self._columns = columns

    @cached_property
    def _runs(self) -> Interval:
        """The hulls of the runs of 1, 2, 4, ... columns from each column, one length after the other."""
        levels, count = [self._columns], self._columns.lo.shape[1]
        while (step := 1 << len(levels) - 1) < count:
            levels.append(levels[-1].hull(levels[-1][:, np.minimum(np.arange(count) + step, count - 1)]))
        return Interval.concatenate(levels, axis=1)

    def over(self, first: Ints, last: Ints) -> Interval:
        """For n runs of columns: shape (rows, n)."""
        if len(first) == 1:  # a wide network is asked once, so spare it the memory
            run = self._columns[:, first[0] : last[0] + 1]
            return Interval(run.lo.min(axis=1, keepdims=True), run.hi.max(axis=1, keepdims=True))
        level = np.frexp(last - first + 1)[1] - 1
        start, runs = level * self._columns.lo.shape[1], self._runs
        left, right = start + first, start + last + 1 - (1 << level)
        lo = np.minimum(runs.lo.take(left, axis=1), runs.lo.take(right, axis=1))
        return Interval(lo, np.maximum(runs.hi.take(left, axis=1), runs.hi.take(right, axis=1)))


class _Windows:
    """Quadratics that each cover a run of cells and little more. Each is made when it is first needed."""

    def __init__(self, cells: Quadratics) -> None:
        levels = [cells]
        while (count := len(levels[-1].lo)) > _RUN:
            first = np.arange(0, count, 2)
            levels.append(levels[-1].joined(first, np.minimum(first + 1, count - 1), 2))
        self._starts = np.cumsum([0, *(len(level.lo) for level in levels)])
        arrays = ((level.lo, level.hi, level.ball.midpoint, level.ball.radius) for level in levels)
        lo, hi, midpoint, radius = (np.concatenate(parts, -1) for parts in zip(*arrays, strict=True))
        self._blocks = Quadratics(lo, hi, Ball(midpoint, radius))
        # Window number _RUN·b + k joins the blocks from b to b + k.
        count = _RUN * len(lo)
        self._made = np.zeros(count, dtype=bool)
        store = Ball(np.empty((3, len(radius), count)), np.empty((len(radius), count)))
        self._windows = Quadratics(np.empty(count), np.empty(count), store)

    def cover(self, first: Ints, last: Ints) -> Quadratics:
        """The windows for runs of cells, each from the finest level at which it meets at most _RUN blocks."""
        level = np.maximum(np.frexp(last - first)[1] - 3, 0)
        level += (last >> level) - (first >> level) >= _RUN
        level = np.minimum(level, len(self._starts) - 2)
        keys = _RUN * (self._starts[level] + (first >> level)) + (last >> level) - (first >> level)
        if len(new := np.unique(keys[~self._made[keys]])):
            made, kept = self._blocks.joined(new // _RUN, new // _RUN + new % _RUN, _RUN), self._windows
            kept.lo[new], kept.hi[new] = made.lo, made.hi
            kept.ball.midpoint[..., new], kept.ball.radius[..., new] = made.ball.midpoint, made.ball.radius
            self._made[new] = True
        return self._windows.take(keys)


@dataclass(frozen=True)
class PiecewiseQuadratic:
    """Functions that are given by a quadratic on each cell. Results have the shape (functions, spans)."""

    cells: Quadratics

    @cached_property
    def _hulls(self) -> RunHulls:
        """The ranges on runs of cells, made at their first use."""
        return RunHulls(self.cells.ball.range(1))

    @cached_property
    def _windows(self) -> _Windows:
        """The quadratics on runs of cells, made at their first use."""
        return _Windows(self.cells)

    def range(self, span: Span) -> Interval:
        """Undefined where the span leaves the domain."""
        first, last, inside = span
        hull = self._hulls.over(first, last)
        return hull if inside.all() else hull.only(inside)

    def window(self, span: Span) -> Quadratics:
        """A quadratic on a little more than each span. It holds only where `range` is defined."""
        return self._windows.cover(*span[:2])
