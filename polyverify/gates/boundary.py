"""Known points of the region's boundary, each held between a point inside and a point outside."""

import copy
from typing import Any

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.claims.audit.region import anchored
from polyverify.gates.probes import Probe, unit
from polyverify.search.local_search import first_crossings

_BISECTIONS = 11
_TRIALS = 12  # tuned: directions tried from each point in a round


class Boundary:
    """Anchors on the region's boundary, with a search for the one nearest to a point.

    `inner` and `outer` have one column for each anchor, and anchors are only ever added. Distances are
    Euclidean after each coordinate is divided by its entry in `units`.
    """

    def __init__(self, probe: Probe) -> None:
        self.probe = probe
        self._region = probe.gate.outlines[0]
        self.inner = self.outer = np.zeros((len(probe.lo), 0))
        self.units = np.ones_like(probe.widths)
        self._tree: Any = None
        for distance in (3, 5) if probe.resolution < 2.0**-44 else (1, 2):
            self.join(*probe.flanks[:, :, distance].swapaxes(0, 1))
        self._thin = self._thin_parts()
        bisections = int(np.clip(-np.log2(probe.resolution) - 8, 1, 30))
        self.join(probe.samples[:, ::2], probe.samples[:, 1::2], bisections)

    def __len__(self) -> int:
        return int(self.inner.shape[1])

    def sign(self, points: Floats) -> Floats:
        """The sign of R at each point, in floats."""
        return np.asarray(np.sign(self.probe.value(self._region, points)))

    def measured_in(self, units: Floats) -> "Boundary":
        """The same anchors, with distances in other units."""
        twin = copy.copy(self)
        twin.units, twin._tree = units, None
        return twin

    def newton_step(self, excess: Floats, slope: Floats) -> Floats:
        """The shortest step that would remove an excess from a function with this gradient."""
        scaled = slope * self.units
        return np.asarray(np.nan_to_num(-excess * unit(scaled) / np.linalg.norm(scaled, axis=0)) * self.units)

    def _thin_parts(self) -> list[int]:
        """The places of the atoms along which lies a sliver, slit or pinhole, which a segment would step over."""
        probe = self.probe
        far, near = (self.sign(probe.flanks[:, 0, i]) * self.sign(probe.flanks[:, 1, i]) < 0 for i in (0, 4))
        hidden, crossed = (np.bincount(probe.zeros[0], weights) for weights in (near & ~far, near))
        return [int(atom) for atom in np.flatnonzero(hidden > 0.5 * crossed)]

    def _bisect(self, near: Floats, far: Floats, side: Floats, count: int) -> tuple[Floats, Floats]:
        """Shorten segments from `near`, where R has the sign `side`, to `far`, where it keeps the other sign."""
        shares = first_crossings(lambda x: self.sign(x.T) == -side, near.T, far.T, 2, count)
        return near + shares[0] * (far - near), far - (1 - shares[1]) * (far - near)

    def join(self, a: Floats, b: Floats, bisections: int = 0) -> None:
        """Add an anchor on each segment whose ends have opposite signs."""
        side = self.sign(a)
        opposite = side * self.sign(b) < 0
        side = side[opposite]
        a, b = self._bisect(a[:, opposite], b[:, opposite], side, bisections)
        if bisections:
            a = a + 0.3 * (a - b)  # bisection may have landed on the boundary itself
        inner, outer = np.where(side > 0, a, b), np.where(side > 0, b, a)
        if (valid := anchored(self.probe.gate, inner, outer)).any():
            self.inner = np.hstack([self.inner, inner[:, valid]])
            self.outer = np.hstack([self.outer, outer[:, valid]])
            self._tree = None

    def nearest(self, points: Floats) -> tuple[Floats, Ints]:
        """The distance to the nearest anchor, and its number."""
        from scipy.spatial import KDTree

        if self._tree is None:
            self._tree = KDTree(((0.5 * self.inner + 0.5 * self.outer) / self.units).T, balanced_tree=False)
        distances, numbers = self._tree.query((points / self.units).T)
        return distances, np.minimum(numbers, len(self) - 1)

    def approach(self, points: Floats, rounds: int) -> None:
        """Add, for each point, an anchor that is about its nearest point of the boundary."""
        probe, units = self.probe, self.units
        for place in self._thin:
            flanks = probe.beside(place, probe.solve([place], points, units))
            self.join(flanks[:, 0, 4], flanks[:, 1, 4])
        value, slope = probe.slope(self._region, points)
        side = np.sign(value)
        anchor = self.nearest(points)[1]
        far = np.where(side > 0, self.outer[:, anchor], self.inner[:, anchor])
        newton = 1.5 * self.newton_step(value, slope) / units
        for number in range(rounds):
            # Shorter segments that may still cross: along the normal, which suits a smooth boundary, and
            # at random angles of every size, which suits a corner.
            segment = (far - points) / units
            radius = np.linalg.norm(segment, axis=0)
            spread = 10 ** probe.random.uniform(-2.5, 0.3, (_TRIALS, len(side)))
            noise = spread * probe.random.normal(size=(len(points), *spread.shape))
            shorter = radius * (1 - 0.3 * spread * probe.random.random(spread.shape) ** 3)
            trials = unit(unit(segment)[:, None] + noise) * shorter
            trials[:, 0] = -side * unit(probe.slope(self._region, far)[1] * units) * radius * 0.999
            # Jumps in proportion to the box, whose sides may have very unlike units.
            trials[:, -2:] = segment[:, None] + 0.03 * (probe.widths / units)[:, None] * noise[:, -2:]
            if number == 0:
                trials[:, 1] = newton
            ends = points[:, None] + trials * units[:, None]
            crossed = self.sign(ends.reshape(len(points), -1)).reshape(spread.shape) == -side
            lengths = np.where(crossed, np.linalg.norm(trials, axis=0), np.inf)
            lengths[0] *= 0.9  # tuned: the normal's crossing usually lies well before its end
            best, columns = lengths.argmin(axis=0), np.arange(len(side))
            far = np.where(lengths[best, columns] < radius, ends[:, best, columns], far)
            far = self._bisect(points, far, side, _BISECTIONS)[1]
        self.join(points, far, _BISECTIONS + 1)
