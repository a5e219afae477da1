"""Candidates in pykan's form: cubic splines on one uniform grid size for each layer."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.candidates import Candidates
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.joint_search import MOST_NUMBERS
from polyverify.compression.shrinking.refit import Refit
from polyverify.compression.shrinking.shapes import NOTHING, Shape
from polyverify.compression.shrinking.to_model import to_model
from polyverify.model import Model

_ROOM = 0.04  # pykan's splines fall to zero beyond their grid, so hidden values get this share to stray
_DROPPED_SHARE = 0.2  # tuned: of eps, for the edges that go
_MOST_REFITTED_INPUTS = 5  # tuned: beyond it, a refit moves the hidden nodes too far for the proof
_REFIT_GAIN = 30  # tuned: an error this far past the goal may still be refitted away

Grids = dict[int, int]  # the number of intervals, by the layer's first node


def _without_idle_edges(draft: DraftModel, values: Floats, units: Floats) -> DraftModel:
    """Pruning leaves edges that are masked or nearly so. On a grid, each would cost as much as any other."""
    pulls = np.abs(draft.pulls(values, np.diag(1 / units)[:, :, None] * np.ones(values.shape[1]))).max(axis=1)
    losses = {}
    for (source, target), part in draft.edges.items():
        shares = draft.share(source, part, values[source])
        losses[source, target] = np.max(pulls[target] * np.abs(shares - shares.mean()))
    keys = sorted(losses, key=losses.__getitem__)
    count = np.searchsorted(np.cumsum([losses[key] for key in keys]), _DROPPED_SHARE)
    return draft.reshaped(dict.fromkeys(keys[:count], NOTHING), values).pruned()


def propose_uniform(model: Model, pool: Floats, candidates: Candidates) -> None:
    """Refine the grid of whichever layer gains most from it, until a proof closes."""
    task = candidates.task
    refit = Refit(task, pool, candidates.units, candidates.deadline)
    values = model.values(pool[:4000])
    exact = _without_idle_edges(DraftModel.exact(model, values, _ROOM), values, candidates.units)

    def gridded(grids: Grids) -> tuple[DraftModel, float]:
        """The draft on these grids, with its largest error at the pool's points."""
        draft = exact.reshaped({key: Shape(3, grids[exact.sum_nodes[key[1]]]) for key in exact.edges}, values)
        draft = draft.respanned(values, _ROOM)
        return draft, refit.worst_of_pool(draft, 1)[1]

    grids = dict.fromkeys(exact.fans, 1)
    provable = task.margin
    retries = 3
    while not candidates.out_of_time():
        draft, plain_error = gridded(grids)
        if to_model(draft, "pykan").numbers >= candidates.size:
            return
        error = plain_error
        may_refit = draft.cost <= MOST_NUMBERS and task.dimension <= _MOST_REFITTED_INPUTS
        if may_refit and provable < error < _REFIT_GAIN * provable:
            draft, error = _refitted(draft, refit, provable)
        if error <= provable:
            attempt = candidates.attempt(to_model(draft, "pykan"), 0.4)
            if attempt.kept:
                return
            if attempt.seen <= provable or not len(attempt.points):
                provable = error * float(np.clip(1 / attempt.bound, 0.1, 0.8))
            else:  # the samples were at fault, and not the proof
                refit.remember(draft, attempt.points)
                if (retries := retries - 1) >= 0:
                    continue
        if not grids:
            return
        finer = {first: count + 1 + count // 4 for first, count in grids.items()}
        errors = {first: gridded(grids | {first: count})[1] for first, count in finer.items()}
        best = min(errors, key=errors.__getitem__)
        # Where no single layer helps, several limit the error together.
        grids = grids | {best: finer[best]} if errors[best] < 0.95 * plain_error else finer


def _refitted(draft: DraftModel, refit: Refit, goal: float) -> tuple[DraftModel, float]:
    """All edges refitted together, with the largest error. The grids must follow hidden nodes that move."""
    refit.size_for(draft.cost)
    for turn in range(4):
        if turn == 0:
            draft = refit.fit(draft, 10)[0]
            error = refit.worst(draft)
        else:
            draft, error = refit.polish(draft, goal)
        if error > (goal if turn else 4 * goal):
            break
        values = draft.values(refit.pool[:8000])
        extents = (np.abs(draft.unit(source, values[source])).max() for source, _ in draft.edges)
        if turn and all(extent < 1.001 for extent in extents):
            return draft, error
        draft = draft.respanned(values, _ROOM)
    return draft, np.inf
