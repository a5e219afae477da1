"""The trained network as a model in the user's units."""

from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.spline_network import SplineLayer, SplineNetwork
from polyverify.model import Graph, Model, Nodes, Sum, Term
from polyverify.training.dataset import Dataset
from polyverify.training.network import GatedNetwork


def _sum(layer: SplineLayer, sources: Sequence[int], scale: Floats, offset: Floats) -> Sum:
    """The model's layer for `scale * layer + offset`.

    Each edge gives its first coefficient to the bias, which saves storing it.
    """
    coefficients = layer.coefficients * scale[:, None]
    terms = []
    for source, basis, fan, present in zip(sources, layer.bases, coefficients, layer.present, strict=True):
        if present.any():
            terms.append(Term(source, tuple(np.flatnonzero(present)), basis, (fan - fan[:, :1])[present]))
    return Sum(len(scale), tuple(terms), offset + coefficients[..., 0].sum(axis=0))


def _add_kan(graph: Graph, kan: SplineNetwork, nodes: Nodes, scale: Floats, offset: Floats) -> Nodes:
    """Add the layers of `scale * kan + offset` on these nodes, and give its outputs."""
    for layer, width in zip(kan.layers[:-1], kan.widths[1:], strict=False):
        nodes = graph.add(_sum(layer, nodes, np.ones(width), np.zeros(width)))
    return graph.add(_sum(kan.layers[-1], nodes, scale, offset))


def add_gates(graph: Graph, network: GatedNetwork, data: Dataset) -> list[int]:
    """Add each region's gate to the graph, and give their nodes."""
    pairs = zip(data.regions, network.kappas.tolist(), strict=True)
    return [graph.add(region.gate(kappa))[0] for region, kappa in pairs]


def combined(
    graph: Graph, branches: Sequence[tuple[Nodes, int | None]], jumps: dict[int, Floats], data: Dataset
) -> Model:
    """The model that adds up the gated branches, and each gate's node times its `jumps`.

    A branch is given as its nodes, one for each output, and its gate's node if it has one.
    """
    gated = [
        nodes if gate is None else graph.multiply(nodes, [gate] * len(nodes)) for nodes, gate in branches
    ]
    sums = [
        [*((node, 1.0) for node in nodes), *((gate, jump[output]) for gate, jump in jumps.items())]
        for output, nodes in enumerate(zip(*gated, strict=True))
    ]
    outputs = graph.weighted_sums(sums) if len(sums[0]) > 1 else gated[0]
    known = data.known
    return graph.model(outputs, box=data.box, input_names=known.input_names, output_names=known.output_names)


def assemble(network: GatedNetwork, data: Dataset) -> Model:
    """The network as a model, with the scaling of its inputs and outputs built in."""
    graph = Graph(len(data.known.input_names))
    units = data.units
    branches = []
    gates = add_gates(graph, network, data)
    scaled = graph.divide(graph.inputs, units.radius, offset=units.centre)
    for branch in network.branches:
        nodes = _add_kan(graph, branch.kan, scaled, units.scale, units.offset * (branch.region is None))
        branches.append((nodes, None if branch.region is None else gates[branch.region]))
    return combined(graph, branches, dict(zip(gates, network.jumps * units.scale, strict=False)), data)
