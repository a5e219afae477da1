"""Exported files compute a model to within `bound` (docs/certificates/export.md)."""

import re
from importlib import import_module

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.compress import FILES, verify_compression
from polyverify.checker.claims.export.shared import ModelFile, Outputs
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
from polyverify.checker.proof.stated_domain import StatedDomain

CLAIM = "verdict target dtype name covers inputs box accepted eps bound bounds witness bands compression"
INTEGER_CLAIM = "input_scale input_offset output_scale output_offset"
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,30}")
# Compiled code may call these, and would then call itself.
CALLED = ("bcopy", "bzero", "memcpy", "memmove", "memset", "sqrt", "sqrtf")
# For each target, the module whose `verify_export` checks the rest. No other is loaded.
_PARTS = {"c": "floats", "onnx": "floats", "pykan": "checkpoint"}


def _verify_witness(claim: Json, original: Network, exported: Outputs) -> None:
    """Require that the export is at least as far from the original at the witness as the claim says."""
    witness = fields(claim["witness"], "x output value")
    domain = box(claim["box"], original.inputs)
    if claim["dtype"] != "int16":
        domain = domain.hull(box(claim["accepted"], original.inputs))
    point = point_in(witness["x"], domain)
    output = integer(witness["output"], 0, len(original.outputs) - 1)
    if real(witness["value"]) > 0:
        given = Interval(point[None])
        # A real input is printed as a decimal, and the original may differ between that and its double.
        meant = as_written(given) if claim["inputs"] == "rounded" else given
        seen = abs(exported(point) - original(meant)).lo[output]
        require(witness["value"] <= seen, "the witness is overstated")


def verify(evidence: Evidence) -> None:
    """Check what all exports share, and have the target's own module check the bounds and the files."""
    integers = evidence.certificate["dtype"] == "int16"
    claim = evidence.claim(f"{CLAIM} {INTEGER_CLAIM}" if integers else CLAIM, "where")
    require(claim["target"] in _PARTS, "the target is unknown")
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
        model = ModelFile(evidence.model("compressed.json"))
        exact = np.array(compression["bounds"])
    require(same(claim.get("where", []), model.network.where), "the conditions are not the model's")
    if model.network.where:
        require(claim["target"] != "pykan", "a checkpoint cannot test a condition")
        stated = StatedDomain(claim, Network(model.content))  # they are well formed, and read only inputs
        if real(claim["witness"]["value"]) > 0:
            _, inside = stated.values_at(reals([claim["witness"]["x"]], 1, len(claim["box"])))
            require(inside, "the witness does not meet the conditions")
        # Rounding is bounded on the whole box. The code refuses the inputs at which `exact` may not hold.
        model, original = model.unconditioned, original.unconditioned
    part = import_module(f"{__package__}.{'integer.claim' if integers else _PARTS[claim['target']]}")
    _verify_witness(claim, original.network, part.verify_export(evidence, claim, original, model, exact))

    models = FILES[:1] if compression is None else FILES
    self_test = ("_selftest.c", "_vectors.h") if claim["target"] == "c" else ()
    evidence.only_files(*models, *claim["covers"], *(claim["name"] + ending for ending in self_test))
