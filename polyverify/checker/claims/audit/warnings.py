"""The findings that are no faults: corners, redundant constraints and unlike scales. No verdict rests on them."""

from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, down, up
from polyverify.checker.claims.audit.blur_distance import length
from polyverify.checker.claims.audit.gate import Gate, RationalPoint
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.network.strict_json import Json, fields, integer, real, reals, require

LEAST_RATIO = 100.0
_KEYS = {"corner": "", "redundant": "step operand", "scale-mismatch": "other ratio"}


def is_corner(gate: Gate, point: RationalPoint, radius: float, plane: Floats) -> bool:
    """Whether the zero sets of two atoms cross near the point, and G is positive in one or three sectors.

    They must cross on the parallelogram point + plane @ t, for t in [-1, 1]².
    """
    cell = gate.neighbourhood(point, radius)
    survey = Survey(gate, gate.roots[1:], cell)
    ((local,),) = survey.groups
    atoms = gate.circuits.atoms([local])
    if len(atoms) != 2 or not gate.is_near(cell, point) or not gate.defined(cell)[0]:
        return False
    quadrants = {atoms[0]: [1, 1, -1, -1], atoms[1]: [1, -1, 1, -1]}
    sectors = gate.circuits.evaluate([local], quadrants, 4)[local]
    slopes = survey.atoms.slopes[[survey.rows[atom] for atom in atoms], :, 0]
    values = abs(gate.terms.enclose(atoms, point.cell).values[:, 0])
    rise = (slopes[:, :, None] * plane).sum(1)
    # Miranda's theorem: each atom has opposite signs on one pair of the parallelogram's sides.
    crossing = any(
        (rise[[0, 1], order].mignitude > (abs(rise[[0, 1], order[::-1]]) + values).hi).all()
        for order in ([0, 1], [1, 0])
    )
    within = (Interval(np.abs(plane)).sum(1).hi <= (Interval(radius) * gate.widths[:, 0]).lo).all()
    return bool(within and crossing and sectors.all() and abs(sectors.sum()) == 2)


def boundary_slope(gate: Gate, point: RationalPoint) -> Interval:
    """|∇G| with each side of the box as a unit, if G changes sign next to the point; else undefined."""
    centre = point.cell
    # On a neighbourhood: at a single point, a kink has the slope of one side only.
    slopes = gate.terms.slopes([gate.formula], Interval(down(centre.lo), up(centre.hi)))[0]
    sides = RationalPoint(hi - lo for lo, hi in zip(*gate.ends, strict=True)).cell
    step = np.sign(slopes.lo + slopes.hi) * gate.widths * 2.0**-36
    ahead, behind = (gate.terms.values([gate.formula], centre + side * step)[0] for side in (1, -1))
    return length(slopes * sides).only((ahead.lo > 0) & (behind.hi < 0))[0]


def verify_warning(gate: Gate, finding: Json, proof: Any) -> None:
    """Check a finding that is no fault."""
    require(finding["kind"] in _KEYS, "a finding is of no known kind")
    fields(finding, "kind gate point " + _KEYS[finding["kind"]])
    point = gate.read_point(finding["point"])
    reason = "a finding is not proved"
    if finding["kind"] == "corner":
        radius = real(fields(proof, "radius plane")["radius"])
        require(radius > 0 and is_corner(gate, point, radius, reals(proof["plane"], len(point), 2)), reason)
    elif finding["kind"] == "redundant":
        step = integer(finding["step"], 0, len(gate.identities.region_steps) - 1)
        operand = None if finding["operand"] is None else integer(finding["operand"], 0, 1)
        roots = gate.roots[0], gate.identities.without(step, operand)
        for _, cells in gate.leaves(proof):
            require(Survey(gate, roots, cells).always(np.equal), reason)
    else:
        steep, flat = (boundary_slope(gate, x) for x in (gate.read_point(finding["other"]), point))
        require(LEAST_RATIO <= real(finding["ratio"]) <= (steep / flat).lo, reason)
