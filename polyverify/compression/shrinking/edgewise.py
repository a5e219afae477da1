"""Candidates whose edges are each fitted alone, under one budget for the network."""

import time

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.shrinking.allocation import Allocation, Effects, proved_effects
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.referee import Referee
from polyverify.model import Model
from polyverify.search.pairing import twin_links


def _within_size(allocation: Allocation, size: int, keep_axes: bool) -> Ints:
    """The knapsack does not count the biases and scales, so ask for less until the file fits."""
    limit = float(size)
    for _ in range(12):
        choice = allocation.knapsack.within_cost(limit)
        over = emit(allocation.draft(choice), keep_axes=keep_axes)[0].numbers - size
        if over <= 0 or limit <= 0:
            break
        limit = min(limit, allocation.knapsack.cost(choice)) - max(1, over / 2)
    return choice


def _allocation(model: Model, effects: Effects, referee: Referee) -> Allocation:
    task = referee.task
    task.progress("Fitting edges", 0.1)
    return Allocation(model, effects, task.workers, level=1.0 if task.eps is not None else 1e-9)


def by_layers(points: Floats, referee: Referee) -> None:
    """A candidate that the layer-by-layer bound proves with no splitting, at any width."""
    task, twins = referee.task, twin_links(referee.task.original)
    task.progress("Bounding ranges and slopes", 0)
    start, budget = time.monotonic(), 0.98
    effects = proved_effects(task.original, task.box, points, referee.units)
    # Tuned: the time to prove a candidate and check it, against bounding one model.
    needed = 5.5 * (time.monotonic() - start)
    if referee.out_of_time(needed):
        return
    allocation = _allocation(task.original, effects, referee)
    for _ in range(4):
        if referee.out_of_time(0.6 * needed if referee.best else needed):
            return
        if task.eps is None:
            choice = _within_size(allocation, referee.size - 1, keep_axes=True)
        else:
            choice = allocation.knapsack.within_error(budget)
        model, numbers = emit(allocation.draft(choice), keep_axes=True)
        ruling = referee.judge(model, 0.0, {numbers[node]: Link(node) for node in twins if node in numbers})
        if ruling.kept:
            worst = np.vstack([ruling.points, points[:256]])
            referee.notes["layer_shares"] = allocation.shares(choice, worst, referee.units)
        if (
            task.eps is None
            or ruling.bound == np.inf
            or (ruling.kept and (task.splittable or ruling.bound > 0.7))
        ):
            return
        budget = allocation.knapsack.error(choice) * np.clip(0.97 / max(ruling.bound, 1e-9), 0.01, 4)


class Sampled:
    """Candidates chosen by their error at sample points, which spend the slack that branch and bound recovers."""

    def __init__(self, model: Model, effects: Effects, pool: Floats, referee: Referee) -> None:
        self.allocation, self.referee, self._pool = _allocation(model, effects, referee), referee, pool
        self._outputs = referee.task.original.evaluate(pool).T

    def error(self, choice: Ints) -> float:
        draft = self.allocation.draft(choice)
        errors = np.abs(draft.values(self._pool)[list(draft.skeleton.outputs)] - self._outputs)
        return float(np.nan_to_num(errors / self.referee.units[:, None], nan=np.inf).max())

    def within_error(self, error: float) -> Ints:
        return self.allocation.knapsack.turning_point(lambda choice: self.error(choice) <= error)[1]

    def within_size(self, size: int) -> Ints:
        return _within_size(self.allocation, size, keep_axes=False)

    def propose(self, share: float) -> None:
        referee, task = self.referee, self.referee.task
        error = task.margin
        for _ in range(5):
            if referee.out_of_time():
                return
            choice = self.within_size(referee.size - 1) if task.eps is None else self.within_error(error)
            ruling = referee.judge(emit(self.allocation.draft(choice))[0], share)
            if ruling.kept:
                referee.notes["layer_shares"] = self.allocation.shares(choice, self._pool, referee.units)
            if ruling.kept or task.eps is None or not len(ruling.points):
                return
            # The verifier's worst inputs become samples. If the error was fine and the proof was not, leave more room.
            self._pool = np.vstack([self._pool, ruling.points])
            self._outputs = np.hstack([self._outputs, task.original.evaluate(ruling.points).T])
            error *= 0.8 if ruling.seen > task.margin else float(np.clip(1 / ruling.bound, 0.2, 0.7))
