"""Findings that are no faults: corners, redundant constraints and unlike scales."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations, islice, product

import numpy as np

from polyverify import digits
from polyverify.arrays import Bools, Floats
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.claims.audit.warnings import LEAST_RATIO, boundary_slope, is_corner
from polyverify.checker.proof.tree import joined
from polyverify.gates.directions import corner_plane
from polyverify.gates.findings import Finding
from polyverify.gates.probes import Probe
from polyverify.gates.relations import Relations
from polyverify.model import Formula
from polyverify.model.expressions import formula_text
from polyverify.model.formula import operands, part
from polyverify.progress import Timer
from polyverify.search.cover import Cover

MAX_CORNERS = 16
MAX_REDUNDANT = 32
_MOST_ADDED_STEPS = 50_000  # each trial of leaving out a constraint copies the Boolean steps above it
_PAIRS = 64  # tuned: pairs of atoms whose crossings are sought
_RADII = (2.0**-24, 2.0**-34, 2.0**-42)


def _crossings(probe: Probe, covers: Sequence[Cover], timer: Timer) -> Iterator[Floats]:
    """Points of the box where two atoms vanish, and G depends on both."""
    gate, root = probe.gate, probe.gate.roots[1]
    crowded = joined([cover.cells[:, cover.facts["atoms"] > 1] for cover in covers])
    survey = Survey(gate, [root], crowded[:, probe.random.permutation(crowded.lo.shape[1])[: gate.batch]])
    starts: dict[tuple[int, int], list[int]] = {}
    for local, cells in sorted(survey.groups.items(), key=lambda group: survey.live[:, group[1][0]].sum()):
        for pair in islice(combinations(gate.circuits.atoms(local), 2), _PAIRS):
            starts.setdefault(pair, []).extend(cells[:8])
    for (a, b), chosen in islice(starts.items(), _PAIRS):
        if not timer.allows(3 * probe.pass_seconds):
            return
        cell = survey.cells[:, np.resize(chosen, 64)]
        scattered = cell.lo + (cell.hi - cell.lo) * probe.random.random(cell.lo.shape)
        points = probe.kept(probe.solve([a, b], scattered))
        signs, count = probe.atom_signs(points), points.shape[1]
        sectors = (signs | {a: i, b: j} for i in (1, -1) for j in (1, -1))
        opened = np.array([gate.circuits.evaluate([root], sector, count)[root] for sector in sectors])
        points = points[:, opened.all(axis=0) & (np.abs(opened.sum(axis=0)) == 2)]
        yield from points.T[: None if len(points) == 2 else 1]  # in space the crossing is a whole edge


def _corner_at(probe: Probe, point: Floats) -> Finding:
    """The corner near a crossing, at a rounded point if that serves. One that cannot be proved is an estimate."""
    message = "two constraints meet on the boundary, so the gate has no gradient there"
    remedy = "If you need a gradient there, use one smooth constraint."
    for x, radius in product(map(probe.clip, probe.roundings(point)[-2:]), _RADII):
        plane = corner_plane(probe.gate, RationalPoint.of(x), radius)
        if is_corner(probe.gate, RationalPoint.of(x), radius, plane):
            proof = {"radius": radius, "plane": plane.tolist()}
            return probe.finding("corner", x, message, remedy, proof=proof)
    return probe.finding("corner", point, message, remedy, proved=False)


def corners(probe: Probe, covers: Sequence[Cover], timer: Timer) -> Iterator[Finding]:
    """The first few distinct corners in the cells where several atoms matter. A single variable has none."""
    if len(probe.box) == 1:
        return
    seen: list[Floats] = []
    for point in _crossings(probe, covers, timer):
        if not any((np.abs(point - other) <= 2.0**-20 * probe.widths[:, 0]).all() for other in seen):
            seen.append(point)
            yield _corner_at(probe, point)
        if len(seen) == MAX_CORNERS:
            return


def _neutral(operation: str, values: Floats) -> Bools:
    """Where an operand of "and" or "or" leaves the sign to the other operand."""
    return values > 0 if operation == "and" else values < 0


def _idle_operands(region: Formula, trace: list[Floats]) -> Iterator[tuple[int, int | None]]:
    """The candidates for redundancy: each (step, operand) that decides the sign at none of the traced points.

    They come from the root down. If all points are inside, the last is (root, None), for the whole region.
    """
    matters = {len(trace) - 1: np.ones(len(trace[0]), dtype=bool)}
    for number, step in reversed(list(enumerate(region.steps))):
        if number not in matters or step[0] not in ("and", "or", "not"):
            continue
        for side, child in reversed(list(enumerate(operands(step)))):
            decides = matters[number]
            if step[0] != "not":
                decides = decides & _neutral(step[0], trace[step[2 - side]])
                if not (decides & _neutral(step[0], -trace[child])).any() or step[1] == step[2]:
                    yield number, side
            matters[child] = matters.get(child, False) | decides
    if (trace[-1] > 0).all():
        yield len(trace) - 1, None


def redundancies(probe: Probe, relations: Relations, region: Formula, timer: Timer) -> list[Finding]:
    """Findings for the largest parts of the region that can be left out without changing its sign.

    A part that only repeats one already named is not listed.
    """
    gate = probe.gate
    found: list[Finding] = []
    # Dropping a constraint shows first just beyond its own stretch of the boundary.
    near = probe.flanks[:, :, 2].reshape(len(probe.lo), -1)
    points = np.hstack([probe.clip(near), probe.random.permutation(probe.points, axis=1)])
    points = points[:, : max(2048, 8_000_000 // len(region.steps))]
    values = probe.inputs(points)
    remaining = region
    tried = set()

    def differs(survey: Survey) -> bool:
        return bool((survey.signs[survey.roots[0]] * survey.signs[survey.roots[1]] < 0).any())

    most_steps = len(gate.terms.steps) + _MOST_ADDED_STEPS
    while len(found) < MAX_REDUNDANT and timer.allows(2 * probe.pass_seconds):
        trace = remaining.trace(values)
        for step, side in _idle_operands(remaining, trace):
            if len(gate.terms.steps) > most_steps or not timer.allows(probe.pass_seconds):
                return found
            if (step, side) in tried:
                continue
            tried.add((step, side))
            both = partial(Survey, gate, (gate.roots[0], gate.identities.without(step, side)))
            if tree := relations.prove(both, lambda survey: survey.always(np.equal), differs, timer):
                break
        else:
            break
        child = step if side is None else region.steps[step][1 + side]
        point = points[:, np.nan_to_num(np.abs(trace[child]), nan=np.inf).argmin()]
        message = f"{formula_text(part(region.steps, child), probe.names, 200)} changes nothing in the box"
        remedy = "Remove it, or correct it if it was meant to cut the region."
        details = {"step": step, "operand": side}
        found.append(probe.finding("redundant", point, message, remedy, details=details, proof=tree))
        if side is None:
            break
        other = region.steps[step][2 - side]
        # min(other, other) stands for the other operand, and keeps the numbers of the steps.
        steps = remaining.steps
        remaining = Formula((*steps[:step], ("and", other, other, 1.0), *steps[step + 1 :]))
        tried |= {(step, 0), (step, 1)}
    return found


def scale_mismatch(probe: Probe) -> list[Finding]:
    """A finding if the gate is far flatter on one atom's stretch of the boundary than on another's."""
    gate = probe.gate
    ahead, behind = (probe.value(gate.formula, x) for x in probe.flanks[:, :, 4].swapaxes(0, 1))
    atoms, zeros = probe.zeros
    crossed = (np.sign(ahead) * np.sign(behind) < 0) & probe.within(zeros)
    atoms, zeros = atoms[crossed], probe.clip(zeros[:, crossed])
    slopes = np.linalg.norm(probe.slope(gate.formula, zeros)[1] * probe.widths, axis=0)
    typical = []
    for atom in np.unique(atoms):
        columns = np.flatnonzero(atoms == atom)
        typical.append(columns[np.argsort(slopes[columns])[len(columns) // 2]])
    if len(typical) < 2 or not slopes[typical].max() >= LEAST_RATIO * slopes[typical].min():
        return []
    flat, steep = (zeros[:, pick(typical, key=lambda i: slopes[i])] for pick in (min, max))
    least, most = (boundary_slope(gate, RationalPoint.of(point)) for point in (flat, steep))
    ratio = float((most / least).lo)
    if not LEAST_RATIO <= ratio < np.inf:
        return []
    ratio = max(LEAST_RATIO, float(digits.below(ratio * (1 - 1e-9), 3)))
    other = probe.full(steep)
    factor, there = digits.below(ratio, 4), digits.point_text(other)
    message = f"relative to the box, the gate is at least {factor} times flatter here than at {there}"
    remedy = "Multiply each constraint by a constant so that their slopes are alike; no single κ serves both."
    return [probe.finding("scale-mismatch", flat, message, remedy, details={"other": other, "ratio": ratio})]
