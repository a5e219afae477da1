"""What an audit reports."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from typing import Any, cast

from polyverify.arrays import Json
from polyverify.checker.claims.audit.faults import FAULTS
from polyverify.claim_shapes import AuditClaim, FindingDetails, FindingEntry


@dataclass(frozen=True)
class Finding:
    """A fault of a gate, or a warning about it.

    Attributes
    ----------
    kind : str
        Such as `stray-zero`; docs/gates.md lists them.
    point : tuple of float
        Where it shows.
    message, remedy : str
        What is wrong, and what to do about it.
    proved : bool
        Whether the checker accepted it. Otherwise it is an estimate.
    gate : int
        Its gate's place in `Audit.gates`.
    details : dict
        Further checked facts, such as a peak.
    suggestion : dict or None
        The `region`, `box`, `kappa` and `alpha` that the remedy proposes, if it proposes any.
    proof : object
        During the search, the hints that the checker needs for it. In a result it is None.
    """

    kind: str
    point: tuple[float, ...]
    message: str
    remedy: str
    proved: bool = True
    gate: int = 0
    details: FindingDetails = field(default_factory=FindingDetails)
    suggestion: Json | None = None
    proof: Any = field(default=None, repr=False, compare=False)  # what a search hands the checker for it

    @property
    def fault(self) -> bool:
        """Whether it refutes the gate."""
        return self.proved and self.kind in FAULTS

    def claim(self) -> FindingEntry:
        """The parts that the checker judges."""
        return {"kind": self.kind, "gate": self.gate, "point": list(self.point), **self.details}

    def advice(self) -> Json:
        """The parts that nothing checks."""
        suggested = {} if self.suggestion is None else {"suggestion": self.suggestion}
        return {"message": self.message, "remedy": self.remedy, **suggested}

    def to_json(self) -> Json:
        """The finding as `--json` prints it."""
        return {**self.claim(), **self.advice(), "proved": self.proved}


def _stored(entry: Any, advice: Json, proved: bool) -> Finding:
    """A finding from its entry in a certificate, with the words that the notes have for it."""
    named = {attribute.name for attribute in fields(Finding)}
    details = cast(FindingDetails, {key: entry[key] for key in entry if key not in named})
    message, remedy = advice.get("message", ""), advice.get("remedy", "")
    point, suggestion = tuple(entry["point"]), advice.get("suggestion")
    return Finding(entry["kind"], point, message, remedy, proved, entry["gate"], details, suggestion)


def findings_in(claim: AuditClaim, notes: Json) -> Iterator[Finding]:
    """An audit's proved findings, and then the estimated ones.

    Nothing checks the notes, so they give a proved finding only its words, and make no other one proved.
    """
    advice = iter(notes.get("advice", []))
    for entry in claim["findings"]:
        yield _stored(entry, next(advice, {}), proved=True)
    for entry in notes.get("estimated_findings", []):
        yield _stored(entry, entry, proved=False)
