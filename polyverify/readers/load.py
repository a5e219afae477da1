"""`load`: any supported checkpoint as a `Model`."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from polyverify.arrays import Json
from polyverify.errors import InputError
from polyverify.model import Graph, Model, Origin
from polyverify.model.native import from_json
from polyverify.readers import chebykan, pykan, pyomo, tensors
from polyverify.readers.chains import chain_prefix, read_chain
from polyverify.readers.checkpoint import Checkpoint, flatten
from polyverify.readers.files import MAX_TEXT_BYTES, parsing, read_bytes, require_size
from polyverify.readers.paths import checkpoint_files, listing
from polyverify.readers.reading import Options, Reading
from polyverify.readers.samples import SamplesLike, Witness, confirmed, sample_witness
from polyverify.storage import PathLike


class TorchModule(Protocol):
    def state_dict(self) -> Any: ...


ModelLike = Model | PathLike | TorchModule


def load(
    source: ModelLike,
    prefix: str | None = None,
    *,
    base: str | None = None,
    squash: str | None = None,
    columns: str | None = None,
    samples: SamplesLike | None = None,
) -> Model:
    """Read a checkpoint, a native model file or a live torch module. Nothing in a file is run.

    `prefix` picks one KAN of several. `base`, `squash` and `columns` give what a file may not record: the
    base activation, a ChebyKAN's squashing, and the columns that pykan's `prune_input` kept ("0,3/5").
    `samples`, a table or a pair (x, y), must agree with the model as read.
    """
    options = Options(base, squash, columns, tested=samples is not None)
    witnesses = [] if samples is None else [sample_witness(samples)]
    if isinstance(source, Model):
        return _as_stored(source, witnesses)
    if isinstance(source, str | os.PathLike):
        path, config = checkpoint_files(source)
        with parsing(path.name, "KAN checkpoint"):
            return _load_file(path, config, prefix, options, witnesses)
    if not hasattr(source, "named_modules"):
        remedy = "its .model" if hasattr(source, "model") else "a path or a torch module"
        raise InputError(f"A {type(source).__name__} is no model; give {remedy}.")
    from polyverify.readers.live import forward_witness, snapshot

    with parsing("The module", "KAN"):
        checkpoint = snapshot(source)
        witnesses.append(forward_witness(source, prefix or ""))
        prefix = _chosen_prefix(checkpoint, prefix)
        return _load_kan(checkpoint, prefix, replace(options, tested=True), witnesses)


def load_for_proof(source: ModelLike, as_read: bool = False) -> Model:
    """A model to prove something about. `as_read` accepts the guesses that reading had to make."""
    return load(source)


def _as_stored(model: Model, witnesses: list[Witness]) -> Model:
    confirmed([model], witnesses)
    return model


def _load_file(
    path: Path, config: Path | None, prefix: str | None, options: Options, witnesses: list[Witness]
) -> Model:
    files = {path.name: (data := read_bytes(path))}
    if tensors.is_torch_file(data):
        saved = tensors.read_torch_file(path.name, data)
        checkpoint = flatten(saved.content, saved.tensor)
    elif tensors.is_safetensors(data):
        checkpoint = Checkpoint(tensors.read_safetensors(path.name, data), ordered=False)
    elif pyomo.MARKER in (content := _json(path.name, data)):
        _require_no_columns(options)
        base = f"the base activation is {options.base or 'SiLU, which the file does not record (--base)'}"
        model = _built(*pyomo.read_pyomo(content, options.base), Origin("Pyomo-KAN", (), (base,)))
        return _with_files(confirmed([model], witnesses), files)
    else:
        try:
            model = from_json(content)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        return _as_stored(model, witnesses)
    if config is not None:
        from polyverify.readers.config import MAX_CONFIG_BYTES, read_config

        files[config.name] = read_bytes(config, MAX_CONFIG_BYTES)
        checkpoint.config = read_config(config.name, files[config.name])
    return _with_files(_load_kan(checkpoint, _chosen_prefix(checkpoint, prefix), options, witnesses), files)


def _json(name: str, data: bytes) -> Json:
    if not data[:4096].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        raise InputError(
            f"{name} is no model file; give one that torch.save, safetensors, Pyomo-KAN or polyverify wrote."
        )
    require_size(name, len(data), MAX_TEXT_BYTES)
    content: Json = json.loads(data, object_pairs_hook=_unique_keys)
    return content


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    if len(content := dict(pairs)) < len(pairs):
        raise ValueError("a JSON object repeats a key")
    return content


def _chosen_prefix(checkpoint: Checkpoint, prefix: str | None) -> str:
    if prefix is not None:
        return prefix.removesuffix(".") + "." if prefix.strip(".") else ""
    found = _prefixes(checkpoint)
    if len(found) > 1:
        raise InputError(f"The checkpoint holds several KANs; choose one with --prefix: {_choices(found)}.")
    if not found:
        held = (
            f"its tensors are {listing(list(checkpoint.tensors), 3)}" if checkpoint.tensors else "no tensor"
        )
        raise InputError(
            f"The checkpoint holds no known KAN ({held}); "
            "give one of pykan, efficient-kan, FastKAN or ChebyKAN."
        )
    return found[0]


def _prefixes(checkpoint: Checkpoint) -> list[str]:
    found = (
        name.removesuffix(pykan.MARKER) if f".{name}".endswith(f".{pykan.MARKER}") else chain_prefix(name)
        for name in checkpoint.tensors
    )
    return [prefix for prefix in dict.fromkeys(found) if prefix is not None]


def _choices(prefixes: list[str]) -> str:
    return listing([repr(prefix) for prefix in prefixes], 20) or "none"


def _load_kan(checkpoint: Checkpoint, prefix: str, options: Options, witnesses: list[Witness]) -> Model:
    """Outputs can settle a ChebyKAN's squashing, if exactly one candidate gives them."""
    cheby = any(name.startswith(prefix) and name.endswith(chebykan.MARKER) for name in checkpoint.tensors)
    squashes = list(chebykan.SQUASHES) if cheby and witnesses and not options.squash else [options.squash]
    readings = (Reading(checkpoint, prefix, replace(options, squash=squash)) for squash in squashes)
    return confirmed([_read(reading) for reading in readings], witnesses)


def _read(reading: Reading) -> Model:
    if pykan.MARKER in reading.tensors:
        name, graph, outputs = pykan.read_pykan(reading)
    elif chain := read_chain(reading):
        _require_no_columns(reading.options)
        name, graph, outputs = chain
    else:
        raise InputError(
            f"No KAN has the prefix {reading.prefix!r}; "
            f"choose from: {_choices(_prefixes(reading.checkpoint))}."
        )
    reading.require_all_explained()
    reading.note_surroundings()
    return _built(graph, outputs, Origin(name, (), tuple(reading.assumptions)))


def _require_no_columns(options: Options) -> None:
    if options.columns is not None:
        raise InputError("Only pykan selects columns, and this model is not pykan's; leave out --columns.")


def _built(graph: Graph, outputs: tuple[int, ...], origin: Origin) -> Model:
    model = graph.model(outputs, origin=origin)
    return replace(model, box=model.grid_box())


def _with_files(model: Model, files: dict[str, bytes]) -> Model:
    digests = tuple((name, hashlib.sha256(data).hexdigest()) for name, data in files.items())
    return replace(model, origin=replace(model.origin, files=digests))
