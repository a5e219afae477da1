"""Tables whose columns have types already: NumPy's .npy and .npz files, and Parquet."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from polyverify.arrays import Floats
from polyverify.data.files import parsing
from polyverify.data.sheet import Sheet, require_table_size
from polyverify.errors import InputError
from polyverify.model.names import positional_names

Array = NDArray[Any]


def _array(source: str, data: bytes) -> Array:
    """The array in a .npy file. Its header is checked first, since NumPy allocates whatever shape it claims."""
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
    """An array's columns with their names: a matrix `x` gives x0, x1, and so on. A lone number gives none."""
    if array.dtype.names:
        return [column for field in array.dtype.names for column in _columns(source, field, array[field])]
    if array.ndim > 2:
        raise InputError(f"An array of {source} has shape {array.shape}; reshape it to (rows, columns).")
    if array.ndim < 2 or array.shape[1] == 1:
        return [(name, array.ravel())] if array.ndim else []
    require_table_size(source, len(array), array.shape[1], is_array=True)
    return [(f"{name}{i}", column) for i, column in enumerate(array.T)]


def _typed_sheet(source: str, names: tuple[str, ...], columns: Sequence[Array], has_header: bool) -> Sheet:
    """A sheet of arrays. One that is not of booleans or real numbers counts as text."""
    rows = max(map(len, columns), default=0)
    require_table_size(source, rows, len(columns), is_array=True)
    text = frozenset(place for place, values in enumerate(columns) if values.dtype.kind not in "biuf")

    def convert(column: int) -> Floats:
        if column in text:
            raise InputError(f"Column {names[column]} of {source} holds no real numbers; leave it out.")
        values = columns[column].astype(float)
        if not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values))
            raise InputError(
                f"The cell in row {row + 1}, column {column + 1} ({names[column]}) of {source} is "
                f"{values[row]}; fill it in or remove the row."
            )
        return values

    def words(column: int) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in columns[column]]

    return Sheet(source, names, has_header, text, convert, rows, words=words)


def read_numpy(source: str, members: Mapping[str, bytes]) -> Sheet:
    """The sheet of a .npy or .npz file. `members` are its arrays' bytes, by their file names."""
    arrays = {name.removesuffix(".npy"): _array(source, content) for name, content in members.items()}
    named = len(arrays) > 1 or not arrays.keys() <= {"x", "arr_0"}
    named |= any(array.dtype.names for array in arrays.values())
    columns = [column for name, array in arrays.items() for column in _columns(source, name, array)]
    names = tuple(name for name, _ in columns) if named else positional_names(len(columns))
    return _typed_sheet(source, names, [values for _, values in columns], named)


def read_parquet(source: str, data: bytes) -> Sheet:
    """The sheet of a Parquet file. Decimals and booleans count as numbers."""
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError:
        raise InputError(
            f"{source} is a Parquet file, which needs pyarrow; install it with pip install 'polyverify[parquet]'."
        ) from None
    with parsing(source, "Parquet file", pyarrow.ArrowException):
        file = parquet.ParquetFile(pyarrow.BufferReader(data))
        require_table_size(source, file.metadata.num_rows, file.metadata.num_columns, is_array=True)
        # pandas stores an index without a name as __index_level_0__.
        names = tuple(name for name in file.schema_arrow.names if not name.startswith("__index_level_"))
        columns = []
        for column in file.read(names, use_threads=False).columns:
            is_numeric = pyarrow.types.is_decimal(column.type) or pyarrow.types.is_boolean(column.type)
            columns.append((column.cast(pyarrow.float64()) if is_numeric else column).to_numpy())
    return _typed_sheet(source, names, columns, has_header=True)
