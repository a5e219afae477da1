"""`export`: a model as C, ONNX or a pykan checkpoint, with a bound from the original."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.export.c import print_c
from polyverify.checker.claims.export.onnx import print_onnx
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.pykan import print_pykan
from polyverify.errors import InputError
from polyverify.exporters.checkpoints import write_checkpoint
from polyverify.exporters.job import Job
from polyverify.exporters.names import require_name
from polyverify.exporters.programs import write_program
from polyverify.exporters.selftest import selftest_files
from polyverify.model.boxes import BoxLike, box_for
from polyverify.progress import Deadline, Progress, silent
from polyverify.readers.load import ModelLike, load
from polyverify.results import Bundle, Result
from polyverify.verification.distance import Distance

# By target: what the bound covers, and what it does not.
_SCOPES = {
    "c": (
        "the compiled function wherever it returns 0, with every rounding error",
        "rounding your data to the input type, or a compiler that breaks the header's assumptions",
    ),
    "onnx": (
        "the graph wherever its status is 0, with every operator rounded as IEEE 754 prescribes",
        "rounding your data to the input type, or a runtime that fuses, reorders or approximates operators",
    ),
    "pykan": (
        "the checkpoint's stored numbers, in exact arithmetic",
        "torch's own rounding, inputs outside the box, or a float64 checkpoint that pykan loads as float32",
    ),
}


@dataclass(frozen=True)
class Export(Distance):
    """Exported files, and a proved bound on their distance from the original model."""

    @property
    def files(self) -> dict[str, bytes]:
        """The files that the bound is about."""
        return {name: self.bundle.files[name] for name in self.bundle.claim["covers"]}

    @property
    def accepted(self) -> Floats:
        """The box in the export's own type."""
        return np.array(self.bundle.claim["accepted"])


def is_bundle(source: object) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).name == "certificate.json" or (Path(source) / "certificate.json").exists()


def _compression(source: Any, box: BoxLike | None) -> Bundle:
    if box is not None:
        raise InputError("A bundle has its own box; leave out the box, or compress again with it.")
    bundle = source.bundle if isinstance(source, Result) else Bundle.open(source)
    if bundle.kind != "compress":
        raise InputError(f"This bundle is from {bundle.kind}; give one from compress, or a model.")
    return bundle


def _emitted(job: Job, target: str, name: str) -> tuple[Json, Json, Json, dict[str, bytes]]:
    """The claim, the proof, the notes and the files."""
    extras: dict[str, bytes] = {}
    if target == "pykan":
        layers, draft = write_checkpoint(job)
        covered = print_pykan(layers, name, job.precision)
    else:
        code, draft = write_program(job)
        bounds = draft.claim["bounds"]
        if target == "onnx":
            covered = print_onnx(code, name, max(bounds))
        else:
            digest = hashlib.sha256(job.original.to_bytes()).hexdigest()
            covered = print_c(code, name, bounds, job.original.content, digest)
            extras = selftest_files(job, code, name, bounds, draft.claim["witness"]["x"])
    claim = {"covers": list(covered), "bound": max(draft.claim["bounds"])} | draft.claim
    return claim, draft.proof, draft.notes, covered | extras


def export(
    source: Result | ModelLike,
    to: str = "c",
    *,
    name: str = "model",
    dtype: str = "float32",
    box: BoxLike | None = None,
    timeout: float = 60,
    progress: Progress = silent,
) -> Export:
    """Export a compression, given as its result or its folder, or a bare model on a box."""
    deadline, target, dtype = Deadline.after(timeout), to.strip().lower(), str(dtype).strip().lower()
    if target not in _SCOPES:
        raise InputError(f"The target {to[:40]!r} is unknown; use c, onnx or pykan.")
    if dtype not in PRECISIONS:
        raise InputError(f"The type {dtype[:40]!r} is unknown; use float32 or float64.")
    require_name(name)
    progress("Reading", 0)
    compression = None
    if isinstance(source, Result) or is_bundle(source):
        compression = _compression(source, box)
        models = {file: compression.model(file) for file in ("original.json", "compressed.json")}
        sides = np.array(compression.claim["box"])
    else:
        models = {"original.json": load(source)}
        sides = box_for(box, *models.values())
    original = models["original.json"]
    job = Job(
        original,
        models.get("compressed.json", original),
        sides,
        compression,
        PRECISIONS[dtype],
        deadline,
        progress,
    )
    claim, proof, notes, files = _emitted(job, target, name)
    claim = {
        "verdict": "proved",
        "target": target,
        "dtype": dtype,
        "name": name,
        "box": sides.tolist(),
    } | claim
    notes |= dict(zip(("covered", "not_covered"), _SCOPES[target], strict=True))
    progress("Checking", 1)
    claim["compression"] = compression and compression.claim
    proof["compression"] = compression and compression.certificate["proof"]
    notes["compression"] = compression and compression.notes
    return Export(Bundle.seal("export", claim, proof, {**models, **files}, notes))
