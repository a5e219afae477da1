"""Putting candidates to the verifier, and keeping the best one whose proof closed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.guarantees import Examination, Guarantees
from polyverify.compression.outcome import successor
from polyverify.errors import InputError
from polyverify.model import Layer, Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import Condition
from polyverify.progress import Deadline, Progress
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import MOST_VARIABLES
from polyverify.search.sampling import edge_count, random_points
from polyverify.verification.distance import Comparison, Proposal
from polyverify.workers import Workers

# Tuned: boxes times edges for all proofs at effort 1, about a third of the default time-out.
_PROOF_WORK = 8e7
_GAP = 0.03
_GUARANTEE_WORK = 1e7  # tuned: boxes times edges for one candidate's guarantees
_MENDINGS = 3  # for one candidate, each with the counterexamples to the last


@dataclass(frozen=True)
class Task:
    """The smallest model within `eps` or, without one, the closest of at most `max_size` numbers.

    The error counts only `where` a condition on the inputs holds, as it does at the `known` points.
    """

    original: Model
    box: Floats
    eps: Floats | None
    max_size: int | None
    effort: float
    seed: int
    deadline: Deadline
    workers: Workers
    progress: Progress
    where: Condition | None = None
    known: Floats | None = None
    guarantees: Guarantees = field(default_factory=Guarantees)

    @property
    def domain(self) -> ConditionedBox:
        return ConditionedBox(self.original, self.box, self.where, self.known)

    def successor(self, layers: Sequence[Layer], outputs: Sequence[int]) -> Model:
        """A candidate as it would be stored."""
        return successor(self.original, self.box, layers, outputs, self.where)

    def comparison(self, model: Model, links: Mapping[int, Link] | None) -> Comparison:
        """For a `successor`, on its domain."""
        return Comparison(self.original, model, self.box, links, self.seed, known=self.known)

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
        self._examination = Examination()  # of the best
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
        checking = self._examination.check_seconds + (self.best[2].check_seconds if self.best else 0)
        return Deadline(self.task.deadline.end - checking)

    def out_of_time(self, needed: float = 0.0) -> bool:
        self.timed_out |= (late := self.deadline.left <= needed)
        return late

    def judge(self, candidate: Model, share: float, links: Mapping[int, Link] | None = None) -> Ruling:
        """Try a proof with this share of the boxes that are left, after mending what the guarantees need."""
        task, worst = self.task, self.task.box.T[:0]
        model, tried = task.successor(candidate.layers, candidate.outputs), None
        ruling = Ruling(False, 0.0, np.inf, worst)
        for _ in range(_MENDINGS if model.numbers < self.size else 0):
            allowed = self.units * (task.margin if task.eps is not None else self._sampled_error(model))
            mended = task.guarantees.mended(model, allowed, worst)
            if tried is not None and (mended is model or self.out_of_time()):
                break
            ruling, tried = self._ruling(mended, share, links), mended
            if ruling.kept:
                break
            worst = np.vstack([worst, ruling.points])
        return ruling

    def _sampled_error(self, model: Model) -> float:
        """Without an eps, mending may add a little to the error that a candidate has."""
        if not self.task.guarantees:
            return 1.0
        rng = np.random.default_rng(self.task.seed)
        points = self.task.domain.moved_inside(random_points(self.task.box, 1024, rng), rng)
        errors = np.abs(model.evaluate(points) - self.task.original.evaluate(points)) / self.units
        return 1.2 * float(errors.max()) + 1e-12

    def examine(self, model: Model, comparison: Comparison) -> Examination:
        """Try to prove the guarantees of a candidate."""
        boxes = int(_GUARANTEE_WORK * self.task.effort / (20 + edge_count(model)))
        limits = Limits(max(boxes, 2), self.deadline.share(0.5), impatient=True)
        examination = self.task.guarantees.examine(model, comparison, limits)
        self.timed_out |= examination.timed_out
        return examination

    def _ruling(self, model: Model, share: float, links: Mapping[int, Link] | None) -> Ruling:
        task, nowhere = self.task, self.task.box.T[:0]
        task.progress(f"Proving: {model.numbers:,} numbers", 0.5)
        try:
            comparison = task.comparison(model, links)
            proposal = self._proposal(comparison, share)
        except InputError:  # the candidate overflows somewhere
            return Ruling(False, np.inf, np.inf, nowhere)
        self._work -= proposal.effort * self._box_work(comparison)
        self.timed_out |= proposal.notes["timed_out"]
        seen, bound = (float((own / self.units).max()) for own in (comparison.seen, proposal.claim["bounds"]))
        if kept := proposal.holds and (task.eps is not None or bound < self.bound):
            if not (examination := self.examine(model, comparison)).kept:
                self.reasons.append(f"a model of {model.numbers:,} numbers {examination.fault}")
                # A bound past eps makes each stage try a closer candidate next.
                return Ruling(False, seen, max(bound, 1.5), comparison.record.at)
            self.best, self.notes, self._examination = (model, comparison, proposal), {}, examination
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
                proposal = tighter
        return model, self._examination.added_to(proposal)
