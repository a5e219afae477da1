"""Writing files and folders so that they appear whole or not at all, and no finished result is lost."""

import ctypes
import errno
import itertools
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from polyverify.errors import InputError

PathLike = str | os.PathLike[str]
REPORTS = ("report.html", "report.md")

_FILE_BROWSER_LITTER = (".DS_Store", "._", ".directory", "Thumbs.db", "desktop.ini")
_AT_FDCWD = -100  # Linux: paths are relative to the current folder
_RENAME_EXCHANGE = 2  # on Linux; RENAME_SWAP on macOS has the same value

_promised: set[Path] = set()  # names that were free when the work for them began


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A name in a scratch folder on the target's file system, where a rename is atomic."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".polyverify-") as folder:
            yield Path(folder) / "new"
    except OSError as error:
        raise InputError(f"Cannot write {target} ({error.strerror}); choose another place.") from error


def _write(path: Path, content: bytes) -> None:
    """Write the bytes through to the disk, so that a crash cannot leave the name without its content."""
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _require_writable(path: PathLike) -> None:
    """Refuse a path unless the nearest folder above it that exists can be written to."""
    parent = next((folder for folder in Path(path).resolve().parents if os.path.exists(folder)), Path(path))
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise InputError(
            f"Cannot write {path}, since {parent} is no folder that you may write to; choose another."
        )


def _check_file(path: PathLike, overwrite: bool) -> None:
    """Refuse a place for a file that cannot be written to, or that is taken unless `overwrite` is set."""
    _require_writable(path)
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    if Path(path).exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name or pass --force to replace it.")


def _bundle_files(folder: Path) -> set[str]:
    """The names that belong to the bundle in a folder. There are none without a readable certificate."""
    try:
        return {
            "certificate.json",
            *REPORTS,
            *json.loads((folder / "certificate.json").read_bytes())["sha256"],
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return set()


def _is_litter(entry: Path) -> bool:
    """Whether a file browser left this file, so that it may go when the bundle is replaced."""
    return entry.name.startswith(_FILE_BROWSER_LITTER) and entry.is_file()


def _check_folder(path: PathLike, overwrite: bool) -> None:
    """Refuse a place for a bundle where writing could destroy anything but an earlier bundle."""
    _require_writable(folder := Path(path))
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder} is the current folder; give a folder for the bundle alone.")
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; give the name of a new folder.")
    present = {entry.name for entry in folder.iterdir() if not _is_litter(entry)}
    if foreign := sorted(present - _bundle_files(folder)):
        raise InputError(f"{folder} holds {foreign[0]}, which is no part of a bundle; choose another folder.")
    if present and not overwrite:
        raise InputError(f"{folder} holds an earlier bundle; choose another folder or pass --force.")


def require_free_file(path: PathLike, overwrite: bool) -> None:
    """Refuse an unusable file name before long work. If it is taken during the work, the file goes beside it."""
    _check_file(path, overwrite)
    _promised.add(Path(path).resolve())


def require_free_folder(path: PathLike, overwrite: bool) -> None:
    """Refuse an unusable folder before long work. It must be new, empty or, with `overwrite`, hold only a bundle."""
    _check_folder(path, overwrite)
    _promised.add(Path(path).resolve())


def _place_file(new: Path, target: Path, overwrite: bool) -> None:
    """Give the scratch file its name, in one step."""
    if not overwrite:
        # Unlike a rename, a link fails if the name is taken. Some file systems have no links.
        with suppress(OSError):
            return os.link(new, target)
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
    new.replace(target)


def _exchanged(first: Path, second: Path) -> bool:
    """Swap two folders in one step, if the system and the file system can."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None)
    if hasattr(libc, "renameat2"):
        return not libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE)
    return hasattr(libc, "renamex_np") and not libc.renamex_np(bytes(first), bytes(second), _RENAME_EXCHANGE)


def _place_folder(new: Path, target: Path, overwrite: bool) -> None:
    """Give the scratch folder its name. An earlier bundle stays whole until the new one stands."""
    if not (overwrite and target.exists()):
        if target.exists():
            for entry in filter(_is_litter, target.iterdir()):
                entry.unlink()
            target.rmdir()  # fails, as the rename does, if another run has filled the folder
        new.rename(target)
    elif not _exchanged(new, target):
        # In plain sight and outside the scratch folder, so that no clean-up takes the only copy.
        old = target.with_name(f"{target.name}.replaced{new.parent.name}")
        try:
            target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(old, ignore_errors=True)


def _store(
    path: PathLike,
    overwrite: bool,
    check: Callable[[PathLike, bool], None],
    fill: Callable[[Path], None],
    place: Callable[[Path, Path, bool], None],
) -> None:
    """Fill a scratch file or folder and give it its name, or the next free one if a promised name is lost."""
    target = Path(path).resolve()
    was_promised = target in _promised
    _promised.discard(target)
    if not was_promised:
        check(path, overwrite)
    with _staging(target) as new:
        fill(new)
        try:
            check(path, overwrite)
            place(new, target, overwrite)
        except (InputError, OSError) as error:
            if not was_promised:
                raise
            names = (target.with_stem(f"{target.stem}-{number}") for number in itertools.count(2))
            spare = next(name for name in names if not os.path.lexists(name))
            place(new, spare, False)
            raise InputError(
                f"{path} was taken or changed during the work, so the result is in {spare}; use or rename that."
            ) from error


def write_file(path: PathLike, content: bytes, overwrite: bool = False) -> None:
    """Write a file whole or not at all. An existing one is replaced only with `overwrite`."""
    _store(path, overwrite, _check_file, lambda new: _write(new, content), _place_file)


def write_folder(path: PathLike, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    """Write a bundle whole or not at all. Only an earlier bundle is ever replaced, and only with `overwrite`."""

    def fill(new: Path) -> None:
        new.mkdir()
        for name, content in files.items():
            _write(new / name, content)

    _store(path, overwrite, _check_folder, fill, _place_folder)
