"""`polyverify audit`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from polyverify import digits
from polyverify.arrays import Json
from polyverify.claim_shapes import AuditClaim, stated
from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.common import context_lines, verdict_line
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.errors import InputError
from polyverify.gates.audit import audit
from polyverify.gates.findings import Finding
from polyverify.gates.result import Audit, GateAudit
from polyverify.gates.wording import blur_text
from polyverify.model import Model

_SHOWN_POINTS = 4


def _finding_lines(findings: list[Finding]) -> Lines:
    """Findings that say the same are given once, with their points."""
    alike: dict[tuple[str, str, bool], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.kind, finding.message, finding.proved), []).append(finding)
    for (kind, message, proved), group in alike.items():
        points = ", ".join(digits.point_text(finding.point) for finding in group[:_SHOWN_POINTS])
        more = f" and {len(group) - _SHOWN_POINTS} more" if len(group) > _SHOWN_POINTS else ""
        yield (
            "fault" if group[0].fault else "note",
            f"{kind}{'' if proved else ' (estimate)'} at {points}{more}: {message}",
        )
        yield "  remedy", group[0].remedy


def _gate_lines(gate: GateAudit, claim: AuditClaim, unresolved: Json | None) -> Lines:
    yield "κ", "none (a hard gate)" if gate.kappa is None else digits.exact(gate.kappa)
    if unresolved and unresolved["point"]:
        yield "open", f"{digits.point_text(unresolved['point'])}: {unresolved['reason']}"
    elif unresolved:
        yield "open", unresolved["reason"]
    if gate.margin is not None:
        margin = digits.above(gate.margin)
        yield "margin", f"no wrong sign and no stray zero where |R| or |G| is above {margin}"
    yield "volume", digits.enclosure(gate.volume)
    if gate.kappa is not None:
        yield "blur", f"{blur_text(gate.blur)}, at a tolerance of {digits.exact(claim['tolerance'])}"
    # Where the blur differs by variable, their units differ, and a distance that mixes them says little.
    if gate.kappa is not None and (gate.least_kappa or gate.reach.upper in gate.blur.values()):
        yield "reach", f"{digits.enclosure(gate.reach, 4)}, as a Euclidean distance"
    if gate.least_kappa:
        enough = gate.least_kappa.upper
        advice = f"use {digits.exact(enough)}" if enough < math.inf else "no κ was proved to be enough"
        ends = ", ".join(map(digits.exact, gate.least_kappa))
        yield "least κ", f"[{ends}] for a reach of {digits.exact(stated(claim['wanted_reach']))}; {advice}"
    yield "components", f"{gate.components} (estimate)"


def _lines(result: Audit) -> Lines:
    bundle = result.bundle
    model = bundle.model("model.json" if "model.json" in bundle.files else "region.json")
    yield verdict_line(result)
    yield "variables", ", ".join(model.input_names)
    yield from context_lines(bundle.model("region.json").box, model)  # type: ignore[arg-type]
    for number, (gate, notes) in enumerate(zip(result.gates, bundle.notes["gate_notes"], strict=True)):
        if gate.layer is not None:
            yield f"gate {number + 1}", f"{gate.verdict} (layer {gate.layer} of the model)"
        yield from _gate_lines(gate, bundle.claim_as(AuditClaim), notes["unresolved"])
        yield from _finding_lines([finding for finding in result.findings if finding.gate == number])
    for layer in bundle.notes["skipped_layers"]:
        yield "not audited", f"layer {layer}, a gate that reads hidden nodes"


@reads_a_model
def command(
    path: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="A model with gates.")] = None,
    region: Annotated[str | None, typer.Option(help="Constraints, as in 'x**2 <= 0.25 and y <= 1'.")] = None,
    gate: Annotated[str | None, typer.Option(help="A formula G that should have the region's sign.")] = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    kappa: Annotated[
        float | None, typer.Option(help="The gate is σ(κG); inf is a hard gate.", show_default="200")
    ] = None,
    alpha: Annotated[
        float | None, typer.Option(help="Of the R-operations, in (-1, 1].", show_default="0")
    ] = None,
    tolerance: Annotated[float, typer.Option(help="The gate is sharp within this of 0 or 1.")] = 0.01,
    reach: Annotated[float | None, typer.Option(help="Find the least κ that gives this reach.")] = None,
    output: options.Output = None,
    title: options.Title = None,
    force: options.Force = False,
    timeout: options.Timeout = 60.0,
    as_json: options.AsJson = False,
    reading: Reading = PLAIN,
) -> None:
    """Prove that a gate opens where its region says, and measure its blur."""
    options.reserve(output, force, path, box_from)
    subject: Model | str
    if path is not None:
        subject = reading.load(path)
    elif region is not None:
        subject, region = region, None
    else:
        raise InputError("There is nothing to audit; give a model, or a region with --region.")
    with progress_bar() as progress:
        result = audit(
            subject,
            box,
            box_from=box_from,
            gate=gate,
            region=region,
            kappa=kappa,
            alpha=alpha,
            tolerance=tolerance,
            reach=reach,
            timeout=timeout,
            progress=progress,
        )
    if output is not None:
        result.save(output, force, title=title)
    finish(result.to_json(), [*_lines(result), *([("bundle", str(output))] if output else [])], as_json)
