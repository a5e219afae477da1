"""The method `best`. Each stage proposes, and the last candidate whose proof closed is the result."""

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.compression.outcome import Compression, sealed, successor
from polyverify.compression.shrinking.allocation import sampled_effects
from polyverify.compression.shrinking.descent import Aim
from polyverify.compression.shrinking.edgewise import Sampled, by_layers
from polyverify.compression.shrinking.emission import emit
from polyverify.compression.shrinking.folding import can_fold, folded
from polyverify.compression.shrinking.joint import MOST_NUMBERS, Joint
from polyverify.compression.shrinking.referee import Referee, Task
from polyverify.compression.shrinking.refit import sample_pool
from polyverify.compression.shrinking.uniform import propose_uniform
from polyverify.errors import InputError
from polyverify.model import Formula, Model
from polyverify.verification.branching import Limits
from polyverify.verification.distance import Comparison
from polyverify.verification.sampling import edge_count, survey
from polyverify.verification.tolerances import attained_spans

_MOST_SAMPLED_EDGES = 1500  # tuned: beyond it, too few boxes fit in the time to recover any slack


def _pooled(task: Task, rng: np.random.Generator) -> tuple[Model, Floats]:
    pool = sample_pool(task.original, task.box, rng)
    if can_fold(task.original):
        return folded(task.original, task.original.values(pool[:4000])), pool
    return task.original, pool


def _split_and_refit(referee: Referee, rng: np.random.Generator) -> list[Json]:
    """Gives the sampled curve of size against error that the refit passed along."""
    task = referee.task
    model, pool = _pooled(task, rng)
    sampled = Sampled(model, sampled_effects(model, pool[:8000], referee.units), pool[:8000], referee)
    if task.eps is None:
        choice = sampled.within_size(3 * referee.size)
        aim = Aim(max(sampled.error(sampled.within_size(referee.size - 1)) / 4, 1e-12), referee.size - 1)
    else:
        choice, aim = sampled.within_error(task.margin), Aim(task.margin)
    start = sampled.allocation.draft(choice)
    joint = Joint(pool, referee, start.cost)
    sampled.propose(0.1 if start.cost <= MOST_NUMBERS else 0.5)
    if start.cost <= MOST_NUMBERS and not referee.out_of_time():
        joint.search(start, aim)
        joint.propose_closest() if task.eps is None else joint.propose_smallest()
    if task.eps is not None and referee.size > start.cost + 2 * task.original.inputs:
        sampled.propose(0.6)
    # The errors fall along the stops, so the last of each size is kept.
    errors = {emit(stop.draft)[0].numbers: stop.error * float(referee.units.max()) for stop in joint.stops}
    return [{"numbers": numbers, "error": errors[numbers]} for numbers in sorted(errors)]


def _pykan_form(referee: Referee, rng: np.random.Generator) -> None:
    task = referee.task
    if (
        task.eps is None
        or not can_fold(task.original)
        or any(isinstance(layer, Formula) for layer in task.original.layers)
    ):
        raise InputError(
            "pykan's form needs --eps and a model without gates, jumps or Chebyshev edges; leave out --form."
        )
    model, pool = _pooled(task, rng)
    propose_uniform(model, sampled_effects(model, pool[:4000], referee.units), pool, referee)


def _unchanged(referee: Referee) -> Compression:
    task = referee.task
    if task.eps is None and task.original.numbers >= referee.size:
        cause = "the time-out came first" if referee.timed_out else "its biases and scales alone need more"
        raise InputError(f"No model of at most {task.max_size} numbers was found, since {cause}; allow more.")
    model = successor(task.original, task.box, task.original.layers, task.original.outputs)
    proposal = Comparison(task.original, model, task.box, {}).prove(
        task.eps, 1.0, Limits(1 << 16, task.deadline)
    )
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
    return sealed(task.original, model, proposal, notes)


def best(task: Task, form: str) -> Compression:
    spans = attained_spans(task.original, task.box) if task.eps is None else task.eps
    referee = Referee(task, np.where(spans > 0, spans, spans.max() or 1.0))
    rng, curve = np.random.default_rng(task.seed), []
    with np.errstate(all="ignore"):
        if form == "pykan":
            _pykan_form(referee, rng)
        elif edge_count(task.original) and (task.eps is not None or task.original.numbers >= referee.size):
            by_layers(survey([task.original], task.box, rng), referee)
            if (
                task.splittable
                and edge_count(task.original) <= _MOST_SAMPLED_EDGES
                and not referee.out_of_time()
            ):
                curve = _split_and_refit(referee, rng)
    found = referee.tightened()
    task.progress("Checking", 0.9)
    if found is None:
        return _unchanged(referee)
    return sealed(
        task.original,
        *found,
        {"method": "best", "timed_out": referee.timed_out, "curve": curve} | referee.notes,
    )
