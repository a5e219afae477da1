"""What `space` returns. Proved figures are `Between`s or plain floats, and estimates are `SampledShare`s."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.claims.space.claim import box_share
from polyverify.checker.claims.space.volume import INSIDE
from polyverify.checker.network.strict_json import as_written
from polyverify.checker.proof.tree import Kind, ProofTree
from polyverify.claim_shapes import PieceEntry, SpaceClaim, stated
from polyverify.claim_texts import region_text
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import in_box
from polyverify.model.conditions import holds
from polyverify.model.stored_conditions import condition_from
from polyverify.results import Between, Result, typed_claim
from polyverify.search.trees import leaf_boxes

if TYPE_CHECKING:
    from polyverify.model.region import Region


def in_pieces(pieces: list[PieceEntry], points: Floats) -> Bools:
    """In floats: which points (n, inputs) lie in a claim's region."""
    covered = np.zeros(len(points), dtype=bool)
    for piece in pieces:
        inside = in_box(points, np.array(piece["box"]))
        if piece["conditions"]:
            inside &= holds(condition_from(piece["conditions"]), points.T)
        covered |= inside
    return covered


@dataclass(frozen=True)
class SampledShare:
    """An estimate that nothing proves, from uniform random inputs.

    Attributes
    ----------
    share, error : float
        The share of the samples that hit, and its standard error.
    samples : int
        How many were drawn.
    """

    share: float
    error: float
    samples: int

    @staticmethod
    def of(hits: int, samples: int) -> "SampledShare":
        """From a count of hits."""
        cautious = (hits + 1) / (samples + 2)  # so that no hit at all still has an error
        return SampledShare(hits / samples, math.sqrt(cautious * (1 - cautious) / samples), samples)


@dataclass(frozen=True)
class NearestFailure:
    """How far a point is from failing the specification.

    Attributes
    ----------
    origin : tuple of float
        That point.
    distance : Between
        No input within `lower` fails, and `x` lies within `upper`. A distance is the largest difference in one
        input, as a share of that input's side of the box.
    x : tuple of float, or None
        An input that is proved to fail, if one was found.
    """

    origin: tuple[float, ...]
    distance: Between
    x: tuple[float, ...] | None


class DesignSpace(Result):
    """The part of a box on which a model meets a specification. A box is an array of shape (inputs, 2)."""

    _claim = typed_claim(SpaceClaim)

    @property
    def volume(self) -> Between:
        """Proved bounds on its share of the box."""
        return Between(*self._claim["volume"])

    @property
    def estimated_volume(self) -> SampledShare | None:
        """Its share of a sample. With many inputs this says far more than `volume`."""
        return self._estimate("estimated_volume")

    @property
    def largest_box(self) -> Floats | None:
        """The largest box that was found, all of which is proved to meet the specification."""
        sides = self._claim["largest_box"]
        return None if sides is None else np.array(sides)

    @property
    def largest_box_share(self) -> float:
        """Its volume as a share of the box, rounded down."""
        if (inner := self.largest_box) is None:
            return 0.0
        return bracket(box_share(Interval(*np.transpose(self._claim["box"])), Interval(*inner.T)))[0]

    @property
    def nearest_failure(self) -> NearestFailure | None:
        """From the set point, or else from the middle of the largest box."""
        if (entry := self._claim["nearest_failure"]) is None:
            return None
        least, most = entry["distance"]
        distance = Between(stated(least), math.inf if most is None else most)
        return NearestFailure(tuple(entry["origin"]), distance, tuple(entry["x"]) if entry["x"] else None)

    @property
    def region_text(self) -> str | None:
        """A condition on the inputs. Every real input that meets it is proved to meet the specification."""
        return region_text(self._claim, self.bundle.names)

    @property
    def region(self) -> "Region | None":
        """The same as an R-function, for `audit` and `train`."""
        from polyverify.model.region import Region

        text = self.region_text
        return None if text is None else Region.parse(text, self.bundle.names.input_names)

    def gate(self, kappa: float = math.inf) -> Model:
        """A model on the same box, for `export`: 1 in the region and 0 outside it, or σ(κR) for a finite κ."""
        if (region := self.region) is None:
            raise InputError("No region was proved, so there is no gate; give the search a longer time-out.")
        inputs, box = len(region.names), np.array(self._claim["box"])
        return Model(
            inputs, (region.gate(kappa),), (inputs,), box, input_names=region.names, output_names=("inside",)
        )

    @property
    def estimated_coverage(self) -> SampledShare | None:
        """The share of the design space's sample that lies in the region."""
        return self._estimate("estimated_coverage")

    @property
    def inner(self) -> Floats:
        """Boxes, in shape (n, inputs, 2), that are proved to lie inside."""
        return self._cells[INSIDE]

    @property
    def outer(self) -> Floats:
        """The inner boxes and then those on the boundary. It is proved that no input outside them is inside."""
        return np.concatenate([self.inner, self._cells[Kind.LEAF]])

    @cached_property
    def _cells(self) -> dict[int, Floats]:
        """The boxes of the volume's proof, by their kind of leaf: inside, or on the boundary."""
        sides = np.array(self._claim["box"])
        tree = ProofTree(self.bundle.certificate["proof"]["paving"]["tree"], as_written(Interval(*sides.T)))
        return {kind: leaf_boxes(tree, kind).clip(sides[:, :1], sides[:, 1:]) for kind in (INSIDE, Kind.LEAF)}

    def _estimate(self, name: str) -> SampledShare | None:
        """The estimate in the note of that name, or None if that is missing or malformed."""
        try:
            noted = self.bundle.notes[name]
            return SampledShare(float(noted["share"]), float(noted["error"]), int(noted["samples"]))
        except (LookupError, TypeError, ValueError):  # nothing checks a stored bundle's notes
            return None
