"""Choosing a model's size from the data: linear, additive, one network, or a committee of small networks.

Where rows are many or clean, the validation rows can judge, and one network does well. Where they are few and
noisy, every row must judge, by cross-validation. Networks from different starts then err in different ways,
so their mean, a committee, is better than any of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.averaging import weighted_sum
from polyverify.fitting.spline_network import DEGREE
from polyverify.progress import Deadline, Timer
from polyverify.training.descent import MOST_DENSE_PARAMETERS
from polyverify.training.diagnosis import Structure
from polyverify.training.network import GatedNetwork, Rows
from polyverify.training.pruning import without_idle_inputs
from polyverify.training.starts import Starts
from polyverify.training.successive_halving import GRIDS, WORTHWHILE, Fit, SuccessiveHalving

FOLDS = 3
_STARTS_PER_FOLD = 2  # the fewest that show how much averaging gains
_LEAST_LINEAR_SECONDS = 0.5
_MANY_ROWS = 5000
_CLEAN = 0.02**2  # a mean square, relative to the target's variance, that leaves little to average away
_DECISIVE = 0.25  # tuned: a network with this share of the additive model's mean square is not led by noise
_HIDDEN = (2, 4, 8)
_ADDITIVE_GRIDS = (3, 8, 20)
_SHARES = (0.25, 0.5, 0.75, 1.0)  # of the committee in its blend with the linear or additive model
_MOST_GAIN = 0.25  # of the error: two wild fits must not promise a tame mean
_ROWS_PER_EDGE = 4  # tuned: the fewest rows for each edge into the hidden layer


@dataclass(frozen=True, eq=False)
class Selection:
    """The network that has learned from every row, and the `scores` of its kind on rows `held_out` from it.

    `kind` is linear, additive, network or committee. `is_cross_validated` says whether all rows were held out.
    `structure` is what the regions do to the data, and `timed_out` whether the time-out cut a stage short.
    """

    kind: str
    network: GatedNetwork
    grid: int
    held_out: Rows
    scores: Floats
    is_cross_validated: bool = False
    structure: tuple[Structure, ...] = ()
    timed_out: bool = False

    @staticmethod
    def of(kind: str, fit: Fit, search: SuccessiveHalving) -> "Selection":
        """The selection of a fit that the validation rows chose, after its last round on all rows."""
        scores = fit.network.scores(search.validation)
        return Selection(kind, search.finish(fit), fit.grid, search.validation, scores)


@dataclass(frozen=True, eq=False)
class _Folded:
    """The fits of all folds, and every row's mean `scores` from the fits that left it out.

    `gain` is how much lower the mean square would be if every row had as many fits as there are in all.
    """

    fits: Sequence[Fit]
    scores: Floats
    gain: float
    error: float

    @property
    def networks(self) -> list[GatedNetwork]:
        """The trained network of each start and fold."""
        return [fit.network for fit in self.fits]

    @property
    def grid(self) -> int:
        """The number of intervals an edge, which all the folds share."""
        return self.fits[0].grid


def _fit_folds(networks: Sequence[GatedNetwork], grid: int, search: SuccessiveHalving) -> _Folded:
    """Train the networks on one grid, each without one of the folds in turn. They share the time equally."""
    rows = search.rows
    fold_of = np.arange(len(rows)) % FOLDS
    fits = []
    scores = np.empty((len(networks) // FOLDS, *rows.y.shape))
    for place, network in enumerate(networks):
        start, fold = divmod(place, FOLDS)
        in_fold = replace(search, training=rows[fold_of != fold], validation=rows[fold_of == fold])
        fits.append(in_fold.within(1 / (len(networks) - place)).settle(network, grid))
        scores[start, :, fold::FOLDS] = fits[-1].network.scores(in_fold.validation)
    mean = scores.mean(axis=0)
    error = networks[0].mean_square_of(mean, rows)
    gain = 0.0
    if len(scores) > 1:
        # The mean of m fits has the error e + v/m, and m = 1 and m = starts give v.
        alone = float(np.mean([networks[0].mean_square_of(single, rows) for single in scores]))
        variance = (alone - error) / (1 - 1 / len(scores))
        gain = min(variance * (1 / len(scores) - 1 / len(networks)), _MOST_GAIN * error)
    return _Folded(fits, mean, gain, error - gain)


def _refined(folded: _Folded, grids: Sequence[int], search: SuccessiveHalving) -> _Folded:
    """The folds on ever finer grids, for as long as that pays."""
    for grid in grids:
        if grid <= folded.grid or search.timer.is_up:
            continue
        finer = _fit_folds(folded.networks, grid, search)
        if not finer.error < WORTHWHILE * folded.error:
            break
        folded = finer
    return folded


def _best_committee(starts: Starts, finest: int, search: SuccessiveHalving) -> _Folded | None:
    """The better of the two widest sizes that rows and time allow, on the `finest` grid if that pays."""
    inputs = int(starts.data.varies.sum())
    outputs = len(search.rows.y)
    coarsest = search.grids[0]

    def is_affordable(hidden: int, grid: int) -> bool:
        has_rows = len(search.rows) >= _ROWS_PER_EDGE * inputs * hidden
        return has_rows and hidden * (inputs + outputs) * (grid + DEGREE) <= MOST_DENSE_PARAMETERS

    sizes = [nodes + outputs - 1 for nodes in _HIDDEN]
    best = None
    for place, hidden in enumerate([size for size in sizes if is_affordable(size, coarsest)][-2:]):
        if search.timer.is_up:
            break
        search.progress(f"committees with {hidden} hidden nodes each", 0.2 + 0.3 * place)
        networks = [starts.plain((hidden,)) for _ in range(FOLDS * _STARTS_PER_FOLD)]
        folded = _fit_folds(networks, coarsest, search.within(0.6))
        if best is None or folded.error < WORTHWHILE * best.error:
            best = folded
    if best is None or not is_affordable(best.networks[0].branches[0].kan.widths[1], finest):
        return best
    return _refined(best, [finest], search)


def _finished(fits: Sequence[Fit], search: SuccessiveHalving) -> list[GatedNetwork]:
    """The fits after a last round on all rows. They share the time equally."""
    return [search.within(1 / (len(fits) - place)).finish(fit) for place, fit in enumerate(fits)]


def _blend(committee: _Folded, rivals: dict[str, _Folded], search: SuccessiveHalving) -> Selection | None:
    """The best mean of the committee and a linear or additive model, if it beats all those `rivals`."""
    network = committee.networks[0]
    partners = rivals.copy()
    if rivals["additive"].grid != committee.grid:  # the first layers must have the same knots
        partners["additive"] = _fit_folds(rivals["additive"].networks, committee.grid, search.within(0.3))
    blends = []
    for partner in partners.values():
        for share in _SHARES:
            scores = share * committee.scores + (1 - share) * partner.scores
            error = network.mean_square_of(scores, search.rows) - share**2 * committee.gain
            blends.append((error, scores, share, partner))
    error, scores, share, partner = min(blends, key=lambda blend: blend[0])
    if not error < WORTHWHILE * min(rival.error for rival in rivals.values()):
        return None
    fits = list(committee.fits)
    weights = [share / len(fits)] * len(fits)
    if share < 1:
        fits.append(partner.fits[0])
        weights.append(1 - share)
    members = [member.branches[0].kan for member in _finished(fits, search)]
    whole = network.with_kan(0, weighted_sum(members, np.array(weights)))
    return Selection("committee", whole, committee.grid, search.rows, scores, is_cross_validated=True)


def _cross_validated(starts: Starts, fits: dict[str, Fit], search: SuccessiveHalving) -> Selection:
    """The best of the linear model, the additive model and a committee, with every row as a judge."""
    search.progress("linear and additive models", 0)
    grids = _ADDITIVE_GRIDS if search.grids == GRIDS else search.grids
    rivals = {}
    if "linear" in fits:
        rivals["linear"] = _fit_folds([starts.linear()] * FOLDS, 1, search.within(0.1))
    additive = _fit_folds([starts.plain(())] * FOLDS, grids[0], search.within(0.2))
    rivals["additive"] = _refined(additive, grids, search.within(0.2))
    committee = _best_committee(starts, fits["network"].grid, search.within(0.7))
    if committee and (blend := _blend(committee, rivals, search)):
        return blend
    kind = _simplest_good(rivals)
    best = rivals[kind]
    # Such a model is the same from any start, so one fit to all rows stands for the folds.
    network = search.finish(best.fits[0])
    return Selection(kind, network, best.grid, search.rows, best.scores, is_cross_validated=True)


def _simplest_good(fits: Mapping[str, Fit | _Folded]) -> str:
    """The first of the kinds, which are in order of size, that no other clearly beats."""
    least = min(fit.error for fit in fits.values())
    return next(kind for kind, fit in fits.items() if WORTHWHILE * fit.error <= least)


def _linear_timer(timer: Timer) -> Timer:
    """The deadline of the linear model. However short the time, it gets enough to leave something of use."""
    return Timer(Deadline.after(max(0.2 * timer.deadline.left, _LEAST_LINEAR_SECONDS)), parent=timer)


def select(starts: Starts, search: SuccessiveHalving) -> Selection:
    """Try the kinds of model from the simplest on, until one meets the goal or the data have chosen."""
    simple = {}
    if starts.settings.grid is None:
        simple["linear"] = replace(search, timer=_linear_timer(search.timer)).settle(starts.linear(), 1)
    search.progress("Training: the additive model", 0)
    if not any(fit.error <= search.goal for fit in simple.values()):
        simple["additive"] = search.stage("Training", 0, 0.1, 0.4).race([starts.plain(())])
    kind = _simplest_good(simple)
    if simple[kind].error <= search.goal:
        return Selection.of(kind, simple[kind], search)

    # The race ends by itself on noisy rows, long before its share of the time is gone.
    network = search.stage("Training", 0.1, 0.5, 0.9).race(starts.gated())
    fits = simple | {"network": network}
    chosen = _simplest_good(fits)
    error = fits[chosen].error
    is_clear = error <= max(_CLEAN, search.goal, _DECISIVE * simple[kind].error)
    if len(search.rows) > _MANY_ROWS or is_clear or search.timer.is_up:
        if chosen == "network" and error > search.goal:
            fits[chosen] = without_idle_inputs(network, search.stage("Training", 0.5, 0.9, 0.7))
        return Selection.of(chosen, fits[chosen], search)

    selection = _cross_validated(starts, fits, search.stage("Choosing the size", 0.5, 0.9, 1))
    on_validation = selection.scores[:, len(search.training) :]
    network_scores = network.network.scores(search.validation)
    if network.network.is_clearly_better(network_scores, on_validation, search.validation):
        return Selection.of("network", network, search)
    return selection
