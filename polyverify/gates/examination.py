"""Everything about one gate: the searches in order, and what they add to the bundle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from polyverify import digits
from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.subject import MAX_AXES, decimals, split_gate, threshold
from polyverify.checker.network.formula import read_steps
from polyverify.errors import InputError
from polyverify.gates import remarks
from polyverify.gates.boundary import Boundary
from polyverify.gates.covers import Cover
from polyverify.gates.domain import Undefined, require_defined
from polyverify.gates.faults import Faults
from polyverify.gates.findings import Finding, Supported
from polyverify.gates.measures import count_components, enclose_volume, trivial_volume
from polyverify.gates.probes import Probe
from polyverify.gates.reach import PASSES_TO_START, Reach, enclose_blur, enclose_reach, least_kappa
from polyverify.gates.recognition import Recogniser
from polyverify.gates.relations import Relations
from polyverify.gates.rescaling import remedy
from polyverify.gates.saturation import Peak, find_peak
from polyverify.gates.timer import Timer
from polyverify.gates.wording import shortfall
from polyverify.model import Formula
from polyverify.model.region import DEFAULT_KAPPA
from polyverify.progress import Progress
from polyverify.search.branch_and_bound import claimable
from polyverify.search.trees import SINGLE_LEAF

_LEAST_SIDE = 1e-300  # volumes are shares of the sides, whose reciprocals must be finite


@dataclass(frozen=True)
class Setting:
    """What the user asked for, which is the same for all gates of a model."""

    names: Sequence[str]
    box: Floats
    tolerance: float
    wanted_reach: float | None
    progress: Progress


class GateExamination:
    """Builds the `claim`, `proof`, `notes` and `findings` of one gate. `gate` is the whole σ(κG) or step(G)."""

    def __init__(self, region: Formula, gate: Formula, setting: Setting, timer: Timer) -> None:
        _require_auditable(sorted({*region.sources, *gate.sources}), setting)
        meant, given = (read_steps(list(map(list, f.steps)), len(setting.names)) for f in (region, gate))
        parts = split_gate(given)
        assert parts is not None
        self.region, self.setting, self.timer = region, setting, timer
        self.kappa = None if parts[0] is None else float(parts[0])
        self.level = None if parts[0] is None else threshold(parts[0], setting.tolerance)
        self._recogniser = Recogniser(meant, parts[1], Interval(*setting.box.T), timer.work)
        self.subject = self._recogniser.subject
        self.probe = Probe(self.subject)
        self.claim: Json = {"kappa": self.kappa}
        self.proof: Json = {}
        self.notes: Json = {"components": 0, "unresolved": None, "farthest": None}
        self._found: list[Supported] = []

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding, _ in self._found]

    def run(self) -> None:
        """Search in the order of importance, each stage with a share of the time that is left."""
        progress, timer = self.setting.progress, self.timer
        relations = Relations(self.subject)
        faults = self._search_faults(relations, timer.share(0.6))
        self._record_signs(faults)
        if faults.inside is not None and self.level is not None:
            self._check_saturation(self.level, faults.inside, timer.share(0.25))

        progress("Enclosing the volume", 0.3)
        covers = [*self._measure(faults), faults.cover]
        if faults.inside is not None:
            progress("Looking for corners and redundant constraints", 0.5)
            self._remark(relations, covers)
        progress("Enclosing the blur", 0.6)
        self._enclose_blur()

        self.claim["verdict"] = self._verdict()
        if self.claim["verdict"] != "undecided":
            self.claim["margin"] = self.notes["unresolved"] = None
        self.proof["findings"] = [support for finding, support in self._found if finding.proved]
        self.proof |= self._recogniser.proof(relations.listed)
        self.notes["timed_out"] = timer.ran_out

    def _verdict(self) -> str:
        if any(finding.fault for finding in self.findings):
            return "refuted"
        return "undecided" if self.notes["unresolved"] else "proved"

    def _leave_open(self, reason: str, point: Floats | None = None) -> None:
        """Record why the audit is undecided. The first reason is kept."""
        if self.notes["unresolved"] is None:
            self.notes["unresolved"] = {
                "reason": reason,
                "point": None if point is None else self.probe.full(point),
            }

    def _affords(self, passes: int) -> bool:
        """Whether there is time for a stage that takes at least as long as so many enclosures of G."""
        return self.timer.allows(passes * self.probe.pass_seconds)

    def _search_faults(self, relations: Relations, timer: Timer) -> Faults:
        """Look for undefined points, wrong signs, stray zeros and emptiness."""
        try:
            require_defined(self.probe, timer)
            faults = Faults(self.probe, relations, timer.share(0.8))
            faults.search()
        except Undefined as error:
            pairs = zip(self.subject.axes, error.point, strict=True)
            place = ", ".join(f"{self.setting.names[axis]} = {digits.exact(x)}" for axis, x in pairs)
            raise InputError(
                f"The formula is undefined {'at' if error.exact else 'next to'} {place}: {error}; "
                "shrink the box or rewrite the formula."
            ) from None
        faults.settle_emptiness(timer)
        self._found += faults.found.values()
        return faults

    def _record_signs(self, faults: Faults) -> None:
        """Claim what the cover of the box shows about wrong signs and stray zeros."""
        agree = not faults.found and not faults.cover.facts["open"].any()
        self.claim |= {"signs_agree": agree, "margin": None}
        if faults.found:
            return
        if not agree:
            largest, point = faults.margin(self.timer.share(0.3))
            margin = float(claimable(np.array(largest)))
            if faults.timer.ran_out:
                reason = "the time ran out before the signs were settled"
            elif margin == math.inf:
                reason = "a formula is not proved to be defined and continuous"
            elif self.subject.roots[0] != self.subject.roots[1]:
                reason = "the gate is not recognised as the region"
            else:
                reason = "a stray zero is not ruled out where the constraints are degenerate"
            self._leave_open(reason, point)
            self.claim["margin"] = margin if margin < math.inf else None
        if agree or self.claim["margin"] is not None:
            self.proof |= {"signs": faults.cover.tree(), "directions": faults.directions()}
        if faults.inside is None:
            self._leave_open("no point inside the region was found, and it is not proved empty")
        else:
            self.proof["inside"] = self.probe.full(faults.inside)

    def _check_saturation(self, level: Interval, inside: Floats, timer: Timer) -> None:
        """The gate must open fully somewhere and, if it is below ½ anywhere, shut fully somewhere."""
        top = find_peak(self.probe, 1, level, inside, timer.share(0.7))
        bottom = find_peak(self.probe, -1, level, None, timer)
        if top.lower >= level.hi:
            self.proof["open"] = self.probe.full(top.point)
        else:
            self._leave_open("no point was found at which the gate is fully open", top.point)
        peaks = [peak for peak in (top, bottom) if peak.lower > 0]
        if short := [peak for peak in peaks if peak.lower < level.hi]:
            # One finding is enough, since its remedy serves both peaks. A proved one goes first.
            peak = min(short, key=lambda peak: not peak.upper < level.lo)
            self._found.append((self._unsaturated(peak, peaks), peak.tree))
            self._leave_open("no point was found at which the gate is fully shut", peak.point)

    def _unsaturated(self, peak: Peak, peaks: Sequence[Peak]) -> Finding:
        """The finding for a peak that falls short, with a remedy that also serves the other `peaks`."""
        assert self.level is not None and self.kappa is not None
        setting, point = self.setting, tuple(self.probe.full(peak.point))
        advice, suggestion = remedy(
            self.probe, self.region, peaks, setting.names, setting.box, setting.tolerance
        )
        finding = Finding("unsaturated", point, "", advice, suggestion=suggestion)
        if not peak.upper < self.level.lo:
            message = f"the gate seems never to {'open' if peak.side > 0 else 'shut'} fully"
            return replace(finding, message=message, proved=False)
        details = {"side": peak.side, "peak": [peak.lower, peak.upper]}
        return replace(
            finding, message=f"the gate {shortfall(self.kappa, peak.side, peak.upper)}", details=details
        )

    def _measure(self, faults: Faults) -> list[Cover]:
        """Enclose the volume and count the components. Returns the cover that this made, if any."""
        self.proof["volume"] = SINGLE_LEAF
        if "empty" in faults.found:
            self.claim["volume"] = [0.0, 0.0]
            return []
        self.notes["components"] = int(faults.inside is not None)
        if not self._affords(2):
            self.claim["volume"] = trivial_volume(self.subject)
            return []
        self.claim["volume"], cover = enclose_volume(
            self.subject, faults.inside is not None, self.timer.share(0.35)
        )
        self.proof["volume"] = cover.tree()
        if self._affords(10):
            counted = count_components(self.probe, self.timer.share(0.15))
            self.notes["components"] = max(counted, self.notes["components"])
        return [cover]

    def _remark(self, relations: Relations, covers: list[Cover]) -> None:
        """Look for the findings that are no faults, as far as there is time."""
        probe, timer = self.probe, self.timer
        if self._affords(20):
            # At a fault, or where the audit is stuck, a guess at a corner would mislead.
            corners = remarks.corners(probe, covers, timer.share(0.15))
            self._found += [corner for corner in corners if corner[0].proved or self.claim["signs_agree"]]
        if self._affords(20):
            self._found += remarks.redundancies(
                probe, relations, self.region, self.setting.names, timer.share(0.2)
            )
        if self.level is not None and self._affords(10):
            self._found += remarks.scale_mismatch(probe)

    def _enclose_blur(self) -> None:
        """The blur along each variable, the reach, and the least κ if one is wanted."""
        setting, timer, wanted = self.setting, self.timer, self.setting.wanted_reach
        boundary = cache(lambda: Boundary(self.probe))

        @cache
        def reach_at(kappa: float) -> Reach:
            if not self._affords(2 * PASSES_TO_START):
                return Reach(0.0, math.inf, {})
            level = threshold(decimals([kappa])[0], setting.tolerance)
            return enclose_reach(boundary(), level, timer.share(1.0 if wanted is None else 0.35))

        scaled = None
        if self.level is not None and self._affords(4 * PASSES_TO_START):
            scaled = enclose_blur(boundary(), self.level, timer.share(0.5 if wanted is None else 0.25))
        reach = Reach(0.0, 0.0, {}) if self.kappa is None else reach_at(self.kappa)
        blur = np.zeros(len(setting.names))
        blur[self.subject.axes], self.proof["blur"] = reach.upper, None
        if scaled is not None and scaled[0].min() < reach.upper:
            blur[self.subject.axes], self.proof["blur"] = scaled
        self.claim["blur"] = [side if side < math.inf else None for side in blur.tolist()]
        self.claim |= {"reach": reach.ends, "least_kappa": None}
        self.proof["reach"] = reach.proof
        if reach.point is not None:
            self.notes["farthest"] = self.probe.full(reach.point)

        if wanted is not None:
            setting.progress("Seeking the least κ", 0.8)
            ends, self.proof["least_kappa"] = least_kappa(
                reach_at, self.kappa or DEFAULT_KAPPA, wanted, timer
            )
            self.claim["least_kappa"] = ends
            if ends[1] is None:
                self._leave_open("no κ was proved to give the wanted reach")


def _require_auditable(axes: Sequence[int], setting: Setting) -> None:
    """Refuse a gate that reads too many variables, or one along which the box is flat."""
    if not 1 <= len(axes) <= MAX_AXES:
        raise InputError(
            f"The gate reads {len(axes)} variables; an audit takes from 1 to the limit of {MAX_AXES}."
        )
    sides = setting.box[:, 1] - setting.box[:, 0]
    if flat := [setting.names[axis] for axis in axes if sides[axis] < _LEAST_SIDE]:
        raise InputError(
            f"The box is flat along {flat[0]}; widen it, or write the value into the expression."
        )
