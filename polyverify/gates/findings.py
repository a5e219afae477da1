"""What an audit reports."""

from dataclasses import dataclass, field
from typing import Any

from polyverify.arrays import Json
from polyverify.checker.claims.audit.findings import FAULTS


@dataclass(frozen=True)
class Finding:
    """One that is not `proved` is an estimate. `details` are further checked facts, such as a peak."""

    kind: str
    point: tuple[float, ...]
    message: str
    remedy: str
    proved: bool = True
    gate: int = 0
    details: Json = field(default_factory=dict)

    @property
    def fault(self) -> bool:
        return self.kind in FAULTS

    def claim(self) -> Json:
        return {"kind": self.kind, "gate": self.gate, "point": list(self.point), **self.details}

    def to_json(self) -> Json:
        return self.claim() | {"message": self.message, "remedy": self.remedy, "proved": self.proved}

    @staticmethod
    def from_json(content: Json) -> "Finding":
        rest = dict(content)
        kind, point, message, remedy, proved, gate = map(
            rest.pop, ("kind", "point", "message", "remedy", "proved", "gate")
        )
        return Finding(kind, tuple(point), message, remedy, proved, gate, rest)


Supported = tuple[Finding, Any]  # with what the checker needs for it
