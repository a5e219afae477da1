"""Enclosing each output's global minimum and maximum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.bounds import signed
from polyverify.model import Model
from polyverify.progress import Progress
from polyverify.verification.branching import (
    SINGLE_LEAF,
    Limits,
    Outcome,
    Problem,
    branch_and_bound,
    claimable,
)
from polyverify.verification.preparation import Prepared
from polyverify.verification.sampling import unbounded
from polyverify.verification.witness import Climber


class Extremes:
    """Goal c is the maximum of output c % outputs: as it is in the first half, and negated in the second."""

    def __init__(self, model: Model, record: Climber, gap: float, requirements: Sequence[Json]) -> None:
        self.model, self.record, self.gap = model, record, gap
        self._count = len(model.outputs)
        self._limits: list[list[float]] = [[] for _ in range(2 * self._count)]
        for required in requirements:
            if "limit" in required:
                sign = 1 if "<" in required["relation"] else -1
                self._limits[required["output"] + self._count * (sign < 0)].append(sign * required["limit"])
        self.outcomes: list[Outcome] = []

    @property
    def margins(self) -> Floats:
        """How far above its witness each output's bounds may lie."""
        top, bottom = self.record.best.reshape(2, -1)
        return np.asarray(self.gap * (top + bottom) + 1e-9 * np.maximum(np.abs(top), np.abs(bottom)) + 1e-200)

    def search(self, prepared: Prepared, limits: Limits, progress: Progress) -> None:
        for goal in range(2 * self._count):
            spent = sum(outcome.replay_seconds for outcome in self.outcomes)
            share = limits.sooner(spent).share(1 / (2 * self._count - goal) ** 0.7)
            self.outcomes.append(self._maximise(prepared, goal, share, progress))

    def _maximise(self, prepared: Prepared, goal: int, limits: Limits, progress: Progress) -> Outcome:
        program, output = prepared.program, goal % self._count
        view = signed(program.outputs[0][output], 1 if goal < self._count else -1)

        def bound(boxes: Interval) -> tuple[Floats, Interval | None]:
            state = program.run(boxes)
            value = state.bounds(view)
            return value.hi[None], program.slopes(state, view).only(value.defined).or_entire()

        def goals() -> Floats:
            best = self.record.best[goal]
            limits = (limit - 2e-9 * abs(limit) for limit in self._limits[goal] if limit >= best)
            return np.array([min([best + self.margins[output], *limits])])

        layered = float(np.nan_to_num(program.root.bounds(view).hi[0], nan=np.inf, posinf=np.inf))
        if layered <= goals()[0] or (limits.deadline.passed and layered < np.inf):
            return Outcome(np.array([layered]), SINGLE_LEAF, limits.deadline.passed)
        problem = Problem(bound, self.record.explore, goals, np.ones(1))
        outcome = branch_and_bound(prepared, problem, limits, progress)
        # An extreme near 0 still carries the rounding of larger terms, which differs in the checker's batches.
        noise = 1e-12 * np.abs(self.record.best[output :: self._count]).max()
        outcome = replace(outcome, uppers=outcome.uppers + noise).at_most(np.array([layered]))
        if np.isinf(outcome.uppers[0]):
            raise unbounded(
                [self.model], self.record.at[goal] if outcome.singular is None else outcome.singular
            )
        return outcome

    def claim(self, prepared: Prepared) -> tuple[list[Json], list[Json]]:
        """The enclosures and their trees."""
        values, entries, trees = prepared.networks[0](self.record.at), [], []
        for top in range(self._count):
            bottom = top + self._count
            attained = -claimable(-values.lo[top, top]), claimable(values.hi[top, bottom])
            if not np.isfinite(attained).all():
                raise unbounded([self.model], self.record.at[top if np.isnan(attained[0]) else bottom])
            entries.append(
                {
                    "min": [-float(claimable(self.outcomes[bottom].uppers[0])), float(attained[1])],
                    "max": [float(attained[0]), float(claimable(self.outcomes[top].uppers[0]))],
                    "argmin": self.record.at[bottom].tolist(),
                    "argmax": self.record.at[top].tolist(),
                }
            )
            trees.append({"min": self.outcomes[bottom].tree, "max": self.outcomes[top].tree})
        return entries, trees
