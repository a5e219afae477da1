"""How far from the region's boundary the gate is blurred, with |G| < level (proofs/reach.md).

A distance is the Euclidean length of a difference whose coordinates are first divided by `units`.
An anchor is a pair of points, one inside the region and one outside, so that the boundary passes between them.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval
from polyverify.checker.claims.audit.subject import Subject
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.network.strict_json import fields, indices, point_in, reals, require

_STAGES = 2  # tuned: pieces of a path on which the slope is enclosed


def length(vectors: Interval) -> Interval:
    return (vectors**2).sum().narrowed(Interval(0.0, np.inf)).sqrt()


def anchored(subject: Subject, inner: Floats, outer: Floats) -> Bools:
    """Where the segment between two points must meet the boundary."""
    root, passed = subject.roots[0], np.ones(inner.shape[1], dtype=bool)
    for start in range(0, len(passed), subject.batch):
        part = slice(start, start + subject.batch)
        for side, points in ((1, Interval(inner[:, part])), (-1, Interval(outer[:, part]))):
            passed[part] &= Survey(subject, [root], points).signs[root] == side
            passed[part] &= subject.defined(points, gate=False)
    return passed


def anchor_distances(cells: Interval, inner: Floats, outer: Floats, units: Floats) -> Floats:
    """An upper bound on the distance from each cell's points to both points of its anchor."""
    return np.maximum(length((cells - inner) / units).hi, length((cells - outer) / units).hi)


def flows_out(
    subject: Subject, cells: Interval, level: float, distance: Floats | float, units: Floats
) -> Bools:
    """Where a straight path of at most this length takes each blurred point to both signs of R.

    The path follows the gradient of G at the middle of its enclosure on the cell.
    """
    terms, gate = subject.terms, [subject.gate]
    here = terms.enclose(gate, cells)
    slope = np.nan_to_num(0.5 * here.slopes.lo[0] + 0.5 * here.slopes.hi[0]) * units
    slope = slope / np.abs(slope).max(axis=0)
    path = slope / np.sqrt((slope**2).sum(axis=0)) * (distance * (1 - 2.0**-40)) * units
    passed = length(Interval(path) / units).hi <= distance
    for side, values in ((1, here.values[0]), (-1, -here.values[0])):
        # Points with side * G >= 0 go along -side * path. They land across, or lose more than they have.
        some = np.flatnonzero(passed & ~(values.hi < 0))
        landed = terms.values(subject.outlines[1:], cells[:, some] - side * path[:, some])[0]
        some = some[~((landed.hi < 0) if side > 0 else (landed.lo > 0))]
        start, step, fall = cells[:, some], path[:, some], Interval(0.0)
        for stage in range(_STAGES):
            swept = start + Interval(stage / _STAGES, (stage + 1) / _STAGES) * (-side * step)
            fall = fall + (terms.slopes(gate, swept)[0] * step).sum() / float(_STAGES)
        passed[some] = fall.lo > np.minimum(values.hi[some], level)
    some = np.flatnonzero(passed)
    swept = cells[:, some] + Interval(-1.0, 1.0) * path[:, some]
    if subject.region != subject.gate:
        passed[some] = subject.defined(swept) & Survey(subject, subject.roots, swept).always(np.equal)
    return passed


def verify_upper(subject: Subject, level: float, bound: float, units: Floats, proof: Any) -> None:
    """No blurred point is farther than `bound` from the boundary: each leaf is sharp, or has a path or anchor."""
    fields(proof, "tree choices paths anchors")
    paths = reals(proof["paths"], None)
    inner, outer = reals(proof["anchors"], None, 2, len(subject.axes)).transpose(1, 2, 0)
    choices = indices(proof["choices"], 1 + len(paths) + inner.shape[1]) - 1
    require((paths <= bound).all() and bound >= 0, "a path is longer than the reach")
    require(anchored(subject, inner, outer), "an anchor is not proved to straddle the boundary")
    for numbers, cells in subject.leaves(proof["tree"]):
        choice = choices[numbers]
        flowing, held = (choice >= 0) & (choice < len(paths)), choice >= len(paths)
        anchor = choice[held] - len(paths)
        reason = "the reach is not proved on a cell"
        require(subject.terms.enclose([subject.gate], cells[:, choice < 0]).values.mignitude >= level, reason)
        require(flows_out(subject, cells[:, flowing], level, paths[choice[flowing]], units), reason)
        require(anchor_distances(cells[:, held], inner[:, anchor], outer[:, anchor], units) <= bound, reason)


def one_sided(survey: Survey, side: int) -> Bools:
    """For a survey of R alone: where a cell is all in the region (side 1), or has no point with R > 0."""
    if side < 0:
        return survey.always(lambda sign: sign <= 0)
    defined = survey.subject.defined(survey.cells, gate=False)
    return np.asarray(survey.always(lambda sign: sign > 0, generic=True) & defined)


def verify_lower(subject: Subject, level: float, bound: float, proof: Any) -> None:
    """A blurred point, and an open ball around it that the boundary does not enter."""
    fields(proof, "point side radius tree")
    point = point_in(proof["point"], subject.box[:, 0])
    require(subject.contains(list(map(Fraction, point))), "the point that shows the reach is outside the box")
    centre, (radius,) = Interval(point[:, None]), reals([proof["radius"]], 1)
    require(subject.terms.values([subject.gate], centre).magnitude < level, "the gate is not blurred there")
    require(bound <= radius and proof["side"] in (1, -1), "the ball is too small for the reach")
    for _, cells in subject.leaves(proof["tree"], centre + Interval(-radius, radius)):
        near = cells[:, ~(length(cells - centre).lo >= bound)]
        survey = Survey(subject, subject.roots[:1], near)
        require(one_sided(survey, proof["side"]), "the boundary may be nearer than the reach")
