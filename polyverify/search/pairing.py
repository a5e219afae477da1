"""Guessing which nodes of two models correspond, so that the checker can carry their difference."""

from collections.abc import Hashable, Iterator

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.model import Formula, Model, Product

_LEAST_CORRELATION = 0.98  # tuned: below it, bounding the two nodes apart is as good
_MOST_PAIRS = 4_000_000
_MOST_CANDIDATES = 32
_LARGEST_MOVE = 0.2  # tuned: of what a linked formula reads, as a share of its size


def twin_links(model: Model) -> dict[int, Link]:
    """For a second model with the same nodes."""
    sums = [node for _, nodes in model.sums() for node in nodes]
    closed = [node for forms in _closed_forms(model).values() for node, _ in forms]
    return {node: Link(node) for node in sums + closed}


def output_links(first: Model, second: Model) -> Iterator[tuple[int, Link]]:
    """Outputs are compared whatever they look like, and on the scale that their views fix."""
    for theirs, ours in zip(first.outputs, second.outputs, strict=True):
        (partner, a, b), (node, c, d) = first.views[theirs], second.views[ours]
        if c:
            yield node, Link(partner, a / c, (b - d) / c)


def guess_links(first: Model, second: Model, points: Floats) -> dict[int, Link]:
    """Link each layer of the second model to the layer of the first that has most of its nodes."""
    old, new = (np.nan_to_num(model.values(points), posinf=0, neginf=0) for model in (first, second))
    links: dict[int, Link] = {}
    for depth, (_, nodes) in enumerate(second.sums()):
        options = [_match(old, new, partners, nodes) for _, partners in first.sums()]
        ranks = [(len(option), -abs(place - depth)) for place, option in enumerate(options)]
        links |= options[ranks.index(max(ranks))] if options else {}
    for node, link in output_links(first, second):
        if node in links and links[node].partner == link.partner and link.scale:
            links[node] = link
    return links | _formula_links(first, second, old, new)


def _match(old: Floats, new: Floats, partners: range, nodes: range) -> dict[int, Link]:
    """Pair the nodes of two layers greedily, by the correlation of their values on the sample."""
    x, y = old[partners.start : partners.stop], new[nodes.start : nodes.stop]
    if len(x) * len(y) > _MOST_PAIRS:
        return {}
    (dx, spread_x), (dy, spread_y) = ((v - v.mean(axis=1, keepdims=True), v.std(axis=1)) for v in (x, y))
    with np.errstate(all="ignore"):
        correlation = np.nan_to_num(dy @ dx.T / x.shape[1] / np.outer(spread_y, spread_x), posinf=0, neginf=0)
    # Between equally good partners, prefer the node in the same place.
    likeness, links = np.abs(correlation) + 1e-3 * np.eye(len(y), len(x)), {}
    for row in np.argsort(-likeness.max(axis=1)).tolist():
        column = int(likeness[row].argmax())
        if likeness[row, column] >= _LEAST_CORRELATION:
            scale = correlation[row, column] * spread_y[row] / spread_x[column]
            shift = y[row].mean() - scale * x[column].mean()
            # A shared axis lets equal edges cancel, so keep it unless the two have moved far apart.
            near = np.abs(y[row] - x[column]).max() <= 0.05 * np.ptp(x[column])
            links[nodes[row]] = Link(partners[column], *(() if near else (float(scale), float(shift))))
            likeness[:, column] = 0
    return links


def _closed_forms(model: Model) -> dict[Hashable, list[tuple[int, list[int]]]]:
    """The products and formulas, each as (node, the nodes that it reads), by their steps without the numbers."""
    forms: dict[Hashable, list[tuple[int, list[int]]]] = {}
    for layer, nodes in model.placed():
        if isinstance(layer, Product):
            for node, group in zip(nodes, layer.groups, strict=True):
                forms.setdefault(len(group), []).append((node, list(group)))
        elif isinstance(layer, Formula):
            shape = tuple(step[:1] if step[0] in ("input", "const") else step for step in layer.steps)
            forms.setdefault(shape, []).append(
                (nodes[0], [step[1] for step in layer.steps if step[0] == "input"])
            )
    return forms


def _formula_links(first: Model, second: Model, old: Floats, new: Floats) -> dict[int, Link]:
    """Link each product and formula to one of the same shape that reads nearly the same values."""
    links, candidates = {}, _closed_forms(first)
    for shape, forms in _closed_forms(second).items():
        theirs = candidates.get(shape, [])
        for place, (node, reads) in enumerate(forms):
            for partner, partner_reads in theirs[place : place + 1] + theirs[:_MOST_CANDIDATES]:
                x, y = old[partner_reads], new[reads]
                if (np.abs(y - x).max(axis=1) <= _LARGEST_MOVE * np.abs(x).max(axis=1)).all():
                    links[node] = Link(partner)
                    break
    return links
