"""What is to be exported, and what a target's writer hands back."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.precision import PRECISIONS, Precision
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import as_written
from polyverify.claim_shapes import CompressionClaim, Conditions, ExportClaim, WitnessEntry
from polyverify.errors import InputError
from polyverify.exporters.costs import Costs
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.progress import Deadline, Progress, silent
from polyverify.search.sampling import survey
from polyverify.search.witness import Record


class NoBound(InputError):
    """No bound on the rounding errors was found in this type."""


class TooNarrow(InputError):
    """In the job's type, the export would miss its eps or refuse much of its domain."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"Nothing was exported, since {cause}; {advice}.")
        self.cause = cause


@dataclass(frozen=True)
class Job:
    """One export to make, in one type.

    `model` is the compressed model, with the claim `compression`, or without one the original itself.
    `eps` is what the export must meet for each output, if anything. `name` is the stem of its files.
    Rounding is bounded on the whole box, so the models here have no conditions. A smaller `domain` has them, with
    the original as it is stored. With `unroll`, float C gets a block of code for each table.
    """

    original: Model
    model: Model
    box: Floats
    compression: CompressionClaim | None
    eps: Floats | None
    target: str
    dtype: str
    name: str
    deadline: Deadline
    progress: Progress = silent
    unroll: bool = False
    domain: ConditionedBox | None = None
    where: Conditions | None = None  # those of `domain`, as the model's file has them

    @property
    def digest(self) -> str:
        """The SHA-256 of the original's file."""
        stored = self.original if self.domain is None else self.domain.model
        return hashlib.sha256(stored.to_bytes()).hexdigest()

    @property
    def precision(self) -> Precision:
        """The floating-point type. An integer job has none."""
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
        """Whether an export with these bounds may be handed to the user."""
        return self.eps is None or bool((bounds <= self.eps).all())

    @cached_property
    def points(self) -> Floats:
        """A sample of the box, which starts with the compression's witness."""
        points = survey([self.model], self.box, np.random.default_rng(0))
        return np.vstack([self.compression["witness"]["x"], points]) if self.compression else points

    @cached_property
    def inside(self) -> Floats:
        """The sample, moved into the domain."""
        if self.domain is None:
            return self.points
        return self.domain.moved_inside(self.points, np.random.default_rng(0))

    @cached_property
    def spans(self) -> Floats:
        """How far each output varies on the sample."""
        return np.asarray(np.ptp(self.model.evaluate(self.points), axis=0))

    def witness(
        self, points: Floats, outputs: Callable[[Floats], Floats], enclose: Callable[[Floats], Interval]
    ) -> WitnessEntry:
        """Among the points, the one at which the export is farthest from the original.

        `outputs` estimates the export at points (n, inputs), with NaN where it refuses one. `enclose` takes the
        chosen point as (1, inputs), and gives the export's proved values there as (outputs, 1).
        """
        with np.errstate(all="ignore"):
            record = Record(lambda x: np.abs(outputs(x) - self.original.evaluate(x)).T, self.box, points)
            output = int(record.best.argmax())
            point = record.at[[output]]
            value = 0.0
            if record.best[output] > 0:
                original = Network(self.original.content)(as_written(Interval(point)))
                value = np.nan_to_num(abs(enclose(point) - original).lo[output, 0])
        return {"x": point[0].tolist(), "output": output, "value": float(value * (1 - 1e-12))}

    def claim(
        self, endings: Iterable[str], accepted: Floats, bounds: Floats, witness: WitnessEntry
    ) -> ExportClaim:
        """The claim about the files whose names have these endings, so far without the bands of any hard gate."""
        claim: ExportClaim = {
            "verdict": "proved",
            "target": self.target,
            "dtype": self.dtype,
            "name": self.name,
            "inputs": "rounded",
            "box": self.box.tolist(),
            "eps": None if self.eps is None else self.eps.tolist(),
            "bound": float(bounds.max()),
            "covers": [self.name + ending for ending in endings],
            "accepted": accepted.tolist(),
            "bounds": bounds.tolist(),
            "witness": witness,
            "bands": [],
            "compression": self.compression,
        }
        return claim | {"where": self.where} if self.where else claim


@dataclass(frozen=True)
class Draft:
    """An export that the checker has yet to see."""

    claim: ExportClaim
    proof: Json
    notes: Json
    costs: Costs
    files: dict[str, bytes]

    @property
    def bounds(self) -> Floats:
        """The claimed bound for each output."""
        return np.array(self.claim["bounds"])
