"""Which hidden nodes can leave their grid, where the splines were never trained."""

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.bounds import hidden_grids
from polyverify.model import Model
from polyverify.progress import Progress
from polyverify.verification.branching import SINGLE_LEAF, Limits, Problem, branch_and_bound
from polyverify.verification.preparation import Prepared
from polyverify.verification.witness import Climber


def grid_excursions(
    model: Model, prepared: Prepared, points: Floats, limits: Limits, progress: Progress
) -> tuple[list[Json], Json]:
    """An entry for each hidden node with a grid, and the tree that keeps those that stay inside."""
    program, network = prepared.program, prepared.networks[0]
    if not (grids := hidden_grids(network)):
        return [], SINGLE_LEAF
    nodes, (lo, hi) = list(grids), np.array(list(grids.values())).T
    walls = np.concatenate([hi, -lo])  # quantity c must stay below walls[c]: each node, then each negated
    box = np.column_stack([program.box.lo, program.box.hi])
    record = Climber.both_ways([model], [nodes], box, points)

    def bound(boxes: Interval) -> tuple[Floats, None]:
        state = program.run(boxes)
        values = Interval.stack(state.bounds(program.views[0][node]) for node in nodes)
        return np.vstack([values.hi, -values.lo]), None

    def goals() -> Floats:
        return np.where(np.tile((record.best > walls).reshape(2, -1).any(axis=0), 2), np.inf, walls)

    problem = Problem(bound, record.explore, goals, np.tile(np.abs(hi - lo), 2) + 1e-100)
    outcome = branch_and_bound(prepared, problem, limits, progress)
    stays = np.logical_and(*(outcome.uppers <= walls).reshape(2, -1))
    furthest = record.at[
        np.arange(len(nodes)) + len(nodes) * (record.best - walls).reshape(2, -1).argmax(axis=0)
    ]
    values, entries = network.values(furthest), []
    for place, node in enumerate(nodes):
        leaves = values[node].hi[place] < lo[place] or values[node].lo[place] > hi[place]
        status = "leaves" if leaves else "stays" if stays[place] else "undecided"
        entries.append(
            {
                "node": node,
                "grid": grids[node],
                "status": status,
                "x": furthest[place].tolist() if leaves else None,
            }
        )
    return entries, outcome.tree
