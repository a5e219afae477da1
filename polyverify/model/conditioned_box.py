"""The part of a box where a condition holds, in plain floats: for samples and pictures, never for a proof."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.claim_shapes import DomainKeys
from polyverify.model.boxes import in_box
from polyverify.model.conditions import Condition, holds, renumbered, variables_of
from polyverify.model.model import Model
from polyverify.model.stored_conditions import condition_from

_WALK_STEPS = 9
_SHORTENINGS = 1, 1 / 4, 1 / 32, 1 / 1024  # of a move, tried in turn until it stays inside


@dataclass(frozen=True, eq=False)
class ConditionedBox:
    """The points of `box` at which `where` holds of the inputs and of what `model` makes of them.

    Some of the `known` points, of shape (n, inputs), may lie inside.
    """

    model: Model
    box: Floats
    where: Condition | None = None
    known: Floats | None = None

    @staticmethod
    def of(claim: DomainKeys, model: Model) -> "ConditionedBox":
        """A claim's domain, whose conditions speak of this model."""
        where = claim.get("where")
        return ConditionedBox(model, np.array(claim["box"]), None if where is None else condition_from(where))

    @cached_property
    def _on_nodes(self) -> Condition | None:
        """The condition, renumbered from its own variables to the model's nodes."""
        return None if self.where is None else renumbered(self.where, self.model.variable_nodes)

    @cached_property
    def _reads_only_inputs(self) -> bool:
        """Whether the condition can be tested without evaluating the model."""
        return self.where is None or max(variables_of(self.where), default=0) < self.model.inputs

    def meets(self, values: Floats) -> Bools:
        """At which of n points the condition holds, given all the model's nodes there, of shape (nodes, n)."""
        if self._on_nodes is None:
            return np.ones(values.shape[1], dtype=bool)
        return holds(self._on_nodes, values)

    def contains(self, points: Floats) -> Bools:
        """Which of the points, of shape (n, inputs), lie in the box and meet the condition."""
        values = points.T if self._reads_only_inputs else self.model.values(points)
        return in_box(points, self.box) & self.meets(values)

    def moved_inside(self, points: Floats, rng: np.random.Generator) -> Floats:
        """Points of the box, with those that fail the condition replaced as `spread_inside` does it."""
        if self.where is None:
            return points
        known = points[:0] if self.known is None else self.known[self.contains(self.known)]
        return spread_inside(self.contains, self.box, points, known, rng)


def spread_inside(
    contains: Callable[[Floats], Bools], box: Floats, points: Floats, known: Floats, rng: np.random.Generator
) -> Floats:
    """The points, with those outside a domain replaced by points inside it. If none is known, there are none.

    The new ones are the ends of random walks from the others and from the `known` points of the domain, so that
    a domain of any small volume is filled.
    """
    inside = contains(points)
    starts = np.vstack([points[inside], known])
    if not len(starts):
        return starts
    walkers = starts[rng.integers(len(starts), size=np.count_nonzero(~inside))]
    for step in range(_WALK_STEPS if len(walkers) else 0):
        # Moves towards the rest of the box open the cloud up, and moves along its own chords follow its shape.
        if step % 3 == 0:
            moves = rng.permutation(points[~inside]) - walkers
        else:
            moves = rng.permutation(walkers) - rng.permutation(walkers)
        waiting = np.arange(len(walkers))
        moves = moves * rng.uniform(0.25, 1, (len(walkers), 1))
        for shortening in _SHORTENINGS:
            tried = np.clip(walkers[waiting] + shortening * moves[waiting], *box.T)
            stays = contains(tried)
            walkers[waiting[stays]] = tried[stays]
            if not len(waiting := waiting[~stays]):
                break
    moved = points.copy()
    moved[~inside] = walkers
    return moved
