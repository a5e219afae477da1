"""Guessing which nodes of two models correspond, so that the checker can carry their difference."""

from collections.abc import Iterator

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.model import Model, Product

_LEAST_CORRELATION = 0.98  # tuned: below it, bounding the two nodes apart is as good
_MOST_PAIRS = 4_000_000


def twin_links(model: Model) -> dict[int, Link]:
    """For a second model with the same nodes."""
    products = [(layer, nodes) for layer, nodes in model.placed() if isinstance(layer, Product)]
    return {node: Link(node) for _, nodes in model.sums() + products for node in nodes}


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
    return links | _product_links(first, second, old, new)


def _match(old: Floats, new: Floats, partners: range, nodes: range) -> dict[int, Link]:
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


def _product_links(first: Model, second: Model, old: Floats, new: Floats) -> dict[int, Link]:
    def products(model: Model) -> list[tuple[int, tuple[int, ...]]]:
        layers = ((layer, nodes) for layer, nodes in model.placed() if isinstance(layer, Product))
        return [pair for layer, nodes in layers for pair in zip(nodes, layer.groups, strict=True)]

    links, theirs = {}, products(first)
    for place, (node, group) in enumerate(products(second)):
        for partner, factors in sorted(
            theirs, key=lambda pair: pair is not theirs[min(place, len(theirs) - 1)]
        )[:32]:
            if len(factors) == len(group):
                x, y = old[list(factors)], new[list(group)]
                if (np.abs(y - x).max(axis=1) <= 0.2 * np.abs(x).max(axis=1)).all():
                    links[node] = Link(partner)
                    break
    return links
