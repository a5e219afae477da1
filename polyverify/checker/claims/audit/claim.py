"""Gates open where their regions say, or do not (docs/certificates/audit.md)."""

from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.claims.audit.algebra import MAX_BITS, MAX_DEGREE
from polyverify.checker.claims.audit.faults import FAULTS, height, verify_fault
from polyverify.checker.claims.audit.identities import Identities
from polyverify.checker.claims.audit.limits import MAX_WORK, Work
from polyverify.checker.claims.audit.reach import verify_lower, verify_upper
from polyverify.checker.claims.audit.remarks import verify_remark
from polyverify.checker.claims.audit.subject import Subject, decimals, exact, split_gate, threshold
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.claims.audit.terms import Terms
from polyverify.checker.claims.audit.volume import shares, volume
from polyverify.checker.claims.audit.zeros import MAX_DIRECTIONS, margins, settled, survey_signs
from polyverify.checker.network.formula import Step, read_steps
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    Rejected,
    as_written,
    box,
    fields,
    integer,
    listed,
    real,
    reals,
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
    sides = zip(*(gate["blur"] for gate in gates), strict=True)
    together["blur"] = [None if None in side else max(side) for side in sides]
    open_margins = [gate["margin"] for gate in gates if not gate["signs_agree"]]
    known = together["verdict"] == "undecided" and open_margins and None not in open_margins
    return together | {"margin": max(open_margins) if known else None}


def _ends(values: Any) -> tuple[float, float]:
    lo, hi = values
    return real(lo), np.inf if hi is None else real(hi)


def _formula(content: Json, claim: Json) -> tuple[Step, ...]:
    """The steps of a region's or a gate's file, which must be on the claim's box."""
    (layer,), inputs = content["layers"], len(claim["box"])
    require(
        same([content["inputs"], content["outputs"]], [inputs, [inputs]]), "a formula has the wrong shape"
    )
    require(same(content["box"], claim["box"]), "a formula's box is not the claim's")
    require(layer["kind"] == "formula", "a region or gate is no formula")
    return read_steps(layer["steps"], inputs)


def _added_step(terms: Terms, places: list[int], content: Any) -> int:
    """The place of a step that the certificate adds to the formulas' own."""
    match content:
        case ["const", str(value)] if len(value) <= MAX_BITS:
            return terms.add("const", parameter=exact(value))
        case ["pow", base, exponent]:
            return terms.add("pow", *_places(places, [base]), parameter=integer(exponent, -1, MAX_DEGREE))
        case ["neg", _] | ["add" | "sub" | "mul", _, _]:
            return terms.add(content[0], *_places(places, content[1:]))
    raise Rejected("a step of the proof is malformed")


def _places(places: list[int], numbers: Any) -> list[int]:
    return [places[integer(number, 0, len(places) - 1)] for number in numbers]


def _derive(identities: Identities, domain: Interval, proof: Json) -> Subject:
    """Check the proof's identities and exclusions, which all the later checks use."""
    places = list(identities.places)
    for content in listed(proof["steps"]):
        places.append(_added_step(identities.terms, places, content))
    for rule, *numbers in listed(proof["identities"]):
        identities.add(rule, *_places(places, numbers))
    subject = Subject(identities, domain)
    for weighted, witness in listed(proof["exclusions"]):
        subject.exclude(_places(places, weighted), _places(places, witness))
    return subject


def _verify_signs(subject: Subject, margin: float, proof: Json) -> None:
    """Each leaf is settled, or else has |R| and |G| within the margin."""
    hints = {leaf: reals(vectors, None, len(subject.axes)) for leaf, vectors in proof["directions"]}
    require([len(vectors) <= MAX_DIRECTIONS for vectors in hints.values()], "a leaf has too many directions")

    def directions(numbers: Ints, chosen: Ints, *_: object) -> Floats:
        own = [hints.get(leaf, np.zeros((0, len(subject.axes)))) for leaf in numbers[chosen].tolist()]
        padded = np.zeros((len(own), max(map(len, own)), len(subject.axes)))
        for row, vectors in zip(padded, own, strict=True):
            row[: len(vectors)] = vectors
        return padded.T

    for numbers, cells in subject.leaves(proof["signs"]):
        unsettled = cells[:, ~settled(survey_signs(subject, cells), partial(directions, numbers))]
        if unsettled.lo.size:
            require(margins(subject, unsettled) <= margin, "a wrong sign or a stray zero is not ruled out")


def _verify_verdict(subject: Subject, level: Interval | None, gate: Json, faulty: bool, proof: Json) -> None:
    verdict, agree, margin = gate["verdict"], gate["signs_agree"], gate["margin"]
    require(faulty == (verdict == "refuted"), "the verdict does not match the findings")
    require(type(agree) is bool and (agree or verdict != "proved"), "the verdict does not match the signs")
    if verdict == "proved":
        require(subject.signs_at(subject.read_point(proof["inside"]))[0] > 0, "the region may be empty")
        if level is not None:
            require(
                height(subject, subject.read_point(proof["open"]), 1) >= level.hi, "the gate may never open"
            )
    if margin is not None:
        require(verdict == "undecided" and not agree, "only an audit whose signs are undecided has a margin")
        require(real(margin) >= 0, "the margin is negative")
    if agree or margin is not None:
        _verify_signs(subject, -1.0 if agree else margin, proof)


def _verify_volume(subject: Subject, ends: tuple[float, float], empty: bool, tree: Json) -> None:
    surveys = (Survey(subject, subject.roots[:1], cells) for _, cells in subject.leaves(tree))
    lower, upper = volume(subject, ((survey.cells, *shares(survey)) for survey in surveys))
    require(ends[0] <= lower and (0 if empty else upper) <= ends[1], "the volume is not proved")


def _verify_reach(subject: Subject, level: Interval | None, ends: tuple[float, float], proof: Json) -> None:
    if level is None:
        require(ends == (0, 0), "a hard gate has no reach")
        return
    if ends[0] > 0:
        verify_lower(subject, float(level.lo), ends[0], proof["lower"])
    if ends[1] < np.inf:
        verify_upper(subject, float(level.hi), ends[1], np.ones_like(subject.widths), proof["upper"])


def _verify_blur(subject: Subject, level: Interval | None, gate: Json, proof: Json | None) -> None:
    """A distance of at most `bound`, in `units`, is at most bound * units[i] along axis i."""
    blur = np.array([np.inf if side is None else real(side) for side in listed(gate["blur"])])
    require(len(blur) == len(subject.full_box.lo) and (blur >= 0).all(), "the blur is malformed")
    proved = np.full(len(subject.axes), _ends(gate["reach"])[1])
    if proof is not None and level is not None:
        units, bound = reals(proof["units"], len(subject.axes)), real(proof["bound"])
        require(units > 0, "a unit of the blur is not positive")
        verify_upper(subject, float(level.hi), bound, units[:, None], proof["upper"])
        proved = (Interval(units) * bound).hi
    require(proved <= blur[subject.axes], "the blur along a variable is not proved")


def _verify_least_kappa(subject: Subject, claim: Json, ends: tuple[float, float], proof: Json) -> None:
    """The reach falls as κ grows. It is above the wanted one at the lower end, and not at the upper end."""
    wanted = as_written(Interval([real(claim["wanted_reach"])]))
    beyond = float(np.nextafter(wanted.hi[0], np.inf)), np.inf
    within = 0.0, float(wanted.lo[0])
    for kappa, trivial, reach in ((ends[0], 0.0, beyond), (ends[1], np.inf, within)):
        if kappa != trivial:
            require(kappa > 0, "κ is not positive")
            _verify_reach(subject, threshold(decimals([kappa])[0], claim["tolerance"]), reach, proof)


def _verify_gate(subject: Subject, kappa: Fraction | None, number: int, claim: Json, proof: Json) -> None:
    """All that the claim says of the gate with this number."""
    gate = fields(
        claim["gates"][number], "layer kappa verdict signs_agree margin volume reach blur least_kappa"
    )
    require(same(gate["kappa"], None if kappa is None else float(kappa)), "κ is misstated")
    level = None if kappa is None else threshold(kappa, claim["tolerance"])
    findings = [finding for finding in claim["findings"] if finding["gate"] == number]
    for finding, support in zip(findings, proof["findings"], strict=True):
        if finding["kind"] in FAULTS:
            verify_fault(subject, level, finding, support)
        else:
            verify_remark(subject, finding, support)
    kinds = {finding["kind"] for finding in findings}
    _verify_verdict(subject, level, gate, not kinds.isdisjoint(FAULTS), proof)
    _verify_volume(subject, _ends(gate["volume"]), "empty" in kinds, proof["volume"])
    _verify_reach(subject, level, _ends(gate["reach"]), proof["reach"])
    _verify_blur(subject, level, gate, proof["blur"])
    if gate["verdict"] == "proved" and claim["wanted_reach"] is not None:
        require(_ends(gate["least_kappa"])[1] < np.inf, "no κ is proved to give the wanted reach")
    if gate["least_kappa"] is not None:
        _verify_least_kappa(subject, claim, _ends(gate["least_kappa"]), proof["least_kappa"])


def _read_files(evidence: Evidence, domain: Interval) -> dict[str, Json]:
    """Each is a whole model that has values on the box, and all call the inputs by the same names."""
    contents, names = {name: evidence.model(name) for name in evidence.files}, set()
    for network in map(Network, contents.values()):
        network.require_domain(domain)
        network.require_no_conditions()
        names.add(tuple(network.names[0]))
    require(len(names) == 1, "the files name their inputs differently")
    return contents


def verify(evidence: Evidence) -> None:
    """Tie the files to the claim and to each other, and then check each gate."""
    claim = evidence.claim("verdict margin volume reach blur findings box tolerance wanted_reach gates")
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
    work = Work(MAX_WORK)
    for number, (layer, proof) in enumerate(zip(layers, evidence.certificate["proof"]["gates"], strict=True)):
        evidence.progress(f"Checking gate {number + 1} of {len(layers)}", number / len(layers))
        region, gate = (files[name] for name in file_names(number))
        if model is not None:
            tied = same([gate["inputs"], gate["layers"]], [model["inputs"], [model["layers"][layer]]])
            require(tied, "a gate is not the model's")
        if (parts := split_gate(_formula(gate, claim))) is None:
            raise Rejected("a gate is neither a sigmoid nor a step")
        kappa, steps = parts
        subject = _derive(Identities(Terms(work), _formula(region, claim), steps), domain, proof)
        _verify_gate(subject, kappa, number, claim, proof)
