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
from polyverify.checker.claims.robust import Demands, Neighbourhoods, taylor_bounds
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
        row, applies = int(demands.rows[place]), demands.limits[:, place] < np.inf
        quantities = {
            f"row {row}: {name}": own for name, own in compress(demands.quantities.items(), applies)
        }
        return _OpenRow(row, quantities, demands.limits[applies, place], uppers[applies, place])


class RowSearch:
    """For neighbourhoods of at most the radii `widest`, one for each row. `model` is the network that `near` has."""

    def __init__(self, model: Model, near: Neighbourhoods, widest: Floats, seed: int) -> None:
        self._model, self._near, self._rng = model, near, np.random.default_rng(seed)
        boxes = near.boxes(np.arange(len(near.rows)), widest)
        self.hull = np.column_stack([boxes.lo.min(axis=1), boxes.hi.max(axis=1)])
        # The tables are finest where the sample lies, so it is drawn from the neighbourhoods.
        chosen = np.resize(self._rng.permutation(len(near.rows)), 1024)
        shares = self._rng.uniform(-0.5, 1.5, (len(chosen), model.inputs)).clip(0, 1)
        points = boxes.lo.T[chosen] + shares * (boxes.hi - boxes.lo).T[chosen]
        require_defined([model], points := np.clip(points, *self.hull.T))
        self._preparation = Preparation([model], self.hull, points)
        self._prover = Prover(self._preparation.build())
        self._program = self._prover.prepared.program
        self._spread = np.ptp(model.evaluate(points), axis=0)
        self._enclosure_seconds, self._tree_seconds = np.zeros((2, len(near.rows)))
        self.timed_out = False

    @property
    def check_seconds(self) -> float:
        """An estimate of the checker's time for the latest proof of each row."""
        return 1.5 * self._prover.prepared.seconds + float(
            (self._enclosure_seconds + self._tree_seconds).sum()
        )

    @property
    def choices(self) -> Json:
        return self._prover.prepared.choices

    def _inner_boxes(self, rows: Ints, radii: Floats) -> tuple[Floats, Floats]:
        """The ends, each of shape (n, inputs), of boxes that lie clearly inside the neighbourhoods."""
        near, centres = self._near, self._near.rows[rows]
        reach = np.maximum(radii[:, None] * near.units.lo * (1 - 1e-13) - 8 * np.spacing(np.abs(centres)), 0)
        return np.maximum(centres - reach, near.sides.lo), np.minimum(centres + reach, near.sides.hi)

    def _measure(self, quantities: Mapping[str, Quantity]) -> Measure:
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
        """Those that the checker takes as witnesses."""
        if not points:
            return {}
        rows = np.array(list(points))
        with np.errstate(all="ignore"):
            refutes: Bools = self._near.refutes(rows, radii[rows], np.array(list(points.values())))
        return {row: points[row] for row in rows[refutes].tolist()}

    def _batches(self, rows: Ints, limits: Limits) -> Iterator[Demands]:
        """The rows' demands, a batch at a time, for as long as there is time. The first batch always comes."""
        size = max(16, _BATCH_VALUES // self._prover.prepared.edges)
        for start in range(0, len(rows), size):
            if start and limits.sooner(self.check_seconds).deadline.passed:
                self.timed_out = True
                return
            yield from self._near.demands(self._program, rows[start : start + size])

    def suspects(self, rows: Ints, radii: Floats, limits: Limits) -> dict[int, Floats]:
        """By ascent alone, a point for some of the rows that seems to refute it. `radii` has one for every row."""
        found: dict[int, Floats] = {}
        for demands in self._batches(rows, limits):
            shortfall = demands.limits - self._measure(demands.quantities).values(
                self._near.rows[demands.rows]
            )
            found |= self._ascents(demands, radii, 1 / (np.abs(shortfall) + 1e-300))
        return found

    def _enclose(self, demands: Demands, radii: Floats) -> tuple[Floats, Bools]:
        """The Taylor rule's upper bounds, and which rows they prove."""
        start, boxes = time.perf_counter(), self._near.boxes(demands.rows, radii[demands.rows])
        with np.errstate(all="ignore"):
            uppers = taylor_bounds(self._program, boxes, list(demands.quantities.values()))
        self._enclosure_seconds[demands.rows] = (time.perf_counter() - start) / len(demands.rows)
        uppers = np.where(demands.limits == np.inf, -np.inf, np.nan_to_num(uppers, nan=np.inf, posinf=np.inf))
        return uppers, np.asarray((uppers <= self._goals(demands.limits)).all(axis=0))

    def enclosed(self, rows: Ints, radii: Floats, limits: Limits) -> list[int]:
        """The rows that the Taylor rule proves."""
        proved = (own.rows[self._enclose(own, radii)[1]] for own in self._batches(rows, limits))
        return [row for own in proved for row in own.tolist()]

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
        prepared = self._prover.prepared
        quick = replace(limits, boxes=int(prepared.boxes_for(_FIRST_WORK + prepared.allowance(100))))
        for own_limits in (quick, limits) if patient else (quick,):
            decided = decisions.trees.keys() | decisions.witnesses.keys()
            waiting = [own for own in waiting if own.row not in decided]
            suspects = {}
            for done, own in enumerate(waiting):
                left = own_limits.sooner(self.check_seconds)
                if left.deadline.passed:
                    self.timed_out = True
                    break
                progress(f"{len(waiting) - done:,} rows are open", done / len(waiting))
                share = 1.0 if own_limits is quick else min(1.0, 2 / (len(waiting) - done))
                suspects |= self._grow_trees(own, radii, left.share(share), decisions)
            decisions.witnesses |= self._confirmed(suspects, radii)
        return decisions

    def _goals(self, limits: Floats) -> Floats:
        """Just below the limits, so that a checker on another machine agrees."""
        return np.asarray(limits * (1 - _ROOM * np.sign(limits)) - 1e-3 * _ROOM * self._spread.min())

    def _grow_trees(
        self, own: _OpenRow, radii: Floats, limits: Limits, decisions: Decisions
    ) -> dict[int, Floats]:
        """Enter the row's trees if they prove it. Gives the row with a point that seems to refute it, if any."""
        rows, goals = np.array([own.row]), self._goals(own.limits)
        lo, hi = self._inner_boxes(rows, radii[rows])
        inner, measure = np.vstack([lo, hi]).T, self._measure(own.quantities)
        record = Record(measure.values, inner, self._near.rows[rows])

        def open_goals() -> Floats:
            return np.full(len(goals), np.inf) if (record.best > own.limits).any() else goals

        domain = Domain(self._program, self._near.boxes(rows, radii[rows])[:, 0])
        units = np.maximum(np.abs(own.limits - record.best), 1e-6 * self._spread.max() + 1e-30)
        aims = Aims(domain, own.quantities, record, open_goals, units)
        proved = self._prover.prove(aims, limits, known=Proved(own.uppers.copy()))
        self.timed_out |= proved.timed_out
        if (proved.uppers <= goals).all():
            # The checker asks for a tree just where the Taylor rule misses the limit.
            needed = list(compress(own.quantities, own.uppers > own.limits))
            decisions.trees[own.row] = proved.trees_for(needed)
            # A first call also compiles the search, which the work does not count.
            growing = min(proved.check_seconds, 10 * proved.work)
            self._tree_seconds[own.row] = growing + len(needed) * _BLOCK_SECONDS * self._model.nodes
        excess = record.best - own.limits
        return {own.row: record.at[excess.argmax()]} if excess.max() > 0 else {}
