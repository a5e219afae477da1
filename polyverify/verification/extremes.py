"""Enclosing the global minimum and maximum of each output, or of each quantity that was asked for."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.program import Program
from polyverify.checker.bounds.quantity import Quantity
from polyverify.claim_shapes import ExtremesEntry, RequirementEntry
from polyverify.progress import Progress
from polyverify.proving.inquiry import Inquiry
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import FEW_INPUTS
from polyverify.search.prover import Aims, Proved
from polyverify.search.sampling import unbounded

_ROUNDING = 1e-11  # of a quantity's size: a width below it counts as closed, whatever the span


class Extremes:
    """Of n quantities, number k is the maximum of node k, and number n + k that of its negative."""

    def __init__(self, inquiry: Inquiry, gap: float, requirements: Sequence[RequirementEntry]) -> None:
        self.inquiry, self.gap, self._nodes = inquiry, gap, list(inquiry.questions.nodes)
        self._count = len(self._nodes)
        self.record = inquiry.climber(self._quantities())
        if np.isinf(self.record.best).any():
            raise unbounded([inquiry.model], self.record.at[self.record.best.argmin()])
        self._limits: list[tuple[int, float]] = []  # what the requirements need of each quantity
        for required in (required for required in requirements if "limit" in required):
            sign = 1 if "<" in required["relation"] else -1
            self._limits.append((required["output"] + self._count * (sign < 0), sign * required["limit"]))
        self.proved: Proved | None = None

    def _quantities(self) -> dict[str, Quantity]:
        return self.inquiry.both_ways(self._nodes, labels=range(self._count))

    @property
    def floors(self) -> Floats:
        return np.asarray(_ROUNDING * np.abs(self.record.best).reshape(2, -1).max(axis=0) + 1e-200)

    @property
    def margins(self) -> Floats:
        """How far above its witness each node's bounds may lie."""
        return np.asarray(self.gap * self.record.best.reshape(2, -1).sum(axis=0) + self.floors)

    @property
    def _room(self) -> Floats:
        """For a checker on another machine, whose last bits may differ."""
        return np.tile(1e-7 * self.margins + 1e-3 * self.floors, 2)

    def sharpen(self) -> None:
        """Make the program's tables fine enough for the margins, where Taylor models will do the work."""

        def values_on(program: Program, boxes: Interval) -> Interval:
            state = program.run(boxes)
            return Interval.stack(state.bounds(program.views[0][node]) for node in self._nodes)

        if (inquiry := self.inquiry).prepared.dimension <= FEW_INPUTS:
            inquiry.use(inquiry.preparation.sharp_enough(inquiry.prepared, values_on, self.margins)[0])

    def _goals(self, close_gaps: bool) -> Floats:
        best, room = self.record.best, self._room
        goals = best + 0.98 * np.tile(self.margins, 2) if close_gaps else np.full(len(best), np.inf)
        for quantity, limit in self._limits:
            if limit >= best[quantity]:
                goals[quantity] = min(goals[quantity], limit - 2 * room[quantity])
        return goals

    def search(self, limits: Limits, close_gaps: bool, progress: Progress) -> Proved:
        """Work on the required limits, and with `close_gaps` on every extreme. A later call goes further."""
        spans = np.tile(self.record.best.reshape(2, -1).sum(axis=0) + self.floors, 2)
        aims = Aims(
            self.inquiry.domain,
            self._quantities(),
            self.record,
            partial(self._goals, close_gaps),
            spans,
            evenly=True,
        )
        self.proved = proved = self.inquiry.prover.prove(aims, limits, progress, self.proved)
        if np.isinf(proved.uppers).any():
            near = self.record.at[proved.uppers.argmax()] if proved.singular is None else proved.singular
            raise unbounded([self.inquiry.model], near)
        return proved

    def claim(self) -> list[ExtremesEntry]:
        """The enclosures, with their witnesses."""
        assert self.proved is not None
        values, _ = self.inquiry.stated.values_at(self.record.at)
        room = self._room
        entries: list[ExtremesEntry] = []
        uppers = self.proved.uppers + room
        for top, node in enumerate(self._nodes):
            bottom = top + self._count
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
