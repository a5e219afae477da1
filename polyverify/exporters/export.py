"""`export`: a model as C, ONNX or a pykan checkpoint, with a bound from the original."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.compress import GUARANTEES
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.network.strict_json import Rejected
from polyverify.claim_shapes import CompressionClaim, ExportClaim
from polyverify.errors import InputError
from polyverify.exporters.costs import model_costs
from polyverify.exporters.integers import write_integer_program
from polyverify.exporters.job import Draft, Job, TooNarrow
from polyverify.exporters.names import require_name
from polyverify.exporters.widening import float_draft, missed_eps
from polyverify.model import Model
from polyverify.model.bases import Piecewise
from polyverify.model.boxes import BoxLike
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.progress import Deadline, Progress, silent
from polyverify.proving.distance import Distance
from polyverify.proving.inquiry import populated
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, Result, typed_claim
from polyverify.search.branch_and_bound import Limits
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.time_needed import require_time
from polyverify.statements.tolerances import Tolerance

_LEAST_PASSES = 30  # measured: tabulations of the model that writing its tables and checking them take
_COMPRESSING_SHARE = 0.7  # of the time-out, when a bare model is to become integer code
_MOST_UNROLLED = 160  # coefficients; measured: up to here, unrolling costs less than 1 KB of flash

# By target, and for integer code: what the bound covers, and what it does not.
_SCOPES = {
    "c": (
        "every real input in the box for which the function returns 0, with all rounding, the inputs' too",
        "a compiler that breaks the header's assumptions",
    ),
    "int16": (
        "every real input in the box, with its rounding to int16 and every operation; nothing overflows",
        "your own conversions between reals and integers, if they are not to the nearest",
    ),
    "onnx": (
        "every real input in the box for which the status is 0, with all rounding, the inputs' too",
        "a runtime that fuses, reorders or approximates operators",
    ),
    "pykan": (
        "the checkpoint's stored numbers and the rounding of the inputs, in otherwise exact arithmetic",
        "torch's own rounding, inputs outside the box, or a float64 checkpoint that pykan loads as float32",
    ),
}


class Export(Distance):
    """Exported files, and a proved bound on their distance from the original model."""

    _claim = typed_claim(ExportClaim)

    @property
    def files(self) -> dict[str, bytes]:
        """The files that the bound is about."""
        return {name: self.bundle.files[name] for name in self._claim["covers"]}

    @property
    def accepted(self) -> Floats:
        """The box in the export's own type."""
        return np.array(self._claim["accepted"])

    @property
    def dtype(self) -> str:
        """The type of the export's numbers: float32, float64 or int16."""
        return self._claim["dtype"]


def is_bundle(source: object) -> bool:
    """Whether a source is the path of a bundle's folder or of its certificate."""
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).name == "certificate.json" or (Path(source) / "certificate.json").exists()


def _compression(source: Any) -> Bundle:
    """The checked bundle of a result or a folder, which must be from `compress`."""
    bundle = source.bundle if isinstance(source, Result) else Bundle.open(source)
    if bundle.kind != "compress":
        raise InputError(f"This bundle is from {bundle.kind}; give one from compress, or a model.")
    return bundle


def _integer_draft(job: Job, hints: Json | None) -> Draft:
    """The export as integer code, from the `hints` that `compress --dtype int16` left in its notes."""
    if hints is None:
        raise InputError("This compression is for floating point; compress again with --dtype int16.")
    try:
        draft = write_integer_program(job, hints)
    except Rejected as error:
        raise InputError(
            f"The bundle's integer grids do not fit its model ({error}); compress again."
        ) from error
    if not job.meets_eps(draft.bounds):
        raise TooNarrow(missed_eps(job, draft.bounds), "compress again with --dtype int16 and that eps")
    return draft


def _is_worth_unrolling(model: Model) -> bool:
    """Whether each edge is one polynomial, which unrolled code stores as it is, and loops would save little space."""
    terms = list(model.terms())
    if not all(isinstance(term.basis, Piecewise) and not len(term.basis.breaks) for term in terms):
        return False
    return sum(term.coefficients.size for term in terms) <= _MOST_UNROLLED


def _with_conditions(job: Job) -> Job:
    """The job for a model that holds only where its conditions do."""
    if job.target == "pykan":
        raise InputError(
            "A pykan checkpoint cannot refuse inputs that fail the model's conditions; use c or onnx."
        )
    known = np.array([job.compression["witness"]["x"]]) if job.compression else None
    domain = ConditionedBox(job.original, job.box, job.model.where, known)
    domain = populated(domain, 0, Limits(deadline=job.deadline))
    original, model = replace(job.original, where=None), replace(job.model, where=None)
    return replace(job, original=original, model=model, domain=domain, where=job.model.content["where"])


def _sealed(job: Job, draft: Draft, models: dict[str, Model], compression: Bundle | None) -> Export:
    """Hand a draft to the checker, with the compression's proof and with notes on its scope and its costs."""
    covered, not_covered = _SCOPES.get(job.dtype, _SCOPES[job.target])
    if job.where and job.dtype == "int16":
        covered = covered.replace("in the box", "in the box for which the function returns 0")
    if job.compression and GUARANTEES.keys() & job.compression.keys():
        not_covered += (
            "; the compression's requirements and classes, which rounding may break by what it adds"
        )
    notes = draft.notes | {"covered": covered, "not_covered": not_covered}
    notes |= {"costs_before": asdict(model_costs(job.original)), "costs_after": asdict(draft.costs)}
    notes["compression"] = compression and compression.notes
    proof = draft.proof | {"compression": compression and compression.certificate["proof"]}
    job.progress("Checking", 1)
    return Export(Bundle.seal("export", draft.claim, proof, {**models, **draft.files}, notes))


def export(
    source: Result | ModelLike,
    to: str = "c",
    *,
    name: str = "model",
    dtype: str | None = None,
    unroll: bool | None = None,
    eps: Tolerance | None = None,
    box: BoxLike | None = None,
    box_from: RowsLike | None = None,
    extrapolate: bool = False,
    as_read: bool = False,
    timeout: float = 60,
    progress: Progress = silent,
) -> Export:
    """Write a model as C, ONNX or a pykan checkpoint, and prove how far that is from the original.

    Parameters
    ----------
    source : Compression, Model or path
        A compression or its folder, whose error the bound then includes; or a bare model or its file.
    to : {"c", "onnx", "pykan"}
        The target.
    name : str
        The name of the files, and of the C function.
    dtype : {"float32", "float64", "int16"}, optional
        By default int16 if the compression was made for that, or else float32 if that will do, or else float64.
        A bare model in int16 is first compressed to `eps`.
    unroll : bool, optional
        For float C: a block of code for each table, which is several times faster than loops over compact tables
        and takes more space. By default only a small model of polynomials is unrolled.
    eps : float, str or sequence, optional
        The error that is allowed, by default the compression's. If it cannot be met, an InputError says why.
    box : str, array or mapping, optional
        The domain, such as "-1:1" or "flow=0:5". By default the model's own.
    box_from : path, data frame or array, optional
        Rows that give the sides that `box` leaves out, and the spans of which percentages are taken.
    extrapolate : bool
        Allow a box that lies largely outside the range that the model has seen.
    as_read : bool
        Accept the guesses that reading a model's file had to make.
    timeout : float
        In seconds.
    progress : callable, optional
        Is told what is happening, and the share that is done.

    Returns
    -------
    Export
        The `files`, and the proved `bound`. Its note `covered` says which rounding that includes.

    Examples
    --------
    >>> from polyverify import Region, export
    >>> model = Region.implicit("x**2 + 1").model
    >>> result = export(model, "c", name="parabola", box="-1:1")
    >>> "parabola.c" in result.files, result.dtype, result.bound < 1e-6
    (True, 'float32', True)
    """
    deadline = Deadline.after(timeout)
    target = to.strip().lower()
    dtype = None if dtype is None else str(dtype).strip().lower()
    if target not in ("c", "onnx", "pykan"):
        raise InputError(f"The target {to[:40]!r} is unknown; use c, onnx or pykan.")
    if dtype is not None and dtype not in (*PRECISIONS, "int16"):
        raise InputError(f"The type {dtype[:40]!r} is unknown; use float32, float64 or int16.")
    if dtype == "int16" and target != "c":
        raise InputError("Integer code is only written as C; use --to c, or another --dtype.")
    if unroll is not None and (target != "c" or dtype == "int16"):
        raise InputError("Only float C has an unrolled form; leave out --unroll and --no-unroll.")
    require_name(name)
    progress("Reading", 0)
    if dtype == "int16" and not (isinstance(source, Result) or is_bundle(source)):
        if eps is None:
            raise InputError("Integer code is made to fit an error; give one such as --eps 1%.")
        from polyverify.compression.compress import compress  # slow to load

        source = compress(
            source,
            eps,
            dtype=dtype,
            box=box,
            box_from=box_from,
            extrapolate=extrapolate,
            as_read=as_read,
            timeout=_COMPRESSING_SHARE * timeout,
            progress=progress,
        )
        eps = box = box_from = None
    compression = earlier = hints = None
    if isinstance(source, Result) or is_bundle(source):
        if box is not None or box_from is not None:
            raise InputError("A bundle has its own box; leave out the box, or compress again with it.")
        compression = _compression(source)
        earlier = compression.claim_as(CompressionClaim)
        hints = compression.notes.get("integer_proof")
        models = {file: compression.model(file) for file in ("original.json", "compressed.json")}
        promised = np.array(earlier["eps"]) if earlier["eps"] else None
        remarks = tuple(compression.notes.get("remarks", ()))
        scope = Scope(models["original.json"], np.array(earlier["box"]), None, promised, remarks)
    else:
        models = {"original.json": load_for_proof(source, as_read, takes_conditions=True)}
        scope = Scope.of(models["original.json"], box=box, box_from=box_from, extrapolate=extrapolate)
    scope = scope.with_eps(eps)
    model = models.get("compressed.json", scope.model)
    if dtype is None and hints and target == "c" and unroll is None:
        dtype = "int16"
    if dtype != "int16":
        require_time(model, deadline, _LEAST_PASSES)
    if unroll is None:
        unroll = target == "c" and _is_worth_unrolling(model)
    job = Job(scope.model, model, scope.box, earlier, scope.eps, target, dtype or "float32", name, deadline)
    job = replace(job, progress=progress, unroll=unroll)
    if model.where is not None:
        job = _with_conditions(job)
    if (job.room < 0).any():
        raise InputError("The compression's own bound is above eps; compress again with that eps.")
    draft = _integer_draft(job, hints) if dtype == "int16" else float_draft(job, widen=dtype is None)
    return scope.noted(_sealed(job, draft, models, compression))
