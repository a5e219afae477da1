"""A model as a program for C or ONNX: trying plans until one has a good bound."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.floats import printed
from polyverify.checker.claims.export.guard import guarded
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.program import OUTSIDE, Code
from polyverify.checker.network.strict_json import Rejected
from polyverify.exporters.conditions import require_accepted, writing_guard
from polyverify.exporters.costs import code_costs
from polyverify.exporters.job import Draft, Job, NoBound
from polyverify.exporters.pinning import jump_sources, nested, pinned_distance
from polyverify.exporters.rounding import GOOD_SHARE, Plan, RoundingSearch
from polyverify.exporters.selftest import float_vectors, selftest_files
from polyverify.exporters.writing import ProgramWriter
from polyverify.search.branch_and_bound import claimable

_TABLE_SHARE = 0.002  # tuned: what the tables may add, as a share of the compression's bound
_TABLE_ROOM = 0.1  # tuned: and at most, as a share of the room that eps leaves
_GOOD_SPAN_SHARE = 1e-4  # tuned: no other plan is tried for a bare model within this share of its span
NO_FINITE_BOUND = "a value may overflow, or a function be undefined at or next to a value that it gets"


@dataclass(frozen=True)
class ProvedCode:
    """A program with the evidence for its `bounds` from the original."""

    code: Code
    bounds: Floats
    bands: list[float]
    proof: Json
    notes: Json


def prove_plan(job: Job, plan: Plan) -> ProvedCode | None:
    """None if some value has no finite bound."""
    found = RoundingSearch(job, plan).run()
    if found is None or found.analysis.code is None:
        return None
    exact, distance, notes = job.proved, None, found.notes
    if pins := found.analysis.flows[0].pins:
        proposal = pinned_distance(job, pins, found.added)
        exact, distance = np.array(proposal.claim["bounds"]), nested(proposal)
        notes = notes | {"timed_out": notes["timed_out"] or proposal.notes["timed_out"]}
    bounds = claimable((Interval(exact) + found.added).hi)
    bands = [2 * band for band in found.analysis.bands.values()]
    return ProvedCode(found.analysis.code, bounds, bands, found.proof | {"distance": distance}, notes)


def write_program(job: Job, target: str) -> Draft:
    with np.errstate(all="ignore"):
        best = _best_plan(job, compact=target == "c")
        with writing_guard():
            best = replace(best, code=guarded(best.code, Interval(*job.box.T), job.where))
        if job.where:
            status = best.code(np.clip(job.inside, *best.code.box.T))[1]
            require_accepted((status & OUTSIDE) == 0, job.inside, job)
        witness = _witness(job, best.code)

    def files(claim: Json) -> dict[str, bytes]:
        digest = job.digest
        covered = printed(best.code, claim, job.original.content, digest)
        if target != "c":
            return covered
        return covered | selftest_files(job, float_vectors(job, best.code, claim["bounds"], witness["x"]))

    claim = {
        "covers": [job.name + ending for ending in ((".c", ".h") if target == "c" else (".onnx",))],
        "accepted": best.code.box.tolist(),
        "bounds": best.bounds.tolist(),
        "witness": witness,
        "bands": best.bands,
    }
    return Draft(claim, best.proof, best.notes, code_costs(best.code, target), files)


def _witness(job: Job, code: Code) -> Json:
    """Among the sample, and the accepted ends next to those of its points that lie on a face."""
    on_faces = job.inside[(job.inside[..., None] == job.box).any(axis=(1, 2))]
    points = np.vstack([job.inside, np.clip(job.precision.nearest(on_faces), *code.box.T)])
    outputs, status = code(points)
    kept = status == 0 if (status == 0).any() else slice(None)
    seen = np.where(status[:, None], np.nan, outputs)[kept]
    return job.witness(points[kept], lambda x: Interval(code(x)[0].T), seen)


def _best_plan(job: Job, compact: bool) -> ProvedCode:
    best, cause = None, NO_FINITE_BOUND
    for plan in _plans(job, compact):
        try:
            found = prove_plan(job, plan)
            if not job.deadline.passed and (_tables_may_be_at_fault(job, found) if found else compact):
                accurate = replace(plan, write=ProgramWriter(job, np.zeros(len(job.proved))))
                found = prove_plan(job, accurate) or found
        except Rejected as error:
            found, cause = None, str(error)
        if found and (best is None or _is_better(job, found, best)):
            best = found
        if best and (job.deadline.passed or _is_good(job, best)):
            break
    if best is None:
        raise NoBound(cause)
    return best


def _tables_may_be_at_fault(job: Job, found: ProvedCode) -> bool:
    """Their budget rests on sampled slopes, which the proved ones can exceed many times. Splines round more."""
    near = (found.bounds - job.proved < 5000 * job.room).all()
    return bool(near) and not job.meets_eps(found.bounds)


def _is_better(job: Job, found: ProvedCode, best: ProvedCode) -> bool:
    if job.meets_eps(found.bounds) != job.meets_eps(best.bounds):
        return job.meets_eps(found.bounds)
    # Refusing the box's own rounded ends is a nuisance, which only a much better bound is worth.
    handicap = 1 if (found.code.box == best.code.box).all() else 4
    return bool((handicap * (found.bounds - job.proved) < best.bounds - job.proved).any())


def _is_good(job: Job, found: ProvedCode) -> bool:
    if job.eps is not None:
        return job.meets_eps(found.bounds)
    if job.compression:
        return bool((found.bounds <= (1 + GOOD_SHARE) * job.proved).all())
    return bool((found.bounds <= _GOOD_SPAN_SHARE * job.spans).all())


def _plans(job: Job, compact: bool) -> Iterator[Plan]:
    """Where merged pieces jump, the original does not: so the rounding there is best set against the original."""
    jumps = jump_sources(job.model) if job.compression else []
    pins = [node for node in jumps if node >= job.model.inputs]
    budget = _TABLE_SHARE * job.proved if job.compression or job.eps is None else 0.1 * _TABLE_ROOM * job.room
    write = ProgramWriter(job, np.clip(_TABLE_ROOM * job.room, 0, budget), compact)
    widen = job.compression is None and not job.model.confined
    for accepted in _accepted_boxes(job):
        inputs = Inputs.of(Interval(*job.box.T), accepted, job.precision, widen)
        alone = inputs.within_box and len(pins) == len(jumps)
        models = [job.model] if alone else [job.model, job.original]
        if pins:
            yield Plan(models, inputs, write, pins)
        yield Plan(models, inputs, write)


def _accepted_boxes(job: Job) -> Iterator[Floats]:
    """The ends as a caller would round them; failing that, the numbers within the box."""
    nearest, first_from = job.precision.nearest(job.box), job.precision.first_from
    if not np.isfinite(nearest).all():
        raise NoBound("the box is beyond the range of the type")
    yield nearest
    inner = np.array([[first_from(lo), -first_from(-hi)] for lo, hi in job.box.tolist()])
    inner = np.where(inner[:, :1] <= inner[:, 1:], inner, nearest)
    if (inner != nearest).any():
        yield inner
