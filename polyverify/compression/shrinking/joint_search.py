"""The search for the smallest structure, where a proof can close whatever became of the hidden nodes.

Descents start from distilled networks and from the original's graph. The drafts that they pass are polished
towards their minimax fit and put to the proof, by rising size.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.shrinking.candidates import Candidates, ProofAttempt
from polyverify.compression.shrinking.descent import Descent, Waypoint
from polyverify.compression.shrinking.distillation import students
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.multistart import MultistartSearch
from polyverify.compression.shrinking.node_removal import with_fewer_nodes
from polyverify.compression.shrinking.refit import Refit
from polyverify.compression.shrinking.to_model import to_model
from polyverify.model import Model
from polyverify.search.pairing import guess_links

MOST_NUMBERS = 450  # tuned: beyond it, a descent is too slow for the default time-out
_WORK = 5e9  # tuned: at effort 1, about a third of the default time-out
_MOST_FAILURES = 12
_POLISH_GAIN = 1.1  # tuned: an error this far past the goal can still be polished away
_SIZE_ROUNDS = 6


class JointSearch:
    """Proposes candidates whose edges were refitted together, to the original's outputs at the `pool`."""

    def __init__(self, pool: Floats, candidates: Candidates) -> None:
        self._candidates = candidates
        self._task = task = candidates.task
        self._rng = np.random.default_rng(task.seed)
        self._refit = Refit(task, pool, candidates.units, candidates.deadline.share(0.6))
        self.multistart = MultistartSearch(self._refit, _WORK * task.effort, candidates)
        # The error that a proof can still be expected to close with, without links and with them.
        self._provable = dict.fromkeys((False, True), task.margin)
        self._tried: set[Waypoint] = set()

    def _students(self, goal: float, most_numbers: float, until: float) -> Iterable[DraftModel]:
        """Distilled networks that come near the goal, until this count of work."""
        self._task.progress("Training small networks", 0.2)
        return students(self._refit, goal, min(most_numbers, MOST_NUMBERS), until, self._rng)

    def _narrowed(self, start: DraftModel, goal: float) -> list[DraftModel]:
        """The narrowest two; fewer nodes need richer edges, so either may win."""
        self._task.progress("Removing nodes", 0.2)
        return list(with_fewer_nodes(start, self._refit, goal, self.multistart.mark(0.2)))[:-3:-1]

    def _polished(self, draft: DraftModel, enough: float) -> tuple[DraftModel, float]:
        """Polishing may go on after the descents' time is over."""
        descents_deadline = self._refit.deadline
        self._refit.deadline = self._candidates.deadline
        polished = self._refit.polish(draft, enough)
        self._refit.deadline = descents_deadline
        return polished

    def _links(self, model: Model) -> dict[int, Link]:
        """A refit may have moved the hidden nodes so far that carrying their differences only costs time."""
        links = guess_links(self._task.original, model, self._refit.pool[:1000])
        nodes = [node for _, layer_nodes in model.sums() for node in layer_nodes]
        return links if sum(node in links for node in nodes) > 0.7 * len(nodes) else {}

    def _attempt(self, draft: DraftModel, share: float) -> ProofAttempt:
        """Put a draft to the proof, with this share of the work for proofs that is left."""
        model = to_model(draft)
        return self._candidates.attempt(model, share, self._links(model))

    def propose_smallest(self, start: DraftModel | None) -> None:
        """First distilled networks, then what `start`, which has the original's graph, comes down to."""
        multistart, goal = self.multistart, self._task.margin
        starts = self._students(goal, 3 * start.cost if start else MOST_NUMBERS, multistart.mark(0.35))
        multistart.run(starts, goal, multistart.mark(0.55 if start else 1))
        self._prove_by_rising_size(0.3 if start else 0.5)
        if start and start.cost <= 3 * self._candidates.size and not self._candidates.out_of_time():
            multistart.run([start, *self._narrowed(start, goal)], goal, multistart.mark(1))
            self._prove_by_rising_size(0.5)

    def _untried(self) -> list[Waypoint]:
        """By rising size, the waypoints that may still become the best candidate."""
        passed = chain.from_iterable(descent.waypoints for descent in self.multistart.descents)
        hopeful = (point for point in passed if point.error <= _POLISH_GAIN * self._task.margin)
        smaller = [p for p in hopeful if p not in self._tried and p.numbers < self._candidates.size]
        return sorted(smaller, key=lambda point: (point.numbers, point.error))

    def _prove_by_rising_size(self, share: float) -> None:
        """Try the waypoints, the smallest first, until a proof closes or too many have failed."""
        failures = 0
        candidates = self._candidates
        while failures < _MOST_FAILURES and (points := self._untried()) and not candidates.out_of_time():
            point = points[0]
            self._tried.add(point)
            linked = bool(self._links(to_model(point.draft)))
            provable = self._provable[linked]
            if point.error > _POLISH_GAIN * provable:
                continue
            if (draft := self._unproved(point.draft, linked, share)) is None:
                return
            failures += 1
            # A failure brings new worst inputs or a stricter goal. The waypoints predate them, so descend anew.
            is_stricter = self._provable[linked] < provable
            if failures % 3 == 0 or is_stricter:
                descent = Descent(draft, self._refit, self._provable[linked] * (1 - 0.03 * failures))
                self.multistart.extra(descent)
                if descent.best and not is_stricter:
                    self._tried.update(p for p in points if p.numbers < descent.best.waypoint.numbers)

    def _unproved(self, draft: DraftModel, linked: bool, share: float) -> DraftModel | None:
        """The polished draft, unless its proof closes. A proof that fails lowers the error asked of the next."""
        provable = self._provable[linked]
        for _ in range(4):
            draft, error = self._polished(draft, provable)
            if error > provable:
                break
            if (attempt := self._attempt(draft, share)).kept:
                return None
            if attempt.seen <= provable:
                self._provable[linked] = attempt.seen * float(np.clip(1 / attempt.bound, 0.5, 0.8))
                break
            if len(attempt.points):
                self._refit.remember(draft, attempt.points)
        return draft

    def propose_closest(self, start: DraftModel | None, goal: float) -> None:
        """Move the goal until the smallest draft that meets it has the size that was asked for."""
        multistart, size = self.multistart, self._candidates.size - 1
        starts = [start, *self._narrowed(start, goal)] if start else []
        small_enough: list[Waypoint] = []
        for rounds_left in range(_SIZE_ROUNDS, 0, -1):
            until = multistart.mark(1 / rounds_left)
            multistart.run(chain(starts, self._students(goal, 6 * size, until)), goal, until)
            front = multistart.waypoints
            small_enough = [point for point in front if point.numbers <= size]
            needed = min((point.numbers for point in front if point.error <= goal), default=np.inf)
            goal *= float(np.clip((needed / size) ** 4, 0.1, 5))
            goal = min([goal, *(0.8 * point.error + 1e-15 for point in small_enough)])
            around_size = front[max(len(small_enough) - 1, 0) :][:2]
            starts = [point.draft for point in around_size] or starts
        for point in small_enough[:-3:-1]:
            if not self._candidates.out_of_time():
                self._attempt(self._polished(point.draft, 0.0)[0], 0.3)
