"""The result of any method of compression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from polyverify.arrays import Floats, Json
from polyverify.model import Layer, Model, Origin
from polyverify.results import Bundle
from polyverify.verification.distance import Distance, Proposal


@dataclass(frozen=True)
class Compression(Distance):
    @cached_property
    def model(self) -> Model:
        """The compressed model, confined to the box."""
        return self.bundle.model("compressed.json")

    @property
    def numbers_before(self) -> int:
        return int(self.bundle.claim["numbers_before"])

    @property
    def numbers_after(self) -> int:
        return int(self.bundle.claim["numbers_after"])


def successor(original: Model, box: Floats, layers: Sequence[Layer], outputs: Sequence[int]) -> Model:
    """A model that stands in for the original on the box, and keeps its names, sources and assumptions."""
    origin = Origin("polyverify", original.origin.files, original.origin.assumptions)
    return replace(
        original, layers=tuple(layers), outputs=tuple(outputs), box=box, confined=True, origin=origin
    )


def sealed(original: Model, compressed: Model, proposal: Proposal, notes: Json) -> Compression:
    claim = proposal.claim | {"numbers_before": original.numbers, "numbers_after": compressed.numbers}
    files = {"original.json": original, "compressed.json": compressed}
    return Compression(Bundle.seal("compress", claim, proposal.proof, files, proposal.notes | notes))
