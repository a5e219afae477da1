"""The layers of torch.nn that stand around and between KAN layers, by class or by their tensors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyverify.model import Graph
from polyverify.readers import activations, norms, operations
from polyverify.readers.operations import Nodes
from polyverify.readers.pickles import Record
from polyverify.readers.reading import Reading


class Kind(NamedTuple):
    """How to read one kind of layer. Each function gets the reading narrowed to that layer.

    `name` is the library's, for a KAN layer. `count_inputs` is `None` for a layer that takes any number.
    """

    name: str
    count_inputs: Callable[[Reading], int] | None
    read_layer: Callable[[Reading, Graph, Nodes], Nodes]


def along(tensor: str, axis: int) -> Callable[[Reading], int]:
    """A `count_inputs` for a layer whose inputs run along one axis of this tensor."""
    return lambda reading: reading.tensors[tensor].shape[axis]


def _read_linear(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    weights = reading.take("weight", None, len(sources))
    bias = reading.take("bias", len(weights)) if "bias" in reading.tensors else None
    return operations.linear(graph, sources, weights, bias)


def recorded_activation(reading: Reading) -> str | None:
    module = reading.module()
    return activations.recognise(Record(module.kind or "", state=module.attributes))


def _read_activation(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    reading.explain("")
    return activations.activate(graph, sources, recorded_activation(reading) or "identity")


def _read_prelu(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    slopes = np.broadcast_to(reading.take("weight", None), len(sources))
    return operations.curves(graph, sources, [activations.leaky_relu(slope) for slope in slopes])


LINEAR = Kind("", along("weight", -1), _read_linear)
ACTIVATION = Kind("", None, _read_activation)
PRELU = Kind("", None, _read_prelu)
_NORMS = {
    "LayerNorm": Kind("", norms.count_inputs, norms.read_layer_norm),
    "RMSNorm": Kind("", norms.count_inputs, norms.read_rms_norm),
    "BatchNorm1d": Kind("", norms.count_inputs, norms.read_batch_norm),
}
_UNBIASED_NORM = Kind("", norms.count_inputs, norms.read_unbiased_norm)


def norm_kind(reading: Reading) -> Kind | None:
    module = reading.module()
    if module.is_torch:
        return _NORMS.get(module.class_name)
    if "running_mean" in reading.tensors:
        return _NORMS["BatchNorm1d"]
    weight = reading.tensors.get("weight")
    if weight is None or len(weight.shape) != 1:
        return None
    return _NORMS["LayerNorm"] if "bias" in reading.tensors else _UNBIASED_NORM


def torch_kind(reading: Reading) -> Kind | None:
    module = reading.module()
    weight = reading.tensors.get("weight")
    if module.is_torch:
        named = {"Linear": LINEAR, "PReLU": PRELU}.get(module.class_name)
        return named or (ACTIVATION if recorded_activation(reading) else norm_kind(reading))
    if weight and len(weight.shape) == 2:
        return LINEAR
    if weight and weight.shape == (1,) and "bias" not in reading.tensors:
        return PRELU
    return norm_kind(reading)
