"""What a compression is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.guarantees import Guarantees
from polyverify.model import Layer, Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import Condition, all_of
from polyverify.progress import Deadline, Progress
from polyverify.proving.distance import Comparison
from polyverify.workers import Workers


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
        """The inputs at which the error counts."""
        return ConditionedBox(self.original, self.box, self.where, self.known)

    def successor(self, layers: Sequence[Layer], outputs: Sequence[int]) -> Model:
        """A candidate as it would be stored: confined to the domain, with the original's names and assumptions."""
        where = all_of([self.original.where, self.where])
        origin = replace(self.original.origin, format="polyverify")
        confined = replace(self.original, box=self.box, confined=True, where=where, origin=origin)
        return replace(confined, layers=tuple(layers), outputs=tuple(outputs))

    def comparison(
        self, model: Model, links: Mapping[int, Link] | None, resolution: int | None = None
    ) -> Comparison:
        """For a `successor`, on its domain."""
        return Comparison(
            self.original, model, self.box, links, self.seed, known=self.known, resolution=resolution
        )

    @property
    def dimension(self) -> int:
        """How many inputs the box leaves free."""
        return int((self.box[:, 0] < self.box[:, 1]).sum())

    @property
    def margin(self) -> float:
        """Tuned: the share of eps that the true error may take where a proof has to split the inputs.

        The boxes that it needs grow as (1 - share)**(-inputs/3).
        """
        return {0: 0.98, 1: 0.98, 2: 0.97, 3: 0.94, 4: 0.88, 5: 0.83}.get(self.dimension, 0.78)
