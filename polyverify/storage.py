"""Writing files and folders so that they appear whole or not at all."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from polyverify.errors import InputError

PathLike = str | os.PathLike[str]
REPORTS = ("report.html", "report.md")


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A scratch folder on the target's file system, where a rename is atomic."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".polyverify-") as folder:
            yield Path(folder)
    except OSError as error:
        raise InputError(f"Cannot write {target} ({error.strerror}); choose another place.") from error


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _require_writable(path: PathLike) -> None:
    parent = next((folder for folder in Path(path).resolve().parents if os.path.exists(folder)), Path(path))
    if not (parent.is_dir() and os.access(parent, os.W_OK | os.X_OK)):
        raise InputError(
            f"Cannot write {path}, since {parent} is no folder that you may write to; choose another."
        )


def require_free_file(path: PathLike, overwrite: bool) -> None:
    """Call before long work, so that it is not lost to a refusal at the end."""
    _require_writable(path)
    if Path(path).is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    if Path(path).exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name or pass --force to replace it.")


def write_file(path: PathLike, content: bytes, overwrite: bool = False) -> None:
    require_free_file(path, overwrite)
    target = Path(path).resolve()
    with _staging(target) as folder:
        _write(folder / "new", content)
        (folder / "new").replace(target)


def _bundle_files(folder: Path) -> set[str]:
    try:
        return {
            "certificate.json",
            *REPORTS,
            *json.loads((folder / "certificate.json").read_bytes())["sha256"],
        }
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return set()


def require_free_folder(path: PathLike, overwrite: bool) -> None:
    """Accept a new or empty folder and, if asked, one that holds a bundle and nothing else."""
    _require_writable(folder := Path(path))
    if folder.resolve() == Path.cwd():
        raise InputError(f"{folder} is the current folder; give a folder for the bundle alone.")
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file; give the name of a new folder.")
    present = {entry.name for entry in folder.iterdir()}
    if foreign := sorted(present - _bundle_files(folder)):
        raise InputError(f"{folder} holds {foreign[0]}, which is no part of a bundle; choose another folder.")
    if present and not overwrite:
        raise InputError(f"{folder} holds an earlier bundle; choose another folder or pass --force.")


def write_folder(path: PathLike, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    require_free_folder(path, overwrite)
    target = Path(path).resolve()
    with _staging(target) as folder:
        new = folder / "new"
        new.mkdir()
        for name, content in files.items():
            _write(new / name, content)
        # Outside the scratch folder, so that no clean-up can take the only copy of the old bundle.
        old = folder.with_name(f"{folder.name}-replaced")
        try:
            if target.exists():
                target.rename(old)
            new.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            shutil.rmtree(old, ignore_errors=True)
