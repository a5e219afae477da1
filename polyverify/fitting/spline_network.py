"""A trainable KAN: layers of cubic splines, with their values and their derivatives by the coefficients.

Values have one row per node and one column per point. A *pull* is the derivative of some quantity, such as
an output or a residual, by a node. The networks are immutable: a change gives a new one.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.model import Clamped

DEGREE = 3
FIRST_SMOOTHING = 1e-3  # tuned


@dataclass(frozen=True, eq=False)
class SplineLayer:
    """Nodes that each add up one spline of every source. The edges of a source share its basis.

    `coefficients` is (sources, targets, size), and zero where `present` (sources, targets) has no edge.

    `smoothing` (sources, targets) is the weight of each edge's roughness in the loss.
    """

    bases: tuple[Clamped, ...]
    coefficients: Floats
    present: Bools
    smoothing: Floats

    @property
    def size(self) -> int:
        """The number of coefficients of one edge."""
        return self.bases[0].size

    @cached_property
    def _powers(self) -> list[Floats]:
        """For each source, its edges as one polynomial a piece, for Horner's rule."""
        return [basis.polynomials(fan) for basis, fan in zip(self.bases, self.coefficients, strict=True)]

    def fan(self, source: int, x: Floats, slope: bool = False) -> Floats:
        """The edges that leave `source`, at n points: shape (n, targets)."""
        return self.bases[source].horner(self._powers[source], x, slope)

    def design(self, values: Floats) -> Floats:
        """Every source's basis at n points: shape (n, sources, size). It does not depend on the coefficients."""
        return np.stack([basis.matrix(x) for basis, x in zip(self.bases, values, strict=True)], axis=1)

    def forward(self, values: Floats, design: Floats | None = None) -> Floats:
        """From the sources' values (sources, n) to the targets' (targets, n). Their `design` saves time."""
        if design is not None:
            by_target = self.coefficients.transpose(1, 0, 2).reshape(self.present.shape[1], -1)
            return by_target @ design.reshape(len(design), by_target.shape[1]).T
        total = self.fan(0, values[0])
        for source in range(1, len(values)):
            total += self.fan(source, values[source])
        return np.ascontiguousarray(total.T)

    def backward(self, values: Floats, pulls: Floats) -> Floats:
        """Carry derivatives by the targets, (targets, k, n), to the sources."""
        slopes = (self.fan(source, x, slope=True) for source, x in enumerate(values))
        return np.array([np.einsum("nj,jkn->kn", slope, pulls) for slope in slopes])


@dataclass(frozen=True, eq=False)
class LinearisedEdges:
    """The edges that leave one node, linearised at n points.

    Edge e's coefficient m moves quantity k at point i by `pulls[e, k, i] * matrix[i, m]`.
    """

    matrix: Floats
    pulls: Floats


def jacobian(edges: Iterable[LinearisedEdges], parameters: int, shape: tuple[int, ...]) -> Floats:
    """The matrix of derivatives of k quantities at n points, flattened, by the edges' coefficients.

    `shape` is (k, n), and the result has shape (k·n, parameters).
    """
    transposed = np.empty((parameters, *shape))
    start = 0
    for fan in edges:
        basis_values = np.ascontiguousarray(fan.matrix.T)[:, None]
        for pull in fan.pulls:
            np.multiply(basis_values, pull, out=transposed[start : start + len(basis_values)])
            start += len(basis_values)
    return transposed.reshape(parameters, -1).T


@dataclass(frozen=True, eq=False)
class SplineNetwork:
    """Layers of which each reads the nodes of the one before it."""

    layers: tuple[SplineLayer, ...]

    @staticmethod
    def random(graph: Sequence[Bools], rng: np.random.Generator) -> "SplineNetwork":
        """Nearly straight edges on [-1, 1]. `graph` says for each layer which edges are present."""
        basis = Clamped.uniform(DEGREE, -1, 1, 1)
        layers: list[SplineLayer] = []
        x = np.linspace(-1, 1, DEGREE + 1)
        shapes = np.linalg.solve(basis.matrix(x), np.column_stack([x, x * x - 1 / 3])).T
        for present in graph:
            sources, targets = present.shape
            weights = rng.normal(size=(sources, targets, 2)) * (1, 0.5) / np.sqrt(sources)
            if len(layers) == len(graph) - 1:
                weights *= 0.1
            coefficients = weights @ shapes * present[..., None]
            smoothing = np.where(present, FIRST_SMOOTHING, 0)
            layers.append(SplineLayer((basis,) * sources, coefficients, present, smoothing))
        return SplineNetwork(tuple(layers))

    def restarted(self, rng: np.random.Generator) -> "SplineNetwork":
        """The same graph with new random edges."""
        return SplineNetwork.random([layer.present for layer in self.layers], rng)

    @property
    def widths(self) -> list[int]:
        """The number of inputs, and then of each layer's nodes."""
        return [len(self.layers[0].bases), *(layer.present.shape[1] for layer in self.layers)]

    @cached_property
    def parameters(self) -> Floats:
        """The coefficients of the edges that are present: layer by layer, source by source, edge by edge."""
        return np.concatenate([layer.coefficients[layer.present].ravel() for layer in self.layers])

    @property
    def edges(self) -> int:
        """How many edges are present."""
        return sum(int(layer.present.sum()) for layer in self.layers)

    def with_parameters(self, parameters: Floats) -> "SplineNetwork":
        """The same knots with other coefficients, in the order of `parameters`."""
        layers = []
        for layer in self.layers:
            taken, parameters = np.split(parameters, [layer.present.sum() * layer.size])
            coefficients = np.zeros_like(layer.coefficients)
            coefficients[layer.present] = taken.reshape(-1, layer.size)
            layers.append(replace(layer, coefficients=coefficients))
        return SplineNetwork(tuple(layers))

    def with_smoothing(self, weights: float | Floats) -> "SplineNetwork":
        """The same function with other weights on its edges' roughness: one for all, or one each."""
        remaining = np.broadcast_to(weights, self.edges)
        layers = []
        for layer in self.layers:
            smoothing = np.zeros(layer.present.shape)
            smoothing[layer.present], remaining = np.split(remaining, [layer.present.sum()])
            layers.append(replace(layer, smoothing=smoothing))
        return SplineNetwork(tuple(layers))

    def trace(self, x: Floats, design: Floats | None = None) -> list[Floats]:
        """The inputs, then each layer's nodes. `design` is the first layer's at `x`, if it is at hand."""
        trace = [x, self.layers[0].forward(x, design)]
        for layer in self.layers[1:]:
            trace.append(layer.forward(trace[-1]))
        return trace

    def pulls(self, trace: list[Floats], last: Floats) -> list[Floats]:
        """The derivatives of k quantities by each layer's targets, from those by the outputs."""
        pulls = [last]
        for layer, values in zip(self.layers[:0:-1], trace[-2:0:-1], strict=True):
            pulls.insert(0, layer.backward(values, pulls[0]))
        return pulls

    def fans(
        self, trace: list[Floats], last: Floats, design: Floats | None = None
    ) -> Iterator[LinearisedEdges]:
        """Each node's outgoing edges, linearised at the `trace`, in the order of the parameters.

        `last` holds the derivatives of k quantities by the outputs, with shape (outputs, k, n).
        """
        for layer, values, pulls in zip(self.layers, trace, self.pulls(trace, last), strict=False):
            for source, basis in enumerate(layer.bases):
                matrix = basis.matrix(values[source]) if design is None else design[:, source]
                yield LinearisedEdges(matrix, pulls[layer.present[source]])
            design = None
