"""What all of an audit's searches share: a box that is halved into cells where a search asks for it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.subject import Subject
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.proof.tree import MAX_TREE_NODES
from polyverify.gates.timer import Timer
from polyverify.search.branch_and_bound import Branches, Limits, Search, branch_and_bound
from polyverify.search.trees import TreeBuilder
from polyverify.workers import Workers

# Arrays with one entry for each cell. "weights", of shape (axes, cells), says which side is best cut.
Judgement = dict[str, Any]
_SECONDS_PER_UNIT = 1e-8  # nominal, for a unit of the checker's work
_FINEST = 2.0**-44  # of each side of the box


def budget(subject: Subject, in_the_plane: int) -> int:
    """Tuned: how many cells a search may judge. Space needs more than the plane."""
    return in_the_plane * (1 if len(subject.axes) <= 2 else 5)


def centres(cells: Interval) -> Floats:
    return 0.5 * cells.lo + 0.5 * cells.hi


def shares_of(scores: Floats, axis: int = 0) -> Floats:
    """Scores that sum to 1 along an axis, or 0 where they are unbounded or all 0."""
    return np.asarray(np.nan_to_num(scores / scores.sum(axis, keepdims=True)))


def smear(survey: Survey, slopes: Floats | None = None) -> Floats:
    """How much each side adds to the range of the atoms that matter on a cell."""
    sizes = survey.atoms.slopes.magnitude if slopes is None else slopes
    widths = survey.cells.hi - survey.cells.lo
    total = (shares_of(sizes * widths, 1) * survey.live[:, None]).sum(axis=0)
    # Tuned: without the last factor, an atom of one variable would claim every cut for its own axis.
    return np.asarray(total * (widths / survey.subject.widths) ** 0.1)


def _nothing(chosen: Ints) -> None:
    """Cut the cells without a look at them."""


class Cover:
    """A partition of a box, and the `Rule` by which the package's branch and bound refines it.

    `cells` are the leaves of a tree, and `facts` is what `judge` said of each. The fact "axis" is the side along
    which a cell would be cut, or -1. Unlike other searches an audit keeps its settled cells too, since their
    volumes add up and a new anchor can change their bounds.
    """

    least_parents = MAX_TREE_NODES  # `refine` has already chosen the round's cells
    check_share = 0.0  # the audit sets the checker's time aside
    portable = False

    def __init__(
        self,
        subject: Subject,
        judge: Callable[[Interval], Judgement],
        timer: Timer,
        box: Interval | None = None,
    ) -> None:
        self.cells = subject.box if box is None else box
        self.work = 0.0
        self._subject, self._judge, self._timer = subject, judge, timer
        self._widths = self.cells.hi - self.cells.lo
        self._before_cut: Callable[[Ints], None] = _nothing
        self._kept: list[Branches] = []  # the cells that the present round does not cut
        self._search = Search(self, np.ones(1))
        self._search.goals = np.zeros(1)
        self._run(lambda: self._search.open is None)
        self._least_round_seconds = self._search.seconds

    def __len__(self) -> int:
        return self.facts.count

    @property
    def judged(self) -> int:
        """How many cells have been judged, which is the size of the tree."""
        return self._search.boxes

    @property
    def rounds(self) -> int:
        return self._search.rounds - 1

    def refine(
        self,
        urgency: Callable[[], Floats | Bools],
        budget: float,
        per_round: int | None = None,
        before_cut: Callable[[Ints], None] = _nothing,
    ) -> None:
        """Halve the most urgent cells, round after round.

        `urgency` scores the present cells, and only those with a positive score are cut. It ends when there are
        none, when `budget` cells have been judged, or when the time is up. `before_cut` sees each round's cells.
        """

        def has_work() -> bool:
            if self.judged >= budget:
                return False
            scores = urgency()
            chosen = self.ranked(scores)[:per_round]
            self._search.open = Branches(node=self.facts["node"][chosen], uppers=scores[chosen, None])
            return len(chosen) > 0 and self._timer.allows(self._least_round_seconds)

        self._before_cut = before_cut
        self._run(has_work)

    def _run(self, has_work: Callable[[], bool]) -> None:
        # One thread, since the judges share tables and witnesses.
        limits = Limits(deadline=self._timer.deadline, workers=Workers(1))
        if branch_and_bound([self._search], lambda: [self._search] if has_work() else [], limits, math.inf):
            self._timer.run_out()

    def ranked(self, scores: Floats | Bools) -> Ints:
        """The cells that have a positive score and can still be cut, the highest score first."""
        found = np.flatnonzero((scores > 0) & (self.facts["axis"] >= 0))
        return found[np.argsort(-scores[found].astype(float), kind="stable")]

    def tree(self) -> Json:
        """The tree, as a certificate holds it."""
        return self._search.tree.whole()

    def leaf_numbers(self) -> Ints:
        """Each cell's number among the leaves of the `tree`."""
        places = np.argsort(self._search.tree.level_order())[self.facts["node"]]
        return np.argsort(np.argsort(places))

    def root(self) -> Branches:
        return Branches.root(self.cells)

    def divide(self, parents: Branches, tree: TreeBuilder, search: Search) -> Branches:
        """The cells that stay keep their order. After them come all the lower halves, and then the upper ones."""
        chosen = np.searchsorted(self.facts["node"], parents["node"])
        self._before_cut(chosen)
        self._kept = [self.facts.take(np.delete(np.arange(len(self)), chosen))]
        return self.facts.take(chosen).halved(self.facts["axis"][chosen], tree)

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        return boxes.jobs(self._judged, self._subject.batch)

    def _judged(self, boxes: Branches) -> Branches:
        """Some new cells with their facts, in which the judge's weights are turned into a side to cut."""
        cells = boxes.boxes
        facts = self._judge(cells)
        relative, middle = (cells.hi - cells.lo) / self._widths, centres(cells)
        weights = np.nan_to_num(facts.pop("weights"))
        weights = np.where(weights.any(axis=0), weights, relative)
        weights = weights * ((relative > _FINEST) & (cells.lo < middle) & (middle < cells.hi))
        axis = np.where(weights.any(axis=0), weights.argmax(axis=0), -1)
        return Branches(boxes, axis=axis, uppers=np.zeros((boxes.count, 1)), **facts)

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        units = boxes.count * self._subject.cell_cost
        self._subject.work.spend(units)
        self.work += units * _SECONDS_PER_UNIT
        self.facts = Branches.join([*self._kept, boxes])
        self.cells = self.facts.boxes
