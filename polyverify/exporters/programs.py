"""A model as a program for C or ONNX: trying plans until one has a good bound."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.floats import printed
from polyverify.checker.claims.export.guard import guarded
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.program import OUTSIDE, Code
from polyverify.checker.network.strict_json import Rejected
from polyverify.claim_shapes import WitnessEntry
from polyverify.errors import InputError
from polyverify.exporters.conditions import require_accepted, require_clear_gates, writing_guard
from polyverify.exporters.costs import code_costs
from polyverify.exporters.job import Draft, Job, NoBound, TooNarrow
from polyverify.exporters.narrowing import narrow_ranges
from polyverify.exporters.pinning import jump_sources, pinned_distance
from polyverify.exporters.rounding import GOOD_SHARE, Plan, ProvedRounding, RoundingSearch
from polyverify.exporters.selftest import float_vectors, selftest_files
from polyverify.exporters.writing import ProgramWriter

_TABLE_SHARE = 0.004  # tuned: what the tables may add, as a share of the compression's bound
_TABLE_ROOM = 0.25  # tuned: and at most, as a share of the room that eps leaves
_FINER = 16  # tuned: by what the tables' budget is divided in a second try
_GOOD_SPAN_SHARE = 1e-4  # tuned: no other plan is tried for a bare model within this share of its span
NO_FINITE_BOUND = "a value may overflow, or a function be undefined at or next to a value that it gets"


def prove_plan(job: Job, plan: Plan) -> ProvedRounding | None:
    """Write a plan's program, and bound its distance from the original. None if some value has no finite bound."""
    found = RoundingSearch(job, plan).run()
    if found and (pins := found.analysis.flows[0].pins):
        return found.after(pinned_distance(job, pins, found.added), np.zeros(1))
    return found


def write_program(job: Job) -> Draft:
    """The model as C with its self-test, or as ONNX."""
    with np.errstate(all="ignore"):
        best = _best_plan(job)
        with writing_guard():
            code = guarded(best.code, Interval(*job.box.T), job.where)
        if job.where:
            status = code(np.clip(job.inside, *code.box.T))[1]
            require_accepted((status & OUTSIDE) == 0, job.inside, job)
        endings = (".c", ".h") if job.target == "c" else (".onnx",)
        claim = job.claim(endings, code.box, best.bounds, _witness(job, code))
        claim["bands"] = [2 * band for band in best.analysis.bands.values()]
        files = printed(code, dict(claim), job.original.content, job.digest)
        if job.target == "c":
            files |= selftest_files(job, float_vectors(job, code, claim))
    return Draft(claim, best.proof, best.notes, code_costs(code, files.get(f"{job.name}.c")), files)


def _witness(job: Job, code: Code) -> WitnessEntry:
    """The worst point of the sample, or of the accepted ends next to those of its points that lie on a face."""

    def outputs(points: Floats) -> Floats:
        values, status = code(points)
        return np.where(status[:, None], np.nan, values)

    on_faces = job.inside[(job.inside[..., None] == job.box).any(axis=(1, 2))]
    points = np.vstack([job.inside, np.clip(job.precision.nearest(on_faces), *code.box.T)])
    return job.witness(points, outputs, lambda x: Interval(outputs(x).T))


def _best_plan(job: Job) -> ProvedRounding:
    """Try plans until one is good or the time is up. Where tables fall short, try more accurate ones too."""
    compact = job.target == "c"
    best = None
    failure: InputError = NoBound(NO_FINITE_BOUND)
    for plan in _plans(job, compact):
        try:
            found = prove_plan(job, plan)
            if not job.deadline.passed and (_tables_may_be_at_fault(job, found) if found else compact):
                for remedy in _remedies(job, plan, found is not None):
                    found = prove_plan(job, remedy) or found
                    if job.deadline.passed or (found and job.meets_eps(found.bounds)):
                        break
            if found:
                require_clear_gates(found, job)
        except Rejected as error:
            found = None
            failure = NoBound(str(error))
        except TooNarrow as error:
            found = None
            failure = error
        if found and (best is None or _is_better(job, found, best)):
            best = found
        if best and (job.deadline.passed or _is_good(job, best)):
            break
    if best is None:
        raise failure
    return best


def _remedies(job: Job, plan: Plan, bounded: bool) -> Iterator[Plan]:
    """Variants of a plan that may bring its bound within eps, from the smallest code to the most accurate.

    The first ones are only for a plan that is `bounded` at all.
    """
    box = np.column_stack([plan.inputs.box.lo, plan.inputs.box.hi])
    if bounded and not plan.pins and (ranges := narrow_ranges(job, box)):
        plan = replace(plan, ranges=ranges)
        yield plan
    assert isinstance(plan.write, ProgramWriter)
    if bounded and plan.write.compact:
        yield replace(plan, write=replace(plan.write, budget=plan.write.budget / _FINER))
    yield replace(plan, write=ProgramWriter(job, np.zeros(len(job.proved))), unscaled=())


def _tables_may_be_at_fault(job: Job, found: ProvedRounding) -> bool:
    """Whether more accurate tables might bring a bound within eps.

    Their budget rests on sampled slopes, which the proved ones can exceed many times. Splines round more, too.
    """
    near = (found.bounds - job.proved < 5000 * job.room).all()
    return bool(near) and not job.meets_eps(found.bounds)


def _is_better(job: Job, found: ProvedRounding, best: ProvedRounding) -> bool:
    """Whether a later plan is to replace the best one so far."""
    if job.meets_eps(found.bounds) != job.meets_eps(best.bounds):
        return job.meets_eps(found.bounds)
    # Refusing the box's own rounded ends is a nuisance, which only a much better bound is worth.
    handicap = 1 if (found.code.box == best.code.box).all() else 4
    return bool((handicap * (found.bounds - job.proved) < best.bounds - job.proved).any())


def _is_good(job: Job, found: ProvedRounding) -> bool:
    """Whether a bound is so small that no further plan is worth trying."""
    if job.eps is not None:
        return job.meets_eps(found.bounds)
    if job.compression:
        return bool((found.bounds <= (1 + GOOD_SHARE) * job.proved).all())
    return bool((found.bounds <= _GOOD_SPAN_SHARE * job.spans).all())


def _plans(job: Job, compact: bool) -> Iterator[Plan]:
    """The plans to try, the most promising first.

    Where merged pieces jump, the original does not. So rounding before a jump is best set against the original:
    by a pin for a hidden node, and for an input by moving it in the original.
    """
    jumps = jump_sources(job.model) if job.compression else []
    pins = [node for node in jumps if node >= job.model.inputs]
    budget = (
        _TABLE_SHARE * job.proved if job.compression or job.eps is None else 0.04 * _TABLE_ROOM * job.room
    )
    write = ProgramWriter(job, np.clip(_TABLE_ROOM * job.room, 0, budget), compact)
    widen = job.compression is None and not job.model.confined
    for accepted in _accepted_boxes(job):
        inputs = Inputs.of(Interval(*job.box.T), accepted, job.precision, widen)
        alone = inputs.within_box and len(pins) == len(jumps)
        models = [job.model] if alone else [job.model, job.original]
        if pins:
            yield Plan(models, inputs, write, pins, unscaled=write.unscaled)
        yield Plan(models, inputs, write, unscaled=write.unscaled)


def _accepted_boxes(job: Job) -> Iterator[Floats]:
    """The boxes that the code might accept: the ends as a caller would round them, and then the ends rounded
    inward.
    """
    nearest = job.precision.nearest(job.box)
    first_from = job.precision.first_from
    if not np.isfinite(nearest).all():
        raise NoBound("the box is beyond the range of the type")
    yield nearest
    inner = np.array([[first_from(lo), -first_from(-hi)] for lo, hi in job.box.tolist()])
    inner = np.where(inner[:, :1] <= inner[:, 1:], inner, nearest)
    if (inner != nearest).any():
        yield inner
