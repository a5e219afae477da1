"""The method `best`. Each stage proposes candidates, and the last one whose proof closed is the result.

1. `layer_by_layer`: each edge is fitted alone, under a budget that needs no search to prove.
2. `price_search`: the same by the true error, with an `adversarial_refit` of all edges together.
3. `node_removal` and `distillation` give networks with fewer hidden nodes.
4. With few inputs or few hidden nodes, a proof closes even between unrelated networks, and `joint_search`
   simplifies all of these edge by edge. Otherwise each goes through stage 2.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.compression.outcome import ROUNDING_ROOM, Compression, sealed
from polyverify.compression.shrinking.adversary import Adversary
from polyverify.compression.shrinking.candidates import Candidates
from polyverify.compression.shrinking.distillation import students
from polyverify.compression.shrinking.draft import DraftModel
from polyverify.compression.shrinking.folding import can_fold, folded
from polyverify.compression.shrinking.joint_search import MOST_NUMBERS, JointSearch
from polyverify.compression.shrinking.layer_by_layer import propose_by_layers
from polyverify.compression.shrinking.node_removal import with_fewer_nodes, with_first_layer_fixed
from polyverify.compression.shrinking.price_search import PriceSearch
from polyverify.compression.shrinking.pykan_form import propose_uniform
from polyverify.compression.shrinking.refit import Emphasis, Refit
from polyverify.compression.shrinking.samples import sample_pool
from polyverify.compression.shrinking.task import Task
from polyverify.compression.shrinking.to_model import to_model
from polyverify.errors import InputError
from polyverify.model import Formula, Model
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import FEW_INPUTS
from polyverify.search.sampling import edge_count, survey
from polyverify.statements.tolerances import attained_spans

_MOST_PRICED_EDGES = 1500  # tuned: beyond it, too few branches fit in the time to recover any slack
_MOST_DISTILLED_EDGES = 6000  # tuned: with few inputs, a few boxes may still prove a small network
_THOROUGH_EDGES = 400  # tuned: for the first stage, where its result may be the last
# Tuned: a proof between unrelated networks splits either the inputs or the hidden nodes of both.
_SPLITTABLE_INPUTS = 7
_SPLITTABLE_NODES = 3
_REDUCTION_GOAL = 0.4  # tuned: the error of a narrower network, before its edges are simplified
# Tuned: of `Refit`, for distillation where it is a gamble. Node removal ends at its first failure, and may take more.
_REDUCTION_WORK = 6e8


def _pooled(task: Task, rng: np.random.Generator, by_grids: bool = False) -> tuple[Model, Floats]:
    """The original with its scales folded in where that is safe, and the points to fit at."""
    pool = task.domain.moved_inside(sample_pool(task.original, task.box, rng), rng)
    if can_fold(task.original):
        return folded(task.original, task.original.values(pool[:4000]), by_grids), pool
    return task.original, pool


def _is_splittable(task: Task) -> bool:
    """Whether a proof can close without linking hidden nodes, since there are few inputs or few of those."""
    hidden = sum(layer.width for layer, _ in task.original.sums()) - len(task.original.outputs)
    return task.dimension <= _SPLITTABLE_INPUTS or (hidden <= _SPLITTABLE_NODES and task.dimension <= 16)


def _hardened(draft: DraftModel, refit: Refit, adversary: Adversary) -> tuple[Model, float]:
    """A draft refitted with the inputs at which it errs most, and its largest error."""
    for _ in range(6):
        attack = adversary.attack(draft)
        if attack.largest < _REDUCTION_GOAL / 2 or refit.deadline.passed:
            break
        worst = np.argsort(-np.abs(attack.errors))[:300]
        refit.add(attack.values[: draft.skeleton.inputs, worst].T)
        draft = refit.fit(draft, 5, Emphasis(_REDUCTION_GOAL / 4))[0]
    return to_model(draft), adversary.attack(draft).largest


def _reduced_networks(model: Model, adversary: Adversary) -> Iterator[tuple[Model, float]]:
    """The narrowest networks that come near the original, with their errors: by node removal and by distillation."""
    candidates, task = adversary.candidates, adversary.candidates.task
    if candidates.out_of_time():
        return
    refit = Refit(task, adversary.pool[:8000], candidates.units, candidates.deadline.share(0.25))
    work = _REDUCTION_WORK * task.effort
    task.progress("Removing nodes", 0.3)
    narrower = list(with_fewer_nodes(with_first_layer_fixed(model, refit), refit, _REDUCTION_GOAL, 3 * work))
    if narrower:
        yield _hardened(narrower[-1], refit, adversary)
    if candidates.out_of_time():
        return
    task.progress("Training small networks", 0.3)
    refit.deadline = candidates.deadline.share(0.2)
    most_numbers = min(candidates.size, 2 * MOST_NUMBERS)
    rng = np.random.default_rng(task.seed)
    if student := next(students(refit, _REDUCTION_GOAL, most_numbers, refit.work + work, rng), None):
        yield _hardened(student, refit, adversary)


def _search_linked(model: Model, pool: Floats, candidates: Candidates) -> None:
    """Stages 2 and 3, for networks whose proofs rest on linking their hidden nodes to the original's."""
    adversary = Adversary(pool, candidates)
    search = PriceSearch(model, adversary)
    if candidates.task.eps is None:
        search.propose_closest(0.6)
        return
    search.propose_first(0.12)
    for network, error in _reduced_networks(model, adversary):
        if error < 1.25 * _REDUCTION_GOAL and not candidates.out_of_time():
            reduced = PriceSearch(network, adversary, error)
            if reduced.propose_first(0.35, attempts=2):
                search = reduced
    search.improve(0.4, attempts=7)


def _search_jointly(model: Model, pool: Floats, candidates: Candidates) -> list[Json]:
    """Stages 2 to 4. Gives the sampled curve of size against error that they passed."""
    task = candidates.task
    joint = JointSearch(pool, candidates)
    if edge_count(model) > _MOST_PRICED_EDGES and task.eps is None:
        joint.propose_closest(None, 0.01)
    elif edge_count(model) > _MOST_PRICED_EDGES:
        joint.propose_smallest(None)
    else:
        adversary = Adversary(pool, candidates)
        search = PriceSearch(model, adversary)
        if task.eps is None:
            start = search.edges.draft(search.edges.within_size(3 * candidates.size))
            search.propose_closest(0.2)
            within_size = search.edges.draft(search.edges.within_size(candidates.size - 1))
            error = adversary.attack(within_size).largest
            joint.propose_closest(start if start.cost <= MOST_NUMBERS else None, max(error, 1e-12))
        else:
            start = search.edges.draft(search.offer_within(task.margin).choice)
            search.propose_first(0.08)
            joint.propose_smallest(start if start.cost <= MOST_NUMBERS else None)
            if candidates.size > 0.7 * start.cost:
                search.improve(0.4, attempts=5)
    scale = float(candidates.units.max())
    return [{"numbers": point.numbers, "error": point.error * scale} for point in joint.multistart.waypoints]


def _any_form(candidates: Candidates, rng: np.random.Generator) -> list[Json]:
    """Run the stages that suit the model. Gives the curve of size against error, if a stage sampled one."""
    task = candidates.task
    edges = edge_count(task.original)
    is_last = edges > (_MOST_DISTILLED_EDGES if task.dimension <= FEW_INPUTS else _MOST_PRICED_EDGES)
    thorough = edges <= _THOROUGH_EDGES and task.dimension <= _SPLITTABLE_INPUTS
    propose_by_layers(survey([task.original], task.box, rng), candidates, thorough, is_last)
    if is_last or candidates.out_of_time():
        return []
    if _is_splittable(task):
        return _search_jointly(*_pooled(task, rng), candidates)
    _search_linked(*_pooled(task, rng, by_grids=True), candidates)
    return []


def _pykan_form(candidates: Candidates, rng: np.random.Generator) -> None:
    """Propose candidates that pykan can hold, or say why the model has none."""
    task = candidates.task
    if task.eps is None:
        raise InputError("pykan's form cannot be fitted to a size; give --eps in place of --max-size.")
    if not can_fold(task.original) or any(isinstance(layer, Formula) for layer in task.original.layers):
        raise InputError(
            "pykan's form has no gates, jumps or Chebyshev edges; leave out --form, and export to C or ONNX."
        )
    propose_uniform(*_pooled(task, rng), candidates)


def _unchanged(candidates: Candidates, eps: Floats | None) -> Compression:
    """The original as its own compression, with the reason."""
    task = candidates.task
    if task.eps is None and task.original.numbers >= candidates.size:
        cause = "the time-out came first" if candidates.timed_out else "its biases and scales alone need more"
        raise InputError(f"No model of at most {task.max_size} numbers was found, since {cause}; allow more.")
    model = task.successor(task.original.layers, task.original.outputs)
    comparison = task.comparison(model, {})
    proposal = comparison.prove(task.eps, 1.0, Limits(1 << 16, task.deadline))
    proposal = task.guarantees.examine(model, comparison, Limits(deadline=task.deadline)).added_to(proposal)
    if task.eps is None:
        reason = "it is within the size already"
    elif candidates.timed_out:
        reason = "the time-out came before any smaller model was proved; raise --timeout"
    elif candidates.reasons:
        reason = candidates.reasons[-1]
    else:
        reason = "no edge can be written with fewer numbers within its share of eps"
    unchanged = f"The model is unchanged: {reason}."
    notes = {"method": "best", "timed_out": candidates.timed_out, "unchanged": unchanged}
    return sealed(task.original, model, proposal, notes, eps)


def best(task: Task, form: str) -> Compression:
    """The smallest or the closest model that could be proved, in any form or in pykan's."""
    eps = task.eps
    if eps is not None:
        task = replace(task, eps=(1 - ROUNDING_ROOM) * eps)
    units = attained_spans(task.original, task.box) if task.eps is None else task.eps
    candidates = Candidates(task, np.where(units > 0, units, units.max() or 1.0))
    rng = np.random.default_rng(task.seed)
    curve: list[Json] = []
    with np.errstate(all="ignore"):
        if form == "pykan":
            _pykan_form(candidates, rng)
        elif edge_count(task.original) and (eps is not None or task.original.numbers >= candidates.size):
            curve = _any_form(candidates, rng)
    if (winner := candidates.winner()) is None:
        return _unchanged(candidates, eps)
    task.progress("Checking", 0.9)
    model, proposal = winner
    notes = {"method": "best", "curve": curve, **candidates.notes, "timed_out": candidates.timed_out}
    return sealed(task.original, model, proposal, notes, eps)
