"""Enclosing the global minimum and maximum of each output, or of each quantity that was asked for."""

from functools import partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.claim_shapes import ExtremesEntry
from polyverify.progress import Progress
from polyverify.proving.inquiry import Inquiry
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import FEW_INPUTS
from polyverify.search.prover import Aims, Proved
from polyverify.search.sampling import unbounded

_ROUNDING = 1e-11  # of a quantity's size: a width below it counts as closed, whatever the span


class Extremes:
    """The search for the extremes of n nodes. Quantity k is node k, and quantity n + k is its negative."""

    def __init__(self, inquiry: Inquiry, gap: float) -> None:
        self.inquiry, self.gap = inquiry, gap
        self._nodes = inquiry.questions.nodes
        self.record = inquiry.climber(self._quantities())
        if np.isinf(self.record.best).any():
            raise unbounded([inquiry.model], self.record.at[self.record.best.argmin()])
        if inquiry.prepared.dimension <= FEW_INPUTS:  # Taylor models will do the work, and need fine tables
            inquiry.sharpen(self._values_on, self.margins)
        self.proved: Proved | None = None

    def _quantities(self) -> dict[str, Quantity]:
        """The quantities in the inquiry's present program, by their inequalities' names."""
        return self.inquiry.both_ways(self._nodes, range(len(self._nodes)))

    def _values_on(self, program: Program, boxes: Interval) -> Interval:
        """The nodes' enclosures on some boxes."""
        state = program.run(boxes)
        return Interval.stack(state.bounds(program.views[0][node]) for node in self._nodes)

    @property
    def spans(self) -> Floats:
        """How far apart each node's two witnesses are in value."""
        return np.asarray(self.record.best.reshape(2, -1).sum(axis=0))

    @property
    def floors(self) -> Floats:
        """For each node, the width below which an enclosure is only rounding."""
        return np.asarray(_ROUNDING * np.abs(self.record.best).reshape(2, -1).max(axis=0) + 1e-200)

    @property
    def margins(self) -> Floats:
        """How far above its witness each node's bounds may lie."""
        return self.gap * self.spans + self.floors

    @property
    def _room(self) -> Floats:
        """What each stated end is widened by, for a checker on another machine, whose last bits may differ."""
        return np.tile(1e-7 * self.margins + 1e-3 * self.floors, 2)

    def _goals(self, close_gaps: bool) -> Floats:
        """The bounds to reach: those that required limits need, and with `close_gaps` those within the margins."""
        best, room = self.record.best, self._room
        goals = best + 0.98 * np.tile(self.margins, 2) if close_gaps else np.full(len(best), np.inf)
        for required in self.inquiry.requirements:
            if "limit" in required:
                is_upper = "<" in required["relation"]
                quantity = required["output"] + (0 if is_upper else len(self._nodes))
                limit = required["limit"] if is_upper else -required["limit"]
                if limit >= best[quantity]:
                    goals[quantity] = min(goals[quantity], limit - 2 * room[quantity])
        return goals

    def search(self, limits: Limits, close_gaps: bool, progress: Progress) -> Proved:
        """Work on the required limits, and with `close_gaps` on every extreme. A later call goes further."""
        goals, units = partial(self._goals, close_gaps), np.tile(self.spans + self.floors, 2)
        aims = Aims(self.inquiry.domain, self._quantities(), self.record, goals, units, evenly=True)
        self.proved = self.inquiry.prover.prove(aims, limits, progress, self.proved)
        self.inquiry.require_bounded(self.proved, self.record)
        return self.proved

    @property
    def floor(self) -> float:
        """The claim's `floor`, the width below which an enclosure counts as closed."""
        return float(self.floors.max()) if self.inquiry.prepared.dimension else self.inquiry.rounding_floor()

    def claim(self) -> list[ExtremesEntry]:
        """The claim's entry for each node: the enclosures of its extremes, with their witnesses."""
        assert self.proved is not None
        values, _ = self.inquiry.stated.values_at(self.record.at)
        room = self._room
        entries: list[ExtremesEntry] = []
        uppers = self.proved.uppers + room
        for top, node in enumerate(self._nodes):
            bottom = top + len(self._nodes)
            high, low = float(values[node].lo[top] - room[top]), float(values[node].hi[bottom] + room[top])
            if not np.isfinite([high, low]).all():
                raise unbounded([self.inquiry.model], self.record.at[bottom if np.isfinite(high) else top])
            entries.append(
                {
                    "min": [-float(uppers[bottom]), low],
                    "max": [high, float(uppers[top])],
                    "argmin": self.record.at[bottom].tolist(),
                    "argmax": self.record.at[top].tolist(),
                }
            )
        return entries
