"""KANs that are a chain of layers: efficient-kan, FastKAN, ChebyKAN and pykan's bare layers."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Function, Graph, Sum, Term
from polyverify.model.network import MAX_NODES
from polyverify.readers import chebykan, efficient, fastkan, layernorm, pykan
from polyverify.readers.edges import base_terms, function_name, is_activation
from polyverify.readers.pickles import Record
from polyverify.readers.reading import Reading, is_harmless

Nodes = tuple[int, ...]


class Kind(NamedTuple):
    name: str
    count_inputs: Callable[[Reading, str], int]
    read_layer: Callable[[Reading, str, Graph, Nodes], Nodes]


# Each kind of KAN layer, by the tensor that marks it.
KINDS = {
    "spline_weight": Kind("efficient-kan", efficient.count_inputs, efficient.read_layer),
    "spline_linear.weight": Kind("FastKAN", fastkan.count_inputs, fastkan.read_layer),
    chebykan.MARKER: Kind("ChebyKAN", chebykan.count_inputs, chebykan.read_layer),
    "scale_sp": Kind("pykan layers", pykan.count_inputs, pykan.read_layer),
}
_MARKERS = "|".join(map(re.escape, KINDS))
_LAYER = re.compile(rf"(.*\.|)(?:{_MARKERS})")
_LISTS = r"(?:\w*layers|module_list)\."
_PLACE = re.compile(rf"(?<![^.])(?:(?:{_LISTS})?\d+|[^.]*[^.\d]\d{{1,9}})\.$")
_NORM_NAME = re.compile(r"(?<![^.])(ln|layer_?norm)_?\d*\.$", re.IGNORECASE)


def chain_prefix(tensor_name: str) -> str | None:
    """The prefix of the chain that a layer's marker belongs to: `net.` for `net.layers.0.spline_weight`."""
    layer = _LAYER.fullmatch(tensor_name)
    return _PLACE.sub("", layer[1]) if layer and "act_fun" not in layer[1].split(".") else None


def read_chain(reading: Reading) -> tuple[str, Graph, Nodes] | None:
    """The format's name, the graph and its output nodes; `None` if no chain starts at this prefix."""
    layers = [match[1] for name in reading.tensors if (match := _LAYER.fullmatch(name))]
    holders = {re.sub(r"[^.]*\.$", "", path) for path in layers if not _PLACE.sub("", path)}
    if not holders:
        return None
    paths = [""] if "" in layers else _steps(reading, min(holders))
    steps = [(path, kind) for path in paths if (kind := _kind(reading, path))]
    path, sized = next((path, kind) for path, kind in steps if kind is not _ACTIVATION)
    inputs = sized.count_inputs(reading, path)
    if not 0 < inputs <= MAX_NODES:
        raise InputError(f"The model has {inputs} inputs; give one with 1 to the limit of {MAX_NODES}.")
    graph = Graph(inputs)
    nodes = graph.inputs
    for path, kind in steps:
        nodes = kind.read_layer(reading, path, graph, nodes)
    reading.doubt_loose_tensors()
    if len(steps) > 1 and not _is_sequential(reading, ""):
        order = ", ".join(path[:-1] for path, _ in steps)
        reading.assume(f"the forward pass applies {order} in turn, and nothing else")
    return " + ".join(dict.fromkeys(kind.name for _, kind in steps if kind.name)), graph, nodes


def _is_sequential(reading: Reading, holder: str) -> bool:
    return reading.module(holder).kind == "torch.nn.modules.container.Sequential"


def _steps(reading: Reading, holder: str) -> list[str]:
    """The children of the module that holds the layers, in the order in which they run."""
    child = re.compile(re.escape(holder) + r"[^.]+\.")
    names = (*reading.modules, *reading.tensors)
    paths = list(dict.fromkeys(match[0] for name in names if (match := child.match(name))))
    numbers = {path: int(match[1]) for path in paths if (match := re.search(r"(\d{1,9})\.$", path))}
    if all(path[len(holder) : -1].isdigit() for path in paths):
        if missing := set(range(len(paths))) - set(numbers.values()):
            label = f"{reading.prefix}{holder}{min(missing)}"
            reading.doubt(f"The module {label} is missing or has no tensors", f"{label} has no effect")
        return sorted(paths, key=numbers.__getitem__)
    if not reading.checkpoint.ordered:
        paths.sort(key=lambda path: (numbers.get(path, 0), bool(_NORM_NAME.search(path))))
    if _is_sequential(reading, holder):
        return paths
    # Attributes run in whatever order the forward pass says. Only layer1, ln1, layer2, ... is taken as read.
    known = [path for path in paths if _kind(reading, path) in (*KINDS.values(), _NORM)]
    places = [numbers.get(path, -1) for path in known]
    norms = any(_kind(reading, path) is _NORM for path in known)
    if -1 in places or places != sorted(places) or (norms and not reading.checkpoint.ordered):
        reading.doubt("The file does not give the order of the layers", "they run in the order listed")
    return known


def _kind(reading: Reading, path: str) -> Kind | None:
    for marker, kind in KINDS.items():
        if path + marker in reading.tensors:
            return kind
    module = reading.module(path)
    if module.kind is None:
        return _NORM if _NORM_NAME.search(path) and path + "weight" in reading.tensors else None
    if is_activation(Record(module.kind)) and not is_harmless(path, module):
        return _ACTIVATION
    return _TORCH_KINDS.get(module.kind)


def _read_activation(reading: Reading, path: str, graph: Graph, sources: Nodes) -> Nodes:
    reading.explain(path)
    basis = Function(function_name(Record(reading.module(path).kind or "")) or "x")
    terms = (Term(source, (i,), basis, np.ones((1, 1))) for i, source in enumerate(sources))
    return graph.add(Sum(len(sources), tuple(terms)))


def _read_linear(reading: Reading, path: str, graph: Graph, sources: Nodes) -> Nodes:
    weights = reading.take(path + "weight", None, len(sources))
    bias = reading.take(path + "bias", len(weights)) if path + "bias" in reading.tensors else None
    return graph.add(Sum(len(weights), tuple(base_terms(sources, "x", weights.T)), bias))


def _last_axis(reading: Reading, path: str) -> int:
    weight = reading.find(path + "weight")
    return weight.shape[-1] if weight else int(reading.attribute(path + "normalized_shape")[-1])


_ACTIVATION = Kind("", _last_axis, _read_activation)
_NORM = Kind("", _last_axis, layernorm.read_layer)
_TORCH_KINDS = {
    "torch.nn.modules.normalization.LayerNorm": _NORM,
    "torch.nn.modules.linear.Linear": Kind("", _last_axis, _read_linear),
}
