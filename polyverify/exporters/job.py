"""What is to be exported, and what a search hands back."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.precision import PRECISIONS, Precision
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import as_written
from polyverify.checker.proof.stated_domain import StatedDomain
from polyverify.claim_shapes import CompressionClaim
from polyverify.errors import InputError
from polyverify.exporters.costs import Costs
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.stored_conditions import stored_conditions
from polyverify.progress import Deadline, Progress
from polyverify.search.sampling import survey


class NoBound(InputError):
    """No bound on the rounding errors was found in this type."""


@dataclass(frozen=True)
class Job:
    """`model` is the compressed model, with the claim `compression`, or without one the original itself.

    `eps` is what the export must meet for each output, if anything. `name` is the stem of its files.
    Rounding is bounded on the whole box, so the models here have no conditions. A smaller `domain` has them, with
    the original as it is stored.
    """

    original: Model
    model: Model
    box: Floats
    compression: CompressionClaim | None
    eps: Floats | None
    dtype: str
    name: str
    deadline: Deadline
    progress: Progress
    domain: ConditionedBox | None = None

    @property
    def where(self) -> list[Json] | None:
        """The conditions that the code must test."""
        return (
            None if self.domain is None or self.domain.where is None else stored_conditions(self.domain.where)
        )

    @property
    def digest(self) -> str:
        """The SHA-256 of the original's file."""
        return hashlib.sha256(
            (self.original if self.domain is None else self.domain.model).to_bytes()
        ).hexdigest()

    @cached_property
    def inside(self) -> Floats:
        """The sample, moved into the domain."""
        return (
            self.points
            if self.domain is None
            else self.domain.moved_inside(self.points, np.random.default_rng(0))
        )

    @property
    def precision(self) -> Precision:
        return PRECISIONS[self.dtype]

    @cached_property
    def proved(self) -> Floats:
        """The compression's bound for each output."""
        return np.array(self.compression["bounds"]) if self.compression else np.zeros(len(self.model.outputs))

    @property
    def room(self) -> Floats:
        """For each output, what rounding may add to the compression's bound."""
        return np.full(len(self.proved), np.inf) if self.eps is None else self.eps - self.proved

    def meets_eps(self, bounds: Floats) -> bool:
        return self.eps is None or bool((bounds <= self.eps).all())

    @cached_property
    def points(self) -> Floats:
        """A sample of the box, which starts with the compression's witness."""
        points = survey([self.model], self.box, np.random.default_rng(0))
        return np.vstack([self.compression["witness"]["x"], points]) if self.compression else points

    @cached_property
    def spans(self) -> Floats:
        """How far each output varies on the sample."""
        return np.asarray(np.ptp(self.model.evaluate(self.points), axis=0))

    def witness(self, points: Floats, exported: Callable[[Floats], Interval], seen: Floats) -> Json:
        """The point at which the export is farthest from the original. `seen` estimates it at every point."""
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(seen - self.original.evaluate(points)), posinf=0)
            if where := self.model.content.get("where"):  # the code refuses the other points
                stated = StatedDomain({"box": self.box.tolist(), "where": where}, Network(self.model.content))
                farthest = np.argsort(-gaps.max(axis=1))[:256]
                points, gaps = (
                    points[farthest],
                    gaps[farthest] * stated.values_at(points[farthest])[1][:, None],
                )
            place, output = np.unravel_index(gaps.argmax(), gaps.shape)
            point = points[place][None]
            original = Network(self.original.content)(as_written(Interval(point)))
            value = np.nan_to_num(abs(exported(point) - original).lo[output, 0]) if gaps.any() else 0.0
        return {"x": point[0].tolist(), "output": int(output), "value": float(value * (1 - 1e-12))}


@dataclass(frozen=True)
class Draft:
    """An export that the checker has yet to see. `files` prints it, given the whole claim."""

    claim: Json
    proof: Json
    notes: Json
    costs: Costs
    files: Callable[[Json], dict[str, bytes]]

    @property
    def bounds(self) -> Floats:
        return np.array(self.claim["bounds"])
