"""The claim and the proof that a plan's edges have the fewest pieces."""

from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.minimality import STATUSES, covers, piece_counts
from polyverify.claim_shapes import FurtherKeys, MinimalityEntry
from polyverify.compression.merging.planning import MergePlan
from polyverify.fitting.outgoing_edges import Fan
from polyverify.search.branch_and_bound import claimable
from polyverify.search.preparation import Prepared


def _doubtful(fan: Fan, plan: MergePlan) -> set[int]:
    """The edges with an obstacle whose proved error is not above their budget."""
    edges = {number: plan.edges[number] for number in fan.numbers if number in plan.edges}
    doubtful = {n for n, edge in edges.items() if (np.diff(edge.merger.obstacles) <= 0).any()}
    for degree in {edge.merger.basis.degree for edge in edges.values()}:
        alike = (n for n, edge in edges.items() if edge.merger.basis.degree == degree and n not in doubtful)
        if rows := [(number, row) for number in alike for row in edges[number].merger.obstacles]:
            numbers, points = map(np.array, zip(*rows, strict=True))
            least = fan.exact.least_errors(fan.targets[numbers - fan.start], points)
            budgets = np.array([edges[number].budget for number in numbers])
            doubtful.update(numbers[~(least > claimable(budgets))].tolist())
    return doubtful


def minimality(
    fans: Sequence[Fan], plan: MergePlan, prepared: Prepared, box: Floats, resolution: int
) -> tuple[FurtherKeys, Json]:
    """The keys for a merged model's claim and proof. `prepared` compares the original with the plan's model."""
    program = prepared.program
    status = []  # for each edge: kept, proved minimal, or undecided
    obstacles = []
    ranges = {}
    for fan in fans:
        ends = plan.ranges[fan.exact.source].tolist()
        ranges[str(fan.exact.source)] = ends if np.isfinite(ends).all() else None
        doubtful = _doubtful(fan, plan) if covers(program, fan.exact.source, ends) else set(fan.numbers)
        for number in fan.numbers:
            edge = plan.edges.get(number)
            status.append("k" if edge is None else "u" if number in doubtful else "p")
            if edge:
                obstacles.append([] if number in doubtful else edge.merger.obstacles.tolist())
    merged = [plan.edges[number] for number in sorted(plan.edges)]
    stated: MinimalityEntry = {
        "proved": status.count(STATUSES["proved"]),
        "undecided": status.count(STATUSES["undecided"]),
        "kept": status.count(STATUSES["kept"]),
        "status": "".join(status),
        "ranges": ranges,
        "degrees": [edge.merger.basis.degree for edge in merged],
        "budgets": [edge.budget for edge in merged],
    }
    before, after = piece_counts(prepared.networks, Interval(*box.T))
    claim: FurtherKeys = {"pieces_before": before, "pieces_after": after, "minimality": stated}
    return claim, {"minimality": {"resolution": resolution, "obstacles": obstacles}}
