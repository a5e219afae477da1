"""The result of any method of compression."""

from functools import cached_property

from polyverify.arrays import Floats, Json
from polyverify.claim_shapes import CompressionClaim
from polyverify.model import Model
from polyverify.proving.agreement import RowCounts
from polyverify.proving.distance import Distance, Proposal, with_verdict
from polyverify.results import Bundle, typed_claim
from polyverify.statements.requirements import JudgedRequirement

ROUNDING_ROOM = 0.01  # the share of eps that a compression leaves unused, for the rounding of an export


class Compression(Distance):
    """A smaller model, and its proved distance from the original."""

    _claim = typed_claim(CompressionClaim)

    @cached_property
    def model(self) -> Model:
        """The compressed model, confined to the box and the conditions."""
        return self.bundle.model("compressed.json")

    @property
    def requirements(self) -> tuple[JudgedRequirement, ...]:
        """What `require` asked for, all of which is proved of the compressed model."""
        return tuple(
            JudgedRequirement.of(own, self.bundle.names) for own in self._claim.get("requirements", ())
        )

    @property
    def margin(self) -> float | None:
        """With `keep_class`: wherever the original's class leads by more, the compressed model picks it too."""
        kept = self._claim.get("keep_class")
        return None if kept is None else float(kept["margin"])

    @property
    def row_counts(self) -> RowCounts | None:
        """With `keep_class`: how the known rows stand to the margin, if there are any."""
        return RowCounts.of(self.bundle.notes)

    @property
    def numbers_before(self) -> int:
        """The original's size: the reals in its native file."""
        return self._claim["numbers_before"]

    @property
    def numbers_after(self) -> int:
        """The compressed model's size."""
        return self._claim["numbers_after"]


def sealed(
    original: Model, compressed: Model, proposal: Proposal, notes: Json, eps: Floats | None = None
) -> Compression:
    """Add the sizes to a proposal's claim and hand it to the checker, which must accept it.

    A proposal that was searched with room for rounding becomes a claim about the user's own `eps`.
    """
    stated = proposal.claim if eps is None else with_verdict(proposal.claim | {"eps": eps.tolist()})
    claim: CompressionClaim = {
        **stated,
        "numbers_before": original.numbers,
        "numbers_after": compressed.numbers,
    }
    files = {"original.json": original, "compressed.json": compressed}
    return Compression(Bundle.seal("compress", claim, proposal.proof, files, proposal.notes | notes))
