"""The networks from which training starts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from polyverify.arrays import Bools
from polyverify.fitting.monotone import oriented
from polyverify.fitting.spline_network import DEGREE, SplineLayer, SplineNetwork
from polyverify.model import Clamped
from polyverify.training.dataset import Dataset
from polyverify.training.network import FIRST_NOISE, GatedBranch, GatedNetwork
from polyverify.training.settings import Settings
from polyverify.training.successive_halving import GRIDS, kappa_ladder

_STARTS = 8
_RACE_PARAMETERS = 3000  # tuned: of all starts together, on the first grid
_FIRST_CLASS_NOISE = 0.3  # tuned


@dataclass(frozen=True, eq=False)
class Starts:
    """Draws random networks for these data and settings."""

    data: Dataset
    settings: Settings
    rng: np.random.Generator

    @property
    def widths(self) -> tuple[int, ...]:
        """The layers' widths that the user gave, or the default for these data."""
        return self.settings.widths(self.data.known.input_names, len(self.data.known.output_names))

    @property
    def branch_regions(self) -> list[int | None]:
        """For each branch of the variant, the region whose gate multiplies it."""
        variant = self.settings.variant
        base = [] if variant == "multiplicative" else [None]
        return [*base, *([] if variant == "additive" else range(len(self.data.regions)))]

    def gated(self) -> list[GatedNetwork]:
        """Rivals of the chosen widths and variant. If κ is to be chosen, every second one has soft gates."""
        widths = self.widths
        regions = self.branch_regions
        kappa = self.settings.kappa
        fixed = np.full(len(self.data.regions), kappa or np.inf, dtype=float)
        soft = fixed if kappa else np.array([kappa_ladder(r)[3] for r in self.data.rows.r])
        jumps = np.zeros((len(self.data.regions) if None in regions else 0, widths[-1]))
        size = len(regions) * int(np.dot(widths[:-1], widths[1:])) * (GRIDS[0] + DEGREE)
        starts = []
        for place in range(self.settings.starts or min(max(_RACE_PARAMETERS // size, 1), _STARTS)):
            branches = [GatedBranch(SplineNetwork.random(self._graph(widths), self.rng), r) for r in regions]
            network = replace(self._network(branches), jumps=jumps, learns_kappa=kappa is None)
            starts.append(replace(network, kappas=soft if place % 2 else fixed))
        return starts

    def plain(self, hidden: Sequence[int]) -> GatedNetwork:
        """A network without gates, which is additive if it has no `hidden` layer."""
        graph = self._graph((self.widths[0], *hidden, self.widths[-1]))
        return self._network([GatedBranch(SplineNetwork.random(graph, self.rng))])

    def linear(self) -> GatedNetwork:
        """One layer of straight edges, whose penalty makes it ridge regression."""
        (present,) = self._graph((self.widths[0], self.widths[-1]))
        extent = np.hstack([self.data.probes(self.rng), np.tile([-1, 1], (len(present), 1))])
        bases = tuple(Clamped(1, (float(values.min()), float(values.max()))) for values in extent)
        layer = SplineLayer(bases, np.zeros((*present.shape, 2)), present, present.astype(float))
        return self._network([GatedBranch(SplineNetwork((layer,)))])

    def _graph(self, widths: Sequence[int]) -> list[Bools]:
        """For each layer, which edges exist: all but those from a constant input."""
        graph = [np.ones(shape, dtype=bool) for shape in pairwise(widths)]
        graph[0][~self.data.varies] = False  # nothing can be learned about a constant input
        return graph

    def _network(self, branches: Sequence[GatedBranch]) -> GatedNetwork:
        """A network of these branches, without gates. Its smoothing is light, so that starts find different
        minima.
        """
        classifies = bool(self.data.known.classes)
        noise = _FIRST_CLASS_NOISE if classifies else FIRST_NOISE
        if self.data.trends is not None:
            branches = [GatedBranch(oriented(branch.kan, self.data.trends)) for branch in branches]
        return GatedNetwork(
            tuple(GatedBranch(branch.kan.with_smoothing(noise), branch.region) for branch in branches),
            jumps=np.zeros((0, self.widths[-1])),
            kappas=np.zeros(0),
            noise=noise,
            classifies=classifies,
            trends=self.data.trends,
        )
