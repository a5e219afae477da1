"""The method `best`. Each stage proposes, and the last candidate whose proof closed is the result."""

from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.compression.outcome import ROUNDING_ROOM, Compression, against, sealed
from polyverify.compression.shrinking.allocation import sampled_effects
from polyverify.compression.shrinking.edgewise import Sampled, by_layers
from polyverify.compression.shrinking.folding import can_fold, folded
from polyverify.compression.shrinking.joint import MOST_NUMBERS, Joint
from polyverify.compression.shrinking.pool import sample_pool
from polyverify.compression.shrinking.referee import Referee, Task
from polyverify.compression.shrinking.uniform import propose_uniform
from polyverify.errors import InputError
from polyverify.model import Formula, Model
from polyverify.search.branch_and_bound import Limits
from polyverify.search.sampling import edge_count, survey
from polyverify.verification.tolerances import attained_spans

_MOST_SAMPLED_EDGES = 1500  # tuned: beyond it, too few boxes fit in the time to recover any slack
_MOST_TAUGHT_EDGES = 6000  # tuned: with up to three inputs, the few boxes may still prove a small network


def _pooled(task: Task, rng: np.random.Generator) -> tuple[Model, Floats]:
    pool = task.domain.moved_inside(sample_pool(task.original, task.box, rng), rng)
    if can_fold(task.original):
        return folded(task.original, task.original.values(pool[:4000])), pool
    return task.original, pool


def _split_and_refit(referee: Referee, model: Model, joint: Joint) -> None:
    task, pool = referee.task, joint.refit.pool[:8000]
    sampled = Sampled(model, sampled_effects(model, pool, referee.units), pool, referee)
    choice = sampled.within_size(3 * referee.size) if task.eps is None else sampled.within_error(task.margin)
    draft = sampled.allocation.draft(choice)
    start = draft if draft.cost <= MOST_NUMBERS else None
    sampled.propose(0.1 if start else 0.3)
    if task.eps is None:
        joint.propose_closest(start, max(sampled.error(sampled.within_size(referee.size - 1)), 1e-12))
    else:
        joint.propose_smallest(start)
        if referee.size > draft.cost + 2 * task.original.inputs:
            sampled.propose(0.6)


def _beyond_layers(referee: Referee, rng: np.random.Generator) -> list[Json]:
    """The stages that need branch and bound. Gives the sampled curve of size against error that they passed."""
    task, edges = referee.task, edge_count(referee.task.original)
    most = _MOST_TAUGHT_EDGES if task.dimension <= 3 else _MOST_SAMPLED_EDGES
    if not task.splittable or edges > most or referee.out_of_time():
        return []
    model, pool = _pooled(task, rng)
    joint = Joint(pool, referee)
    if edges <= _MOST_SAMPLED_EDGES:
        _split_and_refit(referee, model, joint)
    elif task.eps is None:
        joint.propose_closest(None, 0.01)
    else:
        joint.propose_smallest(None)
    scale = float(referee.units.max())
    return [{"numbers": stop.numbers, "error": stop.error * scale} for stop in joint.race.stops]


def _pykan_form(referee: Referee, rng: np.random.Generator) -> None:
    task = referee.task
    if task.eps is None:
        raise InputError("pykan's form cannot be fitted to a size; give --eps in place of --max-size.")
    if not can_fold(task.original) or any(isinstance(layer, Formula) for layer in task.original.layers):
        raise InputError(
            "pykan's form has no gates, jumps or Chebyshev edges; leave out --form, and export to C or ONNX."
        )
    model, pool = _pooled(task, rng)
    propose_uniform(model, sampled_effects(model, pool[:4000], referee.units), pool, referee)


def _unchanged(referee: Referee, eps: Floats | None) -> Compression:
    task = referee.task
    if task.eps is None and task.original.numbers >= referee.size:
        cause = "the time-out came first" if referee.timed_out else "its biases and scales alone need more"
        raise InputError(f"No model of at most {task.max_size} numbers was found, since {cause}; allow more.")
    model = task.successor(task.original.layers, task.original.outputs)
    comparison = task.comparison(model, {})
    proposal = comparison.prove(task.eps, 1.0, Limits(1 << 16, task.deadline))
    proposal = task.guarantees.examine(model, comparison, Limits(deadline=task.deadline)).added_to(proposal)
    if task.eps is None:
        reason = "it is within the size already"
    elif referee.timed_out:
        reason = "the time-out came before any smaller model was proved; raise --timeout"
    else:
        reason = (
            referee.reasons[-1]
            if referee.reasons
            else "no edge can be written with fewer numbers within its share of eps"
        )
    notes = {
        "method": "best",
        "timed_out": referee.timed_out,
        "unchanged": f"The model is unchanged: {reason}.",
    }
    return sealed(task.original, model, against(proposal, eps), notes)


def best(task: Task, form: str) -> Compression:
    eps = task.eps
    if eps is not None:
        task = replace(task, eps=(1 - ROUNDING_ROOM) * eps)
    spans = attained_spans(task.original, task.box) if task.eps is None else task.eps
    referee = Referee(task, np.where(spans > 0, spans, spans.max() or 1.0))
    rng, curve = np.random.default_rng(task.seed), []
    with np.errstate(all="ignore"):
        if form == "pykan":
            _pykan_form(referee, rng)
        elif edge_count(task.original) and (task.eps is not None or task.original.numbers >= referee.size):
            by_layers(survey([task.original], task.box, rng), referee)
            curve = _beyond_layers(referee, rng)
    notes = {"method": "best", "curve": curve}
    if (winner := referee.winner()) is None:
        return _unchanged(referee, eps)
    task.progress("Checking", 0.9)
    model, proposal = winner
    return sealed(
        task.original, model, against(proposal, eps), notes | referee.notes | {"timed_out": referee.timed_out}
    )
