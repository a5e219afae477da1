"""Candidates in pykan's form: cubic splines on one uniform grid size for each layer."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.allocation import Effects
from polyverify.compression.shrinking.draft import Draft, Key, biases
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.joint import MOST_NUMBERS, Joint
from polyverify.compression.shrinking.referee import Referee
from polyverify.compression.shrinking.shapes import Fixed, Shape
from polyverify.model import Model


def _exact_draft(model: Model, effects: Effects) -> Draft:
    edges: dict[Key, Fixed] = {}
    spans = {}
    for layer, nodes in model.sums():
        edges |= {(source, nodes[row]): Fixed(layer.edge(source, row)) for source, row in layer.pairs()}
        for source in layer.sources:
            lo, hi = effects.reach[source].tolist()
            # pykan's splines fall to zero beyond their grid, so hidden values get room to stray.
            room = 1.0 if lo == hi else 0.03 * (hi - lo) * (source >= model.inputs)
            spans[source] = lo - room, hi + room
    return Draft(model, spans, edges, biases(model))


def propose_uniform(model: Model, effects: Effects, pool: Floats, referee: Referee) -> None:
    """Refine the grid of whichever layer gains most from it, until a proof closes."""
    task, exact, joint = referee.task, _exact_draft(model, effects), Joint(pool, referee)
    values = model.values(pool[:2000])

    def gridded(grids: dict[int, int]) -> tuple[Draft, float]:
        draft = exact.reshaped({key: Shape(3, grids[exact.sum_nodes[key[1]]]) for key in exact.edges}, values)
        return draft, joint.refit.worst_of_pool(draft, 1)[1]

    grids, room, retries = dict.fromkeys(exact.fans, 1), task.margin, 3
    while grids and not referee.out_of_time():
        draft, error = gridded(grids)
        if emit(draft, "pykan")[0].numbers >= referee.size:
            return
        if room < error < 8 * room and draft.cost <= MOST_NUMBERS and task.dimension <= 4:
            draft, error = joint.polished(draft, room)
        if error <= room:
            ruling = referee.judge(emit(draft, "pykan")[0], 0.4 * task.splittable)
            if ruling.kept:
                return
            if ruling.seen > room and len(ruling.points):  # the samples were at fault, and not the proof
                joint.refit.remember(draft, ruling.points)
                if (retries := retries - 1) >= 0:
                    continue
            else:
                room = error * float(np.clip(1 / ruling.bound, 0.1, 0.8))
        finer = {first: count + 1 + count // 4 for first, count in grids.items()}
        errors = {first: gridded(grids | {first: count})[1] for first, count in finer.items()}
        best = min(errors, key=errors.__getitem__)
        # Where no single layer helps, several limit the error together.
        grids = grids | {best: finer[best]} if errors[best] < 0.95 * gridded(grids)[1] else finer
