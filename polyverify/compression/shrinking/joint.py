"""Candidates whose edges are refitted together, to the original's outputs."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.descent import Aim, Stop, descend, narrowings
from polyverify.compression.shrinking.draft import Draft
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.referee import Referee
from polyverify.compression.shrinking.refit import Refit
from polyverify.verification.witness import Climber

MOST_NUMBERS = 450  # tuned: beyond it, a dense refit is too slow for the default time-out
_WORK = 4e9  # tuned: at effort 1, about a quarter of the default time-out


def frontier_of(stops: list[Stop]) -> list[Stop]:
    """By rising cost, those that no smaller one matches."""
    kept: list[Stop] = []
    for stop in sorted(stops, key=lambda stop: (stop.draft.cost, stop.error)):
        if not kept or stop.error < kept[-1].error:
            kept.append(stop)
    return kept


class Joint:
    def __init__(self, pool: Floats, referee: Referee) -> None:
        self.referee, self.task = referee, referee.task
        count = int(np.clip(500 * self.task.dimension, 1000, 2500))
        self.refit = Refit(self.task.original, pool, referee.units, count, referee.deadline.share(0.6))
        self.stops: list[Stop] = []

    def search(self, start: Draft, aim: Aim) -> None:
        """Descend from the start and from its narrowest forms; fewer nodes need richer edges, so either may win."""
        refit, work = self.refit, _WORK * self.task.effort
        self.task.progress("Removing nodes", 0.2)
        starts = [start, *list(narrowings(start, refit, aim.error, 0.25 * work))[-2:]]
        for place, draft in enumerate(reversed(starts)):
            refit.weights = np.ones_like(refit.weights)
            for stop in descend(
                draft, refit, aim, refit.work + (work - refit.work) / (len(starts) - place) ** 0.7
            ):
                self.task.progress(f"Refitting: {stop.draft.cost:.0f} numbers", 0.2 + 0.4 * refit.work / work)
                self.stops.append(stop)
        self.referee.timed_out |= refit.deadline.passed
        self.stops = frontier_of(self.stops)

    def _worst_points(self, draft: Draft) -> Floats:
        points, models = self.refit.worst_of_pool(draft, 96)[0], [self.task.original, emit(draft)[0]]
        signs = np.concatenate([1 / self.referee.units, -1 / self.referee.units])
        climber = Climber(models, [list(model.outputs) * 2 for model in models], signs, self.task.box, points)
        return np.vstack([points[:32], climber.summits, climber.at])

    def polished(self, draft: Draft, enough: float) -> tuple[Draft, float]:
        self.refit.deadline, self.refit.weights = self.referee.deadline, np.ones_like(self.refit.weights)
        return self.refit.polish(draft, enough, self._worst_points)

    def propose_smallest(self) -> None:
        """Up the frontier until a proof closes. A proof that fails asks for more room from the next."""
        room, gain, tries = self.task.margin, 0.6, 0
        for stop in self.stops:
            if gain * stop.error > room:
                continue
            if (
                (tries := tries + 1) > 10
                or emit(stop.draft)[0].numbers >= self.referee.size
                or self.referee.out_of_time()
            ):
                return
            draft, error = self.polished(stop.draft, room)
            for _ in range(2):
                if error > room:
                    gain = 0.5 * (gain + min(1, 0.95 * error / stop.error))
                    break
                ruling = self.referee.judge(emit(draft)[0], 0.6)
                if ruling.kept:
                    return
                if ruling.seen <= room:
                    room = ruling.seen * float(np.clip(1 / ruling.bound, 0.5, 0.85))
                    break
                self.refit.add(ruling.points)
                draft, error = self.polished(draft, room)

    def propose_closest(self) -> None:
        fitting = [stop for stop in self.stops if emit(stop.draft)[0].numbers < self.referee.size]
        for stop in fitting[:-3:-1]:
            if not self.referee.out_of_time():
                self.referee.judge(emit(self.polished(stop.draft, 0.0)[0])[0], 0.5)
