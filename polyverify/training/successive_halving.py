"""Racing several starts up a ladder of ever finer grids, with the validation rows as the judge."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.grids import regrid
from polyverify.progress import Progress, Timer, silent
from polyverify.training.descent import batch_rows, improve
from polyverify.training.network import GatedNetwork, Rows

GRIDS = (3, 5, 8, 12, 20, 32, 50)
_ROUNDS = 3  # on each grid, while several starts race
_MOST_ROUNDS = 10  # on each grid, for the last one
_RACE_ROWS = 2000
_GRID_ROWS = 4000  # enough to place knots
WORTHWHILE = 0.98  # tuned: the ratio of validation errors that justifies a larger model or a soft gate
_STALLED = 0.8  # tuned: the ratio of errors from round to round above which a finer grid gains more
_STIFFENING = 1.2  # tuned
_SIGNIFICANT = 25  # a gain in the squared error, in noise variances, that chance does not give
_PATIENCE = 2  # grids
_LAST_ROUND_PASSES = 40  # the least that a last round is worth, in forward passes over its rows


@dataclass(frozen=True, eq=False)
class Fit:
    """A network trained on `grid` intervals an edge. `error` is its mean square on the validation rows."""

    network: GatedNetwork
    grid: int
    error: float


@dataclass(frozen=True, eq=False)
class SuccessiveHalving:
    """Trains several starts on ever finer spline grids, halving their number each time.

    `rows` are the training rows and then the validation rows. `probes` are points all over the box, which the
    knots must cover. It stops at a mean square of `goal`.
    """

    rows: Rows
    training: Rows
    validation: Rows
    probes: Floats
    grids: tuple[int, ...]
    goal: float
    timer: Timer
    progress: Progress = silent

    def within(self, share: float) -> "SuccessiveHalving":
        """The same search, with a share of the time that is left."""
        return replace(self, timer=self.timer.share(share))

    def stage(self, name: str, start: float, end: float, time_share: float) -> "SuccessiveHalving":
        """The same search with a share of the time, reporting under a name from `start` to `end` of the bar."""

        def report(message: str, share: float) -> None:
            self.progress(f"{name}: {message}", start + (end - start) * share)

        return replace(self.within(time_share), progress=report)

    def race(self, starts: Sequence[GatedNetwork], first_grid: int = 0) -> Fit:
        """Train the starts on ever finer grids, keeping the better half on each, for as long as finer grids pay."""
        # Coarse grids lead to better minima, so they come first even if the result may not use them.
        ladder = [*(grid for grid in GRIDS if grid < self.grids[0]), *self.grids]
        ladder = [grid for grid in ladder if grid >= first_grid]
        rivals = [Fit(start, 0, np.inf) for start in starts]
        best = rivals[0]
        misses = 0  # the grids in a row that gained nothing
        for place, grid in enumerate(ladder):
            last = grid == ladder[-1]
            stage = self.within(1 if last else 1 / 3)
            results: list[Fit] = []
            for fit in rivals:
                results.append(stage.settle(fit.network, grid, racing=len(rivals) > 1 and not last))
                lowest = min(best.error, *(result.error for result in results))
                self.progress(
                    f"grid {grid}, validation RMSE {lowest**0.5:.2g} of the spread", place / len(ladder)
                )
                if results[-1].error <= self.goal or stage.timer.is_up:
                    break
            rivals = sorted(results, key=lambda fit: fit.error)[: (len(results) + 1) // 2]
            gained = best.grid < self.grids[0] or rivals[0].error < WORTHWHILE * best.error
            best, misses = (rivals[0], 0) if gained else (best, misses + 1)
            if (
                (best.error <= self.goal and best.grid in self.grids)
                or misses == _PATIENCE
                or self.timer.is_up
            ):
                break
        return best

    def settle(self, network: GatedNetwork, grid: int, racing: bool = False) -> Fit:
        """Train on one grid in rounds, until they stall. Each round moves the knots to where the values now are."""
        best = None
        training_error = np.inf
        for done in range(_ROUNDS if racing else _MOST_ROUNDS):
            fit = self._round(network, grid, racing)
            if network.learns_kappa and done == 1:
                for region in range(len(network.kappas)):
                    fit = self._with_best_gate(fit, region, racing)
            # Noisy data need several rounds to raise the smoothing to its level.
            stiffens = fit.network.smoothing > _STIFFENING * network.smoothing
            network = fit.network
            before = training_error
            training_error = network.mean_square(self.training[:_GRID_ROWS])
            gained = best is None or fit.error < _STALLED * best.error or training_error < _STALLED * before
            if best is None or done == 1 or fit.error < best.error:
                best = fit
            if (done and (not (gained or stiffens) or best.error <= self.goal)) or self.timer.is_up:
                break
        assert best is not None
        return best

    def finish(self, fit: Fit) -> GatedNetwork:
        """With every choice made, learn from the validation rows too, if there is time for all the rows."""
        if self.timer.is_up:
            return fit.network
        if len(self.rows) > batch_rows(fit.network):
            # One step on a long table can outlast the time-out, so the cost is estimated first.
            began = time.monotonic()
            fit.network.mean_square(self.validation)
            pass_seconds = (time.monotonic() - began) * len(self.rows) / len(self.validation)
            if not self.timer.allows(_LAST_ROUND_PASSES * pass_seconds):
                return fit.network
        network = self._regridded(fit.network, fit.grid)
        final = improve(network, self.rows, self.validation, self.timer.deadline.share(0.85))
        if network.is_linear and 1.5 * len(self.rows.x) <= len(self.rows) <= _RACE_ROWS:
            # A few validation rows choose the penalty poorly, and the evidence of all rows does better.
            for _ in range(_MOST_ROUNDS):
                final = improve(final, self.rows, self.validation, self.timer.deadline)
            return final
        return min(final, fit.network, key=lambda network: network.mean_square(self.rows))

    def _regridded(self, network: GatedNetwork, grid: int) -> GatedNetwork:
        """The network on new knots, with `grid` intervals an edge.

        The knots follow the inputs of all rows, so that the folds of a cross-validation share the first
        layer's.
        """
        if network.is_linear:
            return network
        for place, branch in enumerate(network.branches):
            seen = network.seen(branch, self.rows)
            network = network.with_kan(place, regrid(branch.kan, seen[:, :_GRID_ROWS], self.probes, grid))
        return network

    def _round(self, network: GatedNetwork, grid: int, racing: bool) -> Fit:
        """Move the knots and train for one round, on fewer rows while `racing`."""
        network = self._regridded(network, grid)
        most = max(_RACE_ROWS, 2 * len(network.parameters)) if racing else len(self.training)
        batch = self.training[: min(most, batch_rows(network))]
        network = improve(network, batch, self.validation, self.timer.deadline)
        return Fit(network, grid, network.mean_square(self.validation))

    def _with_best_gate(self, fit: Fit, region: int, racing: bool) -> Fit:
        """Choose between the hard gate and the best soft one. The hard gate wins unless clearly worse."""
        rows = self.training[:_GRID_ROWS]
        is_soft = np.isfinite(fit.network.kappas[region])
        hard = fit.network.with_kappa(region, np.inf)
        ladder = fit.network.kappas[[region]] if is_soft else kappa_ladder(rows.r[region])
        soft = min((hard.with_kappa(region, k) for k in ladder), key=lambda n: n.mean_square(rows))
        if hard.mean_square(rows) <= soft.mean_square(rows) * (1 + _SIGNIFICANT / rows.y.size):
            return Fit(hard, fit.grid, hard.mean_square(self.validation))
        rival = self._round(hard if is_soft else soft, fit.grid, racing)
        softer, harder = (fit, rival) if is_soft else (rival, fit)
        return softer if softer.error < WORTHWHILE * harder.error else harder


def kappa_ladder(r: Floats) -> Floats:
    """The values of κ to try, whatever the scale of R: from a gate that blurs half of the rows to one that blurs
    few.
    """
    distances = np.abs(r[r != 0])
    return np.asarray(2.0 ** np.arange(15) / (np.median(distances) if len(distances) else 1))
