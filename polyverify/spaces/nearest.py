"""The failing input nearest to a point, and a proved distance within which none fails.

The distance of two inputs is their largest difference in one input, as a share of that input's side of the box.
"""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.claim_shapes import FailureEntry
from polyverify.model.decimals import short_decimal, short_decimals
from polyverify.search.branch_and_bound import Limits
from polyverify.spaces.inclusion import InclusionProver
from polyverify.spaces.specification import ScaledSpecification

_ROUNDS = 10
_ATTEMPTS = 10
_CLEARLY = 1e-6  # in the parts' units: by how much a witness fails, and meets `where`


@dataclass(frozen=True)
class ProvedDistance:
    """The claim's entry for the nearest failure, and its proof."""

    entry: FailureEntry
    proof: Json


class _FailureSearch:
    """The search for the failure nearest to an origin.

    `nearest` is the best so far that the checker accepts, and `distance` is how far away that is.
    """

    def __init__(self, specification: ScaledSpecification, origin: Floats) -> None:
        self.specification, self.origin = specification, origin
        self.nearest: Floats | None = None
        self.distance = np.inf

    def cube(self, distance: float) -> Floats:
        """The part of the box within a distance of the origin."""
        return np.array(self.specification.checker.neighbourhood(self.origin, min(distance, 1.0)))

    def _failure(self, points: Floats) -> Floats:
        """Positive where a point meets `where` and fails what is required."""
        where, required = np.split(self.specification.excesses(points), [len(self.specification.where)])
        return np.asarray(np.minimum(required.max(axis=0), -where.max(axis=0, initial=-np.inf)) - _CLEARLY)

    def _distances(self, points: Floats) -> Floats:
        """How far each point is from the origin, in floats."""
        free = self.specification.free
        shares = np.abs(points - self.origin)[:, free] / self.specification.widths[free]
        return np.asarray(shares.max(axis=1))

    def _is_accepted(self, points: Floats) -> Bools:
        """Which points the checker sees to lie in the domain and to fail a requirement."""
        whole = self.specification.whole
        values, inside = whole.stated.values_at(points)
        return np.asarray(inside & np.any([part.fails(values) for part in whole.wanted], axis=0))

    def _shortened(self, point: Floats, distance: float) -> Floats:
        """The point with few digits, each coordinate rounded away from the origin."""
        roundings = np.where(point > self.origin, ROUND_CEILING, ROUND_FLOOR)
        short = short_decimals(point, 1e-4 * distance * self.specification.widths, roundings)
        return np.asarray(short.clip(*self.specification.box.T))

    def offer(self, points: Floats) -> bool:
        """Follow the ways from the origin to those points that fail. Gives whether that came clearly nearer."""
        points = points[self._failure(points) > 0]
        if not len(points):
            return False
        points = points[np.argsort(self._distances(points))[:32]]
        shares = self.specification.crossings(self.origin, points, self._failure)
        crossed = np.clip(self.origin + shares[:, None] * (points - self.origin), *self.specification.box.T)
        best = self._distances(crossed).argmin()
        distance, before = float(self._distances(crossed)[best]), self.distance
        if distance < before:
            candidates = np.array([self._shortened(crossed[best], distance), crossed[best], points[best]])
            for point in candidates[self._is_accepted(candidates)][:1]:
                if (accepted := float(self._distances(point[None])[0])) < before:
                    self.nearest, self.distance = point, accepted
        return self.distance < 0.999 * before

    def close_in(self, limits: Limits) -> None:
        """Look for the worst points within the present distance, until none of them leads nearer."""
        for _ in range(_ROUNDS):
            known = (self.origin if self.nearest is None else self.nearest)[None]
            cube = self.cube(self.distance)
            points = self.specification.summits(cube, known)
            if self.specification.where:  # the summits may lie beyond the domain
                points = self.specification.ascend(self._failure, np.vstack([known, points]), cube, 12)
            if not self.offer(points) or limits.deadline.passed:
                return

    def entry(self, least: float) -> FailureEntry:
        """The claim's entry, given the distance within which it is proved that nothing fails."""
        entry: FailureEntry = {"origin": self.origin.tolist(), "distance": [least, None], "x": None}
        if self.nearest is not None:
            most = self.specification.checker.farthest(self.origin, self.nearest)
            entry |= {"distance": [least, most], "x": self.nearest.tolist()}
        return entry


def nearest_failure(prover: InclusionProver, origin: Floats, limits: Limits) -> ProvedDistance | None:
    """Bracket the distance from a point of the design space to the nearest failure.

    Gives None if not even a small neighbourhood could be proved safe.
    """
    specification = prover.specification
    search = _FailureSearch(specification, origin)
    search.offer(specification.sample)
    search.close_in(limits.share(0.3))
    shortfall = 2e-3 if specification.dimension <= 4 else 1e-2
    if search.nearest is None:
        shortfall = 0.0
    for _ in range(_ATTEMPTS):
        aim = min(search.distance, 1.0) * (1 - shortfall)
        least = short_decimal(aim, 1e-3 * aim, ROUND_FLOOR)
        known = np.array([origin, origin if search.nearest is None else search.nearest])
        attempt = prover.attempt(
            search.cube(least), specification.where, specification.required, known, limits.share(0.5)
        )
        if attempt.proof is not None:
            return ProvedDistance(search.entry(least), attempt.proof)
        if search.offer(attempt.suspects) and not limits.deadline.passed:
            search.close_in(limits.share(0.2))
            shortfall = max(1.5 * shortfall, 2e-3)
        else:
            shortfall = min(4 * shortfall + 0.01, 0.5 + 0.5 * shortfall)
    return None
