"""Searching for the smallest structure that a joint refit can hold within an error."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.compression.shrinking.draft import Draft, Key
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.moves import Linearisation, Move
from polyverify.compression.shrinking.refit import Refit, Wall

_WALL = 0.45  # tuned: as a share of the goal
_TRIES = 4  # tuned: single moves that may fail in one step
_NEAR = 1.5  # tuned: an error this far past the goal may still be sharpened away
_ATTACK_SHARE = 0.2  # tuned: of the work, for seeking errors that the pool misses
_PATIENCE = 8  # tuned: steps without a smaller draft, beside one for each number up to 60


@dataclass(frozen=True, eq=False)
class Stop:
    """A draft on the way, with its largest error at the points tried."""

    draft: Draft
    error: float

    @cached_property
    def numbers(self) -> int:
        return emit(self.draft)[0].numbers


def frontier_of(stops: Iterable[Stop]) -> list[Stop]:
    """By rising size, those that no smaller one matches."""
    kept: list[Stop] = []
    for stop in sorted(stops, key=lambda stop: (stop.numbers, stop.error)):
        if not kept or stop.error < kept[-1].error:
            kept.append(stop)
    return kept


@dataclass(frozen=True, eq=False)
class _Fit:
    """The descent goes on from the smooth fit `draft`, whose mean squared residual is `squared`."""

    draft: Draft
    squared: float
    stop: Stop


def _distinct(moves: list[Move]) -> list[Move]:
    """The first move for each edge."""
    first: dict[Key, Move] = {}
    for move in moves:
        first.setdefault(move.key, move)
    return list(first.values())


def _structure(draft: Draft) -> Hashable:
    return frozenset((key, part.cost, part.degree) for key, part in draft.edges.items())


class Descent:
    """Cuts while the goal holds. Where no cut keeps it, makes the mildest and mends the error elsewhere."""

    def __init__(self, start: Draft, refit: Refit, goal: float) -> None:
        self.refit, self.goal, self._wall = refit, goal, Wall(_WALL * goal)
        self.start, self._tried = start, set[Hashable]()
        self.stops: list[Stop] = []
        self.best: _Fit | None = None
        self.stale, self._batch, self._next_attack = 0, 1000, 0.0
        self.steps = self._steps()

    @property
    def cost(self) -> float:
        return self.best.draft.cost if self.best else np.inf

    def _settled(self, draft: Draft, steps: int) -> _Fit:
        """An error within the goal is confirmed on the whole pool."""
        refit = self.refit
        for _ in range(3):
            draft, squared = refit.fit(draft, steps, self._wall)
            sharp, error = draft, refit.worst(draft)
            if self.goal < error < _NEAR * self.goal:
                sharp, error = refit.sharpened(draft, 8, 4)
            if error > self.goal:
                break
            if refit.work > self._next_attack:
                before = refit.work
                refit.attack(sharp)
                self._next_attack = refit.work + (refit.work - before) / _ATTACK_SHARE
            points, error = refit.worst_of_pool(sharp, 12)
            if error <= self.goal:
                break
            refit.add(points)
            steps = 3
        return _Fit(draft, squared, Stop(sharp, error))

    def _applied(self, linear: Linearisation, moves: list[Move]) -> _Fit:
        if len(moves) == 1:
            self._tried.add(self._attempt(_structure(linear.draft), moves[0]))
        draft = linear.draft.reshaped({move.key: move.shape for move in moves}, linear.values).pruned()
        return self._settled(draft, 5)

    @staticmethod
    def _attempt(structure: Hashable, move: Move) -> Hashable:
        return structure, move.key, move.shape.degree, move.shape.cost, bool(move.shape.knots)

    def _cut(self, linear: Linearisation, moves: list[Move]) -> tuple[_Fit, Key] | None:
        """The first of the cheapest savings that keeps the goal, or else the mildest."""
        cuts = sorted((m for m in moves if m.numbers < 0), key=lambda m: -m.change / m.numbers)
        batch, allowed = _distinct(cuts), 0.25 * linear.squared + 0.01 * self.goal**2
        count = min(
            self._batch, int(np.searchsorted(np.cumsum([max(move.change, 0) for move in batch]), allowed))
        )
        self._batch += 1
        while count > 1:  # cuts that lean on each other turn out worse together than predicted
            trial = self._applied(linear, batch[:count])
            if trial.stop.error <= self.goal:
                self._batch += count // 2
                return trial, batch[0].key
            self._batch = count = count // 2
        failed = []
        for move in batch[:_TRIES]:
            trial = self._applied(linear, [move])
            if trial.stop.error <= self.goal:
                return trial, move.key
            failed.append((trial, move.key))
            if move.change > 10 * linear.squared:
                break
        return min(failed, key=lambda own: own[0].squared, default=None)

    def _mend(self, linear: Linearisation, moves: list[Move], spared: Key | None) -> _Fit | None:
        """With the swaps and additions that gain most for their cost."""
        useful = [m for m in moves if m.numbers >= 0 and m.change < -0.02 * linear.squared]
        useful = [m for m in useful if m.key != spared or m.numbers == 0]
        gains = _distinct(sorted(useful, key=lambda m: m.change / (m.numbers + 0.3)))
        count = 1 if self.best else 1 + int(linear.draft.cost) // 30
        for place in range(min(len(gains), _TRIES)):
            trial = self._applied(linear, gains[place : place + (1 if place else count)])
            before = self.refit.residuals(linear.draft, self._wall)  # at the points that the trial added too
            if trial.squared < 0.98 * (before @ before) or trial.stop.error <= self.goal:
                return trial
        return None

    def _steps(self) -> Iterator[Stop]:
        self.refit.size_for(self.start.cost)
        here, spared = self._settled(self.start, 10), None
        while self.stale <= _PATIENCE + (min(self.cost, 60) if self.best else 0):
            met = here.stop.error <= self.goal
            self.stale += 1
            if met and here.draft.cost < self.cost:
                self.best, self.stale = here, 0
            if here.stop.error < 100 * self.goal:
                self.stops = frontier_of([*self.stops, here.stop])
            yield here.stop
            self.refit.size_for(here.draft.cost)
            linear = Linearisation(self.refit, self.refit.fit(here.draft, 2, self._wall)[0], self._wall)
            structure = _structure(linear.draft)
            moves = [m for m in linear.all_moves() if self._attempt(structure, m) not in self._tried]
            if met:
                if (cut := self._cut(linear, moves)) is None:
                    return
                here, spared = cut
            elif here.draft.cost <= 1.05 * self.cost + 1 and (mended := self._mend(linear, moves, spared)):
                here = mended
            elif self.best:
                here = self.best
            else:
                return
