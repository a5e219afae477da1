"""A pykan checkpoint: its files, and the model that its tensors define (docs/certificates/export.md)."""

import io
import json
import pickle
import struct
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from polyverify.checker.arithmetic.functions import FUNCTIONS
from polyverify.checker.arithmetic.interval import Floats
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.strict_json import Json, fields, integer, require

_NOT_IN_PYKAN = {"silu", "sigmoid", "relu", "step", "gelu", "softplus", "sech2"}
SYMBOLIC = {"0", *FUNCTIONS} - _NOT_IN_PYKAN  # pykan's library; "0" is no function
_SETTINGS = {
    "base_fun_name": "silu",
    "symbolic_enabled": True,
    "affine_trainable": False,
    "sp_trainable": True,
    "sb_trainable": True,
    "grid_eps": 0.02,
    "grid_range": [-1, 1],
    "state_id": 0,
    "round": 0,
    "auto_save": False,
    "ckpt_path": "./model",
    "device": "cpu",
}
_KEYS = "degree arities grid coef scale_base names affine subnode_scale subnode_bias node_scale node_bias"


@dataclass(frozen=True, eq=False)
class Layer:
    """`tensors` have pykan's names and shapes. The last nodes are products of `arities` subnodes each."""

    degree: int
    arities: Sequence[int]
    names: Sequence[Sequence[str]]
    tensors: dict[str, Floats]


def read_layers(content: Sequence[Json], inputs: int, precision: Precision) -> list[Layer]:
    layers = []
    for entry in content:
        degree = integer(fields(entry, _KEYS)["degree"], 1, MAX_DEGREE)
        arities, subnodes = [integer(n, 2, 1000) for n in entry["arities"]], len(entry["subnode_bias"])
        nodes, knots = subnodes - sum(arities) + len(arities), len(entry["grid"][0])
        shapes = {
            "grid": (inputs, knots),
            "coef": (inputs, subnodes, knots - degree - 1),
            "scale_base": (inputs, subnodes),
            "affine": (subnodes, inputs, 3),
            **dict.fromkeys(("subnode_scale", "subnode_bias"), (subnodes,)),
            **dict.fromkeys(("node_scale", "node_bias"), (nodes,)),
        }
        tensors = {key: precision.read(entry[key], *shape) for key, shape in shapes.items()}
        names = np.array(entry["names"], dtype=object)
        require(
            names.shape == (subnodes, inputs) and set(names.flat) <= SYMBOLIC, "a symbolic edge is unknown"
        )
        require(subnodes >= sum(arities) and knots >= 2 * degree + 2, "a layer does not fit pykan")
        layers.append(Layer(degree, arities, entry["names"], tensors))
        inputs = nodes
    require(len(layers) > 0, "a checkpoint has no layer")
    return layers


def _terms(layer: Layer, sources: Sequence[int], knots: list[float]) -> Iterator[Json]:
    grid, coef, base, affine = (
        layer.tensors[key].tolist() for key in ("grid", "coef", "scale_base", "affine")
    )
    for i, source in enumerate(sources):
        edges, places = (
            {"source": source, "targets": list(range(len(affine)))},
            len(knots) + np.arange(len(grid[i])),
        )
        knots += grid[i]
        yield edges | {
            "basis": "bspline",
            "degree": layer.degree,
            "knots": places.tolist(),
            "coefficients": coef[i],
        }
        yield edges | {"basis": "function", "name": "silu", "coefficients": [[weight] for weight in base[i]]}
        for j, (names, rows) in enumerate(zip(layer.names, affine, strict=True)):
            if names[i] != "0":
                (a, b, c), edge = rows[i], {"source": source, "targets": [j], "basis": "function"}
                yield edge | {"name": names[i], "a": a, "b": b, "coefficients": [[c]]}


def native_content(layers: Sequence[Layer], like: Json) -> Json:
    """What pykan's forward pass computes in exact arithmetic, as a model file with the names of `like`."""
    knots: list[float] = []
    made: list[Json] = []
    count = like["inputs"]

    def add(width: int, /, **content: object) -> list[int]:
        nonlocal count
        made.append(content)
        count += width
        return list(range(count - width, count))

    def mapped(layer: Layer, kind: str, sources: list[int]) -> list[int]:
        scale, bias = (layer.tensors[f"{kind}_{part}"].tolist() for part in ("scale", "bias"))
        return add(len(sources), kind="affine", sources=sources, scale=scale, bias=bias)

    nodes = list(range(count))
    for layer in layers:
        width, terms = len(layer.names), list(_terms(layer, nodes, knots))
        nodes = mapped(layer, "subnode", add(width, kind="sum", width=width, terms=terms))
        ends = np.cumsum([width - sum(layer.arities), *layer.arities]).tolist()
        if groups := [nodes[start:end] for start, end in pairwise(ends)]:
            nodes = nodes[: ends[0]] + add(len(groups), kind="product", groups=groups)
        nodes = mapped(layer, "node", nodes)
    return like | {"knots": knots, "layers": made, "outputs": nodes, "confined": False}


def _state(layers: Sequence[Layer]) -> Iterator[tuple[str, Floats]]:
    for depth, layer in enumerate(layers):
        own, ones = layer.tensors, np.ones_like(layer.tensors["scale_base"])
        for key, tensor in own.items():
            if key != "affine":
                yield f"{key}_{depth}" if "node" in key else f"act_fun.{depth}.{key}", tensor
        yield from ((f"act_fun.{depth}.{key}", ones) for key in ("mask", "scale_sp"))
        yield f"symbolic_fun.{depth}.mask", 1.0 * (np.array(layer.names) != "0")
        yield f"symbolic_fun.{depth}.affine", np.pad(own["affine"], [(0, 0), (0, 0), (0, 1)])


def _pickled(*items: str | int | bytes) -> bytes:
    """A tuple of texts, integers and pickled objects."""
    parts = (
        pickle.BINUNICODE + struct.pack("<I", len(item)) + item.encode("ascii")
        if isinstance(item, str)
        else pickle.BININT + struct.pack("<i", item)
        if isinstance(item, int)
        else item
        for item in items
    )
    return pickle.MARK + b"".join(parts) + pickle.TUPLE


def _archive(tensors: dict[str, Floats] | None, precision: Precision) -> bytes:
    """What `torch.save` writes for a dict of tensors, or for `None`."""
    dtype, records = np.dtype(precision.dtype).newbyteorder("<"), {}
    entries: list[str | bytes] = []
    storage = b"ctorch\n" + (b"FloatStorage\n" if dtype.itemsize == 4 else b"DoubleStorage\n")
    for key, (name, tensor) in enumerate((tensors or {}).items()):
        records[f"data/{key}"] = tensor.astype(dtype).tobytes()
        stored = _pickled("storage", storage, str(key), "cpu", tensor.size) + pickle.BINPERSID
        strides = [int(np.prod(tensor.shape[axis + 1 :])) for axis in range(tensor.ndim)]
        hooks = b"ccollections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE
        arguments = _pickled(stored, 0, _pickled(*tensor.shape), _pickled(*strides), pickle.NEWFALSE, hooks)
        entries += [name, b"ctorch._utils\n_rebuild_tensor_v2\n" + arguments + pickle.REDUCE]
    body = pickle.EMPTY_DICT + _pickled(*entries)[:-1] + pickle.SETITEMS if tensors else pickle.NONE
    records = {"data.pkl": pickle.PROTO + b"\2" + body + pickle.STOP, "byteorder": b"little", **records}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in (records | {"version": b"3\n"}).items():
            entry = zipfile.ZipInfo(f"archive/{name}")
            entry.create_system = 3  # the same bytes on every system
            archive.writestr(entry, data)
    return stream.getvalue()


def print_pykan(layers: Sequence[Layer], name: str, precision: Precision) -> dict[str, bytes]:
    arities = {arity for layer in layers for arity in layer.arities} or {2}
    sums = [len(layer.names) - sum(layer.arities) for layer in layers]
    config: Json = {
        "width": [
            [len(layers[0].names[0]), 0],
            *([count, len(layer.arities)] for count, layer in zip(sums, layers, strict=True)),
        ],
        "grid": [layer.tensors["grid"].shape[1] - 2 * layer.degree - 1 for layer in layers],
        "k": [layer.degree for layer in layers],
        "mult_arity": min(arities) if len(arities) == 1 else [[], *(layer.arities for layer in layers)],
        **{f"symbolic.funs_name.{depth}": layer.names for depth, layer in enumerate(layers)},
    } | _SETTINGS
    for key in ("grid", "k"):  # pykan's own methods expect one number where they can have it
        config[key] = config[key][0] if len(set(config[key])) == 1 else config[key]
    return {
        f"{name}_config.yml": "".join(
            f"{key}: {json.dumps(value)}\n" for key, value in config.items()
        ).encode(),
        f"{name}_state": _archive(dict(_state(layers)), precision),
        f"{name}_cache_data": _archive(None, precision),
    }
