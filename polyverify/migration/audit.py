"""An audit's certificate of format version 1.

That format left to the checker what a certificate now lists: the identities between signs, the directions in
which constraints that meet part ways, and the plane in which they cross. The searches supply these again.
Its verdict was about the signs alone, so it is now restated with the gate's saturation.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.audit.algebra import fraction
from polyverify.checker.claims.audit.blur_distance import Band
from polyverify.checker.claims.audit.claim import file_names, summary
from polyverify.checker.claims.audit.faults import FAULTS
from polyverify.checker.claims.audit.gate import Gate, read_fraction
from polyverify.checker.claims.audit.limits import MAX_WORK, Work
from polyverify.checker.network.strict_json import box, parse, require, same
from polyverify.checker.proof.tree import joined
from polyverify.gates.directions import corner_plane, listed_directions
from polyverify.gates.probes import Probe
from polyverify.gates.recognition import Recogniser
from polyverify.gates.relations import Relations
from polyverify.gates.saturation import find_peak
from polyverify.progress import NEVER, Timer

_OLD_FAULTS = ("wrong-sign", "stray-zero", "empty")


def _exclusions(recogniser: Recogniser, old: list[Any]) -> Relations:
    """Format 1 gave weights for monic polynomials, numbered in the order in which the recogniser meets them."""
    gate = recogniser.gate
    relations = Relations(gate)
    for pairs in old:
        weights = {}
        for number, weight in pairs:
            (atom,) = gate.circuits.atoms([gate.identities.circuit(recogniser.atoms[number])])
            weights[atom] = read_fraction(weight) / fraction(gate.algebra.known(atom).leading_coefficient())
        relations.exclude(weights)
    return relations


def _in_tree_order(gate: Gate, upper: Json) -> Json:
    """Format 1 listed the leaves' choices by their cells' lower corners, the last axis first."""
    numbers, parts = zip(*gate.leaves(upper["tree"]), strict=True)
    cells = joined(list(parts))
    choices = np.zeros(cells.lo.shape[1], dtype=np.int64)
    by_corner = np.lexsort(np.vstack([cells.hi, cells.lo]))
    choices[np.concatenate(numbers)[by_corner]] = upper["choices"]
    return upper | {"choices": choices.tolist()}


def _open_point(band: Band, inside: list[float]) -> list[float] | None:
    """A point at which a soft gate is fully open, if one is found."""
    probe = Probe(band.gate, names=())
    timer = Timer(NEVER, lambda: band.gate.work.spent >= MAX_WORK / 2)
    peak = find_peak(probe, 1, band.level, np.array(inside)[band.gate.axes], timer)
    return probe.full(peak.point) if peak.lower >= band.level.hi else None


def _upgrade_gate(
    certificate: Json, number: int, files: Mapping[str, bytes], work: Work
) -> tuple[Json, Json]:
    """The claim and the proof of one gate."""
    entry, proof = certificate["gates"][number], certificate["proof"]["gates"][number]
    findings = [finding for finding in certificate["findings"] if finding["gate"] == number]
    kinds = {finding["kind"] for finding in findings}
    require(kinds.isdisjoint(_OLD_FAULTS) != (entry["verdict"] == "refuted"), "the verdict is misstated")
    region, whole = (parse(files[name])["layers"][0]["steps"] for name in file_names(number))
    recogniser = Recogniser(region, whole, box(certificate["box"], None), work)
    gate = recogniser.gate

    proof = proof | recogniser.proof(_exclusions(recogniser, proof["exclusions"]).listed) | {"blur": None}
    proof["findings"] = [
        {"radius": old, "plane": corner_plane(gate, gate.read_point(finding["point"]), old).tolist()}
        if finding["kind"] == "corner"
        else old
        for finding, old in zip(findings, proof["findings"], strict=True)
    ]
    agree = entry["verdict"] == "proved"
    if agree or entry["margin"] is not None:
        batches = gate.leaves(proof["signs"])
        proof["directions"] = [leaf for batch in batches for leaf in listed_directions(gate, *batch)]
    for key in ("reach", "least_kappa"):
        if "upper" in proof.get(key, {}):
            proof[key] = proof[key] | {"upper": _in_tree_order(gate, proof[key]["upper"])}

    verdict = entry["verdict"] if kinds.isdisjoint(FAULTS) else "refuted"
    if verdict == "proved" and recogniser.kappa is not None:
        proof["open"] = _open_point(Band(gate, recogniser.kappa, certificate["tolerance"]), proof["inside"])
        verdict = "undecided" if proof["open"] is None else verdict
    if verdict == "proved" and certificate["wanted_reach"] is not None:
        verdict = "undecided" if (entry["least_kappa"] or [0.0, None])[1] is None else verdict
    blur = [entry["reach"][1] if axis in gate.axes else 0.0 for axis in range(len(certificate["box"]))]
    margin = entry["margin"] if verdict == "undecided" else None
    return entry | {"verdict": verdict, "signs_agree": agree, "margin": margin, "blur": blur}, proof


def _require_old_summary(certificate: Json) -> None:
    """The summary is about to be rewritten, which must not repair one that was misstated."""
    gates = certificate["gates"]
    stated = summary([gate | {"blur": [], "signs_agree": gate["verdict"] != "undecided"} for gate in gates])
    del stated["blur"]
    require(all(same(certificate[key], value) for key, value in stated.items()), "the summary is misstated")


def upgrade(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The same findings and enclosures, with the proof and the verdict of the present format."""
    _require_old_summary(certificate)
    work = Work(MAX_WORK)
    upgraded = [_upgrade_gate(certificate, i, files, work) for i in range(len(certificate["gates"]))]
    gates, proofs = map(list, zip(*upgraded, strict=True))
    findings = [
        finding | {"side": 1} if finding["kind"] == "unsaturated" else finding
        for finding in certificate["findings"]
    ]
    return certificate | summary(gates) | {"gates": gates, "findings": findings, "proof": {"gates": proofs}}
