"""Removing hidden nodes, one at a time, for as long as a refit lets the others make up for them."""

from collections.abc import Iterator

import numpy as np

from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.folding import read_by_value
from polyverify.compression.shrinking.moves import MovePredictor
from polyverify.compression.shrinking.refit import PLAIN, Refit
from polyverify.compression.shrinking.shapes import NOTHING, Curve, Shape
from polyverify.model import Model

_MOST_FREE_NUMBERS = 900  # tuned: beyond it, a dense refit is too slow
_INTERVALS = (8, 48)  # the fewest and the most for an edge from a hidden node, while the first layer is fixed
_RICH_DEGREE = 6  # tuned: what every edge may use while the others take over from a removed node


def hidden_nodes(draft: DraftModel) -> list[int]:
    """Those that only edges read, and that have company in their layer."""
    live_sums = draft.live & draft.sum_nodes.keys()
    nodes = sorted((live_sums & draft.spans.keys()) - set(read_by_value(draft.skeleton)))
    layers = [draft.sum_nodes[node] for node in live_sums]
    return [node for node in nodes if layers.count(draft.sum_nodes[node]) > 1]


def _enriched(draft: DraftModel, refit: Refit) -> DraftModel:
    """The same function with room to change: every possible edge is there, and no curve is very simple."""
    shapes = {}
    for key in draft.possible_edges:
        part = draft.edges.get(key)
        if part is None or (isinstance(part, Curve) and part.cost < _RICH_DEGREE):
            shapes[key] = Shape(_RICH_DEGREE)
    return draft.reshaped(shapes, draft.values(refit.x))


def with_first_layer_fixed(model: Model, refit: Refit) -> DraftModel:
    """The model with only its later edges free, so that refitting it costs the same at any number of inputs."""
    values = model.values(refit.pool[:2000])
    exact = DraftModel.exact(model, values, 0.01)
    later = [key for key in exact.edges if model.views[key[0]][0] >= model.inputs]
    intervals = int(np.clip(_MOST_FREE_NUMBERS // max(len(later), 1) - 2, *_INTERVALS))
    return exact.reshaped(dict.fromkeys(later, Shape(3, intervals)), values)


def with_fewer_nodes(draft: DraftModel, refit: Refit, goal: float, work: float) -> Iterator[DraftModel]:
    """Drafts with one hidden node fewer each time, for as long as the others make up for it."""
    if not hidden_nodes(draft) or sum(curve.size for curve in draft.curves.values()) > _MOST_FREE_NUMBERS:
        return
    refit.size_for(draft.cost)
    draft, _ = refit.fit(_enriched(draft, refit), 5)
    while (nodes := hidden_nodes(draft)) and refit.work < work and not refit.deadline.passed:
        predictor = MovePredictor(refit, draft, PLAIN)
        trials = []
        fans = [[key for key in draft.edges if key[0] == node] for node in nodes]
        for keys in sorted(fans, key=predictor.removal)[:3]:
            without_node = draft.reshaped(dict.fromkeys(keys, NOTHING), predictor.values).pruned()
            trials.append(refit.fit(without_node, 8))
            if trials[-1][1] < (0.1 * goal) ** 2:
                break
        draft, squared = min(trials, key=lambda trial: trial[1])
        for _ in range(5):
            before = squared
            if squared > (0.1 * goal) ** 2 and refit.work < work:
                draft, squared = refit.fit(draft, 20)
            if squared > 0.8 * before:
                break
        if squared > (0.3 * goal) ** 2:  # the largest error is several times the mean
            return
        yield draft
