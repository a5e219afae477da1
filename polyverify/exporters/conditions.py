"""Exporting a model that holds only where some conditions do: its code tests them, with room for rounding."""

from collections.abc import Iterator
from contextlib import contextmanager

from polyverify.arrays import Bools, Floats
from polyverify.checker.network.strict_json import Rejected
from polyverify.errors import InputError
from polyverify.exporters.job import Job, NoBound
from polyverify.model.conditions import variables_of

_MOST_REFUSED = 0.05  # of a sample of the domain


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
    """Raise NoBound if the code refuses much of its domain, since a bound on it would then say little.

    `accepted` says which of the domain's `points` pass. Samples favour the box's faces and corners. These have
    no volume and often lie on a condition's boundary, so they do not count.
    """
    assert job.domain is not None and job.domain.where is not None
    read = variables_of(job.domain.where)
    sides = [i for i, (lo, hi) in enumerate(job.box) if i in read and lo < hi]
    on_face = (points[:, sides, None] == job.box[sides]).any(axis=(1, 2))
    accepted = accepted if on_face.all() else accepted[~on_face]
    if accepted.mean() < 1 - _MOST_REFUSED:
        raise NoBound(
            f"rounding blurs the conditions so much that the code would refuse about {1 - accepted.mean():.0%} "
            "of the inputs that meet them"
        )
