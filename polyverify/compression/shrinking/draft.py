"""A compressed model in the making: another model's graph, with edges of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.rewiring import sources_of
from polyverify.compression.shrinking.shapes import (
    TOP_DEGREE,
    Curve,
    Fixed,
    Shape,
    chebyshev_rows,
    weighted_fit,
)
from polyverify.model import Model, Sum

Key = tuple[int, int]  # source and target node
Part = Curve | Fixed
Span = tuple[float, float]
Memo = dict[tuple[int, Shape], Floats]


def biases(model: Model) -> Floats:
    """With an entry for each node."""
    bias = np.zeros(model.nodes)
    for layer, nodes in model.sums():
        bias[nodes.start : nodes.stop] = 0 if layer.bias is None else layer.bias
    return bias


@dataclass(frozen=True, eq=False)
class Draft:
    """Of `skeleton`, only the node numbers and the layers without edges count. `bias` has an entry per node."""

    skeleton: Model
    spans: Mapping[int, Span]
    edges: Mapping[Key, Part]
    bias: Floats

    @cached_property
    def sum_nodes(self) -> dict[int, int]:
        """For each node that sums edges, its layer's first node."""
        return {node: nodes.start for _, nodes in self.skeleton.sums() for node in nodes}

    @cached_property
    def fans(self) -> dict[int, dict[int, list[tuple[int, Part]]]]:
        """By layer's first node and by source: the targets and their edges."""
        fans: dict[int, dict[int, list[tuple[int, Part]]]] = {}
        for (source, target), part in sorted(self.edges.items()):
            fans.setdefault(self.sum_nodes[target], {}).setdefault(source, []).append((target, part))
        return fans

    @cached_property
    def live(self) -> set[int]:
        """The nodes that an output depends on."""
        live = set(self.skeleton.outputs)
        for layer, nodes in reversed(list(self.skeleton.placed())):
            if isinstance(layer, Sum):
                fans = self.fans.get(nodes.start, {}).items()
                live.update([source for source, fan in fans if any(target in live for target, _ in fan)])
            else:
                live.update(
                    [n for row, node in enumerate(nodes) if node in live for n in sources_of(layer, row)]
                )
        return live

    @property
    def possible_edges(self) -> list[Key]:
        """The skeleton's edges between inputs and live nodes, whether or not the draft has them."""
        usable = self.live | set(range(self.skeleton.inputs))
        pairs = (
            (source, nodes[row]) for layer, nodes in self.skeleton.sums() for source, row in layer.pairs()
        )
        return [key for key in pairs if usable.issuperset(key)]

    @property
    def cost(self) -> float:
        """Close to the size of the file."""
        return sum(part.cost for part in self.edges.values()) + len(self.live & self.sum_nodes.keys())

    def unit(self, source: int, x: Floats) -> Floats:
        lo, hi = self.spans[source]
        return (x - 0.5 * (lo + hi)) * (2 / (hi - lo))

    def share(self, source: int, part: Part, x: Floats) -> Floats:
        return part.edge(x) if isinstance(part, Fixed) else part(self.unit(source, x))

    def _shares(
        self, first: int, values: Floats, slope: bool, memo: Memo | None = None
    ) -> Iterator[tuple[int, int, Floats]]:
        for source, fan in self.fans.get(first, {}).items():
            if memo is not None and source < self.skeleton.inputs:
                for target, part in fan:
                    if isinstance(part, Curve) and not part.shape.knots:
                        yield source, target, part.coefficients @ self.rows(source, part.shape, values, memo)
                    else:
                        yield source, target, self.share(source, part, values[source])
                continue
            u, (lo, hi) = self.unit(source, values[source]), self.spans[source]
            degrees = (
                part.shape.degree for _, part in fan if isinstance(part, Curve) and part.shape.intervals == 1
            )
            rows = chebyshev_rows(u, max(degrees, default=0))
            for target, part in fan:
                if isinstance(part, Fixed):
                    yield source, target, part.edge(values[source], slope)
                else:
                    yield (
                        source,
                        target,
                        part(u, True, rows) * (2 / (hi - lo)) if slope else part(u, False, rows),
                    )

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
            own = self.layer(nodes, values, memo) if isinstance(layer, Sum) else layer.forward(values)
            values[nodes.start : nodes.stop] = own
        return values

    def layer(self, nodes: range, values: Floats, memo: Memo | None = None) -> Floats:
        """The nodes of a layer of edges, from the values of those before it."""
        sums = self.bias[nodes.start : nodes.stop, None].repeat(values.shape[1], axis=1)
        for _, target, share in self._shares(nodes.start, values, False, memo):
            sums[target - nodes.start] += share
        return sums

    def adjoints(self, values: Floats) -> Floats:
        """Each output's derivative by each node but the inputs: shape (nodes, outputs, n)."""
        outputs = self.skeleton.outputs
        adjoints = np.zeros((len(values), len(outputs), values.shape[1]))
        adjoints[list(outputs), np.arange(len(outputs))] = 1
        for layer, nodes in reversed(list(self.skeleton.placed())):
            if not isinstance(layer, Sum):
                for own in adjoints.transpose(1, 0, 2):
                    layer.backward(values, own[nodes.start : nodes.stop], own)
            elif max(self.fans.get(nodes.start, ()), default=0) >= self.skeleton.inputs:
                for source, target, slope in self._shares(nodes.start, values, slope=True):
                    adjoints[source] += adjoints[target] * slope
        return np.nan_to_num(adjoints, copy=False, posinf=0, neginf=0)

    def reshaped(self, shapes: Mapping[Key, Shape], values: Floats) -> "Draft":
        """Give some edges another shape, each fitted to what it is now at the sampled node `values`."""
        edges, bias = dict(self.edges), self.bias.copy()
        for (source, target), shape in shapes.items():
            seen = values[source]
            x = np.concatenate([seen[:: max(1, len(seen) // 400)], np.linspace(seen.min(), seen.max(), 200)])
            old = self.share(source, edges.pop((source, target)), x) if (source, target) in edges else 0 * x
            fitted = weighted_fit(shape, self.unit(source, x), old[:, None], np.ones((len(x), 1)))[0][0]
            bias[target] += fitted[0]
            if shape.size:
                edges[source, target] = Curve(shape, fitted[1:])
        return replace(self, edges=edges, bias=bias)

    def pruned(self) -> "Draft":
        """Without the edges that reach no output, and with those from a constant node folded into biases."""
        edges, bias = dict(self.edges), self.bias.copy()
        constant = set(self.sum_nodes)
        for fans in (self.fans[first] for first in sorted(self.fans)):
            for source, target in ((source, target) for source, fan in fans.items() for target, _ in fan):
                if source in constant:
                    bias[target] += self.share(source, edges.pop((source, target)), bias[source, None])[0]
                else:
                    constant.discard(target)
        draft = replace(self, edges=edges, bias=bias)
        return replace(draft, edges={key: part for key, part in edges.items() if key[1] in draft.live})
