"""A classifier's last step, which reading spells out in the model's layers, found again with its scores."""

from dataclasses import dataclass

from polyverify.model import Graph, Model, Sum
from polyverify.readers.activations import MAX_CLASSES, activate
from polyverify.readers.operations import Nodes

_LAYERS = {"sigmoid": 1, "softmax": 3, "log_softmax": 4}


@dataclass(frozen=True)
class ClassifierHead:
    """The model's outputs are the `activation` of the nodes `scores`, in order."""

    activation: str
    scores: Nodes


def find_head(model: Model) -> ClassifierHead | None:
    """The final sigmoid, softmax or log_softmax. The last layers must be exactly those that reading writes."""
    for activation, count in _LAYERS.items():
        tail = model.layers[-count:]
        if len(tail) < count or not isinstance(tail[0], Sum):
            continue
        scores = tuple(term.source for term in tail[0].terms)
        if activation != "sigmoid":
            scores = (*scores[1::-1], *scores[2:])  # the first difference is score 1 minus score 0
        if len(scores) != len(model.outputs) or (count > 1 and len(scores) > MAX_CLASSES):
            continue
        earlier_nodes = model.nodes - sum(layer.width for layer in tail)
        graph = Graph(earlier_nodes)
        expected = graph.model(activate(graph, scores, activation))
        if Model(earlier_nodes, tail, model.outputs).content == expected.content:
            return ClassifierHead(activation, scores)
    return None
