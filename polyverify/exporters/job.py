"""What is to be exported, and what a search hands back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.network.graph import Network
from polyverify.model import Model
from polyverify.progress import Deadline, Progress
from polyverify.results import Bundle
from polyverify.verification.sampling import survey


@dataclass(frozen=True)
class Job:
    """`model` is the compressed model of `compression`, or without one the original itself."""

    original: Model
    model: Model
    box: Floats
    compression: Bundle | None
    precision: Precision
    deadline: Deadline
    progress: Progress

    @cached_property
    def networks(self) -> tuple[Network, Network]:
        first = Network(self.original.content)
        return first, first if self.compression is None else Network(self.model.content)

    @cached_property
    def proved(self) -> Floats:
        """The compression's bound for each output."""
        return np.array(
            self.compression.claim["bounds"] if self.compression else [0.0] * len(self.model.outputs)
        )

    @cached_property
    def points(self) -> Floats:
        """A sample of the box, which starts with the compression's witness."""
        points = survey([self.model], self.box, np.random.default_rng(0))
        return np.vstack([self.compression.claim["witness"]["x"], points]) if self.compression else points

    def witness(self, points: Floats, exported: Callable[[Floats], Interval], seen: Floats) -> Json:
        """The point at which the export is farthest from the original. `seen` estimates it at every point."""
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(seen - self.original.evaluate(points)), posinf=0)
            place, output = np.unravel_index(gaps.argmax(), gaps.shape)
            point = points[place][None]
            value = np.nan_to_num(abs(exported(point) - self.networks[0](point)).lo[output, 0])
        return {"x": point[0].tolist(), "output": int(output), "value": float(value * (1 - 1e-12))}


@dataclass(frozen=True)
class Draft:
    """A search's part of the claim, the proof and the notes."""

    claim: Json
    proof: Json
    notes: Json
