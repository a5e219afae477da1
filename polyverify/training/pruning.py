"""Removing the nodes and edges that matter least, for as long as fine-tuning makes up for them."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.fitting.levenberg import FIRST_DAMPING
from polyverify.fitting.spline_network import FIRST_SMOOTHING, SplineLayer, SplineNetwork
from polyverify.training.losses import each_output
from polyverify.training.network import FIRST_NOISE, GatedBranch, GatedNetwork, Rows
from polyverify.training.result import EdgeScore
from polyverify.training.successive_halving import Fit, SuccessiveHalving

_SLACK = 1.1  # on the validation mean square
_HARMLESS = 1e-4**2  # a mean square, relative to the target's variance
_RIVALS = 3
_RESTARTS = 3
_RESTART_GRID = 8
_SCORE_ROWS = 2000
ALL_SOURCES = -1  # as the source of an `EdgeScore`, it stands for the target node with all its edges


def importances(
    network: GatedNetwork, branch: GatedBranch, rows: Rows
) -> list[tuple[SplineLayer, Floats, Floats]]:
    """How much each node of a branch matters on each row.

    For each layer it gives the layer, its sources' values, and the squared slope of the outputs by its targets.
    """
    trace = branch.kan.trace(rows.x)
    pulls = branch.kan.pulls(trace, each_output(*rows.y.shape) * branch.weight(network.gates(rows.r)))
    squares = [np.mean(pull**2, axis=1) + 1e-100 for pull in pulls]
    return list(zip(branch.kan.layers, trace, squares, strict=False))


def _effects(values: Floats, weights: Floats) -> Floats:
    """To first order, how far the outputs move if each row of `values` is replaced by a constant."""
    means = np.average(values, axis=1, weights=weights, keepdims=True)
    return np.asarray(np.sqrt(np.mean(weights * (values - means) ** 2, axis=1)))


def edge_scores(network: GatedNetwork, rows: Rows) -> list[EdgeScore]:
    """Every edge, with its effect on the outputs."""
    parts = []
    for place, branch in enumerate(network.branches):
        for depth, (layer, values, weights) in enumerate(importances(network, branch, rows[:_SCORE_ROWS])):
            for source, x in enumerate(values):
                scores = _effects(layer.fan(source, x).T, weights)
                targets = np.flatnonzero(layer.present[source]).tolist()
                parts += [EdgeScore(place, depth, source, j, float(scores[j])) for j in targets]
    return parts


def _node_scores(network: GatedNetwork, rows: Rows) -> list[EdgeScore]:
    """Every hidden node, with its effect on the outputs."""
    parts = []
    for place, branch in enumerate(network.branches):
        layers = importances(network, branch, rows[:_SCORE_ROWS])
        for depth, (layer, values, weights) in enumerate(layers[:-1]):
            scores = _effects(layer.forward(values), weights).tolist()
            parts += [EdgeScore(place, depth, ALL_SOURCES, node, score) for node, score in enumerate(scores)]
    return parts


def _connected(kan: SplineNetwork, parts: Sequence[EdgeScore]) -> list[Bools] | None:
    """The other edges that lie on a path from an input to an output; None if an output has no path."""
    present = [layer.present.copy() for layer in kan.layers]
    for part in parts:
        present[part.layer][slice(None) if part.source == ALL_SOURCES else part.source, part.target] = False
    for depth in range(1, len(present)):
        present[depth] &= present[depth - 1].any(axis=0, keepdims=True).T
    for depth in range(len(present) - 1, 0, -1):
        present[depth - 1] &= present[depth].any(axis=1)
    return present if present[-1].any(axis=0).all() else None


def _restricted(kan: SplineNetwork, present: list[Bools], x: Floats) -> SplineNetwork:
    """The KAN with these edges only, ready to be trained again. They take over the others' mean values."""
    layers = []
    sources = np.arange(len(x))
    for layer, values, kept in zip(kan.layers, kan.trace(x), present, strict=False):
        means = np.array([layer.fan(source, row).mean(axis=0) for source, row in enumerate(values)])
        share = np.sum(means * ~kept, axis=0) / np.maximum(kept.sum(axis=0), 1)
        targets = np.flatnonzero(kept.any(axis=0))
        cells = np.ix_(sources, targets)
        coefficients = ((layer.coefficients + share[:, None]) * kept[..., None])[cells]
        bases = tuple(layer.bases[source] for source in sources)
        smoothing = np.where(kept[cells], FIRST_SMOOTHING, 0)
        layers.append(SplineLayer(bases, coefficients, kept[cells], smoothing))
        sources = targets
    return SplineNetwork(tuple(layers))


def without(network: GatedNetwork, parts: Sequence[EdgeScore], rows: Rows) -> GatedNetwork | None:
    """The network with these edges and nodes removed. None if a branch would lose all its paths to an output."""
    for place, branch in enumerate(network.branches):
        present = _connected(branch.kan, [part for part in parts if part.branch == place])
        if present is None:
            return None
        seen = network.seen(branch, rows)[:, :_SCORE_ROWS]
        network = network.with_kan(place, _restricted(branch.kan, present, seen))
    return replace(network, noise=FIRST_NOISE, damping=FIRST_DAMPING)


def _shrink(
    fit: Fit,
    scores: Callable[[GatedNetwork, Rows], list[EdgeScore]],
    search: SuccessiveHalving,
    rng: np.random.Generator,
) -> Fit:
    """Remove the lowest scores in batches that halve on failure; at the end, try a few singly."""
    batch = None
    rows = search.training
    while not search.timer.is_up:
        kans = [branch.kan for branch in fit.network.branches]
        ranked = sorted(scores(fit.network, rows), key=lambda part: part.score)
        batch = max(1, min(len(ranked) // 4, batch or len(ranked)))
        choices = [ranked[:batch]]
        if batch == 1:
            choices = [[part] for part in ranked if _connected(kans[part.branch], [part])][:_RIVALS]
        rivals = [rival for parts in choices if (rival := without(fit.network, parts, rows))]
        if rivals and batch == 1:
            # What is left of the old edges can sit in a poor local minimum, so fresh ones compete too.
            place = choices[0][0].branch
            kan = rivals[0].branches[place].kan
            rivals += [rivals[0].with_kan(place, kan.restarted(rng)) for _ in range(_RESTARTS)]
        if rivals and (smaller := search.race(rivals)).error <= search.goal:
            fit = smaller
        elif batch == 1:
            break
        else:
            batch //= 2
    return fit


def without_idle_inputs(fit: Fit, search: SuccessiveHalving) -> Fit:
    """Train again without the inputs whose effect is below the error, and keep that fit if it is no worse.

    What is left of such an input's edges fits the noise, and errs most on a row where the input is unusual.
    """
    edges = [part for part in edge_scores(fit.network, search.training) if part.layer == 0]
    effects = np.bincount([part.source for part in edges], [part.score**2 for part in edges])
    idle = [part for part in edges if effects[part.source] < fit.error]
    if not idle or search.timer.is_up or not (smaller := without(fit.network, idle, search.training)):
        return fit
    rival = search.race([smaller], min(fit.grid, _RESTART_GRID))
    return rival if rival.error <= fit.error else fit


def pruned(fit: Fit, search: SuccessiveHalving, rng: np.random.Generator) -> Fit:
    """As few nodes, and then edges, as keep the validation error."""
    lenient = replace(search, goal=max(_SLACK * fit.error + _HARMLESS, search.goal))
    narrower = _shrink(fit, _node_scores, lenient.within(0.6), rng)
    smaller = _shrink(narrower, edge_scores, lenient.within(0.7), rng)
    if smaller is fit or smaller.error <= search.goal:
        return smaller
    return min(smaller, search.race([smaller.network], smaller.grid), key=lambda fit: fit.error)
