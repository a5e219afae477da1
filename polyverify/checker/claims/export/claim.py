"""Exported files compute a model to within `bound` (docs/certificates/export.md)."""

import re
from collections.abc import Callable

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.compress import FILES, verify_compression
from polyverify.checker.claims.distance import CLAIM as DISTANCE
from polyverify.checker.claims.distance import verify_distance
from polyverify.checker.claims.export.analysis import Analysis, ModelFile, exact_flows
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.pins import disturbed, disturbed_box
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.program import Code, read_code
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    as_written,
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

CLAIM = "verdict target dtype name covers inputs box accepted eps bound bounds witness bands compression"
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,30}")
# Compiled code may call these, and would then call itself.
CALLED = ("bcopy", "bzero", "memcpy", "memmove", "memset", "sqrt", "sqrtf")
CHECKPOINT_ENDINGS = ("_config.yml", "_state", "_cache_data")

Outputs = Callable[[Floats], Interval]  # what the export gives at one point, of shape (outputs, 1)


def inputs_of(claim: Json, widen: bool) -> Inputs:
    """The inputs that a claim is about. A checkpoint has no status, and so takes the whole box, rounded."""
    precision, sides = PRECISIONS[claim["dtype"]], box(claim["box"], None)
    accepted = precision.nearest(claim["box"]) if claim["target"] == "pykan" else np.array(claim["accepted"])
    return Inputs.of(sides, accepted, precision if claim["inputs"] == "rounded" else None, widen)


def printed(code: Code, claim: Json, original: Json, digest: str) -> dict[str, bytes]:
    """The files that hold a program. Only the target's own printer is loaded."""
    if claim["target"] == "onnx":
        from polyverify.checker.claims.export.onnx import print_onnx

        return print_onnx(code, claim, original)
    from polyverify.checker.claims.export.c import print_c

    return print_c(code, claim, original, digest)


def _verify_nested(nested: Json, sides: list[list[float]], first: Network, second: Network) -> Floats:
    """The bounds of a distance claim within the proof."""
    claim = fields(fields(nested, "claim proof")["claim"], DISTANCE)
    require(same(claim["box"], sides), "a box is misstated")
    verify_distance(claim, nested["proof"], first, second)
    return np.array(claim["bounds"])


def _verify_total(claim: Json, exact: Floats, added: Floats) -> None:
    """The bound holds as it is printed, too."""
    bounds = as_written(Interval(np.array(claim["bounds"]))).lo
    require((Interval(exact[:, None]) + added).hi <= bounds[:, None], "the bound does not hold")


def _verify_rounding(claim: Json, analysis: Analysis, tree: Json, domain: Interval, exact: Floats) -> None:
    """`exact` bounds the distance before any rounding."""
    allowances = np.array(list(analysis.allowances.values()))[:, None]
    for boxes in leaves(tree, domain, batch_size(sum(len(flow.numbers) for flow in analysis.flows))):
        rounding = analysis.run(boxes)
        require(rounding.needs <= allowances, "a value may leave its range, or an error its allowance")
        _verify_total(claim, exact, rounding.added)


def _verify_code(
    evidence: Evidence, claim: Json, original: ModelFile, model: ModelFile, exact: Floats
) -> Outputs:
    proof = fields(evidence.certificate["proof"], "compression program pins distance flows tree")
    precision = PRECISIONS[claim["dtype"]]
    accepted = precision.read(claim["accepted"], model.network.inputs, 2)
    ends = zip(accepted.ravel().tolist(), np.ravel(claim["box"]).tolist(), strict=True)
    require(all(precision.adjoins(*pair) for pair in ends), "the accepted inputs are not the box, rounded")
    inputs = inputs_of(claim, widen=model is original and model.network.confinement is None)
    flows = exact_flows([model, original], inputs.box, precision, proof)
    code = read_code(proof["program"], flows[0].flow, accepted, precision)
    if pins := flows[0].pins:
        first = Network(disturbed(original.content, list(pins), added=False)[0])
        second = Network(disturbed(model.content, list(pins))[0])
        sides = np.column_stack([inputs.box.lo, inputs.box.hi]).tolist()
        exact = _verify_nested(proof["distance"], disturbed_box(sides, pins), first, second)
    require(bool(pins) or proof["distance"] is None, "a distance is given without pins")
    analysis = Analysis(flows, code, inputs, proof)
    _verify_rounding(claim, analysis, proof["tree"], inputs.box, exact)
    require(same(claim["bands"], [2 * band for band in analysis.bands.values()]), "a band is misstated")

    files = printed(code, claim, original.content, evidence.certificate["sha256"]["original.json"])
    require(same(claim["covers"], list(files)), "the covered files are misstated")
    for name, content in files.items():
        require(evidence.files.get(name) == content, f"{name} is not what the program prints")

    def at(point: Floats) -> Interval:
        outputs, status = code(point[None])
        covered = inputs.rounding is not None or (precision.nearest(point) == point).all()
        require(covered and not status[0], "the code refuses the witness")
        return Interval(outputs.T)

    return at


def _verify_checkpoint(evidence: Evidence, claim: Json, model: ModelFile, exact: Floats) -> Outputs:
    """The claim is about the checkpoint as it was read back, as it is about the original as that was read."""
    proof = fields(evidence.certificate["proof"], "compression checkpoint distance rounding")
    precision, stored = PRECISIONS[claim["dtype"]], ModelFile(proof["checkpoint"])
    names = [claim["name"] + ending for ending in CHECKPOINT_ENDINGS]
    require(same(claim["covers"], names), "the covered files are misstated")
    digests = {name: evidence.certificate["sha256"][name] for name in names}
    require(same(stored.content["origin"]["files"], digests), "the checkpoint is not the one that was read")
    require(same(claim["accepted"], claim["box"]), "a box is misstated")
    require(claim["bands"] == [], "a band is misstated")
    exact = (
        Interval(exact) + _verify_nested(proof["distance"], claim["box"], model.network, stored.network)
    ).hi
    if claim["inputs"] == "exact":
        require(proof["rounding"] is None, "exact inputs need no proof of their rounding")
        _verify_total(claim, exact, np.zeros(1))
        return lambda point: stored.network(point[None])
    rounding: Json = fields(proof["rounding"], "flows tree") | {"pins": []}
    inputs = inputs_of(claim, widen=True)
    analysis = Analysis(exact_flows([stored], inputs.box, precision, rounding), None, inputs, rounding)
    _verify_rounding(claim, analysis, rounding["tree"], inputs.box, exact)
    return lambda point: stored.network(precision.nearest(point)[None])


def _verify_witness(claim: Json, original: Network, exported: Outputs) -> None:
    witness = fields(claim["witness"], "x output value")
    domain = box(claim["box"], original.inputs).hull(box(claim["accepted"], original.inputs))
    point = point_in(witness["x"], domain)
    output = integer(witness["output"], 0, len(original.outputs) - 1)
    if real(witness["value"]) > 0:
        seen = abs(exported(point) - original(point[None])).lo[output]
        require(witness["value"] <= seen, "the witness is overstated")


def verify(evidence: Evidence) -> None:
    claim = evidence.claim(CLAIM)
    require(claim["target"] in ("c", "onnx", "pykan"), "the target is unknown")
    require(claim["inputs"] in ("rounded", "exact"), "the kind of inputs is unknown")
    require(NAME.fullmatch(claim["name"]) is not None, "the name is no identifier")
    require(claim["name"] not in CALLED, "the name belongs to the C library")
    model = original = ModelFile(evidence.model("original.json"))
    original.network.require_domain(box(claim["box"], original.network.inputs))
    bounds = reals(claim["bounds"], len(original.network.outputs))
    require(real(claim["bound"]) == bounds.max(), "the bound is not the largest of the outputs' bounds")
    within_eps = claim["eps"] is None or (bounds <= reals(claim["eps"], len(bounds))).all()
    require(claim["verdict"] == "proved" and within_eps, "the verdict does not follow")

    exact = np.zeros(len(bounds))
    if (compression := claim["compression"]) is not None:
        verify_compression(evidence, compression, evidence.certificate["proof"]["compression"])
        require(same(compression["box"], claim["box"]), "the box is not the compression's")
        model, exact = ModelFile(evidence.model("compressed.json")), np.array(compression["bounds"])
    if claim["target"] == "pykan":
        exported = _verify_checkpoint(evidence, claim, model, exact)
    else:
        exported = _verify_code(evidence, claim, original, model, exact)
    _verify_witness(claim, original.network, exported)

    models = FILES[:1] if compression is None else FILES
    self_test = ("_selftest.c", "_vectors.h") if claim["target"] == "c" else ()
    evidence.only_files(*models, *claim["covers"], *(claim["name"] + ending for ending in self_test))
