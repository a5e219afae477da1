"""What an audit's searches share when they halve the box into cells: budgets, and the choice of a side to cut."""

from collections.abc import Callable

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.gate import Gate
from polyverify.checker.claims.audit.survey import Survey
from polyverify.progress import Timer
from polyverify.search.cover import CellFacts, Cover

_SECONDS_PER_UNIT = 1e-8  # nominal, for a unit of the checker's work


def cover_for(
    gate: Gate, judge: Callable[[Interval], CellFacts], timer: Timer, box: Interval | None = None
) -> Cover:
    """A cover of the gate's box, or of another one. Its cells count as work, as they will for the checker."""

    def cost(count: int) -> float:
        """Charge so many cells, and give their nominal seconds."""
        gate.work.spend(count * gate.cell_cost)
        return count * gate.cell_cost * _SECONDS_PER_UNIT

    return Cover(gate.box if box is None else box, judge, gate.batch, timer, cost)


def budget(gate: Gate, in_the_plane: int) -> int:
    """Tuned: how many cells a search may judge. Space needs more than the plane."""
    return in_the_plane * (1 if len(gate.axes) <= 2 else 5)


def shares_of(scores: Floats, axis: int = 0) -> Floats:
    """Scores that sum to 1 along an axis, or 0 where they are unbounded or all 0."""
    return np.asarray(np.nan_to_num(scores / scores.sum(axis, keepdims=True)))


def smear(survey: Survey, slopes: Floats | None = None) -> Floats:
    """Kearfott's smear: how much each side, times its slope, adds to the range of the atoms that matter on a cell."""
    sizes = survey.atoms.slopes.magnitude if slopes is None else slopes
    widths = survey.cells.hi - survey.cells.lo
    total = (shares_of(sizes * widths, 1) * survey.live[:, None]).sum(axis=0)
    # Tuned: without the last factor, an atom of one variable would claim every cut for its own axis.
    return np.asarray(total * (widths / survey.gate.widths) ** 0.1)
