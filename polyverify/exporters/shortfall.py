"""Saying why a type is too narrow for a model, and what to do. These are estimates, and no part of a proof."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.digits import above, exact
from polyverify.exporters.job import Job

_SAMPLE = 256
_FAR_FROM_ZERO = 16  # tuned: from this many widths on, a shift of the input gains enough digits


def seen_input_error(job: Job) -> Floats:
    """For each output, the most that rounding a sample's inputs moves the original."""
    points = job.points[:_SAMPLE]
    with np.errstate(all="ignore"):
        rounded = np.clip(job.precision.nearest(points), *job.box.T)
        moved = np.abs(job.original.evaluate(rounded) - job.original.evaluate(points))
    return np.asarray(np.nan_to_num(moved, posinf=0).max(axis=0))


def coarse_input(job: Job, added: Floats) -> str | None:
    """A clause on the input whose rounding makes up much of what is `added` to some output, if one does."""
    model, points = job.original, job.points[:_SAMPLE]
    with np.errstate(all="ignore"):
        errors, values = job.precision.input_error(np.abs(points.T)), model.values(points)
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


def remedy(job: Job, coarse: bool, timed_out: bool) -> str:
    remedies = ["use --dtype float64"] if job.dtype == "float32" else []
    if coarse:
        remedies.append("make the model with that input measured from a nearby origin")
    elif job.eps is not None:
        remedies.append("compress to a smaller eps and give this one to export" if job.compression else "")
        remedies.append("give a larger --eps")
    if timed_out:
        remedies.append("raise --timeout")
    return ", or ".join(filter(None, remedies))
