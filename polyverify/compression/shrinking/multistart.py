"""Multistart: sharing a fixed amount of work among descents from several starts."""

from collections.abc import Iterable

import numpy as np

from polyverify.compression.shrinking.candidates import Candidates
from polyverify.compression.shrinking.descent import Descent, Waypoint, pareto_front
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.refit import Refit

_STUCK = 3  # tuned: steps without a gain that end a descent's first run


class MultistartSearch:
    """`work` is the count of the refit's work at which all is spent."""

    def __init__(self, refit: Refit, work: float, candidates: Candidates) -> None:
        self._refit = refit
        self._work = work
        self._candidates = candidates
        self.descents: list[Descent] = []

    @property
    def waypoints(self) -> list[Waypoint]:
        """The best trade-offs of size and error that any descent has passed."""
        return pareto_front(point for descent in self.descents for point in descent.waypoints)

    def mark(self, share: float) -> float:
        """The count of work at which this share of what is left will be spent."""
        return self._refit.work + share * max(self._work - self._refit.work, 0)

    def _is_over(self, until: float) -> bool:
        """Whether the work has reached this count, or the time is up."""
        is_late = self._refit.deadline.passed
        self._candidates.timed_out |= is_late
        return is_late or self._refit.work > until

    def _advance(self, descent: Descent, until: float, most_idle_steps: float = np.inf) -> bool:
        """Up to a count of work, or of steps without a gain. Gives whether it can go on."""
        for point in descent.steps:
            done = min(self._refit.work / self._work, 1)
            self._candidates.task.progress(f"Refitting: {point.draft.cost:.0f} numbers", 0.2 + 0.4 * done)
            if self._is_over(until) or (descent.best and descent.idle_steps > most_idle_steps):
                return True
        return False

    def extra(self, descent: Descent) -> None:
        """A short run, also when all work is spent."""
        self.descents.append(descent)
        self._advance(descent, self._refit.work + 0.06 * self._work, _STUCK)

    def run(self, starts: Iterable[DraftModel], goal: float, until: float) -> None:
        """Each start descends until it first sticks. The rest of the work goes to the smallest that still gain."""
        unfinished = []
        least_cost = np.inf
        setbacks = 0  # since the last start that set a record
        for start in starts:
            descent = Descent(start, self._refit, goal)
            self.descents.append(descent)
            if self._advance(descent, 0.5 * (self._refit.work + until), _STUCK):
                unfinished.append(descent)
            if descent.cost < least_cost:
                least_cost = descent.cost
                setbacks = 0
            else:
                setbacks += 2 if least_cost < np.inf else 1
            # A start that loses two nodes was wider than it needed to be, and later ones are wider still.
            was_too_wide = descent.best is not None and len(start.live) > len(descent.best.draft.live) + 1
            if was_too_wide or setbacks >= 3 or self._is_over(until):
                break
        while unfinished and not self._is_over(until):
            descent = min(unfinished, key=lambda other: other.cost + 0.3 * other.idle_steps)
            least_cost = min(least_cost, descent.cost)
            is_hopeless = descent.cost > 1.3 * least_cost + 1
            if is_hopeless or not self._advance(descent, self._refit.work + 0.01 * self._work):
                unfinished.remove(descent)
