"""What the searches of `bounds` share: one model, the questions about it, and the prover for its program."""

from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.claims.bounds import BoundsQuestions
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import QuestionKeys, RequirementEntry
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.stored_conditions import stored_conditions
from polyverify.proving.domains import climber_on, points_inside
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import FEW_INPUTS, Preparation, Prepared
from polyverify.search.prover import Prover
from polyverify.search.sampling import survey
from polyverify.search.witness import Climber

_COARSE_CELLS = 48  # tuned: where the Lagrangian rule does the work, the program only gives it first ranges


class Inquiry:
    """A question about a model. The attribute `model` has the nodes that the question appends.

    `points` is a sample of the domain, for which some `known` inputs may help. An empty domain is an error.
    """

    def __init__(
        self, model: Model, question: QuestionKeys, seed: int, limits: Limits, known: Floats | None = None
    ) -> None:
        box = np.array(question["box"])
        self.questions = BoundsQuestions(dict(question), Network(model.content))
        self.stated = self.questions.stated
        self.points = survey([model], box, np.random.default_rng(seed))
        self.preparation = Preparation([model], box, self.points, stated=self.stated)
        self.model, self.box = self.preparation.models[0], box
        self.use(
            self.preparation.build(finest=None if self.questions.free.sum() <= FEW_INPUTS else _COARSE_CELLS)
        )
        self.points = points_inside(self.preparation, self.prover, limits, known)

    def use(self, prepared: Prepared) -> None:
        """Work with this program from now on."""
        self.prepared, self.prover = prepared, Prover(prepared)
        self.domain = self.stated.on(prepared.program)

    def quantity(self, node: int) -> Quantity:
        return Quantity((self.prepared.program.views[0][node],))

    def both_ways(
        self, nodes: list[int], prefix: str = "", labels: range | None = None
    ) -> dict[str, Quantity]:
        """Each node and then each node negated, under the names that the checker gives their inequalities."""
        pairs = list(zip(labels or nodes, map(self.quantity, nodes), strict=True))
        highest = {f"{prefix}max {label}": quantity for label, quantity in pairs}
        return highest | {f"{prefix}min {label}": -quantity for label, quantity in pairs}

    def climber(self, quantities: dict[str, Quantity]) -> Climber:
        return climber_on(self.preparation, self.prepared, list(quantities.values()), self.points)

    def is_violated(self, place: int, requirement: RequirementEntry, points: Floats) -> bool:
        """Whether the checker takes these points as a counterexample."""
        with np.errstate(all="ignore"):
            inside = self.stated.values_at(points)[1].all()
            return bool(inside and self.questions.is_violated(place, dict(requirement), points.tolist()))


def populated(domain: ConditionedBox, seed: int, limits: Limits) -> ConditionedBox:
    """The domain, knowing points that are spread over it. An empty one is an error."""
    if domain.where is None:
        return replace(domain, known=None)
    question: QuestionKeys = {
        "box": domain.box.tolist(),
        "where": stored_conditions(domain.where),
        "of": None,
        "requirements": [],
    }
    with np.errstate(all="ignore"):
        return replace(
            domain, known=Inquiry(domain.model, question, seed, limits, domain.known).points[:1024]
        )
