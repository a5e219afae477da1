"""The part of an export's claim that is particular to C and ONNX in floating point."""

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.analysis import Analysis, ExactFlow
from polyverify.checker.claims.export.guard import guarded
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.program import Code, Table
from polyverify.checker.claims.export.shared import ModelFile, Outputs, verify_nested, verify_printed
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, box, fields, require, same
from polyverify.checker.proof.evidence import Evidence


def printed(code: Code, claim: Json, original: Json, digest: str) -> dict[str, bytes]:
    """The files that hold a program. Only the target's own printer is loaded."""
    if claim["target"] == "c" and claim["inputs"] == "rounded" and not code.unrolled:
        from polyverify.checker.claims.export.c_indexed import IndexedC
        from polyverify.checker.claims.export.c_packed import PackedC

        return (PackedC if code.packed else IndexedC)(code, claim["name"]).files(claim, original, digest)
    require(all(isinstance(table, Table) for table in code.tables), "this target has no splines")
    if claim["target"] == "c":
        from polyverify.checker.claims.export.c_unrolled import UnrolledC

        return UnrolledC(code, claim["name"]).files(claim, original, digest)
    from polyverify.checker.claims.export.onnx import print_onnx

    return print_onnx(code, claim, original)


def verify_export(
    evidence: Evidence, claim: Json, original: ModelFile, model: ModelFile, exact: Floats
) -> Outputs:
    """Check the bounds for the proof's program and that the files are its print, and give its values at a point.

    `exact` bounds the distance from the original to `model`. With pins, the proof's own distance takes its
    place.
    """
    proof = fields(
        evidence.certificate["proof"], "compression program pins distance flows tree", "unscaled ranges"
    )
    precision = PRECISIONS[claim["dtype"]]
    accepted = precision.read(claim["accepted"], model.network.inputs, 2)
    ends = zip(accepted.ravel().tolist(), np.ravel(claim["box"]).tolist(), strict=True)
    require(all(precision.adjoins(*pair) for pair in ends), "the accepted inputs are not the box, rounded")
    inputs = Inputs.claimed(claim, widen=model is original and model.network.confinement is None)
    flows = ExactFlow.read([model, original], inputs.box, precision, proof)
    analysis = Analysis(flows, inputs, proof)
    assert analysis.code is not None  # the proof has a program
    if pins := flows[0].pins:
        first = Network(pins.disturbed(original.content, added=False)[0])
        second = Network(pins.disturbed(model.content)[0])
        exact = verify_nested(proof["distance"], pins.extended_box(inputs.box).tolist(), first, second)
    require(bool(pins) or proof["distance"] is None, "a distance is given without pins")
    analysis.verify(claim, proof["tree"], exact)
    require(same(claim["bands"], [2 * band for band in analysis.bands.values()]), "a band is misstated")
    code = guarded(analysis.code, box(claim["box"], None), claim.get("where"))
    digest = evidence.certificate["sha256"]["original.json"]
    verify_printed(evidence, claim, printed(code, claim, original.content, digest))

    def at(point: Floats) -> Interval:
        outputs, status = code(point[None])
        covered = inputs.rounding is not None or (precision.nearest(point) == point).all()
        require(covered and not status[0], "the code refuses the witness")
        return Interval(outputs.T)

    return at
