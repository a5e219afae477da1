"""An export's certificate of format version 1.

Its claim was about inputs that the code's type holds exactly, and it promised no eps. It keeps that meaning.
"""

from collections.abc import Mapping

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.export.inputs import inputs_of
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.network.strict_json import Rejected, fields, parse, require, same
from polyverify.exporters.checkpoints import checkpoint_origin
from polyverify.exporters.job import Job
from polyverify.exporters.programs import prove_plan
from polyverify.exporters.pykan_files import print_pykan
from polyverify.exporters.rounding import Plan
from polyverify.migration.inequalities import upgrade_distance
from polyverify.migration.pykan_program import native_content, read_layers
from polyverify.model import Model
from polyverify.progress import NEVER, silent


def upgrade(certificate: Json, files: Mapping[str, bytes]) -> Json:
    require(not {"inputs", "eps"} & certificate.keys(), "a key has no meaning in format version 1")
    certificate = certificate | {"inputs": "exact", "eps": None}
    if certificate["target"] == "pykan":
        return certificate | {"proof": _checkpoint_proof(certificate, files)}
    proof = fields(certificate["proof"], "compression program pins flows tree") | {"distance": None}
    return certificate | {"proof": proof | _pinned_proof(certificate, files) if proof["pins"] else proof}


def _checkpoint_proof(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """The model that the listed tensors define, once they are seen to be those of the files."""
    proof = fields(certificate["proof"], "compression program distance")
    original, precision = parse(files["original.json"]), PRECISIONS[certificate["dtype"]]
    layers = read_layers(proof["program"], original["inputs"], precision)
    printed = print_pykan(layers, certificate["name"], precision, None, ckpt_path="./model")
    require(same(certificate["covers"], list(printed)), "the covered files are misstated")
    for name, content in printed.items():
        require(files.get(name) == content, f"{name} is not what the program prints")
    origin = {"format": "pykan 0.2", "files": dict(checkpoint_origin(printed).files), "assumptions": []}
    checkpoint = native_content(layers, original) | {"origin": origin}
    nested, model = proof["distance"], parse(files["compressed.json"]) if proof["compression"] else original
    claim, own = upgrade_distance(nested["claim"], nested["proof"], [model, checkpoint])
    distance = {"claim": claim, "proof": own}
    return {
        "compression": proof["compression"],
        "distance": distance,
        "checkpoint": checkpoint,
        "rounding": None,
    }


def _pinned_proof(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """Pins were part of the tree's own bound. Prove the same program again, with a distance claim for them."""
    proof, box, bounds = certificate["proof"], np.array(certificate["box"]), np.array(certificate["bounds"])
    original, model = (Model.from_json(parse(files[name])) for name in ("original.json", "compressed.json"))
    compression, dtype, name = (certificate[key] for key in ("compression", "dtype", "name"))
    job = Job(original, model, box, compression, bounds, dtype, name, NEVER, silent)
    plan = Plan(
        [model, original][: len(proof["flows"])],
        inputs_of(certificate, widen=False),
        lambda *_: proof["program"],
        [node for node, _ in proof["pins"]],
        [flow["domains"] for flow in proof["flows"]],
    )
    with np.errstate(all="ignore"):
        proved = prove_plan(job, plan)
    if proved is None:
        raise Rejected("a value may leave its range, or an error its allowance")
    return proved.proof
