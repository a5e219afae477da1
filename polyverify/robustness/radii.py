"""The largest radius for each row: between one that is proved to hold, and one at which a witness lies."""

from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.claims.robust import Neighbourhoods
from polyverify.claim_shapes import RobustClaim
from polyverify.digits import above, below
from polyverify.model import Model
from polyverify.progress import Progress, staged
from polyverify.robustness.neighbourhoods import Decisions, RowSearch
from polyverify.search.branch_and_bound import Limits

_SMALLEST = 1e-7  # of the greatest radius: where the bisections start
_ASCENT_STEPS, _TAYLOR_STEPS = 11, 7  # bisections of the radius's logarithm
_QUICK_ROUNDS, _ROUNDS = 3, 12
_DIGITS = 4  # of a radius


def _rounded(radii: Floats, upward: bool) -> Floats:
    """The radii as short decimals, which print as they are stored."""
    return np.array([float((above if upward else below)(radius, _DIGITS)) for radius in radii.tolist()])


@dataclass(kw_only=True)
class Brackets(Decisions):
    """Decisions, with the radii at which they were reached.

    For each row, `holding` is the radius that its trees prove, or 0; and `failing` is that of its witness, or
    infinity.
    """

    holding: Floats
    failing: Floats

    def hold(self, trees: dict[int, list[Json]], radii: Floats) -> None:
        """Record that the rows which have these trees are proved at their radii."""
        self.trees |= trees
        self.holding[list(trees)] = radii[list(trees)]

    def fail(self, near: Neighbourhoods, points: dict[int, Floats]) -> None:
        """Keep the points that the checker takes as witnesses, each at its own distance from its row."""
        if not points:
            return
        rows, x = np.array(list(points)), np.array(list(points.values()))
        with np.errstate(all="ignore"):
            moves = np.abs(x - near.rows[rows]) + 8 * np.spacing(np.abs(x)) * (x != near.rows[rows])
            radii = _rounded(np.where(moves > 0, moves / near.units.lo, 0).max(axis=1) * (1 + 1e-14), True)
            better = near.refutes(rows, radii, x) & (radii < self.failing[rows])
        self.failing[rows[better]] = radii[better]
        self.witnesses |= {row: points[row] for row in rows[better].tolist()}


def _nearest_suspects(search: RowSearch, rows: Ints, most: Floats, limits: Limits) -> dict[int, Floats]:
    """Bisect on the radius at which an ascent finds a witness."""
    lo, hi = _SMALLEST * most, most
    found = search.suspects(rows, most, limits)
    for _ in range(_ASCENT_STEPS):
        if limits.deadline.passed:
            break
        radii = np.sqrt(lo * hi)
        nearer = search.suspects(rows, radii, limits)
        found |= nearer
        hit = np.isin(np.arange(len(most)), list(nearer))
        lo, hi = np.where(hit, lo, radii), np.where(hit, radii, hi)
    return found


def largest_radii(
    model: Model,
    near: Neighbourhoods,
    rows: Ints,
    claim: RobustClaim,
    seed: int,
    limits: Limits,
    progress: Progress,
) -> tuple[Brackets, RowSearch]:
    """Bracket the largest radius of these rows, up to the claim's `most`, with ends that are within its `gap`.

    1. Ascents give a radius that fails. 2. The Taylor rule gives one that holds. 3. Trees try the radius that
    would close the bracket. A witness that they find lowers it, and a row that is too hard bisects instead.
    """
    most, gap = claim["most"], claim["gap"]
    count = len(near.rows)
    brackets = Brackets(holding=np.zeros(count), failing=np.full(count, np.inf))
    widest = np.full(count, most)
    progress("Searching for witnesses", 0)
    first_search = RowSearch(model, near, widest, seed)
    brackets.fail(near, _nearest_suspects(first_search, rows, widest, limits.share(0.3)))
    widest = np.where(np.isin(np.arange(count), rows), np.minimum(brackets.failing, most), 0)
    search = RowSearch(model, near, widest, seed)

    def closing() -> Floats:
        """The radii that would be within the gap of those that fail."""
        enough = np.minimum(brackets.failing / (1 + gap) * (1 + 1e-12), most)
        return np.asarray(np.minimum(_rounded(enough, True), widest))

    lo, hi = 1e-3 * widest, closing()
    for step in range(_TAYLOR_STEPS):
        if step > 1 and limits.sooner(search.check_seconds).deadline.passed:
            break
        radii = hi if step == 0 else _rounded(np.sqrt(lo * hi), False)
        if not len(waiting := rows[brackets.holding[rows] < radii[rows]]):
            break
        brackets.hold({row: [] for row in search.enclosed(waiting, radii, limits)}, radii)
        holds = brackets.holding == radii
        lo, hi = np.where(holds, radii, lo), np.where(holds, hi, radii)

    too_hard = np.full(count, np.inf)  # the least radius that was left undecided
    for turn in range(_ROUNDS):
        if turn == _QUICK_ROUNDS:
            too_hard[:] = np.inf
        radii = closing()
        least = np.maximum(brackets.holding, 0.01 * radii)
        between = _rounded(np.sqrt(least * np.minimum(too_hard, radii)), False)
        radii = np.where(radii < too_hard, radii, between)
        waiting = rows[(brackets.holding < radii)[rows] & (too_hard > 1.02 * radii)[rows]]
        if limits.sooner(search.check_seconds).deadline.passed:
            search.timed_out |= bool(len(waiting))
            break
        if len(waiting):
            patient = turn >= _QUICK_ROUNDS
            turn_limits = limits.share(0.7) if patient else limits
            decisions = search.decide(waiting, radii, turn_limits, staged(progress, "Splitting"), patient)
            brackets.hold(decisions.trees, radii)
            brackets.fail(near, decisions.witnesses)
            undecided = np.setdiff1d(waiting, [*decisions.trees, *decisions.witnesses]).astype(int)
            too_hard[undecided] = radii[undecided]
    return brackets, search
