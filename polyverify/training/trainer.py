"""The stages of a training run, in order."""

from dataclasses import replace

import numpy as np

from polyverify.errors import InputError
from polyverify.fitting.spline_network import DEGREE
from polyverify.progress import Deadline, Progress, Timer
from polyverify.training.dataset import Dataset
from polyverify.training.diagnosis import diagnose
from polyverify.training.network import CLEAR, GatedNetwork, Rows
from polyverify.training.pruning import pruned
from polyverify.training.selection import Selection, select
from polyverify.training.settings import Settings
from polyverify.training.starts import Starts
from polyverify.training.successive_halving import GRIDS, Fit, SuccessiveHalving

_GOAL = 1e-5  # the RMSE, relative to the target's spread, that is enough unless the user says otherwise
_MOST_ENTRIES = 30_000_000  # of the edges' own curvature matrices
_JUDGING_ROWS = 10_000  # enough to compare two fits to about 1%
_DECISIVE = 10  # tuned: the ratio of mean squares from which a wide gate is taken to be real


def _is_sharp(network: GatedNetwork, data: Dataset) -> bool:
    """Whether each gate blurs fewer rows than its smaller side has, and so has a boundary to speak of."""
    blurred = np.sum(np.abs(network.gates(data.rows.r) - 0.5) < 0.4, axis=1)
    inside = np.sum(data.rows.r >= 0, axis=1)
    return bool((blurred <= np.minimum(inside, len(data.rows) - inside)).all())


def _imposed(network: GatedNetwork, kappa: float | None) -> GatedNetwork:
    """The network with every gate at the user's κ, if there is one."""
    if kappa is None:
        return network
    return replace(network, kappas=np.full(len(network.kappas), float(kappa)), learns_kappa=False)


def _clearly_better(rival: GatedNetwork, network: GatedNetwork, rows: Rows, margin: float) -> bool:
    """Whether the rival beats the network on these rows by `margin` standard errors."""
    return network.is_clearly_better(rival.scores(rows), network.scores(rows), rows, margin)


def _search(starts: Starts, deadline: Deadline, progress: Progress) -> SuccessiveHalving:
    """The search over these data, on the grids that the settings and the limit on memory allow."""
    data = starts.data
    settings = starts.settings
    edges = int(np.dot(starts.widths[:-1], starts.widths[1:])) * len(starts.branch_regions)
    grids = tuple(grid for grid in settings.grids() or GRIDS if edges * (grid + DEGREE) ** 2 <= _MOST_ENTRIES)
    if not grids or (settings.grid is not None and grids != settings.grids()):
        raise InputError(
            f"The network's edges × (grid + {DEGREE})² is past the limit of {_MOST_ENTRIES}; "
            "lower the grid or the widths."
        )
    goal = _GOAL if settings.rmse is None else min(settings.rmse / float(np.max(data.units.scale)), 1e3)
    return SuccessiveHalving(
        rows=data.rows,
        training=data.rows[: data.training_count],
        validation=data.rows[data.training_count :][:_JUDGING_ROWS],
        probes=data.probes(starts.rng),
        grids=grids,
        goal=goal**2,
        timer=Timer(deadline),
        progress=progress,
    )


def fit_network(data: Dataset, settings: Settings, deadline: Deadline, progress: Progress) -> Selection:
    """Train the network that the settings describe or, if they leave its form open, the best for the data."""
    rng = np.random.default_rng(settings.seed)
    starts = Starts(data, settings, rng)
    search = _search(starts, deadline, progress)
    prunes = settings.prune or settings.snap
    if settings.width is None and not data.regions and not prunes:
        return replace(select(starts, search), timed_out=search.timer.ran_out)
    kappa = settings.kappa
    fixed_soft = kappa is not None and kappa < np.inf

    def race(kappa: float | None, search: SuccessiveHalving) -> Fit:
        return search.race(replace(starts, settings=replace(settings, kappa=kappa)).gated())

    share = 0.8 / (1 + prunes + fixed_soft)  # of the time, and of the progress bar, for each race
    fit = sharp = race(None if fixed_soft else kappa, search.stage("Training", 0, share, share))
    if settings.variant == "agnostic" and not _is_sharp(fit.network, data):
        # A wide gate may serve only to put a second branch to work on smooth data.
        hard = race(np.inf, search.stage("Training with hard gates", 0, share, share))
        soft_pays = _clearly_better(fit.network, hard.network, search.validation, CLEAR)
        if hard.error <= search.goal or not soft_pays:
            fit = sharp = hard
        elif hard.error < _DECISIVE * fit.error:
            sharp = hard
    if fixed_soft:
        # Under a gate that is blurrier than the data, splines grow spikes to cancel the blur on single rows.
        # So those fitted under the gate that the data prefer stay, unless the user's gate clearly pays.
        rival = race(kappa, search.stage(f"Training at κ = {kappa:g}", share, 2 * share, 1.5 * share))
        margin = CLEAR if _is_sharp(fit.network, data) else 0
        if _clearly_better(rival.network, _imposed(fit.network, kappa), search.validation, margin):
            fit = rival
    if prunes:
        fit = pruned(fit, search.stage("Pruning", 0.8 - share, 0.8, 0.8), rng)
    network = _imposed(search.finish(fit), kappa)
    structure = diagnose(sharp.network, network, data) if settings.variant == "agnostic" else ()
    scores = _imposed(fit.network, kappa).scores(search.validation)
    selection = Selection("network", network, fit.grid, search.validation, scores, structure=structure)
    return replace(selection, timed_out=search.timer.ran_out)
