"""The findings that are no faults: corners, redundant constraints and unlike scales. No verdict rests on them."""

from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, down, up
from polyverify.checker.claims.audit.circuits import TRUE
from polyverify.checker.claims.audit.reach import length
from polyverify.checker.claims.audit.subject import Point, Subject, around
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.network.strict_json import Json, fields, integer, real, reals, require

LEAST_RATIO = 100.0
_KEYS = {"corner": "", "redundant": "step operand", "scale-mismatch": "other ratio"}


def neighbourhood(subject: Subject, point: Point, radius: float) -> Interval:
    """The cell around a point that extends by this share of each side of the box."""
    extent = (Interval(radius) * subject.widths).hi
    return around(point) + Interval(-extent, extent)


def is_corner(subject: Subject, point: Point, radius: float, plane: Floats) -> bool:
    """Whether the zero sets of two atoms cross near the point, and G is positive in one or three sectors.

    They must cross on the parallelogram point + plane @ t, for t in [-1, 1]².
    """
    cell = neighbourhood(subject, point, radius)
    survey = Survey(subject, subject.roots[1:], cell)
    ((local,),) = survey.groups
    atoms = subject.circuits.atoms([local])
    if len(atoms) != 2 or not subject.is_near(cell, point) or not subject.defined(cell)[0]:
        return False
    quadrants = {atoms[0]: [1, 1, -1, -1], atoms[1]: [1, -1, 1, -1]}
    sectors = subject.circuits.evaluate([local], quadrants, 4)[local]
    slopes = survey.atoms.slopes[[survey.rows[atom] for atom in atoms], :, 0]
    values = abs(subject.terms.enclose(atoms, around(point)).values[:, 0])
    rise = (slopes[:, :, None] * plane).sum(1)
    # Miranda's theorem: each atom has opposite signs on one pair of the parallelogram's sides.
    crossing = any(
        (rise[[0, 1], own].mignitude > (abs(rise[[0, 1], own[::-1]]) + values).hi).all()
        for own in ([0, 1], [1, 0])
    )
    within = (Interval(np.abs(plane)).sum(1).hi <= (Interval(radius) * subject.widths[:, 0]).lo).all()
    return bool(within and crossing and sectors.all() and abs(sectors.sum()) == 2)


def boundary_slope(subject: Subject, point: Point) -> Interval:
    """|∇G| with each side of the box as a unit, if G changes sign next to the point; else undefined."""
    centre = around(point)
    # On a neighbourhood: at a single point, a kink has the slope of one side only.
    slopes = subject.terms.slopes([subject.gate], Interval(down(centre.lo), up(centre.hi)))[0]
    sides = around([hi - lo for lo, hi in zip(*subject.ends, strict=True)])
    step = np.sign(slopes.lo + slopes.hi) * subject.widths * 2.0**-36
    ahead, behind = (subject.terms.values([subject.gate], centre + side * step)[0] for side in (1, -1))
    return length(slopes * sides).only((ahead.lo > 0) & (behind.hi < 0))[0]


def without(subject: Subject, step: int, operand: int | None) -> int:
    """The circuit of the region with one operand of one Boolean step left out or, for None, all of it."""
    if operand is None:
        require(step == len(subject.identities.region_steps) - 1, "the step is not the whole region")
        return TRUE
    require(subject.identities.region_steps[step].operation in ("and", "or"), "the step is not Boolean")
    return subject.identities.circuit(
        subject.terms.include(subject.identities.region_steps, subject.axes, (step, operand))[-1]
    )


def verify_remark(subject: Subject, finding: Json, proof: Any) -> None:
    require(finding["kind"] in _KEYS, "a finding is of no known kind")
    fields(finding, "kind gate point " + _KEYS[finding["kind"]])
    point, reason = subject.read_point(finding["point"]), "a finding is not proved"
    if finding["kind"] == "corner":
        radius = real(fields(proof, "radius plane")["radius"])
        require(
            radius > 0 and is_corner(subject, point, radius, reals(proof["plane"], len(point), 2)), reason
        )
    elif finding["kind"] == "redundant":
        step = integer(finding["step"], 0, len(subject.identities.region_steps) - 1)
        operand = None if finding["operand"] is None else integer(finding["operand"], 0, 1)
        roots = subject.roots[0], without(subject, step, operand)
        for _, cells in subject.leaves(proof):
            require(Survey(subject, roots, cells).always(np.equal), reason)
    else:
        steep, flat = (boundary_slope(subject, x) for x in (subject.read_point(finding["other"]), point))
        require(LEAST_RATIO <= real(finding["ratio"]) <= (steep / flat).lo, reason)
