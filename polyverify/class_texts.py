"""Claims about classes and robustness in the words and figures that every display shares."""

import math
from collections import Counter
from fractions import Fraction

from polyverify.arrays import Json
from polyverify.claim_shapes import AgreementClaim, MarginEntry, RobustClaim, RowEntry, stated
from polyverify.claim_texts import Named
from polyverify.digits import at_least, at_most, below, exact, percentage


def class_label(number: int, model: Named, threshold: float | None) -> str:
    """A class's name: that of its output or, for a model with one output, its side of the threshold."""
    if threshold is None:
        return model.output_names[number]
    return f"{model.output_names[0]} {'>' if number else '<'} {exact(threshold)}"


def lead_meaning(claim: MarginEntry) -> str:
    """How far ahead the top class is, which a margin bounds, in words that follow "a lead is"."""
    head, threshold = claim["heads"][0], claim["threshold"]
    if threshold is None:
        score = "output" if head is None else f"score before the {head} (logit)"
        return f"the top {score} minus the next highest"
    if head is None:
        return f"the output's distance from the threshold of {exact(threshold)}"
    return f"the distance of the score before the sigmoid (logit) from where the output is {exact(threshold)}"


def _limit(claim: MarginEntry) -> float:
    """The margin that was asked for, or infinity if none was."""
    return math.inf if claim["limit"] is None else float(claim["limit"])


def margin_text(claim: MarginEntry) -> str:
    """The proved margin, rounded up, with digits enough to compare it with the one asked for."""
    return at_most(claim["margin"], _limit(claim))


def overturned_text(claim: MarginEntry) -> str:
    """The lead that the witness is proved to have."""
    return at_least(stated(claim["witness"])["value"], _limit(claim))


def margin_shortfall(claim: AgreementClaim) -> str:
    """Why a claim of agreement is refuted or undecided."""
    if claim["verdict"] == "refuted":
        limit = exact(stated(claim["limit"]))
        return f"a lead of at least {overturned_text(claim)} is overturned, more than the margin of {limit}"
    if claim["limit"] is not None:
        return f"the margin of {exact(claim['limit'])} is neither proved nor refuted"
    if claim["witness"] is None:
        return "no input was found at which the classes differ, but one is not ruled out"
    return f"the gap of {percentage(stated(claim['gap']))} was not reached"


def agreement_headline(claim: AgreementClaim) -> str:
    """The margin that was found, against the limit or the gap that was asked for."""
    if claim["verdict"] == "refuted":
        return margin_shortfall(claim)
    holds = f"the classes agree wherever the lead is above {margin_text(claim)}"
    return holds if claim["verdict"] == "proved" else f"{margin_shortfall(claim)}; {holds}"


def witness_classes(claim: MarginEntry, model: Named, first: str, second: str) -> str:
    """What the two models make of the witness."""
    picked, rival = (class_label(k, model, claim["threshold"]) for k in stated(claim["witness"])["classes"])
    return f"{first} picks {picked} with a lead of at least {overturned_text(claim)}, but {second} prefers {rival}"


def row_counts_text(counts: Json) -> str:
    """How the known rows stand to the margin, from the note `row_counts`."""
    inside = int(counts["inside"])
    outside = int(counts["rows"]) - inside
    text = f"{int(counts['beyond_margin']):,} of {inside:,} rows lead by more than the margin"
    text += f", and the models disagree on {int(counts['disagreeing']):,}"
    return text + (f"; {outside:,} more lie outside the domain" if outside else "")


def _kept_text(claim: RobustClaim) -> str:
    """What a claim of `robust` keeps around a row: its class, or its outputs within eps."""
    if (eps := claim["eps"]) is None:
        if claim["threshold"] is None:
            return "the class stays"
        return f"the output stays on its side of {exact(claim['threshold'])}"
    if len(set(eps)) > 1:
        return "each output stays within its eps"
    return f"{'the' if len(eps) == 1 else 'each'} output stays within {exact(eps[0])}"


def has_units(claim: RobustClaim) -> bool:
    """Whether some input moves by a multiple of the radius, and not by the radius itself."""
    return set(claim["units"]) != {1}


def _withstood_text(claim: RobustClaim, radius: float) -> str:
    """What stays around a row within this radius."""
    unit = " times its unit" if has_units(claim) else ""
    return f"{_kept_text(claim)} when each input moves by up to {exact(radius)}{unit}"


def holding_radii(claim: RobustClaim) -> list[float]:
    """For a claim that finds each row's largest radius: those proved to hold, or 0, in ascending order."""
    return sorted(row["radius"][0] or 0.0 for row in claim["rows"])


def weakest_rows(claim: RobustClaim) -> list[tuple[int, RowEntry]]:
    """The rows that are not proved, numbered from 1. If each has its own radius: all, the smallest first."""
    numbered = enumerate(claim["rows"], 1)
    if claim["radius"] is None:
        return sorted(numbered, key=lambda pair: pair[1]["radius"][0] or 0)
    return [(number, row) for number, row in numbered if row["verdict"] != "proved"]


def robust_headline(claim: RobustClaim) -> str:
    """For how many rows the claim is proved, and at which radius."""
    counts = Counter(row["verdict"] for row in claim["rows"])
    rows = len(claim["rows"])
    of_rows = f"{counts['proved']:,} of {rows:,} {'row' if rows == 1 else 'rows'}"
    if claim["radius"] is None:
        known = f"known to within {percentage(stated(claim['gap']))}, or is at least {exact(claim['most'])}"
        text = f"the largest radius is {known}, for {of_rows}"
        if median := holding_radii(claim)[rows // 2]:
            text += f"; for half of all rows or more, {_withstood_text(claim, median)}"
        return text
    share = below(Fraction(100 * counts["proved"], rows), 3)
    others = "".join(f"; {counts[word]:,} {word}" for word in ("refuted", "undecided") if counts[word])
    return f"for {of_rows} ({share}%), {_withstood_text(claim, claim['radius'])}{others}"
