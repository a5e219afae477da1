"""What `audit` returns. Proved figures are `Between`s or plain floats, and an estimate has a type of its own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from polyverify.arrays import Json
from polyverify.claim_shapes import AuditClaim
from polyverify.gates.findings import Finding, findings_in
from polyverify.results import Between, Result, typed_claim
from polyverify.verdicts import Verdict


class EstimatedCount(int):
    """A count that nothing proves. It prints and computes as an int, and its repr says what it is."""

    def __repr__(self) -> str:
        return f"EstimatedCount({int(self)})"

    def __str__(self) -> str:
        return str(int(self))


def _bounds(values: Sequence[float | None]) -> list[float]:
    """A claim's upper bounds or ends as floats, with inf for None."""
    return [math.inf if value is None else value for value in values]


@dataclass(frozen=True)
class GateAudit:
    """The audit of one gate.

    Attributes
    ----------
    layer : int or None
        The gate's place in the model, if there is one.
    kappa : float or None
        Its sharpness. It is None for a hard gate.
    signs_agree : bool
        Whether it is proved that there is no wrong sign and no stray zero, whatever the verdict.
    verdict, margin, volume, blur, reach, least_kappa, components
        As in `Audit`.
    """

    layer: int | None
    kappa: float | None
    verdict: Verdict
    signs_agree: bool
    margin: float | None
    volume: Between
    blur: dict[str, float]
    reach: Between
    least_kappa: Between | None
    components: EstimatedCount


class Audit(Result):
    """The audit of a region's gate, or of all the gates of a model.

    With several gates, the figures enclose those of each, and `gates` has them one by one.
    """

    _claim = typed_claim(AuditClaim)

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Faults and warnings, each with a point and a remedy. The proved ones come first."""
        return tuple(findings_in(self._claim, self.bundle.notes))

    @property
    def volume(self) -> Between:
        """The volume of the part of the box that is inside the region."""
        return Between(*_bounds(self._claim["volume"]))

    @property
    def blur(self) -> dict[str, float]:
        """For each variable, a distance. Every blurred point has a boundary point within all of them at once."""
        return self._by_name(self._claim["blur"])

    @property
    def reach(self) -> Between:
        """The greatest Euclidean distance from the boundary at which the gate is blurred."""
        return Between(*_bounds(self._claim["reach"]))

    @property
    def margin(self) -> float | None:
        """If the signs are undecided: there is no wrong sign and no stray zero where |R| or |G| is above this."""
        return self._claim["margin"]

    @property
    def least_kappa(self) -> Between | None:
        """The least κ with which every gate has the wanted reach, if one was asked for."""
        found = [gate.least_kappa for gate in self.gates if gate.least_kappa]
        if not found:
            return None
        return Between(max(ends.lower for ends in found), max(ends.upper for ends in found))

    @property
    def components(self) -> EstimatedCount:
        """How many connected parts the first gate's region seems to have in the box."""
        return EstimatedCount(self.bundle.notes["components"])

    @property
    def gates(self) -> list[GateAudit]:
        """Each gate's own audit, in the order of the model's layers."""
        pairs = zip(self._claim["gates"], self.bundle.notes["gate_notes"], strict=True)
        return [
            GateAudit(
                layer=gate["layer"],
                kappa=gate["kappa"],
                verdict=Verdict(gate["verdict"]),
                signs_agree=gate["signs_agree"],
                margin=gate["margin"],
                volume=Between(*_bounds(gate["volume"])),
                blur=self._by_name(gate["blur"]),
                reach=Between(*_bounds(gate["reach"])),
                least_kappa=Between(*_bounds(gate["least_kappa"])) if gate["least_kappa"] else None,
                components=EstimatedCount(notes["components"]),
            )
            for gate, notes in pairs
        ]

    def _by_name(self, values: Sequence[float | None]) -> dict[str, float]:
        """A claim's bound for each input, by the input's name."""
        return dict(zip(self.bundle.model("region.json").input_names, _bounds(values), strict=True))

    def to_json(self) -> Json:
        """The claim and the notes, with each finding's message and remedy."""
        return super().to_json() | {"findings": [finding.to_json() for finding in self.findings]}
