"""What a compressed model must keep besides its distance, whichever method proposes it.

A method offers each candidate to `Guarantees.mended`, if it may change coefficients, and to `examine` once its
distance is proved. It passes over a candidate that is not `kept`, and seals the winner's `added_to(proposal)`.
A new guarantee adds its keys to the claim, and an entry to `GUARANTEES` in checker/claims/compress.py.
"""

from dataclasses import dataclass, field, replace
from typing import Protocol

from polyverify.arrays import Floats, Json
from polyverify.claim_shapes import FurtherKeys
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.proving.distance import Comparison, Proposal
from polyverify.search.branch_and_bound import Limits


@dataclass(frozen=True)
class Examination:
    """The entries for the claim and for its proof; or else the `fault`, a clause such as "breaks y0 >= 0"."""

    claim: FurtherKeys = field(default_factory=FurtherKeys)
    proof: Json = field(default_factory=dict)
    check_seconds: float = 0.0
    timed_out: bool = False
    fault: str = ""

    @property
    def kept(self) -> bool:
        """Whether the guarantee is proved of the candidate."""
        return not self.fault

    def added_to(self, proposal: Proposal) -> Proposal:
        """The proposal for a distance, with the guarantees as well. One that is not kept is the user's error."""
        if not self.kept:
            loosening = "loosen what must be kept, or allow another error"
            remedy = "raise --timeout" if self.timed_out else loosening
            raise InputError(
                f"No model was found that keeps what was asked: the nearest {self.fault}; {remedy}."
            )
        return replace(
            proposal,
            claim={**proposal.claim, **self.claim},
            proof=proposal.proof | self.proof,
            check_seconds=proposal.check_seconds + self.check_seconds,
        )


class Guarantee(Protocol):
    """One thing to keep. `key` is the entry of the claim that states it."""

    key: str

    def mended(self, candidate: Model, allowed: Floats, worst: Floats) -> Model:
        """The candidate, or one of the same size and graph that is likelier to keep the guarantee.

        Each output's error should stay within `allowed`, also at the inputs `worst`. Nothing is proved here.
        """

    def examine(self, candidate: Model, comparison: Comparison, limits: Limits) -> Examination:
        """Try to prove it of a candidate on that model's own domain. `comparison` has the original too."""


@dataclass(frozen=True)
class Guarantees:
    """All that a compression must keep, which may be nothing."""

    members: tuple[Guarantee, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.members)

    def mended(self, candidate: Model, allowed: Floats, worst: Floats) -> Model:
        """The candidate after each guarantee has mended it. It is the same object if none had to."""
        for guarantee in self.members:
            candidate = guarantee.mended(candidate, allowed, worst)
        return candidate

    def examine(self, candidate: Model, comparison: Comparison, limits: Limits) -> Examination:
        """The first guarantee's failure, or else the evidence for all."""
        joint = Examination()
        for place, guarantee in enumerate(self.members):
            own = guarantee.examine(candidate, comparison, limits.share(1 / (len(self.members) - place)))
            if not own.kept:
                return own
            joint = Examination(
                joint.claim | own.claim, joint.proof | own.proof, joint.check_seconds + own.check_seconds
            )
        return joint
