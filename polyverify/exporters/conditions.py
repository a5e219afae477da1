"""Code refuses inputs that may fail its model's conditions, or flip a hard gate. It must not refuse too many."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.checker.claims.export.program import NEAR_GATE
from polyverify.checker.network.strict_json import Rejected
from polyverify.digits import above
from polyverify.errors import InputError
from polyverify.exporters.job import Job, TooNarrow
from polyverify.exporters.rounding import ProvedRounding
from polyverify.model.conditions import variables_of

_MOST_REFUSED = 0.05  # of a sample of the domain
_GATE_SAMPLE = 2048


@contextmanager
def writing_guard() -> Iterator[None]:
    """Turn the checker's refusal to write a test for the model's conditions into an error for the user."""
    try:
        yield
    except Rejected as error:
        raise InputError(
            f"The exported code could not refuse inputs outside the model's domain, since {error}; compress again "
            "with a --where that is polynomial, or with --near."
        ) from None


def require_accepted(accepted: Bools, points: Floats, job: Job) -> None:
    """Raise TooNarrow if the code refuses much of its domain, since a bound on it would then say little.

    `accepted` says which of the domain's `points` pass. Samples favour the box's faces and corners. These have
    no volume and often lie on a condition's boundary, so they do not count.
    """
    assert job.domain is not None and job.domain.where is not None
    read = variables_of(job.domain.where)
    sides = [i for i, (lo, hi) in enumerate(job.box) if i in read and lo < hi]
    on_face = (points[:, sides, None] == job.box[sides]).any(axis=(1, 2))
    accepted = accepted if on_face.all() else accepted[~on_face]
    if accepted.mean() < 1 - _MOST_REFUSED:
        wider = {"int16": "compress again for floating point, or ", "float32": "use --dtype float64, or "}
        raise TooNarrow(
            f"rounding blurs the conditions so much that the code would refuse about {1 - accepted.mean():.0%} "
            "of the inputs that meet them",
            wider.get(job.dtype, "") + "give conditions that leave more room",
        )


def require_clear_gates(found: ProvedRounding, job: Job) -> None:
    """Raise TooNarrow if the code gives the status NEAR_GATE on much of its domain, which no bound covers."""
    if not found.analysis.bands:
        return
    rng = np.random.default_rng(0)
    lo, hi = job.box.T
    points = rng.uniform(lo, hi, (_GATE_SAMPLE, len(lo)))  # no face: a gate's boundary often lies on one
    if job.domain is not None:
        points = job.domain.moved_inside(points, rng)
    share = np.mean((found.code(points)[1] & NEAR_GATE) != 0)
    if share > _MOST_REFUSED:
        widest = above(2 * max(found.analysis.bands.values()), 2)
        wider = "use --dtype float64, " if job.dtype == "float32" else ""
        raise TooNarrow(
            f"the {job.dtype} code would give status 2, and no bound, for about {share:.0%} of the inputs: there "
            f"the argument of a hard gate, step or sgn is within {widest} of 0, so rounding might flip it",
            f"{wider}make that gate soft, or let its argument neither jump nor stay at 0",
        )
