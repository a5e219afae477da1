"""Putting candidates to the verifier, and keeping the best one whose proof closed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.outcome import successor
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.progress import Deadline, Progress
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import MOST_VARIABLES
from polyverify.search.sampling import edge_count
from polyverify.verification.distance import Comparison, Proposal
from polyverify.workers import Workers

# Tuned: boxes times edges for all proofs at effort 1, about a third of the default time-out.
_PROOF_WORK = 8e7
_GAP = 0.03


@dataclass(frozen=True)
class Task:
    """The smallest model within `eps` or, without one, the closest of at most `max_size` numbers."""

    original: Model
    box: Floats
    eps: Floats | None
    max_size: int | None
    effort: float
    seed: int
    deadline: Deadline
    workers: Workers
    progress: Progress

    @property
    def dimension(self) -> int:
        return int((self.box[:, 0] < self.box[:, 1]).sum())

    @property
    def splittable(self) -> bool:
        return self.dimension <= MOST_VARIABLES

    @property
    def margin(self) -> float:
        """Tuned: the share of eps that the true error may take. The boxes needed grow as (1 - share)**(-inputs/3)."""
        return {0: 0.98, 1: 0.98, 2: 0.97, 3: 0.94, 4: 0.88, 5: 0.83}.get(self.dimension, 0.78)


@dataclass(frozen=True)
class Ruling:
    """In units of eps: the error found at `points`, and the bound. `kept` says that the candidate is now the best."""

    kept: bool
    seen: float
    bound: float
    points: Floats


class Referee:
    def __init__(self, task: Task, units: Floats) -> None:
        self.task, self.units = task, units
        self.best: tuple[Model, Comparison, Proposal] | None = None
        self.notes: Json = {}  # on the best
        self.reasons: list[str] = []
        self.timed_out = False
        self._work = _PROOF_WORK * task.effort

    @property
    def size(self) -> int:
        """What a candidate must undercut."""
        if self.task.eps is None:
            return (self.task.max_size or 0) + 1
        return (self.best[0] if self.best else self.task.original).numbers

    @property
    def bound(self) -> float:
        return float((self.best[2].claim["bounds"] / self.units).max()) if self.best else np.inf

    @property
    def deadline(self) -> Deadline:
        """For any further search: what is kept must still be checked and written."""
        return Deadline(self.task.deadline.end - (self.best[2].check_seconds if self.best else 0))

    def out_of_time(self, needed: float = 0.0) -> bool:
        self.timed_out |= (late := self.deadline.left <= needed)
        return late

    def judge(self, candidate: Model, share: float, links: Mapping[int, Link] | None = None) -> Ruling:
        """Try a proof with this share of the boxes that are left."""
        task, nowhere = self.task, self.task.box.T[:0]
        model = successor(task.original, task.box, candidate.layers, candidate.outputs)
        if model.numbers >= self.size:
            return Ruling(False, 0.0, np.inf, nowhere)
        task.progress(f"Proving: {model.numbers:,} numbers", 0.5)
        try:
            comparison = Comparison(task.original, model, task.box, links, task.seed)
            proposal = self._proposal(comparison, share)
        except InputError:  # the candidate overflows somewhere
            return Ruling(False, np.inf, np.inf, nowhere)
        self._work -= proposal.effort * self._box_work(comparison)
        self.timed_out |= proposal.notes["timed_out"]
        seen, bound = (float((own / self.units).max()) for own in (comparison.seen, proposal.claim["bounds"]))
        if kept := proposal.holds and (task.eps is not None or bound < self.bound):
            self.best, self.notes = (model, comparison, proposal), {}
        else:
            self.reasons.append(
                f"a model of {model.numbers:,} numbers could only be proved within {bound:.3g} times eps"
            )
        return Ruling(kept, seen, bound, comparison.record.at)

    @staticmethod
    def _box_work(comparison: Comparison) -> float:
        """Carrying differences doubles the cost of a box."""
        return (20 + sum(map(edge_count, comparison.models))) * (
            1 if comparison.prepared.choices["links"] else 0.5
        )

    def _proposal(self, comparison: Comparison, share: float) -> Proposal:
        task, boxes = self.task, max(1, int(share * self._work / self._box_work(comparison)))
        if task.eps is None:
            return comparison.prove(None, _GAP, Limits(boxes, task.deadline.share(0.5)), units=self.units)
        return comparison.prove(task.eps, None, Limits(boxes, task.deadline, impatient=True))

    def winner(self) -> tuple[Model, Proposal] | None:
        """The best candidate, with its bound brought near its witness if that is cheap."""
        if self.best is None:
            return None
        model, comparison, proposal = self.best
        boxes = int(0.04 * _PROOF_WORK * self.task.effort / self._box_work(comparison))
        if self.task.splittable and self.task.eps is not None and 2 * proposal.effort < boxes:
            tighter = comparison.prove(self.task.eps, _GAP, Limits(boxes, self.task.deadline))
            self.timed_out |= tighter.notes["timed_out"]
            if tighter.holds and tighter.claim["bound"] < proposal.claim["bound"]:
                return model, tighter
        return model, proposal
