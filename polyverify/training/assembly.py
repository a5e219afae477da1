"""The trained network as a model in the user's units."""

from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.spline_network import SplineLayer, SplineNetwork
from polyverify.model import Graph, Model, Pieces, Product, Standardise, Sum, Term
from polyverify.training.dataset import Dataset
from polyverify.training.network import GatedNetwork


def _sum(layer: SplineLayer, sources: Sequence[int], scale: Floats, offset: Floats) -> Sum:
    """`scale * layer + offset`. Each edge gives its first coefficient to the bias, which saves storing it."""
    coefficients = layer.coefficients * scale[:, None]
    terms = []
    for source, basis, fan, present in zip(sources, layer.bases, coefficients, layer.present, strict=True):
        if present.any():
            terms.append(Term(source, tuple(np.flatnonzero(present)), basis, (fan - fan[:, :1])[present]))
    return Sum(len(scale), tuple(terms), offset + coefficients[..., 0].sum(axis=0))


def _add_kan(
    graph: Graph, kan: SplineNetwork, nodes: Sequence[int], scale: Floats, offset: Floats
) -> tuple[int, ...]:
    """Add the layers of `scale * kan + offset` on these nodes, and give its outputs."""
    for layer, width in zip(kan.layers[:-1], kan.widths[1:], strict=False):
        nodes = graph.add(_sum(layer, nodes, np.ones(width), np.zeros(width)))
    return graph.add(_sum(kan.layers[-1], nodes, scale, offset))


def _linear(source: int, targets: Sequence[int], weights: Floats) -> Term:
    return Term(source, tuple(targets), Pieces(1), np.column_stack([np.zeros(len(weights)), weights]))


def add_gates(graph: Graph, network: GatedNetwork, data: Dataset) -> list[int]:
    """Add each region's gate to the graph, and give their nodes."""
    pairs = zip(data.regions, network.kappas.tolist(), strict=True)
    return [graph.add(region.gate(kappa))[0] for region, kappa in pairs]


def combined(
    graph: Graph,
    branches: Sequence[tuple[Sequence[int], int | None]],
    jumps: dict[int, Floats],
    data: Dataset,
) -> Model:
    """Add up the branches, each given as its nodes and its gate's node, and each gate times its jumps."""
    terms = []
    for nodes, gate in branches:
        gated = nodes if gate is None else graph.add(Product(tuple((node, gate) for node in nodes)))
        terms += [_linear(node, [output], np.ones(1)) for output, node in enumerate(gated)]
    terms += [_linear(gate, range(len(jump)), jump) for gate, jump in jumps.items()]
    outputs = graph.add(Sum(len(gated), tuple(terms))) if len(terms) > len(gated) else gated
    return graph.model(outputs, box=data.box, input_names=data.input_names, output_names=data.output_names)


def assemble(network: GatedNetwork, data: Dataset) -> Model:
    """The network as a model, with the scaling of its inputs and outputs built in."""
    graph = Graph(len(data.input_names))
    units = data.units
    branches = []
    gates = add_gates(graph, network, data)
    scaled = graph.add(Standardise(graph.inputs, units.centre, units.radius))
    for branch in network.branches:
        nodes = _add_kan(graph, branch.kan, scaled, units.scale, units.offset * (branch.region is None))
        branches.append((nodes, None if branch.region is None else gates[branch.region]))
    return combined(graph, branches, dict(zip(gates, network.jumps * units.scale, strict=False)), data)
