"""Halving cells into boxes that hold one pattern of pieces, and marking those that a boundary crosses."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.regions.claim import MARKS, one_pattern
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.proof.tree import (
    MAX_TREE_NODES,
    NodeBatch,
    ProofTree,
    batch_size,
    joined,
)
from polyverify.model import Model
from polyverify.partitioning.cells import split_into_cells
from polyverify.progress import Deadline, Progress
from polyverify.search.branch_and_bound import Branches, Limits, Search, branch_and_bound
from polyverify.search.preparation import Prepared
from polyverify.search.trees import TreeBuilder
from polyverify.workers import Workers

_MOST_SIDES = 1 << 24  # boxes times inputs
_FINEST = 2.0**-26  # tuned: of each side; smaller boxes are below the resolution of the tables
_CORNERS = 16


def most_boxes(inputs: int) -> int:
    """How many boxes memory and the size of a tree allow."""
    return min(_MOST_SIDES // inputs, MAX_TREE_NODES // 4)


def marked_boxes(tree: Json, box: Interval, mark: str) -> NodeBatch:
    """The leaves that have one of the `MARKS`, in the tree's order."""
    walk = ProofTree(tree, box).walk(batch_size(len(box.lo)))
    batches = [batch for batch in walk if batch.kind == MARKS[mark]]
    nodes = np.concatenate([np.zeros(0, dtype=np.int64), *(batch.nodes for batch in batches)])
    boxes = joined([box[:, None][:, :0], *(batch.boxes for batch in batches)])
    order = np.argsort(nodes)
    return NodeBatch(MARKS[mark], nodes[order], boxes[:, order])


class _PatternRule:
    """The branch and bound's `Rule` for patterns. A box's upper bound is the volume that halving it could settle."""

    least_parents = MAX_TREE_NODES  # each round halves every open box
    check_share = 0.0  # the deadline leaves room for the checker
    portable = False

    def __init__(self, layout: PieceLayout, prepared: Prepared, budget: int) -> None:
        self._layout, self._prepared = layout, prepared
        self.work = 0.0
        self.search = Search(self, np.ones(1))
        self.search.goals = np.zeros(1)
        self._cells = split_into_cells(layout, self.search.tree)
        self.halvings_left = budget - len(self._cells.nodes)
        sides = layout.box.hi - layout.box.lo
        self._widths = np.where(sides > 0, sides, 1)[:, None]
        # Tuned: even an input that hardly matters is halved in the end.
        self._weights = prepared.importance[:, None] + 0.1 * (prepared.importance @ sides or 1) / self._widths

    def volumes(self, boxes: Interval) -> Floats:
        """As shares of the whole box, without the inputs that it fixes."""
        free = self._layout.box.lo < self._layout.box.hi
        return np.asarray(np.prod(((boxes.hi - boxes.lo) / self._widths)[free], axis=0))

    def root(self) -> Branches:
        return Branches.of(self._cells.nodes, self._cells.boxes)

    def divide(self, parents: Branches, tree: TreeBuilder, search: Search) -> Branches:
        parents = parents.take(slice(self.halvings_left))
        self.halvings_left -= parents.count
        return parents.halved(parents["side"], tree)

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        return [partial(self._judged, boxes)]

    def _judged(self, branches: Branches) -> Branches:
        """The boxes, each with whether it is `settled`, and the `side` to halve if it is not."""
        boxes = branches.boxes
        settled = one_pattern(self._layout, self._prepared.program, boxes)
        widths = boxes.hi - boxes.lo
        scores = np.where(widths > _FINEST * self._widths, widths * self._weights, 0)
        volumes = np.maximum(self.volumes(boxes), np.finfo(float).tiny)
        uppers = np.where(~settled & scores.any(axis=0), volumes, 0)
        return Branches(branches, settled=settled, side=scores.argmax(axis=0), uppers=uppers[:, None])

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        self.work += self._prepared.work(boxes.count)
        tree.mark(boxes["node"], np.where(boxes["settled"], MARKS["one_pattern"], MARKS["undecided"]))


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
    model: Model, layout: PieceLayout, prepared: Prepared, budget: int, deadline: Deadline, progress: Progress
) -> tuple[Json, Json, Json]:
    """Cut the cells into at most `budget` marked boxes. Gives that part of the claim, its proof and its notes."""
    rule = _PatternRule(layout, prepared, budget)
    search, tree = rule.search, rule.search.tree

    def schedule() -> list[Search]:
        return [search] if search.open is None or (rule.halvings_left and search.urgency > 0) else []

    limits = Limits(deadline=deadline, workers=Workers(1))
    timed_out = branch_and_bound([search], schedule, limits, math.inf, progress)
    unsettled = marked_boxes(tree.whole(), layout.box, "undecided")
    shown, pairs = _straddling(model, layout, unsettled.boxes, max(1, prepared.batch // 4))
    tree.mark(tree.level_order()[unsettled.nodes[shown]], MARKS["straddling"])
    proof = {"choices": prepared.choices, "tree": tree.whole(), "points": pairs[shown].tolist()}
    settled = marked_boxes(proof["tree"], layout.box, "one_pattern")
    counts = {
        "one_pattern": len(settled.nodes),
        "straddling": int(shown.sum()),
        "undecided": int((~shown).sum()),
    }
    notes = {"one_pattern_share": float(rule.volumes(settled.boxes).sum()), "timed_out": timed_out}
    return {"boxes": counts}, {"boxes": proof}, notes
