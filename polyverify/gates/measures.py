"""The region's volume, which is proved, and the number of its components, which is estimated."""

from fractions import Fraction

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.bounds.shares import WHOLE, relative_sizes
from polyverify.checker.claims.audit.gate import Gate
from polyverify.checker.claims.audit.region import RegionSurvey, volume
from polyverify.claim_shapes import Ends
from polyverify.gates.covers import budget, cover_for, smear
from polyverify.gates.probes import Probe
from polyverify.progress import Timer
from polyverify.search.cover import CellFacts, Cover, centres

# Tuned: (cells judged, relative width that is then enough).
_EFFORT = ((0, 0.001), (10_000, 0.005), (40_000, 0.02), (100_000, 0.06))
_MOST_CELLS = 800_000
_ROOM = Fraction(1, 10**9)  # the checker sums in another order


def enclose_volume(gate: Gate, occupied: bool, timer: Timer) -> tuple[Ends, Cover]:
    """The ends to claim, and the cover that proves them. `occupied` says that a point inside is known."""

    def judge(cells: Interval) -> CellFacts:
        survey = RegionSurvey(gate, cells)
        inside, outside = survey.shares()
        atoms, slopes = survey.live.sum(axis=0), survey.atoms.slopes
        # One atom is held between two planes, so there only its bending counts.
        weights = smear(survey, slopes.hi - slopes.lo + np.where(atoms == 1, 2.0**-9, 1) * slopes.magnitude)
        size = relative_sizes(cells, gate.box).hi
        return {"inside": inside, "outside": outside, "size": size, "weights": weights, "atoms": atoms}

    def widest_gaps() -> Floats:
        """The undecided volume of the cells that hold nine tenths of it, until the enclosure is narrow enough."""
        facts = cover.facts
        gaps = facts["size"] * (WHOLE - facts["inside"] - facts["outside"]) * (facts["axis"] >= 0)
        enough = max(width for cells, width in _EFFORT if cells <= cover.judged)
        if gaps.sum() <= enough * (facts["size"] @ facts["inside"]):
            return np.zeros(len(cover))
        order = np.argsort(-gaps, kind="stable")
        gaps[order[1 + np.searchsorted(np.cumsum(gaps[order]), 0.9 * gaps.sum()) :]] = 0
        return np.asarray(gaps)

    cover = cover_for(gate, judge, timer)
    cover.refine(widest_gaps, _MOST_CELLS if occupied else 10_000, per_round=4 * gate.batch)
    return _claimed(*volume(gate, [(cover.cells, cover.facts["inside"], cover.facts["outside"])])), cover


def trivial_volume(gate: Gate) -> Ends:
    """From 0 to the volume of the box, which needs no search."""
    nothing = np.zeros(1, dtype=np.int64)
    return _claimed(*volume(gate, [(gate.box, nothing, nothing)]))


def _claimed(lower: Fraction, upper: Fraction) -> Ends:
    """A volume's bounds as floats to claim, with room for the checker. None stands for one that is too large."""
    most = bracket(upper * (1 + _ROOM))[1]
    return [bracket(lower * (1 - _ROOM))[0], most if most < np.inf else None]


def _faces(cells: Interval, pairs: Ints) -> Interval:
    """The intersection of each pair of cells, which is not `defined` if they are apart."""
    return Interval(cells.lo[:, pairs].max(axis=1), cells.hi[:, pairs].min(axis=1))


def _neighbours(cover: Cover, pairs: Ints) -> Ints:
    """The pairs of cells that share a face, and both of which the region may meet."""
    pairs = pairs[:, cover.facts["met"][pairs].all(axis=0)]
    faces = _faces(cover.cells, pairs)
    return pairs[:, faces.defined.all(axis=0) & ((faces.lo == faces.hi).sum(axis=0) == 1)]


def count_components(probe: Probe, timer: Timer) -> int:
    """Estimate how many connected parts the region has, by joining cells across the faces that it may meet.

    Cells are cut until they are plain: inside, or crossed by one nearly flat atom. Parts that touch are one.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    gate = probe.gate

    def judge(cells: Interval) -> CellFacts:
        survey = RegionSurvey(gate, cells)
        rises = survey.atoms.slopes * (cells.hi - cells.lo)
        bent = ~((rises.hi - rises.lo).sum(axis=1) <= 0.5 * rises.mignitude.sum(axis=1))
        plain = (survey.live.sum(axis=0) <= 1) & ~(survey.live & bent).any(axis=0)
        seen = (survey.shares()[0] > 0) | (probe.value(gate.region, centres(cells)) > 0)
        return {"met": ~survey.vacant(), "plain": plain, "seen": seen, "weights": smear(survey)}

    cover = cover_for(gate, judge, timer)
    pairs = np.zeros((2, 0), dtype=np.int64)  # all neighbours that the region may meet, and some other cells

    def pass_on_pairs(chosen: Ints) -> None:
        """Give each cell's neighbours to the cells that it is about to become."""
        nonlocal pairs
        pairs = _neighbours(cover, pairs)
        kept = len(cover) - len(chosen)
        heirs = np.full((2, len(cover)), -1)
        heirs[0, np.delete(np.arange(len(cover)), chosen)] = np.arange(kept)
        heirs[:, chosen] = kept + np.arange(2 * len(chosen)).reshape(2, -1)
        pairs = np.hstack([heirs[:, chosen], *([a[pairs[0]], b[pairs[1]]] for a in heirs for b in heirs)])
        pairs = pairs[:, (pairs >= 0).all(axis=0)]

    def unclear() -> Bools:
        """The cells that the region may meet and that are not plain, until they have been halved often enough."""
        young = cover.rounds < 20 * len(gate.axes)
        return np.asarray(cover.facts["met"] & ~cover.facts["plain"] & young)

    cover.refine(unclear, budget(gate, 4000), before_cut=pass_on_pairs)
    pairs = _neighbours(cover, pairs)
    joins = np.zeros(pairs.shape[1], dtype=bool)
    for some in gate.batches(np.arange(len(joins))):
        joins[some] = RegionSurvey(gate, _faces(cover.cells, pairs[:, some])).sign >= 0
    graph = coo_array((np.ones(joins.sum()), tuple(pairs[:, joins])), shape=(len(cover), len(cover)))
    return len(set(connected_components(graph, directed=False)[1][cover.facts["seen"]]))
