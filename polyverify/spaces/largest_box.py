"""The largest box on which a specification holds: found by an exchange method, and then proved.

A box is safe if no point of it fails. The exchange method keeps a finite set of the worst points seen, at fixed
places relative to the box, enlarges the box as far as those allow, and looks for worse ones.
"""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.model.boxes import in_box
from polyverify.model.decimals import short_decimals
from polyverify.search.branch_and_bound import Limits
from polyverify.search.local_search import constrained_minimum
from polyverify.spaces.inclusion import InclusionProver
from polyverify.spaces.specification import MOST_PAVED_INPUTS, ScaledSpecification

_ROUNDS = 24
_MOST_POINTS = 300  # that the exchange method keeps
_ATTEMPTS = 16
_REGROWTHS = 4  # after so many refuted boxes, the box only shrinks
_MOST_SHAPED_INPUTS = 128  # a step is cubic in the inputs, so with more the box stays a cube


@dataclass(frozen=True)
class SafeBox:
    """A box, with the proof that all of it meets the specification."""

    sides: Floats
    proof: Json


def rounded_inwards(sides: Floats, outer: Floats, anchor: Floats) -> Floats:
    """A slightly smaller box with short ends that still holds the anchor. Ends on the `outer` box stay."""
    widths = np.ptp(sides, axis=1, keepdims=True)
    lo, hi = short_decimals(sides, 1e-3 * widths, [ROUND_CEILING, ROUND_FLOOR]).T
    short = np.column_stack([np.minimum(lo, anchor), np.maximum(hi, anchor)])
    return np.where(np.abs(sides - outer) <= 1e-7 * widths, outer, short)


class _Exchange:
    """A box about an `anchor` that meets the specification. A `centred` one extends equally far both ways.

    `extent` (inputs, 2) is how far it extends below and above the anchor, before the outer box cuts it off.
    On the whole box, each part is to keep an excess of at most -`margin`.
    """

    def __init__(
        self, specification: ScaledSpecification, anchor: Floats, radius: float, centred: bool
    ) -> None:
        self.specification = specification
        self.anchor, self.centred = anchor, centred
        self.extent = np.outer(radius * specification.widths, [1.0, 1.0])
        usual = 1e-3 if specification.dimension <= 2 else 4e-3 if specification.dimension <= 4 else 1e-2
        self.margin = min(usual, -0.25 * float(specification.excess(anchor[None])[0]))
        self.places = np.empty((0, len(anchor)))  # of the worst points, from 0 to 1 along each side

    def started(self, limits: Limits) -> "_Exchange":
        """Shrink the first box until it looks safe, and then grow it."""
        self.look()
        self.retreat(limits)
        self.grow(0.7, limits)
        return self

    def _sides(self, extent: Floats) -> Floats:
        """The box that has these extents about the anchor, cut off by the outer box."""
        outer = self.specification.box
        return np.asarray(np.clip(self.anchor[:, None] + extent * [-1, 1], outer[:, :1], outer[:, 1:]))

    @property
    def sides(self) -> Floats:
        """The present box, in shape (inputs, 2)."""
        return self._sides(self.extent)

    @property
    def points(self) -> Floats:
        """The known worst points, at their places in the present box."""
        sides = self.sides
        return np.asarray(np.clip(sides[:, 0] + self.places * np.ptp(sides, axis=1), *sides.T))

    @property
    def log_volume(self) -> float:
        """The logarithm of the box's volume, over the free inputs."""
        return float(np.log(np.ptp(self.sides, axis=1)[self.specification.free]).sum())

    def add(self, points: Floats) -> None:
        """Keep these points, and the worst of the earlier ones."""
        sides = self.sides
        places = (points - sides[:, 0]) / np.maximum(np.ptp(sides, axis=1), 1e-300)
        self.places = np.unique(np.vstack([self.places, places.clip(0, 1)]), axis=0)
        order = np.argsort(-self.specification.excess(self.points), kind="stable")
        distinct = np.unique(self.places[order].round(2), axis=0, return_index=True)[1]
        self.places = self.places[order[np.sort(distinct)[:_MOST_POINTS]]]

    def look(self) -> float:
        """Search the box for its worst points, and give their excess."""
        self.add(self.specification.summits(self.sides, self.points[:64]))
        return float(self.specification.excess(self.points[:1])[0])

    def _recentre(self) -> None:
        """Anchor a safe box at its middle, so that it is free to move on."""
        sides = self.sides
        if not self.centred and self.specification.excess(sides.mean(axis=1)[None])[0] < -2 * self.margin:
            self.anchor = sides.mean(axis=1)
            self.extent = np.abs(sides - self.anchor[:, None])

    def _step(self, trust: float) -> None:
        """Enlarge the box as far as the known points allow. Each extent changes by a factor of at most e^trust."""
        specification, free = self.specification, self.specification.free
        room = np.abs(specification.box - self.anchor[:, None])
        room = room.max(axis=1, keepdims=True).repeat(2, axis=1) if self.centred else room
        start = np.minimum(self.extent, room)
        excesses = specification.excesses(self.points)
        chosen = np.argsort(-excesses, axis=None, kind="stable")[: 40 + 6 * specification.dimension]
        parts, rows = np.unravel_index(chosen, excesses.shape)
        weights = np.stack([self.places[rows] - 1, self.places[rows]], axis=2)  # of the extents in each point
        measure = specification.measure

        def extent_at(factors: Floats) -> Floats:
            extent = start.copy()
            extent[free] *= np.reshape(factors, (specification.dimension, -1))
            return np.asarray(extent)

        def by_factor(slopes: Floats, extent: Floats) -> Floats:
            """From slopes (n, inputs, 2) by the extents. An end that is cut off does not move."""
            moving = extent <= np.abs(specification.box - self.anchor[:, None]) * (1 + 1e-9)
            slopes = (slopes * start * moving)[:, free]
            return np.asarray(slopes.sum(axis=2) if self.centred else slopes.reshape(len(slopes), -1))

        def loss_and_excesses(factors: Floats) -> tuple[Floats, Floats]:
            """Minus the logarithm of the volume gained, and then how far each known point is from its margin."""
            extent = extent_at(factors)
            sides = self._sides(extent)
            widths = np.maximum(np.ptp(sides, axis=1), 1e-300)
            loss = -np.log(widths[free] / start.sum(axis=1)[free]).sum()
            values, gradients = measure.heights(parts, sides[:, 0] + self.places[rows] * widths)
            loss_slopes = -np.ones((1, 1, 2)) / widths[:, None]
            slopes = np.vstack([loss_slopes, np.nan_to_num(gradients)[:, :, None] * weights])
            return np.append(loss, values + self.margin), by_factor(slopes, extent)

        most = np.fmin(np.exp(trust), room / start)[free][:, : 1 if self.centred else 2].ravel()
        bounds = [(np.exp(-trust), limit) for limit in most]
        self.extent = extent_at(constrained_minimum(loss_and_excesses, np.ones(len(most)), bounds, 8, 1e-4))

    def retreat(self, limits: Limits) -> None:
        """Shrink the box towards its anchor until no point of it is seen to come within half the margin."""
        specification = self.specification

        def failure(points: Floats) -> Floats:
            return specification.excess(points) + self.margin

        for _ in range(_ROUNDS):
            points = self.points
            if (failing := failure(points) > 0.5 * self.margin).any():
                self.shrink(float(specification.crossings(self.anchor, points[failing][:16], failure).min()))
            if limits.deadline.passed or self.look() <= -0.5 * self.margin:
                return

    def shrink(self, factor: float) -> None:
        """Scale the box about its anchor."""
        self.extent = factor * (self.extent if self.centred else np.abs(self.sides - self.anchor[:, None]))

    def grow(self, trust: float, limits: Limits) -> None:
        """Exchange points until the box settles. If it does not, keep the largest one that looked safe."""
        best = -np.inf, self.anchor, self.extent
        for _ in range(_ROUNDS):
            if limits.deadline.passed or self.specification.dimension > _MOST_SHAPED_INPUTS:
                break
            before = self.log_volume
            self._step(trust)
            excess, gain = self.look(), self.log_volume - before
            if excess <= -0.5 * self.margin:
                if abs(gain) < 5e-3:
                    return
                best = max(best, (self.log_volume, self.anchor, self.extent), key=lambda state: state[0])
            self._recentre()
            if excess > 0 and gain < 0.3 * trust:
                trust = max(0.7 * trust, 0.05)
        self.retreat(limits)
        if best[0] > self.log_volume:
            _, self.anchor, self.extent = best


def _seeds(specification: ScaledSpecification) -> tuple[Floats, Floats]:
    """Points inside, the most promising first, and their distances from any failure in the sample."""
    from scipy.spatial.distance import cdist

    free, widths = specification.free, specification.widths
    points = specification.inside[:400]
    depths = -specification.excess(points)
    points, depths = points[depths > 0], depths[depths > 0]
    failing = specification.sample[~specification.meets][:4000]
    distances = cdist(points[:, free] / widths[free], failing[:, free] / widths[free], "chebyshev")
    radii = distances.min(axis=1, initial=1)
    if specification.dimension > MOST_PAVED_INPUTS or not specification.meets.any():
        order = np.argsort(-depths)
    else:
        lo, hi = (np.clip(points + sign * np.outer(radii, widths), *specification.box.T) for sign in (-1, 1))
        order = np.argsort(-(hi - lo)[:, free].prod(axis=1))
    return points[order], radii[order]


def _best_exchange(specification: ScaledSpecification, limits: Limits) -> _Exchange | None:
    """Multistart, each time from a point that no earlier box holds."""
    points, radii = _seeds(specification)
    found: list[_Exchange] = []
    while len(points) and len(found) < (3 if specification.dimension <= MOST_PAVED_INPUTS else 2):
        if found and limits.deadline.passed:
            break
        found.append(_Exchange(specification, points[0], float(radii[0]), centred=False).started(limits))
        apart = ~in_box(points, found[-1].sides)
        apart[0] = False
        points, radii = points[apart], radii[apart]
    return max(found, key=lambda exchange: exchange.log_volume, default=None)


def largest_box(prover: InclusionProver, around: Floats | None, limits: Limits) -> SafeBox | None:
    """The largest safe box that could be found and proved; with `around`, one that is centred on that point."""
    specification, searching = prover.specification, limits.share(0.6)
    if around is None:
        exchange = _best_exchange(specification, searching)
    else:
        exchange = _Exchange(specification, around, 1.0, centred=True).started(searching)
    prover.timed_out |= searching.deadline.passed
    if exchange is None:
        return None
    shrinking = 0.01  # of each side, after a proof that failed
    for tries in range(_ATTEMPTS):
        sides = rounded_inwards(exchange.sides, specification.box, exchange.anchor)
        attempt = prover.attempt(sides, [], specification.parts, exchange.points, limits.share(0.5))
        if attempt.proof is not None:
            return SafeBox(sides, attempt.proof)
        refuted = (specification.excess(attempt.suspects) > -0.25 * exchange.margin).any()
        exchange.add(attempt.suspects)
        if refuted and tries < _REGROWTHS and not limits.deadline.passed:
            depth = -float(specification.excess(exchange.anchor[None])[0])
            exchange.margin = min(1.5 * exchange.margin, 0.25 * depth)
            exchange.grow(0.15, limits.share(0.2))
        else:
            exchange.retreat(limits)
            exchange.shrink(1 - shrinking)
            shrinking = min((2 if refuted else 4) * shrinking, 0.8)
    return None
