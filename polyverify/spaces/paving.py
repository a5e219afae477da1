"""Dividing the box into cells that are inside the design space, outside it, or on its boundary."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.ball import pairs
from polyverify.checker.bounds.program import State
from polyverify.checker.bounds.shares import WHOLE
from polyverify.checker.claims.space.volume import INSIDE, OUTSIDE, CellShares
from polyverify.checker.proof.tree import Kind
from polyverify.progress import Progress
from polyverify.search.branch_and_bound import Branches, Limits, Search, branch_and_bound
from polyverify.search.preparation import Preparation, Prepared
from polyverify.search.trees import TreeBuilder
from polyverify.spaces.specification import ScaledSpecification, comparisons

# Tuned, by the number of free inputs: the gap to aim for where none is asked. With more there is one cell.
_USUAL_GAPS = {1: 1e-6, 2: 1e-3, 3: 1e-2, 4: 3e-2, 5: 0.1, 6: 0.2}
_USUAL_WORK = 2.5  # nominal seconds
_LEAST_ROUND = 256  # cells: fewer would take as long
_MOST_ROUND = 1 << 15
_DIVIDED_SHARE = 0.75  # of the undecided volume, in each round
_ROOM = 1e-9  # relative, for a checker on another machine, whose last bits may differ


@dataclass(frozen=True)
class Paving:
    """Bounds on the volume as a share of the box, with their `proof`."""

    volume: tuple[float, float]
    proof: Json
    cells: int
    timed_out: bool
    check_seconds: float


class _PavingRule:
    """The branch and bound's `Rule` for a volume. A cell's upper bound is its undecided volume.

    Decided cells leave the search, and count in `settled`.
    """

    check_share = 0.6
    portable = False

    def __init__(self, prepared: Prepared, shares: CellShares) -> None:
        self.prepared, self.shares = prepared, shares
        self.work = 0.0
        self.least_parents = 1
        self.settled = np.zeros(2)  # the volumes inside and outside, of the cells that stay leaves
        box = prepared.program.box
        effects = prepared.importance * (box.hi - box.lo)
        weights = effects / (effects.max() or 1.0) + 0.1
        self._scales = shares.free * weights / np.maximum(box.hi - box.lo, 1e-300)
        self._compared = comparisons(shares.parts)

    def root(self) -> Branches:
        """The whole box."""
        return Branches.root(self.prepared.program.box)

    def _curvatures(self, state: State, widths: Floats) -> Floats:
        """How much of the error of each boundary's plane is due to each side: shape (inputs, n)."""
        total = 1e-6 * widths
        for node in self._compared:
            value = state.view(self.prepared.program.views[0][node])
            variables = np.array(value.model.variables, dtype=int)
            sizes = np.abs(value.model.ball.midpoint[1:])
            count = len(variables)
            bends = 3 * sizes[count : 2 * count]
            for pair, size in zip(pairs(count).T, sizes[2 * count :], strict=False):
                bends[pair] += size
            errors = 2 * value.model.error * widths**2
            errors[variables[variables < len(errors)]] += bends[variables < len(errors)]
            crossed = (value.bounds.lo <= 0) & (value.bounds.hi >= 0)
            total += np.nan_to_num(crossed * errors / (sizes.sum(axis=0) + value.model.error), posinf=0)
        return total

    def _judged(self, cells: Branches) -> Branches:
        """The cells, each with its `volumes` inside and outside, its `kind` of leaf, and the `side` to halve or
        -1.
        """
        boxes = cells.boxes
        state = self.prepared.program.run(boxes)
        shares = np.column_stack(self.shares.on(boxes, state))
        volumes = self.shares.sizes(boxes).lo[:, None] / WHOLE
        widths = (boxes.hi - boxes.lo) * self._scales[:, None]
        middle = 0.5 * boxes.lo + 0.5 * boxes.hi
        divisible = (boxes.lo < middle) & (middle < boxes.hi) & self.shares.free[:, None]
        scores = np.where(divisible, self._curvatures(state, widths / widths.max(axis=0)), -1)
        return Branches(
            cells,
            uppers=volumes * (WHOLE - shares.sum(axis=1, keepdims=True)),
            volumes=volumes * shares,
            kind=np.select(list(shares.T == WHOLE), [INSIDE, OUTSIDE], Kind.LEAF),
            side=np.where(divisible.any(axis=0), scores.argmax(axis=0), -1),
        )

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        """A call for each batch of cells."""
        return boxes.jobs(self._judged, self.prepared.batch)

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        """Mark the cells in the tree, and take those that are decided or too small to halve out of the search."""
        self.work += self.prepared.work(boxes.count) + 1e-7 * 2**self.prepared.dimension * boxes.count
        kinds = boxes.pop("kind")
        tree.mark(boxes["node"], kinds)
        stays = (kinds != Kind.LEAF) | (boxes["side"] < 0)
        self.settled += boxes["volumes"][stays].sum(axis=0)
        boxes.update(boxes.take(~stays))

    def divide(self, parents: Branches, tree: TreeBuilder, search: Search) -> Branches:
        """Halve the cells. While there are few, they are halved again without being looked at."""
        cells = parents.halved(parents["side"], tree)
        while self.prepared.dimension <= 3 and 2 * cells.count <= _LEAST_ROUND:
            cells = cells.halved(((cells["hi"] - cells["lo"]) * self._scales).argmax(axis=1), tree)
        return cells

    def volume(self, search: Search) -> tuple[float, float]:
        """The bounds that the checker will reach, or slightly wider ones."""
        assert search.open is not None
        inside, outside = (self.settled + search.open["volumes"].sum(axis=0)) * (1 - 1e-12)
        lo, hi = self.shares.of_stated_box(Fraction(inside), Fraction(outside))
        return float(lo) * (1 - _ROOM), min(1.0, float(hi) * (1 + _ROOM))


def pave(specification: ScaledSpecification, gap: float | None, limits: Limits, progress: Progress) -> Paving:
    """Enclose the volume to within a `gap` of its upper bound; without one, as far as a moderate effort goes."""
    stated, model = specification.whole.stated, specification.original
    prepared = Preparation([model], specification.box, specification.survey, stated=stated).build()
    rule = _PavingRule(prepared, CellShares(prepared.program, specification.conditions, stated.sides))
    search = Search(rule, np.ones(1))
    search.goals = np.zeros(1)  # so every boundary cell stays open
    aim = gap or _USUAL_GAPS.get(prepared.dimension, np.inf)

    def schedule() -> list[Search]:
        if search.open is None:
            return [search]
        lo, hi = rule.volume(search)
        surplus = hi - lo - aim * (1 - _ROOM) * hi
        if not surplus > 0 or not search.open.count:
            return []
        # Halving a cell removes about a third of its undecided volume, or more.
        undecided = np.sort(search.open["uppers"][:, 0])[::-1]
        totals = np.cumsum(undecided)
        last = np.searchsorted(totals, min(_DIVIDED_SHARE * totals[-1], 4 * surplus))
        rule.least_parents = int(np.clip(last + 1, _LEAST_ROUND // 8, _MOST_ROUND))
        return [search] if search.urgency > 0 else []

    timed_out = branch_and_bound([search], schedule, limits, np.inf if gap else _USUAL_WORK, progress)
    proof = {"choices": prepared.choices, "tree": search.tree.whole()}
    cells = (search.tree.size + 1) // 2
    return Paving(rule.volume(search), proof, cells, timed_out, search.check_seconds + prepared.seconds)
