"""The part of an export's claim that is particular to int16 (docs/certificates/integers.md)."""

from fractions import Fraction
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.integer.c import IntegerSource, header_text
from polyverify.checker.claims.export.integer.errors import Deviation, deviation
from polyverify.checker.claims.export.integer.guard import IntegerGuard
from polyverify.checker.claims.export.integer.program import IntegerProgram
from polyverify.checker.claims.export.shared import ModelFile, Outputs, verify_printed, verify_total
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, box, fields, integer, require, same
from polyverify.checker.proof.evidence import Evidence


class IntegerCode:
    """All that follows from a model of integer splines, its box, and the `grids`, `parts` and `streamed` of a proof.

    `interface` has the keys of the claim that say what the integers mean. With conditions `where`, as a model's
    file has them, the code also has a `guard`.
    """

    def __init__(self, network: Network, sides: object, proof: Json, where: object = None) -> None:
        self._network, self._parts = network, integer(proof["parts"], 1, 1 << 12)
        require(type(streamed := proof.get("streamed", False)) is bool, "streamed is neither true nor false")
        self.program = program = IntegerProgram(network, box(sides, network.inputs), proof["grids"], streamed)
        self.interface: Json = {"accepted": program.accepted}
        for side, nodes in (("input", range(program.inputs)), ("output", program.outputs)):
            scales, offsets = zip(*map(program.interface, nodes), strict=True)
            self.interface |= {f"{side}_scale": list(scales), f"{side}_offset": list(offsets)}
        axes = self.interface["input_offset"], self.interface["input_scale"]
        self.guard = IntegerGuard.of({"all": where}, *axes) if where else None

    @cached_property
    def rounding(self) -> Deviation:
        """How far the code may be from the model in exact arithmetic."""
        return deviation(self.program, self._network, self._parts)

    @cached_property
    def data_bytes(self) -> int:
        """The size of the code's tables."""
        return IntegerSource(self.program, "model").data_bytes

    def files(self, claim: Json, original: Json, digest: str) -> dict[str, bytes]:
        """The source and its header. `original` is the content of the original's file, and `digest` its SHA-256."""
        name = claim["name"]
        return {
            f"{name}.c": IntegerSource(self.program, name, self.guard).text.encode(),
            f"{name}.h": header_text(claim, original, digest).encode(),
        }

    def outputs_at(self, point: Floats) -> Interval:
        """What the outputs stand for when a point of the box is rounded to the nearest integers: (outputs, 1)."""
        stated = self.interface
        sides = zip(point.tolist(), stated["input_offset"], stated["input_scale"], strict=True)
        nearest = [round((Fraction(x) - Fraction(offset)) / Fraction(scale)) for x, offset, scale in sides]
        require(self.guard is None or self.guard.passes(np.array([nearest])), "the code refuses the witness")
        outputs = Interval(self.program(np.array([nearest]))[0])
        return (outputs * np.array(stated["output_scale"]) + np.array(stated["output_offset"]))[:, None]


def verify_export(
    evidence: Evidence, claim: Json, original: ModelFile, model: ModelFile, exact: Floats
) -> Outputs:
    """Check that the files are the model's integer code, and that the bounds cover `exact` and the rounding."""
    proof = fields(evidence.certificate["proof"], "compression grids parts", "streamed")
    require(same([claim["target"], claim["inputs"], claim["bands"]], ["c", "rounded", []]), "int16 is for C")
    code = IntegerCode(model.network, claim["box"], proof, claim.get("where"))
    require(all(same(claim[key], own) for key, own in code.interface.items()), "a scale is misstated")
    verify_total(claim, exact, code.rounding.total[:, None])
    digest = evidence.certificate["sha256"]["original.json"]
    verify_printed(evidence, claim, code.files(claim, original.content, digest))
    return code.outputs_at
