"""Whether a soft gate opens and shuts fully somewhere in the box."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.gates.covers import budget, cover_for, shares_of
from polyverify.gates.probes import Probe
from polyverify.progress import Timer
from polyverify.search.branch_and_bound import claimable
from polyverify.search.cover import CellFacts, centres
from polyverify.search.trees import SINGLE_LEAF
from polyverify.search.witness import Record

_REFINED = 4000  # tuned: cells spent on the peak's value, beyond deciding whether it reaches the level


@dataclass(frozen=True)
class Peak:
    """The maximum of side·G on the box. It is `lower` or more at `point`, and `tree` proves `upper`."""

    side: int
    point: Floats
    lower: float
    upper: float = np.inf
    tree: Json | None = None


def find_peak(probe: Probe, side: int, level: Interval, known: Floats | None, timer: Timer) -> Peak:
    """Maximise side·G by branch and bound, but give up once it reaches the level. `known` is a promising point."""
    gate = probe.gate
    enough = float(claimable(level.hi))
    starts = probe.samples if known is None else np.column_stack([probe.samples, known])
    record = Record(lambda x: side * probe.value(gate.formula, x.T)[None], probe.box, starts.T)
    if record.best[0] <= 0 and timer.allows(4 * probe.pass_seconds):
        record.offer(probe.points.T)
    if side < 0 and not 0 < record.best[0] < 2 * enough:
        return Peak(side, record.at[0], record.best[0])  # no claim rests on this value

    def tops(values: Interval) -> Floats:
        """Upper bounds to claim on side·G, from enclosures of G."""
        return claimable((values if side > 0 else -values).or_entire().hi[0])

    def judge(cells: Interval) -> CellFacts:
        """Bound side·G on each cell, and try its centre as a witness."""
        record.offer(centres(cells).T)
        found = gate.terms.enclose([gate.formula], cells)
        weights = shares_of(found.slopes.magnitude[0] * (cells.hi - cells.lo))
        return {"top": tops(found.values), "weights": weights}

    def excess() -> Floats:
        """How far each cell's bound is above what is aimed at."""
        if record.best[0] >= enough:
            return np.zeros(len(cover))
        goal = min(1.01 * record.best[0], level.lo) if cover.judged < _REFINED else level.lo
        return np.asarray(cover.facts["top"] - np.nextafter(goal, 0))

    if not 0 < record.best[0] < enough:
        upper, tree = np.inf, None
    elif not timer.allows(4 * probe.pass_seconds):
        upper, tree = tops(gate.terms.values([gate.formula], gate.box)).item(), SINGLE_LEAF
    else:
        cover = cover_for(gate, judge, timer)
        cover.refine(excess, budget(gate, 20_000), per_round=2048)
        upper, tree = float(cover.facts["top"].max()), cover.tree.whole()
    return Peak(side, record.at[0], gate.height(RationalPoint.of(record.at[0]), side), upper, tree)
