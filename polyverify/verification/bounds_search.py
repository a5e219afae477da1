"""The order in which `bounds` spends its time: a little on what comes unasked, and the rest on what was asked."""

from dataclasses import replace

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.bounds import DIRECTIONS, verdict
from polyverify.claim_shapes import BoundsClaim, ExtremesEntry
from polyverify.progress import Progress, staged
from polyverify.proving.inquiry import Inquiry
from polyverify.proving.judging import Ruling, judge
from polyverify.search.branch_and_bound import Limits
from polyverify.verification.excursions import grid_excursions
from polyverify.verification.extremes import Extremes
from polyverify.verification.slopes import Slopes

DEFAULT_GAP = 1e-3
_SIDE_EFFORT = 100_000  # tuned: boxes times edges for the slopes, and again for the grids
_UNASKED_EFFORT = 5_000_000  # the same for extremes, where only requirements were asked for


def _judge(inquiry: Inquiry, slopes: Slopes, place: int, limits: Limits, progress: Progress) -> Ruling:
    """Judge a condition or a trend. A trend may follow from the slopes; and once proved, it may sharpen them."""
    required = inquiry.requirements[place]
    if "condition" in required or inquiry.question["of"] is not None:
        return judge(inquiry, place, limits, progress)
    against = int(DIRECTIONS[required["relation"]] > 0), required["output"], required["input"]
    if slopes.uppers[against] <= 0:
        return Ruling(inquiry.judged(place, True))
    ruling = judge(inquiry, place, limits, progress)
    if ruling.entry["verdict"] == "proved" and not inquiry.stated.where:
        slopes.uppers[against] = 0.0
    return ruling


def _judge_limit(inquiry: Inquiry, place: int, outputs: list[ExtremesEntry]) -> Ruling:
    """Judge a limit on one output by the enclosure of its extreme, and by that one's witness."""
    required = inquiry.requirements[place]
    witness = outputs[required["output"]]["argmax" if "<" in required["relation"] else "argmin"]
    holds = inquiry.questions.limit_follows(dict(required), outputs)
    return Ruling(inquiry.judged(place, holds, [np.array([witness])]))


def search_bounds(
    inquiry: Inquiry, gap: float | None, limits: Limits, progress: Progress
) -> tuple[BoundsClaim, Json, Json]:
    """The claim that answers an inquiry, its proof, and the notes. `gap` is the one asked for, if any."""
    question, requirements = inquiry.question, inquiry.requirements
    extremes = Extremes(inquiry, DEFAULT_GAP if gap is None else gap)
    limits = limits.sooner(4 * inquiry.prepared.seconds)

    side_limits = replace(limits.share(0.15), boxes=_SIDE_EFFORT // inquiry.prepared.edges)
    # Slopes ignore the conditions, and grids have nothing to do with formulas, so those questions get no search.
    slope_limits = side_limits if question["where"] is None else Limits(1)
    grid_limits = side_limits if question["of"] is None else Limits(1)
    slopes = Slopes(inquiry, slope_limits, staged(progress, "Bounding slopes"))
    grids, trees = grid_excursions(inquiry, grid_limits, staged(progress, "Following hidden nodes"))
    limits = limits.sooner(slopes.check_seconds)

    rulings: dict[int, Ruling] = {}
    places = [place for place, required in enumerate(requirements) if "limit" not in required]
    turns = len(places) + (1 if gap is not None or len(places) < len(requirements) else 0.1)
    for turn, place in enumerate(places):
        turn_limits = limits.share(1 / (turns - turn))
        rulings[place] = _judge(inquiry, slopes, place, turn_limits, staged(progress, "Judging"))
        trees += rulings[place].trees
        limits = limits.sooner(rulings[place].proved.check_seconds)

    report = staged(progress, "Bounding extremes")
    if requirements:
        extremes.search(limits, False, report)
    if requirements and gap is None:
        limits = replace(limits, boxes=_UNASKED_EFFORT // inquiry.prepared.edges)
    proved = extremes.search(limits, True, report)
    outputs = extremes.claim()

    judged = [rulings.get(k) or _judge_limit(inquiry, k, outputs) for k in range(len(requirements))]
    claim: BoundsClaim = {
        "verdict": "undecided",
        **question,
        "gap": None if requirements else extremes.gap,
        "floor": extremes.floor,
        "outputs": outputs,
        **slopes.claim(),
        "grids": grids,
        "requirements": [ruling.entry for ruling in judged],
    }
    claim["verdict"] = verdict(dict(claim))
    proof = {"choices": inquiry.prepared.choices, "trees": proved.trees + trees, "slopes": slopes.tree}
    searches = [proved, *(ruling.proved for ruling in judged)]
    timed_out = any(search.timed_out for search in searches)
    return claim, proof, {"timed_out": timed_out, "boxes": sum(search.branches for search in searches)}
