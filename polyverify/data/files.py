"""Bytes from users' files and archives, within stated limits."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from polyverify.errors import InputError

MAX_BYTES = 1 << 30
MAX_TEXT_BYTES = 1 << 28
MAX_DEPTH = 100

# What parsing a damaged file can raise. RuntimeError covers recursion and encrypted archives.
_DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, TypeError, ValueError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)
# A compressed file's first bytes tell its format.
_COMPRESSED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}


@contextmanager
def parsing(name: str, kind: str, *others: type[Exception]) -> Iterator[None]:
    """Report a failure to parse as bad input."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *others)
    try:
        yield
    except InputError:
        raise
    except damage as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(
            f"{name} is truncated, damaged or no {kind} ({cause[:120]}); copy or save it again."
        ) from error


def require_size(name: str, size: int, limit: int) -> None:
    """Refuse a file whose `size` in bytes is past the limit."""
    if size > limit:
        raise InputError(f"{name} is larger than the limit of {limit >> 20} MiB; save only what is needed.")


def read_bytes(path: Path, limit: int = MAX_BYTES) -> bytes:
    """A file's content. One that is empty, larger than `limit` bytes or only a Git LFS pointer is refused."""
    try:
        require_size(path.name, size := path.stat().st_size, limit)
        with path.open("rb") as stream:
            data = stream.read(size if path.is_file() else limit + 1)  # a pipe has no size until it is read
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); check the path.") from error
    require_size(path.name, len(data), limit)
    if not data:
        raise InputError(f"{path.name} is empty; copy or save it again.")
    if data.startswith(b"version https://git-lfs"):
        raise InputError(f"{path.name} is only a Git LFS pointer; fetch the file with `git lfs pull`.")
    return data


def decompressed(name: str, data: bytes, limit: int) -> bytes:
    """The content of a gzip, bzip2 or xz file, of at most `limit` bytes. Any other data stay as they are."""
    for magic, opener in _COMPRESSED.items():
        if data.startswith(magic):
            data = opener(io.BytesIO(data)).read(limit + 1)
    require_size(f"{name}, unpacked,", len(data), limit)
    return data


def unzipped(name: str, data: bytes) -> dict[str, bytes]:
    """The members of an archive. None is unpacked beyond the size that it declares."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        require_size(f"{name}, unpacked,", sum(member.file_size for member in members), MAX_BYTES)
        # zipfile bounds the memory of a read only for these two methods, which torch and NumPy use.
        if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
            raise ValueError("unsupported compression")
        return {member.filename: archive.open(member).read(member.file_size) for member in members}
