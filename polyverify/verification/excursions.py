"""Which hidden nodes can leave their grid, where the splines were never trained."""

from itertools import compress

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.bounds.quantity import upper_bounds
from polyverify.claim_shapes import GridEntry
from polyverify.progress import Progress
from polyverify.proving.inquiry import Inquiry
from polyverify.search.branch_and_bound import Limits
from polyverify.search.prover import Aims

_MOST_SEARCHED = 16  # nodes; any others stay undecided, since nobody asked for them


def grid_excursions(
    inquiry: Inquiry, limits: Limits, progress: Progress
) -> tuple[list[GridEntry], list[Json]]:
    """An entry for each hidden node with a grid, and the trees that keep those that stay inside."""
    if not (grids := inquiry.questions.grids):
        return [], []
    nodes, program = list(grids), inquiry.program
    lo, hi = np.transpose(list(grids.values()))
    walls = np.stack([hi, -lo])  # each node must stay below the first row, and its negative below the second
    uppers = upper_bounds(program, program.root, list(inquiry.both_ways(nodes, nodes).values()))
    stays = np.asarray((uppers.reshape(2, -1) <= walls).all(axis=0))

    def beyond(points: Floats) -> Floats:
        values = inquiry.model.evaluate(points, nodes)
        return np.asarray(np.maximum(values - hi, lo - values))

    def goals() -> Floats:
        is_seen_outside = (record.best.reshape(2, -1) > walls[:, searched]).any(axis=0)
        return np.where(is_seen_outside, np.inf, walls[:, searched]).ravel()

    points = inquiry.points
    trees: list[Json] = []
    searched = np.flatnonzero(~stays & (beyond(points).max(axis=0) <= 0))[:_MOST_SEARCHED]
    if len(searched) and limits.boxes > 1:
        chosen = [nodes[row] for row in searched]
        quantities = inquiry.both_ways(chosen, chosen, "grid ")
        record, units = inquiry.climber(quantities), np.tile(np.abs(hi - lo)[searched], 2) + 1e-100
        aims = Aims(inquiry.domain, quantities, record, goals, units)
        proved = inquiry.prover.prove(aims, limits, progress)
        stays[searched] = (proved.uppers.reshape(2, -1) <= walls[:, searched]).all(axis=0)
        trees = proved.trees_for(list(compress(quantities, np.tile(stays[searched], 2))))
        points = np.vstack([points, record.at])

    furthest, places = np.unique(beyond(points).argmax(axis=0), return_inverse=True)
    values, inside = inquiry.stated.values_at(points[furthest])
    entries: list[GridEntry] = []
    for row, (node, place) in enumerate(zip(grids, places, strict=True)):
        leaves = inside[place] and (values[node].hi[place] < lo[row] or values[node].lo[place] > hi[row])
        status = "leaves" if leaves else "stays" if stays[row] else "undecided"
        point = points[furthest[place]].tolist() if leaves else None
        entries.append({"node": node, "grid": grids[node], "status": status, "x": point})
    return entries, trees
