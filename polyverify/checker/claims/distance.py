"""How far apart two models are on a domain: the claim that `certify`, `compress` and `export` share."""

from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.lowering import lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    as_written,
    decimal,
    fields,
    integer,
    real,
    reals,
    require,
)
from polyverify.checker.proof.evidence import Progress, silent
from polyverify.checker.proof.inequality import Domain, Inequality, verify_inequalities
from polyverify.checker.proof.stated_domain import StatedDomain

CLAIM = "verdict bound bounds eps box witness"
OPTIONAL = "gap floor where"
PROOF = "choices trees"


def differences(program: Program) -> dict[str, Quantity]:
    """For each output, how far the second model lies above the first; then for each, how far below."""
    above = [Quantity(differences=(pair,)) for pair in zip(*program.outputs, strict=True)]
    below = {f"below {output}": -quantity for output, quantity in enumerate(above)}
    return {f"above {output}": quantity for output, quantity in enumerate(above)} | below


def distance_inequalities(domain: Domain, bounds: Floats) -> dict[str, Inequality]:
    """The inequalities that keep each output's difference within its bound, in both directions."""
    pairs = zip(differences(domain.program).items(), 2 * bounds.tolist(), strict=True)
    return {name: Inequality(domain, quantity, limit) for (name, quantity), limit in pairs}


def distances_at(first: Network, second: Network, points: Floats) -> Interval:
    """Enclose |second - first| at points (n, inputs), in floats and as written: shape (outputs, n)."""
    written = as_written(Interval(points))
    return abs(second(written) - first(written))


def verdict(claim: Json) -> str:
    """By `eps` if there is one; or else by whether the bound is within `gap` and `floor` of the witness."""
    bounds, value = np.array(claim["bounds"]), real(claim["witness"]["value"])
    if claim["eps"] is not None:
        eps = as_written(Interval(reals(claim["eps"], len(bounds))))
        if value > eps.hi[claim["witness"]["output"]]:
            return "refuted"
        return "proved" if (bounds <= eps.lo).all() else "undecided"
    if claim.get("gap") is None:
        return "proved"
    allowed = (1 + decimal(claim["gap"])) * Fraction(max(value, 0)) + Fraction(real(claim["floor"]))
    return "proved" if claim["bound"] <= allowed else "undecided"


def verify_statement(claim: Json, first: Network, second: Network) -> tuple[StatedDomain, Floats]:
    """All but the bounds themselves: the witness and the verdict. Gives the domain and those bounds."""
    stated, outputs = StatedDomain(claim, first), len(first.outputs)
    stated.require_within(second)
    bounds = reals(claim["bounds"], outputs)
    require(real(claim["bound"]) == bounds.max(), "the bound is not the largest of the outputs' bounds")

    witness = fields(claim["witness"], "x output value")
    output, value = integer(witness["output"], 0, outputs - 1), real(witness["value"])
    stated.witnessed([witness["x"]])
    if value > 0:
        shown = distances_at(first, second, np.array([witness["x"]])).lo[output]
        require(value <= shown, "the witness is overstated")
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")
    if claim["eps"] is not None or claim.get("gap") is None:
        has_neither = claim.get("gap") is None and claim.get("floor") is None
        require(has_neither, "a gap or its floor has no meaning here")
    return stated, bounds


def verify_distance(
    claim: Json, proof: Json, first: Network, second: Network, progress: Progress = silent
) -> Program:
    """Check a whole distance claim on two networks, and give their program for any further claims to use."""
    stated, bounds = verify_statement(claim, first, second)
    program = lower([first, second], stated.box, read_choices(proof["choices"], [first, second]))
    verify_inequalities(program, distance_inequalities(stated.on(program), bounds), proof["trees"], progress)
    return program
