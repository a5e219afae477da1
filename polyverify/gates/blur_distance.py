"""The gate's reach and its blur along each variable, by branch and bound, and the least κ for a wanted reach."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.blur_distance import Band, length
from polyverify.checker.claims.audit.region import RegionSurvey
from polyverify.claim_shapes import Ends
from polyverify.gates.boundary import Boundary
from polyverify.gates.covers import budget, cover_for, shares_of, smear
from polyverify.progress import Timer
from polyverify.search.branch_and_bound import claimable
from polyverify.search.cover import CellFacts, centres

_SHARP, _FLOWING = -2, -1  # rules that bound a cell; any other is the number of its anchor
_SCOUTS = 128  # tuned: cells of a round from which a farther blurred point is sought
_APPROACHES = 2000  # tuned: cells of a round that get an anchor of their own
_KAPPA_TRIES = 8
PASSES_TO_START = 12  # tuned: the first look at the band takes about as long as so many enclosures of G
_LEAST_SHARE = 0.01  # tuned: units that are more unlike, relative to the box, would need too many cells
_ANCHOR_WEIGHT = 0.3  # tuned: in space, how much a side counts for its length alone
# Tuned: the relative width aimed at, by the share of the budget that is spent.
_SPENT, _GAPS = (0.1, 0.5, 3, 4, 5), (0.02, 0.07, 0.07, 0.2, 2)


@dataclass(frozen=True)
class Reach:
    """An enclosure of the reach, with its proof. `point` is a blurred point at least `lower` from the boundary."""

    lower: float
    upper: float
    proof: Json
    point: Floats | None = None

    @property
    def ends(self) -> Ends:
        """The enclosure as a claim states it, with None for an unbounded end."""
        return [self.lower, self.upper if self.upper < math.inf else None]


class _ReachSearch:
    """Finds an upper `bound` on the distance from the blurred points to the boundary, in the boundary's units.

    `point` is the farthest blurred point yet, at about `distance`. Cells are cut until each has a bound within the
    `goal`, which is the share `gap` above that.
    """

    def __init__(self, boundary: Boundary, band: Band, timer: Timer) -> None:
        self.boundary, self.probe, self.gate = boundary, boundary.probe, boundary.probe.gate
        self.units = boundary.units
        self.band = replace(band, units=self.units)
        self.timer = timer.share(0.7)
        self.gap = _GAPS[0] * (1 if len(self.gate.axes) <= 2 else 2)
        self._ample = budget(self.gate, 50_000)
        self._scouting_seconds = 0.0
        self.point: Floats | None = None
        self.distance = self.goal = 0.0
        self._scout(self.probe.random.permutation(self.probe.points, axis=1)[:, : 4 * _SCOUTS])
        self.cover = cover_for(self.gate, self._judge, self.timer)
        self.cover.refine(self._excess, _SPENT[-1] * self._ample, per_round=4 * self.gate.batch)
        self._lengthen(timer.share(0.5))
        self.bound = float(claimable(self.cover.facts["bound"].max()))

    def _scout(self, starts: Floats) -> None:
        """Look for a farther blurred point at the starts, and at the band's edges next to them."""
        probe, boundary = self.probe, self.boundary
        formula = self.gate.formula
        level = float(self.band.level.lo)
        moved = starts
        target = np.where(probe.value(formula, starts) < 0, -0.999, 0.999) * level
        for _ in range(8):
            value, slope = probe.slope(formula, moved)
            moved = probe.clip(moved + boundary.newton_step(value - target, slope))
        points = np.hstack([moved, starts])
        points = np.clip(points, np.nextafter(probe.lo, np.inf), np.nextafter(probe.hi, -np.inf))
        blurred = self.gate.terms.values([formula], Interval(points)).magnitude[0] < level
        points = points[:, blurred & (np.abs(boundary.sign(points)) == 1)]
        if not len(boundary):
            self.point = points[:, 0] if points.size else self.point
            return
        # A distance to the known anchors is too large until the point has been given its own.
        for most, copies, rounds in ((4 * _SCOUTS, 1, 2), (24, 4, 4), (2, 48, 5)):
            distances = boundary.nearest(points)[0]
            best = np.argsort(-distances)[:most]
            points = points[:, best[distances[best] > 1.002 * self.distance]]
            if not points.size or (
                self.point is not None and not self.timer.allows(rounds * probe.pass_seconds)
            ):
                return
            boundary.approach(points.repeat(copies, axis=1), rounds)
        points = points if self.point is None else np.column_stack([points, self.point])
        distances = boundary.nearest(points)[0]
        self.point, self.distance = points[:, distances.argmax()], float(distances.max())
        self.goal = self.distance * (1 + self.gap)

    def _anchor(self, cells: Interval) -> tuple[Floats, Ints]:
        """For each cell, the bound that its nearest anchor gives, and the number of that anchor."""
        if not len(self.boundary):
            return np.full(cells.lo.shape[1], np.inf), np.zeros(cells.lo.shape[1], dtype=np.int64)
        numbers = self.boundary.nearest(centres(cells))[1]
        inner, outer = self.boundary.inner[:, numbers], self.boundary.outer[:, numbers]
        return self.band.anchor_distances(cells, inner, outer), numbers

    def _judge(self, cells: Interval) -> CellFacts:
        """For each cell, the rule that bounds its distance best: it is sharp, or has a path or an anchor."""
        level = float(self.band.level.hi)
        widths = (cells.hi - cells.lo) / self.units
        found = self.gate.terms.enclose([self.gate.formula], cells)
        blurred = ~(found.values.mignitude[0] >= level)
        bound, rule = np.zeros(len(blurred)), np.full(len(blurred), _SHARP)
        bound[blurred], rule[blurred] = self._anchor(cells[:, blurred])
        # In the plane anchors are cheap, so a path is tried only where it is nearly sure to serve.
        slopes = found.slopes.mignitude if len(widths) <= 2 else found.slopes.magnitude
        steepness = np.linalg.norm(slopes[0] * self.units, axis=0)
        hopeful = np.minimum(found.values.magnitude[0], level) < steepness * self.goal
        if len(tried := np.flatnonzero(hopeful & (bound > self.goal))):
            flowing = tried[self.band.flows_out(cells[:, tried], self.goal)]
            rule[flowing], bound[flowing] = _FLOWING, self.goal
        # An anchor serves a cell only if that is short on all sides; a path may serve a long one.
        by_length = shares_of(widths) * (1 if len(widths) <= 2 else _ANCHOR_WEIGHT)
        weights = shares_of(found.slopes.magnitude[0] * self.units * widths) + by_length
        weights *= np.minimum(1, np.nan_to_num(widths / (0.25 * self.gap * self.goal), nan=1))  # thin enough
        bound[np.isnan(bound)] = np.inf
        return {"rule": rule, "bound": bound, "weights": weights}

    def _missed(self) -> Floats:
        """The bound of each cell that is above the goal, and 0 for the other cells."""
        bounds = self.cover.facts["bound"]
        return np.where(bounds > self.goal, bounds, 0)

    def _excess(self) -> Floats:
        """Scout and add anchors where cells miss the goal, and then score those that still do."""
        cover, facts = self.cover, self.cover.facts
        chosen = cover.ranked(self._missed())
        unbounded = self.point is not None and not len(self.boundary)
        if unbounded or not len(chosen) or not self.timer.allows(self._scouting_seconds):
            return np.zeros(len(cover))
        start = time.monotonic()
        scouts = np.union1d(chosen[: _SCOUTS // 2], self.probe.random.choice(chosen, _SCOUTS // 2))
        self._scout(self.probe.clip(centres(cover.cells[:, scouts])))
        # A search that is running out of cells settles for less.
        spent = (cover.judged + 2 * len(chosen)) / self._ample
        self.gap = max(self.gap, float(np.interp(spent, _SPENT, _GAPS)))
        self.goal = self.distance * (1 + self.gap)
        cells = cover.cells[:, chosen]
        small = np.linalg.norm((cells.hi - cells.lo) / self.units, axis=0) < self.goal
        if len(self.boundary) and small.any():
            needy = self.probe.random.permutation(np.flatnonzero(small))[:_APPROACHES]
            self.boundary.approach(centres(cells[:, needy]), 2)
            facts["bound"][chosen], facts["rule"][chosen] = self._anchor(cells)
        self._scouting_seconds = time.monotonic() - start
        return self._missed()

    def _lengthen(self, timer: Timer) -> None:
        """Give longer paths to the cells that missed the goal."""
        facts, path = self.cover.facts, self.goal
        if not path:
            return
        for factor in (1.1, 1.2, 1.5, 2, 4, 16, 256):
            path *= factor
            for tried in self.gate.batches(np.flatnonzero(facts["bound"] > path)):
                if not timer.allows(6 * self.probe.pass_seconds):
                    return
                flowing = tried[self.band.flows_out(self.cover.cells[:, tried], path)]
                facts["rule"][flowing], facts["bound"][flowing] = _FLOWING, path

    def upper_proof(self) -> Json:
        """What `verify_upper` needs: the tree, and for each leaf its path or anchor, if it is not sharp."""
        facts = self.cover.facts.take(self.cover.leaf_order())
        flowing = facts["rule"] == _FLOWING
        held = facts["rule"] >= 0
        choices = np.zeros_like(facts["rule"])
        paths, choices[flowing] = np.unique(facts["bound"][flowing], return_inverse=True)
        used, choices[held] = np.unique(facts["rule"][held], return_inverse=True)
        choices[flowing] += 1  # a sharp leaf has 0, and the paths come before the anchors
        choices[held] += 1 + len(paths)
        anchors = np.array([self.boundary.inner[:, used], self.boundary.outer[:, used]]).transpose(2, 0, 1)
        return {
            "tree": self.cover.tree.whole(),
            "choices": choices.tolist(),
            "paths": paths.tolist(),
            "anchors": anchors.tolist(),
        }


def _clearance(boundary: Boundary, point: Floats, radius: float, timer: Timer) -> tuple[float, Json]:
    """A proved lower bound on a point's distance from the boundary, which is thought to be `radius`."""
    gate = boundary.probe.gate
    centre = Interval(point[:, None])
    side = int(boundary.sign(centre.lo)[0])
    nearest = radius  # the least distance at which the other side has been seen

    def judge(cells: Interval) -> CellFacts:
        nonlocal nearest
        middles = centres(cells)
        across = np.linalg.norm(middles - centre.lo, axis=0)
        across[boundary.sign(middles) != -side] = np.inf
        if across.min() < nearest:
            nearest = float(across.min())
            boundary.join(centre.lo, middles[:, [across.argmin()]], 20)
        survey = RegionSurvey(gate, cells)
        distance = np.where(survey.one_sided(side), np.inf, np.nan_to_num(length(cells - centre).lo))
        return {"distance": distance, "weights": smear(survey) + shares_of(cells.hi - cells.lo)}

    cover = cover_for(gate, judge, timer, centre + Interval(-radius, radius))
    cover.refine(lambda: 0.99 * nearest - cover.facts["distance"], budget(gate, 20_000), gate.batch)
    bound = min(radius, float(cover.facts["distance"].min())) * (1 - 1e-9)
    return bound, {"point": point.tolist(), "side": side, "radius": radius, "tree": cover.tree.whole()}


def _blur_units(boundary: Boundary, level: Interval) -> Floats:
    """For each axis, a guess at the band's width along it, where the boundary faces that axis."""
    probe = boundary.probe
    points = boundary.inner[:, probe.within(boundary.inner)]
    points = probe.random.permutation(points, axis=1)[:, :2048]
    rises = np.nan_to_num(np.abs(probe.slope(probe.gate.formula, points)[1]) * probe.widths)
    shares = np.zeros(len(points))  # of the box's sides
    np.maximum.at(shares, rises.argmax(axis=0), np.minimum(1, level.hi / rises.max(axis=0)))
    shares = np.where(shares > 0, shares, shares[shares > 0].min(initial=1))
    return np.asarray(np.maximum(shares / shares.max(), _LEAST_SHARE)[:, None] * probe.widths)


def enclose_blur(boundary: Boundary, band: Band, timer: Timer) -> tuple[Floats, Json] | None:
    """Bounds along each axis, with their proof. None if the reach would say about as much, or none is found."""
    units = _blur_units(boundary, band.level)
    if units.max() <= 2 * units.min():
        return None
    search = _ReachSearch(boundary.measured_in(units), band, timer)
    blur = claimable(units[:, 0] * search.bound)
    if not np.isfinite(blur).all():
        return None
    return blur, {"units": units[:, 0].tolist(), "bound": search.bound, "upper": search.upper_proof()}


def enclose_reach(boundary: Boundary, band: Band, timer: Timer) -> Reach:
    """Enclose the greatest Euclidean distance from a blurred point to the boundary."""
    lower, upper = 0.0, math.inf
    point = None
    proof: Json = {}
    for _ in range(2):
        if not timer.allows(PASSES_TO_START * boundary.probe.pass_seconds):
            break
        search = _ReachSearch(boundary, band, timer)
        if search.bound < upper:
            upper, proof["upper"] = search.bound, search.upper_proof()
        if search.point is None or not search.distance:
            break
        bound, ball = _clearance(boundary, search.point, search.distance, timer)
        if bound > lower:
            lower, point = bound, search.point
            proof["lower"] = ball
        # The search is repeated only if it was misled by a part of the boundary that it had not seen.
        if boundary.nearest(search.point[:, None])[0][0] > 0.97 * search.distance:
            break
    return Reach(lower, upper, proof, point)


def least_kappa(
    reach_at: Callable[[float], Reach], start: float, wanted: float, timer: Timer
) -> tuple[Ends, Json]:
    """Enclose the least κ that gives the wanted reach, by the secant method on logarithms.

    Gives a κ whose reach is proved above the wanted one and one whose reach is proved not to be, with their
    proofs.
    """
    soft, sharp = 0.0, math.inf
    kappa = start
    proof: Json = {}
    tried: list[tuple[float, Reach]] = []
    while len(tried) < _KAPPA_TRIES and sharp > 1.1 * soft and timer.allows(0):
        reach = reach_at(kappa)
        tried.append((kappa, reach))
        if reach.lower > wanted * (1 + 1e-15) and kappa > soft:
            soft, proof["lower"] = kappa, reach.proof["lower"]
        if reach.upper < wanted and kappa < sharp:
            sharp, proof["upper"] = kappa, reach.proof["upper"]
        if reach.upper == math.inf:
            break
        # The reach goes about as a power of κ, whose exponent the last two tries give.
        power = 1.0
        if len(tried) > 1 and min(reach.lower, tried[-2][1].lower) > 0:
            slope = math.log(tried[-2][1].lower / reach.lower) / math.log(kappa / tried[-2][0])
            power = min(max(slope, 0.2), 2)
        upwards = sharp == math.inf or (soft > 0 and sharp / kappa > kappa / soft)
        factor = (1.01 * reach.upper if upwards else 0.99 * reach.lower) / wanted
        kappa *= float(np.clip(factor, 1e-3, 1e3)) ** (1 / power)
        if 0 < soft < sharp < math.inf and not soft < kappa < sharp:
            kappa = math.sqrt(soft * sharp)
        kappa = float(f"{kappa:.4g}")
        if any(kappa == earlier for earlier, _ in tried) or not 1e-200 < kappa < 1e200:
            break
    return [soft, sharp if sharp < math.inf else None], proof
