"""Which edges of two models correspond, and how much each one's change moves the output."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.bounds.lowering import Link
from polyverify.model import Formula, Model, Piecewise
from polyverify.reports.nodes import node_names
from polyverify.reports.pictures.samples import Sample, finite
from polyverify.search.pairing import guess_links, output_links

Pair = tuple[int, int]  # an edge as (source, target), or a fan as (source, the first node of its layer)
Weights = dict[Pair, float]


def heaviest(weights: Weights, most: int) -> list[Pair]:
    """The edges of greatest weight, in falling order."""
    return sorted(weights, key=lambda edge: -weights[edge])[:most]


class Wiring:
    """A sampled model's edges as (source, target), where a source is never an affine copy of another node.

    A fan is all edges from one source into one layer. `mark` ends the names of hidden nodes.
    """

    def __init__(self, sample: Sample, mark: str = "") -> None:
        self.sample = sample
        self.model = sample.model
        self.names = node_names(sample.model, mark)
        self.layers = {nodes.start: layer for layer, nodes in self.model.sums()}
        self.start = {node: nodes.start for _, nodes in self.model.sums() for node in nodes}  # of its layer
        self.copies: dict[Pair, list[int]] = {}  # for each fan, the affine copies of its source that it reads
        self.targets: dict[Pair, set[int]] = {}  # for each fan, its targets' places in the layer
        for start, layer in self.layers.items():
            for source, terms in layer.fans.items():
                fan = self.model.views[source][0], start
                self.copies.setdefault(fan, []).append(source)
                self.targets.setdefault(fan, set()).update(*(term.targets for term in terms))

    def fan(self, source: int, start: int, x: Floats) -> Floats:
        """The edges from `source` into the layer that begins at node `start`: shape (n, width)."""
        views = ((copy, *self.model.views[copy][1:]) for copy in self.copies.get((source, start), ()))
        layer = self.layers[start]
        return sum((layer.fan(copy, a * x + b) for copy, a, b in views), np.zeros((len(x), layer.width)))

    def curve(self, edge: Pair, x: Floats) -> Floats:
        """One edge at the values `x` of its source."""
        start = self.start[edge[1]]
        return self.fan(edge[0], start, x)[:, edge[1] - start]

    def knots(self, edge: Pair) -> Floats:
        """Where an edge's pieces meet, in the units of its source."""
        start = self.start[edge[1]]
        found = [np.zeros(0)]
        for copy in self.copies[edge[0], start]:
            _, a, b = self.model.views[copy]
            bases = (term.basis for term in self.layers[start].edge(copy, edge[1] - start).terms)
            found += [(np.array(basis.breaks) - b) / a for basis in bases if isinstance(basis, Piecewise)]
        return np.unique(np.concatenate(found))

    def weigh(self, source: int, start: int, values: Floats) -> Weights:
        """The mean first-order effect on the output of adding centred `values` to a layer's nodes."""
        derivatives = self.sample.adjoints[start : start + values.shape[1]].T
        effects = finite(np.abs(derivatives * (values - values.mean(axis=0))).mean(axis=0)).tolist()
        return {(source, start + target): effects[target] for target in sorted(self.targets[source, start])}

    def influences(self) -> Weights:
        """Each edge weighed by how far it moves the output."""
        found: Weights = {}
        for source, start in self.targets:
            found |= self.weigh(source, start, self.fan(source, start, self.sample.values[source]))
        return found

    def title(self, edge: Pair) -> str:
        """An edge's name, such as "x0 → h1.2"."""
        return f"{self.names[edge[0]]} → {self.names[edge[1]]}"


def _counterparts(first: Sample, second: Sample, proof: Sequence[Sequence[float]]) -> dict[int, Link]:
    """For a node of the first model, the node of the second that is near scale * it + shift."""
    stated = {int(node): Link(int(partner), scale, shift) for node, partner, scale, shift in proof}
    complete = all(stated.keys() & set(nodes) for _, nodes in second.model.sums())
    guessed = {} if complete else guess_links(first.model, second.model, first.points)
    links = {node: link for node, link in guessed.items() if node not in stated} | stated
    links |= dict(output_links(first.model, second.model))
    links |= {node: Link(node) for node in range(first.model.inputs)}
    links |= {new: Link(old) for old, new in _same_formulas(first.model, second.model)}
    return {link.partner: replace(link, partner=node) for node, link in links.items() if link.scale}


def _same_formulas(first: Model, second: Model) -> Iterator[Pair]:
    """The nodes at which both models hold the same formula."""
    in_first, in_second = (
        {layer: nodes.start for layer, nodes in model.placed() if isinstance(layer, Formula)}
        for model in (first, second)
    )
    return ((node, in_second[formula]) for formula, node in in_first.items() if formula in in_second)


class Changes:
    """What became of each edge between a first and a second model.

    `pairs` maps an edge of the first to its counterpart. `old` and `new` weigh the edges of either model by their
    change, or whole if they have no counterpart. `added` are those of `new` that have none.
    """

    def __init__(self, first: Sample, second: Sample, links: Sequence[Sequence[float]]) -> None:
        self.before = Wiring(first)
        self.after = Wiring(second, "′")
        self.links = _counterparts(first, second, links)
        self.pairs: dict[Pair, Pair] = {}
        self.old: Weights = {}
        for source, start in self.before.targets:
            x = first.values[source]
            change = self._successors(source, start, x) - self.before.fan(source, start, x)
            self.old |= self.before.weigh(source, start, change)
        self.new = {new: self.old[old] for old, new in self.pairs.items()}
        complete = len(self.new) == sum(map(len, self.after.targets.values()))
        influences = {} if complete else self.after.influences()
        self.added = {edge: weight for edge, weight in influences.items() if edge not in self.new}
        self.new |= self.added
        self.total = sum(self.old.values()) + sum(self.added.values())

    def _successors(self, source: int, start: int, x: Floats) -> Floats:
        """The counterparts of a fan of edges in the first model's units, and 0 for an edge that has none."""
        values = np.zeros((len(x), self.before.layers[start].width))
        fans: dict[int, Floats] = {}
        if (feed := self.links.get(source)) is None:
            return values
        for target in self.before.targets[source, start]:
            if (link := self.links.get(start + target)) is None or link.partner not in self.after.start:
                continue
            first_node = self.after.start[link.partner]
            if link.partner - first_node in self.after.targets.get((feed.partner, first_node), ()):
                if first_node not in fans:
                    fans[first_node] = self.after.fan(feed.partner, first_node, feed.scale * x + feed.shift)
                values[:, target] = fans[first_node][:, link.partner - first_node] / link.scale
                self.pairs[source, start + target] = feed.partner, link.partner
        return values

    def successor(self, edge: Pair, x: Floats) -> tuple[Floats, Floats]:
        """The values at `x` and the knots of an edge's counterpart, in the first model's units."""
        feed, link = (self.links[node] for node in edge)
        values = self.after.curve(self.pairs[edge], feed.scale * x + feed.shift) / link.scale
        return values, (self.after.knots(self.pairs[edge]) - feed.shift) / feed.scale
