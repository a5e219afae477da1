"""What a claim achieved, in the figures and words that every display shares.

A figure that follows from others is computed in exact arithmetic, and rounded to its safe side.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from polyverify.arrays import Json
from polyverify.claim_shapes import (
    AuditClaim,
    BoundsClaim,
    DistanceClaim,
    ExportClaim,
    ExtremesEntry,
    MergeableClaim,
    RegionsClaim,
    SpaceClaim,
)
from polyverify.class_texts import agreement_headline, robust_headline
from polyverify.digits import above, at_least, at_most, below, exact, outward, percentage, resolving

_SHOWN_SHARE = 1e-4  # of an output's span: printing moves an extreme by less than this


def tolerances(claim: DistanceClaim) -> list[float]:
    """A distance claim's eps for each output, which is infinite if none was given."""
    return claim.get("eps") or [math.inf] * len(claim["bounds"])


def bound_text(claim: DistanceClaim) -> str:
    """The bound on all outputs of a distance claim."""
    return at_most(claim["bound"], max(tolerances(claim)))


def bound_texts(claim: DistanceClaim) -> list[str]:
    """The bound on each output of a distance claim."""
    return list(map(at_most, claim["bounds"], tolerances(claim)))


def witness_value_text(claim: DistanceClaim) -> str:
    """The difference that a distance claim's witness is proved to reach."""
    witness = claim["witness"]
    return at_least(max(witness["value"], 0), tolerances(claim)[witness["output"]])


def extreme_texts(found: ExtremesEntry, gap: float | None = None) -> dict[str, tuple[str, str]]:
    """The ends of one output's `min` and `max`, with digits enough to show its span however far it is from 0."""
    span = found["max"][0] - found["min"][1]
    step = span * min(_SHOWN_SHARE, 0.1 * (gap or 1)) if span > 0 else None
    return {key: outward(found[key], 6, step) for key in ("min", "max")}


def _width(found: ExtremesEntry) -> Fraction:
    """The width of the wider of the two enclosures, of an output's minimum and of its maximum."""
    return max(Fraction(found[key][1]) - Fraction(found[key][0]) for key in ("min", "max"))


def bounds_headline(claim: BoundsClaim) -> str:
    """How well the extremes are known, against the gap that was asked for."""
    outputs = claim["outputs"]
    gap = claim["gap"]
    spans = [Fraction(found["max"][0]) - Fraction(found["min"][1]) for found in outputs]
    if min(spans) > 0:
        share = max(_width(found) / span for found, span in zip(outputs, spans, strict=True))
        known = f"the extremes are known to within {above(100 * share, 2)}% of the span"
    else:
        known = f"the extremes are known to within {above(max(map(_width, outputs)), 2)}"
    if verdicts := [required["verdict"] for required in claim["requirements"]]:
        count = verdicts.count(claim["verdict"])
        if len(verdicts) == 1:
            return f"the requirement is {claim['verdict']}; {known}"
        verb = "is" if count == 1 else "are"
        return f"{count} of {len(verdicts)} requirements {verb} {claim['verdict']}; {known}"
    if claim["verdict"] == "undecided":
        return f"{missed_gap(claim)}; {known}"
    return known if gap is None else f"{known} (a gap of {percentage(gap)} was asked for)"


def missed_gap(claim: BoundsClaim | DistanceClaim | SpaceClaim) -> str:
    """Why a claim without an eps or a requirement is undecided."""
    gap = claim.get("gap")
    return "the gap was not reached" if gap is None else f"the gap of {percentage(gap)} was not reached"


def distance_headline(claim: DistanceClaim) -> str:
    """The distance that was found, against the eps or the gap that was asked for."""
    least, most = witness_value_text(claim), bound_text(claim)
    between = f"the distance is between {least} and {most}" if claim["bound"] else "the distance is 0"
    if claim["eps"] is None:
        if claim["verdict"] == "undecided":
            return f"{missed_gap(claim)}; {between}"
        return f"{between}; no eps was given to judge it by"
    if claim["verdict"] == "refuted":
        limit = exact(claim["eps"][claim["witness"]["output"]])
        return f"the distance is at least {least}, which is more than the eps of {limit}"
    if claim["verdict"] == "undecided":
        return f"eps is not shown to be met or exceeded; {between}"
    if len(set(claim["eps"])) > 1:
        return f"the distance is at most {most}, and each output is within its eps"
    return f"the distance is at most {most}, within the eps of {exact(claim['eps'][0])}"


def audit_headline(claim: AuditClaim) -> str:
    """What an audit's verdict says of the gates' signs and saturation."""
    subject = "the gate" if len(claim["gates"]) == 1 else "each gate"
    if claim["verdict"] == "refuted":
        return "the gate has a fault" if len(claim["gates"]) == 1 else "a gate has a fault"
    if claim["verdict"] == "proved":
        return f"{subject} matches its region"
    if all(gate["signs_agree"] for gate in claim["gates"]):
        return "no sign is wrong, but saturation or the wanted reach is not proved"
    return "no fault was found, but not all are ruled out"


def share_texts(claim: SpaceClaim) -> tuple[str, str]:
    """The bounds on a design space's volume, as percentages of the box."""
    lo, hi = (100 * Fraction(end) for end in claim["volume"])
    digits = resolving(float(hi), 0.1 * float(hi - lo), 3)
    return f"{below(lo, digits)}%", f"{above(hi, digits)}%"


def space_headline(claim: SpaceClaim) -> str:
    """How much of the box meets the specification."""
    least, most = share_texts(claim)
    amount = f"at least {least}" if claim["volume"][1] == 1 else f"between {least} and {most}"
    known = f"{amount} of the box meets the specification"
    if claim["largest_box"] is None:
        return f"no safe box was proved; {known}"
    return known if claim["verdict"] == "proved" else f"{missed_gap(claim)}; {known}"


def export_headline(claim: ExportClaim) -> str:
    """The export's bound. An export exists only if it is proved, so there is no other outcome."""
    return f"it is within {bound_text(claim)} of the original model"


def remainder_text(claim: RegionsClaim) -> str:
    """The bound on how far a model is from its polynomials, on their cell."""
    return at_most(claim["remainder"], max(claim["eps"] or [math.inf]))


def regions_headline(claim: RegionsClaim) -> str:
    """The polynomial's remainder, if one was asked for."""
    if "remainder" not in claim:
        return ""
    reached = f"the polynomial is within {remainder_text(claim)} on its cell"
    return reached if claim["verdict"] == "proved" else f"the remainder asked for was not reached; {reached}"


def best_error_texts(claim: MergeableClaim) -> tuple[str, str]:
    """A lower and an upper bound on the error of the best polynomial for an edge."""
    return at_least(claim["lower"], claim["eps"]), at_most(claim["upper"], claim["eps"])


def mergeable_headline(claim: MergeableClaim) -> str:
    """Whether one polynomial can stand in for the edge."""
    lower, upper = best_error_texts(claim)
    subject = f"polynomial of degree {claim['degree']} stays within the tolerance of the edge"
    if claim["verdict"] == "proved":
        return f"a {subject}: on the whole interval it is off by at most {upper}"
    if claim["verdict"] == "refuted":
        return f"no {subject}: each is off by at least {lower} somewhere"
    return f"it was neither proved nor refuted that a {subject}"


_HEADLINES: dict[str, Callable[[Any], str]] = {
    "audit": audit_headline,
    "bounds": bounds_headline,
    "certify": distance_headline,
    "classes": agreement_headline,
    "compress": distance_headline,
    "export": export_headline,
    "mergeable": mergeable_headline,
    "regions": regions_headline,
    "robust": robust_headline,
    "space": space_headline,
}


def headline(kind: str, claim: Json) -> str:
    """What a claim of any kind achieved, as a clause to follow its verdict. It is empty if that says it all."""
    return _HEADLINES[kind](claim)
