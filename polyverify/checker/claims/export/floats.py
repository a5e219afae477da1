"""The part of an export's claim that is particular to C and ONNX in floating point."""

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.analysis import Analysis, exact_flows
from polyverify.checker.claims.export.guard import guarded
from polyverify.checker.claims.export.inputs import inputs_of
from polyverify.checker.claims.export.pins import disturbed, disturbed_box
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.program import Code, Table, read_code
from polyverify.checker.claims.export.shared import ModelFile, Outputs, verify_nested, verify_printed
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, box, fields, require, same
from polyverify.checker.proof.evidence import Evidence


def printed(code: Code, claim: Json, original: Json, digest: str) -> dict[str, bytes]:
    """The files that hold a program. Only the target's own printer is loaded."""
    if claim["target"] == "c":
        from polyverify.checker.claims.export.c_frame import framed

        if claim["inputs"] == "rounded":
            from polyverify.checker.claims.export.c import CompactC

            return framed(CompactC(code, claim["name"]), claim, original, digest)
    sums = (step.parameter for step in code.steps if step.operation == "sum")
    require(
        all(isinstance(own, Table) for layer in sums for own in layer.tables), "this target has no splines"
    )
    if claim["target"] == "c":
        from polyverify.checker.claims.export.c_unrolled import UnrolledC

        return framed(UnrolledC(code, claim["name"]), claim, original, digest)
    from polyverify.checker.claims.export.onnx import print_onnx

    return print_onnx(code, claim, original)


def verify_export(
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
        exact = verify_nested(proof["distance"], disturbed_box(sides, pins), first, second)
    require(bool(pins) or proof["distance"] is None, "a distance is given without pins")
    analysis = Analysis(flows, code, inputs, proof)
    analysis.verify(claim, proof["tree"], exact)
    require(same(claim["bands"], [2 * band for band in analysis.bands.values()]), "a band is misstated")
    code = guarded(code, box(claim["box"], None), claim.get("where"))
    digest = evidence.certificate["sha256"]["original.json"]
    verify_printed(evidence, claim, printed(code, claim, original.content, digest))

    def at(point: Floats) -> Interval:
        outputs, status = code(point[None])
        covered = inputs.rounding is not None or (precision.nearest(point) == point).all()
        require(covered and not status[0], "the code refuses the witness")
        return Interval(outputs.T)

    return at
