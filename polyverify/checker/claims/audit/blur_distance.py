"""How far from the region's boundary a soft gate is blurred (proofs/reach.md).

The greatest such distance is the gate's *reach*. An *anchor* is a pair of points, one inside the region and one
outside, so that the boundary passes between them.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval
from polyverify.checker.arithmetic.transcendental import ends_hull
from polyverify.checker.claims.audit.gate import Gate
from polyverify.checker.claims.audit.region import RegionSurvey, anchored
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.network.strict_json import fields, indices, point_in, reals, require

_STAGES = 2  # tuned: pieces of a path on which the slope is enclosed


def length(vectors: Interval) -> Interval:
    """Enclose the Euclidean length of each column."""
    return (vectors**2).sum().narrowed(Interval(0.0, np.inf)).sqrt()


@dataclass(frozen=True, eq=False)
class Band:
    """The points at which σ(κG) is blurred, which is more than the `tolerance` from both 0 and 1.

    Upper bounds are on the Euclidean length of a difference whose coordinates are first divided by `units`.
    """

    gate: Gate
    kappa: Fraction
    tolerance: float
    units: Floats | float = 1.0

    @cached_property
    def level(self) -> Interval:
        """Encloses log(1/tolerance - 1) / κ. A point is blurred exactly if |G| is below that."""
        odds = Interval.exact(1 / Fraction(repr(self.tolerance)) - 1)
        return ends_hull("log", odds) / Interval.exact(self.kappa)

    def anchor_distances(self, cells: Interval, inner: Floats, outer: Floats) -> Floats:
        """An upper bound on the distance from each cell's points to both points of its anchor."""
        return np.maximum(length((cells - inner) / self.units).hi, length((cells - outer) / self.units).hi)

    def flows_out(self, cells: Interval, distance: Floats | float) -> Bools:
        """Where a straight path of at most this length takes each blurred point to both signs of R.

        The path follows the gradient of G at the middle of its enclosure on the cell.
        """
        gate, terms, units = self.gate, self.gate.terms, self.units
        here = terms.enclose([gate.formula], cells)
        slope = np.nan_to_num(0.5 * here.slopes.lo[0] + 0.5 * here.slopes.hi[0]) * units
        slope = slope / np.abs(slope).max(axis=0)
        path = slope / np.sqrt((slope**2).sum(axis=0)) * (distance * (1 - 2.0**-40)) * units
        passed = length(Interval(path) / units).hi <= distance
        for side, values in ((1, here.values[0]), (-1, -here.values[0])):
            # Points with side * G >= 0 go along -side * path. They land across, or lose more than they have.
            some = np.flatnonzero(passed & ~(values.hi < 0))
            landed = terms.values(gate.outlines[1:], cells[:, some] - side * path[:, some])[0]
            some = some[~((landed.hi < 0) if side > 0 else (landed.lo > 0))]
            start, step = cells[:, some], path[:, some]
            fall = Interval(0.0)
            for stage in range(_STAGES):
                swept = start + Interval(stage / _STAGES, (stage + 1) / _STAGES) * (-side * step)
                fall = fall + (terms.slopes([gate.formula], swept)[0] * step).sum() / float(_STAGES)
            passed[some] = fall.lo > np.minimum(values.hi[some], self.level.hi)
        if gate.region != gate.formula:
            some = np.flatnonzero(passed)
            swept = cells[:, some] + Interval(-1.0, 1.0) * path[:, some]
            passed[some] = gate.defined(swept) & Survey(gate, gate.roots, swept).always(np.equal)
        return passed

    def verify_upper(self, bound: float, proof: Any) -> None:
        """No blurred point is farther than `bound` from the boundary: each leaf is sharp, or has a path or anchor."""
        gate = self.gate
        fields(proof, "tree choices paths anchors")
        paths = reals(proof["paths"], None)
        inner, outer = reals(proof["anchors"], None, 2, len(gate.axes)).transpose(1, 2, 0)
        choices = indices(proof["choices"], 1 + len(paths) + inner.shape[1]) - 1
        require((paths <= bound).all() and bound >= 0, "a path is longer than the reach")
        require(anchored(gate, inner, outer), "an anchor is not proved to straddle the boundary")
        reason = "the reach is not proved on a cell"
        for numbers, cells in gate.leaves(proof["tree"]):
            choice = choices[numbers]
            sharp = gate.terms.enclose([gate.formula], cells[:, choice < 0]).values
            require(sharp.mignitude >= self.level.hi, reason)
            flowing = (choice >= 0) & (choice < len(paths))
            require(self.flows_out(cells[:, flowing], paths[choice[flowing]]), reason)
            held = choice >= len(paths)
            anchor = choice[held] - len(paths)
            distances = self.anchor_distances(cells[:, held], inner[:, anchor], outer[:, anchor])
            require(distances <= bound, reason)

    def verify_lower(self, bound: float, proof: Any) -> None:
        """Some blurred point has an open ball of this radius around it that the boundary does not enter.

        The radius is Euclidean, whatever the `units`.
        """
        gate = self.gate
        fields(proof, "point side radius tree")
        point = point_in(proof["point"], gate.box[:, 0])
        require(gate.contains(map(Fraction, point)), "the point that shows the reach is outside the box")
        centre = Interval(point[:, None])
        value = gate.terms.values([gate.formula], centre)
        require(value.magnitude < self.level.lo, "the gate is not blurred there")
        (radius,) = reals([proof["radius"]], 1)
        require(bound <= radius and proof["side"] in (1, -1), "the ball is too small for the reach")
        for _, cells in gate.leaves(proof["tree"], centre + Interval(-radius, radius)):
            near = RegionSurvey(gate, cells[:, ~(length(cells - centre).lo >= bound)])
            require(near.one_sided(proof["side"]), "the boundary may be nearer than the reach")
