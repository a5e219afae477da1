"""Tensors from torch's two containers, from plain pickles and from safetensors, without torch."""

import io
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors
from numpy.typing import NDArray

from polyverify.arrays import Floats
from polyverify.data.files import parsing, unzipped
from polyverify.errors import InputError
from polyverify.readers.pickles import Pickled, raw_bytes, unpickle

MAX_NUMBERS = 20_000_000

_NUMPY_CODES = ("f8", "f4", "f2", "i8", "i4", "i2", "i1", "u1")
_LEGACY_MARK = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")  # the magic number of torch's older container
# Calls whose first argument is the plain tensor. XLA and other devices save a copy on the CPU.
_WRAPPERS = ("_rebuild_parameter", "_rebuild_parameter_with_state", "_rebuild_device_tensor_from_cpu_tensor")

# NumPy's code for each of torch's storage classes and of safetensors' names. "V2" stands for bfloat16.
_CODES = {
    name: code
    for code, names in {
        "f8": "DoubleStorage F64",
        "f4": "FloatStorage F32",
        "f2": "HalfStorage F16",
        "V2": "BFloat16Storage BF16",
        "i8": "LongStorage I64",
        "i4": "IntStorage I32",
        "i2": "ShortStorage I16",
        "i1": "CharStorage I8",
        "u1": "ByteStorage BoolStorage UntypedStorage U8 BOOL",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class Tensor:
    """An array in a checkpoint. It is decoded on demand, so that tensors that are not used cannot fail or cost
    time.
    """

    shape: tuple[int, ...]
    decode: Callable[[], Floats]

    def require_readable(self) -> None:
        """Raise now if the tensor is too large or damaged, and not when it is first used."""
        if math.prod(self.shape) > MAX_NUMBERS:
            raise InputError(f"A tensor is past the limit of {MAX_NUMBERS} numbers; save a smaller one.")
        self.decode()


def numpy_tensor(value: Any) -> Tensor | None:
    """The tensor for a NumPy array of real numbers as pickle or dill records it; None for any other value."""
    match value:
        case Pickled(short_name="_reconstruct", state=[_, shape, dtype, fortran, data]):
            layout: Any = "F" if fortran else "C"
        case Pickled(short_name="_create_array", args=[_, _, [_, shape, dtype, fortran, data], *_]):
            layout = "F" if fortran else "C"
        case Pickled(short_name="_frombuffer", args=[data, dtype, shape, layout]):
            pass
        case _:
            return None
    match dtype:
        case Pickled(args=[str(code), *_], state=[_, "<" | ">" | "|" as order, *_]) if code in _NUMPY_CODES:
            sizes = _counts(shape)
            return Tensor(
                sizes,
                lambda: _widened(np.frombuffer(raw_bytes(data), order + code).reshape(sizes, order=layout)),
            )
    return None


@dataclass(frozen=True)
class TorchFile:
    """A file's pickle as inert `content`, with the bytes of its storages and their byte `order`."""

    content: Any
    storages: dict[str, bytes]
    order: str = "<"

    def tensor(self, value: Any) -> Tensor | None:
        """The tensor that a record of the pickle stands for, if it is one."""
        for _ in range(3):  # a parameter or subclass wraps the plain tensor
            match value:
                case Pickled(args=[inner, *_]) if value.short_name in _WRAPPERS:
                    value = inner
                case Pickled(short_name="_rebuild_from_type_v2", args=[Pickled(name=name), _, args, *_]):
                    value = Pickled(name, args)
        match value:
            case Pickled(
                short_name="_rebuild_device_tensor_from_numpy" | "_rebuild_xla_tensor", args=[array, *_]
            ):
                return numpy_tensor(array)
            case Pickled(
                short_name="_rebuild_tensor" | "_rebuild_tensor_v2",
                args=[Pickled() as storage, offset, shape, strides, *rest],
            ):
                negated = any(isinstance(extra, dict) and extra.get("neg") is True for extra in rest)
                layout = _counts([offset])[0], _counts(shape), _counts(strides)
                return Tensor(layout[1], lambda: self._view(storage, *layout) * (-1.0 if negated else 1.0))
            case Pickled() if value.short_name.startswith("_rebuild_") and value.args:
                return Tensor((), lambda: _widened(_typed(b"", value.short_name.removeprefix("_rebuild_"))))
        return None

    def _storage(self, storage: Pickled) -> NDArray[Any]:
        """The flat array behind a tensor, in its stored type."""
        match storage:
            case Pickled(args=["storage", Pickled() as kind, str(key), *_]):
                return _typed(self.storages[key], kind.short_name, self.order)
            case Pickled(short_name="_load_from_bytes", args=[data]):  # plain pickle holds a whole torch file
                inner = _read_legacy(raw_bytes(data))
                return inner._storage(inner.content)
        raise ValueError("a tensor has no storage")

    def _view(
        self, storage: Pickled, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Floats:
        """The tensor that an offset, a shape and strides pick out of a storage."""
        flat = self._storage(storage)
        if offset + sum((n - 1) * step for n, step in zip(shape, strides, strict=True)) >= len(flat):
            raise ValueError("a tensor reaches beyond its storage")
        steps = [step * flat.itemsize for step in strides]
        return _widened(np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, steps), self.order)


def _counts(values: list[Any]) -> tuple[int, ...]:
    """A shape or strides from a file, if they are a few whole numbers of at least 0."""
    if len(values) > 32 or not all(type(n) is int and 0 <= n < 1 << 62 for n in values):
        raise ValueError("a tensor has a malformed shape")
    return tuple(values)


def _typed(data: bytes, kind: str, order: str = "<") -> NDArray[Any]:
    """The bytes as a flat array of one of torch's or safetensors' types."""
    if kind not in _CODES:
        raise InputError(f"A tensor has the unsupported type {kind}; save the model with dense real weights.")
    return np.frombuffer(data, order + _CODES[kind])


def _widened(array: NDArray[Any], order: str = "<") -> Floats:
    """The array in float64, which holds every narrower float exactly. A bfloat16 is the upper half of a float32."""
    if array.dtype.kind == "V":
        array = (array.copy().view(order + "u2").astype(np.uint32) << 16).view(np.float32)
    with np.errstate(invalid="ignore"):  # a signalling NaN, which is refused later
        return array.astype(np.float64)


def is_torch_file(data: bytes) -> bool:
    """Whether the bytes start as one of torch's two containers, or as a plain pickle."""
    starts = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
    return data.startswith(starts) or _LEGACY_MARK in data[:32]


def read_torch_file(name: str, data: bytes) -> TorchFile:
    """Open torch's zip container, its older container or a plain pickle."""
    if not data.startswith(b"PK"):
        return _read_legacy(data) if _LEGACY_MARK in data[:32] else TorchFile(unpickle(io.BytesIO(data)), {})
    members = {path.partition("/")[2]: content for path, content in unzipped(name, data).items()}
    if "data.pkl" not in members:
        raise InputError(f"{name} is an archive but no torch checkpoint; give a file that torch.save wrote.")
    if "constants.pkl" in members:
        raise InputError(f"{name} is a TorchScript program; save the model's state dict instead.")
    storages = {path.removeprefix("data/"): content for path, content in members.items()}
    order = ">" if members.get("byteorder") == b"big" else "<"
    return TorchFile(unpickle(io.BytesIO(members["data.pkl"])), storages, order)


def _read_legacy(data: bytes) -> TorchFile:
    """Open torch's older container.

    It has five pickles (magic, version, platform, content, storage keys), then each storage after its length.
    """
    stream = io.BytesIO(data)
    ids: list[Any] = []
    *_, content, keys = (unpickle(stream, ids) for _ in range(5))
    kinds = {entry[2]: entry[1].short_name for entry in ids if entry[0] == "storage"}
    if any(entry[0] == "storage" and entry[5:] not in ([], [None]) for entry in ids):
        raise ValueError("it has storage views, which torch dropped in version 0.4")
    storages = {}
    for key in keys:
        header = stream.read(8)
        size = int.from_bytes(header, "little") * _typed(b"", kinds[key]).itemsize
        storages[key] = stream.read(min(size, len(data)))
        if len(header) < 8 or len(storages[key]) < size:
            raise EOFError("a storage ends early")
    return TorchFile(content, storages)


def is_safetensors(data: bytes) -> bool:
    """Whether the bytes start as a safetensors file: a length of 8 bytes, and then a JSON header."""
    return data[8:9] == b"{" and data[4:8] == bytes(4)


def read_safetensors(name: str, data: bytes) -> dict[str, Tensor]:
    """The tensors of a safetensors file, sorted by name."""

    def tensor(entry: dict[str, Any]) -> Tensor:
        shape = tuple(entry["shape"])
        return Tensor(shape, lambda: _widened(_typed(entry["data"], entry["dtype"]).reshape(shape)))

    with parsing(name, "safetensors file", safetensors.SafetensorError):
        return {key: tensor(entry) for key, entry in sorted(safetensors.deserialize(data))}
