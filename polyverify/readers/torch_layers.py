"""The layers of torch.nn that stand around and between KAN layers, by class or by their tensors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyverify.model import Graph, Nodes
from polyverify.readers import activations, norms
from polyverify.readers.pickles import Pickled
from polyverify.readers.reader import Reader


class LayerKind(NamedTuple):
    """How to read one kind of layer. Each function gets the reader narrowed to that layer.

    `name` is the library's, for a KAN layer. `count_inputs` is `None` for a layer that takes any number.
    """

    name: str
    count_inputs: Callable[[Reader], int] | None
    read_layer: Callable[[Reader, Graph, Nodes], Nodes]


def inputs_along(tensor: str, axis: int) -> Callable[[Reader], int]:
    """A `count_inputs` for a layer whose inputs run along one axis of this tensor."""
    return lambda reader: reader.tensors[tensor].shape[axis]


def _read_linear(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a saved Linear layer to the graph."""
    weights = reader.take("weight", None, len(sources))
    bias = reader.take("bias", len(weights)) if "bias" in reader.tensors else None
    return graph.linear(sources, weights, bias)


def recorded_activation(reader: Reader) -> str | None:
    """The activation that the module's class stands for, if the file records a known one."""
    module = reader.module()
    return activations.recognise(Pickled(module.kind or "", state=module.attributes))


def _read_activation(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add the activation that a module's class stands for to the graph."""
    reader.explain("")
    return activations.activate(graph, sources, recorded_activation(reader) or "identity")


def _read_prelu(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a PReLU to the graph: a leaky ReLU with one learned slope, or one for each node."""
    slopes = np.broadcast_to(reader.take("weight", None), len(sources))
    return graph.curves(sources, [activations.leaky_relu(slope) for slope in slopes])


LINEAR = LayerKind("", inputs_along("weight", -1), _read_linear)
ACTIVATION = LayerKind("", None, _read_activation)
PRELU = LayerKind("", None, _read_prelu)
_NORMS = {
    "LayerNorm": LayerKind("", norms.count_inputs, norms.read_layer_norm),
    "RMSNorm": LayerKind("", norms.count_inputs, norms.read_rms_norm),
    "BatchNorm1d": LayerKind("", norms.count_inputs, norms.read_batch_norm),
}
_UNBIASED_NORM = LayerKind("", norms.count_inputs, norms.read_unbiased_norm)


def norm_kind(reader: Reader) -> LayerKind | None:
    """Which norm the module is, if any: by its class, or else by its tensors."""
    module = reader.module()
    if module.is_torch:
        return _NORMS.get(module.class_name)
    if "running_mean" in reader.tensors:
        return _NORMS["BatchNorm1d"]
    weight = reader.tensors.get("weight")
    if weight is None or len(weight.shape) != 1:
        return None
    return _NORMS["LayerNorm"] if "bias" in reader.tensors else _UNBIASED_NORM


def torch_kind(reader: Reader) -> LayerKind | None:
    """Which layer of torch.nn the module is, if any: by its class, or else by its tensors."""
    module = reader.module()
    weight = reader.tensors.get("weight")
    if module.is_torch:
        named = {"Linear": LINEAR, "PReLU": PRELU}.get(module.class_name)
        return named or (ACTIVATION if recorded_activation(reader) else norm_kind(reader))
    if weight and len(weight.shape) == 2:
        return LINEAR
    if weight and weight.shape == (1,) and "bias" not in reader.tensors:
        return PRELU
    return norm_kind(reader)
