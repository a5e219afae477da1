"""What an audit reports."""

from dataclasses import dataclass, field
from typing import Any

from polyverify.arrays import Json
from polyverify.checker.claims.audit.faults import FAULTS


@dataclass(frozen=True)
class Finding:
    """A fault of a gate, or a remark on it.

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
        """The parts that the checker judges."""
        return {"kind": self.kind, "gate": self.gate, "point": list(self.point), **self.details}

    def advice(self) -> Json:
        """The parts that nothing checks."""
        suggested = {} if self.suggestion is None else {"suggestion": self.suggestion}
        return {"message": self.message, "remedy": self.remedy, **suggested}

    def to_json(self) -> Json:
        """The finding as `--json` prints it."""
        return self.claim() | self.advice() | {"proved": self.proved}

    @staticmethod
    def from_json(content: Json) -> "Finding":
        """The inverse of `to_json`."""
        details = dict(content)
        named = {key: details.pop(key) for key in ("kind", "message", "remedy", "proved", "gate")}
        point, suggestion = tuple(details.pop("point")), details.pop("suggestion", None)
        return Finding(**named, point=point, details=details, suggestion=suggestion)


Supported = tuple[Finding, Any]  # with what the checker needs for it
