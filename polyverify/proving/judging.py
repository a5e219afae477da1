"""Proving or refuting the requirements that the extremes do not settle: trends, and general conditions."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.claims.bounds import DIRECTIONS
from polyverify.claim_shapes import JudgedEntry, RequirementEntry
from polyverify.model import Model
from polyverify.progress import Progress, silent
from polyverify.proving.domains import require_values
from polyverify.proving.inquiry import Inquiry
from polyverify.search.branch_and_bound import Limits
from polyverify.search.prover import Aims, Proved
from polyverify.search.witness import Record


@dataclass(frozen=True)
class Ruling:
    """A requirement's entry in the claim, and what the search for its proof found."""

    entry: JudgedEntry
    proved: Proved = field(default_factory=lambda: Proved(np.zeros(0)))

    @property
    def trees(self) -> list[Json]:
        """What the certificate needs for this entry, which is nothing unless it is proved."""
        return self.proved.trees if self.entry["verdict"] == "proved" else []


def judge(inquiry: Inquiry, place: int, limits: Limits, progress: Progress = silent) -> Ruling:
    """Prove or refute one of an inquiry's requirements, which is a condition or a trend."""
    method = _judge_condition if "condition" in inquiry.requirements[place] else _judge_trend
    return method(inquiry, place, limits, progress)


def _judge_condition(inquiry: Inquiry, place: int, limits: Limits, progress: Progress) -> Ruling:
    """Prove that each part's node stays within its limit, or find a point at which one does not."""
    parts = inquiry.questions.conditions[place]
    nodes = [part.node for part in parts]
    quantities = {f"requirement {place}.{k}": inquiry.node(node) for k, node in enumerate(nodes)}
    values = inquiry.model.evaluate(inquiry.points, nodes)
    require_values("A requirement", inquiry.points[~np.isfinite(values).all(axis=1)])
    record = inquiry.climber(quantities)
    spreads = np.ptp(values, axis=0) + np.abs(np.nan_to_num(record.best, neginf=0))
    units = spreads + 1e-100

    def goals() -> Floats:
        is_refuted = (record.best > 1e-9 * spreads).any()
        return np.where(is_refuted, np.inf, -1e-12 * spreads - 1e-300)

    proved = inquiry.prover.prove(Aims(inquiry.domain, quantities, record, goals, units), limits, progress)
    holds = bool((proved.uppers <= [part.limit for part in parts]).all())
    suspects = list(record.at[np.argsort(-record.best / units)[:4], None])
    return Ruling(inquiry.judged(place, holds, suspects), proved)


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


def _judge_trend(inquiry: Inquiry, place: int, limits: Limits, progress: Progress) -> Ruling:
    """Prove that the slope against a trend stays at most 0, or find two points between which the output reverses."""
    model, required = inquiry.model, inquiry.requirements[place]
    domain, slope = inquiry.questions.against_trend(inquiry.program, dict(required))
    kept = [condition in domain.conditions for condition in inquiry.domain.conditions]

    def against(x: Floats) -> Floats:
        slopes = model.adjoints(model.values(x), model.outputs[required["output"]])[required["input"]]
        return np.where(inquiry.contains(x, kept), -DIRECTIONS[required["relation"]] * slopes, -np.inf)[None]

    def unproved() -> JudgedEntry:
        anchors = np.vstack([record.at, inquiry.points[:63]])
        reversal = worst_reversal(model, required, inquiry.box, anchors, inquiry.contains)
        return inquiry.judged(place, False, [reversal])

    def goals() -> Floats:
        return np.where(record.best > 1e-6 * unit, np.inf, 0.0)

    record = Record(against, inquiry.box, inquiry.slope_sample(2048))
    if (entry := unproved())["verdict"] == "refuted":
        return Ruling(entry)
    unit = np.abs(np.nan_to_num(against(inquiry.points[:256]), posinf=0, neginf=0)).max(axis=1) + 1e-100
    aims = Aims(domain, {f"requirement {place}": slope}, record, goals, unit)
    proved = inquiry.prover.prove(aims, limits, progress)
    return Ruling(inquiry.judged(place, True) if proved.uppers[0] <= 0 else unproved(), proved)
