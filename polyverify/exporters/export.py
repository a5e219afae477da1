"""`export`: a model as C, ONNX or a pykan checkpoint, with a bound from the original."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.compress import GUARANTEES
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.network.strict_json import Rejected
from polyverify.claim_shapes import CompressionClaim, ExportClaim
from polyverify.errors import InputError
from polyverify.exporters.checkpoints import write_checkpoint
from polyverify.exporters.costs import model_costs
from polyverify.exporters.integers import write_integer_program
from polyverify.exporters.job import Draft, Job, NoBound
from polyverify.exporters.names import require_name
from polyverify.exporters.programs import write_program
from polyverify.exporters.shortfall import coarse_input, missed_eps, remedy, seen_input_error
from polyverify.model.boxes import BoxLike
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.progress import Deadline, Progress, silent
from polyverify.proving.distance import Distance
from polyverify.proving.inquiry import populated
from polyverify.readers.load import ModelLike, load_for_proof
from polyverify.results import Bundle, Result
from polyverify.search.branch_and_bound import Limits
from polyverify.statements.scope import RowsLike, Scope
from polyverify.statements.time_needed import require_time
from polyverify.statements.tolerances import Tolerance

_COARSE_SHARE = 0.01  # without an eps, float32 is too narrow if it adds more than this share of the span
_LEAST_PASSES = 30  # measured: tabulations of the model that writing its tables and checking them take
_COMPRESSING_SHARE = 0.7  # of the time-out, when a bare model is to become integer code
_WORTH_WIDENING = 8  # tuned: unless float64 adds less by this factor, the type was not the cause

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


@dataclass(frozen=True, repr=False)
class Export(Distance):
    """Exported files, and a proved bound on their distance from the original model."""

    @property
    def _claim(self) -> ExportClaim:
        return self.bundle.claim_as(ExportClaim)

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
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).name == "certificate.json" or (Path(source) / "certificate.json").exists()


def _compression(source: Any) -> Bundle:
    bundle = source.bundle if isinstance(source, Result) else Bundle.open(source)
    if bundle.kind != "compress":
        raise InputError(f"This bundle is from {bundle.kind}; give one from compress, or a model.")
    return bundle


class _TooNarrow(InputError):
    """The job's type does not meet its eps."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"Nothing was exported, since {cause}; {advice}.")
        self.cause = cause


def _draft(job: Job, target: str) -> Draft:
    """An export in the job's type that meets its eps."""
    if job.eps is not None and ((moved := seen_input_error(job)) > 2 * job.eps).any():
        # Two inputs that round alike give the same output, which cannot be within eps of both.
        clause = coarse_input(job, moved)
        cause = clause or f"rounding the inputs to {job.dtype} moves an output by about {moved.max():.2g}"
        raise _TooNarrow(f"{cause}, and that is more than eps allows", remedy(job, bool(clause), False))
    try:
        draft = write_checkpoint(job) if target == "pykan" else write_program(job, target)
    except NoBound as error:
        wider = "--dtype float64, or " if job.dtype == "float32" else ""
        longer = ", or raise --timeout" if job.deadline.passed else ""
        raise NoBound(
            f"No bound on the rounding errors in {job.dtype} can be proved, since {error}; "
            f"use {wider}a box that keeps clear of poles{longer}."
        ) from error
    if not job.meets_eps(draft.bounds):
        clause = coarse_input(job, draft.bounds - job.proved)
        cause = missed_eps(job, draft.bounds) + (f": {clause}" if clause else "")
        raise _TooNarrow(cause, remedy(job, bool(clause), draft.notes["timed_out"]))
    return draft


def _narrowest(job: Job, target: str) -> tuple[Job, Draft, str | None]:
    """The export in float32 if that will do. Otherwise in float64, with the reason."""
    wide = replace(job, dtype="float64")
    try:
        draft = _draft(job, target)
    except (NoBound, _TooNarrow) as error:
        if job.deadline.passed:
            raise
        cause = error.cause if isinstance(error, _TooNarrow) else "no bound can be proved in float32"
        return wide, _draft(wide, target), cause
    added = draft.bounds - job.proved
    coarse = (added > _COARSE_SHARE * job.spans) & (job.spans > 0)
    if job.eps is None and coarse.any() and not job.deadline.passed:
        wider = _draft(wide, target)
        if (_WORTH_WIDENING * (wider.bounds - job.proved) < added)[coarse].any():
            cause = coarse_input(job, added) or "in float32, rounding adds over 1% of the span to the bound"
            return wide, wider, cause
    return job, draft, None


def _float_draft(job: Job, target: str, widen: bool) -> tuple[Job, Draft, Json]:
    """With notes on its type. If it may `widen`, the job that comes back can be in float64."""
    job, draft, widened = _narrowest(job, target) if widen else (job, _draft(job, target), None)
    if widened:
        return job, draft, {"why_float64": widened}
    if clause := coarse_input(job, np.maximum(draft.bounds, 1e-4 * job.spans)):
        return job, draft, {"coarse_input": f"{clause}; {remedy(job, coarse=True, timed_out=False)}"}
    return job, draft, {}


def _integer_draft(job: Job, hints: Json | None) -> Draft:
    if hints is None:
        raise InputError("This compression is for floating point; compress again with --dtype int16.")
    try:
        draft = write_integer_program(job, hints)
    except Rejected as error:
        raise InputError(
            f"The bundle's integer grids do not fit its model ({error}); compress again."
        ) from error
    if not job.meets_eps(draft.bounds):
        raise _TooNarrow(missed_eps(job, draft.bounds), "compress again with --dtype int16 and that eps")
    return draft


def _with_conditions(job: Job, target: str) -> Job:
    """The job for a model that holds only where its conditions do."""
    if target == "pykan":
        raise InputError(
            "A pykan checkpoint cannot refuse inputs that fail the model's conditions; use c or onnx."
        )
    known = np.array([job.compression["witness"]["x"]]) if job.compression else None
    domain = populated(
        ConditionedBox(job.original, job.box, job.model.where, known), 0, Limits(deadline=job.deadline)
    )
    return replace(
        job, original=replace(job.original, where=None), model=replace(job.model, where=None), domain=domain
    )


def export(
    source: Result | ModelLike,
    to: str = "c",
    *,
    name: str = "model",
    dtype: str | None = None,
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
    deadline, target = Deadline.after(timeout), to.strip().lower()
    dtype = None if dtype is None else str(dtype).strip().lower()
    if target not in ("c", "onnx", "pykan"):
        raise InputError(f"The target {to[:40]!r} is unknown; use c, onnx or pykan.")
    if dtype is not None and dtype not in (*PRECISIONS, "int16"):
        raise InputError(f"The type {dtype[:40]!r} is unknown; use float32, float64 or int16.")
    if dtype == "int16" and target != "c":
        raise InputError("Integer code is only written as C; use --to c, or another --dtype.")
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
    compression = None
    if isinstance(source, Result) or is_bundle(source):
        if box is not None or box_from is not None:
            raise InputError("A bundle has its own box; leave out the box, or compress again with it.")
        compression = _compression(source)
        models = {file: compression.model(file) for file in ("original.json", "compressed.json")}
        remarks = tuple(compression.notes.get("remarks", ()))
        scope = Scope(models["original.json"], np.array(compression.claim["box"]), None, remarks=remarks)
    else:
        models = {"original.json": load_for_proof(source, as_read, takes_conditions=True)}
        scope = Scope.of(models["original.json"], box=box, box_from=box_from, extrapolate=extrapolate)
    original, earlier = (
        models["original.json"],
        compression.claim_as(CompressionClaim) if compression else None,
    )
    scope = scope.with_eps(eps)
    sides, limit = scope.box, scope.eps
    if limit is None and earlier and earlier["eps"]:
        limit = np.array(earlier["eps"])
    model = models.get("compressed.json", original)
    hints = compression.notes.get("integer_proof") if compression else None
    dtype = "int16" if dtype is None and hints and target == "c" else dtype
    if dtype != "int16":
        require_time(model, deadline, _LEAST_PASSES)
    job = Job(original, model, sides, earlier, limit, dtype or "float32", name, deadline, progress)
    job = job if model.where is None else _with_conditions(job, target)
    if (job.room < 0).any():
        raise InputError("The compression's own bound is above eps; compress again with that eps.")
    notes: Json = {}
    if dtype == "int16":
        draft = _integer_draft(job, hints)
    else:
        job, draft, notes = _float_draft(job, target, widen=dtype is None)

    claim = {
        "verdict": "proved",
        "target": target,
        "dtype": job.dtype,
        "name": name,
        "inputs": "rounded",
        "box": sides.tolist(),
        **({"where": job.where} if job.where else {}),
        "eps": None if limit is None else limit.tolist(),
        "bound": float(draft.bounds.max()),
        **draft.claim,
        "compression": earlier,
    }
    files, proof = draft.files(claim), draft.proof
    covered, not_covered = _SCOPES.get(job.dtype, _SCOPES[target])
    if job.where and job.dtype == "int16":
        covered = covered.replace("in the box", "in the box for which the function returns 0")
    if earlier and GUARANTEES.keys() & earlier.keys():
        not_covered += (
            "; the compression's requirements and classes, which rounding may break by what it adds"
        )
    notes |= draft.notes | {"covered": covered, "not_covered": not_covered}
    notes |= {"costs_before": asdict(model_costs(original)), "costs_after": asdict(draft.costs)}
    proof["compression"] = compression and compression.certificate["proof"]
    notes["compression"] = compression and compression.notes
    progress("Checking", 1)
    return scope.noted(Export(Bundle.seal("export", claim, proof, {**models, **files}, notes)))
