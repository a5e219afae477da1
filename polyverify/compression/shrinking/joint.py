"""Candidates whose edges are refitted together, to the original's outputs."""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.shrinking.descent import Descent, Stop
from polyverify.compression.shrinking.draft import Draft
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.narrowing import narrowings
from polyverify.compression.shrinking.race import Race
from polyverify.compression.shrinking.referee import Referee, Ruling
from polyverify.compression.shrinking.refit import Refit
from polyverify.compression.shrinking.students import students
from polyverify.model import Model
from polyverify.search.pairing import guess_links

MOST_NUMBERS = 450  # tuned: beyond it, a dense refit is too slow for the default time-out
_MOST_STUDENT_INPUTS = 7  # tuned: beyond it, no proof closes between unrelated networks
_WORK = 5e9  # tuned: at effort 1, about a third of the default time-out
_MOST_FAILURES = 12
_POLISH_GAIN = 1.1  # tuned: an error this far past the goal can still be polished away


class Joint:
    def __init__(self, pool: Floats, referee: Referee) -> None:
        self.referee, self.task, self._rng = referee, referee.task, np.random.default_rng(referee.task.seed)
        self.refit = Refit(self.task, pool, referee.units, referee.deadline.share(0.6))
        self.race = Race(self.refit, _WORK * self.task.effort, self.task.progress)
        # The error that a proof can still be expected to close with, without links and with them.
        self._rooms = dict.fromkeys((False, True), self.task.margin)
        self._tried: set[Stop] = set()

    def _students(self, goal: float, most: float, until: float) -> Iterable[Draft]:
        if self.task.dimension > _MOST_STUDENT_INPUTS:
            return ()
        self.task.progress("Training small networks", 0.2)
        return students(self.refit, goal, min(most, MOST_NUMBERS), until, self._rng)

    def _narrowed(self, start: Draft, goal: float) -> list[Draft]:
        """The narrowest two; fewer nodes need richer edges, so either may win."""
        self.task.progress("Removing nodes", 0.2)
        return list(narrowings(start, self.refit, goal, self.race.mark(0.2)))[:-3:-1]

    def polished(self, draft: Draft, enough: float) -> tuple[Draft, float]:
        searching, self.refit.deadline = self.refit.deadline, self.referee.deadline
        result = self.refit.polish(draft, enough)
        self.refit.deadline = searching
        return result

    def _links(self, model: Model) -> dict[int, Link]:
        """A refit may have moved the hidden nodes so far that carrying their differences only costs time."""
        links = guess_links(self.task.original, model, self.refit.pool[:1000])
        nodes = [node for _, own in model.sums() for node in own]
        return links if sum(node in links for node in nodes) > 0.7 * len(nodes) else {}

    def _judged(self, draft: Draft, share: float) -> Ruling:
        model = emit(draft)[0]
        return self.referee.judge(model, share, self._links(model))

    def propose_smallest(self, start: Draft | None) -> None:
        """First networks of their own, then what `start`, which has the original's graph, comes down to."""
        race, goal = self.race, self.task.margin
        starts = self._students(goal, 3 * start.cost if start else MOST_NUMBERS, race.mark(0.35))
        race.run(starts, goal, race.mark(0.55 if start else 1))
        self._prove(0.3 if start else 0.5)
        if start and start.cost <= 3 * self.referee.size and not self.referee.out_of_time():
            race.run([start, *self._narrowed(start, goal)], goal, race.mark(1))
            self._prove(0.5)
        self.referee.timed_out |= race.timed_out

    def _untried(self) -> list[Stop]:
        stops = (stop for descent in self.race.descents for stop in descent.stops if stop not in self._tried)
        hopeful = (stop for stop in stops if stop.error <= _POLISH_GAIN * self.task.margin)
        smaller = (stop for stop in hopeful if stop.numbers < self.referee.size)
        return sorted(smaller, key=lambda stop: (stop.numbers, stop.error))

    def _prove(self, share: float) -> None:
        """By rising size until a proof closes."""
        failures = 0
        while failures < _MOST_FAILURES and (stops := self._untried()) and not self.referee.out_of_time():
            self._tried.add(stop := stops[0])
            linked = bool(self._links(emit(stop.draft)[0]))
            if stop.error > _POLISH_GAIN * (room := self._rooms[linked]):
                continue
            if (draft := self._unproved(stop.draft, linked, share)) is None:
                return
            failures += 1
            # The stops were found without the points, or the need for room, that the failures brought up.
            if failures % 3 == 0 or self._rooms[linked] < room:
                goal = self._rooms[linked] * (1 - 0.03 * failures)
                self.race.extra(mended := Descent(draft, self.refit, goal))
                if mended.best and self._rooms[linked] == room:
                    self._tried.update(own for own in stops if own.numbers < mended.best.stop.numbers)

    def _unproved(self, draft: Draft, linked: bool, share: float) -> Draft | None:
        """The polished draft, unless its proof closes. A proof that fails asks for more room from the next."""
        room = self._rooms[linked]
        for _ in range(4):
            draft, error = self.polished(draft, room)
            if error > room:
                break
            if (ruling := self._judged(draft, share)).kept:
                return None
            if ruling.seen <= room:
                self._rooms[linked] = ruling.seen * float(np.clip(1 / ruling.bound, 0.5, 0.8))
                break
            if len(ruling.points):
                self.refit.remember(draft, ruling.points)
        return draft

    def propose_closest(self, start: Draft | None, goal: float) -> None:
        """Move the goal until the smallest draft that meets it has the size that was asked for."""
        race, size, rounds = self.race, self.referee.size - 1, 6
        starts = [start, *self._narrowed(start, goal)] if start else []
        for turn in range(rounds):
            until = race.mark(1 / (rounds - turn))
            race.run(chain(starts, self._students(goal, 6 * size, until)), goal, until)
            met = [stop.numbers for stop in race.stops if stop.error <= goal]
            fitting = [stop for stop in race.stops if stop.numbers <= size]
            goal *= float(np.clip((min(met, default=np.inf) / size) ** 4, 0.1, 5))
            goal = min([goal, *(0.8 * stop.error + 1e-15 for stop in fitting)])
            starts = [stop.draft for stop in race.stops[max(len(fitting) - 1, 0) :][:2]] or starts
        self.referee.timed_out |= race.timed_out
        for stop in [stop for stop in race.stops if stop.numbers <= size][:-3:-1]:
            if not self.referee.out_of_time():
                self._judged(self.polished(stop.draft, 0.0)[0], 0.3)
