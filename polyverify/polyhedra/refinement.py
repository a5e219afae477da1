"""Halving cells into boxes that hold one pattern of pieces, and marking those that a boundary crosses."""

import itertools

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.regions.claim import MARKS, one_pattern
from polyverify.checker.claims.regions.patterns import (
    ONE_PATTERN,
    SPLIT,
    STRADDLING,
    UNDECIDED,
    Layout,
    marked_boxes,
    split,
)
from polyverify.model import Model
from polyverify.progress import Progress
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import Prepared

_HALVINGS = 24  # tuned: of each side; smaller boxes are below the resolution of the tables
_CORNERS = 16


def _straddling(model: Model, layout: Layout, boxes: Interval, batch: int) -> tuple[Bools, Floats]:
    """For each box, whether two of its corners or its centre show different patterns, and those two points."""
    inputs = len(boxes.lo)
    if 2**inputs <= _CORNERS:
        corners = np.array(list(itertools.product((0, 1), repeat=inputs)))
    else:
        corners = np.random.default_rng(0).integers(0, 2, (_CORNERS, inputs))
    shares, shown, pairs = np.vstack([corners, np.full(inputs, 0.5)]), [], []
    for start in range(0, boxes.lo.shape[1], batch):
        lo, hi = (end[:, start : start + batch].T[:, None] for end in (boxes.lo, boxes.hi))
        points = np.clip(lo * (1 - shares) + hi * shares, lo, hi)
        values = model.values(points.reshape(-1, inputs))
        doubt = 1e-12 * np.abs(values).max(axis=1, keepdims=True)  # a point on a boundary shows nothing
        ends = layout.pieces(Interval(values - doubt, values + doubt).__getitem__, values.shape[1])
        first, last = (end.reshape(-1, *points.shape[:2]) for end in ends)
        rows = np.arange(len(points))
        widest = (first.max(axis=2) - last.min(axis=2)).argmax(axis=0), rows
        chosen = np.column_stack([last[widest].argmin(axis=1), first[widest].argmax(axis=1)])
        pairs.append(points[rows[:, None], chosen])
        shown.append(layout.differ(pairs[-1]))
    return np.concatenate(shown), np.concatenate(pairs)


def refine(
    model: Model, layout: Layout, prepared: Prepared, limits: Limits, progress: Progress
) -> tuple[Json, Json, Json]:
    """The claim, its proof and notes. There are at most `limits.boxes` boxes in the end."""
    boxes, points, timed_out = layout.cells(), [], False
    levels: list[list[int]] = []
    count, sides = boxes.lo.shape[1], layout.box.hi - layout.box.lo
    weights = prepared.importance + 0.1 * (prepared.importance @ sides or 1) / np.where(sides > 0, sides, 1)
    while boxes.lo.size:
        progress(f"{count:,} boxes", count / limits.boxes)
        single = one_pattern(layout, prepared.program, boxes)
        codes = np.where(
            single, ONE_PATTERN, SPLIT + ((boxes.hi - boxes.lo) * weights[:, None]).argmax(axis=0)
        )
        count, timed_out = count + int((~single).sum()), limits.deadline.passed and not single.all()
        if not single.all() and (count > limits.boxes or timed_out or len(levels) == _HALVINGS * len(sides)):
            shown, pairs = _straddling(model, layout, boxes[:, ~single], max(1, prepared.batch // 4))
            codes[~single], points = np.where(shown, STRADDLING, UNDECIDED), pairs[shown].tolist()
        levels.append(codes.tolist())
        boxes = split(boxes, codes)
    boxes, marks = marked_boxes(layout.cells(), levels)
    volumes = np.prod((boxes.hi - boxes.lo)[sides > 0] / sides[sides > 0, None], axis=0)
    claim = {"boxes": {key: int((marks == code).sum()) for code, key in enumerate(MARKS)}}
    notes = {"one_pattern_share": float(volumes[marks == ONE_PATTERN].sum()), "timed_out": timed_out}
    return claim, {"boxes": {"choices": prepared.choices, "levels": levels, "points": points}}, notes
