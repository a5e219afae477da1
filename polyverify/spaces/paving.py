"""Dividing the box into cells that are inside the design space, outside it, or on its boundary."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.ball import pairs
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.program import State
from polyverify.checker.bounds.shares import WHOLE
from polyverify.checker.claims.space.volume import INSIDE, OUTSIDE, CellShares
from polyverify.checker.proof.tree import MAX_TREE_NODES, Kind
from polyverify.progress import Progress, Timer
from polyverify.search.branch_and_bound import Branches, Limits
from polyverify.search.cover import CellFacts, Cover
from polyverify.search.preparation import Preparation, Prepared
from polyverify.search.trees import TreeBuilder
from polyverify.spaces.specification import ScaledSpecification, comparisons

# Tuned, by the number of free inputs: the gap to aim for where none is asked. With more there is one cell.
_USUAL_GAPS = {1: 1e-6, 2: 1e-3, 3: 1e-2, 4: 3e-2, 5: 0.1, 6: 0.2}
_USUAL_WORK = 2.5  # nominal seconds
_LEAST_ROUND = 32  # cells to halve: fewer would take as long
_OPENING_HALVINGS = 8
_MOST_CELLS = MAX_TREE_NODES // 3  # to judge, which memory allows too
_JUDGING_SHARE = 0.6  # measured: of the time, since the checker judges each leaf again
_DIVIDED_SHARE = 0.75  # of the undecided volume, in each round
_ROOM = 1e-9  # relative, for a checker on another machine, whose last bits may differ


@dataclass(frozen=True)
class Paving:
    """Bounds on the volume as a share of the box, with their `proof`."""

    volume: tuple[float, float]
    proof: Json
    cells: int
    timed_out: bool


class _CellJudge:
    """Tells a `Cover` how much of each cell is inside the design space or outside it, and which side to halve."""

    def __init__(self, prepared: Prepared, shares: CellShares) -> None:
        self.prepared, self.shares = prepared, shares
        box = prepared.program.box
        effects = prepared.importance * (box.hi - box.lo)
        weights = effects / (effects.max() or 1.0) + 0.1
        self._scales = shares.free * weights / np.maximum(box.hi - box.lo, 1e-300)
        self._compared = comparisons(shares.parts)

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

    def __call__(self, cells: Interval) -> CellFacts:
        """Each cell's `volumes` inside and outside, the volume that is `undecided`, and its `kind` of leaf."""
        state = self.prepared.program.run(cells)
        shares = np.column_stack(self.shares.on(cells, state))
        sizes = self.shares.sizes(cells).lo / WHOLE
        widths = (cells.hi - cells.lo) * self._scales[:, None]
        return {
            "volumes": sizes[:, None] * shares,
            "undecided": sizes * (WHOLE - shares.sum(axis=1)),
            "kind": np.select(list(shares.T == WHOLE), [INSIDE, OUTSIDE], Kind.LEAF),
            "weights": self._curvatures(state, widths / widths.max(axis=0)) * self.shares.free[:, None],
        }

    def opening(self) -> tuple[TreeBuilder, Branches]:
        """The box, halved several times without a look at it, since a few cells take as long to judge as hundreds."""
        tree, cells = TreeBuilder(), Branches.root(self.prepared.program.box)
        for _ in range(_OPENING_HALVINGS):
            cells = cells.halved(((cells["hi"] - cells["lo"]) * self._scales).argmax(axis=1), tree)
        return tree, cells

    def work(self, count: int) -> float:
        """Tuned: the nominal seconds of judging so many cells."""
        return float(self.prepared.work(count) + 1e-7 * 2**self.prepared.dimension * count)


def pave(specification: ScaledSpecification, gap: float | None, limits: Limits, progress: Progress) -> Paving:
    """Enclose the volume to within a `gap` of its upper bound; without one, as far as a moderate effort goes."""
    stated, model = specification.whole.stated, specification.original
    prepared = Preparation([model], specification.box, specification.survey, stated=stated).build()
    judge = _CellJudge(prepared, CellShares(prepared.program, specification.conditions, stated.sides))
    timer = Timer(limits.deadline.share(_JUDGING_SHARE))
    start = judge.opening() if prepared.dimension <= 3 and not specification.meets.all() else None
    cover = Cover(stated.box[:, None], judge, prepared.batch, timer, judge.work, start, limits.workers)
    aim = gap or _USUAL_GAPS.get(prepared.dimension, np.inf)
    budget = min(_MOST_CELLS, np.inf if gap else _USUAL_WORK * prepared.batch / judge.work(prepared.batch))

    def volume() -> tuple[float, float]:
        """The bounds that the checker will reach, or slightly wider ones."""
        inside, outside = cover.facts["volumes"].sum(axis=0) * (1 - 1e-12)
        lo, hi = judge.shares.of_stated_box(Fraction(inside), Fraction(outside))
        return float(lo) * (1 - _ROOM), min(1.0, float(hi) * (1 + _ROOM))

    def urgency() -> Floats:
        """The undecided volume of the cells that the next round should halve, and 0 for the others."""
        lo, hi = volume()
        surplus = hi - lo - aim * (1 - _ROOM) * hi
        undecided, urgencies = cover.facts["undecided"], np.zeros(len(cover))
        if surplus > 0:
            # Halving a cell removes about a third of its undecided volume, or more.
            ranked = cover.ranked(undecided)
            wanted = min(_DIVIDED_SHARE * undecided[ranked].sum(), 4 * surplus)
            count = max(int(np.searchsorted(undecided[ranked].cumsum(), wanted)) + 1, _LEAST_ROUND)
            chosen = ranked[: int(min(count, (budget - cover.judged) / 2))]
            urgencies[chosen] = undecided[chosen]
        return urgencies

    cover.refine(urgency, budget, progress=progress)
    cover.tree.mark(cover.facts["node"], cover.facts["kind"])
    return Paving(
        volume(), {"choices": prepared.choices, "tree": cover.tree.whole()}, len(cover), timer.ran_out
    )
