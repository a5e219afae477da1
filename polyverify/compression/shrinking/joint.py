"""Candidates whose edges are refitted together, to the original's outputs."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.descent import Aim, Stop, descend, narrowings
from polyverify.compression.shrinking.draft import Draft
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.referee import Referee, Ruling
from polyverify.compression.shrinking.refit import Refit
from polyverify.verification.pairing import guess_links
from polyverify.verification.witness import Climber

MOST_NUMBERS = 450  # tuned: beyond it, a dense refit is too slow for the default time-out
_WORK = 3.5e9  # tuned: at effort 1, about a quarter of the default time-out


def frontier_of(stops: list[Stop]) -> list[Stop]:
    """By rising cost, those that no smaller one matches."""
    kept: list[Stop] = []
    for stop in sorted(stops, key=lambda stop: (stop.draft.cost, stop.error)):
        if not kept or stop.error < kept[-1].error:
            kept.append(stop)
    return kept


class Joint:
    def __init__(self, pool: Floats, referee: Referee, numbers: float) -> None:
        self.referee, self.task = referee, referee.task
        count = int(np.clip(max(400 * self.task.dimension, 10 * numbers), 1000, 2400))
        self.refit = Refit(self.task.original, pool, referee.units, count, referee.deadline.share(0.5))
        self.stops: list[Stop] = []

    def search(self, start: Draft, aim: Aim) -> None:
        """Descend from the start and from its narrowest forms; fewer nodes need richer edges, so either may win."""
        refit, work = self.refit, _WORK * self.task.effort
        self.task.progress("Removing nodes", 0.2)
        starts = [start, *list(narrowings(start, refit, aim.error, 0.25 * work))[-2:]]
        for place, draft in enumerate(reversed(starts)):
            self._explore(draft, aim, (work - refit.work) / (len(starts) - place) ** 0.5)
            # With few inputs any candidate can be proved, and a large gain is not beaten by more nodes.
            if self.task.dimension <= 3 and any(
                aim.met_by(stop) and 3 * stop.draft.cost < start.cost for stop in self.stops
            ):
                break

    def _explore(self, draft: Draft, aim: Aim, work: float) -> None:
        refit = self.refit
        refit.weights = np.ones_like(refit.weights)
        for stop in descend(draft, refit, aim, refit.work + work):
            self.task.progress(
                f"Refitting: {stop.draft.cost:.0f} numbers",
                0.2 + 0.4 * refit.work / (_WORK * self.task.effort),
            )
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

    def _judged(self, draft: Draft, share: float) -> Ruling:
        """A refit may have moved the hidden nodes so far that carrying their differences only costs time."""
        model = emit(draft)[0]
        links = guess_links(self.task.original, model, self.refit.pool[:1000])
        nodes = [node for _, own in model.sums() for node in own]
        return self.referee.judge(
            model, share, links if sum(node in links for node in nodes) > 0.7 * len(nodes) else {}
        )

    def propose_smallest(self) -> None:
        """Up the frontier until a proof closes. A proof that fails asks for more room from the next."""
        room, gain, tried = self.task.margin, 0.6, set()
        for _ in range(12):
            stop = next((s for s in self.stops if gain * s.error <= room and s not in tried), None)
            if stop is None or emit(stop.draft)[0].numbers >= self.referee.size or self.referee.out_of_time():
                return
            tried.add(stop)
            draft, error = self.polished(stop.draft, room)
            gain = 0.5 * (gain + min(1, 0.95 * error / stop.error))
            for _ in range(3):
                if error > room or (ruling := self._judged(draft, 0.7)).kept:
                    break
                if ruling.seen <= room:
                    room = ruling.seen * float(np.clip(1 / ruling.bound, 0.5, 0.8))
                    self._explore(draft, Aim(room), 0.08 * _WORK * self.task.effort)
                    break
                self.refit.add(ruling.points)
                draft, error = self.polished(draft, room)

    def propose_closest(self) -> None:
        fitting = [stop for stop in self.stops if emit(stop.draft)[0].numbers < self.referee.size]
        for stop in fitting[:-3:-1]:
            if not self.referee.out_of_time():
                self._judged(self.polished(stop.draft, 0.0)[0], 0.3)
