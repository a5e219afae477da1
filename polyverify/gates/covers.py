"""The branch and bound that all of an audit's searches use: a box is halved where a search asks for it."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.limits import MAX_NODES_OF_A_TREE
from polyverify.checker.claims.audit.subject import Subject
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.proof.tree import Kind, halves, joined
from polyverify.gates.timer import Timer
from polyverify.search.trees import TreeBuilder

# Arrays with one entry for each cell. "weights", of shape (axes, cells), says which side is best cut.
Judgement = dict[str, Any]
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


class Cover:
    """A partition of a box. `cells` are the leaves of a split tree, and `facts` is what `judge` said of each.

    `judged` counts the tree's nodes. The fact "axis" is the side along which a cell would be cut, or -1.
    """

    def __init__(
        self,
        subject: Subject,
        judge: Callable[[Interval], Judgement],
        timer: Timer,
        box: Interval | None = None,
    ) -> None:
        self.cells = subject.box if box is None else box
        self._subject, self._judge, self._timer = subject, judge, timer
        self._widths = self.cells.hi - self.cells.lo
        self._nodes = np.zeros(1, dtype=np.int64)
        self._tree, self.rounds = TreeBuilder(), 0
        self.judged = 0
        self.facts = self._judged(self.cells)

    def __len__(self) -> int:
        return len(self._nodes)

    def _judged(self, cells: Interval) -> Judgement:
        """The facts about some new cells, with the judge's weights turned into a side to cut."""
        count, batch = cells.lo.shape[1], self._subject.batch
        start = time.monotonic()
        parts = [self._judge(cells[:, i : i + batch]) for i in range(0, count, batch)]
        self._seconds_per_cell = (time.monotonic() - start) / count
        self._subject.work.spend(count * self._subject.cell_cost)
        facts = {key: np.concatenate([part[key] for part in parts], axis=-1) for key in parts[0]}
        self.judged += count
        relative, middle = (cells.hi - cells.lo) / self._widths, centres(cells)
        weights = np.nan_to_num(facts.pop("weights"))
        weights = np.where(weights.any(axis=0), weights, relative)
        weights = weights * ((relative > _FINEST) & (cells.lo < middle) & (middle < cells.hi))
        return facts | {"axis": np.where(weights.any(axis=0), weights.argmax(axis=0), -1)}

    def refine(
        self,
        urgency: Callable[[], Floats | Bools],
        budget: float,
        per_round: int | None = None,
        before_cut: Callable[[Ints], None] = lambda chosen: None,
    ) -> None:
        """Branch and bound: halve the most urgent cells, round after round.

        `urgency` scores the present cells, and only those with a positive score are cut. It ends when there are
        none, when `budget` cells have been judged, or when the time is up. `before_cut` sees each round's cells.
        """
        while self.judged < budget:
            chosen = self._affordable(self.ranked(urgency())[:per_round])
            if not len(chosen):
                return
            before_cut(chosen)
            self._split(chosen)

    def ranked(self, scores: Floats | Bools) -> Ints:
        """The cells that have a positive score and can still be cut, the highest score first."""
        found = np.flatnonzero((scores > 0) & (self.facts["axis"] >= 0))
        return found[np.argsort(-scores[found].astype(float), kind="stable")]

    def _affordable(self, chosen: Ints) -> Ints:
        """As many of these cells as there is time to cut, and room for in a tree."""
        chosen = chosen[: (MAX_NODES_OF_A_TREE - self.judged) // 2]
        seconds_per_cut = 2 * self._seconds_per_cell
        if len(chosen) and not self._timer.allows(len(chosen) * seconds_per_cut):
            return chosen[: int(self._timer.left / (seconds_per_cut + 1e-9))]
        return chosen

    def _split(self, chosen: Ints) -> None:
        """The cells that stay keep their order. After them come all the lower halves, and then the upper ones."""
        axes = self.facts["axis"][chosen]
        kept = np.delete(np.arange(len(self)), chosen)
        cells = joined(list(halves(self.cells[:, chosen], axes)))
        children = self._tree.branch(self._nodes[chosen], Kind.HALVE, variables=axes)
        self.rounds += 1
        facts = self._judged(cells)
        self.facts = {key: np.concatenate([self.facts[key][..., kept], facts[key]], axis=-1) for key in facts}
        self.cells = joined([self.cells[:, kept], cells])
        self._nodes = np.concatenate([self._nodes[kept], children])

    def tree(self) -> Json:
        """The split tree, as a certificate holds it."""
        return self._tree.whole()
