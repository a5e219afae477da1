"""Sharing eps among the edges, so that each unit of it goes where it saves the most numbers."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.compression.merging.menus import Menus
from polyverify.compression.merging.propagation import Propagation

_FILL_WORK = 4_000_000  # tuned: options looked at while handing out what is left


@dataclass(frozen=True)
class Allocation:
    """Edge e enters node `nodes[e]`. The propagated errors may take `level` times eps."""

    menus: Menus
    nodes: Ints
    propagation: Propagation
    level: float

    def node_errors(self, errors: Floats) -> Floats:
        return np.asarray(np.bincount(self.nodes, errors, self.propagation.gains.shape[1]), dtype=float)

    def errors(self, options: Ints) -> Floats:
        return self.menus.errors[np.arange(len(options)), options]

    def options(self) -> Ints:
        """One option for each edge. An output whose eps binds gets a greater say in the next round."""
        gains = np.nan_to_num(self.propagation.gains[:, self.nodes], posinf=0)
        says, tried = np.ones(len(gains)), []
        for _ in range(1 if len(gains) == 1 else 4):
            tried.append(self._priced(says @ gains))
            says *= np.maximum(self._use(tried[-1]) / self.level, 0.1) ** 2
        best = min(tried, key=lambda options: self.menus.sizes[np.arange(len(options)), options].sum())
        return self._filled(best, gains)

    def _use(self, options: Ints) -> Floats:
        return self.propagation.use(self.node_errors(self.errors(options)))

    def _priced(self, weights: Floats) -> Ints:
        """Minimise size + price * weighted error, at the lowest price that keeps within the level."""
        errors = self.menus.errors
        charges = np.where(np.isfinite(errors), weights[:, None] * errors, np.inf)
        best, cheap, dear = np.zeros(len(errors), dtype=np.int64), -10.0, 54.0  # log2 of the price
        for _ in range(16):
            middle = 0.5 * (cheap + dear)
            options = (self.menus.sizes + 2**middle * charges).argmin(axis=1)
            if (self._use(options) <= self.level).all():
                best, dear = options, middle
            else:
                cheap = middle
        return best

    def _filled(self, options: Ints, gains: Floats) -> Ints:
        """Spend the rest on single edges, the best bargain first."""
        sizes, rows, open_errors = self.menus.sizes, np.arange(len(options)), self.menus.errors.copy()
        for _ in range(min(200, _FILL_WORK // sizes.size)):
            left = np.maximum(self.level - self._use(options), 0)[:, None]
            room = np.where(gains > 0, left / gains, np.inf).min(axis=0)[:, None]
            extra, saved = open_errors - self.errors(options)[:, None], sizes[rows, options, None] - sizes
            fits = np.isfinite(extra) & (extra <= room) & (saved > 0)
            if not fits.any():
                break
            bargains = np.where(fits, saved / (1e-9 + np.nan_to_num(np.maximum(extra / room, 0))), 0)
            edge, option = np.unravel_index(bargains.argmax(), bargains.shape)
            trial = np.where(rows == edge, option, options)
            if (self._use(trial) <= self.level).all():  # a node that starts to move may also pay for a jump
                options = trial
            open_errors[edge, option] = np.inf
        return options
