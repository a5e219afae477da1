"""Exported files compute a model to within `bound` (docs/certificates/export.md)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.compress import FILES, verify_compression
from polyverify.checker.claims.distance import CLAIM as DISTANCE
from polyverify.checker.claims.distance import verify_distance
from polyverify.checker.claims.export.analysis import Analysis, exact_flows, proof_box
from polyverify.checker.claims.export.c import CALLED, NAME, print_c
from polyverify.checker.claims.export.onnx import print_onnx
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.pykan import native_content, print_pykan, read_layers
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    box,
    fields,
    integer,
    point_in,
    real,
    reals,
    require,
    same,
)
from polyverify.checker.proof.evidence import Evidence
from polyverify.checker.proof.tree import batch_size, leaves

CLAIM = "verdict target dtype name covers box accepted bound bounds witness bands compression"


@dataclass(frozen=True)
class _Exported:
    """The files as they must be, and an enclosure of what they compute at a point: shape (outputs, 1)."""

    files: dict[str, bytes]
    at: Callable[[Floats], Interval]


def _verify_code(
    evidence: Evidence, claim: Json, original: Network, model: Network, base: Floats
) -> _Exported:
    proof = fields(evidence.certificate["proof"], "compression program pins flows tree")
    bounds, precision = np.array(claim["bounds"]), PRECISIONS[claim["dtype"]]
    accepted = precision.read(claim["accepted"], model.inputs, 2)
    domain = proof_box(original, model, box(claim["box"], model.inputs), accepted)
    ends = zip(accepted.ravel().tolist(), np.ravel(claim["box"]).tolist(), strict=True)
    require(all(precision.adjoins(*pair) for pair in ends), "the accepted inputs are not the box, rounded")
    analysis = Analysis(exact_flows(original, model, domain, precision, proof), accepted, precision, proof)
    allowances = np.array(list(analysis.allowances.values()))[:, None]
    for boxes in leaves(proof["tree"], domain, batch_size(original.nodes + model.nodes)):
        report = analysis.run(boxes)
        require(report.needs <= allowances, "a value may leave its range, or an error its allowance")
        require(report.total(base) <= bounds[:, None], "the bound does not hold on a box of the tree")
    require(same(claim["bands"], [2 * band for band in analysis.bands.values()]), "a band is misstated")

    def at(point: Floats) -> Interval:
        outputs, status = analysis.code(point[None])
        require((precision.nearest(point) == point).all() and not status[0], "the code refuses the witness")
        return Interval(outputs.T)

    if claim["target"] == "onnx":
        return _Exported(print_onnx(analysis.code, claim["name"], claim["bound"]), at)
    source = evidence.model("original.json"), evidence.certificate["sha256"]["original.json"]
    return _Exported(print_c(analysis.code, claim["name"], claim["bounds"], *source), at)


def _verify_checkpoint(evidence: Evidence, claim: Json, model: Network, base: Floats) -> _Exported:
    proof = fields(evidence.certificate["proof"], "compression program distance")
    precision = PRECISIONS[claim["dtype"]]
    layers = read_layers(proof["program"], model.inputs, precision)
    stored = Network(native_content(layers, evidence.model("original.json")))
    distance = fields(fields(proof["distance"], "claim proof")["claim"], DISTANCE)
    require(same([distance["box"], claim["accepted"]], [claim["box"]] * 2), "a box is misstated")
    require(claim["bands"] == [], "a band is misstated")
    verify_distance(distance, fields(proof["distance"]["proof"], "choices tree"), model, stored)
    require((Interval(base) + np.array(distance["bounds"])).hi <= claim["bounds"], "the bound is too small")
    return _Exported(print_pykan(layers, claim["name"], precision), lambda point: stored(point[None]))


def verify(evidence: Evidence) -> None:
    claim = evidence.claim(CLAIM)
    require(claim["verdict"] == "proved", "the verdict does not follow")
    require(claim["target"] in ("c", "onnx", "pykan"), "the target is unknown")
    require(NAME.fullmatch(claim["name"]) is not None, "the name is no identifier")
    require(claim["name"] not in CALLED, "the name belongs to the C library")
    model = original = Network(evidence.model("original.json"))
    bounds, base = reals(claim["bounds"], len(model.outputs)), np.zeros(len(model.outputs))
    require(real(claim["bound"]) == bounds.max(), "the bound is not the largest of the outputs' bounds")
    if (compression := claim["compression"]) is not None:
        verify_compression(evidence, compression, evidence.certificate["proof"]["compression"])
        require(same(compression["box"], claim["box"]), "the box is not the compression's")
        model, base = Network(evidence.model("compressed.json")), np.array(compression["bounds"])

    if claim["target"] == "pykan":
        exported = _verify_checkpoint(evidence, claim, model, base)
    else:
        exported = _verify_code(evidence, claim, original, model, base)
    require(same(claim["covers"], list(exported.files)), "the covered files are misstated")
    models = FILES if compression is not None else FILES[:1]
    self_test = [claim["name"] + end for end in ("_selftest.c", "_vectors.h") if claim["target"] == "c"]
    evidence.only_files(*models, *exported.files, *self_test)
    for name, content in exported.files.items():
        require(evidence.files.get(name) == content, f"{name} is not what the program prints")

    witness = fields(claim["witness"], "x output value")
    point = point_in(witness["x"], box(claim["accepted"], model.inputs))
    output = integer(witness["output"], 0, len(bounds) - 1)
    if real(witness["value"]) > 0:
        seen = abs(exported.at(point) - original(point[None])).lo[output]
        require(witness["value"] <= seen, "the witness is overstated")
