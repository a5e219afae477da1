"""Small classifiers whose margins and radii are known exactly."""

from dataclasses import replace

import numpy as np

from polyverify.model import Graph, Pieces, Sum, Term
from polyverify.readers.activations import activate


def linear(weights, bias):
    """Scores weights @ (t, u) + bias, by default on the unit square."""
    weights, graph = np.array(weights, dtype=float), Graph(2)
    targets = tuple(range(len(weights)))
    terms = tuple(
        Term(i, targets, Pieces(1), np.column_stack([0 * own, own])) for i, own in enumerate(weights.T)
    )
    outputs = graph.add(Sum(len(weights), terms, np.array(bias, dtype=float)))
    return graph.model(outputs, box=np.array([[0.0, 1.0]] * 2), input_names=("t", "u"))


def headed(model, head):
    graph = Graph(model.nodes)
    outputs = activate(graph, model.outputs, head)
    return replace(model, layers=(*model.layers, *graph.model(outputs).layers), outputs=outputs)


def scaled(model, factor):
    """The model with its outputs multiplied."""
    *layers, last = model.layers
    terms = tuple(replace(term, coefficients=factor * term.coefficients) for term in last.terms)
    bias = None if last.bias is None else factor * last.bias
    return replace(model, layers=(*layers, Sum(last.width, terms, bias)))


def leads(scores):
    return np.diff(np.sort(scores)[:, -2:])[:, 0]


# About 0, these differ where t + u < 1 < t + 1.25 u. The first leads there by up to 0.2, at t = 0 and u = 0.8.
DIAGONAL, TILTED = linear([[1, 1]], [-1]), linear([[1, 1.25]], [-1])
