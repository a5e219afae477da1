"""What an audit reports."""

from dataclasses import dataclass, field
from typing import Any

from polyverify.arrays import Json
from polyverify.checker.claims.audit.faults import FAULTS


@dataclass(frozen=True)
class Finding:
    """One that is not `proved` is an estimate. `details` are further checked facts, such as a peak.

    A `suggestion` has the `region`, `box`, `kappa` and `alpha` that the remedy proposes, if it proposes any.
    """

    kind: str
    point: tuple[float, ...]
    message: str
    remedy: str
    proved: bool = True
    gate: int = 0
    details: Json = field(default_factory=dict)
    suggestion: Json | None = None

    @property
    def fault(self) -> bool:
        """Whether it refutes the gate."""
        return self.proved and self.kind in FAULTS

    def claim(self) -> Json:
        return {"kind": self.kind, "gate": self.gate, "point": list(self.point), **self.details}

    def advice(self) -> Json:
        """The parts that nothing checks."""
        suggested = {} if self.suggestion is None else {"suggestion": self.suggestion}
        return {"message": self.message, "remedy": self.remedy, **suggested}

    def to_json(self) -> Json:
        return self.claim() | self.advice() | {"proved": self.proved}

    @staticmethod
    def from_json(content: Json) -> "Finding":
        details = dict(content)
        named = {key: details.pop(key) for key in ("kind", "message", "remedy", "proved", "gate")}
        point, suggestion = tuple(details.pop("point")), details.pop("suggestion", None)
        return Finding(**named, point=point, details=details, suggestion=suggestion)


Supported = tuple[Finding, Any]  # with what the checker needs for it
