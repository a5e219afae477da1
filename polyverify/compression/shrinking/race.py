"""Sharing a fixed amount of work among descents from several starts."""

from collections.abc import Iterable

import numpy as np

from polyverify.compression.shrinking.descent import Descent, Stop, frontier_of
from polyverify.compression.shrinking.draft import Draft
from polyverify.compression.shrinking.refit import Refit
from polyverify.progress import Progress

_STUCK = 3  # tuned: steps without a gain that end a descent's first run


class Race:
    def __init__(self, refit: Refit, work: float, progress: Progress) -> None:
        self._refit, self._work, self._progress = refit, work, progress
        self.descents: list[Descent] = []
        self.timed_out = False

    @property
    def stops(self) -> list[Stop]:
        return frontier_of(stop for descent in self.descents for stop in descent.stops)

    def mark(self, share: float) -> float:
        """The count of work at which this share of what is left will be spent."""
        return self._refit.work + share * max(self._work - self._refit.work, 0)

    def _over(self, until: float) -> bool:
        self.timed_out |= (late := self._refit.deadline.passed)
        return late or self._refit.work > until

    def _advance(self, descent: Descent, until: float, stale: float = np.inf) -> bool:
        """Up to a count of work, or of steps without a gain. Gives whether it can go on."""
        for stop in descent.steps:
            done = min(self._refit.work / self._work, 1)
            self._progress(f"Refitting: {stop.draft.cost:.0f} numbers", 0.2 + 0.4 * done)
            if self._over(until) or (descent.best and descent.stale > stale):
                return True
        return False

    def extra(self, descent: Descent) -> None:
        """A short run, also when all work is spent."""
        self.descents.append(descent)
        self._advance(descent, self._refit.work + 0.06 * self._work, _STUCK)

    def run(self, starts: Iterable[Draft], goal: float, until: float) -> None:
        """Each start descends until it first sticks. The rest of the work goes to the smallest that still gain."""
        going, least, misses = [], np.inf, 0
        for start in starts:
            self.descents.append(descent := Descent(start, self._refit, goal))
            if self._advance(descent, 0.5 * (self._refit.work + until), _STUCK):
                going.append(descent)
            # A start that loses two nodes was wider than it needed to be.
            roomy = descent.best is not None and len(start.live) > len(descent.best.draft.live) + 1
            misses = 0 if descent.cost < least else misses + (2 if least < np.inf else 1)
            least = min(least, descent.cost)
            if roomy or misses >= 3 or self._over(until):
                break
        while going and not self._over(until):
            descent = min(going, key=lambda own: own.cost + 0.3 * own.stale)
            least = min(least, descent.cost)
            if descent.cost > 1.3 * least + 1 or not self._advance(
                descent, self._refit.work + 0.01 * self._work
            ):
                going.remove(descent)
