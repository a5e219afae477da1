"""Leaving time for the check, whose cost grows with the terms that it must tabulate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Ints
from polyverify.compression.merging.error_budget import ErrorBudget
from polyverify.compression.merging.merge_edges import MergedEdge
from polyverify.fitting.outgoing_edges import Fan
from polyverify.progress import Deadline

# Tuned: the cost of comparing and checking, in units of the time to tabulate a term once.
_ANY_TERM = 7.0
_REPLACED_TERM = 3.0
_NEW_TERM = 2.5


@dataclass(frozen=True)
class TimeBudget:
    """Limits a plan to what can be checked in time. `seconds` is what it took to tabulate the original's `fans`."""

    fans: Sequence[Fan]
    seconds: float
    deadline: Deadline

    @property
    def spare(self) -> float:
        """The time left beyond what any changed model needs, in terms."""
        terms = max(1, sum(len(fan.terms) for fan in self.fans))
        return terms * (self.deadline.left / self.seconds - _ANY_TERM)

    @property
    def search(self) -> Deadline:
        """When the planning must stop."""
        return Deadline(self.deadline.end - _ANY_TERM * self.seconds).share(0.4)

    def choose(self, error_budget: ErrorBudget) -> Ints:
        """An option for each edge. Knots of its own make it a term to check, so in a hurry they cost extra."""
        options = error_budget.options
        for surcharge in (0, 2, 8, np.inf):
            sizes = options.sizes + np.where(options.pieces > 1, surcharge, 0)
            choice = replace(error_budget, options=replace(options, sizes=sizes)).choose()
            if _NEW_TERM * (options.pieces[choice] > 1).sum() <= 0.5 * max(self.spare, 0):
                break
        return choice

    def checkable(self, edges: Mapping[int, MergedEdge]) -> dict[int, MergedEdge]:
        """The merged edges of as many fans as there is time to check."""
        spare = self.spare
        kept: dict[int, MergedEdge] = {}
        for fan in self.fans:
            if merged := {number: edges[number] for number in fan.numbers if number in edges}:
                bases = {edge.merger.basis for edge in merged.values()}
                spare -= _REPLACED_TERM * len(fan.terms) + _NEW_TERM * len(bases)
                if spare >= 0:
                    kept |= merged
        return kept
