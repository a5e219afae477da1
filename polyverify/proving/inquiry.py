"""What the searches of `bounds` share: one model, the questions about it, and the prover for its program."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.claims.bounds import BoundsQuestions
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import JudgedEntry, QuestionKeys, RequirementEntry, Steps
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.stored_conditions import stored_conditions
from polyverify.proving.domains import DomainProver
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import FEW_INPUTS
from polyverify.search.sampling import Landmarks, survey


class Inquiry(DomainProver):
    """Requirements on a model and the formulas `of` which the extremes are wanted, as the checker reads them.

    `question` has these as keys of a claim. `points` is a sample of the domain, and an empty one is an error.
    """

    def __init__(
        self,
        domain: ConditionedBox,
        requirements: list[RequirementEntry],
        seed: int,
        limits: Limits,
        of: list[Steps] | None = None,
    ) -> None:
        self.requirements = requirements
        where = None if domain.where is None else stored_conditions(domain.where)
        self.question: QuestionKeys = {"box": domain.box.tolist(), "where": where, "of": of}
        asked = {**self.question, "requirements": requirements}
        self.questions = BoundsQuestions(asked, Network(domain.model.content))
        points = survey([domain.model], domain.box, np.random.default_rng(seed), domain.where)
        many_inputs = self.questions.free.sum() > FEW_INPUTS
        super().__init__([domain.model], self.questions.stated, points, coarse=many_inputs)
        self.move_inside(limits, domain.known)

    def both_ways(self, nodes: Sequence[int], labels: Sequence[int], prefix: str = "") -> dict[str, Quantity]:
        """Each node and then each node negated, under the names that the checker gives their inequalities."""
        pairs = list(zip(labels, map(self.node, nodes), strict=True))
        highest = {f"{prefix}max {label}": quantity for label, quantity in pairs}
        return highest | {f"{prefix}min {label}": -quantity for label, quantity in pairs}

    def slope_sample(self, count: int) -> Floats:
        """So many of the `points`, and others on the edges' narrow features, where slopes are steepest."""
        features = Landmarks(self.model, self.points).between(self.points[:256], self.points[1:257], 256)
        return np.vstack([self.points[:count], features])

    def judged(self, place: int, holds: bool, suspects: Sequence[Floats] = ()) -> JudgedEntry:
        """The entry for a requirement that `holds`, or else that one of the suspect sets of points may refute."""
        required = self.requirements[place]
        if holds:
            return {**required, "points": [], "verdict": "proved"}
        with np.errstate(all="ignore"):
            for points in suspects:
                inside = self.stated.values_at(points)[1].all()
                if inside and self.questions.is_violated(place, dict(required), points.tolist()):
                    return {**required, "points": points.tolist(), "verdict": "refuted"}
        return {**required, "points": [], "verdict": "undecided"}


def populated(domain: ConditionedBox, seed: int, limits: Limits) -> ConditionedBox:
    """The domain, knowing points that are spread over it. An empty one is an error."""
    if domain.where is None:
        return replace(domain, known=None)
    with np.errstate(all="ignore"):
        return replace(domain, known=Inquiry(domain, [], seed, limits).points[:1024])
