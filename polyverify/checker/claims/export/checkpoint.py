"""The part of an export's claim that is particular to a pykan checkpoint."""

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.analysis import Analysis, ExactFlow
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.shared import ModelFile, Outputs, verify_nested, verify_total
from polyverify.checker.network.strict_json import Json, fields, require, same
from polyverify.checker.proof.evidence import Evidence

_ENDINGS = ("_config.yml", "_state", "_cache_data")


def verify_export(
    evidence: Evidence, claim: Json, original: ModelFile, model: ModelFile, exact: Floats
) -> Outputs:
    """Check the bounds for the checkpoint as it was read back, and give its values at a point.

    That reading is trusted, as the original's is. `exact` bounds the distance from the original to `model`.
    """
    proof = fields(evidence.certificate["proof"], "compression checkpoint distance rounding")
    precision = PRECISIONS[claim["dtype"]]
    stored = ModelFile(proof["checkpoint"])
    names = [claim["name"] + ending for ending in _ENDINGS]
    require(same(claim["covers"], names), "the covered files are misstated")
    digests = {name: evidence.certificate["sha256"][name] for name in names}
    require(same(stored.content["origin"]["files"], digests), "the checkpoint is not the one that was read")
    require(same(claim["accepted"], claim["box"]), "a box is misstated")
    require(claim["bands"] == [], "a band is misstated")
    conversion = verify_nested(proof["distance"], claim["box"], model.network, stored.network)
    exact = (Interval(exact) + conversion).hi
    if claim["inputs"] == "exact":
        require(proof["rounding"] is None, "exact inputs need no proof of their rounding")
        verify_total(claim, exact, np.zeros(1))
        return lambda point: stored.network(point[None])
    rounding: Json = fields(proof["rounding"], "flows tree") | {"pins": []}
    inputs = Inputs.claimed(claim, widen=True)
    analysis = Analysis(ExactFlow.read([stored], inputs.box, precision, rounding), inputs, rounding)
    analysis.verify(claim, rounding["tree"], exact)
    return lambda point: stored.network(precision.nearest(point)[None])
