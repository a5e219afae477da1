"""Proving or refuting the requirements that the extremes do not settle: trends, and general conditions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.claims.bounds import DIRECTIONS
from polyverify.claim_shapes import JudgedEntry, RequirementEntry
from polyverify.model import Model
from polyverify.progress import Progress
from polyverify.proving.domains import meeting_conditions, require_defined
from polyverify.proving.inquiry import Inquiry
from polyverify.search.branch_and_bound import Limits
from polyverify.search.prover import Aims, Proved
from polyverify.search.sampling import Landmarks
from polyverify.search.witness import Record


@dataclass(frozen=True)
class Ruling:
    """A requirement's entry in the claim, and what the search for its proof found."""

    entry: JudgedEntry
    proved: Proved | None = None

    @property
    def trees(self) -> list[Json]:
        return self.proved.trees if self.proved and self.entry["verdict"] == "proved" else []


def judged(
    inquiry: Inquiry, place: int, required: RequirementEntry, holds: bool, suspects: list[Floats]
) -> JudgedEntry:
    """The entry for a requirement that `holds`, or else that one of the suspect sets of points may refute."""
    if holds:
        return {**required, "points": [], "verdict": "proved"}
    for points in suspects:
        if inquiry.is_violated(place, required, points):
            return {**required, "points": points.tolist(), "verdict": "refuted"}
    return {**required, "points": [], "verdict": "undecided"}


def judge_condition(
    inquiry: Inquiry, place: int, required: RequirementEntry, limits: Limits, progress: Progress
) -> Ruling:
    """Each part's node must stay at most 0, or below it."""
    parts = inquiry.questions.conditions[place]
    quantities = {f"requirement {place}.{k}": inquiry.quantity(part.node) for k, part in enumerate(parts)}
    values = inquiry.model.evaluate(inquiry.points, [part.node for part in parts])
    require_defined("A requirement", inquiry.points, values)
    record = inquiry.climber(quantities)
    spreads = np.ptp(values, axis=0) + np.abs(np.nan_to_num(record.best, neginf=0))

    def goals() -> Floats:
        return (
            np.full(len(parts), np.inf) if (record.best > 1e-9 * spreads).any() else -1e-12 * spreads - 1e-300
        )

    proved = inquiry.prover.prove(
        Aims(inquiry.domain, quantities, record, goals, spreads + 1e-100), limits, progress
    )
    holds = (proved.uppers <= [math.nextafter(0, -1) if part.strict else 0.0 for part in parts]).all()
    suspects = list(record.at[np.argsort(-record.best / (spreads + 1e-100))[:4], None])
    return Ruling(judged(inquiry, place, required, bool(holds), suspects), proved)


def worst_reversal(
    model: Model,
    required: RequirementEntry,
    box: Floats,
    anchors: Floats,
    contains: Callable[[Floats], Bools],
) -> Floats:
    """Two points of a domain, apart in one input, between which the output moves furthest against a trend.

    They are sought on the lines through the `anchors`, most finely next to the first.
    """
    side, sign = required["input"], DIRECTIONS[required["relation"]]
    lo, hi = box[side]
    near = anchors[0, side] + (hi - lo) * np.outer([-1, 1], np.geomspace(1e-13, 0.1, 25)).ravel()
    stations = np.unique(np.clip([*np.linspace(lo, hi, 65), *near], lo, hi))
    lines = anchors[:, None].repeat(len(stations), axis=1)
    lines[:, :, side] = stations
    points = lines.reshape(-1, model.inputs)
    heights = sign * model.evaluate(points, [model.outputs[required["output"]]]).reshape(len(lines), -1)
    inside = contains(points).reshape(heights.shape)
    earlier = np.where(inside, heights, -np.inf)
    falls = np.where(inside, np.maximum.accumulate(earlier, axis=1) - heights, -np.inf)
    line, end = np.unravel_index(falls.argmax(), falls.shape)
    return np.asarray(lines[line, [earlier[line, : end + 1].argmax(), end]])


def _reversal(inquiry: Inquiry, required: RequirementEntry, steepest: Floats) -> Floats:
    anchors, contains = (
        np.vstack([steepest, inquiry.points[:63]]),
        partial(meeting_conditions, inquiry.preparation),
    )
    return worst_reversal(inquiry.model, required, inquiry.box, anchors, contains)


def judge_trend(
    inquiry: Inquiry, place: int, required: RequirementEntry, limits: Limits, progress: Progress
) -> Ruling:
    """The slope against the trend must stay at most 0."""
    model, sign, points = inquiry.model, DIRECTIONS[required["relation"]], inquiry.points
    domain, slope = inquiry.questions.against_trend(inquiry.prepared.program, dict(required))
    kept = [own in domain.conditions for own in inquiry.domain.conditions]

    def against(x: Floats) -> Floats:
        slopes = model.adjoints(model.values(x), model.outputs[required["output"]])[required["input"]]
        return np.where(meeting_conditions(inquiry.preparation, x, kept), -sign * slopes, -np.inf)[None]

    near_features = Landmarks(model, points).between(points[:256], points[1:257], 256)
    record = Record(against, inquiry.box, np.vstack([points[:2048], near_features]))
    entry = judged(inquiry, place, required, False, [_reversal(inquiry, required, record.at[0])])
    if entry["verdict"] == "refuted":
        return Ruling(entry)
    unit = np.abs(np.nan_to_num(against(points[:256]), posinf=0, neginf=0)).max(axis=1) + 1e-100
    aims = Aims(
        domain,
        {f"requirement {place}": slope},
        record,
        lambda: np.where(record.best > 1e-6 * unit, np.inf, 0.0),
        unit,
    )
    proved = inquiry.prover.prove(aims, limits, progress)
    suspects = [] if proved.uppers[0] <= 0 else [_reversal(inquiry, required, record.at[0])]
    return Ruling(judged(inquiry, place, required, not suspects, suspects), proved)
