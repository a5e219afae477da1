"""The order in which `bounds` spends its time: a little on what comes unasked, and the rest on what was asked."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.claims.bounds import DIRECTIONS, limit_holds, verdict
from polyverify.claim_shapes import BoundsClaim, ExtremesEntry, JudgedEntry, QuestionKeys, RequirementEntry
from polyverify.model import Model
from polyverify.progress import Progress, staged
from polyverify.proving.inquiry import Inquiry
from polyverify.proving.judging import Ruling, judge_condition, judge_trend, judged
from polyverify.search.branch_and_bound import Limits
from polyverify.verification.excursions import grid_excursions
from polyverify.verification.extremes import Extremes
from polyverify.verification.slopes import Slopes

DEFAULT_GAP = 1e-3
_SIDE_EFFORT = 100_000  # tuned: boxes times edges for the slopes, and again for the grids
_UNASKED_EFFORT = 5_000_000  # the same for extremes, where only requirements were asked for


class BoundsProposal(NamedTuple):
    """What the checker will be given."""

    claim: BoundsClaim
    proof: Json
    notes: Json


def _judge(
    inquiry: Inquiry, slopes: Slopes, question: QuestionKeys, place: int, limits: Limits, progress: Progress
) -> Ruling:
    required = question["requirements"][place]
    if "condition" in required:
        return judge_condition(inquiry, place, required, limits, progress)
    against = int(DIRECTIONS[required["relation"]] > 0), required["output"], required["input"]
    if question["of"] is None and slopes.uppers[against] <= 0:
        return Ruling(judged(inquiry, place, required, True, []))
    judgement = judge_trend(inquiry, place, required, limits, progress)
    if judgement.entry["verdict"] == "proved" and question["of"] is None and question["where"] is None:
        slopes.sharpened.append(against)
    return judgement


def _judged_limit(
    inquiry: Inquiry, place: int, required: RequirementEntry, outputs: list[ExtremesEntry]
) -> JudgedEntry:
    found, is_upper = outputs[required["output"]], "<" in required["relation"]
    holds = limit_holds(dict(required), found["max"][1] if is_upper else found["min"][0])
    return judged(inquiry, place, required, holds, [np.array([found["argmax" if is_upper else "argmin"]])])


def search_bounds(
    model: Model,
    question: QuestionKeys,
    gap: float | None,
    limits: Limits,
    seed: int,
    progress: Progress,
    known: Floats | None = None,
) -> BoundsProposal:
    """Answer the question with a claim. `gap` is the one asked for, if any."""
    requirements = question["requirements"]
    progress("Searching for extremes", 0)
    inquiry = Inquiry(model, question, seed, limits, known)
    extremes = Extremes(inquiry, DEFAULT_GAP if gap is None else gap, requirements)
    extremes.sharpen()
    limits = limits.sooner(4 * inquiry.prepared.seconds)

    side_limits = replace(limits.share(0.15), boxes=_SIDE_EFFORT // inquiry.prepared.edges)
    # Slopes ignore the conditions, and grids have nothing to do with formulas, so those questions get no search.
    slope_limits = side_limits if question["where"] is None else Limits(1)
    grid_limits = side_limits if question["of"] is None else Limits(1)
    slopes = Slopes(inquiry, slope_limits, staged(progress, "Bounding slopes"))
    grids, trees = grid_excursions(inquiry, grid_limits, staged(progress, "Following hidden nodes"))
    limits = limits.sooner(slopes.check_seconds)

    judgements: dict[int, Ruling] = {}
    places = [place for place, required in enumerate(requirements) if "limit" not in required]
    turns = len(places) + (1 if gap is not None or len(places) < len(requirements) else 0.1)
    for turn, place in enumerate(places):
        own = limits.share(1 / (turns - turn))
        judgement = judgements[place] = _judge(
            inquiry, slopes, question, place, own, staged(progress, "Judging")
        )
        trees += judgement.trees
        limits = limits.sooner(judgement.proved.check_seconds if judgement.proved else 0)

    report = staged(progress, "Bounding extremes")
    if requirements:
        extremes.search(limits, False, report)
    if requirements and gap is None:
        limits = replace(limits, boxes=_UNASKED_EFFORT // inquiry.prepared.edges)
    proved = extremes.search(limits, True, report)
    outputs = extremes.claim()

    entries = [
        judgements[place].entry if place in judgements else _judged_limit(inquiry, place, required, outputs)
        for place, required in enumerate(requirements)
    ]
    claim: BoundsClaim = {
        "verdict": "undecided",
        "box": question["box"],
        "where": question["where"],
        "of": question["of"],
        "gap": None if requirements else extremes.gap,
        "floor": float(extremes.floors.max()),
        "outputs": outputs,
        **slopes.claim(),
        "grids": grids,
        "requirements": entries,
    }
    claim["verdict"] = verdict(dict(claim))
    proof = {"choices": inquiry.prepared.choices, "trees": proved.trees + trees, "slopes": slopes.tree}
    searches = [proved, *(own.proved for own in judgements.values() if own.proved)]
    notes = {
        "timed_out": any(own.timed_out for own in searches),
        "boxes": sum(own.branches for own in searches),
    }
    return BoundsProposal(claim, proof, notes)
