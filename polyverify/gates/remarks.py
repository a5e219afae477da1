"""Findings that are no faults: corners, redundant constraints and unlike scales."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from polyverify import digits
from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.claims.audit.remarks import LEAST_RATIO, boundary_slope, is_corner, without
from polyverify.checker.claims.audit.subject import decimals
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.proof.tree import joined
from polyverify.gates.covers import Cover
from polyverify.gates.directions import corner_plane
from polyverify.gates.findings import Finding, Supported
from polyverify.gates.probes import Probe, tidied
from polyverify.gates.relations import Relations
from polyverify.gates.timer import Timer
from polyverify.model import Formula
from polyverify.model.expressions import formula_text
from polyverify.model.formula import operands, part

MAX_CORNERS = 16
MAX_REDUNDANT = 32
_MOST_ADDED_STEPS = 50_000  # each trial of leaving out a constraint copies the Boolean steps above it
_PAIRS = 64  # tuned: pairs of atoms whose crossings are sought
_RADII = (2.0**-24, 2.0**-34, 2.0**-42)


def _crossings(probe: Probe, covers: Sequence[Cover], timer: Timer) -> Iterator[Floats]:
    """Points of the box where two atoms vanish, and G depends on both."""
    subject, gate = probe.subject, probe.subject.roots[1]
    crowded = joined([cover.cells[:, cover.facts["atoms"] > 1] for cover in covers])
    survey = Survey(
        subject, [gate], crowded[:, probe.random.permutation(crowded.lo.shape[1])[: subject.batch]]
    )
    starts: dict[tuple[int, int], list[int]] = {}
    for local, cells in sorted(survey.groups.items(), key=lambda group: survey.live[:, group[1][0]].sum()):
        for pair in islice(combinations(subject.circuits.atoms(local), 2), _PAIRS):
            starts.setdefault(pair, []).extend(cells[:8])
    for (a, b), chosen in islice(starts.items(), _PAIRS):
        if not timer.allows(3 * probe.pass_seconds):
            return
        cell = survey.cells[:, np.resize(chosen, 64)]
        scattered = cell.lo + (cell.hi - cell.lo) * probe.random.random(cell.lo.shape)
        points = probe.solve([a, b], scattered)
        points = probe.clip(points[:, probe.within(points)])
        signs, count = probe.atom_signs(points), points.shape[1]
        sectors = (signs | {a: i, b: j} for i in (1, -1) for j in (1, -1))
        opened = np.array([subject.circuits.evaluate([gate], sector, count)[gate] for sector in sectors])
        points = points[:, opened.all(axis=0) & (np.abs(opened.sum(axis=0)) == 2)]
        yield from points.T[: None if len(points) == 2 else 1]  # in space the crossing is a whole edge


def _corner_proof(probe: Probe, point: Floats) -> tuple[Floats, Json | None]:
    """The point, rounded if that serves, and what proves a corner near it."""
    for rounded in tidied(point, probe.widths)[-2:]:
        x = probe.clip(rounded[:, None])[:, 0]
        for radius in _RADII:
            plane = corner_plane(probe.subject, decimals(x), radius)
            if is_corner(probe.subject, decimals(x), radius, plane):
                return x, {"radius": radius, "plane": plane.tolist()}
    return point, None


def corners(probe: Probe, covers: Sequence[Cover], timer: Timer) -> list[Supported]:
    """Corners in the cells where several atoms matter. One that cannot be proved is an estimate."""
    message = "two constraints meet on the boundary, so the gate has no gradient there"
    remedy = "If you need a gradient there, use one smooth constraint."
    found: list[Supported] = []
    seen: list[Floats] = []
    for point in _crossings(probe, covers, timer) if len(probe.lo) > 1 else ():
        if any((np.abs(point - other) <= 2.0**-20 * probe.widths[:, 0]).all() for other in seen):
            continue
        seen.append(point)
        x, proof = _corner_proof(probe, point)
        found.append(
            (Finding("corner", tuple(probe.full(x)), message, remedy, proved=proof is not None), proof)
        )
        if len(found) == MAX_CORNERS:
            break
    return found


def _neutral(operation: str, values: Floats) -> Bools:
    return values > 0 if operation == "and" else values < 0


def _idle_operands(region: Formula, trace: list[Floats]) -> Iterator[tuple[int, int | None]]:
    """Each (step, operand) that decides at none of the traced points, from the root down, then the root."""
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


def redundancies(
    probe: Probe, relations: Relations, region: Formula, names: Sequence[str], timer: Timer
) -> list[Supported]:
    """The largest parts that can go. One that only repeats a part already named is left out."""
    subject = probe.subject
    found: list[Supported] = []
    # Dropping a constraint shows first just beyond its own stretch of the boundary.
    near = probe.flanks[:, :, 2].reshape(len(probe.lo), -1)
    points = np.hstack([probe.clip(near), probe.random.permutation(probe.points, axis=1)])
    points = points[:, : max(2048, 8_000_000 // len(region.steps))]
    values = np.zeros((max(subject.axes) + 1, points.shape[1]))
    values[subject.axes] = points
    remaining, tried = region, set()

    def differs(survey: Survey) -> bool:
        return bool((survey.signs[survey.roots[0]] * survey.signs[survey.roots[1]] < 0).any())

    most_steps = len(subject.terms.steps) + _MOST_ADDED_STEPS
    while len(found) < MAX_REDUNDANT and timer.allows(2 * probe.pass_seconds):
        trace = remaining.trace(values)
        for step, side in _idle_operands(remaining, trace):
            if len(subject.terms.steps) > most_steps or not timer.allows(probe.pass_seconds):
                return found
            if (step, side) in tried:
                continue
            tried.add((step, side))
            roots = subject.roots[0], without(subject, step, side)
            if tree := relations.prove(roots, lambda survey: survey.always(np.equal), differs, timer):
                break
        else:
            break
        child = step if side is None else region.steps[step][1 + side]
        point = points[:, np.nan_to_num(np.abs(trace[child]), nan=np.inf).argmin()]
        message = f"{formula_text(part(region.steps, child), names, 200)} changes nothing in the box"
        remedy = "Remove it, or correct it if it was meant to cut the region."
        details = {"step": step, "operand": side}
        found.append((Finding("redundant", tuple(probe.full(point)), message, remedy, details=details), tree))
        if side is None:
            break
        other = region.steps[step][2 - side]
        # min(other, other) stands for the other operand, and keeps the numbers of the steps.
        remaining = Formula(
            (*remaining.steps[:step], ("and", other, other, 1.0), *remaining.steps[step + 1 :])
        )
        tried |= {(step, 0), (step, 1)}
    return found


def mismatch_message(ratio: float, other: Sequence[float]) -> str:
    there = digits.point_text(other)
    return f"relative to the box, the gate is at least {digits.below(ratio, 4)} times flatter here than at {there}"


def scale_mismatch(probe: Probe) -> list[Supported]:
    """Compare the gate's slope at a typical boundary point of each atom."""
    subject = probe.subject
    ahead, behind = (probe.value(subject.gate, x) for x in probe.flanks[:, :, 4].swapaxes(0, 1))
    crossed = (np.sign(ahead) * np.sign(behind) < 0) & probe.within(probe.all_zeros)
    zeros, owners = probe.clip(probe.all_zeros[:, crossed]), probe.owners[crossed]
    slopes = np.linalg.norm(probe.slope(subject.gate, zeros)[1] * probe.widths, axis=0)
    typical = []
    for atom in np.unique(owners):
        own = np.flatnonzero(owners == atom)
        typical.append(own[np.argsort(slopes[own])[len(own) // 2]])
    if len(typical) < 2 or not slopes[typical].max() >= LEAST_RATIO * slopes[typical].min():
        return []
    flat, steep = (zeros[:, pick(typical, key=lambda i: slopes[i])] for pick in (min, max))
    ratio = float((boundary_slope(subject, decimals(steep)) / boundary_slope(subject, decimals(flat))).lo)
    if not LEAST_RATIO <= ratio < np.inf:
        return []
    ratio = max(LEAST_RATIO, float(digits.below(ratio * (1 - 1e-9), 3)))
    other = probe.full(steep)
    message = mismatch_message(ratio, other)
    remedy = "Multiply each constraint by a constant so that their slopes are alike; no single κ serves both."
    details = {"other": other, "ratio": ratio}
    return [(Finding("scale-mismatch", tuple(probe.full(flat)), message, remedy, details=details), None)]
