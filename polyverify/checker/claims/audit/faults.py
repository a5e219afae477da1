"""The findings that refute a gate, each checked at its point or on a cover of the box."""

from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Interval
from polyverify.checker.claims.audit.subject import Point, Subject, around, exact
from polyverify.checker.claims.audit.survey import MAX_TABLE_ATOMS, Survey
from polyverify.checker.network.strict_json import Json, fields, integer, reals, require

FAULTS = ("wrong-sign", "stray-zero", "empty", "unsaturated")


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


def vacant(survey: Survey) -> Bools:
    """For a survey of R alone: where it is never positive in the box."""
    highest = survey.subject.terms.values(survey.subject.outlines[:1], survey.cells).hi[0]
    return np.asarray(survey.always(lambda sign: sign <= 0, inside=True) | (highest <= 0))


def height(subject: Subject, point: Point, side: int) -> float:
    """A lower bound on side * G at a point, or NaN."""
    value = subject.terms.values([subject.gate], around(point))
    return float((value if side > 0 else -value).lo.item())


def verify_fault(subject: Subject, level: Interval | None, finding: Json, proof: Any) -> None:
    """`level` is the threshold of a soft gate, and None for a hard one."""
    fields(finding, "kind gate point side peak" if finding["kind"] == "unsaturated" else "kind gate point")
    point, reason = subject.read_point(finding["point"]), "a finding is not proved"
    if finding["kind"] == "wrong-sign":
        require(np.prod(subject.signs_at(point)) < 0, reason)
    elif finding["kind"] == "stray-zero":
        start, end = ([exact(text) for text in ends] for ends in proof)
        require(is_stray(subject, start, end) and subject.is_near(around(start, end), point), reason)
    elif finding["kind"] == "empty":
        for _, cells in subject.leaves(proof):
            require(vacant(Survey(subject, subject.roots[:1], cells)), reason)
    else:
        (lo, hi), side = reals(finding["peak"], 2), integer(finding["side"], -1, 1)
        require(level is not None and side and hi < level.lo and lo <= height(subject, point, side), reason)
        require(side > 0 or lo > 0, reason)  # a gate that is nowhere below ½ need not shut
        for _, cells in subject.leaves(proof):
            values = subject.terms.values([subject.gate], cells)
            if not ((values if side > 0 else -values).hi <= hi).all():
                values = subject.terms.enclose([subject.gate], cells).values
            require((values if side > 0 else -values).hi <= hi, reason)
