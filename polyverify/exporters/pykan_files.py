"""The files of a pykan checkpoint, written without torch."""

import io
import json
import pickle
import struct
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.precision import Precision
from polyverify.model.functions import FUNCTIONS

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
    "ckpt_path": ".",  # `prune` logs to this folder even without auto_save, and does not create it
    "device": "cpu",
}


@dataclass(frozen=True, eq=False)
class StoredLayer:
    """`tensors` have pykan's names and shapes. The last nodes are products of `arities` subnodes each."""

    degree: int
    arities: Sequence[int]
    names: Sequence[Sequence[str]]
    tensors: dict[str, Floats]


def _state(layers: Sequence[StoredLayer]) -> Iterator[tuple[str, Floats]]:
    """The entries of pykan's `state_dict`, with the masks and scales that the layers leave out."""
    for depth, layer in enumerate(layers):
        ones = np.ones_like(layer.tensors["scale_base"])
        for key, tensor in layer.tensors.items():
            if key != "affine":
                yield f"{key}_{depth}" if "node" in key else f"act_fun.{depth}.{key}", tensor
        yield from ((f"act_fun.{depth}.{key}", ones) for key in ("mask", "scale_sp"))
        yield f"symbolic_fun.{depth}.mask", 1.0 * (np.array(layer.names) != "0")
        yield f"symbolic_fun.{depth}.affine", np.pad(layer.tensors["affine"], [(0, 0), (0, 0), (0, 1)])


def _pickled(*items: str | int | bytes) -> bytes:
    """The pickle opcodes for a tuple of texts, integers and objects that are pickled already."""
    parts = []
    for item in items:
        if isinstance(item, str):
            parts.append(pickle.BINUNICODE + struct.pack("<I", len(item)) + item.encode("ascii"))
        else:
            parts.append(pickle.BININT + struct.pack("<i", item) if isinstance(item, int) else item)
    return pickle.MARK + b"".join(parts) + pickle.TUPLE


def _archive(content: dict[str, Floats] | Floats, precision: Precision) -> bytes:
    """What `torch.save` writes for a dict of tensors, or for one tensor."""
    dtype = np.dtype(precision.dtype).newbyteorder("<")
    storage = b"ctorch\n" + (b"FloatStorage\n" if dtype.itemsize == 4 else b"DoubleStorage\n")
    records: dict[str, bytes] = {}

    def rebuilt(tensor: Floats) -> bytes:
        key = str(len(records))
        records[f"data/{key}"] = tensor.astype(dtype).tobytes()
        stored = _pickled("storage", storage, key, "cpu", tensor.size) + pickle.BINPERSID
        strides = [int(np.prod(tensor.shape[axis + 1 :])) for axis in range(tensor.ndim)]
        hooks = b"ccollections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE
        arguments = _pickled(stored, 0, _pickled(*tensor.shape), _pickled(*strides), pickle.NEWFALSE, hooks)
        return b"ctorch._utils\n_rebuild_tensor_v2\n" + arguments + pickle.REDUCE

    if isinstance(content, dict):
        entries: list[str | bytes] = []
        for name, tensor in content.items():
            entries += [name, rebuilt(tensor)]
        body = pickle.EMPTY_DICT + _pickled(*entries)[:-1] + pickle.SETITEMS
    else:
        body = rebuilt(content)
    records = {"data.pkl": pickle.PROTO + b"\2" + body + pickle.STOP, "byteorder": b"little", **records}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as zipped:
        for name, data in (records | {"version": b"3\n"}).items():
            entry = zipfile.ZipInfo(f"archive/{name}")
            entry.create_system = 3  # the same bytes on every system
            zipped.writestr(entry, data)
    return stream.getvalue()


def print_pykan(layers: Sequence[StoredLayer], precision: Precision, inputs: Floats) -> dict[str, bytes]:
    """A checkpoint's three files, by the endings of their names.

    `inputs` are the rows on which pykan's `prune` and `plot` work until the model is called.
    """
    arities = {arity for layer in layers for arity in layer.arities} or {2}
    widths = [[len(layer.names) - sum(layer.arities), len(layer.arities)] for layer in layers]
    config: Json = {
        "width": [[inputs.shape[1], 0], *widths],
        "grid": [layer.tensors["grid"].shape[1] - 2 * layer.degree - 1 for layer in layers],
        "k": [layer.degree for layer in layers],
        "mult_arity": min(arities) if len(arities) == 1 else [[], *(layer.arities for layer in layers)],
        **{f"symbolic.funs_name.{depth}": layer.names for depth, layer in enumerate(layers)},
        **_SETTINGS,
    }
    for key in ("grid", "k"):  # pykan's own methods expect one number where they can have it
        if len(set(config[key])) == 1:
            config[key] = config[key][0]
    return {
        "_config.yml": "".join(f"{key}: {json.dumps(value)}\n" for key, value in config.items()).encode(),
        "_state": _archive(dict(_state(layers)), precision),
        "_cache_data": _archive(inputs, precision),
    }
