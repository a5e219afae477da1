"""Gates open where their regions say, or do not (docs/certificates/audit.md)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.claims.audit.algebra import MAX_BITS, MAX_DEGREE
from polyverify.checker.claims.audit.blur_distance import Band
from polyverify.checker.claims.audit.faults import FAULTS, verify_fault
from polyverify.checker.claims.audit.gate import Gate, is_gate, read_fraction, split_gate
from polyverify.checker.claims.audit.identities import Identities
from polyverify.checker.claims.audit.limits import MAX_WORK, Work
from polyverify.checker.claims.audit.region import RegionSurvey, volume
from polyverify.checker.claims.audit.terms import Terms
from polyverify.checker.claims.audit.warnings import verify_warning
from polyverify.checker.claims.audit.zeros import MAX_DIRECTIONS, SignSurvey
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

_MAX_NODES = 1_000_000
_VERDICTS = ("refuted", "undecided", "proved")  # the worst first


def file_names(number: int) -> tuple[str, str]:
    """The files that hold the region and the gate with this number, which counts from 0."""
    suffix = f"-{number + 1}" if number else ""
    return f"region{suffix}.json", f"gate{suffix}.json"


def gate_layers(model: Json) -> list[int]:
    """The layers of a native model that are gates on its inputs."""
    found = []
    for number, layer in enumerate(model["layers"]):
        steps = read_steps(layer["steps"], _MAX_NODES) if layer["kind"] == "formula" else ()
        sources = [step.parameter for step in steps if step.operation == "input"]
        if sources and max(sources) < model["inputs"] and is_gate(steps):
            found.append(number)
    return found


def summary(gates: Sequence[Mapping[str, Any]]) -> Json:
    """The part of the claim that holds for all the gates together: the worst verdict, and hulls of the figures."""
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
    """The ends of an enclosure in the claim, with infinity for a missing upper one."""
    lo, hi = values
    return real(lo), np.inf if hi is None else real(hi)


def _formula(content: Json, claim: Json) -> tuple[Step, ...]:
    """The steps of a region's or a gate's file, which must be on the claim's box."""
    (layer,) = content["layers"]
    inputs = len(claim["box"])
    shape = [content["inputs"], content["outputs"]]
    require(same(shape, [inputs, [inputs]]), "a formula has the wrong shape")
    require(same(content["box"], claim["box"]), "a formula's box is not the claim's")
    require(layer["kind"] == "formula", "a region or gate is no formula")
    return read_steps(layer["steps"], inputs)


def _added_step(terms: Terms, places: list[int], content: Any) -> int:
    """The place of a step that the certificate adds to the formulas' own."""
    match content:
        case ["const", str(value)] if len(value) <= MAX_BITS:
            return terms.add("const", parameter=read_fraction(value))
        case ["pow", base, exponent]:
            return terms.add("pow", *_places(places, [base]), parameter=integer(exponent, -1, MAX_DEGREE))
        case ["neg", _] | ["add" | "sub" | "mul", _, _]:
            return terms.add(content[0], *_places(places, content[1:]))
    raise Rejected("a step of the proof is malformed")


def _places(places: list[int], numbers: Any) -> list[int]:
    """The places in `Terms` of some steps, from the numbers that the certificate gives them."""
    return [places[integer(number, 0, len(places) - 1)] for number in numbers]


def _derive(identities: Identities, domain: Interval, proof: Json) -> Gate:
    """The gate with the proof's identities and exclusions, which are checked here and used by all later checks."""
    places = list(identities.places)
    for content in listed(proof["steps"]):
        places.append(_added_step(identities.terms, places, content))
    for rule, *numbers in listed(proof["identities"]):
        identities.add(rule, *_places(places, numbers))
    gate = Gate(identities, domain)
    for weighted, witness in listed(proof["exclusions"]):
        gate.exclude(_places(places, weighted), _places(places, witness))
    return gate


def _verify_signs(gate: Gate, margin: float, proof: Json) -> None:
    """Each leaf is settled, or else has |R| and |G| within the margin."""
    hints = {leaf: reals(vectors, None, len(gate.axes)) for leaf, vectors in proof["directions"]}
    require([len(vectors) <= MAX_DIRECTIONS for vectors in hints.values()], "a leaf has too many directions")

    def directions(numbers: Ints, chosen: Ints, *_: object) -> Floats:
        """The hints of the chosen leaves, padded with zero vectors to one length."""
        given = [hints.get(leaf, np.zeros((0, len(gate.axes)))) for leaf in numbers[chosen].tolist()]
        padded = np.zeros((len(given), max(map(len, given)), len(gate.axes)))
        for row, vectors in zip(padded, given, strict=True):
            row[: len(vectors)] = vectors
        return padded.T

    for numbers, cells in gate.leaves(proof["signs"]):
        unsettled = cells[:, ~SignSurvey(gate, cells).settled(partial(directions, numbers))]
        if unsettled.lo.size:
            require(gate.margins(unsettled) <= margin, "a wrong sign or a stray zero is not ruled out")


def _verify_verdict(gate: Gate, band: Band | None, entry: Json, faulty: bool, proof: Json) -> None:
    """The verdict follows from the findings and the signs, and a proved gate opens somewhere."""
    verdict, agree, margin = entry["verdict"], entry["signs_agree"], entry["margin"]
    require(faulty == (verdict == "refuted"), "the verdict does not match the findings")
    require(type(agree) is bool and (agree or verdict != "proved"), "the verdict does not match the signs")
    if verdict == "proved":
        require(gate.signs_at(gate.read_point(proof["inside"]))[0] > 0, "the region may be empty")
        if band is not None:
            height = gate.height(gate.read_point(proof["open"]), 1)
            require(height >= band.level.hi, "the gate may never open")
    if margin is not None:
        require(verdict == "undecided" and not agree, "only an audit whose signs are undecided has a margin")
        require(real(margin) >= 0, "the margin is negative")
    if agree or margin is not None:
        _verify_signs(gate, -1.0 if agree else margin, proof)


def _verify_volume(gate: Gate, ends: tuple[float, float], empty: bool, tree: Json) -> None:
    """The region's volume lies between the ends. One that is proved `empty` has none."""
    parts = ((cells, *RegionSurvey(gate, cells).shares()) for _, cells in gate.leaves(tree))
    lower, upper = volume(gate, parts)
    require(ends[0] <= lower and (0 if empty else upper) <= ends[1], "the volume is not proved")


def _verify_reach(band: Band | None, ends: tuple[float, float], proof: Json) -> None:
    """The reach lies between the ends. An end of 0 below, or of infinity above, needs no proof."""
    if band is None:
        require(ends == (0, 0), "a hard gate has no reach")
        return
    if ends[0] > 0:
        band.verify_lower(ends[0], proof["lower"])
    if ends[1] < np.inf:
        band.verify_upper(ends[1], proof["upper"])


def _verify_blur(gate: Gate, band: Band | None, entry: Json, proof: Json | None) -> None:
    """A distance of at most `bound`, in `units`, is at most bound * units[i] along axis i."""
    blur = np.array([np.inf if side is None else real(side) for side in listed(entry["blur"])])
    require(len(blur) == len(gate.full_box.lo) and (blur >= 0).all(), "the blur is malformed")
    proved = np.full(len(gate.axes), _ends(entry["reach"])[1])
    if proof is not None and band is not None:
        units, bound = reals(proof["units"], len(gate.axes)), real(proof["bound"])
        require(units > 0, "a unit of the blur is not positive")
        replace(band, units=units[:, None]).verify_upper(bound, proof["upper"])
        proved = (Interval(units) * bound).hi
    require(proved <= blur[gate.axes], "the blur along a variable is not proved")


def _verify_least_kappa(gate: Gate, claim: Json, ends: tuple[float, float], proof: Json) -> None:
    """The reach falls as κ grows. It is above the wanted one at the lower end, and not at the upper end."""
    wanted = as_written(Interval([real(claim["wanted_reach"])]))
    beyond = float(np.nextafter(wanted.hi[0], np.inf)), np.inf
    within = 0.0, float(wanted.lo[0])
    for kappa, trivial, reach in ((ends[0], 0.0, beyond), (ends[1], np.inf, within)):
        if kappa != trivial:
            require(kappa > 0, "κ is not positive")
            _verify_reach(Band(gate, Fraction(repr(kappa)), claim["tolerance"]), reach, proof)


def _verify_gate(gate: Gate, kappa: Fraction | None, number: int, claim: Json, proof: Json) -> None:
    """All that the claim says of the gate with this number."""
    entry = claim["gates"][number]
    fields(entry, "layer kappa verdict signs_agree margin volume reach blur least_kappa")
    require(same(entry["kappa"], None if kappa is None else float(kappa)), "κ is misstated")
    band = None if kappa is None else Band(gate, kappa, claim["tolerance"])
    findings = [finding for finding in claim["findings"] if finding["gate"] == number]
    for finding, support in zip(findings, proof["findings"], strict=True):
        if finding["kind"] in FAULTS:
            verify_fault(gate, band, finding, support)
        else:
            verify_warning(gate, finding, support)
    kinds = {finding["kind"] for finding in findings}
    _verify_verdict(gate, band, entry, not kinds.isdisjoint(FAULTS), proof)
    _verify_volume(gate, _ends(entry["volume"]), "empty" in kinds, proof["volume"])
    _verify_reach(band, _ends(entry["reach"]), proof["reach"])
    _verify_blur(gate, band, entry, proof["blur"])
    if entry["verdict"] == "proved" and claim["wanted_reach"] is not None:
        require(_ends(entry["least_kappa"])[1] < np.inf, "no κ is proved to give the wanted reach")
    if entry["least_kappa"] is not None:
        _verify_least_kappa(gate, claim, _ends(entry["least_kappa"]), proof["least_kappa"])


def _read_files(evidence: Evidence, domain: Interval) -> dict[str, Json]:
    """The bundle's files. Each must be a model that has values on the box, with the same names for the inputs."""
    contents = {name: evidence.model(name) for name in evidence.files}
    names = set()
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
    wanted = claim["wanted_reach"]
    require(wanted is None or real(wanted) > 0, "the wanted reach is not positive")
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
        kappa, steps = split_gate(_formula(gate, claim))
        identities = Identities(_formula(region, claim), steps, work)
        _verify_gate(_derive(identities, domain, proof), kappa, number, claim, proof)
