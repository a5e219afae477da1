"""The curve of size against error: one compression, checked, for each of several tolerances."""

from dataclasses import replace
from functools import partial

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.compression.outcome import Compression
from polyverify.compression.shrinking.best import best
from polyverify.compression.shrinking.task import Task
from polyverify.progress import Deadline, silent
from polyverify.workers import Workers

SHARES = (0.1, 0.03, 0.01, 0.003, 0.001, 0.0003)  # of each output's span
_EFFORT = 0.15


def _point(form: str, seconds: float, task: Task) -> Json:
    """One point of the curve: the size and the bound of a compression that may take so many seconds."""
    # A deadline means nothing on another machine's clock, so each point starts its own.
    result = best(replace(task, deadline=Deadline.after(seconds)), form)
    return {"numbers": result.numbers_after, "bound": result.bound, "timed_out": result.timed_out}


def swept(result: Compression, task: Task, form: str, spans: Floats) -> Compression:
    """The result with the curve in its notes, for errors that are `SHARES` of the outputs' `spans`."""
    spans = np.where(spans > 0, spans, spans.max() or 1.0)
    task.progress("Sweeping", 0.5)
    alone = replace(task, max_size=None, effort=_EFFORT * task.effort, workers=Workers(), progress=silent)
    seconds = max(task.deadline.left, 1e-3) / len(SHARES)
    points = task.workers.map(
        partial(_point, form, seconds), [replace(alone, eps=share * spans) for share in SHARES]
    )
    for share, point in zip(SHARES, points, strict=True):
        # The main result had more effort, so it may be the smallest within this error too.
        if (result.bounds <= share * spans).all() and result.numbers_after < point["numbers"]:
            point.update(numbers=result.numbers_after, bound=result.bound)
    return result.noted(
        sweep=[{"share": share, **point} for share, point in zip(SHARES, points, strict=True)],
        timed_out=result.timed_out or any(point["timed_out"] for point in points),
    )
