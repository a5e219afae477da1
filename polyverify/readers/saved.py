"""A file on disk: a model as it is stored, or a checkpoint that can be read in several ways."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from polyverify.arrays import Json
from polyverify.data.files import MAX_TEXT_BYTES, parsing, read_bytes, require_size
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.readers import pyomo, tensors
from polyverify.readers.chains import read_chain
from polyverify.readers.checkpoint import Checkpoint, flatten, with_masks_applied
from polyverify.readers.guesses import ReadingChoices, assuming
from polyverify.readers.paths import checkpoint_files
from polyverify.readers.reader import Options, Reader
from polyverify.storage import PathLike


def open_saved(source: PathLike, options: Options) -> Model | Callable[[ReadingChoices], Model]:
    """The model in a JSON file or, for a checkpoint, the function that reads it under given answers."""
    path, config = checkpoint_files(source)
    files = {path.name: (data := read_bytes(path))}
    with parsing(path.name, "KAN checkpoint"):
        if tensors.is_safetensors(data):
            stored = tensors.read_safetensors(path.name, data)
            checkpoint = with_masks_applied(Checkpoint(stored, ordered=False))
        elif tensors.is_torch_file(data):
            saved = tensors.read_torch_file(path.name, data)
            checkpoint = flatten(saved.content, saved.tensor)
        else:
            return _read_json(path, data, options)
        if config is not None:
            from polyverify.readers.config import MAX_CONFIG_BYTES, read_config

            files[config.name] = read_bytes(config, MAX_CONFIG_BYTES)
            checkpoint.config = read_config(config.name, files[config.name])
    notes = _read_cache(path, checkpoint)
    digests = _digests(files)

    def read(choices: ReadingChoices) -> Model:
        with parsing(path.name, "KAN checkpoint"):
            model = read_chain(Reader(checkpoint, options, choices))
        return assuming(replace(model, origin=replace(model.origin, files=digests)), *notes)

    return read


def is_native_file(source: PathLike) -> bool:
    """Whether polyverify wrote this model, which then holds its scaling and its names itself."""
    path, _ = checkpoint_files(source)
    data = read_bytes(path)
    if tensors.is_safetensors(data) or tensors.is_torch_file(data):
        return False
    with parsing(path.name, "KAN checkpoint"):
        return pyomo.MARKER not in _json(path.name, data)


def require_no_layer_options(options: Options) -> None:
    """Refuse options that choose a reading. A finished model has only one, and ignoring the wish would mislead."""
    for name in ("prefix", "base", "squash", "columns", "basis"):
        if getattr(options, name) not in (None, ""):
            raise InputError(
                f"A polyverify model is read as it is stored; leave out --{name}, or give the checkpoint."
            )


def _digests(files: dict[str, bytes]) -> tuple[tuple[str, str], ...]:
    """Each file's name with its SHA-256, for the model's origin."""
    return tuple((name, hashlib.sha256(data).hexdigest()) for name, data in files.items())


def _read_cache(state: Path, checkpoint: Checkpoint) -> list[str]:
    """Take in pykan's last batch. The function does not depend on it, so damage gives only a note."""
    path = state.with_name(state.name.removesuffix("_state") + "_cache_data")
    if not state.name.endswith("_state") or not path.is_file():
        return []
    try:
        with parsing(path.name, "tensor"):
            saved = tensors.read_torch_file(path.name, read_bytes(path))
            batch = saved.tensor(saved.content)
            if batch and all(batch.shape):
                batch.require_readable()
                checkpoint.batch = batch
    except InputError:
        return [f"the default box takes no account of {path.name}, which cannot be read"]
    return []


def _read_json(path: Path, data: bytes, options: Options) -> Model:
    """A native model or one of Pyomo-KAN."""
    content = _json(path.name, data)
    if pyomo.MARKER not in content:
        require_no_layer_options(options)
        try:
            return Model.from_json(content)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    options.require_no_columns()
    model = pyomo.read_pyomo(content, options.base)
    return replace(model, origin=replace(model.origin, files=_digests({path.name: data})))


def _json(name: str, data: bytes) -> Json:
    """The object in a JSON file. Any other file gets a message that names the formats which are read."""
    if not data[:4096].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        # An ONNX file starts with its version, as field 1 of a protocol buffer, and then another field.
        if data[:1] == b"\x08" and data[2:3] in (b"\x12", b"\x1a", b"\x3a", b"\x42"):
            raise InputError(
                f"{name} is an ONNX graph, which polyverify does not read; give the torch model."
            )
        raise InputError(
            f"{name} is no model file; give one that torch.save, safetensors, Pyomo-KAN or polyverify wrote."
        )
    require_size(name, len(data), MAX_TEXT_BYTES)
    content: Json = json.loads(data, object_pairs_hook=_unique_keys)
    return content


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """A JSON object's entries. A repeated key is refused, since programs differ on which one counts."""
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError("a JSON object repeats a key")
    return content
