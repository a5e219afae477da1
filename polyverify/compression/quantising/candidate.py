"""One model of integer splines, with its code and its comparison with the original."""

from dataclasses import dataclass, replace
from functools import cached_property

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.integer.claim import IntegerCode
from polyverify.checker.network.graph import Network
from polyverify.compression.quantising.assembly import Assembled
from polyverify.compression.shrinking.task import Task
from polyverify.model import Model
from polyverify.progress import Deadline
from polyverify.proving.distance import Comparison
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import edge_count

_PROOF_WORK = 4e7  # tuned: boxes times edges for one proof at effort 1
_GRID_BOXES, _GRID_WORK = 1 << 12, 1 << 20  # tuned: boxes, and boxes times nodes and edges
_WIDE_CELLS = 48  # tuned: with the 16 that a wide model gets, a quarter of its bound is the tables' error


@dataclass(frozen=True, eq=False)
class IntegerCandidate:
    """A proposed answer to a task. Everything about it is worked out when it is first asked for."""

    task: Task
    parts: Assembled

    @cached_property
    def model(self) -> Model:
        """The candidate as it would be stored."""
        return self.task.successor(self.parts.layers, self.parts.outputs)

    @cached_property
    def hints(self) -> Json:
        """The entries of an export's proof. The analysis of the rounding cuts each input into `parts`."""
        size = (self.model.nodes + edge_count(self.model)) * len(self.model.outputs)
        parts = int(min(_GRID_BOXES, _GRID_WORK // size) ** (1 / self.model.inputs) + 1e-9)
        helpful = parts if parts >= 4 else 1
        return {"grids": self.parts.grids, "parts": helpful, "streamed": self.parts.streamed}

    @cached_property
    def code(self) -> IntegerCode:
        """The checker's integer code for the model, which knows its bytes and its rounding."""
        return IntegerCode(Network(self.model.content), self.task.box.tolist(), self.hints)

    @cached_property
    def comparison(self) -> Comparison:
        """The search for the model's distance from the original."""
        return self.task.comparison(
            self.model, self.parts.links, _WIDE_CELLS if self.parts.streamed else None
        )

    def room(self, eps: Floats) -> Floats:
        """What the integer code leaves of eps for the model's own error."""
        return (eps - self.code.rounding.total) * (1 - 1e-7)

    def centred(self) -> "IntegerCandidate":
        """The candidate with each output moved to the middle of the largest errors seen above and below it."""
        points = self.comparison.record.at
        errors = self.model.evaluate(points) - self.task.original.evaluate(points)
        return replace(self, parts=self.parts.moved(-(errors.min(axis=0) + errors.max(axis=0)) / 2))

    def limits(self, deadline: Deadline, impatient: bool = False) -> Limits:
        """What one proof about this candidate may spend."""
        edges = 20 + edge_count(self.task.original) + edge_count(self.model)
        return Limits(max(1, int(_PROOF_WORK * self.task.effort / edges)), deadline, impatient)
