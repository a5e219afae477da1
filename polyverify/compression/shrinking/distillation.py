"""Distillation: small *student* networks learn the original's outputs, whatever its own graph is.

This file only chooses starts and sizes. `Refit` does the fitting, as it does for every other draft.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import DraftModel, Key
from polyverify.compression.shrinking.refit import Refit
from polyverify.compression.shrinking.shapes import NARROWEST_SPAN, Curve, Shape
from polyverify.model import Graph, Pieces, Sum, Term

_LADDER = Shape(3), Shape(6), Shape(10), Shape(3, 16)  # the shapes that all edges take in turn
_MANY_INPUTS = 16  # tuned: beyond it, there is one start of each kind, and no edge skips the hidden layer
_MOST_NODES = 12
_STARTS = 6  # tuned: for each width; half of them add a node to the last width's best
_GOOD = 0.4  # tuned: the mean error, as a share of the goal, at which the largest may meet it


def _blank(refit: Refit) -> DraftModel:
    """One hidden layer, and edges from the inputs straight to the outputs as well."""
    box, outputs = refit.box, len(refit.y)
    graph = Graph(len(box))
    varying = np.flatnonzero(np.ptp(box, axis=1) > NARROWEST_SPAN).tolist()

    def layer(width: int, sources: list[int]) -> tuple[int, ...]:
        terms = (Term(source, tuple(range(width)), Pieces(1), np.ones((width, 2))) for source in sources)
        return graph.add(Sum(width, tuple(terms)))

    hidden = layer(_MOST_NODES, varying)
    skeleton = graph.model(layer(outputs, [*varying, *hidden]))
    spans = {i: (float(box[i, 0]), float(box[i, 1])) for i in varying} | dict.fromkeys(hidden, (-1.0, 1.0))
    flat = Curve(_LADDER[0], np.zeros(_LADDER[0].size))
    edges = {(source, output): flat for source in varying for output in skeleton.outputs}
    bias = np.append(np.zeros(skeleton.nodes - outputs), refit.y.mean(axis=1))
    return DraftModel(skeleton, spans, edges, bias)


def _with_nodes(draft: DraftModel, nodes: range, sizes: Floats, rng: np.random.Generator) -> DraftModel:
    """With random cubics into these nodes, and of about the given size from them to each output."""
    inputs = [node for node in draft.spans if node < draft.skeleton.inputs]
    edges: dict[Key, Curve] = {}
    for node in nodes:
        # Sparse and dense starts find different structures.
        used = rng.permutation(len(inputs)) < rng.choice([2, len(inputs)])
        rows = rng.normal(size=(len(inputs), 3)) * [0.5, 0.25, 0.05] * (used / used.sum() ** 0.5)[:, None]
        edges |= {(source, node): Curve(Shape(3), row) for source, row in zip(inputs, rows, strict=True)}
        for output, size in zip(draft.skeleton.outputs, sizes, strict=True):
            edges[node, output] = Curve(Shape(3), size * rng.normal(size=3))
    return replace(draft, edges={**draft.edges, **edges})


def _trained(draft: DraftModel, shape: Shape, refit: Refit, steps: int) -> tuple[DraftModel, float]:
    """With every edge of this shape; and the mean error."""
    if not np.isfinite(values := draft.values(refit.x)).all() or np.abs(values).max() > 1e100:
        return draft, np.inf
    draft = draft.respanned(values, 0.0)
    draft = draft.reshaped(dict.fromkeys(draft.edges, shape), draft.values(refit.x))
    draft, squared = refit.fit(draft, steps, tolerance=1e-2)
    return draft, squared**0.5


def students(
    refit: Refit, goal: float, most: float, work: float, rng: np.random.Generator
) -> Iterator[DraftModel]:
    """By rising width, those that come near the goal with at most `most` numbers."""
    blank = last = _blank(refit)
    first, spread = len(refit.box), refit.y.std(axis=1)
    is_wide = first > _MANY_INPUTS
    pairs = 1 if is_wide else _STARTS // 2
    least: list[float] = []  # error, by width
    for width in range(_MOST_NODES + 1):
        starts = [blank]
        if width:
            nodes = range(first, first + width)
            if is_wide and width == 1:
                blank = last = replace(blank, edges={})
            starts = [_with_nodes(last, nodes[-1:], 0.01 * spread, rng) for _ in range(pairs)]
            starts += [_with_nodes(blank, nodes, 0.1 * spread, rng) for _ in range(pairs)]
        before = error = np.inf
        for rung, shape in enumerate(_LADDER):
            numbers = len(starts[0].edges) * shape.cost
            if refit.work > work or refit.deadline.passed or (numbers > most and not rung):
                return
            if numbers > most:
                break
            refit.size_for(numbers)
            trials = [_trained(start, shape, refit, 30) for start in starts]
            trials.sort(key=lambda trial: trial[1])
            (best, error), starts = trials[0], [draft for draft, _ in trials[: 1 + (not rung)]]
            last = last if rung or error == np.inf else best
            if error <= _GOOD * goal:
                yield best
            # Richer edges are worth trying only while they gain enough to get there.
            if error <= _GOOD * goal or (rung and error**2 > before * 1.5 * goal) or error == np.inf:
                break
            before = error
        least.append(min(before, error))
        # With few inputs, the gain may come only once there are more nodes than inputs.
        patience = 1 if is_wide else 3
        is_stagnant = width > patience and least[-1] > max(0.7 * least[-1 - patience], 2 * goal)
        if is_stagnant and (is_wide or width > first + 1):
            return
