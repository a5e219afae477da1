"""The part of a box where a condition holds, in plain floats: for samples and pictures, never for a proof."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.model.conditions import Condition, holds, renumbered, variables_of
from polyverify.model.network import Model
from polyverify.model.stored_conditions import condition_from

_WALK_STEPS = 12
_TRIES = 5  # in one step, each a third as far as the one before


@dataclass(frozen=True, eq=False)
class ConditionedBox:
    """The points of `box` at which `where` holds of the inputs and of what `model` makes of them."""

    model: Model
    box: Floats
    where: Condition | None = None

    @staticmethod
    def of(claim: Json, model: Model) -> "ConditionedBox":
        """A claim's domain, whose conditions speak of this model."""
        where = claim.get("where")
        return ConditionedBox(model, np.array(claim["box"]), None if where is None else condition_from(where))

    @cached_property
    def _on_nodes(self) -> Condition | None:
        return None if self.where is None else renumbered(self.where, self.model.variable_nodes)

    @cached_property
    def _reads_only_inputs(self) -> bool:
        return self.where is None or max(variables_of(self.where), default=0) < self.model.inputs

    def meets(self, values: Floats) -> Bools:
        """Where the condition holds, given the model's nodes: shape (nodes, n)."""
        if self._on_nodes is None:
            return np.ones(values.shape[1], dtype=bool)
        return holds(self._on_nodes, values)

    def contains(self, points: Floats) -> Bools:
        """For points of shape (n, inputs)."""
        in_box = ((self.box[:, 0] <= points) & (points <= self.box[:, 1])).all(axis=1)
        return np.asarray(
            in_box & self.meets(points.T if self._reads_only_inputs else self.model.values(points))
        )

    def moved_inside(self, points: Floats, known: Floats, rng: np.random.Generator) -> Floats:
        """The points of the box, with those that fail the condition replaced by points that meet it.

        The new ones are the ends of random walks from the others and from `known` points, so that a domain of
        any small volume is filled. If no point at all meets the condition, there are none.
        """
        if self.where is None:
            return points
        inside = self.contains(points)
        starts = np.vstack([points[inside], known[self.contains(known)]])
        if not len(starts):
            return starts
        walkers = starts[rng.integers(len(starts), size=np.count_nonzero(~inside))]
        for step in range(_WALK_STEPS if len(walkers) else 0):
            # Steps towards the rest of the box open the cloud up, and steps along its own chords follow its shape.
            ends = (
                points[~inside]
                if step % 3 == 0
                else walkers + rng.permutation(walkers) - rng.permutation(walkers)
            )
            self._step(walkers, rng.permutation(ends) if step % 3 == 0 else ends, rng)
        moved = points.copy()
        moved[~inside] = walkers
        return moved

    def _step(self, walkers: Floats, ends: Floats, rng: np.random.Generator) -> None:
        """Move each walker, in place, as far towards its end as one of a few tries stays inside."""
        waiting, shares = np.arange(len(walkers)), rng.uniform(0.33, 1, (len(walkers), 1))
        for _ in range(_TRIES):
            tried = np.clip(walkers[waiting] + shares[waiting] * (ends - walkers)[waiting], *self.box.T)
            inside = self.contains(tried)
            walkers[waiting[inside]] = tried[inside]
            waiting, shares = waiting[~inside], shares / 3
            if not len(waiting):
                return
