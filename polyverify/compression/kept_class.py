"""The guarantee behind `compress --keep-class`: beyond a margin, the compressed model picks the original's class.

A model with a head is compressed without it. The head is put back afterwards, unchanged, so that the checker
recognises it and the margin is one of the scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.checker.claims.distance import distances_at
from polyverify.checker.claims.score_distance import STEEPEST, output_bound
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import DomainKeys, MarginEntry
from polyverify.compression.guarantees import Examination, Guarantees
from polyverify.compression.outcome import Compression, sealed
from polyverify.compression.shrinking.task import Task
from polyverify.digits import below
from polyverify.errors import InputError
from polyverify.model import Graph, Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.proving.agreement import margin_limit
from polyverify.proving.distance import Comparison, Proposal, distance_claim
from polyverify.proving.margins import MarginSearch
from polyverify.proving.scoring import Classifier, head_name, threshold_for
from polyverify.readers.activations import activate
from polyverify.search.branch_and_bound import Limits


@dataclass
class KeptClass:
    """The guarantee that the class stays wherever the original's leads by more than `limit`.

    The `domain` is that of the original, which ends in `head` if that is given, as its candidates then do. The
    margin is `implied` if every candidate is proved so near the original that it follows.
    """

    domain: ConditionedBox
    limit: float
    threshold: float | None
    head: str | None
    seed: int
    implied: bool = False
    key: str = "keep_class"

    @staticmethod
    def of(
        domain: ConditionedBox, margin: float | str, threshold: float | str | None, seed: int
    ) -> "KeptClass":
        """The guarantee for a margin and a threshold as the user gave them."""
        head = head_name(domain.model)
        limit = margin_limit(margin).number
        return KeptClass(domain, limit, threshold_for(domain.model, threshold, head), head, seed)

    def score_eps(self, eps: Floats | None = None) -> Floats:
        """An error of the scores that is sure to keep the class and, if there is a head, the outputs within `eps`."""
        outputs = len(self.domain.model.outputs)
        allowed = self.limit / min(outputs, 2)  # two scores may move towards each other
        if eps is not None and self.head is not None:
            allowed = min(allowed, eps.min() / float(STEEPEST[self.head]))
        return np.full(outputs, allowed)

    def within(self, eps: Floats | None) -> "KeptClass":
        """The guarantee for candidates whose outputs are within `eps` of the original's."""
        implied = self.head is None and eps is not None and np.sort(eps)[-2:].sum() <= self.limit
        return replace(self, implied=bool(implied))

    def for_scores(self, task: Task) -> Task:
        """The task for the model without its head. A threshold moves to the score, to within rounding."""
        classifier = Classifier.of(task.original, self.head, self.threshold)
        scores, level = classifier.headless, classifier.scores.level
        task = replace(task, original=scores, deadline=task.deadline.share(0.8))
        if task.max_size is None:
            return replace(task, eps=self.score_eps(task.eps), guarantees=Guarantees())
        head_size = self.domain.model.numbers - scores.numbers
        if task.max_size <= head_size:
            raise InputError(
                f"The final {self.head} alone takes {head_size:,} numbers; allow a greater size."
            )
        threshold = None if level is None else float(level[0])
        kept = replace(self, domain=replace(self.domain, model=scores), threshold=threshold, head=None)
        return replace(task, max_size=task.max_size - head_size, guarantees=Guarantees((kept,)))

    def with_head(self, scores: Model) -> Model:
        """A model of the scores with the original's head behind it."""
        assert self.head is not None
        graph = Graph(scores.nodes)
        outputs = activate(graph, scores.outputs, self.head)
        return replace(scores, layers=(*scores.layers, *graph.model(outputs).layers), outputs=outputs)

    def mended(self, candidate: Model, allowed: Floats, worst: Floats) -> Model:
        """The candidate as it is, since only a smaller error helps to keep the class."""
        return candidate

    def _search(self, candidate: Model, links: Mapping[int, Link] | None = None) -> MarginSearch:
        """The search for the largest lead of the original that a candidate overturns."""
        first = Classifier.of(self.domain.model, self.head, self.threshold)
        second = Classifier.of(candidate, self.head, self.threshold)
        return MarginSearch((first, second), self.domain, self.seed, links)

    def examine(self, candidate: Model, comparison: Comparison, limits: Limits) -> Examination:
        """Try to prove the margin for a candidate, with the links that its distance used."""
        return self._examined(self._search(candidate, comparison.links), limits)

    def _examined(self, search: MarginSearch, limits: Limits) -> Examination:
        """The evidence that a search gives for the margin, or else why it is not kept."""
        if self.implied:
            claim: MarginEntry = {**search.claim(self.limit * (1 - 1e-9)), "limit": self.limit}
            return Examination({"keep_class": claim}, {self.key: None})
        found = search.prove(self.limit, None, limits)
        if found.claim["margin"] < self.limit:
            claim = {**found.claim, "limit": self.limit}
            return Examination({"keep_class": claim}, {self.key: found.proof}, found.check_seconds)
        if search.record.lead > self.limit:
            return Examination(fault=f"overturns a lead of about {below(search.record.lead, 3)}")
        return Examination(timed_out=found.proved.timed_out, fault="could not be proved to keep the class")

    def restored(self, of_scores: Compression, task: Task) -> Compression:
        """From a compression of the scores, that of the whole model. `task` is the one for the whole model."""
        headed = self.with_head(of_scores.model)
        compressed = task.successor(headed.layers, headed.outputs)
        kept = replace(self, implied=task.max_size is None and bool(of_scores))
        examination = kept._examined(self._search(compressed), Limits(deadline=task.deadline.share(0.6)))
        # Probabilities are steepest where the classes meet, so the margin's witness is the likelier one.
        margin = examination.claim.get("keep_class")
        overturned = [margin["witness"]["x"]] if margin and margin["witness"] else []
        points = np.array([of_scores.witness.x, *overturned])
        proposal = self._distance_through_head(of_scores, compressed, task.eps, points)
        return sealed(task.original, compressed, examination.added_to(proposal), {})

    def _distance_through_head(
        self, of_scores: Compression, compressed: Model, eps: Floats | None, points: Floats
    ) -> Proposal:
        """The distance of the outputs from that of the scores, with the better of some `points` as its witness."""
        assert self.head is not None
        bound = float(output_bound(self.head, of_scores.bound))  # exact, since the factor is a power of 2
        with np.errstate(all="ignore"):
            networks = Network(self.domain.model.content), Network(compressed.content)
            shown = np.nan_to_num(distances_at(*networks, points).lo)
        ones = np.ones(len(shown))
        claim = distance_claim(of_scores.bundle.claim_as(DomainKeys), bound * ones, eps, points, shown, ones)
        proof = {key: of_scores.bundle.certificate["proof"][key] for key in ("choices", "trees")}
        proof["scores"] = {"head": self.head, "bounds": list(of_scores.bounds)}
        return Proposal(claim, proof, {"timed_out": of_scores.timed_out}, 0.0)
