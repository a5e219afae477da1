"""Rounding the coefficients of a fan's edges to integers of a given width."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.claims.export.integer.program import WORD_BITS
from polyverify.compression.quantising.plans import DROP_WEIGHT, radii
from polyverify.compression.quantising.storage import Storage

_WIDTHS = np.arange(1, WORD_BITS + 1)
_OVERHANG = 1.12  # tuned: coefficients may span this many times their integers, and the outermost are clipped
_SHIFTS = (0.0, 0.25, -0.25, 0.5, 0.125, -0.125, 0.375, -0.375)  # of a step: where the integers are tried


@dataclass(frozen=True)
class RoundedEdges:
    """Each edge is `steps` * `integers` (size, edges), and a constant that is left to the bias."""

    integers: Floats
    steps: Floats
    errors: Floats


@dataclass(frozen=True, eq=False)
class FanRounding:
    """Edges that are to follow `values` (samples, edges), whose exact fit by `matrix` has the `coefficients`.

    `gram` weighs the coefficients' errors. A fan that `ends` within its node's range is 0 there, so it
    cannot leave a constant to the bias. No edge's step can exceed its entry of `largest_steps`.
    """

    matrix: Floats
    gram: Floats
    coefficients: Floats
    values: Floats
    ends: bool
    largest_steps: Floats
    storage: Storage

    def rounded(self, edges: Ints, widths: Ints, shift: float | Floats = 0.0) -> RoundedEdges:
        """Each of the edges with the finest step at which it fits its width in bits."""
        wanted = self.coefficients[:, edges]
        top = 2.0**widths - 1  # the greatest integer of each width
        lo, hi = wanted.min(axis=0), wanted.max(axis=0)
        if self.ends:
            lo, hi = np.minimum(lo, 0), np.maximum(hi, 0)
        # With many bits, clipping would cost many steps.
        room = np.maximum(top + 0.9, np.minimum(_OVERHANG * top, top + 3))
        halvings = np.floor(np.log2(self.largest_steps[edges] * room / np.maximum(hi - lo, 1e-300)))
        steps = self.largest_steps[edges] * 2 ** -np.clip(halvings, 0, self.storage.halvings)
        least = (lo + hi) / 2 / steps - top / 2 + shift
        if self.ends:
            least = np.clip(np.rint(least), -top, 0)
        integers = nearest_plane(self.gram, wanted / steps - least, top)
        integers += least if self.ends else 0.0
        errors = radii(self.values[:, edges] - self.matrix @ (integers * steps))
        return RoundedEdges(integers, steps, errors)

    def best_rounded(self, edges: Ints, widths: Ints) -> RoundedEdges:
        """For each edge, the best of several roundings."""
        copies = len(_SHIFTS)
        tried = self.rounded(np.tile(edges, copies), np.tile(widths, copies), np.repeat(_SHIFTS, len(edges)))
        best = tried.errors.reshape(copies, -1).argmin(axis=0) * len(edges) + np.arange(len(edges))
        return RoundedEdges(tried.integers[:, best], tried.steps[best], tried.errors[best])

    def penalties(self, prices: Floats) -> Floats:
        """What each edge's error and description cost in bytes, with 0 to 16 bits. 0 bits drop the edge."""
        count = len(prices)
        edges, widths = np.arange(count).repeat(WORD_BITS), np.tile(_WIDTHS, count)
        errors = self.rounded(edges, widths).errors.reshape(count, WORD_BITS)
        penalties = prices[:, None] * np.column_stack([DROP_WEIGHT * radii(self.values), errors])
        penalties[:, 1:] += self.storage.edge_cost
        return np.asarray(penalties)


def nearest_plane(gram: Floats, wanted: Floats, top: Floats) -> Floats:
    """Integers from 0 to `top` near each column, by Babai's rule: later roundings cancel the earlier ones."""
    upper = np.linalg.cholesky(gram).T
    feedback = upper / np.diag(upper)[:, None]
    integers, errors = np.zeros_like(wanted), np.zeros_like(wanted)
    for row in reversed(range(len(wanted))):
        integers[row] = np.clip(np.rint(wanted[row] + feedback[row] @ errors), 0, top)
        errors[row] = wanted[row] - integers[row]
    return integers
