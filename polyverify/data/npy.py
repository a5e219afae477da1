"""NumPy's .npy and .npz files as tables."""

import io
import math
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from polyverify.arrays import Floats
from polyverify.data.sheet import Sheet, require_table_size
from polyverify.errors import InputError
from polyverify.readers.files import unzipped

Array = NDArray[Any]


def is_numpy_file(data: bytes) -> bool:
    return data.startswith((npy_format.MAGIC_PREFIX, b"PK\x03\x04"))


def _array(source: str, data: bytes) -> Array:
    """The header is checked first, since NumPy allocates whatever shape it claims."""
    stream = io.BytesIO(data)
    first_version = npy_format.read_magic(stream) == (1, 0)
    header = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, _, dtype = header(stream)
    if dtype.hasobject:
        raise InputError(f"{source} holds pickled objects, which are never loaded; save arrays of numbers.")
    require_table_size(source, math.prod(shape), 1, is_array=True)
    if math.prod(shape) * dtype.itemsize > len(data):
        raise EOFError("an array ends early")
    array: Array = np.load(io.BytesIO(data), allow_pickle=False)
    return array


def _columns(source: str, name: str, array: Array) -> list[tuple[str, Array]]:
    """A matrix `x` gives x0, x1, and so on. A lone number is a setting and no column."""
    if array.dtype.names:
        return [column for field in array.dtype.names for column in _columns(source, field, array[field])]
    if array.ndim > 2:
        raise InputError(f"An array of {source} has shape {array.shape}; reshape it to (rows, columns).")
    if array.ndim < 2 or array.shape[1] == 1:
        return [(name, array.ravel())] if array.ndim else []
    require_table_size(source, len(array), array.shape[1], is_array=True)
    return [(f"{name}{i}", column) for i, column in enumerate(array.T)]


def read_numpy(source: str, data: bytes) -> Sheet:
    members = unzipped(source, data) if data.startswith(b"PK") else {"x.npy": data}
    if not all(name.endswith(".npy") for name in members):
        raise InputError(f"{source} is an archive but no .npz file; save a workbook's sheet as CSV.")
    arrays = {name.removesuffix(".npy"): _array(source, content) for name, content in members.items()}
    named = len(arrays) > 1 or not arrays.keys() <= {"x", "arr_0"}
    named |= any(array.dtype.names for array in arrays.values())
    columns = [column for name, array in arrays.items() for column in _columns(source, name, array)]
    require_table_size(
        source, max((len(values) for _, values in columns), default=0), len(columns), is_array=True
    )
    names = tuple(name if named else f"x{i}" for i, (name, _) in enumerate(columns))
    text = frozenset(i for i, (_, values) in enumerate(columns) if values.dtype.kind not in "biuf")

    def convert(column: int) -> Floats:
        if column in text:
            raise InputError(f"Column {names[column]} of {source} holds no real numbers; leave it out.")
        values = columns[column][1].astype(float)
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise InputError(
                f"The cell in row {row + 1}, column {column + 1} ({names[column]}) of {source} is "
                f"{values[row]}; fill it in or remove the row."
            )
        return values

    return Sheet(source, names, named, text, convert)
