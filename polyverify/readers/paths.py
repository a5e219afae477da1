"""From the path that a user gives to the files of one checkpoint."""

import os
from pathlib import Path

from polyverify.errors import InputError, listing

_PYKAN_ENDINGS = ("_state", "_config.yml", "_cache_data")
_MODEL_ENDINGS = ("_state", ".pt", ".pth", ".ckpt", ".safetensors", ".json")


def checkpoint_files(source: str | os.PathLike[str]) -> tuple[Path, Path | None]:
    """The file with the numbers, and pykan's config if one lies beside it."""
    path = Path(source)
    try:
        if not os.path.isfile(path) and os.path.isfile(f"{path}_state"):
            path = Path(f"{path}_state")
        elif path.is_dir():
            path = _only_model(path)
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}); check the path.") from error
    ending = next((ending for ending in _PYKAN_ENDINGS if path.name.endswith(ending)), None)
    if ending is None:
        return path, None
    stem = path.name.removesuffix(ending)
    state, config = path.with_name(stem + "_state"), path.with_name(stem + "_config.yml")
    if os.path.exists(path) and not os.path.exists(state):
        raise InputError(
            f"{path.name} holds no weights, and {state.name} is missing; put it beside that file."
        )
    return state, config if os.path.exists(config) else None


def _only_model(folder: Path) -> Path:
    """The one model file in a folder."""
    names = sorted(entry.name for entry in folder.iterdir() if entry.name.endswith(_MODEL_ENDINGS))
    if {"certificate.json", "compressed.json"} <= set(names):
        return folder / "compressed.json"  # a bundle stands for the model that it made
    # Beside a checkpoint, a JSON file is usually a log or settings.
    names = [name for name in names if not name.endswith(".json")] or names
    names = [name for name in names if name != "certificate.json"]
    if not names:
        raise InputError(f"The folder {folder} holds no checkpoint; give the path of a model file.")
    if len(names) > 1:
        raise InputError(f"The folder {folder} holds several models ({listing(names)}); give one of them.")
    return folder / names[0]
