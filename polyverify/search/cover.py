"""The rule for searches that need all their cells in the end: a partition of a box, halved where they ask for it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.proof.tree import MAX_TREE_NODES
from polyverify.progress import Progress, Timer, silent
from polyverify.search.branch_and_bound import Branches, Limits, Search, branch_and_bound
from polyverify.search.trees import TreeBuilder
from polyverify.workers import Workers

# Arrays with one entry for each cell. "weights", of shape (axes, cells), says which side is best cut.
CellFacts = dict[str, Any]
_FINEST = 2.0**-44  # of each side of the box


def centres(cells: Interval) -> Floats:
    """The middle of each cell, in floats."""
    return 0.5 * cells.lo + 0.5 * cells.hi


class Cover:
    """A partition of a box, and the `Rule` by which the branch and bound refines it.

    `cells` are the leaves of `tree`, and `facts` is what `judge` said of each. The fact "axis" is the side along
    which a cell would be cut, or -1. Settled cells are kept too, since their volumes add up or their bounds may
    change later.

    `box` has the shape (axes, 1). `judge` gets at most `batch` cells at once, and `cost` gives the nominal seconds
    of judging so many. To go on from some leaves of a tree, pass that tree and those leaves as `start`. Without
    `workers` there is one thread, which a judge needs if its calls share tables or witnesses.
    """

    least_parents = MAX_TREE_NODES  # `refine` has already chosen the round's cells
    check_share = 0.0  # the caller sets the checker's time aside
    portable = False

    def __init__(
        self,
        box: Interval,
        judge: Callable[[Interval], CellFacts],
        batch: int,
        timer: Timer,
        cost: Callable[[int], float] = lambda count: 1e-6 * count,
        start: tuple[TreeBuilder, Branches] | None = None,
        workers: Workers | None = None,
    ) -> None:
        self._judge, self._batch = judge, batch
        self._timer, self._cost = timer, cost
        self._limits = Limits(deadline=timer.deadline, workers=workers or Workers(1))
        self._widths = np.where(box.lo < box.hi, box.hi - box.lo, 1)
        self._before_cut: Callable[[Ints], None] | None = None
        self._kept: list[Branches] = []  # the cells that the present round does not cut
        self.tree, self.facts = start or (TreeBuilder(), Branches.root(box))
        self.work = 0.0
        self._search = Search(self, np.ones(1))
        self._search.tree = self.tree
        self._search.goals = np.zeros(1)
        self._run(lambda: self._search.open is None)
        self._least_round_seconds = self._search.seconds / len(self)

    def __len__(self) -> int:
        return self.facts.count

    @property
    def judged(self) -> int:
        """How many cells have been judged, the halved ones included."""
        return self._search.boxes

    @property
    def rounds(self) -> int:
        """How many rounds of halving there have been."""
        return self._search.rounds - 1

    def refine(
        self,
        urgency: Callable[[], Floats | Bools],
        budget: float,
        per_round: int | None = None,
        before_cut: Callable[[Ints], None] | None = None,
        progress: Progress = silent,
    ) -> None:
        """Halve the most urgent cells, round after round.

        `urgency` scores the present cells, and only those with a positive score are cut. It ends when there are
        none, when `budget` cells have been judged, or when the time is up. `before_cut` sees each round's cells.
        """

        def has_work() -> bool:
            """Offer the branch and bound the next round's cells, if there are any and time allows."""
            if self.judged >= budget:
                return False
            scores = urgency()
            rows = self.ranked(scores)[:per_round]
            self._search.open = Branches(node=self.facts["node"][rows], row=rows, uppers=scores[rows, None])
            return len(rows) > 0 and self._timer.allows(self._least_round_seconds)

        self._before_cut = before_cut
        self._run(has_work, progress)

    def _run(self, has_work: Callable[[], bool], progress: Progress = silent) -> None:
        """Run the branch and bound while there is work."""
        searches = [self._search]
        if branch_and_bound(
            searches, lambda: searches if has_work() else [], self._limits, math.inf, progress
        ):
            self._timer.run_out()

    def ranked(self, scores: Floats | Bools) -> Ints:
        """The cells that have a positive score and can still be cut, the highest score first."""
        found = np.flatnonzero((scores > 0) & (self.facts["axis"] >= 0))
        return found[np.argsort(-scores[found].astype(float), kind="stable")]

    def leaf_order(self) -> Ints:
        """The cells in the order in which a certificate's tree lists its leaves."""
        return np.argsort(np.argsort(self.tree.level_order())[self.facts["node"]])

    def root(self) -> Branches:
        """The cells to start from."""
        return self.facts

    def divide(self, parents: Branches, tree: TreeBuilder, search: Search) -> Branches:
        """The cells that stay keep their order. After them come all the lower halves, and then the upper ones."""
        rows = parents["row"]
        if self._before_cut is not None:
            self._before_cut(rows)
        self._kept = [self.facts.take(np.delete(np.arange(len(self)), rows))]
        return self.facts.take(rows).halved(self.facts["axis"][rows], tree)

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        """A call of the judge for each batch of new cells."""
        return boxes.jobs(self._judged, self._batch)

    def _judged(self, boxes: Branches) -> Branches:
        """Some new cells with their facts. Where the judge gives no weights, the widest side is the one to cut."""
        cells = boxes.boxes
        facts = self._judge(cells)
        relative = (cells.hi - cells.lo) / self._widths
        weights = np.nan_to_num(facts.pop("weights", relative))
        weights = np.where(weights.any(axis=0), weights, relative)
        middle = centres(cells)
        weights = weights * ((relative > _FINEST) & (cells.lo < middle) & (middle < cells.hi))
        axis = np.where(weights.any(axis=0), weights.argmax(axis=0), -1)
        return Branches(boxes, axis=axis, **facts)

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        """Add the new cells to those that stayed. The search keeps none open: `refine` chooses each round's."""
        self.work += self._cost(boxes.count)
        self.facts = Branches.join([*self._kept, boxes])
        self.cells = self.facts.boxes
        boxes["uppers"] = np.zeros((boxes.count, 1))
        self._search.open = None
