"""Each kind of finding, checked at its point or on a cover of the box."""

from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, down, up
from polyverify.checker.claims.audit.circuits import TRUE
from polyverify.checker.claims.audit.reach import length
from polyverify.checker.claims.audit.subject import Point, Subject, around, decimals
from polyverify.checker.claims.audit.survey import MAX_TABLE_ATOMS, Survey
from polyverify.checker.claims.audit.zeros import vacant
from polyverify.checker.network.strict_json import Json, fields, integer, point_in, real, reals, require

FAULTS = ("wrong-sign", "stray-zero", "empty", "unsaturated")
LEAST_RATIO = 100.0
_NEAR = 2.0**-20  # a finding lies within this share of each side of the box from its point


def exact(text: Any) -> Fraction:
    """A rational number that is written "p/q"."""
    numerator, denominator = text.split("/")
    return Fraction(int(numerator), int(denominator))


def read_point(subject: Subject, values: Any) -> Point:
    """The coordinates that the formulas read, of a point of the box, exactly as they are printed."""
    return decimals(point_in(values, subject.full_box)[subject.axes])


def is_near(subject: Subject, cell: Interval, point: Point) -> bool:
    centre = around(point)
    return bool(((cell - centre).magnitude <= _NEAR * subject.widths + 2.0**-44 * centre.magnitude).all())


def is_stray(subject: Subject, start: Point, end: Point) -> bool:
    """Whether G has a zero on the segment, near which it does not take both signs."""
    circuits, gate = subject.circuits, subject.roots[1]
    cell = around(start, end)
    first, last = subject.atom_signs(start), subject.atom_signs(end)
    if start == end:
        known = {atom: np.nan_to_num(sign) for atom, sign in first.items()}
        values = circuits.evaluate([gate], known, 1)
        live = [node for node, alive in circuits.live([gate], values).items() if alive[0]]
        (local,) = circuits.restricted([gate], live, values, 0)
        atoms = circuits.atoms([local])
        vanish = all(first[atom] == 0 for atom in atoms)
    else:
        ((local,),) = Survey(subject, [gate], cell).groups
        atoms = circuits.atoms([local])
        vanish = len(atoms) == 1 and first[atoms[0]] * last[atoms[0]] < 0
    if not (vanish and len(atoms) <= MAX_TABLE_ATOMS and subject.contains(start) and subject.contains(end)):
        return False
    zero = circuits.evaluate([local], dict.fromkeys(atoms, 0), 1)[local][0] == 0
    near = circuits.evaluate([local], *subject.table(atoms))[local]
    return bool(zero and not near.min() < 0 < near.max() and subject.defined(cell)[0])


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
    if len(atoms) != 2 or not is_near(subject, cell, point) or not subject.defined(cell)[0]:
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


def height(subject: Subject, point: Point, side: int) -> float:
    """A lower bound on side * G at a point, or NaN."""
    value = subject.terms.values([subject.gate], around(point))
    return float((value if side > 0 else -value).lo.item())


def verify_finding(subject: Subject, level: Interval | None, finding: Json, proof: Any) -> None:
    """`level` is the threshold of a soft gate, and None for a hard one."""
    point, kind = read_point(subject, finding["point"]), finding["kind"]
    reason = "a finding is not proved"
    extra = {"redundant": "step operand", "unsaturated": "side peak", "scale-mismatch": "other ratio"}
    fields(finding, "kind gate point " + extra.get(kind, ""))
    match kind:
        case "wrong-sign":
            require(np.prod(subject.signs_at(point)) < 0, reason)
        case "stray-zero":
            start, end = ([exact(text) for text in ends] for ends in proof)
            require(is_stray(subject, start, end) and is_near(subject, around(start, end), point), reason)
        case "empty":
            for cells in subject.cover(proof):
                require(vacant(Survey(subject, subject.roots[:1], cells)), reason)
        case "corner":
            radius = real(fields(proof, "radius plane")["radius"])
            plane = reals(proof["plane"], len(subject.axes), 2)
            require(radius > 0 and is_corner(subject, point, radius, plane), reason)
        case "redundant":
            step = integer(finding["step"], 0, len(subject.identities.region_steps) - 1)
            operand = None if finding["operand"] is None else integer(finding["operand"], 0, 1)
            roots = subject.roots[0], without(subject, step, operand)
            for cells in subject.cover(proof):
                require(Survey(subject, roots, cells).always(np.equal), reason)
        case "unsaturated" if level is not None:
            lo, hi = reals(finding["peak"], 2)
            side = integer(finding["side"], -1, 1)
            require(side and lo <= height(subject, point, side) and hi < level.lo, reason)
            require(side > 0 or lo > 0, reason)  # a gate that is nowhere below ½ need not shut
            for cells in subject.cover(proof):
                values = subject.terms.values([subject.gate], cells)
                if not ((values if side > 0 else -values).hi <= hi).all():
                    values = subject.terms.enclose([subject.gate], cells).values
                require((values if side > 0 else -values).hi <= hi, reason)
        case "scale-mismatch":
            steep, flat = (boundary_slope(subject, x) for x in (read_point(subject, finding["other"]), point))
            require(LEAST_RATIO <= real(finding["ratio"]) <= (steep / flat).lo, reason)
        case _:
            require(False, "a finding is of no known kind")
