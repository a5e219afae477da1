"""The guarantee behind `compress --require`: limits, conditions and trends hold of the compressed model."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.claim_shapes import JudgedEntry
from polyverify.claim_texts import required_text
from polyverify.compression.guarantees import Examination
from polyverify.compression.mending import Excesses, Mender
from polyverify.digits import point_text
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import Condition, conjuncts, excess, holds
from polyverify.proving.distance import Comparison
from polyverify.proving.inquiry import Inquiry
from polyverify.proving.judging import judge, worst_reversal
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import survey
from polyverify.statements.requirements import Requirement, Trend, claim_entries, requirement_text

_STEP = 1e-3  # of a side: how far apart the two points are at which a trend is sampled
_TRIED_ERRORS = 1024
_NEIGHBOURS = 48  # points around a counterexample that join the sample


def _place(points: Sequence[Sequence[float]]) -> str:
    """A counterexample's points, for a message."""
    return " and ".join(map(point_text, points))


def _condition_excesses(condition: Condition, model: Model, points: Floats, units: Floats) -> Excesses:
    """Each value is about how many `units` the outputs would have to move for the condition to hold."""
    values = np.hstack([points, model.evaluate(points)]).T
    nudges = np.hstack([np.zeros((len(units), model.inputs)), np.diag(1e-3 * units)])
    here = excess(condition, values)
    slopes = np.nan_to_num([1e3 * (excess(condition, values + nudge[:, None]) - here) for nudge in nudges])
    steepness = np.abs(slopes).sum(axis=0)
    movable = np.isfinite(here) & (steepness > 0)
    weights = slopes[:, movable].T / steepness[movable, None] / units
    return Excesses(here[movable] / steepness[movable], points[None, movable], weights[None])


def _trend_excesses(trend: Trend, model: Model, pairs: Floats, width: float, units: Floats) -> Excesses:
    """Each value is how many `units` the output would move the wrong way across the box, at that pair's slope."""
    sign = 1 if trend.direction == "increasing" else -1
    scale = sign * width / units[trend.output] / (pairs[1] - pairs[0])[:, trend.input]
    weights = np.zeros((2, len(scale), len(units)))
    weights[:, :, trend.output] = scale, -scale
    start, end = (model.evaluate(points)[:, trend.output] for points in pairs)
    return Excesses(scale * (start - end), pairs, weights)


class KeptRequirements:
    """The guarantee that some requirements hold on the original's `domain`.

    With `eps`, what no model that near the original can keep is refused at once. Counterexamples to one
    candidate help to mend the next.
    """

    key = "requirements"

    def __init__(
        self,
        requirements: Sequence[Requirement],
        domain: ConditionedBox,
        seed: int,
        eps: Floats | None = None,
    ) -> None:
        self._requirements, self._domain = requirements, domain
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._points = domain.moved_inside(survey([domain.model], domain.box, self._rng), self._rng)
        self._entries = [
            entry for own in requirements for entry in claim_entries(own, domain.model, as_limits=False)
        ]
        for own in requirements:
            if eps is not None and (points := self._beyond_repair(own, eps)) is not None:
                raise InputError(
                    f"The original breaks {requirement_text(own, domain.model)[:200]} by more than eps can "
                    f"make up, at {_place(points.tolist())}; loosen it, or confine it with --box or --where."
                )

    def _pairs(self, side: int) -> Floats:
        """Each point of the sample with a neighbour along that input: shape (2, n, inputs)."""
        lo, hi = self._domain.box[side]
        pairs = np.stack([self._points, self._points])
        pairs[:, :, side] = np.clip(pairs[:, :, side] + _STEP * (hi - lo) * np.array([[-0.5], [0.5]]), lo, hi)
        usable = self._domain.contains(pairs[0]) & self._domain.contains(pairs[1])
        return pairs[:, usable & (pairs[0, :, side] < pairs[1, :, side])]

    def _excesses(self, units: Floats, model: Model) -> list[Excesses]:
        """How far a model is from breaking each requirement at the sampled points, in `units` of its outputs."""
        found = []
        for own in self._requirements:
            if isinstance(own, Trend):
                width = float(np.ptp(self._domain.box[own.input]))
                found.append(_trend_excesses(own, model, self._pairs(own.input), width, units))
            else:
                found += [_condition_excesses(part, model, self._points, units) for part in conjuncts(own)]
        return found

    def _far_from_holding(self, condition: Condition, eps: Floats) -> Floats | None:
        """A point that is clearly too far by the condition's slopes, and at which no sampled error helps."""
        original = self._domain.model
        point = _condition_excesses(condition, original, self._points, eps).worst(1.5).points[0, :1]
        if not len(point):
            return None
        errors = eps * np.clip(self._rng.uniform(-2, 2, (_TRIED_ERRORS, len(eps))), -1, 1)
        values = np.hstack([point.repeat(len(errors), axis=0), original.evaluate(point) + errors])
        return None if holds(condition, values.T).any() else point

    def _beyond_repair(self, requirement: Requirement, eps: Floats) -> Floats | None:
        """Points at which the original breaks it by more than a model within eps could make up, if any are found."""
        original, box = self._domain.model, self._domain.box
        if not isinstance(requirement, Trend):
            parts = (self._far_from_holding(own, eps) for own in conjuncts(requirement))
            return next((point for point in parts if point is not None), None)
        slopes = _trend_excesses(requirement, original, self._pairs(requirement.input), 1.0, eps).worst(0.0)
        if not len(slopes.values):
            return None
        (entry,) = claim_entries(requirement, original)
        pair = worst_reversal(original, entry, box, slopes.points[0, :64], self._domain.contains)
        fall = np.ptp(original.evaluate(pair)[:, requirement.output])
        return pair if fall > 2 * eps[requirement.output] else None  # both ends may move by eps

    def mended(self, candidate: Model, allowed: Floats, worst: Floats) -> Model:
        """The candidate, moved so that it meets the requirements at the sampled points if it can be."""
        excesses_of = partial(self._excesses, allowed)
        if all((own.values <= 0).all() for own in excesses_of(candidate)):
            return candidate
        mender = Mender(self._domain.model, candidate, np.vstack([worst, self._points]), allowed)
        return mender.mended(excesses_of)

    def _remember(self, points: Floats) -> None:
        """Add a counterexample to the sample, with points around it, and between its two if it is a trend's."""
        shares = self._rng.random((_NEIGHBOURS, 1))
        between = points[0] + shares * (points[-1] - points[0])
        spread = np.geomspace(1e-4, 0.05, _NEIGHBOURS)[:, None] * np.ptp(self._domain.box, axis=1)
        around = between + spread * self._rng.normal(size=between.shape)
        fresh = np.clip(np.vstack([points, between, around]), *self._domain.box.T)
        self._points = np.vstack([fresh[self._domain.contains(fresh)], self._points])

    def examine(self, candidate: Model, comparison: Comparison, limits: Limits) -> Examination:
        """Prove each requirement of a candidate in turn, and stop at the first that fails."""
        domain = ConditionedBox(candidate, self._domain.box, candidate.where, self._points[:512])
        inquiry = Inquiry(domain, self._entries, self._seed, limits)
        entries: list[JudgedEntry] = []
        trees: list[Json] = []
        seconds = inquiry.prepared.seconds
        for place, required in enumerate(self._entries):
            found = judge(inquiry, place, limits.share(1 / (len(self._entries) - place)))
            text = required_text(required, candidate)[:200]
            if found.entry["verdict"] == "refuted":
                self._remember(np.array(points := found.entry["points"]))
                return Examination(fault=f"breaks {text} at {_place(points)}")
            if found.entry["verdict"] != "proved":
                fault = f"could not be proved to keep {text}"
                return Examination(timed_out=found.proved.timed_out, fault=fault)
            entries.append(found.entry)
            trees += found.trees
            seconds += found.proved.check_seconds
        proof = {"choices": inquiry.prepared.choices, "trees": trees}
        return Examination({"requirements": entries}, {self.key: proof}, seconds)
