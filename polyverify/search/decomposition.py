"""The Lagrangian rule in the search: multipliers for each box, contractions, and splits on any variable."""

from collections.abc import Callable
from functools import partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lagrangian import CellCounts, Relaxation
from polyverify.checker.proof.tree import Kind
from polyverify.progress import uncounted
from polyverify.search.branch_and_bound import Branches, Search
from polyverify.search.coordinate_ascent import RelaxationTables, ascended
from polyverify.search.kernels.arrays import Packed, Target, workspace
from polyverify.search.kernels.boxes import Solved, solve_boxes
from polyverify.search.trees import TreeBuilder
from polyverify.search.witness import Record

_ROOT_ROUNDS = 30  # tuned: Newton steps from nothing
_ENTRY_WORK = 1.6e-9  # nominal seconds for each table entry that the compiled search reads
_ROUND_WORK = 5e-4
_JOB_WORK = 0.05
_MOST_BLUR = 0.3  # of the margin: tables with a larger error are refined
_MOST_CELLS = 4096
_TRIALS = 14  # tuned: for each input in a sweep of the search for witnesses


def solved(arrays: Packed, boxes: Branches, target: Target, rounds: int) -> Branches:
    """The boxes with their bounds, contractions and next splits."""
    count, variables = boxes["lo"].shape
    rows = Solved(
        lo=np.array(boxes["lo"], dtype=float, order="C"),
        hi=np.array(boxes["hi"], dtype=float, order="C"),
        multipliers=np.array(boxes["multipliers"], dtype=float, order="C"),
        cooling=np.array(boxes["cooling"], dtype=float, order="C"),
        upper=np.array(boxes["uppers"][:, 0]),
        blur=np.zeros(count),
        contraction=np.zeros((count, 2, variables), dtype=np.uint8),
        variable=np.zeros(count, dtype=np.int64),
        at=np.zeros(count),
        points=np.ascontiguousarray(0.5 * (boxes["lo"] + boxes["hi"])),
        work=np.zeros(count, dtype=np.int64),
    )
    solve_boxes(arrays, rows, target, rounds, workspace(arrays))
    found = Branches(rows._asdict(), node=boxes["node"], goal=np.full(count, target.goal))
    sound = np.isfinite(rows.multipliers).all(axis=1) & ~np.isnan(rows.upper)
    found["upper"] = np.where(sound, rows.upper, np.inf)
    found["multipliers"] = np.where(sound[:, None], rows.multipliers, boxes["multipliers"]).astype(np.float32)
    found["contraction"][~sound], found["variable"][~sound] = 0, -1
    # A box's bound is at most its parent's. That orders the search; only its own `upper` enters the tree.
    found["uppers"] = np.minimum(found["upper"], boxes["uppers"][:, 0])[:, None]
    return found


class Decomposition:
    """The rule for quantity number `quantity` of a record. A box's `lo` and `hi` are those after its contraction."""

    least_parents, portable = 4, True

    def __init__(
        self,
        relaxation: Relaxation,
        box: Interval,
        packing: tuple[Packed, Floats],
        record: Record,
        quantity: int,
        least_margin: float,
    ) -> None:
        """`least_margin` stands in for the margin while the goal is at or below the best witness."""
        self.relaxation, self._box = relaxation, box
        self._arrays, self._first_multipliers = packing
        self._record, self._quantity = record, quantity
        self._least_margin = least_margin
        self.check_share = 0.45 if any(block.differences for block in relaxation.blocks) else 0.3  # measured
        self.work = 0.0
        self._boxes = self._rounds = 0
        self._tables = RelaxationTables.of(self._arrays)
        self._rng = np.random.default_rng(0)
        self._climbed = -np.inf  # the greatest height on the tables that the model was tried at
        if not solve_boxes.signatures:  # type: ignore[attr-defined]
            self._compile()

    def _compile(self) -> None:
        """Load the compiled loops, or on their first use compile them, by a call with nothing to do."""
        with uncounted():
            solved(self._arrays, self.root().take(slice(0)), Target(0.0, 1.0, 1.0), 0)
            self._climb(self._tables, self._record.at[:0], 0)

    def root(self) -> Branches:
        """The whole box, with the multipliers that are known without a search."""
        multipliers = self._first_multipliers[None]
        return Branches.root(
            self._box, multipliers=multipliers, cooling=np.ones(1), uppers=np.full((1, 1), np.inf)
        )

    def _margin(self, goal: float) -> float:
        """How far the goal lies above the best witness, which sets how precise a bound must be."""
        margin = goal - self._record.best[self._quantity]
        return float(margin) if self._least_margin < margin < np.inf else self._least_margin

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        """Calls of the compiled search, each on an equal share of the boxes."""
        goal = float(goals[0])
        # Tuned: from the parent's multipliers few steps do, but each gains less the more maxima are smoothed.
        rounds = int(np.clip(len(self.relaxation.blocks) // 6, 4, 16)) if self._boxes else _ROOT_ROUNDS
        count = min(boxes.count, max(2, round(boxes.count * self.work / max(self._boxes, 1) / _JOB_WORK)))
        margin, top = self._margin(goal), min(boxes["uppers"].max(), float(self.relaxation.range.hi))
        target = Target(goal, margin, float(max(10 * margin, 0.3 * (top - goal))))  # tuned
        solve = partial(solved, self._arrays, target=target, rounds=rounds)
        return [partial(solve, boxes.take(slice(job, None, count))) for job in range(count)]

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        """Enter the boxes as leaves with their multipliers, and look for witnesses in the highest."""
        boxes.update(boxes.take(np.argsort(boxes["node"])))  # the same order however the jobs were cut
        self.work += _ROUND_WORK + _ENTRY_WORK * int(boxes.pop("work").sum())
        self._boxes += boxes.count
        upper = boxes.pop("upper")
        kinds = np.where(upper == -np.inf, Kind.EMPTY, Kind.LAGRANGIAN)
        tree.mark(boxes["node"], kinds, upper[:, None], multipliers=boxes["multipliers"][:, 1:])
        self._look_for_witnesses(boxes.pop("points")[upper > self._record.best[self._quantity]])

    def _climb(self, tables: RelaxationTables, points: Floats, sweeps: int) -> tuple[Floats, Floats]:
        """The points after some sweeps of coordinate ascent, and their heights on the tables."""
        outputs, signs = np.zeros(len(points), dtype=np.int64), np.ones(len(points))
        draws = self._rng.random((len(points), sweeps))
        return ascended(tables, self._record.box, points, outputs, signs, draws, _TRIALS)

    def _look_for_witnesses(self, suggested: Floats) -> None:
        """Climb on the tables from the best of the relaxations' points, and try the model where that gains."""
        if not len(suggested):
            return
        box, tables = self._record.box, self._tables
        starts, heights = self._climb(tables, np.clip(suggested[:, : len(box)], *box.T), 0)
        points = start = starts[None, heights.argmax()]
        self._rounds += 1
        if self._rounds % 4 == 1:
            aimed = tables.aimed_at(suggested[heights.argmax()])
            points = np.vstack([start, self._climb(aimed, start, 6)[0]])
        points, heights = self._climb(tables, points, 3)
        if heights.max() > max(self._record.best[self._quantity], self._climbed):
            points, heights = self._climb(tables, points, 6)
            self._climbed = heights.max()
            self._record.offer(np.vstack([start, points]))
        self._record.follow_boundary(self._quantity, start[0])

    def divide(self, parents: Branches, tree: TreeBuilder, search: Search) -> Branches:
        """Contract and split each box as its bound suggested. The children start from its multipliers."""
        # Where the tables' error alone keeps a box above its goal, no split can help.
        blurred = parents["uppers"][:, 0] - 2 * parents["blur"] <= self._record.best[self._quantity]
        divisible = (parents["variable"] >= 0) & ~blurred
        search.give_up(parents.take(~divisible))
        parents = parents.take(divisible)
        nodes, contracts = parents["node"], parents["contraction"].any(axis=(1, 2))
        steps, dropped = parents["contraction"][contracts], parents["goal"][contracts, None]
        nodes[contracts] = tree.branch(nodes[contracts], Kind.CONTRACT, dropped, steps=steps)
        children = Branches({key: np.concatenate([parents[key]] * 2) for key in self.root()})
        children["node"] = tree.branch(nodes, Kind.SPLIT, variables=parents["variable"], points=parents["at"])
        rows = np.arange(parents.count)
        children["hi"][rows, parents["variable"]] = parents["at"]
        children["lo"][parents.count + rows, parents["variable"]] = parents["at"]
        return children

    def finer_cells(self, search: Search, cells: CellCounts) -> CellCounts | None:
        """Cell counts that would do, if the tables' error is about to hold up the search's highest box."""
        if search.open is None or not search.open.count:
            return None
        top, margin = search.open.take(search.open["uppers"][:, 0].argmax()), self._margin(search.goals[0])
        if (
            top["blur"] <= _MOST_BLUR * margin
            or not 0 < top["uppers"][0] - search.goals[0] < 100 * top["blur"]
        ):
            return None
        errors = {}
        for (number, _), block in zip(self.relaxation.sources, self.relaxation.blocks, strict=True):
            first, last, _ = block.partition.locate(Interval(top["lo"], top["hi"])[block.variable])
            table = block.values[:, int(first) : int(last) + 1]
            # Finer cells do nothing for the part of an error that is rounding.
            truncation = np.where(table.radius > 1e-12 * table.size, table.radius, 0)
            errors[number] = float((np.abs(top["multipliers"][block.rows]) @ truncation).max())
        allowed = 0.2 * _MOST_BLUR * margin * max(errors.values()) / (sum(errors.values()) or 1.0)
        own = dict(cells.own)
        for number, error in errors.items():
            if error > max(allowed, 0.01 * top["blur"] / len(errors)):
                factor = 2 ** int(np.clip(np.ceil(np.log2(error / allowed) / 3), 1, 3))  # the error is cubic
                own[number] = min(factor * own.get(number, cells.usual), _MOST_CELLS)
        return None if own == cells.own else CellCounts(cells.usual, own)
