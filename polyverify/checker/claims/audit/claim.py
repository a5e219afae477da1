"""Gates open where their regions say, or do not (docs/certificates/audit.md)."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.findings import FAULTS, cover, exact, read_point, verify_finding
from polyverify.checker.claims.audit.reach import verify_lower, verify_upper
from polyverify.checker.claims.audit.subject import Subject, Survey, decimals, split_gate, threshold
from polyverify.checker.claims.audit.volume import shares, volume
from polyverify.checker.claims.audit.zeros import margins, settled, survey_signs
from polyverify.checker.network.formula import Step, read_steps
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    Rejected,
    box,
    fields,
    integer,
    listed,
    real,
    require,
    same,
)
from polyverify.checker.proof.evidence import Evidence

MAX_NODES = 1_000_000
_VERDICTS = ("refuted", "undecided", "proved")  # the worst first


def file_names(number: int) -> tuple[str, str]:
    suffix = f"-{number + 1}" if number else ""
    return f"region{suffix}.json", f"gate{suffix}.json"


def gate_layers(model: Json) -> list[int]:
    """The layers of a native model that are gates on its inputs."""
    found = []
    for number, layer in enumerate(model["layers"]):
        steps = read_steps(layer["steps"], MAX_NODES) if layer["kind"] == "formula" else ()
        sources = [step.parameter for step in steps if step.operation == "input"]
        if sources and max(sources) < model["inputs"] and split_gate(steps):
            found.append(number)
    return found


def summary(gates: Sequence[Json]) -> Json:
    """What holds for all the gates together."""
    require(all(gate["verdict"] in _VERDICTS for gate in gates), "a verdict is unknown")
    together: Json = {"verdict": min((gate["verdict"] for gate in gates), key=_VERDICTS.index)}
    for key in ("volume", "reach"):
        lows, highs = zip(*(gate[key] for gate in gates), strict=True)
        together[key] = [min(lows), None if None in highs else max(highs)]
    open_margins = [gate["margin"] for gate in gates if gate["verdict"] == "undecided"]
    known = together["verdict"] == "undecided" and None not in open_margins
    return together | {"margin": max(open_margins) if known else None}


def _ends(values: Any) -> tuple[float, float]:
    lo, hi = values
    return real(lo), np.inf if hi is None else real(hi)


def _formula(content: Json, claim: Json) -> tuple[Step, ...]:
    (layer,), inputs = content["layers"], len(claim["box"])
    require(
        same([content["inputs"], content["outputs"]], [inputs, [inputs]]), "a formula has the wrong shape"
    )
    require(same(content["box"], claim["box"]), "a formula's box is not the claim's")
    require(layer["kind"] == "formula", "a region or gate is no formula")
    return read_steps(layer["steps"], inputs)


def _verify_verdict(subject: Subject, gate: Json, faulty: bool, proof: Json) -> None:
    verdict = gate["verdict"]
    require(faulty == (verdict == "refuted"), "the verdict does not match the findings")
    require(verdict == "undecided" or gate["margin"] is None, "only an undecided audit has a margin")
    if verdict == "proved":
        require(subject.signs_at(read_point(subject, proof["inside"]))[0] > 0, "the region may be empty")
    if verdict == "proved" or gate["margin"] is not None:
        for cells in cover(subject, proof["signs"]):
            unsettled = cells[:, ~settled(survey_signs(subject, cells))]
            allowed = -1.0 if verdict == "proved" else real(gate["margin"])
            require(margins(subject, unsettled) <= allowed, "a wrong sign or a stray zero is not ruled out")
        require(verdict == "proved" or gate["margin"] >= 0, "the margin is negative")


def _verify_reach(subject: Subject, level: Interval | None, ends: tuple[float, float], proof: Json) -> None:
    if level is None:
        require(ends == (0, 0), "a hard gate has no reach")
        return
    if ends[0] > 0:
        verify_lower(subject, float(level.lo), ends[0], proof["lower"])
    if ends[1] < np.inf:
        verify_upper(subject, float(level.hi), ends[1], proof["upper"])


def _verify_least_kappa(subject: Subject, claim: Json, ends: tuple[float, float], proof: Json) -> None:
    """The reach falls as κ grows. It is above the wanted one at the lower end, and not at the upper end."""
    wanted = real(claim["wanted_reach"])
    beyond, within = (float(np.nextafter(wanted, np.inf)), np.inf), (0.0, wanted)
    for kappa, trivial, reach in ((ends[0], 0.0, beyond), (ends[1], np.inf, within)):
        if kappa != trivial:
            require(kappa > 0, "κ is not positive")
            _verify_reach(subject, threshold(decimals([kappa])[0], claim["tolerance"]), reach, proof)


def _verify_gate(subject: Subject, kappa: Fraction | None, number: int, claim: Json, proof: Json) -> None:
    gate = fields(claim["gates"][number], "layer kappa verdict margin volume reach least_kappa")
    require(same(gate["kappa"], None if kappa is None else float(kappa)), "κ is misstated")
    for weights in proof["exclusions"]:
        atoms = {integer(atom, 0, len(subject.atoms) - 1): exact(weight) for atom, weight in weights}
        require(subject.exclude(atoms), "an exclusion is not proved")
    level = None if kappa is None else threshold(kappa, claim["tolerance"])
    findings = [finding for finding in claim["findings"] if finding["gate"] == number]
    for finding, support in zip(findings, proof["findings"], strict=True):
        verify_finding(subject, level, finding, support)
    _verify_verdict(subject, gate, any(finding["kind"] in FAULTS for finding in findings), proof)

    surveys = (Survey(subject, subject.roots[:1], cells) for cells in cover(subject, proof["volume"]))
    lower, upper = volume(subject, ((survey.cells, *shares(survey)) for survey in surveys))
    lo, hi = _ends(gate["volume"])
    empty = any(finding["kind"] == "empty" for finding in findings)
    require(lo <= lower and (0 if empty else upper) <= hi, "the volume is not proved")
    _verify_reach(subject, level, _ends(gate["reach"]), proof["reach"])
    if gate["least_kappa"] is not None:
        _verify_least_kappa(subject, claim, _ends(gate["least_kappa"]), proof["least_kappa"])


def _read_files(evidence: Evidence, domain: Interval) -> dict[str, Json]:
    """Each is a whole model that has values on the box, and all call the inputs by the same names."""
    contents, names = {name: evidence.model(name) for name in evidence.files}, set()
    for network in map(Network, contents.values()):
        network.require_domain(domain)
        names.add(tuple(network.names[0]))
    require(len(names) == 1, "the files name their inputs differently")
    return contents


def verify(evidence: Evidence) -> None:
    claim = evidence.claim("verdict margin volume reach findings box tolerance wanted_reach gates")
    gates, domain = claim["gates"], box(claim["box"], None)
    require(0 < real(claim["tolerance"]) < 0.5, "the tolerance is not between 0 and 1/2")
    require(
        claim["wanted_reach"] is None or real(claim["wanted_reach"]) > 0, "the wanted reach is not positive"
    )
    require(len(gates) > 0, "no gate is audited")
    require(all(same(claim[key], value) for key, value in summary(gates).items()), "the summary is misstated")
    for finding in listed(claim["findings"]):
        integer(finding["gate"], 0, len(gates) - 1)
    files = _read_files(evidence, domain)
    model = files.get("model.json")
    layers = [None] if model is None else gate_layers(model)
    require(same([gate["layer"] for gate in gates], layers), "the gates are not the model's")
    evidence.only_files("model.json", *(name for number in range(len(gates)) for name in file_names(number)))
    for number, (layer, proof) in enumerate(zip(layers, evidence.certificate["proof"]["gates"], strict=True)):
        region, gate = (files[name] for name in file_names(number))
        if model is not None:
            tied = same([gate["inputs"], gate["layers"]], [model["inputs"], [model["layers"][layer]]])
            require(tied, "a gate is not the model's")
        if (parts := split_gate(_formula(gate, claim))) is None:
            raise Rejected("a gate is neither a sigmoid nor a step")
        _verify_gate(Subject(_formula(region, claim), parts[1], domain), parts[0], number, claim, proof)
