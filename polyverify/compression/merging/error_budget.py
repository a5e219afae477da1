"""Sharing eps among the edges, so that each unit of it goes where it saves the most numbers."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.compression.merging.edge_options import MergeOptions
from polyverify.compression.merging.propagation import Propagation
from polyverify.fitting.knapsack import Knapsack

_REWEIGHTINGS = 4


@dataclass(frozen=True)
class ErrorBudget:
    """The choice of an option for each edge, under a limit on the errors that reach the outputs.

    Edge e enters node `nodes[e]`. The propagated errors may take `level` times each output's eps.
    """

    options: MergeOptions
    nodes: Ints
    propagation: Propagation
    level: float

    def node_errors(self, errors: Floats) -> Floats:
        """The sum of the errors of the edges that enter each node."""
        return np.asarray(np.bincount(self.nodes, errors, self.propagation.gains.shape[1]), dtype=float)

    def errors(self, choice: Ints) -> Floats:
        """Each edge's estimated error under a choice of options."""
        return self.options.errors[np.arange(len(choice)), choice]

    def choose(self) -> Ints:
        """One option for each edge.

        Each output has a budget of its own, and the knapsack only one. So it gets a weighted sum of the
        outputs' errors, and an output whose eps binds weighs more in the next round.
        """
        gains = np.nan_to_num(self.propagation.gains[:, self.nodes], posinf=0)
        output_weights = np.ones(len(gains))
        choices = []
        for _ in range(1 if len(gains) == 1 else _REWEIGHTINGS):
            choices.append(self._priced(output_weights @ gains))
            output_weights *= np.maximum(self._use(choices[-1]) / self.level, 0.1) ** 2

        def room(choice: Ints) -> Floats:
            left = np.maximum(self.level - self._use(choice), 0)
            return np.asarray(np.where(gains > 0, left[:, None] / gains, np.inf).min(axis=0))

        knapsack = Knapsack(self.options.sizes, self.options.errors)
        # Gains are not the whole story: a node that starts to move may also pay for a jump.
        return knapsack.filled(min(choices, key=knapsack.cost), room, self._holds)

    def _use(self, choice: Ints) -> Floats:
        """The share of each output's eps that a choice of options takes."""
        return self.propagation.use(self.node_errors(self.errors(choice)))

    def _holds(self, choice: Ints) -> bool:
        """Whether a choice keeps every output within its level."""
        return bool((self._use(choice) <= self.level).all())

    def _priced(self, edge_weights: Floats) -> Ints:
        """The choice at the lowest price of weighted error that holds, or else the one that keeps every edge."""
        errors = self.options.errors
        weighted = np.where(np.isfinite(errors), edge_weights[:, None] * errors, np.inf)
        choice = Knapsack(self.options.sizes, weighted).turning_point(self._holds)[1]
        return choice if self._holds(choice) else np.zeros_like(choice)
