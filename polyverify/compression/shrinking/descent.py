"""A local search for the smallest draft that a joint refit can hold within an error.

While the draft meets the goal, a step simplifies the edges that are predicted to matter least. If every such
cut breaks the goal, it makes the mildest anyway, and the next steps enrich other edges to repair the error.
If that fails or costs too much, the search goes back to the best draft and tries another cut.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.compression.shrinking.draft import DraftModel, Key
from polyverify.compression.shrinking.moves import Move, MovePredictor
from polyverify.compression.shrinking.refit import Emphasis, Refit
from polyverify.compression.shrinking.to_model import to_model

_EMPHASIS_LEVEL = 0.45  # tuned: as a share of the goal
_TRIES = 4  # tuned: single moves that may fail in one step
_NEAR = 1.5  # tuned: an error this far past the goal may still be sharpened away
_ATTACK_SHARE = 0.2  # tuned: of the work, for seeking errors that the pool misses
_PATIENCE = 8  # tuned: steps without a smaller draft, beside one for each number up to 60


@dataclass(frozen=True, eq=False)
class Waypoint:
    """A draft on the way, with its largest error at the points tried."""

    draft: DraftModel
    error: float

    @cached_property
    def numbers(self) -> int:
        """The size of the draft as a file."""
        return to_model(self.draft).numbers


def pareto_front(waypoints: Iterable[Waypoint]) -> list[Waypoint]:
    """By rising size, those that no smaller one matches."""
    kept: list[Waypoint] = []
    for waypoint in sorted(waypoints, key=lambda waypoint: (waypoint.numbers, waypoint.error)):
        if not kept or waypoint.error < kept[-1].error:
            kept.append(waypoint)
    return kept


@dataclass(frozen=True, eq=False)
class _Position:
    """The descent goes on from the smooth fit `draft`, whose mean squared residual is `squared`."""

    draft: DraftModel
    squared: float
    waypoint: Waypoint


def _distinct(moves: list[Move]) -> list[Move]:
    """The first move for each edge."""
    first: dict[Key, Move] = {}
    for move in moves:
        first.setdefault(move.key, move)
    return list(first.values())


def _structure(draft: DraftModel) -> Hashable:
    """What tells drafts apart, their coefficients aside."""
    return frozenset((key, part.cost, part.degree) for key, part in draft.edges.items())


class Descent:
    """One run of the search. It advances as `steps` is iterated, and `waypoints` keeps the drafts worth proving."""

    def __init__(self, start: DraftModel, refit: Refit, goal: float) -> None:
        self.refit = refit
        self.goal = goal
        self.start = start
        self.waypoints: list[Waypoint] = []
        self.best: _Position | None = None
        self.idle_steps = 0  # since the last smaller draft
        self._emphasis = Emphasis(_EMPHASIS_LEVEL * goal)
        self._tried: set[Hashable] = set()
        self._batch = 1000  # the most cuts to try at once
        self._next_attack = 0.0  # a count of work
        self.steps = self._steps()

    @property
    def cost(self) -> float:
        """Of the smallest draft that met the goal."""
        return self.best.draft.cost if self.best else np.inf

    def _settled(self, draft: DraftModel, steps: int) -> _Position:
        """Refit a draft. An error within the goal is confirmed on the whole pool."""
        refit = self.refit
        for _ in range(3):
            draft, squared = refit.fit(draft, steps, self._emphasis)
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
        return _Position(draft, squared, Waypoint(sharp, error))

    def _applied(self, predictor: MovePredictor, moves: list[Move]) -> _Position:
        """The draft after these moves and a refit."""
        if len(moves) == 1:
            self._tried.add(self._attempt(_structure(predictor.draft), moves[0]))
        draft = predictor.draft.reshaped({move.key: move.shape for move in moves}, predictor.values).pruned()
        return self._settled(draft, 5)

    @staticmethod
    def _attempt(structure: Hashable, move: Move) -> Hashable:
        """What marks a move from this structure as tried, so that the search does not go in circles."""
        return structure, move.key, move.shape.degree, move.shape.cost, bool(move.shape.knots)

    def _cut(self, predictor: MovePredictor, moves: list[Move]) -> tuple[_Position, Key] | None:
        """The first of the cheapest savings that keeps the goal, or else the mildest."""
        cuts = sorted((m for m in moves if m.numbers < 0), key=lambda m: -m.change / m.numbers)
        batch = _distinct(cuts)
        allowed = 0.25 * predictor.squared + 0.01 * self.goal**2
        changes = np.cumsum([max(move.change, 0) for move in batch])
        count = min(self._batch, int(np.searchsorted(changes, allowed)))
        self._batch += 1
        while count > 1:  # cuts that lean on each other turn out worse together than predicted
            trial = self._applied(predictor, batch[:count])
            if trial.waypoint.error <= self.goal:
                self._batch += count // 2
                return trial, batch[0].key
            self._batch = count = count // 2
        failed = []
        for move in batch[:_TRIES]:
            trial = self._applied(predictor, [move])
            if trial.waypoint.error <= self.goal:
                return trial, move.key
            failed.append((trial, move.key))
            if move.change > 10 * predictor.squared:
                break
        return min(failed, key=lambda failure: failure[0].squared, default=None)

    def _repair(self, predictor: MovePredictor, moves: list[Move], spared: Key | None) -> _Position | None:
        """Lower the error by the swaps and additions that gain most for their cost. The `spared` edge stays cut."""
        useful = [m for m in moves if m.numbers >= 0 and m.change < -0.02 * predictor.squared]
        useful = [m for m in useful if m.key != spared or m.numbers == 0]
        gains = _distinct(sorted(useful, key=lambda m: m.change / (m.numbers + 0.3)))
        count = 1 if self.best else 1 + int(predictor.draft.cost) // 30
        for place in range(min(len(gains), _TRIES)):
            trial = self._applied(predictor, gains[place : place + (1 if place else count)])
            before = self.refit.residuals(predictor.draft, self._emphasis)  # also at the trial's new points
            if trial.squared < 0.98 * (before @ before) or trial.waypoint.error <= self.goal:
                return trial
        return None

    def _steps(self) -> Iterator[Waypoint]:
        """Cut, repair or go back, until many steps in a row have found no smaller draft."""
        self.refit.size_for(self.start.cost)
        here = self._settled(self.start, 10)
        spared = None
        while self.idle_steps <= _PATIENCE + (min(self.cost, 60) if self.best else 0):
            met = here.waypoint.error <= self.goal
            self.idle_steps += 1
            if met and here.draft.cost < self.cost:
                self.best = here
                self.idle_steps = 0
            if here.waypoint.error < 100 * self.goal:
                self.waypoints = pareto_front([*self.waypoints, here.waypoint])
            yield here.waypoint
            self.refit.size_for(here.draft.cost)
            refitted, _ = self.refit.fit(here.draft, 2, self._emphasis)
            predictor = MovePredictor(self.refit, refitted, self._emphasis)
            structure = _structure(predictor.draft)
            moves = [m for m in predictor.all_moves() if self._attempt(structure, m) not in self._tried]
            is_affordable = here.draft.cost <= 1.05 * self.cost + 1
            if met:
                if (cut := self._cut(predictor, moves)) is None:
                    return
                here, spared = cut
            elif is_affordable and (repaired := self._repair(predictor, moves, spared)):
                here = repaired
            elif self.best:
                here = self.best
            else:
                return
