"""The first stage: a candidate that the layer-by-layer bound proves with no search, at any size."""

import time

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.compression.shrinking.candidates import Candidates
from polyverify.compression.shrinking.edge_budget import EdgeBudget, proved_effects
from polyverify.compression.shrinking.to_model import numbered_model
from polyverify.search.pairing import twin_links
from polyverify.search.sampling import edge_count

_PROOF_TIME = 5.5  # tuned: the time to prove a candidate and check it, against bounding one model
_KNOT_REMOVAL_EDGES = 6000  # tuned: the most that fit into the default time-out with room to spare
_KNOT_REMOVAL_SECONDS = 0.003  # for each edge, with the larger proof that follows


def propose_by_layers(points: Floats, candidates: Candidates, thorough: bool, is_last: bool) -> None:
    """The budget is raised while the bound is far below eps; nearer to it if no stage follows."""
    task = candidates.task
    task.progress("Bounding ranges and slopes", 0)
    start = time.monotonic()
    effects = proved_effects(task.original, task.box, points, candidates.units)
    needed = _PROOF_TIME * (time.monotonic() - start)
    if candidates.out_of_time(needed):
        return
    count = edge_count(task.original)
    removes_knots = is_last and count <= _KNOT_REMOVAL_EDGES
    is_late = removes_knots and candidates.out_of_time(2 * needed + _KNOT_REMOVAL_SECONDS * count)
    edges = EdgeBudget(task.original, effects, task, thorough, removes_knots and not is_late)
    budget = 0.98
    for _ in range(4):
        if candidates.out_of_time(0.6 * needed if candidates.best else needed):
            return
        if task.eps is None:
            choice = edges.within_size(candidates.size - 1, keep_axes=True)
        else:
            choice = edges.knapsack.within_error(budget)
        model, numbers = numbered_model(edges.draft(choice), "any", keep_axes=True)
        links = {numbers[node]: Link(node) for node in twin_links(task.original) if node in numbers}
        attempt = candidates.attempt(model, 0.0, links)
        if attempt.kept:
            worst = np.vstack([attempt.points, points[:256]])
            candidates.notes["layer_shares"] = edges.layer_shares(choice, worst, candidates.units)
        is_enough = attempt.kept and attempt.bound > (0.7 if is_last else 0.45)
        if task.eps is None or attempt.bound == np.inf or is_enough:
            return
        budget = edges.knapsack.error(choice) * np.clip(0.97 / max(attempt.bound, 1e-9), 0.01, 4)
