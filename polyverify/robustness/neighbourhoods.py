"""Deciding, for many rows at once, whether what is demanded holds on each one's neighbourhood.

One program serves all rows. The cheap steps take every row in one batch: Taylor enclosures, and then an ascent
towards a witness. Only the rows that are still open get proof trees, on tables that they share.
"""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.bounds.quantity import Quantity
from polyverify.checker.claims.robust import Demands, Neighbourhoods
from polyverify.checker.proof.inequality import Domain
from polyverify.model import Model
from polyverify.progress import Progress, silent
from polyverify.search.branch_and_bound import Limits
from polyverify.search.local_search import gradient_ascent
from polyverify.search.measure import Measure
from polyverify.search.preparation import Preparation
from polyverify.search.prover import Aims, Proved, Prover
from polyverify.search.sampling import require_defined
from polyverify.search.witness import Record

_ROOM = 1e-9  # of a quantity's size: between a limit and what the search takes to meet or to pass it
_MOST_RIVALS = 4  # quantities of one row that an ascent tries
_ASCENT_VALUES = 1 << 21  # node values that one ascent holds at once
_BATCH_VALUES = 1 << 19  # tuned: rows times edges between two looks at the clock
_BLOCK_SECONDS = 2e-4  # measured: the checker's time for one variable of one tree
_FIRST_WORK = 0.1  # tuned: nominal seconds for each row, before the hard ones share the time that is left


@dataclass
class Decisions:
    """The rows that are proved, each with its trees; and those that are refuted, each with its witness."""

    trees: dict[int, list[Json]] = field(default_factory=dict)
    witnesses: dict[int, Floats] = field(default_factory=dict)


@dataclass(frozen=True)
class _OpenRow:
    """A row that needs trees, with its quantities by name, their limits, and the Taylor rule's upper bounds."""

    row: int
    quantities: dict[str, Quantity]
    limits: Floats
    uppers: Floats

    @staticmethod
    def of(demands: Demands, place: int, uppers: Floats) -> "_OpenRow":
        """The row at one place of some demands, with only the quantities that apply to it."""
        row, applies = int(demands.rows[place]), demands.limits[:, place] < np.inf
        demanded = compress(demands.quantities.items(), applies)
        quantities = {f"row {row}: {name}": quantity for name, quantity in demanded}
        return _OpenRow(row, quantities, demands.limits[applies, place], uppers[applies, place])


class RowSearch:
    """Proves and refutes the demands on rows' neighbourhoods, whose radii are at most `widest`, one for each row.

    `model` is the network that `near` has, and `hull` is a box that holds all the neighbourhoods.
    """

    def __init__(self, model: Model, near: Neighbourhoods, widest: Floats, seed: int) -> None:
        self._model, self._near = model, near
        rng = np.random.default_rng(seed)
        boxes = near.boxes(np.arange(len(near.rows)), widest)
        self.hull = np.column_stack([boxes.lo.min(axis=1), boxes.hi.max(axis=1)])
        # The tables are finest where the sample lies, so it is drawn from the neighbourhoods.
        chosen = np.resize(rng.permutation(len(near.rows)), 1024)
        shares = rng.uniform(-0.5, 1.5, (len(chosen), model.inputs)).clip(0, 1)
        points = boxes.lo.T[chosen] + shares * (boxes.hi - boxes.lo).T[chosen]
        points = np.clip(points, *self.hull.T)
        require_defined([model], points)
        self.prepared = Preparation([model], self.hull, points).build()
        self._prover, self._program = Prover(self.prepared), self.prepared.program
        self._spread = np.ptp(model.evaluate(points), axis=0)
        self._enclosure_seconds, self._tree_seconds = np.zeros((2, len(near.rows)))
        self.timed_out = False

    @property
    def check_seconds(self) -> float:
        """An estimate of the checker's time for the latest proof of each row."""
        return 1.5 * self.prepared.seconds + float(self._enclosure_seconds.sum() + self._tree_seconds.sum())

    def _inner_boxes(self, rows: Ints, radii: Floats) -> tuple[Floats, Floats]:
        """The ends, each of shape (n, inputs), of boxes that lie clearly inside the neighbourhoods."""
        near, centres = self._near, self._near.rows[rows]
        moves = np.maximum(radii[:, None] * near.units.lo * (1 - 1e-13) - 8 * np.spacing(np.abs(centres)), 0)
        return np.maximum(centres - moves, near.sides.lo), np.minimum(centres + moves, near.sides.hi)

    def _measure(self, quantities: Mapping[str, Quantity]) -> Measure:
        """Some of the checker's quantities in plain floats."""
        return Measure.of([self._model], self._program, list(quantities.values()))

    def _ascents(self, demands: Demands, radii: Floats, promise: Floats) -> dict[int, Floats]:
        """The best point found for each row that passes a limit, trying the quantities of positive `promise`."""
        ranks = np.argsort(np.argsort(-promise, axis=0), axis=0)
        quantity, place = np.nonzero((promise > 0) & (ranks < _MOST_RIVALS))
        measure, size = self._measure(demands.quantities), max(1, _ASCENT_VALUES // self._model.nodes)
        found: dict[int, Floats] = {}
        for start in range(0, len(place), size):
            chosen, places = quantity[start : start + size], place[start : start + size]
            rows = demands.rows[places]
            lo, hi = self._inner_boxes(rows, radii[rows])
            height = partial(measure.heights, chosen)
            summits, heights = gradient_ascent(height, self._near.rows[rows], (hi - lo) / 4, lo, hi)
            excess = heights - demands.limits[chosen, places]
            found |= {int(rows[k]): summits[k] for k in np.argsort(excess) if excess[k] > 0}
        return found

    def _confirmed(self, points: dict[int, Floats], radii: Floats) -> dict[int, Floats]:
        """Of the points that seem to refute their rows, those that the checker takes as witnesses."""
        if not points:
            return {}
        rows = np.array(list(points))
        with np.errstate(all="ignore"):
            refutes: Bools = self._near.refutes(rows, radii[rows], np.array(list(points.values())))
        return {row: points[row] for row in rows[refutes].tolist()}

    def _batches(self, rows: Ints, limits: Limits) -> Iterator[Demands]:
        """The rows' demands, a batch at a time, for as long as there is time. The first batch always comes."""
        size = max(16, _BATCH_VALUES // self.prepared.edges)
        for start in range(0, len(rows), size):
            if start and limits.sooner(self.check_seconds).deadline.passed:
                self.timed_out = True
                return
            yield from self._near.demands(self._program, rows[start : start + size])

    def suspects(self, rows: Ints, radii: Floats, limits: Limits) -> dict[int, Floats]:
        """By ascent alone, a point for some of the rows that seems to refute it. `radii` has one for every row."""
        found: dict[int, Floats] = {}
        for demands in self._batches(rows, limits):
            centres = self._near.rows[demands.rows]
            shortfall = demands.limits - self._measure(demands.quantities).values(centres)
            found |= self._ascents(demands, radii, 1 / (np.abs(shortfall) + 1e-300))
        return found

    def _enclose(self, demands: Demands, radii: Floats) -> tuple[Floats, Bools]:
        """The Taylor rule's upper bounds, and which rows they prove."""
        start, boxes = time.perf_counter(), self._near.boxes(demands.rows, radii[demands.rows])
        with np.errstate(all="ignore"):
            uppers = demands.taylor_bounds(self._program, boxes)
        self._enclosure_seconds[demands.rows] = (time.perf_counter() - start) / len(demands.rows)
        uppers = np.where(demands.limits == np.inf, -np.inf, np.nan_to_num(uppers, nan=np.inf, posinf=np.inf))
        return uppers, np.asarray((uppers <= self._goals(demands.limits)).all(axis=0))

    def enclosed(self, rows: Ints, radii: Floats, limits: Limits) -> list[int]:
        """The rows that the Taylor rule proves."""
        proved = (batch.rows[self._enclose(batch, radii)[1]] for batch in self._batches(rows, limits))
        return [row for part in proved for row in part.tolist()]

    def decide(
        self, rows: Ints, radii: Floats, limits: Limits, progress: Progress = silent, patient: bool = True
    ) -> Decisions:
        """Prove or refute each row at its radius. Unless the search is `patient`, a row gets only a little work."""
        decisions = Decisions()
        waiting: list[_OpenRow] = []
        for demands in self._batches(rows, limits):
            uppers, proved = self._enclose(demands, radii)
            decisions.trees |= {row: [] for row in demands.rows[proved].tolist()}
            suspects = self._ascents(demands, radii, uppers - self._goals(demands.limits))
            decisions.witnesses |= self._confirmed(suspects, radii)
            waiting += (_OpenRow.of(demands, place, uppers) for place in np.flatnonzero(~proved).tolist())
        quick_work = _FIRST_WORK + self.prepared.allowance(100)
        quick = replace(limits, boxes=int(self.prepared.boxes_for(quick_work)))
        for pass_limits in (quick, limits) if patient else (quick,):
            decided = decisions.trees.keys() | decisions.witnesses.keys()
            waiting = [pending for pending in waiting if pending.row not in decided]
            suspects = {}
            for done, pending in enumerate(waiting):
                left = pass_limits.sooner(self.check_seconds)
                if left.deadline.passed:
                    self.timed_out = True
                    break
                progress(f"{len(waiting) - done:,} rows are open", done / len(waiting))
                share = 1.0 if pass_limits is quick else min(1.0, 2 / (len(waiting) - done))
                suspects |= self._grow_trees(pending, radii, left.share(share), decisions)
            decisions.witnesses |= self._confirmed(suspects, radii)
        return decisions

    def _goals(self, limits: Floats) -> Floats:
        """Just below the limits, so that a checker on another machine agrees."""
        return np.asarray(limits * (1 - _ROOM * np.sign(limits)) - 1e-3 * _ROOM * self._spread.min())

    def _grow_trees(
        self, pending: _OpenRow, radii: Floats, limits: Limits, decisions: Decisions
    ) -> dict[int, Floats]:
        """Enter the row's trees if they prove it. Gives the row with a point that seems to refute it, if any."""
        rows, goals = np.array([pending.row]), self._goals(pending.limits)
        lo, hi = self._inner_boxes(rows, radii[rows])
        inner, measure = np.vstack([lo, hi]).T, self._measure(pending.quantities)
        record = Record(measure.values, inner, self._near.rows[rows])

        def open_goals() -> Floats:
            return np.full(len(goals), np.inf) if (record.best > pending.limits).any() else goals

        domain = Domain(self._program, self._near.boxes(rows, radii[rows])[:, 0])
        units = np.maximum(np.abs(pending.limits - record.best), 1e-6 * self._spread.max() + 1e-30)
        aims = Aims(domain, pending.quantities, record, open_goals, units)
        proved = self._prover.prove(aims, limits, known=Proved(pending.uppers.copy()))
        self.timed_out |= proved.timed_out
        if (proved.uppers <= goals).all():
            # The checker asks for a tree just where the Taylor rule misses the limit.
            needed = list(compress(pending.quantities, pending.uppers > pending.limits))
            decisions.trees[pending.row] = proved.trees_for(needed)
            # A first call also compiles the search, which the work does not count.
            growing = min(proved.check_seconds, 10 * proved.work)
            self._tree_seconds[pending.row] = growing + len(needed) * _BLOCK_SECONDS * self._model.nodes
        excess = record.best - pending.limits
        return {pending.row: record.at[excess.argmax()]} if excess.max() > 0 else {}
