"""A compressed model in the making: another model's graph, with edges that each have a shape of their own.

A `Model` groups its edges by basis, and a `SplineNetwork` gives all edges of a layer one size. A search that
changes one edge at a time needs them apart. Values have one row per node and one column per point.
"""

from collections.abc import Generator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.folding import read_by_value
from polyverify.compression.shrinking.shapes import (
    NARROWEST_SPAN,
    TOP_DEGREE,
    WHOLE_SPAN,
    Curve,
    Fixed,
    Part,
    Shape,
    Span,
    chebyshev_rows,
)
from polyverify.fitting.least_squares import least_squares
from polyverify.model import Model, Sum
from polyverify.model.layers import sources_of

Key = tuple[int, int]  # source and target node
Memo = dict[tuple[int, Shape | Fixed], Floats]  # what stays the same for an input, at one set of points


def biases(model: Model) -> Floats:
    """With an entry for each node."""
    bias = np.zeros(model.nodes)
    for layer, nodes in model.sums():
        bias[nodes.start : nodes.stop] = 0 if layer.bias is None else layer.bias
    return bias


def _span(values: Floats, room: float) -> Span:
    """The range of the values, wider by this share at each end. Values that hardly vary get a width of 2."""
    lo, hi = float(values.min()), float(values.max())
    spare = room * (hi - lo) if hi - lo > NARROWEST_SPAN else 1.0
    return lo - spare, hi + spare


@dataclass(frozen=True, eq=False)
class DraftModel:
    """Of `skeleton`, only the node numbers and the layers without edges count. `bias` has an entry per node."""

    skeleton: Model
    spans: Mapping[int, Span]
    edges: Mapping[Key, Part]
    bias: Floats

    @staticmethod
    def exact(model: Model, values: Floats, room: float) -> "DraftModel":
        """The model as it is. The spans hold the sampled `values`, and for hidden nodes this share more."""
        edges: dict[Key, Part] = {}
        for layer, nodes in model.sums():
            edges |= {(source, nodes[row]): Fixed(layer.edge(source, row)) for source, row in layer.pairs()}
        spans = {source: _span(values[source], room * (source >= model.inputs)) for source, _ in edges}
        return DraftModel(model, spans, edges, biases(model))

    @cached_property
    def curves(self) -> dict[Key, Curve]:
        """The edges that a refit can move, in order."""
        return {key: part for key, part in sorted(self.edges.items()) if isinstance(part, Curve)}

    @cached_property
    def curves_by_source(self) -> dict[int, list[tuple[int, Curve]]]:
        """For each source, those edges with their targets."""
        fans: dict[int, list[tuple[int, Curve]]] = {}
        for (source, target), curve in self.curves.items():
            fans.setdefault(source, []).append((target, curve))
        return fans

    @cached_property
    def biased_nodes(self) -> list[int]:
        """The nodes whose bias matters."""
        return sorted(self.live & self.sum_nodes.keys())

    @cached_property
    def sum_nodes(self) -> dict[int, int]:
        """For each node that sums edges, its layer's first node."""
        return {node: nodes.start for _, nodes in self.skeleton.sums() for node in nodes}

    @cached_property
    def fans(self) -> dict[int, dict[int, dict[int, Part]]]:
        """The edges by their layer's first node, their source and their target."""
        fans: dict[int, dict[int, dict[int, Part]]] = {}
        for (source, target), part in sorted(self.edges.items()):
            fans.setdefault(self.sum_nodes[target], {}).setdefault(source, {})[target] = part
        return fans

    @cached_property
    def live(self) -> set[int]:
        """The nodes that an output depends on."""
        live = set(self.skeleton.outputs)
        for layer, nodes in reversed(list(self.skeleton.placed())):
            if isinstance(layer, Sum):
                fans = self.fans.get(nodes.start, {}).items()
                live.update([source for source, fan in fans if not live.isdisjoint(fan)])
            else:
                rows = [row for row, node in enumerate(nodes) if node in live]
                live.update(source for row in rows for source in sources_of(layer, row))
        return live

    @property
    def possible_edges(self) -> list[Key]:
        """The skeleton's edges between inputs and live nodes, whether or not the draft has them."""
        usable = self.live | set(range(self.skeleton.inputs))
        sums = self.skeleton.sums()
        pairs = ((source, nodes[row]) for layer, nodes in sums for source, row in layer.pairs())
        return [key for key in pairs if usable.issuperset(key)]

    @property
    def cost(self) -> float:
        """Close to the size of the file."""
        return sum(part.cost for part in self.edges.values()) + len(self.biased_nodes)

    def unit(self, source: int, x: Floats) -> Floats:
        """Values of a source, with its span scaled to [-1, 1]."""
        lo, hi = self.spans[source]
        return (x - 0.5 * (lo + hi)) * (2 / (hi - lo))

    def share(self, source: int, part: Part, x: Floats) -> Floats:
        """What an edge adds to its target at these values of its source."""
        return part.edge(x) if isinstance(part, Fixed) else part(self.unit(source, x))

    def _input_share(self, source: int, part: Part, values: Floats, memo: Memo) -> Floats:
        """As `share`, for an edge from an input, whose basis at these points `memo` may have."""
        if isinstance(part, Fixed):
            if (source, part) not in memo:
                memo[source, part] = part.edge(values[source])
            return memo[source, part]
        if part.shape.knots:
            return self.share(source, part, values[source])
        return np.asarray(part.coefficients @ self.rows(source, part.shape, values, memo))

    def _fan(self, source: int, parts: list[Part], x: Floats, slope: bool = False) -> Generator[Floats]:
        """The values or the slopes of edges from one source. Polynomials share their Chebyshev rows."""
        u = self.unit(source, x)
        lo, hi = self.spans[source]
        degrees = (part.degree for part in parts if isinstance(part, Curve) and part.shape.intervals == 1)
        rows = chebyshev_rows(u, max(degrees, default=0))
        for part in parts:
            if isinstance(part, Fixed):
                yield part.edge(x, slope)
            else:
                yield part(u, True, rows) * (2 / (hi - lo)) if slope else part(u, False, rows)

    def rows(self, source: int, shape: Shape, values: Floats, memo: Memo) -> Floats:
        """A shape's basis at a node's values. An input's never changes, so `memo` keeps it."""
        if (source, shape) in memo:
            return memo[source, shape]
        if shape.intervals == 1 and shape.degree < TOP_DEGREE and source < self.skeleton.inputs:
            rows = self.rows(source, Shape(TOP_DEGREE), values, memo)[: shape.degree]
        else:
            rows = shape.rows(self.unit(source, values[source]))
        if source < self.skeleton.inputs and not shape.knots:
            memo[source, shape] = rows
        return rows

    def values(self, x: Floats, memo: Memo | None = None) -> Floats:
        """Every node at n points: shape (nodes, n). `memo` belongs to these points and these spans."""
        values = np.empty((len(self.bias), len(x)))
        values[: x.shape[1]] = x.T
        for layer, nodes in self.skeleton.placed():
            made = self.layer(nodes, values, memo) if isinstance(layer, Sum) else layer.forward(values)
            values[nodes.start : nodes.stop] = made
        return values

    def layer(self, nodes: range, values: Floats, memo: Memo | None = None) -> Floats:
        """The nodes of a layer of edges, from the values of those before it."""
        sums = self.bias[nodes.start : nodes.stop, None].repeat(values.shape[1], axis=1)
        for source, fan in self.fans.get(nodes.start, {}).items():
            if memo is not None and source < self.skeleton.inputs:
                shares = (self._input_share(source, part, values, memo) for part in fan.values())
            else:
                shares = self._fan(source, list(fan.values()), values[source])
            for target, share in zip(fan, shares, strict=True):
                sums[target - nodes.start] += share
        return sums

    def pulls(self, values: Floats, seeds: Floats) -> Floats:
        """The derivatives of k quantities by each node but the inputs: shape (nodes, k, n).

        `seeds` holds their derivatives by the outputs, with shape (outputs, k, n).
        """
        pulls = np.zeros((len(values), *seeds.shape[1:]))
        for node, seed in zip(self.skeleton.outputs, seeds, strict=True):
            pulls[node] += seed
        for layer, nodes in reversed(list(self.skeleton.placed())):
            if not isinstance(layer, Sum):
                for quantity in pulls.transpose(1, 0, 2):
                    layer.backward(values, quantity[nodes.start : nodes.stop], quantity)
                continue
            for source, fan in self.fans.get(nodes.start, {}).items():
                if source >= self.skeleton.inputs:
                    slopes = self._fan(source, list(fan.values()), values[source], slope=True)
                    by_target = zip(fan, slopes, strict=True)
                    pulls[source] += sum(pulls[target] * slope for target, slope in by_target)
        return np.nan_to_num(pulls, copy=False, posinf=0, neginf=0)

    def reshaped(
        self, shapes: Mapping[Key, Shape], values: Floats, spans: Mapping[int, Span] | None = None
    ) -> "DraftModel":
        """Give some edges another shape, each fitted to what it is now at the sampled node `values`."""
        edges, bias = dict(self.edges), self.bias.copy()
        draft = replace(self, spans=spans or self.spans, edges=edges, bias=bias)
        for (source, target), shape in shapes.items():
            seen = values[source]
            x = np.concatenate([seen[:: max(1, len(seen) // 400)], np.linspace(seen.min(), seen.max(), 200)])
            part = edges.pop((source, target), None)
            old = np.zeros(len(x)) if part is None else self.share(source, part, x)
            (fitted,) = least_squares(shape.design(draft.unit(source, x)), old[:, None])
            bias[target] += fitted[0]
            if shape.size:
                edges[source, target] = Curve(shape, fitted[1:])
        return draft

    def respanned(self, values: Floats, room: float) -> "DraftModel":
        """For a draft of curves alone: nearly the same, with hidden spans that hold `values` and a share more.

        A node that only edges read is then moved and scaled to the span [-1, 1], whose knots all can share.
        """
        hidden = [node for node in self.spans if node >= self.skeleton.inputs and node in self.live]
        spans = {**self.spans, **{node: _span(values[node], room) for node in hidden}}
        shapes = {key: curve.shape for key, curve in self.curves.items() if key[0] in hidden}
        draft = self.reshaped(shapes, values, spans)
        scales = {}
        bias = draft.bias.copy()
        for node in set(hidden) & set(self.sum_nodes) - set(read_by_value(self.skeleton)):
            scales[node] = 2 / (spans[node][1] - spans[node][0])
            bias[node] = draft.unit(node, bias[node])
        curves = draft.curves.items()
        edges = {key: Curve(curve.shape, scales.get(key[1], 1) * curve.coefficients) for key, curve in curves}
        return DraftModel(self.skeleton, spans | dict.fromkeys(scales, WHOLE_SPAN), edges, bias)

    def pruned(self) -> "DraftModel":
        """Without the edges that reach no output, and with those from a constant node folded into biases."""
        edges, bias = dict(self.edges), self.bias.copy()
        constant = set(self.sum_nodes)
        for source, target in sorted(self.edges):  # a node's incoming edges come before its outgoing ones
            if source in constant:
                bias[target] += self.share(source, edges.pop((source, target)), bias[source, None])[0]
            else:
                constant.discard(target)
        draft = replace(self, edges=edges, bias=bias)
        return replace(draft, edges={key: part for key, part in edges.items() if key[1] in draft.live})
