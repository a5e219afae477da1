"""The rule that halves boxes of inputs, for bounds that come from Taylor models or intervals."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.proof.tree import Kind, face, halves, joined
from polyverify.progress import Progress, silent
from polyverify.search.branch_and_bound import Branches, Limits, Outcome, Search, branch_and_bound
from polyverify.search.preparation import Prepared
from polyverify.search.trees import TreeBuilder

_PROBED_SIDES = 12
_OPENING_INPUTS, _OPENING_BOXES = 4, 64  # tuned
_DECISIVE = 0.25  # tuned: a smaller gain says less about a side than its width does


@dataclass(frozen=True)
class Problem:
    """Bring the upper bounds of k quantities down to goals that may depend on the best values seen.

    `bound` maps boxes (inputs, n) to upper bounds (k, n) and, for a single quantity, perhaps its slopes.
    `explore` looks for witnesses in the most promising boxes, as `Record.explore` does.
    `goals` gives infinity for a quantity that needs no more work, and `units` makes the excesses comparable.
    """

    bound: Callable[[Interval], tuple[Floats, Interval | None]]
    explore: Callable[[Floats, Floats, bool], None]
    goals: Callable[[], Floats]
    units: Floats


class Bisection:
    """The `Rule` that halves a box of inputs, or shrinks it to a face where its quantity is monotone.

    A box keeps `gains`, the share of the excess that halving each side last removed, and the `directions` in
    which its quantity is monotone.
    """

    check_share = 0.7
    portable = False

    def __init__(self, prepared: Prepared, problem: Problem, box: Interval | None = None) -> None:
        self.prepared, self.problem = prepared, problem
        self.box = prepared.program.box if box is None else box
        self.work = 0.0
        self.least_parents = max(prepared.batch // 8, 1)
        self._rng = np.random.default_rng(0)
        self._halved: tuple[Search, Floats, Floats] | None = None  # this round's parents' bounds and sides

    def root(self) -> Branches:
        """The whole box, of whose sides nothing is known yet."""
        return Branches.root(self.box, gains=np.zeros((1, len(self.box.lo))))

    def _bound(self, boxes: Interval) -> tuple[Floats, NDArray[np.int8]]:
        """Upper bounds (n, k) and monotone directions (n, inputs)."""
        uppers, slopes = self.problem.bound(boxes)
        directions = np.zeros(boxes.lo.shape, dtype=np.int8)
        if slopes is not None:
            directions[:] = np.select([boxes.lo == boxes.hi, slopes.lo >= 0, slopes.hi <= 0], [0, 1, -1])
        return np.where(np.isnan(uppers), np.inf, uppers).T, directions.T

    def _bounded(self, branches: Branches) -> Branches:
        """The branches with their upper bounds and monotone directions."""
        uppers, directions = self._bound(branches.boxes)
        return Branches(branches, uppers=uppers, directions=directions)

    def _uppers_now(self, boxes: Interval) -> Floats:
        """Upper bounds (n, k) on trial boxes, which are worked out at once and enter no tree."""
        count, batch = boxes.lo.shape[1], self.prepared.batch
        self.work += self.prepared.work(count)
        return np.vstack([self._bound(boxes[:, i : i + batch])[0] for i in range(0, count, batch)])

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        """A call for each batch of boxes."""
        return boxes.jobs(self._bounded, self.prepared.batch)

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        """Enter the boxes in the tree, and note in each half what its parent's halving gained."""
        self.work += self.prepared.work(boxes.count)
        tree.mark(boxes["node"], Kind.LEAF, boxes["uppers"])
        if self._halved is not None:
            search, before, sides = self._halved
            rows = boxes.count - 2 * len(sides) + np.arange(2 * len(sides))
            gain = _gain(search, before, *np.split(boxes["uppers"][rows], 2))
            # If one half closed and the other gained nothing, this side is narrowing in on a spike, at no cost.
            gain = np.where(np.abs(gain - 0.5) < 0.002, 0.5, 0.5 * gain)
            boxes["gains"][rows, np.tile(sides, 2)] = np.tile(gain, 2)

    def divide(self, parents: Branches, tree: TreeBuilder, search: Search) -> Branches:
        """Look for witnesses in the highest boxes. Then shrink each to a face if it is monotone, or else halve it."""
        self._halved = None
        search.singular = self._singular_point(parents)
        if search.singular is not None:
            search.give_up(parents)
            return parents.take(slice(0))
        top = slice(max(8, self.prepared.batch // 16))
        self.problem.explore(parents["lo"][top], parents["hi"][top], search.rounds % 8 == 0)

        weights = self._weights(parents)
        shrinks = parents["directions"].any(axis=1)
        splits = ~shrinks & weights.any(axis=1)
        search.give_up(parents.take(~shrinks & ~splits))
        monotone = parents.take(shrinks)
        faces = face(monotone.boxes, monotone["directions"].T)
        nodes = tree.branch(monotone["node"], Kind.FACE, faces=monotone["directions"])
        children = [Branches.of(nodes, faces, gains=monotone["gains"])]
        if splits.any() and search.rounds == 1 and self.prepared.dimension <= _OPENING_INPUTS:
            children.append(self._open(parents, tree))
        elif splits.any():
            children.append(self._halve(parents.take(splits), weights[splits], tree, search))
        return Branches.join(children)

    def _open(self, root: Branches, tree: TreeBuilder) -> Branches:
        """Halve the root several times at once, since a pass over a few boxes costs as much as over a hundred."""
        boxes = Branches.of(root["node"], root.boxes)
        while 2 * boxes.count <= max(2, min(_OPENING_BOXES, self.prepared.batch // 16)):
            boxes = boxes.halved(self._weights(boxes).argmax(axis=1), tree)
        return Branches(boxes, gains=np.zeros_like(boxes["lo"]))

    def _halve(self, parents: Branches, weights: Floats, tree: TreeBuilder, search: Search) -> Branches:
        """Halve each box across the side of greatest weight, or one whose halving is known to gain much."""
        self._probe(parents, weights, search)
        gains = parents["gains"]
        scores = np.where(gains >= 0.5, np.maximum(weights, 0.3), weights) * (1 + (gains / _DECISIVE) ** 2)
        sides = np.where(weights > 0, scores, -1).argmax(axis=1)
        self._halved = search, parents["uppers"], sides
        return parents.halved(sides, tree, gains=np.tile(gains, (2, 1)))

    def _weights(self, branches: Branches) -> Floats:
        """Each side's width times its input's importance, as a share of the box's largest; 0 if it cannot be cut."""
        sides = self.box.hi - self.box.lo
        lo, hi = branches["lo"], branches["hi"]
        effects = self.prepared.importance * sides
        scale = np.minimum(3 * effects / (effects.max() or 1.0) + 0.02, 1) / np.where(sides > 0, sides, 1)
        middle = 0.5 * lo + 0.5 * hi
        weights = (hi - lo) * scale * ((lo < middle) & (middle < hi))
        return np.asarray(np.nan_to_num(weights / weights.max(axis=1, keepdims=True)))

    def _probe(self, parents: Branches, weights: Floats, search: Search) -> None:
        """Try the sides of some boxes. The others go by what their ancestors learnt, which costs nothing."""
        count = min(_PROBED_SIDES, int((weights > 0).sum(axis=1).max()))
        if count < 2:
            return
        probed = max(self.prepared.batch // (8 * count), parents.count // (12 * count), 1)
        chosen = self._rng.permutation(parents.count)[:probed]
        sides, rows = np.argsort(-weights[chosen], axis=1)[:, :count].ravel(), np.repeat(chosen, count)
        uppers = self._uppers_now(joined(list(halves(parents.boxes[:, rows], sides))))
        parents["gains"][rows, sides] = _gain(search, parents["uppers"][rows], *np.split(uppers, 2))

    def _singular_point(self, parents: Branches) -> Floats | None:
        """A point whose own bound is infinite: no splitting can help there."""
        if len(stuck := np.flatnonzero((parents["uppers"] == np.inf).any(axis=1))[:256]):
            centres = (0.5 * parents["lo"] + 0.5 * parents["hi"])[stuck]
            if (bad := (self._uppers_now(Interval(centres.T)) == np.inf).any(axis=1)).any():
                return np.asarray(centres[bad.argmax()])
        return None


def _gain(search: Search, parent: Floats, left: Floats, right: Floats) -> Floats:
    """The share of a box's excess that halving it removes."""
    after = search.excess(np.stack([left, right]))
    shares_left = np.where(after == np.inf, 1.0, np.sqrt(np.clip(after / search.excess(parent), 0, 1)))
    return np.asarray(1 - shares_left.mean(axis=0))


def bisect(prepared: Prepared, problem: Problem, limits: Limits, progress: Progress = silent) -> Outcome:
    """Solve a problem that brings its own way of bounding boxes."""
    search = Search(Bisection(prepared, problem), problem.units)

    def schedule() -> list[Search]:
        search.goals = problem.goals()
        return [search] if search.urgency > 0 and (search.open is None or search.boxes < limits.boxes) else []

    timed_out = branch_and_bound([search], schedule, limits, prepared.allowance(limits.boxes), progress)
    return search.outcome(timed_out)
