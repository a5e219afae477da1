"""The audit of one gate: its searches in order, and what they add to the bundle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.blur_distance import Band
from polyverify.checker.claims.audit.gate import MAX_AXES
from polyverify.checker.claims.audit.limits import Work
from polyverify.claim_shapes import GateEntry
from polyverify.errors import InputError
from polyverify.gates import warnings
from polyverify.gates.blur_distance import PASSES_TO_START, Reach, enclose_blur, enclose_reach, least_kappa
from polyverify.gates.boundary import Boundary
from polyverify.gates.domain import require_defined
from polyverify.gates.faults import Faults
from polyverify.gates.findings import Finding
from polyverify.gates.measures import count_components, enclose_volume, trivial_volume
from polyverify.gates.probes import Probe
from polyverify.gates.recognition import Recogniser
from polyverify.gates.relations import Relations
from polyverify.gates.rescaling import remedy
from polyverify.gates.saturation import find_peak
from polyverify.gates.wording import shortfall
from polyverify.model import Formula
from polyverify.model.region import DEFAULT_KAPPA
from polyverify.progress import Progress, Timer
from polyverify.search.branch_and_bound import claimable
from polyverify.search.cover import Cover
from polyverify.search.trees import SINGLE_LEAF

_LEAST_SIDE = 1e-300  # volumes are shares of the sides, whose reciprocals must be finite


@dataclass(frozen=True)
class Setting:
    """What the user asked for, and the `work` that has been spent. Both are shared by all gates of a model."""

    names: Sequence[str]
    box: Floats
    tolerance: float
    wanted_reach: float | None
    progress: Progress
    work: Work


class GateSearch:
    """Builds the `claim`, `proof`, `notes` and `findings` of one gate.

    `whole` is σ(κG) or step(G), `region` is where it is meant to open, and `layer` is its place in a model, if any.
    """

    def __init__(
        self, region: Formula, whole: Formula, layer: int | None, setting: Setting, timer: Timer
    ) -> None:
        _require_auditable(sorted({*region.sources, *whole.sources}), setting)
        self.region, self.whole = region, whole
        self.setting, self.timer = setting, timer
        meant, given = ([list(step) for step in formula.steps] for formula in (region, whole))
        self._recogniser = Recogniser(meant, given, Interval(*setting.box.T), setting.work)
        self.gate, kappa = self._recogniser.gate, self._recogniser.kappa
        self.band = None if kappa is None else Band(self.gate, kappa, setting.tolerance)
        self.probe = Probe(self.gate, setting.names)
        self._relations = Relations(self.gate)
        # The searches narrow this claim, which starts as one that needs no proof.
        self.claim: GateEntry = {
            "layer": layer,
            "kappa": None if kappa is None else float(kappa),
            "verdict": "undecided",
            "signs_agree": False,
            "margin": None,
            "volume": [0.0, None],
            "blur": [None] * len(setting.names),
            "reach": [0.0, None],
            "least_kappa": None,
        }
        self.proof: Json = {"volume": SINGLE_LEAF, "blur": None}
        self.notes: Json = {"components": 0, "unresolved": None, "farthest": None}
        self.findings: list[Finding] = []

    def run(self) -> None:
        """Search in the order of importance, each stage with a share of the time that is left."""
        progress, timer = self.setting.progress, self.timer
        first = timer.share(0.6)
        require_defined(self.probe, first)
        faults = Faults(self.probe, self._relations, first.share(0.8))
        faults.settle_emptiness(first)
        self.findings += faults.found.values()
        if not self.findings:
            self._record_signs(faults)
        if faults.inside is not None and self.band is not None:
            self._check_saturation(self.band, faults.inside, timer.share(0.25))

        progress("Enclosing the volume", 0.3)
        covers = [*self._measure(faults), faults.cover]
        if faults.inside is not None:
            progress("Looking for corners and redundant constraints", 0.5)
            self._warn(covers)
        progress("Enclosing the blur", 0.6)
        self._enclose_blur()

        if any(finding.fault for finding in self.findings):
            self.claim["verdict"] = "refuted"
            self.claim["margin"] = self.notes["unresolved"] = None
        elif self.notes["unresolved"] is None:
            self.claim["verdict"] = "proved"
        self.proof["findings"] = [finding.proof for finding in self.findings if finding.proved]
        self.proof |= self._recogniser.proof(self._relations.listed)
        self.notes["timed_out"] = timer.ran_out

    def _leave_open(self, reason: str, point: Floats | None = None) -> None:
        """Record why the audit is undecided. The first reason is kept."""
        if self.notes["unresolved"] is None:
            place = None if point is None else self.probe.full(point)
            self.notes["unresolved"] = {"reason": reason, "point": place}

    def _affords(self, passes: int) -> bool:
        """Whether there is time for a stage that takes at least as long as so many enclosures of G."""
        return self.timer.allows(passes * self.probe.pass_seconds)

    def _record_signs(self, faults: Faults) -> None:
        """Claim what the cover of the box shows about wrong signs and stray zeros, after none was found."""
        self.claim["signs_agree"] = not faults.cover.facts["open"].any()
        if not self.claim["signs_agree"]:
            largest, point = faults.margin(self.timer.share(0.3))
            margin = float(claimable(np.array(largest)))
            if faults.timer.ran_out:
                reason = "the time ran out before the signs were settled"
            elif margin == math.inf:
                reason = "a formula is not proved to be defined and continuous"
            elif self.gate.roots[0] != self.gate.roots[1]:
                reason = "the gate is not recognised as the region"
            else:
                reason = "a stray zero is not ruled out where the constraints are degenerate"
            self._leave_open(reason, point)
            self.claim["margin"] = margin if margin < math.inf else None
        if self.claim["signs_agree"] or self.claim["margin"] is not None:
            self.proof |= {"signs": faults.cover.tree.whole(), "directions": faults.directions()}
        if faults.inside is None:
            self._leave_open("no point inside the region was found, and it is not proved empty")
        else:
            self.proof["inside"] = self.probe.full(faults.inside)

    def _check_saturation(self, band: Band, inside: Floats, timer: Timer) -> None:
        """The gate must open fully somewhere and, if it is below ½ anywhere, shut fully somewhere."""
        level = band.level
        top = find_peak(self.probe, 1, level, inside, timer.share(0.7))
        bottom = find_peak(self.probe, -1, level, None, timer)
        if top.lower >= level.hi:
            self.proof["open"] = self.probe.full(top.point)
        else:
            self._leave_open("no point was found at which the gate is fully open", top.point)
        peaks = [peak for peak in (top, bottom) if peak.lower > 0]
        short = [peak for peak in peaks if peak.lower < level.hi]
        if not short:
            return
        # One finding is enough, since its remedy serves both peaks. A proved one goes first.
        peak = min(short, key=lambda peak: not peak.upper < level.lo)
        self._leave_open("no point was found at which the gate is fully shut", peak.point)
        advice, suggestion = remedy(self.probe, self.region, peaks, band.tolerance)
        proved = bool(peak.upper < level.lo)
        if proved:
            message = f"the gate {shortfall(float(band.kappa), peak.side, peak.upper)}"
        else:
            message = f"the gate seems never to {'open' if peak.side > 0 else 'shut'} fully"
        details = {"side": peak.side, "peak": [peak.lower, peak.upper]} if proved else {}
        more = {"proved": proved, "details": details, "suggestion": suggestion, "proof": peak.tree}
        self.findings.append(self.probe.finding("unsaturated", peak.point, message, advice, **more))

    def _measure(self, faults: Faults) -> list[Cover]:
        """Enclose the volume and count the components. Returns the cover that this made, if any."""
        occupied = faults.inside is not None
        self.notes["components"] = int(occupied)
        if "empty" in faults.found:
            self.claim["volume"] = [0.0, 0.0]
            return []
        if not self._affords(2):
            self.claim["volume"] = trivial_volume(self.gate)
            return []
        self.claim["volume"], cover = enclose_volume(self.gate, occupied, self.timer.share(0.35))
        self.proof["volume"] = cover.tree.whole()
        if self._affords(10):
            counted = count_components(self.probe, self.timer.share(0.15))
            self.notes["components"] = max(counted, int(occupied))
        return [cover]

    def _warn(self, covers: list[Cover]) -> None:
        """Look for the findings that are no faults, as far as there is time."""
        probe, timer = self.probe, self.timer
        if self._affords(20):
            # At a fault, or where the audit is stuck, a guess at a corner would mislead.
            corners = warnings.corners(probe, covers, timer.share(0.15))
            self.findings += [corner for corner in corners if corner.proved or self.claim["signs_agree"]]
        if self._affords(20):
            self.findings += warnings.redundancies(probe, self._relations, self.region, timer.share(0.2))
        if self.band is not None and self._affords(10):
            self.findings += warnings.scale_mismatch(probe)

    def _enclose_blur(self) -> None:
        """Enclose the blur along each variable, the reach, and the least κ if one is wanted."""
        setting, timer = self.setting, self.timer
        wanted = setting.wanted_reach
        boundary = cache(lambda: Boundary(self.probe))

        @cache
        def reach_at(kappa: float) -> Reach:
            """The reach that the gate would have with this κ."""
            if not self._affords(2 * PASSES_TO_START):
                return Reach(0.0, math.inf, {})
            band = Band(self.gate, Fraction(repr(kappa)), setting.tolerance)
            return enclose_reach(boundary(), band, timer.share(1.0 if wanted is None else 0.35))

        scaled = None
        if self.band is not None and self._affords(4 * PASSES_TO_START):
            scaled = enclose_blur(boundary(), self.band, timer.share(0.5 if wanted is None else 0.25))
        kappa = self.claim["kappa"]
        reach = Reach(0.0, 0.0, {}) if kappa is None else reach_at(kappa)
        self.claim["reach"], self.proof["reach"] = reach.ends, reach.proof
        if reach.point is not None:
            self.notes["farthest"] = self.probe.full(reach.point)
        blur = np.zeros(len(setting.names))
        blur[self.gate.axes] = reach.upper
        if scaled is not None and scaled[0].min() < reach.upper:
            blur[self.gate.axes], self.proof["blur"] = scaled
        self.claim["blur"] = [side if side < math.inf else None for side in blur.tolist()]

        if wanted is not None:
            setting.progress("Seeking the least κ", 0.8)
            ends, self.proof["least_kappa"] = least_kappa(reach_at, kappa or DEFAULT_KAPPA, wanted, timer)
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
