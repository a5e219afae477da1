"""The stages of a training run, in order."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from polyverify.errors import InputError
from polyverify.fitting.spline_network import DEGREE, SplineNetwork
from polyverify.progress import Deadline, Progress
from polyverify.training.dataset import Dataset
from polyverify.training.diagnosis import Structure, diagnose
from polyverify.training.network import Branch, GatedNetwork, Rows
from polyverify.training.pruning import pruned
from polyverify.training.search import GRIDS, Fit, Multistart, kappa_ladder
from polyverify.training.settings import Settings

_GOAL = 1e-5  # the RMSE, relative to the target's spread, that is enough unless the user says otherwise
_STARTS = 8
_RACE_PARAMETERS = 3000  # tuned: of all starts together, on the first grid
_MOST_ENTRIES = 30_000_000  # of the edges' own curvature matrices
_JUDGING_ROWS = 10_000  # enough to compare two fits to about 1%
_CLEAR = 3  # standard errors
_DECISIVE = 10  # tuned: the ratio of mean squares from which a wide gate is taken to be real


@dataclass(frozen=True, eq=False)
class TrainingOutcome:
    """`validated` is the network before it learned from the validation rows."""

    network: GatedNetwork
    validated: GatedNetwork
    grid: int
    structure: tuple[Structure, ...]
    timed_out: bool


def _gated(data: Dataset, settings: Settings) -> list[int | None]:
    """For each branch of the variant, the region whose gate multiplies it."""
    base = [] if settings.variant == "multiplicative" else [None]
    return [*base, *([] if settings.variant == "additive" else range(len(data.regions)))]


def _starts(data: Dataset, settings: Settings, rng: np.random.Generator) -> list[GatedNetwork]:
    """Random networks. If κ is to be chosen, every second one starts with soft gates."""
    widths, gated = settings.widths(data.input_names, len(data.output_names)), _gated(data, settings)
    jumps = np.zeros((len(data.regions) if None in gated else 0, widths[-1]))
    fixed = np.full(len(data.regions), settings.kappa or np.inf, dtype=float)
    soft = fixed if settings.kappa else np.array([kappa_ladder(r)[3] for r in data.rows.r])
    size = len(gated) * int(np.dot(widths[:-1], widths[1:])) * (GRIDS[0] + DEGREE)
    starts, graph = [], [np.ones(shape, dtype=bool) for shape in pairwise(widths)]
    graph[0][~data.varies] = False  # nothing can be learned about a constant input
    for place in range(settings.starts or min(max(_RACE_PARAMETERS // size, 1), _STARTS)):
        branches = tuple(Branch(SplineNetwork.random(graph, rng), region) for region in gated)
        starts.append(GatedNetwork(branches, jumps, soft if place % 2 else fixed, settings.kappa is None))
    return starts


def _is_sharp(network: GatedNetwork, data: Dataset) -> bool:
    """Whether each gate blurs fewer rows than its smaller side has, and so has a boundary to speak of."""
    blurred = np.sum(np.abs(network.gates(data.rows.r) - 0.5) < 0.4, axis=1)
    inside = np.sum(data.rows.r >= 0, axis=1)
    return bool((blurred <= np.minimum(inside, len(data.rows) - inside)).all())


def _imposed(network: GatedNetwork, kappa: float | None) -> GatedNetwork:
    if kappa is None:
        return network
    return replace(network, kappas=np.full(len(network.kappas), float(kappa)), learns_kappa=False)


def _clearly_better(rival: GatedNetwork, network: GatedNetwork, rows: Rows, margin: float = _CLEAR) -> bool:
    """A paired test, which a few lucky rows in a gate's blur cannot pass."""
    gains = np.sum(network.errors(rows) ** 2 - rival.errors(rows) ** 2, axis=0)
    return bool(gains.mean() > margin * gains.std() / np.sqrt(len(rows)))


def _search(data: Dataset, settings: Settings, deadline: Deadline, rng: np.random.Generator) -> Multistart:
    widths = settings.widths(data.input_names, len(data.output_names))
    edges = int(np.dot(widths[:-1], widths[1:])) * len(_gated(data, settings))
    grids = tuple(grid for grid in settings.grids() or GRIDS if edges * (grid + DEGREE) ** 2 <= _MOST_ENTRIES)
    if not grids or (settings.grid is not None and grids != settings.grids()):
        raise InputError(
            f"The network's edges × (grid + {DEGREE})² is past the limit of {_MOST_ENTRIES}; "
            "lower the grid or the widths."
        )
    goal = _GOAL if settings.rmse is None else min(settings.rmse / float(np.max(data.units.scale)), 1e3)
    return Multistart(
        rows=data.rows,
        training=data.rows[: data.training_count],
        validation=data.rows[data.training_count :][:_JUDGING_ROWS],
        probes=data.probes(rng),
        grids=grids,
        goal=goal**2,
        deadline=deadline,
    )


def fit_network(data: Dataset, settings: Settings, deadline: Deadline, progress: Progress) -> TrainingOutcome:
    rng, kappa = np.random.default_rng(settings.seed), settings.kappa
    search = _search(data, settings, deadline, rng)
    prunes, fixed_soft = settings.prune or settings.snap, kappa is not None and kappa < np.inf

    def stage(name: str, start: float, end: float, time_share: float) -> Multistart:
        def report(message: str, share: float) -> None:
            progress(f"{name}: {message}", start + (end - start) * share)

        return replace(search.within(time_share), progress=report)

    def race(kappa: float | None, search: Multistart) -> Fit:
        return search.race(_starts(data, replace(settings, kappa=kappa), rng))

    share = 0.8 / (1 + prunes + fixed_soft)  # of the time, and of the progress bar, for each race
    fit = sharp = race(None if fixed_soft else kappa, stage("Training", 0, share, share))
    if settings.variant == "agnostic" and not _is_sharp(fit.network, data):
        # A wide gate may serve only to put a second branch to work on smooth data.
        hard = race(np.inf, stage("Training with hard gates", 0, share, share))
        if hard.error <= search.goal or not _clearly_better(fit.network, hard.network, search.validation):
            fit = sharp = hard
        elif hard.error < _DECISIVE * fit.error:
            sharp = hard
    if fixed_soft:
        # Under a gate that is blurrier than the data, splines grow spikes to cancel the blur on single rows.
        # So those fitted under the gate that the data prefer stay, unless the user's gate clearly pays.
        rival = race(kappa, stage(f"Training at κ = {kappa:g}", share, 2 * share, 1.5 * share))
        margin = _CLEAR if _is_sharp(fit.network, data) else 0
        if _clearly_better(rival.network, _imposed(fit.network, kappa), search.validation, margin):
            fit = rival
    if prunes:
        fit = pruned(fit, stage("Pruning", 0.8 - share, 0.8, 0.8), rng)
    network, structure = _imposed(search.finish(fit), kappa), tuple[Structure, ...]()
    if settings.variant == "agnostic":
        structure = diagnose(sharp.network, network, data)
    return TrainingOutcome(network, _imposed(fit.network, kappa), fit.grid, structure, search.clock.ran_out)
