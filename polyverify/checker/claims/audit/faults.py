"""The findings that refute a gate, each checked at its point or on a cover of the box."""

from typing import Any

import numpy as np

from polyverify.checker.claims.audit.blur_distance import Band
from polyverify.checker.claims.audit.gate import Gate, RationalPoint, read_fraction
from polyverify.checker.claims.audit.region import RegionSurvey
from polyverify.checker.claims.audit.survey import MAX_TABLE_ATOMS, Survey
from polyverify.checker.network.strict_json import Json, fields, integer, reals, require

FAULTS = ("wrong-sign", "stray-zero", "empty", "unsaturated")


def is_stray(gate: Gate, start: RationalPoint, end: RationalPoint, point: RationalPoint) -> bool:
    """Whether G has a zero on a segment near `point`, around which it does not take both signs."""
    circuits, root = gate.circuits, gate.roots[1]
    cell = start.cell.hull(end.cell)
    if not (gate.contains(start) and gate.contains(end) and gate.is_near(cell, point)):
        return False
    first, last = gate.atom_signs(start), gate.atom_signs(end)
    if start == end:
        known = {atom: np.nan_to_num(sign) for atom, sign in first.items()}
        values = circuits.evaluate([root], known, 1)
        live = [node for node, alive in circuits.live([root], values).items() if alive[0]]
        (local,) = circuits.restricted([root], live, values, 0)
        atoms = circuits.atoms([local])
        vanish = all(first[atom] == 0 for atom in atoms)
    else:
        ((local,),) = Survey(gate, [root], cell).groups
        atoms = circuits.atoms([local])
        vanish = len(atoms) == 1 and first[atoms[0]] * last[atoms[0]] < 0
    if not vanish or len(atoms) > MAX_TABLE_ATOMS:
        return False
    zero = circuits.evaluate([local], dict.fromkeys(atoms, 0), 1)[local][0] == 0
    near = circuits.evaluate([local], *gate.table(atoms))[local]
    return bool(zero and not near.min() < 0 < near.max() and gate.defined(cell)[0])


def verify_fault(gate: Gate, band: Band | None, finding: Json, proof: Any) -> None:
    """Check a finding that is one of the `FAULTS`. A hard gate has no `band`."""
    fields(finding, "kind gate point side peak" if finding["kind"] == "unsaturated" else "kind gate point")
    point = gate.read_point(finding["point"])
    reason = "a finding is not proved"
    if finding["kind"] == "wrong-sign":
        require(np.prod(gate.signs_at(point)) < 0, reason)
    elif finding["kind"] == "stray-zero":
        start, end = (RationalPoint(map(read_fraction, texts)) for texts in proof)
        require(is_stray(gate, start, end, point), reason)
    elif finding["kind"] == "empty":
        for _, cells in gate.leaves(proof):
            require(RegionSurvey(gate, cells).vacant(), reason)
    else:
        lo, hi = reals(finding["peak"], 2)
        side = integer(finding["side"], -1, 1)
        require(band is not None and side and hi < band.level.lo and lo <= gate.height(point, side), reason)
        require(side > 0 or lo > 0, reason)  # a gate that is nowhere below ½ need not shut
        for _, cells in gate.leaves(proof):
            values = gate.terms.values([gate.formula], cells)
            if not ((values if side > 0 else -values).hi <= hi).all():
                values = gate.terms.enclose([gate.formula], cells).values
            require((values if side > 0 else -values).hi <= hi, reason)
