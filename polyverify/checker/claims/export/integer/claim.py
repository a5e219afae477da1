"""The part of an export's claim that is particular to int16 (docs/certificates/integers.md)."""

from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.integer.c import print_integer_c
from polyverify.checker.claims.export.integer.errors import deviation
from polyverify.checker.claims.export.integer.guard import IntegerGuard, integer_guard
from polyverify.checker.claims.export.integer.program import IntegerProgram
from polyverify.checker.claims.export.shared import ModelFile, Outputs, verify_printed, verify_total
from polyverify.checker.network.strict_json import Json, box, fields, integer, require, same
from polyverify.checker.proof.evidence import Evidence


def interface(program: IntegerProgram) -> Json:
    """The keys of the claim that say what the integers mean."""
    keys: Json = {"accepted": program.accepted}
    for side, nodes in (("input", range(program.inputs)), ("output", program.outputs)):
        scales, offsets = zip(*map(program.interface, nodes), strict=True)
        keys |= {f"{side}_scale": list(scales), f"{side}_offset": list(offsets)}
    return keys


def outputs_at(program: IntegerProgram, point: Floats, guard: IntegerGuard | None = None) -> Interval:
    """What the outputs stand for when a point of the box is rounded to the nearest integers: (outputs, 1)."""
    stated = interface(program)
    sides = zip(point.tolist(), stated["input_offset"], stated["input_scale"], strict=True)
    nearest = [round((Fraction(x) - Fraction(offset)) / Fraction(scale)) for x, offset, scale in sides]
    require(guard is None or guard.passes(np.array([nearest])), "the code refuses the witness")
    outputs = Interval(program(np.array([nearest]))[0])
    return (outputs * np.array(stated["output_scale"]) + np.array(stated["output_offset"]))[:, None]


def verify_export(
    evidence: Evidence, claim: Json, original: ModelFile, model: ModelFile, exact: Floats
) -> Outputs:
    proof = fields(evidence.certificate["proof"], "compression grids parts", "streamed")
    require(same([claim["target"], claim["inputs"], claim["bands"]], ["c", "rounded", []]), "int16 is for C")
    require(type(streamed := proof.get("streamed", False)) is bool, "streamed is neither true nor false")
    sides = box(claim["box"], model.network.inputs)
    program = IntegerProgram(model.network, sides, proof["grids"], streamed)
    require(all(same(claim[key], own) for key, own in interface(program).items()), "a scale is misstated")
    parts = integer(proof["parts"], 1, 1 << 12)
    verify_total(claim, exact, deviation(program, model.network, parts).total[:, None])
    digest = evidence.certificate["sha256"]["original.json"]
    verify_printed(evidence, claim, print_integer_c(program, claim, original.content, digest))
    return lambda point: outputs_at(program, point, integer_guard(claim))
