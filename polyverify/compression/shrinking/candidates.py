"""Trying to prove candidates, and keeping the best one whose proof closed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.guarantees import Examination
from polyverify.compression.shrinking.task import Task
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.progress import Deadline
from polyverify.proving.distance import Comparison, Proposal
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import edge_count, random_points
from polyverify.workers import Workers

_PROOF_WORK = 30.0  # tuned: nominal seconds for all proofs at effort 1
_TIGHTENING_SHARE = 0.02  # of that, to bring the result's bound near its witness
_GAP = 0.03
_GUARANTEE_WORK = 1e7  # tuned: boxes times edges for one candidate's guarantees
_MENDINGS = 3  # for one candidate, each with the counterexamples to the last


@dataclass(frozen=True)
class ProofAttempt:
    """How a proof went, in units of eps: the largest error `seen`, at one of `points`, and the `bound`.

    `kept` says that the candidate is now the best.
    """

    kept: bool
    seen: float
    bound: float
    points: Floats


@dataclass(frozen=True)
class _ProvedCandidate:
    """A model with the proofs of its distance and of its guarantees."""

    model: Model
    comparison: Comparison
    proposal: Proposal
    examination: Examination


def _work_of_a_box(comparison: Comparison) -> float:
    """What one box of a proof costs, in nominal seconds, which are counted and so repeat from run to run."""
    return comparison.prepared.work(1 << 16) / (1 << 16)


class Candidates:
    """Shares out the work for proofs. Errors are in `units`, one for each output: eps, or else its span.

    `notes` describe the best candidate, and `reasons` say why others failed.
    """

    def __init__(self, task: Task, units: Floats) -> None:
        self.task = task
        self.units = units
        self.best: _ProvedCandidate | None = None
        self.notes: Json = {}
        self.reasons: list[str] = []
        self.timed_out = False
        self._setup_seconds = 0.0  # of the last proof, before its search could heed a deadline
        self.threads = Workers(task.workers.jobs)
        self._work_left = _PROOF_WORK * task.effort

    @property
    def size(self) -> int:
        """What a candidate must undercut."""
        if self.task.eps is None:
            return (self.task.max_size or 0) + 1
        return (self.best.model if self.best else self.task.original).numbers

    @property
    def deadline(self) -> Deadline:
        """For any further search: what is kept must still be checked and written."""
        if self.best is None:
            return self.task.deadline
        checking = self.best.examination.check_seconds + self.best.proposal.check_seconds
        return Deadline(self.task.deadline.end - checking)

    def out_of_time(self, needed: float = 0.0) -> bool:
        """Whether too little time is left for another proof or for `needed` seconds. That counts as a time-out."""
        is_late = self.deadline.left <= max(needed, 2 * self._setup_seconds)
        self.timed_out |= is_late
        return is_late

    def attempt(
        self, candidate: Model, share: float, links: Mapping[int, Link] | None = None
    ) -> ProofAttempt:
        """Try a proof with this share of the work that is left, after mending what the guarantees need.

        A proof that aims at eps stops once it expects to fail.
        """
        task = self.task
        model = task.successor(candidate.layers, candidate.outputs)
        worst = task.box.T[:0]
        attempt = ProofAttempt(False, 0.0, np.inf, worst)
        if model.numbers >= self.size:
            return attempt
        for turn in range(_MENDINGS):
            allowed = self.units * (task.margin if task.eps is not None else self._sampled_error(model))
            mended = task.guarantees.mended(model, allowed, worst)
            if turn and (mended is model or self.out_of_time()):
                break
            attempt = self._attempt(mended, share, links)
            if attempt.kept:
                break
            worst = np.vstack([worst, attempt.points])
        return attempt

    def _sampled_error(self, model: Model) -> float:
        """Without an eps, mending may add a little to the error that a candidate has."""
        if not self.task.guarantees:
            return 1.0
        rng = np.random.default_rng(self.task.seed)
        points = self.task.domain.moved_inside(random_points(self.task.box, 1024, rng), rng)
        errors = np.abs(model.evaluate(points) - self.task.original.evaluate(points)) / self.units
        return 1.2 * float(errors.max()) + 1e-12

    def _examine(self, model: Model, comparison: Comparison) -> Examination:
        """Try to prove the guarantees of a candidate."""
        boxes = int(_GUARANTEE_WORK * self.task.effort / (20 + edge_count(model)))
        limits = Limits(max(boxes, 2), self.deadline.share(0.5), True, self.threads)
        examination = self.task.guarantees.examine(model, comparison, limits)
        self.timed_out |= examination.timed_out
        return examination

    def _bound(self, proposal: Proposal) -> float:
        """The largest of a proposal's bounds, in units."""
        return float((proposal.claim["bounds"] / self.units).max())

    def _attempt(self, model: Model, share: float, links: Mapping[int, Link] | None) -> ProofAttempt:
        """Try to prove one model's distance and then its guarantees. If both hold, it becomes the best."""
        self.task.progress(f"Proving: {model.numbers:,} numbers", 0.5)
        try:
            start = time.monotonic()
            comparison = self.task.comparison(model, links)
            self._setup_seconds = time.monotonic() - start
            proposal = self._prove(comparison, share)
        except InputError:  # the candidate overflows somewhere
            return ProofAttempt(False, np.inf, np.inf, self.task.box.T[:0])
        seen = float((comparison.seen / self.units).max())
        bound = self._bound(proposal)
        is_closer = self.best is None or bound < self._bound(self.best.proposal)
        if not proposal.holds or (self.task.eps is None and not is_closer):
            fault = f"could only be proved within {bound:.3g} times eps"
        elif (examination := self._examine(model, comparison)).kept:
            self.best = _ProvedCandidate(model, comparison, proposal, examination)
            self.notes = {}
            return ProofAttempt(True, seen, bound, comparison.record.at)
        else:
            fault = str(examination.fault)
            bound = max(bound, 1.5)  # past eps, so that each stage tries a closer candidate next
        self.reasons.append(f"a model of {model.numbers:,} numbers {fault}")
        return ProofAttempt(False, seen, bound, comparison.record.at)

    def _prove(self, comparison: Comparison, share: float) -> Proposal:
        """Aim at eps or, without one, at a bound near the witness, with this share of the work that is left."""
        boxes = max(1, int(share * self._work_left / _work_of_a_box(comparison)))
        if self.task.eps is None:
            limits = Limits(boxes, self.task.deadline.share(0.5), False, self.threads)
            proposal = comparison.prove(None, _GAP, limits, units=self.units)
        else:
            # On a slow machine, a proof that fails must leave time to prove a more modest candidate.
            deadline = self.deadline.share(min(1, 0.4 + share) if self.best else 1)
            limits = Limits(boxes, deadline, True, self.threads)
            proposal = comparison.prove(self.task.eps, None, limits)
        self._work_left -= min(proposal.effort, boxes) * _work_of_a_box(comparison)
        self.timed_out |= proposal.notes["timed_out"]
        return proposal

    def winner(self) -> tuple[Model, Proposal] | None:
        """The best candidate, with its bound brought near its witness if that is cheap."""
        if (best := self.best) is None:
            return None
        proposal = best.proposal
        boxes = int(_TIGHTENING_SHARE * _PROOF_WORK * self.task.effort / _work_of_a_box(best.comparison))
        is_cheap = 2 * proposal.effort < boxes and best.comparison.prepared.edges <= 4000
        if self.task.eps is not None and is_cheap and not self.deadline.passed:
            limits = Limits(boxes, self.deadline, False, self.threads)
            tighter = best.comparison.prove(self.task.eps, _GAP, limits)
            self.timed_out |= tighter.notes["timed_out"]
            if tighter.holds and tighter.claim["bound"] < proposal.claim["bound"]:
                proposal = tighter
        return best.model, best.examination.added_to(proposal)
