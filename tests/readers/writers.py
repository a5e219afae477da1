"""Checkpoint files in torch's two containers, written without torch."""

import pickle
import struct
import zipfile
from dataclasses import dataclass, field

import numpy as np

STORAGES = {"f8": "Double", "f4": "Float", "f2": "Half", "u2": "BFloat16", "i8": "Long", "c8": "ComplexFloat"}


@dataclass
class Name:
    """A reference to a class or function."""

    name: str


@dataclass
class Call:
    name: str
    args: tuple = ()
    state: object = None
    items: dict = field(default_factory=dict)


@dataclass
class View:
    """A tensor with its own layout in a flat storage."""

    storage: np.ndarray
    offset: int
    shape: tuple
    strides: tuple


def module(kind, tensors=None, children=None, **attributes):
    parameters = {
        k: Call("torch._utils._rebuild_parameter", (v, True, {})) for k, v in (tensors or {}).items()
    }
    return Call(
        kind, (), {"_parameters": parameters, "_buffers": {}, "_modules": children or {}} | attributes
    )


def nn(name, *tensors, **attributes):
    return module(f"torch.nn.modules.{name}", *tensors, **attributes)


def kan_linear(layer, base="SiLU"):
    return module("kan.KANLinear", layer, {"base_activation": nn(f"activation.{base}")})


def sequence(kind, *layers):
    return nn(f"container.{kind}", None, {str(i): layer for i, layer in enumerate(layers)})


def state_dict(tensors, modules):
    """With the metadata in which torch lists every module."""
    return Call("collections.OrderedDict", (), {"_metadata": {name: {} for name in ("", *modules)}}, tensors)


def _pickled(value, storages):
    def each(values):
        return b"".join(_pickled(item, storages) for item in values)

    match value:
        case np.ndarray():
            flat = value.copy(order="C")
            return each([View(flat.ravel(), 0, flat.shape, tuple(s // flat.itemsize for s in flat.strides))])
        case View():
            storages.append(value.storage)
            kind = Name(f"torch.{STORAGES[value.storage.dtype.str[1:]]}Storage")
            storage = each([("storage", kind, str(len(storages) - 1), "cuda:0", value.storage.size)]) + b"Q"
            layout = each([value.offset, value.shape, value.strides, False, {}])
            return each([Name("torch._utils._rebuild_tensor_v2")]) + b"(" + storage + layout + b"tR"
        case Name():
            return b"c" + "\n".join(value.name.rsplit(".", 1)).encode() + b"\n"
        case Call():
            made = each([Name(value.name), value.args]) + b"R(" + each(sum(value.items.items(), ())) + b"u"
            return made if value.state is None else made + each([value.state]) + b"b"
        case dict():
            return b"}(" + each(sum(value.items(), ())) + b"u"
        case tuple() | list():
            return b"(" + each(value) + (b"t" if isinstance(value, tuple) else b"l")
    return pickle.dumps(value, 2)[2:-1]


def save_pickle(path, data, storages=(), order="little"):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", data)
        archive.writestr("model/byteorder", order)
        for key, storage in enumerate(storages):
            archive.writestr(
                f"model/data/{key}", (storage.byteswap() if order == "big" else storage).tobytes()
            )
    return path


def save(path, content, legacy=False, order="little"):
    storages = []
    data = b"\x80\x02" + _pickled(content, storages) + b"."
    if not legacy:
        return save_pickle(path, data, storages, order)
    head = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {"little_endian": True}))
    keys = pickle.dumps([str(key) for key in range(len(storages))], 2)
    path.write_bytes(head + data + keys + b"".join(struct.pack("<q", s.size) + s.tobytes() for s in storages))
    return path


def prefixed(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}
