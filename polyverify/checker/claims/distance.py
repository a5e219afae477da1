"""The claim that `certify` and `compress` share: how far apart two models are on a box."""

from collections.abc import Sequence

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, box, fields, integer, point_in, real, reals, require
from polyverify.checker.proof.tree import leaves

CLAIM = "verdict bound bounds eps box witness"


def distances_at(networks: Sequence[Network], points: Floats) -> Interval:
    """Enclose |second - first| at points of shape (n, inputs): shape (outputs, n)."""
    return abs(networks[1](points) - networks[0](points))


def verdict(bounds: Floats, eps: Floats | None, output: int, value: float) -> str:
    """`bounds` has infinity for an output without a bound; the witness shows `value` on `output`."""
    if eps is not None and value > eps[output]:
        return "refuted"
    return "proved" if np.isfinite(bounds).all() and (eps is None or (bounds <= eps).all()) else "undecided"


def verify_distance(claim: Json, proof: Json, first: Network, second: Network) -> Program:
    domain, outputs = box(claim["box"], first.inputs), len(first.outputs)
    bounds = reals(claim["bounds"], outputs)
    eps = None if claim["eps"] is None else reals(claim["eps"], outputs)
    require(real(claim["bound"]) == bounds.max(), "the bound is not the largest of the outputs' bounds")

    program = lower([first, second], domain, read_choices(proof["choices"], [first, second]))
    settled = program.differences(program.root).magnitude <= bounds[:, None]
    # The tree's shape is checked even where the layer-by-layer bound already suffices.
    for boxes in leaves(proof["tree"], domain, program.batch_size):
        if not settled.all():
            within = program.differences(program.run(boxes)).magnitude <= bounds[:, None]
            require(within | settled, "the bound does not hold on a box of the tree")

    witness = fields(claim["witness"], "x output value")
    output, value = integer(witness["output"], 0, outputs - 1), real(witness["value"])
    point = point_in(witness["x"], domain)
    if value > 0:
        require(value <= distances_at([first, second], point[None]).lo[output], "the witness is overstated")
    require(claim["verdict"] == verdict(bounds, eps, output, value), "the verdict does not follow")
    return program
