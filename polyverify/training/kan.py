"""A KAN while it is trained. Values have one row per node and one column per point."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.model import Clamped

DEGREE = 3
FIRST_SMOOTHING = 1e-3  # tuned


@dataclass(frozen=True, eq=False)
class SplineLayer:
    """`coefficients` is (sources, targets, size), and zero where `present` (sources, targets) has no edge.

    `smoothing` (sources, targets) is the weight of each edge's roughness in the loss.
    """

    bases: tuple[Clamped, ...]
    coefficients: Floats
    present: Bools
    smoothing: Floats

    @property
    def size(self) -> int:
        return self.bases[0].size

    @cached_property
    def _powers(self) -> list[Floats]:
        return [basis.polynomials(fan) for basis, fan in zip(self.bases, self.coefficients, strict=True)]

    def fan(self, source: int, x: Floats, slope: bool = False) -> Floats:
        """The edges that leave `source`, at n points: shape (n, targets)."""
        return self.bases[source].horner(self._powers[source], x, slope)

    def forward(self, values: Floats) -> Floats:
        total = self.fan(0, values[0])
        for source in range(1, len(values)):
            total += self.fan(source, values[source])
        return np.ascontiguousarray(total.T)

    def backward(self, values: Floats, pulls: Floats) -> Floats:
        """Carry derivatives by the targets, (targets, k, n), to the sources."""
        slopes = (self.fan(source, x, slope=True) for source, x in enumerate(values))
        return np.array([np.einsum("nj,jkn->kn", slope, pulls) for slope in slopes])


@dataclass(frozen=True, eq=False)
class Fan:
    """The edges that leave one node, linearised at n points.

    Edge e's coefficient m moves quantity k at point i by `pulls[e, k, i] * matrix[i, m]`.
    """

    matrix: Floats
    pulls: Floats


@dataclass(frozen=True, eq=False)
class Kan:
    layers: tuple[SplineLayer, ...]

    @staticmethod
    def random(graph: Sequence[Bools], rng: np.random.Generator) -> "Kan":
        """Nearly straight edges on [-1, 1]. `graph` says for each layer which edges are present."""
        basis, layers = Clamped.uniform(DEGREE, -1, 1, 1), list[SplineLayer]()
        x = np.linspace(-1, 1, DEGREE + 1)
        shapes = np.linalg.solve(basis.matrix(x), np.column_stack([x, x * x - 1 / 3])).T
        for present in graph:
            sources, targets = present.shape
            weights = rng.normal(size=(sources, targets, 2)) * (1, 0.5) / np.sqrt(sources)
            if len(layers) == len(graph) - 1:
                weights *= 0.1
            coefficients, smoothing = (
                weights @ shapes * present[..., None],
                np.where(present, FIRST_SMOOTHING, 0),
            )
            layers.append(SplineLayer((basis,) * sources, coefficients, present, smoothing))
        return Kan(tuple(layers))

    def restarted(self, rng: np.random.Generator) -> "Kan":
        """The same graph with new random edges."""
        return Kan.random([layer.present for layer in self.layers], rng)

    @property
    def widths(self) -> list[int]:
        return [len(self.layers[0].bases), *(layer.present.shape[1] for layer in self.layers)]

    @cached_property
    def parameters(self) -> Floats:
        """Layer by layer, source by source, edge by edge."""
        return np.concatenate([layer.coefficients[layer.present].ravel() for layer in self.layers])

    def with_parameters(self, parameters: Floats) -> "Kan":
        layers, start = [], 0
        for layer in self.layers:
            coefficients, stop = np.zeros_like(layer.coefficients), start + layer.present.sum() * layer.size
            coefficients[layer.present] = parameters[start:stop].reshape(-1, layer.size)
            layers.append(replace(layer, coefficients=coefficients))
            start = stop
        return Kan(tuple(layers))

    def trace(self, x: Floats) -> list[Floats]:
        """The inputs, then each layer's nodes."""
        trace = [x]
        for layer in self.layers:
            trace.append(layer.forward(trace[-1]))
        return trace

    def pulls(self, trace: list[Floats], last: Floats) -> list[Floats]:
        """The derivatives of k quantities by each layer's targets, from those by the outputs."""
        pulls = [last]
        for layer, values in zip(self.layers[:0:-1], trace[-2:0:-1], strict=True):
            pulls.insert(0, layer.backward(values, pulls[0]))
        return pulls

    def fans(self, trace: list[Floats], last: Floats) -> Iterator[Fan]:
        """In the order of the parameters."""
        for layer, values, pulls in zip(self.layers, trace, self.pulls(trace, last), strict=False):
            for basis, x, present in zip(layer.bases, values, layer.present, strict=True):
                yield Fan(basis.matrix(x), pulls[present])
