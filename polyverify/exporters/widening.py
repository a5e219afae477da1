"""Choosing between float32 and float64, and saying why a type is too narrow for a model and what to do.

The causes that are given are estimates, and no part of a proof.
"""

from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.digits import above, exact
from polyverify.exporters.checkpoints import write_checkpoint
from polyverify.exporters.job import Draft, Job, NoBound, TooNarrow
from polyverify.exporters.programs import write_program

_SAMPLE = 256
_COARSE_SHARE = 0.01  # without an eps, float32 is too narrow if it adds more than this share of the span
_WORTH_WIDENING = 8  # tuned: unless float64 adds less by this factor, the type was not the cause
_FAR_FROM_ZERO = 16  # tuned: from this many widths on, a shift of the input gains enough digits


def float_draft(job: Job, widen: bool) -> Draft:
    """The export in the job's type. If it may `widen`, and float32 will not do, in float64 with a note on why."""
    try:
        draft = _draft(job)
    except (NoBound, TooNarrow) as error:
        if not widen or job.deadline.passed:
            raise
        cause = error.cause if isinstance(error, TooNarrow) else "no bound can be proved in float32"
        return _widened(job, cause)
    added = draft.bounds - job.proved
    coarse = (added > _COARSE_SHARE * job.spans) & (job.spans > 0)
    if widen and job.eps is None and coarse.any() and not job.deadline.passed:
        cause = _coarse_input(job, added) or "in float32, rounding adds over 1% of the span to the bound"
        wider = _widened(job, cause)
        if (_WORTH_WIDENING * (wider.bounds - job.proved) < added)[coarse].any():
            return wider
    if clause := _coarse_input(job, np.maximum(draft.bounds, 1e-4 * job.spans)):
        draft.notes["coarse_input"] = f"{clause}; {_remedy(job, coarse=True, timed_out=False)}"
    return draft


def _widened(job: Job, cause: str) -> Draft:
    """The export in float64, with the `cause` for which float32 was passed over."""
    draft = _draft(replace(job, dtype="float64"))
    draft.notes["why_float64"] = cause
    return draft


def _draft(job: Job) -> Draft:
    """An export in the job's type that meets its eps."""
    if job.eps is not None and ((moved := _seen_input_error(job)) > 2 * job.eps).any():
        # Two inputs that round alike give the same output, which cannot be within eps of both.
        clause = _coarse_input(job, moved)
        cause = clause or f"rounding the inputs to {job.dtype} moves an output by about {moved.max():.2g}"
        raise TooNarrow(f"{cause}, and that is more than eps allows", _remedy(job, bool(clause), False))
    try:
        draft = write_checkpoint(job) if job.target == "pykan" else write_program(job)
    except NoBound as error:
        wider = "--dtype float64, or " if job.dtype == "float32" else ""
        longer = ", or raise --timeout" if job.deadline.passed else ""
        raise NoBound(
            f"No bound on the rounding errors in {job.dtype} can be proved, since {error}; "
            f"use {wider}a box that keeps clear of poles{longer}."
        ) from error
    if not job.meets_eps(draft.bounds):
        clause = _coarse_input(job, draft.bounds - job.proved)
        cause = missed_eps(job, draft.bounds) + (f": {clause}" if clause else "")
        raise TooNarrow(cause, _remedy(job, bool(clause), draft.notes["timed_out"]))
    return draft


def _seen_input_error(job: Job) -> Floats:
    """For each output, the most that rounding a sample's inputs moves the original."""
    points = job.points[:_SAMPLE]
    with np.errstate(all="ignore"):
        rounded = np.clip(job.precision.nearest(points), *job.box.T)
        moved = np.abs(job.original.evaluate(rounded) - job.original.evaluate(points))
    return np.asarray(np.nan_to_num(moved, posinf=0).max(axis=0))


def _coarse_input(job: Job, added: Floats) -> str | None:
    """A clause on the input whose rounding makes up much of what is `added` to some output, if one does."""
    model, points = job.original, job.points[:_SAMPLE]
    with np.errstate(all="ignore"):
        errors = job.precision.input_error(np.abs(points.T))
        values = model.values(points)
        slopes = np.abs([model.adjoints(values, output)[: model.inputs] for output in model.outputs])
        effects = np.nan_to_num(slopes * errors, posinf=0).max(axis=2)
        shares = np.nan_to_num(effects / added[:, None], posinf=0)
    output, column = np.unravel_index(shares.argmax(), shares.shape)
    lo, hi = job.box[column].tolist()
    if shares[output, column] < 0.1 or min(abs(lo), abs(hi)) < _FAR_FROM_ZERO * (hi - lo):
        return None
    return (
        f"{job.dtype} rounds the input {model.input_names[column]} by up to {above(errors[column].max(), 3)}, "
        f"which moves {model.output_names[output]} by about {effects[output, column]:.2g}"
    )


def missed_eps(job: Job, bounds: Floats) -> str:
    """A clause on the output that is farthest above its eps."""
    assert job.eps is not None
    output = int((bounds / job.eps).argmax())
    bound, eps = float(bounds[output]), float(job.eps[output])
    name = job.original.output_names[output]
    return f"the bound on {name} in {job.dtype} is {above(bound)}, which is above eps {exact(eps)}"


def _remedy(job: Job, coarse: bool, timed_out: bool) -> str:
    """What the user can do about a missed eps. `coarse` says that an input's own rounding is the cause."""
    remedies = ["use --dtype float64"] if job.dtype == "float32" else []
    if coarse:
        remedies.append("make the model with that input measured from a nearby origin")
    elif job.eps is not None:
        if job.compression:
            remedies.append("compress to a smaller eps and give this one to export")
        remedies.append("give a larger --eps")
    if timed_out:
        remedies.append("raise --timeout")
    return ", or ".join(remedies)
