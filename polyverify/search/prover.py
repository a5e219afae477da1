"""Proving inequalities: which rule works on which quantity, and for how long.

The Lagrangian rule takes one quantity to a tree, and its cost hardly grows with the inputs. Taylor models win
for few inputs, above all between unrelated networks. Where either may win, one gets a head start, and then the
work goes mostly to the one whose bounds promise to reach their goals sooner.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lagrangian import CellCounts, Relaxations
from polyverify.checker.bounds.quantity import Quantity, upper_bounds
from polyverify.checker.network.strict_json import Rejected
from polyverify.checker.proof.inequality import Domain
from polyverify.progress import Progress, silent
from polyverify.search.bisection import Bisection, Problem
from polyverify.search.branch_and_bound import Limits, Search, branch_and_bound
from polyverify.search.preparation import FEW_INPUTS, Prepared
from polyverify.search.witness import Record

if TYPE_CHECKING:
    from polyverify.search.decomposition import Decomposition

USUAL_CELLS = 48
UNBOUNDED_SLOPE = 1e150  # a jump has no slope however small its box, which is a result and no singularity
_TAYLOR_AT_ALL = 9  # tuned: with more inputs, Taylor models only get what the Lagrangian rule cannot take
_HEAD_START = 0.3  # nominal seconds
_LEADERS_SHARE = 0.9  # of the work, for the rule with the better forecast
_MOST_ROWS = 600  # a Newton step is cubic in these
_GROUP_ENTRIES = 4_000_000  # of the tables that are searched at the same time
_TABLE_WORK = 1e-3  # nominal seconds to tabulate one variable


@dataclass(frozen=True)
class Aims:
    """What is wanted of some quantities on one domain, which `record` has in the same order.

    `goals` gives the upper bounds to reach, which may rise as witnesses are found; infinity asks for any finite
    bound. `units` makes the quantities comparable. If time is short, the work goes to the worst of them or,
    `evenly`, to wherever it gains most. With `own_domains`, each quantity has one in place of `domain`.
    With `halving_first`, one tree of Taylor models for them all gets a long head start, however many the inputs.
    """

    domain: Domain
    quantities: Mapping[str, Quantity]
    record: Record
    goals: Callable[[], Floats]
    units: Floats
    evenly: bool = False
    own_domains: Sequence[Domain] = ()
    halving_first: bool = False

    def domain_of(self, quantity: int) -> Domain:
        """The domain of the quantity with this number."""
        return self.own_domains[quantity] if self.own_domains else self.domain


@dataclass
class Proved:
    """An upper bound for each quantity, and the `trees` for `verify_inequalities` that those bounds need."""

    uppers: Floats
    trees: list[Json] = field(default_factory=list)
    timed_out: bool = False
    work: float = 0.0
    branches: int = 0
    check_seconds: float = 0.0
    singular: Floats | None = None  # a point at which no finite bound could be had

    @property
    def notes(self) -> Json:
        """What a certificate's notes say of the search."""
        return {"timed_out": self.timed_out, "boxes": self.branches}

    def is_short_of(self, goals: Floats) -> Bools:
        """Which quantities need more work. One without a finite bound always does."""
        return np.asarray((self.uppers > goals) | (self.uppers == np.inf))

    def trees_for(self, names: Sequence[str]) -> list[Json]:
        """The trees for a claim that states only some of the inequalities."""
        kept = ({**tree, "proves": [name for name in tree["proves"] if name in names]} for tree in self.trees)
        return [tree for tree in kept if tree["proves"]]


def _ceilings(quantities: Sequence[Quantity]) -> Floats:
    """What stands for no bound. A slope at its ceiling is never claimed."""
    return np.array([np.inf if each.slope_input is None else UNBOUNDED_SLOPE for each in quantities])


class Prover:
    """Proves inequalities about one program. The Lagrangian rule's tables are kept from one call to the next."""

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self.relaxations = prepared, Relaxations(prepared.program)
        self.cells = CellCounts(USUAL_CELLS)

    def prove(
        self, aims: Aims, limits: Limits, progress: Progress = silent, known: Proved | None = None
    ) -> Proved:
        """Improve on the bounds that are `known` for these quantities, or else on those for the whole box."""
        if (proved := known) is None:
            program = self.prepared.program
            with np.errstate(all="ignore"):
                uppers = upper_bounds(program, program.root, list(aims.quantities.values()))[:, 0]
            proved = Proved(np.fmin(uppers, _ceilings(list(aims.quantities.values()))))
        if np.isinf(proved.uppers).any():  # without a finite bound there is no result
            limits = replace(limits, boxes=max(limits.boxes, 1 << 14))
        if limits.boxes <= 1:
            return proved
        allowed = proved.work + self.prepared.allowance(limits.boxes)
        size = max(2, _GROUP_ENTRIES // (USUAL_CELLS * self.prepared.edges))
        with np.errstate(invalid="ignore"):
            waiting = np.argsort((aims.goals() - proved.uppers) / aims.units, kind="stable")
        while len(waiting := waiting[proved.is_short_of(aims.goals())[waiting]]):
            # Groups take turns, so that many outputs need bounded memory.
            count = len(waiting) if self.prepared.dimension <= FEW_INPUTS else size
            share = min(1.0, count / len(waiting))
            most_work = share * (allowed - proved.work)
            group_limits = limits.sooner(proved.check_seconds).share(share)
            _Race(self, aims, np.sort(waiting[:count]), proved).run(group_limits, most_work, progress)
            waiting = waiting[count:]
        return proved


@dataclass(eq=False)
class _Runner:
    """A search, and the numbers of the quantities that it works on. A Lagrangian search has its `cells`."""

    search: Search
    members: Ints
    cells: CellCounts | None = None
    may_refine: bool = True
    is_replaced: bool = False  # by a search on finer cells


@dataclass
class _Team:
    """The searches of one rule. `history` has their work so far, and how many margins their bounds were too high."""

    runners: list[_Runner] = field(default_factory=list)
    started: bool = False
    history: list[tuple[float, float]] = field(default_factory=list)

    @property
    def work(self) -> float:
        """The nominal seconds that its searches have spent."""
        return sum(runner.search.rule.work for runner in self.runners)

    def forecast(self) -> float:
        """The work still needed, if the slack goes on falling as the same power of the work."""
        work, slack = self.history[-1] if self.history else (0.0, 1.0)
        earlier = [pair for pair in self.history if 3 * pair[0] <= work and pair[1] < np.inf]
        if not earlier or slack == np.inf:
            return work
        power = np.log(earlier[-1][1] / slack) / np.log(work / earlier[-1][0])
        return float(work * (np.exp(min(np.log(slack) / max(power, 1e-3), 100)) - 1))


class _Race:
    """Both rules on one group of quantities. It improves `proved` in place."""

    def __init__(self, prover: Prover, aims: Aims, group: Ints, proved: Proved) -> None:
        self.prover = prover
        self.aims = aims
        self.group = group
        self.proved = proved
        self.quantities = list(aims.quantities.values())
        self.taylor, self.lagrangian = _Team(), _Team()
        self.searches: list[Search] = []
        self.closed = np.zeros(len(self.quantities), dtype=bool)
        self.progress: Progress = silent

    def run(self, limits: Limits, most_work: float, progress: Progress) -> None:
        """Search until each goal is reached, or the work or the time is spent."""
        self.progress = progress
        schedule = partial(self._schedule, limits, most_work)
        self.proved.timed_out |= branch_and_bound(self.searches, schedule, limits, most_work, progress)
        self.proved.work += self.taylor.work + self.lagrangian.work
        self._collect()

    def _taylor_search(self, members: Ints) -> Search:
        """One search by halving, for the quantities with these numbers."""
        domain, quantities = self.aims.domain_of(members[0]), [self.quantities[k] for k in members]
        program, first = domain.program, quantities[0]
        faces = domain.allows_faces(quantities)

        def bound(boxes: Interval) -> tuple[Floats, Interval | None]:
            state = program.run(boxes)
            uppers = np.fmin(domain.upper_bounds(state, quantities), _ceilings(quantities)[:, None])
            return uppers, first.gradient(program, state) if faces else None

        problem = Problem(bound, self.aims.record.explore, self.aims.goals, self.aims.units[members])
        return Search(Bisection(self.prover.prepared, problem, domain.box), problem.units)

    def _start_taylor(self, members: Ints) -> None:
        """Differences share one tree, since each box bounds them all. A single network's extremes lie apart."""
        self.taylor.started = True
        shared = not self.aims.own_domains and any(self.quantities[k].differences for k in members)
        groups = [members] if shared or self.aims.halving_first else list(members[:, None])
        for group in groups:
            self.searches.append(search := self._taylor_search(group))
            self.taylor.runners.append(_Runner(search, group))

    def _decomposition(self, k: int, cells: CellCounts) -> "Decomposition | None":
        """None where the rule does not apply: a node is not bounded on the whole box, or there are too many."""
        from polyverify.search.decomposition import Decomposition  # loads numba
        from polyverify.search.packing import packed

        domain = self.aims.domain_of(k)
        if len(domain.program.root.values) - len(domain.box.lo) > 4 * _MOST_ROWS:
            return None
        try:
            relaxation = self.prover.relaxations.of(self.quantities[k], domain.conditions, cells)
        except Rejected:
            return None
        box = relaxation.box(domain.state)
        usable = (
            len(relaxation.defined) <= _MOST_ROWS and box.defined.all() and 1e-30 < self.aims.units[k] < 1e30
        )
        if not usable or (packing := packed(relaxation, box)) is None:
            return None
        return Decomposition(relaxation, box, packing, self.aims.record, k, 1e-9 * float(self.aims.units[k]))

    def _add_lagrangian(self, k: int, cells: CellCounts) -> bool:
        """Start a Lagrangian search for quantity k. Gives whether the rule applies."""
        if (rule := self._decomposition(k, cells)) is not None:
            self.searches.append(search := Search(rule, self.aims.units[[k]]))
            self.lagrangian.runners.append(_Runner(search, np.array([k]), cells))
        return rule is not None

    def _start_lagrangian(self, members: Ints, limits: Limits) -> None:
        """Start a Lagrangian search for each of these quantities, while there is time."""
        self.lagrangian.started = True
        self.progress("tabulating (the first use also compiles the search)", 0)
        self.proved.work += _TABLE_WORK * len(self.aims.domain.program.root.values)
        for k in members.tolist():
            if limits.deadline.passed:
                self.proved.timed_out = True
            else:
                self._add_lagrangian(k, self.prover.cells)

    def _refine(self, runner: _Runner) -> bool:
        """Start a Lagrangian search again on finer tables, if it needs them and they can be had."""
        rule: Decomposition = runner.search.rule  # type: ignore[assignment]
        if not (
            runner.cells and runner.may_refine and (finer := rule.finer_cells(runner.search, runner.cells))
        ):
            return False
        runner.may_refine = False
        known = self.prover.cells.own
        cells = CellCounts(
            finer.usual, {**known, **{n: max(c, known.get(n, 0)) for n, c in finer.own.items()}}
        )
        runner.is_replaced = self._add_lagrangian(int(runner.members[0]), cells)
        if runner.is_replaced:
            self.prover.cells = cells
        return runner.is_replaced

    def _open_goals(self) -> Floats:
        """The goals, with infinity for those that some search has reached."""
        goals = self.aims.goals()
        for runner in self.taylor.runners + self.lagrangian.runners:
            reached = np.maximum(runner.search.highest, runner.search.stuck)
            self.closed[runner.members] |= (reached <= goals[runner.members]) & (reached < np.inf)
        self.closed |= ~self.proved.is_short_of(goals)
        return np.where(self.closed, np.inf, goals)

    def _active(self, team: _Team, goals: Floats) -> list[_Runner]:
        """The team's searches that have work to do, the most urgent only. It also notes the team's progress."""
        urgencies = {}
        slack = 1.0
        for runner in team.runners:
            search, members = runner.search, runner.members
            search.goals = np.maximum(goals[members], search.stuck)  # no tree gets below a box that is stuck
            if not runner.is_replaced and not self.closed[members].all() and search.urgency > 0:
                # A bound falls as a power of the work, so the next step gains in proportion to excess / work.
                urgencies[runner] = search.urgency / (search.rule.work + 0.01 if self.aims.evenly else 1)
                best = self.aims.record.best[members]
                margins = np.maximum(goals[members] - best, 1e-9 * search.units)
                slack = max(slack, np.nan_to_num((search.highest - best) / margins, posinf=np.inf).max())
        if team.work and (not team.history or team.history[-1][0] < team.work):
            team.history.append((team.work, slack))
        most = max(urgencies.values(), default=0.0)
        return [runner for runner, urgency in urgencies.items() if urgency >= 0.5 * most]

    def _next_team(self, wanted: Ints, busy: bool, most_work: float) -> tuple[_Team, Ints] | None:
        """The rule that should join now, if any, and the quantities for it."""
        prepared = self.prover.prepared
        unrelated = len(prepared.networks) > 1 and not prepared.choices["links"]
        taylor_first = self.aims.halving_first or prepared.dimension <= FEW_INPUTS * (2 if unrelated else 1)
        first, second = (self.taylor, self.lagrangian) if taylor_first else (self.lagrangian, self.taylor)
        if not first.started:
            return first, wanted
        head_start = min(_HEAD_START * max(1, len(wanted) / 2), most_work / 8)
        if self.aims.halving_first:
            head_start = most_work / 3
        if second.started or (busy and (first.work < head_start or first.forecast() < _HEAD_START)):
            return None
        if second is self.taylor and prepared.dimension > _TAYLOR_AT_ALL:
            served = [int(runner.members[0]) for runner in first.runners]
            return second, np.setdiff1d(wanted, served)
        return (second, wanted) if second is self.taylor or most_work > _HEAD_START else None

    def _schedule(self, limits: Limits, most_work: float) -> list[Search]:
        """The searches of the next round, mostly of the rule with the better forecast. None ends the race."""
        goals = self._open_goals()
        wanted = self.group[~self.closed[self.group]]
        if not len(wanted) or any(search.singular is not None for search in self.searches):
            return []
        taylor, lagrangian = self._active(self.taylor, goals), self._active(self.lagrangian, goals)
        finite = np.isfinite(self.proved.uppers[wanted]).all()
        if finite and limits.deadline.passed and not any(runner.search.open is None for runner in lagrangian):
            self.proved.timed_out = True
            return []
        if (joining := self._next_team(wanted, bool(taylor or lagrangian), most_work)) is not None:
            if joining[0] is self.taylor:
                self._start_taylor(joining[1])
            else:
                self._start_lagrangian(joining[1], limits)
            return self._schedule(limits, most_work)
        if sum(map(self._refine, lagrangian)):
            return self._schedule(limits, most_work)

        teams = [pair for pair in ((self.taylor, taylor), (self.lagrangian, lagrangian)) if pair[1]]
        teams.sort(key=lambda pair: pair[0].forecast())
        if not teams:
            return []
        (leader, leading), (other, trailing) = teams[0], teams[-1]
        spent = self.taylor.work + self.lagrangian.work
        looks_hopeless = 6 * spent > most_work and leader.forecast() > 3 * (most_work - spent)
        if limits.impatient and finite and looks_hopeless:
            return []
        catching_up = other.work < max((1 - _LEADERS_SHARE) * spent, min(_HEAD_START, most_work / 8))
        return [runner.search for runner in (trailing if catching_up else leading)]

    def _collect(self) -> None:
        """Keep the tree with the best bound for each quantity."""
        proved, names = self.proved, np.array(list(self.aims.quantities))
        for runner in self.lagrangian.runners + self.taylor.runners:
            search, members = runner.search, runner.members
            if search.open is None:
                continue
            goals = self.aims.goals()[members]
            search.goals = np.where(proved.uppers[members] <= goals, np.inf, goals)
            outcome = search.outcome()
            proved.branches += outcome.boxes
            proved.singular = proved.singular if outcome.singular is None else outcome.singular
            better = outcome.uppers < proved.uppers[members]
            if better.any():
                proves = names[members[better]].tolist()
                proved.uppers[members[better]] = outcome.uppers[better]
                proved.trees = proved.trees_for(np.setdiff1d(names, proves).tolist())
                proved.trees.append({"proves": proves, "tree": outcome.tree})
                if cells := runner.cells:
                    by_node = sorted(map(list, cells.own.items()))
                    proved.trees[-1]["cells"] = {"usual": cells.usual, "own": by_node}
                proved.check_seconds += outcome.check_seconds
