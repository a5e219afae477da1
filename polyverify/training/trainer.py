"""The stages of a training run, in order."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from polyverify.progress import Deadline, Progress
from polyverify.training.dataset import Dataset
from polyverify.training.diagnosis import Structure, diagnose
from polyverify.training.kan import DEGREE, Kan
from polyverify.training.network import Branch, Network
from polyverify.training.pruning import pruned
from polyverify.training.search import GRIDS, Fit, Search, kappa_ladder
from polyverify.training.settings import Settings

_GOAL = 1e-5  # the RMSE, relative to the target's spread, that is enough unless the user says otherwise
_STARTS = 8
_RACE_PARAMETERS = 3000  # tuned: of all starts together, on the first grid
_MOST_PARAMETERS = 5_000_000
_MOST_BLUR = 0.5  # the share of the rows in a gate's blur above which it has no boundary to speak of


@dataclass(frozen=True, eq=False)
class Outcome:
    """`validated` is the network before it learned from the validation rows."""

    network: Network
    validated: Fit
    structure: tuple[Structure, ...]
    timed_out: bool


def stage(progress: Progress, name: str, start: float, end: float) -> Progress:
    return lambda message, share: progress(f"{name}: {message}", start + (end - start) * share)


def _starts(data: Dataset, settings: Settings, rng: np.random.Generator) -> list[Network]:
    """Random networks. If κ is to be chosen, every second one starts with soft gates."""
    widths, regions = settings.widths(data.input_names, len(data.output_names)), range(len(data.regions))
    gated: list[int | None] = [] if settings.variant == "multiplicative" else [None]
    gated += [] if settings.variant == "additive" else regions
    jumps = np.zeros((0 if settings.variant == "multiplicative" else len(regions), widths[-1]))
    fixed = np.full(len(regions), settings.kappa or np.inf, dtype=float)
    soft = fixed if settings.kappa else np.array([kappa_ladder(r)[3] for r in data.rows.r])
    size = len(gated) * int(np.dot(widths[:-1], widths[1:])) * (GRIDS[0] + DEGREE)
    starts, graph = [], [np.ones(shape, dtype=bool) for shape in pairwise(widths)]
    graph[0][data.box[:, 0] == data.box[:, 1]] = False  # nothing can be learned about a constant input
    for place in range(settings.starts or min(max(_RACE_PARAMETERS // size, 1), _STARTS)):
        branches = tuple(Branch(Kan.random(graph, rng), region) for region in gated)
        starts.append(Network(branches, jumps, soft if place % 2 else fixed, settings.kappa is None))
    return starts


def _is_sharp(network: Network, data: Dataset) -> bool:
    blurred = np.abs(network.gates(data.rows.r) - 0.5) < 0.4
    sides = np.minimum(*(np.sum(side, axis=1) for side in (data.rows.r >= 0, data.rows.r < 0)))
    return bool((blurred.sum(axis=1) <= 2 * _MOST_BLUR * sides).all())


def _structure(
    fit: Fit, network: Network, data: Dataset, settings: Settings, search: Search
) -> tuple[Structure, ...]:
    """A gate that is blurrier than the data hides their jump, so the diagnosis may need a fit of its own."""
    rng = np.random.default_rng(settings.seed)
    if settings.kappa is not None and np.isfinite(settings.kappa):
        fit = search.race(_starts(data, replace(settings, kappa=None), rng))
    if not _is_sharp(fit.network, data):
        fit = search.race(_starts(data, replace(settings, kappa=np.inf), rng))
    noise = np.sqrt(np.mean(fit.network.errors(search.validation) ** 2, axis=1))
    return diagnose(fit.network, noise, network, data)


def fit_network(data: Dataset, settings: Settings, deadline: Deadline, progress: Progress) -> Outcome:
    rng, prunes = np.random.default_rng(settings.seed), settings.prune or settings.snap
    starts = _starts(data, settings, rng)
    edges = len(starts[0].parameters) // (DEGREE + 1)
    grids = [grid for grid in settings.grids() or GRIDS if edges * (grid + DEGREE) <= _MOST_PARAMETERS]
    goal = _GOAL if settings.rmse is None else min(settings.rmse / float(np.max(data.units.scale)), 1e3)
    search = Search(
        rows=data.rows,
        training=data.rows[: data.training_count],
        validation=data.rows[data.training_count :],
        probes=data.probes(rng),
        grids=tuple(grids) or GRIDS[:1],
        goal=goal**2,
        deadline=deadline,
        progress=stage(progress, "Training", 0, 0.4 if prunes else 0.9),
    )
    fit = search.within(0.4 if prunes else 0.8).race(starts)
    if prunes:
        fit = pruned(fit, replace(search, progress=stage(progress, "Pruning", 0.4, 0.9)).within(0.8), rng)
    network, structure = search.finish(fit), tuple[Structure, ...]()
    if settings.variant == "agnostic":
        diagnosing = replace(search, progress=stage(progress, "Diagnosing", 0.9, 1))
        structure = _structure(fit, network, data, settings, diagnosing)
    return Outcome(network, fit, structure, search.clock.ran_out)
