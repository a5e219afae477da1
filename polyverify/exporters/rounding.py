"""Finding the evidence for what rounding adds to an export's error."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.analysis import Analysis, ExactFlow
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.flow import Flow
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.pins import Pins
from polyverify.checker.claims.export.program import Code
from polyverify.checker.claims.export.shared import ModelFile
from polyverify.claim_shapes import stated
from polyverify.exporters.domains import find_domains
from polyverify.exporters.job import Job
from polyverify.exporters.pinning import disturbed_choices, nested
from polyverify.model import Model
from polyverify.progress import staged
from polyverify.proving.distance import Proposal
from polyverify.search.bisection import Problem, bisect
from polyverify.search.branch_and_bound import Limits, Outcome, claimable
from polyverify.search.preparation import MOST_VARIABLES, Preparation

# Tuned shares of the compression's bound.
SMALL_SHARE = 0.004  # no further splitting below it
GOOD_SHARE = 0.02  # enough, once splitting has become expensive
_CHEAP_BOXES = 1 << 15  # tuned
_HOPELESS_BOXES = 1 << 9
_MOST_BOXES = 1 << 19
_ROUNDS = 4

# Makes a flow's program, from the domain of each source of edges and the band of each gate's step.
Writer = Callable[[Flow, Sequence[SourceRange], Mapping[int, float]], Json]


@dataclass(frozen=True)
class Plan:
    """One way to write and to prove an export.

    `models` are the exported one and, if the inputs are to move in it, the original. `pins` are the nodes whose
    rounding is set against the original. Without a writer there is no code, and only the inputs are rounded.
    The `domains` of the tables are found if they are not given. The functions in `unscaled` get their
    argument from steps. `ranges` is the certificate's proof of narrow ranges for hidden nodes.
    """

    models: Sequence[Model]
    inputs: Inputs
    write: Writer | None = None
    pins: Sequence[int] = ()
    domains: Sequence[list[list[float]]] | None = None
    unscaled: Sequence[str] = ()
    ranges: Json | None = None


@dataclass(frozen=True)
class ProvedRounding:
    """The evidence for an export's bounds: `exact` for each output before any rounding, plus what that `added`."""

    analysis: Analysis
    proof: Json
    exact: Floats
    added: Floats
    notes: Json

    @property
    def bounds(self) -> Floats:
        """The distance from the original to the export, for each output."""
        return claimable((Interval(self.exact) + self.added).hi)

    @property
    def code(self) -> Code:
        """The program, of a plan that has a writer."""
        return stated(self.analysis.code)

    def after(self, distance: Proposal, before: Floats) -> "ProvedRounding":
        """The same, where the exact part is a distance claim within the proof, on top of the bounds `before`."""
        exact = (Interval(before) + np.array(distance.claim["bounds"])).hi
        notes = {
            "boxes": self.notes["boxes"] + distance.notes["boxes"],
            "timed_out": self.notes["timed_out"] or distance.notes["timed_out"],
        }
        return replace(self, proof=self.proof | {"distance": nested(distance)}, exact=exact, notes=notes)


class RoundingSearch:
    """Finds the proof for one plan. The proof is kept as JSON, and read as the checker will read it.

    The analysis assumes an *allowance* for each table's range, each gate's band and each pin's radius, and says
    what it *needs* of each. Allowances grow until they cover the needs.
    """

    def __init__(self, job: Job, plan: Plan) -> None:
        self.job, self.plan = job, plan
        self.files = [ModelFile(model.content) for model in plan.models]
        box = np.column_stack([plan.inputs.box.lo, plan.inputs.box.hi])
        self.prepared = [Preparation([model], box, job.points).build() for model in plan.models]
        self.pins = Pins(dict.fromkeys(plan.pins, 0.0))
        self.bands: dict[int, float] = {}
        self.proof: Json = {"flows": [{"choices": one.choices, "domains": []} for one in self.prepared]}
        if plan.unscaled:
            self.proof["unscaled"] = list(plan.unscaled)
        if plan.ranges:
            self.proof["ranges"] = plan.ranges

    def run(self) -> ProvedRounding | None:
        """Search for the proof. None if some value has no finite bound."""
        flows = self._flows()
        self.job.progress("Bounding the hidden values", 0)
        for place, hints in enumerate(self.proof["flows"]):
            hints["domains"] = self._domains(flows[place], place)
            if not np.isfinite(hints["domains"]).all():
                return None
        self.job.progress("Writing the tables", 0)
        analysis = self._analysis(flows)
        if analysis.bands or self.pins:
            analysis = self._allow(analysis, analysis.run(self._sample).needs.max(axis=1))
        for _ in range(_ROUNDS):
            outcome = self._split(analysis)
            added, needs = np.split(outcome.uppers, [len(self.job.proved)])
            if not np.isfinite(outcome.uppers).all():
                break
            if (needs <= list(analysis.allowances.values())).all():
                proof = self.proof | {"tree": outcome.tree, "distance": None}
                notes = {"boxes": outcome.boxes, "timed_out": outcome.timed_out}
                return ProvedRounding(analysis, proof, self.job.proved, added, notes)
            analysis = self._allow(analysis, needs)
        return None

    @property
    def _splittable(self) -> bool:
        """Whether the inputs are so few that halving the box pays."""
        return 0 < len(self.prepared[0].choices["variables"]) <= MOST_VARIABLES

    @cached_property
    def _sample(self) -> Interval:
        """Points at which to estimate errors. A wide network gets only one, which spares its tables much memory."""
        count = min(1024, self.prepared[0].batch) if self._splittable else 1
        return Interval(self.job.points[:count].T)

    def _flows(self) -> list[ExactFlow]:
        """The exact flows for the present radii of the pins."""
        self.proof["pins"] = [list(pin) for pin in self.pins.items()]
        if self.pins:
            choices = disturbed_choices(self.plan.models[0], self.plan.inputs.box, self.job.points, self.pins)
            self.proof["flows"][0]["choices"] = choices | {"variables": self.prepared[0].choices["variables"]}
        return ExactFlow.read(self.files, self.plan.inputs.box, self.job.precision, self.proof)

    def _domains(self, exact: ExactFlow, place: int) -> list[list[float]]:
        """The [lo, hi, work] of each source of edges in the flow at `place`."""
        if self.plan.domains is not None:
            return list(map(list, self.plan.domains[place]))
        limits = Limits(_CHEAP_BOXES, self.job.deadline.share(0.15))
        domains = find_domains(exact, self.prepared[place], self.job.points, self.plan.inputs, limits)
        return [list(astuple(domain)) for domain in domains]

    def _analysis(self, flows: Sequence[ExactFlow]) -> Analysis:
        """Write the program for the present domains and bands, and prepare its error analysis."""
        if self.plan.write:
            domains = [SourceRange(*domain) for domain in self.proof["flows"][0]["domains"]]
            self.proof["program"] = self.plan.write(flows[0].flow, domains, self.bands)
        return Analysis(flows, self.plan.inputs, self.proof)

    def _allow(self, analysis: Analysis, needs: Floats) -> Analysis:
        """Raise each allowance that falls short, with room to spare."""
        for (key, allowed), need in zip(analysis.allowances.items(), needs.tolist(), strict=True):
            place, (kind, value) = key
            flow = analysis.flows[place].flow
            if not allowed < need < np.inf:
                continue
            if kind == "band":
                step = analysis.flows[0].flow.places[value]
                self.bands[step] = max(self.bands.get(step, 0.0), self.job.precision.first_from(1.5 * need))
            elif kind == "pin":
                self.pins[flow.nodes[value]] = 1.5 * need
            else:
                domain = self.proof["flows"][place]["domains"][flow.sources.index(value)]
                if kind == "high":
                    domain[1] = 2 * need - allowed
                else:
                    domain[0] = allowed - 2 * need
        return self._analysis(self._flows() if self.pins else analysis.flows)

    def _split(self, analysis: Analysis) -> Outcome:
        """Bound the whole box in one pass. Split it only while an allowance fails or a bound is far too high."""
        job = self.job
        work = 0
        seen = analysis.run(self._sample).added.max(axis=1) if self._splittable else np.zeros(len(job.proved))
        allowances = np.array(list(analysis.allowances.values()))

        def bound(boxes: Interval) -> tuple[Floats, None]:
            nonlocal work
            work += boxes.lo.shape[1]
            rounding = analysis.run(boxes)
            return np.vstack([rounding.added, rounding.needs]), None

        def explore(lo: Floats, hi: Floats, thorough: bool) -> None:
            if thorough:
                np.fmax(seen, analysis.run(Interval((0.5 * lo + 0.5 * hi).T)).added.max(axis=1), out=seen)

        def aims() -> Floats:
            share = SMALL_SHARE if work < _CHEAP_BOXES else GOOD_SHARE
            near = np.maximum(1.25 * np.nan_to_num(seen), share * job.proved) + 1e-300
            room = 0.99 * job.room
            return np.where(seen < room, np.minimum(near, room), near)

        # An allowance must hold, whereas a bound may fall short: so its excess counts for much more.
        units = np.concatenate([aims(), 1e-6 * (np.abs(allowances) + 1e-30)])
        problem = Problem(bound, explore, lambda: np.concatenate([aims(), allowances]), units)
        boxes = _MOST_BOXES if job.compression else _CHEAP_BOXES
        if (seen > job.room).any():  # no splitting can meet eps, so leave the time to another plan
            boxes = _HOPELESS_BOXES
        limits = Limits(boxes if self._splittable else 1, job.deadline.share(0.4 if self.pins else 0.6))
        return bisect(self.prepared[0], problem, limits, staged(job.progress, "Bounding the rounding"))
