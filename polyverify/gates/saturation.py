"""Whether a soft gate opens and shuts fully somewhere in the box."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.faults import height
from polyverify.checker.claims.audit.subject import decimals
from polyverify.gates.covers import Cover, Judgement, budget, centres, shares_of
from polyverify.gates.probes import Probe
from polyverify.gates.timer import Timer
from polyverify.search.branch_and_bound import claimable
from polyverify.search.trees import SINGLE_LEAF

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
    """Branch and bound, given up as soon as side·G reaches the level. `known` is a promising point."""
    subject = probe.subject
    best, peak = probe.samples[:, 0], -np.inf
    enough = float(claimable(level.hi))

    def consider(points: Floats) -> None:
        nonlocal best, peak
        values = np.nan_to_num(side * probe.value(subject.gate, points), nan=-np.inf)
        if values.max() > peak:
            best, peak = points[:, values.argmax()], values.max()

    def judge(cells: Interval) -> Judgement:
        consider(probe.clip(centres(cells)))
        found = subject.terms.enclose([subject.gate], cells)
        weights = shares_of(found.slopes.magnitude[0] * (cells.hi - cells.lo))
        return {"top": (found.values if side > 0 else -found.values).or_entire().hi[0], "weights": weights}

    consider(probe.samples if known is None else np.column_stack([probe.samples, known]))
    if peak <= 0 and timer.allows(4 * probe.pass_seconds):
        consider(probe.points)
    if side < 0 and not 0 < peak < 2 * enough:
        return Peak(side, best, peak)  # no claim rests on this value
    if not 0 < peak < enough:
        return Peak(side, best, height(subject, decimals(best), side))
    if not timer.allows(4 * probe.pass_seconds):
        values = subject.terms.values([subject.gate], subject.box).or_entire()
        upper = float(claimable((values if side > 0 else -values).hi).item())
        return Peak(side, best, height(subject, decimals(best), side), upper, SINGLE_LEAF)

    def excess() -> Floats:
        """How far each cell's bound is above what is aimed at."""
        limit = float(level.lo)
        goal = min(1.01 * peak, limit) if cover.judged < _REFINED else limit
        return np.asarray(
            claimable(cover.facts["top"]) - np.nextafter(goal, 0) if peak < enough else np.zeros(len(cover))
        )

    cover = Cover(subject, judge, timer)
    cover.refine(excess, budget(subject, 20_000), per_round=2048)
    upper = float(claimable(cover.facts["top"]).max())
    return Peak(side, best, height(subject, decimals(best), side), upper, cover.tree())
