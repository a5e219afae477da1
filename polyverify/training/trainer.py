"""The stages of a training run, in order."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from polyverify.errors import InputError
from polyverify.progress import Deadline, Progress
from polyverify.training.dataset import Dataset
from polyverify.training.diagnosis import Structure, diagnose
from polyverify.training.kan import DEGREE, Kan
from polyverify.training.network import Branch, Network, Rows
from polyverify.training.pruning import pruned
from polyverify.training.search import GRIDS, Fit, Search, kappa_ladder
from polyverify.training.settings import Settings

_GOAL = 1e-5  # the RMSE, relative to the target's spread, that is enough unless the user says otherwise
_STARTS = 8
_RACE_PARAMETERS = 3000  # tuned: of all starts together, on the first grid
_MOST_PARAMETERS = 5_000_000
_CLEAR = 3  # standard errors
_DECISIVE = 10  # tuned: the ratio of mean squares from which a wide gate is taken to be real


@dataclass(frozen=True, eq=False)
class Outcome:
    """`validated` is the network before it learned from the validation rows."""

    network: Network
    validated: Network
    grid: int
    structure: tuple[Structure, ...]
    timed_out: bool


def _gated(data: Dataset, settings: Settings) -> list[int | None]:
    """For each branch of the variant, the region whose gate multiplies it."""
    base = [] if settings.variant == "multiplicative" else [None]
    return [*base, *([] if settings.variant == "additive" else range(len(data.regions)))]


def _starts(data: Dataset, settings: Settings, rng: np.random.Generator) -> list[Network]:
    """Random networks. If κ is to be chosen, every second one starts with soft gates."""
    widths, gated = settings.widths(data.input_names, len(data.output_names)), _gated(data, settings)
    jumps = np.zeros((len(data.regions) if None in gated else 0, widths[-1]))
    fixed = np.full(len(data.regions), settings.kappa or np.inf, dtype=float)
    soft = fixed if settings.kappa else np.array([kappa_ladder(r)[3] for r in data.rows.r])
    size = len(gated) * int(np.dot(widths[:-1], widths[1:])) * (GRIDS[0] + DEGREE)
    starts, graph = [], [np.ones(shape, dtype=bool) for shape in pairwise(widths)]
    graph[0][data.box[:, 0] == data.box[:, 1]] = False  # nothing can be learned about a constant input
    for place in range(settings.starts or min(max(_RACE_PARAMETERS // size, 1), _STARTS)):
        branches = tuple(Branch(Kan.random(graph, rng), region) for region in gated)
        starts.append(Network(branches, jumps, soft if place % 2 else fixed, settings.kappa is None))
    return starts


def _is_sharp(network: Network, data: Dataset) -> bool:
    """Whether each gate blurs fewer rows than its smaller side has, and so has a boundary to speak of."""
    blurred = np.sum(np.abs(network.gates(data.rows.r) - 0.5) < 0.4, axis=1)
    inside = np.sum(data.rows.r >= 0, axis=1)
    return bool((blurred <= np.minimum(inside, len(data.rows) - inside)).all())


def _imposed(network: Network, kappa: float | None) -> Network:
    if kappa is None:
        return network
    return replace(network, kappas=np.full(len(network.kappas), float(kappa)), learns_kappa=False)


def _clearly_better(rival: Network, network: Network, rows: Rows) -> bool:
    """A paired test, which a few lucky rows in a gate's blur cannot pass."""
    gains = np.sum(network.errors(rows) ** 2 - rival.errors(rows) ** 2, axis=0)
    return bool(gains.mean() > _CLEAR * gains.std() / np.sqrt(len(rows)))


def _search(data: Dataset, settings: Settings, deadline: Deadline, rng: np.random.Generator) -> Search:
    widths = settings.widths(data.input_names, len(data.output_names))
    edges = int(np.dot(widths[:-1], widths[1:])) * len(_gated(data, settings))
    grids = settings.grids()
    if edges * (max(grids or GRIDS[:1]) + DEGREE) > _MOST_PARAMETERS:
        raise InputError(
            f"The network is past the limit of {_MOST_PARAMETERS} coefficients; lower the grid or the widths."
        )
    goal = _GOAL if settings.rmse is None else min(settings.rmse / float(np.max(data.units.scale)), 1e3)
    return Search(
        rows=data.rows,
        training=data.rows[: data.training_count],
        validation=data.rows[data.training_count :],
        probes=data.probes(rng),
        grids=grids or tuple(grid for grid in GRIDS if edges * (grid + DEGREE) <= _MOST_PARAMETERS),
        goal=goal**2,
        deadline=deadline,
    )


def fit_network(data: Dataset, settings: Settings, deadline: Deadline, progress: Progress) -> Outcome:
    rng, kappa = np.random.default_rng(settings.seed), settings.kappa
    search = _search(data, settings, deadline, rng)
    prunes, fixed_soft = settings.prune or settings.snap, kappa is not None and kappa < np.inf

    def stage(name: str, start: float, end: float, time: float) -> Search:
        def report(message: str, share: float) -> None:
            progress(f"{name}: {message}", start + (end - start) * share)

        return replace(search.within(time), progress=report)

    def race(kappa: float | None, search: Search) -> Fit:
        return search.race(_starts(data, replace(settings, kappa=kappa), rng))

    # Under a gate that is blurrier than the data, the splines grow spikes to cancel the blur on single rows.
    # So they are fitted under the gate that the data prefer, unless fitting under the user's clearly pays.
    share = 0.8 / (1 + prunes + fixed_soft)
    fit = free = race(None if fixed_soft else kappa, stage("Training", 0, share, share))
    sharp = free
    if settings.variant == "agnostic" and not _is_sharp(free.network, data):
        # A wide gate may serve only to put a second branch to work on smooth data.
        hard = race(np.inf, stage("Training with hard gates", 0, share, share))
        if hard.error <= search.goal or not _clearly_better(free.network, hard.network, search.validation):
            fit = free = sharp = hard
        elif hard.error < _DECISIVE * free.error:
            sharp = hard
    if fixed_soft:
        rival = race(kappa, stage(f"Training at κ = {kappa:g}", share, 2 * share, 1.5 * share))
        imposed = _imposed(free.network, kappa)
        wins = rival.error < imposed.mean_square(search.validation)
        if wins and (
            not _is_sharp(free.network, data) or _clearly_better(rival.network, imposed, search.validation)
        ):
            fit = rival
    if prunes:
        fit = pruned(fit, stage("Pruning", 0.8 - share, 0.8, 0.8), rng)
    network, structure = _imposed(search.finish(fit), kappa), tuple[Structure, ...]()
    if settings.variant == "agnostic":
        structure = diagnose(sharp.network, network, data)
    return Outcome(network, _imposed(fit.network, kappa), fit.grid, structure, search.clock.ran_out)
