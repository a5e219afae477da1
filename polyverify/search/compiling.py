"""How the search's inner loops are compiled. None of them allocates, so none needs numba's reference counts."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import overload

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Free to reorder sums and fuse products, which lets loops use vector instructions.
_FAST = {"reassoc", "contract", "arcp", "nsz", "nnan"}
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def compiled(function: _Function) -> _Function:
    """A function that only compiled code calls."""
    return cast(_Function, numba.njit(fastmath=_FAST, no_cpython_wrapper=True, **_OPTIONS)(function))


def compiled_exactly(function: _Function) -> _Function:
    """As `compiled`, for arithmetic that must give the same bits as the checker's."""
    return cast(_Function, numba.njit(fastmath=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def by_first_argument(versions: dict[type, Callable[..., float]]) -> Callable[..., float]:
    """A function for compiled code to call, with a version for each class of named tuple that it takes first."""

    def generic(first: Any, *rest: Any) -> float:
        return versions[type(first)](first, *rest)

    register = overload(generic, jit_options={"fastmath": _FAST, **_OPTIONS}, strict=False)
    register(lambda first, *_: versions[first.instance_class])
    return generic


def entry_point(function: _Function) -> _Function:
    """A function that Python calls. It lets other threads run, and its machine code is kept on disk."""
    # numba sees no change in another file than the function's, so the name of the cache follows the callees' files.
    sources = [Path(__file__), *sorted(Path(__file__).with_name("kernels").glob("*.py"))]
    function.__qualname__ += f"_{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
    options = {"fastmath": _FAST, "nogil": True, **_OPTIONS}
    try:
        return cast(_Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder for the cache is writable, so each process compiles for itself
        return cast(_Function, numba.njit(**options)(function))
