"""`compress --method merge`: error budgets for the layers, then the fewest pieces for each edge."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Bools
from polyverify.checker.claims.edge_fit import edges_of
from polyverify.checker.network.graph import Network
from polyverify.compression.merging.minimality import minimality
from polyverify.compression.merging.planning import MergePlan, Planner
from polyverify.compression.merging.splines import edge_model, require_interval
from polyverify.compression.outcome import ROUNDING_ROOM, Compression, sealed
from polyverify.compression.shrinking.task import Task
from polyverify.errors import InputError
from polyverify.fitting.outgoing_edges import merged_layers
from polyverify.fitting.piecewise import PieceGrid, fewest_pieces, require_degree
from polyverify.model import Edge, Formula, Model, Term
from polyverify.progress import Progress, staged
from polyverify.search.branch_and_bound import Limits
from polyverify.search.pairing import twin_links
from polyverify.search.preparation import Preparation
from polyverify.search.sampling import survey

_BOX_WORK = 150_000  # tuned: boxes times edges spent on tightening the bound
_GAP = 0.1


def edge_pieces(edge: Edge, lo: float, hi: float, degree: int, delta: float) -> Term | None:
    """The fewest pieces among the edge's knots that stay within `delta` of it at samples of [lo, hi].

    None if one of its own pieces is too far from every polynomial. A candidate: nothing is proved here.
    """
    require_interval(lo, hi)
    fans = edges_of(Network(edge_model(edge).content)).values()
    knots = [knot for fan in fans for knot in fan.knots(lo, hi)[0]]
    grid = PieceGrid.over(np.array([lo, *knots, hi], dtype=float), require_degree(degree), 1024)
    with np.errstate(all="ignore"):
        (merger,) = fewest_pieces([grid], [edge(grid.x)], degree, np.array([delta]))
    if merger is None:
        return None
    source, targets = (edge.terms[0].source, edge.terms[0].targets) if edge.terms else (0, (0,))
    return Term(source, targets, merger.basis, merger.coefficients.reshape(1, -1))


def _before_formulas(model: Model) -> Bools:
    """The nodes of formulas and of all layers that feed them, where the checker's bound may exceed the plan's."""
    fixed = np.zeros(model.nodes, dtype=bool)
    for layer, nodes in reversed(list(model.placed())):
        if isinstance(layer, Formula) or fixed[nodes].any():
            fixed[list(layer.sources)] = fixed[nodes] = True
    return fixed


def _plans(model: Model, planner: Planner, progress: Progress) -> Iterator[MergePlan]:
    """Ever more cautious plans, for when the checker's bound is above the budgets' own. The last cannot fail."""
    free, fixed = np.zeros(model.nodes, dtype=bool), _before_formulas(model)
    shares = [(0.99, free), (0.85, fixed), (0.4, fixed)]
    if any(fixed[nodes.start] for _, nodes in model.sums()):
        shares.insert(1, (0.99, fixed))
    for share, nodes in shares:
        with np.errstate(all="ignore"):
            plan = planner.plan(share, nodes, progress)
        yield plan
    yield planner.unchanged()


def merge(task: Task, degree: int | None = None) -> Compression:
    """Merge pieces within the task's eps. Without a `degree`, each edge takes the one that stores least.

    The edges are fitted on the whole box. The result is confined to the task's domain, and keeps its guarantees.
    """
    assert task.eps is not None
    model, box = task.original, task.box
    deadline, progress = task.deadline, task.progress
    degree = None if degree is None else require_degree(degree)
    aim = (1 - ROUNDING_ROOM) * task.eps
    progress("Proving the hidden ranges", 0)
    prepared = Preparation([model], box, survey([model], box, np.random.default_rng(task.seed))).build()
    with np.errstate(all="ignore"):
        planner = Planner(model, prepared, aim, degree, deadline)
    boxes = _BOX_WORK // max(16, sum(len(fan.targets) for fan in planner.fans))
    gap = _GAP if boxes > 64 else None
    for plan in _plans(model, planner, staged(progress, "Merging pieces")):
        progress("Bounding the error", 0)
        merged = task.successor(merged_layers(model, planner.fans, plan.mergers), model.outputs)
        try:
            comparison = task.comparison(merged, twin_links(model))
            limits = Limits(boxes, deadline.share(0.5))
            proposal = comparison.prove(aim, gap, limits, staged(progress, "Bounding the error"))
        except InputError:
            if plan.edges:  # the fault may be the plan's, which moved a node too near a pole
                continue
            raise
        if proposal.holds or not plan.edges:
            examination = task.guarantees.examine(merged, comparison, Limits(deadline=deadline.share(0.5)))
            if examination.kept or not plan.edges:
                proposal = examination.added_to(proposal)
                break
    progress("Checking", 1)
    with np.errstate(all="ignore"):
        claim, proof = minimality(planner.fans, plan, comparison.prepared, box, planner.resolution)
    budgets = (float(plan.allowed[nodes].max()) for _, nodes in model.sums())
    notes = {
        "method": "merge",
        "layer_budgets": [budget if np.isfinite(budget) else None for budget in budgets],
        "timed_out": planner.timer.ran_out or proposal.notes["timed_out"],
    }
    proposal = replace(proposal, claim={**proposal.claim, **claim}, proof=proposal.proof | proof)
    return sealed(model, merged, proposal, notes, task.eps)
