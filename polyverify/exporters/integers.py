"""A model from `compress --dtype int16` as C with integers only."""

from typing import cast

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.integer.claim import IntegerCode
from polyverify.checker.claims.export.integer.program import ACTIVE
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import ExportClaim
from polyverify.exporters.conditions import require_accepted
from polyverify.exporters.costs import Costs
from polyverify.exporters.job import Draft, Job
from polyverify.exporters.selftest import Vectors, selftest_files, vector_count
from polyverify.search.branch_and_bound import claimable

_INT16 = np.iinfo(np.int16)


def write_integer_program(job: Job, hints: Json) -> Draft:
    """The files and the claim of integer code. `hints` are the entries that the compression chose for its proof."""
    with np.errstate(all="ignore"):
        code = IntegerCode(Network(job.model.content), job.box.tolist(), hints, job.where)
        bounds = claimable((Interval(job.proved) + code.rounding.total).hi)
        points = job.inside[:1024]
        if code.guard is not None:
            require_accepted(passed := code.guard.passes(_integers(code, points)), points, job)
            points = points[passed]
        witness = job.witness(points, lambda x: _outputs(code, x), lambda x: code.outputs_at(x[0]))
    claim = job.claim((".c", ".h"), np.array(code.program.accepted), bounds, witness)
    claim |= cast(ExportClaim, code.interface)
    files = code.files(dict(claim), job.original.content, job.digest)
    files |= selftest_files(job, _vectors(job, code, witness["x"]))
    return Draft(claim, dict(hints), {"timed_out": False}, _costs(code), files)


def _integers(code: IntegerCode, points: Floats) -> Ints:
    """The integers that a caller passes for some real inputs."""
    offsets, scales = code.interface["input_offset"], code.interface["input_scale"]
    return np.asarray(np.rint((points - offsets) / scales), dtype=np.int64)


def _outputs(code: IntegerCode, points: Floats) -> Floats:
    """The reals that the code's outputs stand for, at some real inputs."""
    offsets, scales = code.interface["output_offset"], code.interface["output_scale"]
    return np.asarray(offsets + code.program(_integers(code, points)) * scales)


def _vectors(job: Job, code: IntegerCode, witness: list[float]) -> Vectors:
    """The self-test's cases: the witness, two corners, a sample, and each side on which an int16 must be refused."""
    least, greatest = np.array(code.program.accepted).T
    points = np.vstack([witness, job.points[: vector_count(job)]])
    accepted = np.vstack([_integers(code, points), least, greatest])
    ends = ((least - 1, least > _INT16.min), (greatest + 1, greatest < _INT16.max))
    refused = [np.where(fits, beyond, least) for beyond, fits in ends if fits.any()]
    if code.guard is not None:
        passed = code.guard.passes(accepted)
        accepted, refused = accepted[passed], [*accepted[~passed], *refused]
    outputs = np.pad(code.program(accepted), [(0, len(refused)), (0, 0)])
    status = np.repeat([0, 1], [len(accepted), len(refused)])
    return Vectors("int16_t", np.vstack([accepted, *refused]), status, outputs)


def _costs(code: IntegerCode) -> Costs:
    """The code's data, stack and multiplications. A cubic's weights take four, and an input's position one."""
    program = code.program
    fans = [fan.spline for fan in program.fans]
    shared = sum(4 * (fan.degree == 3) + (fan.source < program.inputs) for fan in fans)
    edges = sum(len(fan.targets) for fan in fans)
    return Costs(code.data_bytes, 4 * (len(program.biases) + ACTIVE), shared + ACTIVE * edges)
