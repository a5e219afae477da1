"""Halving cells into boxes that hold one pattern of pieces, and marking those that a boundary crosses."""

import itertools
import math

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.regions.claim import MARKS
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.model import Model
from polyverify.partitioning.cells import split_into_cells
from polyverify.progress import Progress, Timer, staged
from polyverify.search.cover import CellFacts, Cover
from polyverify.search.preparation import Prepared
from polyverify.search.trees import TreeBuilder

_FINEST = 2.0**-26  # tuned: of each side; smaller boxes are below the resolution of the tables
_CORNERS = 16


def _straddling(model: Model, layout: PieceLayout, boxes: Interval, batch: int) -> tuple[Bools, Floats]:
    """For each box, whether two of its corners or its centre show different patterns, and those two points."""
    inputs = len(boxes.lo)
    if 2**inputs <= _CORNERS:
        corners = np.array(list(itertools.product((0, 1), repeat=inputs)))
    else:
        corners = np.random.default_rng(0).integers(0, 2, (_CORNERS, inputs))
    shares = np.vstack([corners, np.full(inputs, 0.5)])
    shown, pairs = [np.zeros(0, dtype=bool)], [np.zeros((0, 2, inputs))]
    for start in range(0, boxes.lo.shape[1], batch):
        lo, hi = (end[:, start : start + batch].T[:, None] for end in (boxes.lo, boxes.hi))
        points = np.clip(lo * (1 - shares) + hi * shares, lo, hi)
        values = model.values(points.reshape(-1, inputs))
        doubt = 1e-12 * np.abs(values).max(axis=1, keepdims=True)  # a point on a boundary shows nothing
        ends = layout.piece_ranges(Interval(values - doubt, values + doubt).__getitem__, values.shape[1])
        first, last = (end.reshape(-1, *points.shape[:2]) for end in ends)
        # In each box, take the switch whose pieces lie farthest apart, and the points of its two extremes.
        rows = np.arange(len(points))
        widest = (first.max(axis=2) - last.min(axis=2)).argmax(axis=0), rows
        chosen = np.column_stack([last[widest].argmin(axis=1), first[widest].argmax(axis=1)])
        pairs.append(points[rows[:, None], chosen])
        shown.append(layout.patterns_differ(pairs[-1]))
    return np.concatenate(shown), np.concatenate(pairs)


def refine_cells(
    model: Model, layout: PieceLayout, prepared: Prepared, budget: int, timer: Timer, progress: Progress
) -> tuple[dict[str, int], Json, Json]:
    """Cut the cells into at most `budget` marked boxes, the largest unsettled ones first.

    Gives the number of boxes with each mark, their proof, and the certificate's notes.
    """
    sides = layout.box.hi - layout.box.lo
    widths = np.where(sides > 0, sides, 1)[:, None]
    # Tuned: even an input that hardly matters is halved in the end.
    importance = prepared.importance[:, None] + 0.1 * (prepared.importance @ sides or 1) / widths

    def judge(boxes: Interval) -> CellFacts:
        """Whether each box holds one pattern or is worth halving, and its volume as a share of the whole."""
        extents = boxes.hi - boxes.lo
        settled = layout.one_pattern(prepared.program, boxes)
        weights = np.where(extents > _FINEST * widths, extents * importance, 0)
        volumes = np.maximum((extents / widths)[sides > 0].prod(axis=0), np.finfo(float).tiny)
        is_open = ~settled & weights.any(axis=0)
        return {"settled": settled, "open": is_open, "volume": volumes, "weights": weights}

    def urgency() -> Floats:
        """The volumes of as many open boxes as the budget allows to halve."""
        scores: Floats = cover.facts["volume"] * cover.facts["open"]
        scores[cover.ranked(scores)[budget - len(cover) :]] = 0
        return scores

    tree = TreeBuilder()
    cells = split_into_cells(layout, tree)
    cover = Cover(layout.box[:, None], judge, budget, timer, prepared.work, (tree, cells))
    cover.refine(urgency, math.inf, progress=staged(progress, "Refining the cells"))
    leaves = cover.facts.take(cover.leaf_order())
    unsettled = np.flatnonzero(~leaves["settled"])
    shown, pairs = _straddling(model, layout, leaves.take(unsettled).boxes, max(1, prepared.batch // 4))
    kinds = np.full(leaves.count, MARKS["one_pattern"])
    kinds[unsettled] = np.where(shown, MARKS["straddling"], MARKS["undecided"])
    tree.mark(leaves["node"], kinds)
    counts = {mark: int((kinds == kind).sum()) for mark, kind in MARKS.items()}
    proof = {"choices": prepared.choices, "tree": tree.whole(), "points": pairs[shown].tolist()}
    share = float(leaves["volume"][leaves["settled"]].sum())
    return counts, proof, {"one_pattern_share": share, "timed_out": timer.ran_out}
