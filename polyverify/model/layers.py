"""Layers. Each reads earlier nodes by number and appends `width` new ones.

`values` and `adjoints` have one row per node and one column per point. `forward` gives the new nodes' values.
`backward` is a step of reverse-mode differentiation: from the new nodes' `output_adjoints`, it adds to the
`adjoints` of the nodes that the layer reads.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.formula import Formula
from polyverify.model.single_point import SinglePointSum
from polyverify.model.terms import Edge, Term, frozen_array


@dataclass(frozen=True, eq=False)
class Sum:
    """Nodes that add up their edges and a bias."""

    width: int
    terms: tuple[Term, ...]
    bias: Floats | None = None

    def __post_init__(self) -> None:
        if self.width < 1 or any(not 0 <= j < self.width for term in self.terms for j in term.targets):
            raise InputError("An edge ends outside its layer; check the file.")
        if self.bias is not None:
            bias = frozen_array(self.bias, (self.width,), "biases")
            object.__setattr__(self, "bias", bias if bias.any() else None)

    @cached_property
    def fans(self) -> dict[int, tuple[Term, ...]]:
        """The terms by their source node. A fan is all the edges of a layer that leave one node."""
        fans: dict[int, list[Term]] = {}
        for term in self.terms:
            fans.setdefault(term.source, []).append(term)
        return {source: tuple(terms) for source, terms in sorted(fans.items())}

    @property
    def sources(self) -> tuple[int, ...]:
        """The nodes that edges leave, in rising order."""
        return tuple(self.fans)

    def fan(self, source: int, x: Floats, slope: bool = False) -> Floats:
        """All edges that leave `source`, at n points: shape (n, width)."""
        total = np.zeros((len(x), self.width))
        for term in self.fans.get(source, ()):
            total[:, self._columns(term)] += term(x, slope)
        return total

    def edge(self, source: int, target: int) -> Edge:
        """The function from a node to the layer's node number `target`. Without terms it is 0."""
        terms = (term for term in self.fans.get(source, ()) if target in term.targets)
        return Edge(tuple(term.select([term.targets.index(target)]) for term in terms))

    def pairs(self) -> Iterator[tuple[int, int]]:
        """(source, target) of every edge."""
        for source, terms in self.fans.items():
            yield from ((source, target) for target in sorted({j for term in terms for j in term.targets}))

    def forward(self, values: Floats) -> Floats:
        """Add up each node's edges and its bias."""
        if values.shape[1] == 1 and self.terms:
            total = self._at_single_point(values[:, 0])[None]
        else:
            total = np.zeros((values.shape[1], self.width))
            for term in self.terms:
                total[:, self._columns(term)] += term(values[term.source])
        return (total if self.bias is None else total + self.bias).T

    def backward(self, values: Floats, output_adjoints: Floats, adjoints: Floats) -> None:
        """Pass the adjoints back along each edge, times its slope."""
        for term in self.terms:
            slopes = term(values[term.source], slope=True)
            adjoints[term.source] += np.einsum("ne,en->n", slopes, output_adjoints[self._columns(term)])

    def _columns(self, term: Term) -> slice | list[int]:
        """The index of the term's targets among the layer's nodes."""
        # A slice avoids a gather in the usual, dense case.
        return slice(None) if term.targets == self._all_targets else list(term.targets)

    @cached_property
    def _at_single_point(self) -> SinglePointSum:
        """The evaluator for one point, which is set up when it is first needed."""
        return SinglePointSum(self.terms, self.width)

    @cached_property
    def _all_targets(self) -> tuple[int, ...]:
        """The targets of a term that has an edge into every node of the layer."""
        return tuple(range(self.width))


@dataclass(frozen=True, eq=False)
class Affine:
    """Nodes that each rescale one earlier node, as `scale * source + bias`."""

    sources: tuple[int, ...]
    scale: Floats
    bias: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", frozen_array(self.scale, (self.width,), "node scales"))
        object.__setattr__(self, "bias", frozen_array(self.bias, (self.width,), "node biases"))

    @property
    def width(self) -> int:
        """How many nodes the layer adds: one for each source."""
        return len(self.sources)

    def forward(self, values: Floats) -> Floats:
        """Scale and shift each source."""
        return self.scale[:, None] * values[list(self.sources)] + self.bias[:, None]

    def backward(self, values: Floats, output_adjoints: Floats, adjoints: Floats) -> None:
        """Pass each adjoint to its source, times the scale."""
        np.add.at(adjoints, list(self.sources), self.scale[:, None] * output_adjoints)


@dataclass(frozen=True, eq=False)
class Standardise:
    """Nodes that each standardise one earlier node, as `(source - mean) / std` with a true division."""

    sources: tuple[int, ...]
    mean: Floats
    std: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "mean", frozen_array(self.mean, (self.width,), "means"))
        object.__setattr__(self, "std", frozen_array(self.std, (self.width,), "standard deviations"))
        if not self.std.all():
            raise InputError("A standard deviation is 0; drop that constant input and train again.")

    @property
    def width(self) -> int:
        """How many nodes the layer adds: one for each source."""
        return len(self.sources)

    def forward(self, values: Floats) -> Floats:
        """Shift and divide each source."""
        return (values[list(self.sources)] - self.mean[:, None]) / self.std[:, None]

    def backward(self, values: Floats, output_adjoints: Floats, adjoints: Floats) -> None:
        """Pass each adjoint to its source, divided by the deviation."""
        np.add.at(adjoints, list(self.sources), output_adjoints / self.std[:, None])


@dataclass(frozen=True, eq=False)
class Product:
    """Nodes that each multiply a group of earlier nodes."""

    groups: tuple[tuple[int, ...], ...]

    def __post_init__(self) -> None:
        if not all(self.groups):
            raise InputError("A product node has no factor; check the file.")

    @property
    def width(self) -> int:
        """How many nodes the layer adds: one for each group."""
        return len(self.groups)

    @property
    def sources(self) -> tuple[int, ...]:
        """The factors of all groups, one group after another."""
        return tuple(node for group in self.groups for node in group)

    def forward(self, values: Floats) -> Floats:
        """Multiply the nodes of each group."""
        return np.array([values[list(group)].prod(axis=0) for group in self.groups])

    def backward(self, values: Floats, output_adjoints: Floats, adjoints: Floats) -> None:
        """Pass each adjoint to each of its factors, times the product of the others."""
        for group, adjoint in zip(self.groups, output_adjoints, strict=True):
            for place, node in enumerate(group):
                adjoints[node] += adjoint * values[[*group[:place], *group[place + 1 :]]].prod(axis=0)


Plain = Affine | Standardise | Product | Formula  # the layers without edges
Layer = Sum | Plain


def sources_of(layer: Plain, row: int) -> tuple[int, ...]:
    """The nodes that one node of the layer reads."""
    if isinstance(layer, Product):
        return layer.groups[row]
    return layer.sources if isinstance(layer, Formula) else (layer.sources[row],)


def selected(layer: Plain, rows: list[int]) -> Plain:
    """The layer with only its nodes at `rows`."""
    match layer:
        case Product():
            return Product(tuple(layer.groups[row] for row in rows))
        case Affine():
            return Affine(tuple(layer.sources[row] for row in rows), layer.scale[rows], layer.bias[rows])
        case Standardise():
            return Standardise(tuple(layer.sources[row] for row in rows), layer.mean[rows], layer.std[rows])
    return layer
