"""A model from `compress --dtype int16` as C with integers only."""

from typing import cast

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.integer.c import IntegerSource, print_integer_c
from polyverify.checker.claims.export.integer.claim import interface, outputs_at
from polyverify.checker.claims.export.integer.errors import deviation
from polyverify.checker.claims.export.integer.guard import IntegerGuard, integer_guard
from polyverify.checker.claims.export.integer.program import ACTIVE, IntegerProgram
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import ExportClaim
from polyverify.exporters.conditions import require_accepted, writing_guard
from polyverify.exporters.costs import Costs
from polyverify.exporters.job import Draft, Job
from polyverify.exporters.selftest import Vectors, selftest_files, vector_count
from polyverify.search.branch_and_bound import claimable

_INT16 = np.iinfo(np.int16)


def write_integer_program(job: Job, hints: Json) -> Draft:
    """`hints` are the `grids` that the compression chose for its nodes, and the `parts` for its analysis."""
    network = Network(job.model.content)
    with np.errstate(all="ignore"):
        program = IntegerProgram(network, Interval(*job.box.T), hints["grids"], hints.get("streamed", False))
        bounds = claimable((Interval(job.proved) + deviation(program, network, hints["parts"]).total).hi)
        stated = interface(program)
        points = job.inside[:1024]
        with writing_guard():
            guard = integer_guard(stated | {"where": job.where})
        if guard is not None:
            require_accepted(passed := guard.passes(_integers(stated, points)), points, job)
            points = points[passed]
        witness = job.witness(
            points,
            lambda x: _reals(stated, "output", program(_integers(stated, x))),
            lambda x: outputs_at(program, x[0]),
        )
    claim = job.claim((".c", ".h"), np.array(program.accepted), bounds, witness) | cast(ExportClaim, stated)
    files = print_integer_c(program, dict(claim), job.original.content, job.digest)
    files |= selftest_files(job, _vectors(job, program, stated, witness["x"], guard))
    return Draft(claim, dict(hints), {"timed_out": False}, _costs(program), files)


def _integers(stated: Json, points: Floats) -> Ints:
    return np.asarray(np.rint((points - stated["input_offset"]) / stated["input_scale"]), dtype=np.int64)


def _reals(stated: Json, side: str, integers: Ints) -> Floats:
    return np.asarray(stated[f"{side}_offset"] + integers * stated[f"{side}_scale"])


def _vectors(
    job: Job, program: IntegerProgram, stated: Json, witness: list[float], guard: IntegerGuard | None
) -> Vectors:
    """The witness, two corners, a sample, and each side on which an int16 must be refused."""
    least, greatest = np.array(program.accepted).T
    points = np.vstack([witness, job.points[: vector_count(job)]])
    accepted = np.vstack([_integers(stated, points), least, greatest])
    ends = ((least - 1, least > _INT16.min), (greatest + 1, greatest < _INT16.max))
    refused = [np.where(fits, beyond, least) for beyond, fits in ends if fits.any()]
    if guard is not None:
        passed = guard.passes(accepted)
        accepted, refused = accepted[passed], [*accepted[~passed], *refused]
    outputs = np.pad(program(accepted), [(0, len(refused)), (0, 0)])
    status = np.repeat([0, 1], [len(accepted), len(refused)])
    return Vectors("int16_t", np.vstack([accepted, *refused]), status, outputs)


def _costs(program: IntegerProgram) -> Costs:
    """A cubic's weights take four multiplications, and an input's position one."""
    fans = [fan.spline for fan in program.fans]
    shared = sum(4 * (fan.degree == 3) + (fan.source < program.inputs) for fan in fans)
    edges = sum(len(fan.targets) for fan in fans)
    data = IntegerSource(program, "model").data_bytes
    return Costs(data, 4 * (len(program.biases) + ACTIVE), shared + ACTIVE * edges)
