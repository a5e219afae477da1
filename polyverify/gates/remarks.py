"""Findings that are no faults: corners, redundant constraints, a gate that never opens, unlike scales."""

from collections.abc import Iterator, Sequence
from itertools import combinations, islice

import numpy as np

from polyverify import digits
from polyverify.arrays import Bools, Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.findings import LEAST_RATIO, boundary_slope, is_corner, without
from polyverify.checker.claims.audit.subject import Survey, around, decimals
from polyverify.checker.proof.tree import joined
from polyverify.gates.covers import Cover, Judgement, centres, shares_of
from polyverify.gates.findings import Finding, Supported
from polyverify.gates.probes import Probe, tidied
from polyverify.gates.relations import Relations, budget
from polyverify.model import Formula
from polyverify.model.expressions import formula_text
from polyverify.model.formula import operands, part
from polyverify.progress import Deadline
from polyverify.verification.branching import claimable

MAX_CORNERS = 16
_PAIRS = 64  # tuned: pairs of atoms whose crossings are sought
_RADII = (2.0**-24, 2.0**-34, 2.0**-42)


def _crossings(probe: Probe, covers: Sequence[Cover]) -> Iterator[Floats]:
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
        cell = survey.cells[:, np.resize(chosen, 64)]
        scattered = cell.lo + (cell.hi - cell.lo) * probe.random.random(cell.lo.shape)
        points = probe.solve([subject.atoms[a].place, subject.atoms[b].place], scattered)
        points = probe.clip(points[:, probe.within(points)])
        signs, count = probe.atom_signs(points), points.shape[1]
        sectors = (signs | {a: i, b: j} for i in (1, -1) for j in (1, -1))
        opened = np.array([subject.circuits.evaluate([gate], sector, count)[gate] for sector in sectors])
        points = points[:, opened.all(axis=0) & (np.abs(opened.sum(axis=0)) == 2)]
        yield from points.T[: None if len(points) == 2 else 1]  # in space the crossing is a whole edge


def corners(probe: Probe, covers: Sequence[Cover]) -> list[Supported]:
    message = "two constraints meet on the boundary, so the gate has no gradient here"
    remedy = "If you need a gradient there, use one smooth constraint."
    found: list[Supported] = []
    seen: list[Floats] = []
    for point in _crossings(probe, covers) if len(probe.lo) > 1 else ():
        if any((np.abs(point - other) <= 2.0**-20 * probe.widths[:, 0]).all() for other in seen):
            continue
        seen.append(point)
        forms = [probe.clip(x[:, None])[:, 0] for x in tidied(point, probe.widths)[-2:]]
        tries = ((x, radius) for x in forms for radius in _RADII)
        x, radius = next((t for t in tries if is_corner(probe.subject, decimals(t[0]), t[1])), (point, 0.0))
        found.append((Finding("corner", tuple(probe.full(x)), message, remedy, proved=radius > 0), radius))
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
    probe: Probe, relations: Relations, region: Formula, names: Sequence[str], deadline: Deadline
) -> list[Supported]:
    """The largest parts that can go. One that only repeats a part already named is left out."""
    subject, found = probe.subject, []
    # Dropping a constraint shows first just beyond its own stretch of the boundary.
    near = probe.flanks[:, :, 2].reshape(len(probe.lo), -1)
    points = np.hstack([probe.clip(near), probe.random.permutation(probe.points, axis=1)])
    points = points[:, : max(2048, 16_000_000 // len(region.steps))]
    values = np.zeros((max(subject.axes) + 1, points.shape[1]))
    values[subject.axes] = points
    remaining, tried = region, set()

    def differs(survey: Survey) -> bool:
        return bool((survey.signs[survey.roots[0]] * survey.signs[survey.roots[1]] < 0).any())

    while not deadline.passed:
        trace = remaining.trace(values)
        for step, side in _idle_operands(remaining, trace):
            if (step, side) in tried or deadline.passed:
                continue
            tried.add((step, side))
            roots = subject.roots[0], without(subject, step, side)
            if tree := relations.prove(roots, lambda survey: survey.always(np.equal), differs, deadline):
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


def unsaturated(probe: Probe, level: Interval, kappa: float, deadline: Deadline) -> list[Supported]:
    """Branch and bound for the peak of G, given up as soon as that reaches the level."""
    subject, best, peak = probe.subject, probe.points[:, 0], -np.inf

    def consider(points: Floats) -> None:
        nonlocal best, peak
        values = np.nan_to_num(probe.value(subject.gate, points), nan=-np.inf)
        if values.max() > peak:
            best, peak = points[:, values.argmax()], values.max()

    def judge(cells: Interval) -> Judgement:
        consider(probe.clip(centres(cells)))
        found = subject.terms.enclose([subject.gate], cells)
        weights = shares_of(found.slopes.magnitude[0] * (cells.hi - cells.lo))
        return {"top": found.values.or_entire().hi[0], "weights": weights}

    consider(probe.points)
    cover, limit = Cover(subject, judge), float(level.lo)
    while peak < limit and cover.judged < budget(subject, 20_000) and not deadline.passed:
        # Past a first budget, only the finding itself is pursued.
        goal = min(peak + 0.01 * abs(peak), limit) if cover.judged < 4000 else limit
        if not len(
            chosen := cover.divisible(claimable(cover.facts["top"]) >= goal, cover.facts["top"], 2048)
        ):
            break
        cover.split(chosen)
    lo = float(subject.terms.values([subject.gate], around(decimals(best))).lo.item())
    hi = float(claimable(cover.facts["top"]).max())
    if not 0 < lo < limit:
        return []
    proved = hi < limit
    message = (
        f"the gate opens to at most {digits.above(1 / (1 + np.exp(-kappa * (hi if proved else lo))) + 1e-12)}"
    )
    remedy = f"Raise κ above {digits.above(kappa * float(level.hi) / lo, 3)}, or scale the constraints up."
    details = {"peak": [lo, hi]} if proved else {}
    return [
        (
            Finding("unsaturated", tuple(probe.full(best)), message, remedy, proved, details=details),
            cover.tree(),
        )
    ]


def scale_mismatch(probe: Probe) -> list[Supported]:
    """Compare the gate's slope at a typical boundary point of each atom."""
    subject, typical = probe.subject, []
    for atom, zeros in probe.zeros.items():
        zeros = probe.clip(zeros[:, probe.within(zeros)])
        ahead, behind = (
            probe.value(subject.gate, x)
            for x in probe.beside(subject.atoms[atom].place, zeros)[:, :, 4].swapaxes(0, 1)
        )
        if (zeros := zeros[:, np.sign(ahead) * np.sign(behind) < 0]).size:
            slopes = np.linalg.norm(probe.slope(subject.gate, zeros)[1] * probe.widths, axis=0)
            middle = np.argsort(slopes)[len(slopes) // 2]
            typical.append((slopes[middle], zeros[:, middle]))
    if len(typical) < 2:
        return []
    flat, steep = (pick(typical, key=lambda item: item[0])[1] for pick in (min, max))
    ratio = float((boundary_slope(subject, decimals(steep)) / boundary_slope(subject, decimals(flat))).lo)
    if not LEAST_RATIO <= ratio < np.inf:
        return []
    ratio, other = max(LEAST_RATIO, float(digits.below(ratio * (1 - 1e-9), 3))), probe.full(steep)
    there = digits.point_text(other)
    message = f"relative to the box, the gate is at least {ratio:g} times flatter here than at {there}"
    remedy = "Multiply each constraint by a constant so that their slopes are alike; no single κ serves both."
    details = {"other": other, "ratio": ratio}
    return [(Finding("scale-mismatch", tuple(probe.full(flat)), message, remedy, details=details), None)]
