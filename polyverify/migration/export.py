"""An export's certificate of format version 1.

Its claim was about inputs that the code's type holds exactly, and it promised no eps. It keeps that meaning.
"""

from collections.abc import Mapping

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.network.strict_json import Rejected, fields, parse, require
from polyverify.exporters.checkpoints import conversion, read_back
from polyverify.exporters.job import Job
from polyverify.exporters.pinning import nested
from polyverify.exporters.programs import prove_plan
from polyverify.exporters.rounding import Plan
from polyverify.model import Model
from polyverify.progress import NEVER
from polyverify.search.branch_and_bound import Limits

_MOST_BOXES = 1 << 16  # eight times what format 1 could spend on a checkpoint


def upgrade(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The same claim, with a proof in the present format."""
    require(not {"inputs", "eps"} & certificate.keys(), "a key has no meaning in format version 1")
    certificate = certificate | {"inputs": "exact", "eps": None}
    if certificate["target"] == "pykan":
        return certificate | {"proof": _checkpoint_proof(certificate, files)}
    proof = fields(certificate["proof"], "compression program pins flows tree") | {"distance": None}
    return certificate | {"proof": proof | _pinned_proof(certificate, files) if proof["pins"] else proof}


def _job(certificate: Json, files: Mapping[str, bytes]) -> Job:
    """The job of proving the stated bounds again."""
    original = Model.from_json(parse(files["original.json"]))
    model = Model.from_json(parse(files["compressed.json"])) if certificate["compression"] else original
    box, bounds = np.array(certificate["box"]), np.array(certificate["bounds"])
    target, dtype, name = (certificate[key] for key in ("target", "dtype", "name"))
    return Job(original, model, box, certificate["compression"], bounds, target, dtype, name, NEVER)


def _checkpoint_proof(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The old proof was about a list of tensors. Prove the same bounds for the files as they are read back."""
    job = _job(certificate, files)
    stored = read_back({name: files[name] for name in certificate["covers"]}, job.name)
    distance = conversion(job, stored).prove(np.maximum(job.room, 1e-300), None, Limits(_MOST_BOXES))
    return {
        "compression": fields(certificate["proof"], "compression program distance")["compression"],
        "distance": nested(distance),
        "checkpoint": stored.content,
        "rounding": None,
    }


def _pinned_proof(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """Pins were part of the tree's own bound. Prove the same program again, with a distance claim for them."""
    job, proof = _job(certificate, files), certificate["proof"]
    plan = Plan(
        [job.model, job.original][: len(proof["flows"])],
        Inputs.claimed(certificate, widen=False),
        lambda *_: proof["program"],
        [node for node, _ in proof["pins"]],
        [flow["domains"] for flow in proof["flows"]],
    )
    proved = prove_plan(job, plan)
    if proved is None:
        raise Rejected("a value may leave its range, or an error its allowance")
    return proved.proof
