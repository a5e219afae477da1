"""Everything about one gate: the searches in order, and what they add to the bundle."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.subject import MAX_AXES, Subject, decimals, split_gate, threshold
from polyverify.checker.network.formula import read_steps
from polyverify.errors import InputError
from polyverify.gates import remarks
from polyverify.gates.boundary import Boundary
from polyverify.gates.covers import centres
from polyverify.gates.domain import Undefined, require_defined
from polyverify.gates.faults import Faults
from polyverify.gates.findings import Finding, Supported
from polyverify.gates.measures import count_components, enclose_volume
from polyverify.gates.probes import Probe
from polyverify.gates.reach import Reach, enclose_reach, least_kappa
from polyverify.gates.region import DEFAULT_KAPPA
from polyverify.gates.relations import Relations
from polyverify.model import Formula
from polyverify.progress import Deadline, Progress
from polyverify.verification.branching import SINGLE_LEAF, claimable

_LEAST_SIDE = 1e-300  # volumes are shares of the sides, whose reciprocals must be finite


@dataclass(frozen=True)
class Setting:
    names: Sequence[str]
    box: Floats
    tolerance: float
    wanted_reach: float | None
    progress: Progress


@dataclass(frozen=True)
class Examination:
    claim: Json
    proof: Json
    notes: Json
    findings: list[Finding]


def _subject(region: Formula, gate: Formula, setting: Setting) -> tuple[Subject, float]:
    axes = sorted({*region.sources, *gate.sources})
    if not 1 <= len(axes) <= MAX_AXES:
        raise InputError(
            f"The gate reads {len(axes)} variables; an audit takes from 1 to the limit of {MAX_AXES}."
        )
    sides = setting.box[:, 1] - setting.box[:, 0]
    if flat := [setting.names[axis] for axis in axes if sides[axis] < _LEAST_SIDE]:
        raise InputError(
            f"The box is flat along {flat[0]}; widen it, or write the value into the expression."
        )
    meant, given = (read_steps(list(map(list, f.steps)), len(setting.names)) for f in (region, gate))
    parts = split_gate(given)
    assert parts is not None
    return Subject(meant, parts[1], Interval(*setting.box.T)), math.inf if parts[0] is None else float(
        parts[0]
    )


def _verdict(faults: Faults) -> tuple[Json, Json, Json]:
    """The claim, its proof, and where an undecided audit got stuck."""
    facts, probe = faults.cover.facts, faults.probe
    if faults.found:
        return {"verdict": "refuted", "margin": None}, {}, {}
    proof: Json = {"signs": faults.cover.tree()}
    if faults.inside is not None and not facts["open"].any():
        return {"verdict": "proved", "margin": None}, proof | {"inside": probe.full(faults.inside)}, {}
    margin, stuck = float(claimable(facts["margin"].max())), facts["margin"].argmax()
    if not facts["open"].any():
        reason = "no point inside the region was found, and it is not proved empty"
    elif margin == math.inf:
        reason = "a formula is not proved to be defined and continuous near this point"
    elif probe.subject.roots[0] != probe.subject.roots[1]:
        reason = "the gate is not recognised as the region near this point"
    else:
        reason = "a stray zero is not ruled out near this point, where the constraints are degenerate"
    unresolved = {"reason": reason, "point": probe.full(centres(faults.cover.cells)[:, stuck])}
    return {"verdict": "undecided", "margin": margin if margin < math.inf else None}, proof, unresolved


def _reach(probe: Probe, kappa: float, setting: Setting, deadline: Deadline) -> tuple[Json, Json, Json]:
    """The claims, proofs and notes about the reach."""
    boundary = Boundary(probe)

    @cache
    def reach_at(value: float) -> Reach:
        level = threshold(decimals([value])[0], setting.tolerance)
        return enclose_reach(boundary, level, deadline.share(1.0 if setting.wanted_reach is None else 0.35))

    reach = Reach(0.0, 0.0, {}) if kappa == math.inf else reach_at(kappa)
    claim: Json = {"reach": reach.ends, "least_kappa": None}
    proof = {"reach": reach.proof}
    if setting.wanted_reach is not None:
        setting.progress("Seeking the least κ", 0.8)
        start = kappa if kappa < math.inf else DEFAULT_KAPPA
        claim["least_kappa"], proof["least_kappa"] = least_kappa(
            reach_at, start, setting.wanted_reach, deadline
        )
    return claim, proof, {"farthest": None if reach.point is None else probe.full(reach.point)}


def _search_faults(probe: Probe, relations: Relations, setting: Setting, deadline: Deadline) -> Faults:
    try:
        require_defined(probe)
        faults = Faults(probe, relations)
        faults.search(deadline.share(0.7))
    except Undefined as error:
        place = ", ".join(
            f"{setting.names[a]} = {x:.12g}" for a, x in zip(probe.subject.axes, error.point, strict=True)
        )
        raise InputError(
            f"The formula is undefined at {place}: {error}; shrink the box or rewrite the formula."
        ) from None
    faults.settle_emptiness(deadline)
    return faults


def examine(region: Formula, gate: Formula, number: int, setting: Setting, deadline: Deadline) -> Examination:
    """`gate` is the whole σ(κG) or step(G), and `number` its place among the audited gates."""
    progress, stages = setting.progress, []

    def share(fraction: float) -> Deadline:
        stages.append(deadline.share(fraction))
        return stages[-1]

    def overran() -> bool:
        return stages[-1].passed

    progress("Checking signs and zeros", 0.0)
    subject, kappa = _subject(region, gate, setting)
    probe, relations = Probe(subject), Relations(subject)
    faults = _search_faults(probe, relations, setting, share(0.6))
    (claim, proof, unresolved), late = _verdict(faults), overran()
    found: list[Supported] = list(faults.found.values())
    empty = "empty" in faults.found

    progress("Enclosing the volume", 0.3)
    claim["volume"], proof["volume"], components, covers = [0.0, 0.0], SINGLE_LEAF, 0, [faults.cover]
    if not empty:
        claim["volume"], cover = enclose_volume(subject, faults.inside is not None, share(0.35))
        proof["volume"], covers = cover.tree(), [cover, *covers]
        late |= overran()
        components = max(count_components(probe, share(0.15)), int(faults.inside is not None))
        late |= overran()

    progress("Looking for corners and redundant constraints", 0.5)
    if faults.inside is not None:
        # At a fault, or where the audit is stuck, a guess at a corner would mislead.
        found += [c for c in remarks.corners(probe, covers) if c[0].proved or claim["verdict"] == "proved"]
        found += remarks.redundancies(probe, relations, region, setting.names, share(0.2))
        late |= overran()
    if faults.inside is not None and kappa < math.inf:
        level = threshold(decimals([kappa])[0], setting.tolerance)
        found += remarks.unsaturated(probe, level, kappa, share(0.2)) + remarks.scale_mismatch(probe)
        late |= overran()

    progress("Enclosing the reach", 0.6)
    reach_claim, reach_proof, notes = _reach(probe, kappa, setting, share(1.0))
    claim |= reach_claim | {"kappa": kappa if kappa < math.inf else None}
    proof |= reach_proof | {"exclusions": relations.to_json()}
    proof["findings"] = [support for finding, support in found if finding.proved]
    notes |= {"components": components, "unresolved": unresolved or None, "timed_out": late or overran()}
    return Examination(claim, proof, notes, [replace(finding, gate=number) for finding, _ in found])
