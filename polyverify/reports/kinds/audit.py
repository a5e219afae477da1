"""The report of `audit`."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.audit.claim import file_names
from polyverify.checker.claims.audit.faults import FAULTS
from polyverify.claim_shapes import AuditClaim, stated
from polyverify.digits import above, enclosure, exact, outward
from polyverify.gates.findings import Finding, findings_in
from polyverify.gates.wording import blur_text, shortfall
from polyverify.model import Formula, Model
from polyverify.model.expressions import formula_text
from polyverify.reports.document import (
    Cell,
    MarkedText,
    Report,
    Section,
    TextTable,
    Tile,
    Verbatim,
    attempted,
    estimate,
    proved,
)
from polyverify.reports.pictures.gates import GateView, gate_maps
from polyverify.reports.scope import scope
from polyverify.reports.wording import LONGEST_FORMULA, capitalised, located, shortened
from polyverify.results import Bundle

_MOST_DRAWN = 6
_MOST_PLACES = 8  # in one row of findings
_SHORT_FORMULA = 300  # characters
_FINDINGS = {
    "wrong-sign": "The gate and the region disagree",
    "stray-zero": "The gate has a stray zero",
    "empty": "The region is empty",
    "corner": "The boundary has a corner",
    "redundant": "A constraint changes nothing",
    "unsaturated": "The gate never opens or shuts fully",
    "scale-mismatch": "The constraints differ in scale",
}


def _statement(claim: AuditClaim, names: Sequence[str]) -> str:
    """The verdict in a sentence: the first fault, what is proved, or what is missing."""
    gates = claim["gates"]
    if claim["verdict"] == "refuted":
        fault = next(finding for finding in claim["findings"] if finding["kind"] in FAULTS)
        subject = "The gate" if len(gates) == 1 else f"Gate {fault['gate'] + 1}"
        if fault["kind"] == "empty":
            return f"{subject} has an empty region: no input in the box lies strictly inside it."
        if fault["kind"] == "unsaturated":
            return f"{subject} {shortfall(stated(gates[fault['gate']]['kappa']), fault['side'], fault['peak'][1])}."
        place = located(fault["point"], names)
        if fault["kind"] == "stray-zero":
            return f"{subject} has a stray zero at {place}: its formula is 0 there without changing sign."
        return f"{subject} does not match its region: at {place} it is open outside it, or shut inside it."
    subject = "the gate" if len(gates) == 1 else f"each of the {len(gates)} gates"
    if claim["verdict"] == "proved":
        hard = all(gate["kappa"] is None for gate in gates)
        inside, outside = ("1", "0") if hard else ("above ½", "below ½")
        return (
            f"For every input in the box, {subject} is {inside} inside its region and {outside} outside it."
        )
    if all(gate["signs_agree"] for gate in gates):
        lacks_kappa = any(gate["least_kappa"] and gate["least_kappa"][1] is None for gate in gates)
        missing = "that a κ gives the wanted reach" if lacks_kappa else "that it opens and shuts fully"
        return f"No sign of {subject} is wrong in the box, but it is not proved {missing}."
    text = f"No fault was found, but it is not proved that {subject} matches its region."
    if claim["margin"] is None:
        return text
    margin = above(claim["margin"], 3)
    return f"{text} A fault can lie only where the formulas of both are within {margin} of 0."


def _tightness(claim: AuditClaim, names: Sequence[str]) -> str:
    """The sentence that follows the statement, on how far from the boundary the gate is blurred."""
    if any(finding["kind"] == "empty" for finding in claim["findings"]):
        return ""
    if all(gate["kappa"] is None for gate in claim["gates"]):
        return "A hard gate has no blurred band."
    level = f"within {exact(claim['tolerance'])} of 0 or 1"
    if None in claim["blur"]:
        return f"No distance from the boundary was proved beyond which the gate is {level}."
    if not any(claim["blur"]):
        return f"The gate is {level} in the whole box."
    blur = blur_text(claim["blur"], names)
    return f"Wherever the gate is not {level}, the distance to the region's boundary is {blur}."


def _tiles(claim: AuditClaim, notes: Json, names: Sequence[str]) -> Iterator[Tile]:
    """The headline figures: faults, blur, volume and parts."""
    faults = sum(finding["kind"] in FAULTS for finding in claim["findings"])
    if claim["verdict"] != "undecided":
        count = MarkedText(f"{faults} or more", "refuted") if faults else proved("none")
        yield Tile("Faults", count, "of sign or saturation, or stray zeros")
    each = ", for each gate" if len(claim["gates"]) > 1 else ""
    blurs = {name: blur for name, blur in zip(names, claim["blur"], strict=True) if blur}
    labelled = [(f"Blur along {shortened(name)}", blur) for name, blur in blurs.items()]
    if None in claim["blur"]:  # the distances hold only together, so one that is missing voids the others
        labelled = []
    elif len(set(blurs.values())) == 1:
        labelled = [("Blur", max(blurs.values()))]
    for label, blur in labelled:
        yield Tile(label, proved(f"≤ {above(blur, 4)}"), f"from the boundary{each}")
    least, most = outward(claim["volume"], 4)
    yield Tile("Volume", proved(f"{least} to {most}"), f"of the region, in the inputs' units{each}")
    if len(claim["gates"]) == 1 and isinstance(notes.get("components"), int):
        yield Tile("Parts", estimate(notes["components"], "d"), "that the region falls into")


def _formula(model: Model) -> Verbatim:
    """The one formula of a region or a gate, with the α of its R-functions."""
    (formula,) = model.layers
    assert isinstance(formula, Formula)
    text = formula_text(formula, model.input_names, LONGEST_FORMULA)
    if alphas := sorted({step[3] for step in formula.steps if step[0] in ("and", "or")}):
        text += f", with α = {', '.join(map(exact, alphas))}"
    return Verbatim(text)


def _facts(number: int, claim: AuditClaim, models: Sequence[Model]) -> Section:
    """A gate's formulas and figures. Those of a single gate stand on the first screen, unless they are long."""
    gate = claim["gates"][number]
    several = len(claim["gates"]) > 1
    formulas = list(map(_formula, models))
    rows: list[tuple[str, Cell]] = [("Region", formulas[0]), ("Gate", formulas[1])]
    rows.append(("Sharpness κ", "none: a hard gate" if gate["kappa"] is None else exact(gate["kappa"])))
    if several:
        rows += [("Verdict", gate["verdict"]), ("Volume", proved(enclosure(gate["volume"])))]
        rows.append(("Blur", proved(blur_text(gate["blur"], models[0].input_names))))
    if gate["kappa"] is not None:
        rows.append(("Reach of the blur, as a Euclidean distance", proved(enclosure(gate["reach"], 4))))
    if gate["least_kappa"]:
        # Each end was proved for its shortest decimal.
        ends = ", ".join("inf" if end is None else exact(end) for end in gate["least_kappa"])
        rows.append((f"Least κ for a reach of {exact(stated(claim['wanted_reach']))}", proved(f"[{ends}]")))
    table = TextTable(("What was audited", ""), rows)
    short = not several and len(formulas[1].text) <= _SHORT_FORMULA
    title = f"Gate {number + 1}" if several else "The gate"
    return Section(title, table=table, placement="first screen" if short else "body")


def _numbered_findings(claim: AuditClaim, notes: Json) -> Iterator[tuple[int, Finding]]:
    """Faults, then the other proved findings, then estimated ones, each with the number that the page gives it."""
    return enumerate(sorted(findings_in(claim, notes), key=lambda finding: not finding.fault), 1)


def _findings(claim: AuditClaim, notes: Json, names: Sequence[str]) -> Iterator[Section]:
    """The table of findings, if there are any. Those that say the same, such as a box's corners, share a row."""
    alike: dict[tuple[MarkedText, str], list[tuple[int, Finding]]] = {}
    for number, finding in _numbered_findings(claim, notes):
        label = _FINDINGS[finding.kind]
        if len(claim["gates"]) > 1:
            label += f" (gate {finding.gate + 1})"
        kind = MarkedText(label, "refuted" if finding.fault else "shown" if finding.proved else "estimate")
        advice = f"{capitalised(finding.message)}. {finding.remedy}" if finding.message else ""
        alike.setdefault((kind, advice), []).append((number, finding))
    rows = []
    for (kind, advice), group in alike.items():
        shown = group[:_MOST_PLACES]
        places = "; ".join(located(finding.point, names) for _, finding in shown)
        if len(group) > len(shown):
            places += f"; and {len(group) - len(shown):,} more in certificate.json"
        rows.append((", ".join(str(number) for number, _ in shown), kind, places, advice))
    if rows:
        table = TextTable.of(("Number", "Finding", "At", "Advice (not checked)"), rows, len(rows))
        text = "None of these refutes the gate."
        if claim["verdict"] == "refuted":
            text = "A fault, in red, refutes the gate. The other findings do not."
        yield Section("Findings", text=text, table=table)


def _maps(title: str, bundle: Bundle, number: int, models: Sequence[Model]) -> Iterator[Section]:
    """The pictures of the gate with this number. `models` are its region and itself."""
    claim, notes = bundle.claim_as(AuditClaim), bundle.notes
    findings = {n: finding for n, finding in _numbered_findings(claim, notes) if finding.gate == number}
    view = GateView(models[0], models[1], np.array(claim["box"]), claim["tolerance"], findings)
    return gate_maps(title, view, notes["gate_notes"][number]["farthest"])


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `audit`."""
    claim, notes = bundle.claim_as(AuditClaim), bundle.notes
    count = len(claim["gates"])
    names = bundle.model(file_names(0)[0]).input_names
    files = {"model.json": "Model"} if "model.json" in bundle.files else {}
    sections = list(attempted("Findings", lambda: _findings(claim, notes, names)))
    for number in range(count):
        suffix = f" {number + 1}" if count > 1 else ""
        files |= dict(zip(file_names(number), (f"Region{suffix}", f"Gate{suffix}"), strict=True))
        models = [bundle.model(name) for name in file_names(number)]
        sections.append(_facts(number, claim, models))
        if number < _MOST_DRAWN:
            title = f"The region and the blurred band{f' of gate{suffix}' if suffix else ''}"
            sections += attempted(title, partial(_maps, title, bundle, number, models))
    skipped = [
        f"Layer {layer} is a gate that reads hidden nodes, and was not audited."
        for layer in notes.get("skipped_layers", [])
    ]
    return Report(
        "Audit of a gate" if count == 1 else f"Audit of {count} gates",
        _statement(claim, names),
        scope(bundle, claim["box"], names, files),
        _tightness(claim, names),
        list(_tiles(claim, notes, names)),
        skipped,
        sections,
    )
