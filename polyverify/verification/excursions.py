"""Which hidden nodes can leave their grid, where the splines were never trained."""

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.bounds.quantity import upper_bounds
from polyverify.claim_shapes import GridEntry
from polyverify.progress import Progress
from polyverify.proving.domains import meeting_conditions
from polyverify.proving.inquiry import Inquiry
from polyverify.search.branch_and_bound import Limits
from polyverify.search.prover import Aims

_MOST_SEARCHED = 16  # nodes; any others stay undecided, since nobody asked for them


def _search(
    inquiry: Inquiry, nodes: list[int], limits: Limits, progress: Progress
) -> tuple[Floats, Floats, list[Json]]:
    """Upper bounds on the nodes and their negatives, the points at which those are highest, and the trees."""
    lo, hi = np.array([inquiry.questions.grids[node] for node in nodes]).T
    walls, quantities = np.concatenate([hi, -lo]), inquiry.both_ways(nodes, "grid ")
    record = inquiry.climber(quantities)

    def goals() -> Floats:
        return np.where(np.tile((record.best > walls).reshape(2, -1).any(axis=0), 2), np.inf, walls)

    aims = Aims(inquiry.domain, quantities, record, goals, np.tile(np.abs(hi - lo), 2) + 1e-100)
    proved = inquiry.prover.prove(aims, limits, progress)
    stays = np.tile((proved.uppers <= walls).reshape(2, -1).all(axis=0), 2)
    return proved.uppers, record.at, proved.trees_for(np.array(list(quantities))[stays].tolist())


def grid_excursions(
    inquiry: Inquiry, limits: Limits, progress: Progress
) -> tuple[list[GridEntry], list[Json]]:
    """An entry for each hidden node with a grid, and the trees that keep those that stay inside."""
    if not (grids := inquiry.questions.grids):
        return [], []
    nodes, (lo, hi), program = (
        np.array(list(grids)),
        np.array(list(grids.values())).T,
        inquiry.prepared.program,
    )
    walls = np.stack([hi, -lo])  # each node must stay below the first row, and its negative below the second
    uppers = upper_bounds(program, program.root, list(inquiry.both_ways(list(grids)).values())).reshape(2, -1)

    def beyond(points: Floats) -> Floats:
        values = inquiry.model.evaluate(points, list(grids))
        return np.asarray(np.maximum(values - hi, lo - values))

    points = inquiry.points[meeting_conditions(inquiry.preparation, inquiry.points)]
    trees: list[Json] = []
    unsettled = ~(uppers <= walls).all(axis=0) & (beyond(points).max(axis=0) <= 0)
    if len(searched := np.flatnonzero(unsettled)[:_MOST_SEARCHED]) and limits.boxes > 1:
        found, summits, trees = _search(inquiry, nodes[searched].tolist(), limits, progress)
        uppers[:, searched], points = found.reshape(2, -1), np.vstack([points, summits])

    furthest, places = np.unique(beyond(points).argmax(axis=0), return_inverse=True)
    values, inside = inquiry.stated.values_at(points[furthest])
    entries: list[GridEntry] = []
    for row, (node, place) in enumerate(zip(grids, places, strict=True)):
        leaves = inside[place] and (values[node].hi[place] < lo[row] or values[node].lo[place] > hi[row])
        status = "leaves" if leaves else "stays" if (uppers <= walls)[:, row].all() else "undecided"
        point = points[furthest[place]].tolist() if leaves else None
        entries.append({"node": node, "grid": grids[node], "status": status, "x": point})
    return entries, trees
