"""What `polyverify audit` prints."""

from collections.abc import Sequence

from polyverify.arrays import Json
from polyverify.claim_shapes import AuditClaim, GateEntry, stated
from polyverify.cli.terminal import Lines
from polyverify.digits import above, enclosure, exact, point_text
from polyverify.errors import listing
from polyverify.gates.findings import Finding, findings_in
from polyverify.gates.wording import blur_text
from polyverify.results import Bundle

_MOST_POINTS = 4


def _finding_lines(findings: Sequence[Finding]) -> Lines:
    """Findings that say the same are given once, with their points."""
    alike: dict[tuple[str, str, bool], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.kind, finding.message, finding.proved), []).append(finding)
    for (kind, message, proved), group in alike.items():
        points = listing([point_text(finding.point) for finding in group], _MOST_POINTS)
        text = f"{kind}{'' if proved else ' (estimate)'} at {points}"
        yield "fault" if group[0].fault else "note", f"{text}: {message}" if message else text
        if group[0].remedy:
            yield "  remedy", group[0].remedy


def _gate_lines(gate: GateEntry, claim: AuditClaim, notes: Json, names: Sequence[str]) -> Lines:
    """One gate's sharpness, volume and blur, with what its `notes` say is left open."""
    yield "κ", "none (a hard gate)" if gate["kappa"] is None else exact(gate["kappa"])
    if unresolved := notes.get("unresolved"):
        place = f"{point_text(unresolved['point'])}: " if unresolved["point"] else ""
        yield "open", place + unresolved["reason"]
    if gate["margin"] is not None:
        yield "margin", f"no wrong sign and no stray zero where |R| or |G| is above {above(gate['margin'])}"
    yield "volume", enclosure(gate["volume"])
    if gate["kappa"] is not None:
        yield "blur", f"{blur_text(gate['blur'], names)}, at a tolerance of {exact(claim['tolerance'])}"
        # Where the blur differs by variable, their units differ, and a distance that mixes them says little.
        if gate["least_kappa"] or gate["reach"][1] in gate["blur"]:
            yield "reach", f"{enclosure(gate['reach'], 4)}, as a Euclidean distance"
    if gate["least_kappa"]:
        lo, hi = ("inf" if end is None else exact(end) for end in gate["least_kappa"])
        advice = "no κ was proved to be enough" if hi == "inf" else f"use {hi}"
        yield "least κ", f"[{lo}, {hi}] for a reach of {exact(stated(claim['wanted_reach']))}; {advice}"
    if "components" in notes:
        yield "components", f"{notes['components']} (estimate)"


def lines(bundle: Bundle) -> Lines:
    """Each gate's figures and findings."""
    claim, notes = bundle.claim_as(AuditClaim), bundle.notes
    names = bundle.names.input_names
    findings = list(findings_in(claim, notes))
    yield "variables", ", ".join(names)
    for number, gate in enumerate(claim["gates"]):
        if gate["layer"] is not None:
            yield f"gate {number + 1}", f"{gate['verdict']} (layer {gate['layer']} of the model)"
        yield from _gate_lines(gate, claim, notes["gate_notes"][number] if notes else {}, names)
        yield from _finding_lines([finding for finding in findings if finding.gate == number])
    for layer in notes.get("skipped_layers", ()):
        yield "not audited", f"layer {layer}, a gate that reads hidden nodes"
