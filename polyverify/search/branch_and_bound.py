"""The one branch and bound: divide the boxes whose upper bounds stand highest above their goals.

A `Rule` knows how to bound a box and where to divide it. A `Search` keeps one tree and its open boxes. Each
round of `branch_and_bound` advances some searches together. What a round holds depends on counts of work and
never on the clock or the workers, so only a time-out can change a result.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.proof.tree import MAX_TREE_DEPTH, MAX_TREE_NODES, Kind, halves, joined
from polyverify.progress import NEVER, Deadline, Progress, silent
from polyverify.search.trees import TreeBuilder
from polyverify.workers import Workers

_MEMORY_VALUES = 60_000_000  # numbers kept for the open boxes and the tree
_ROUND_WORK = 2.0  # nominal seconds: a round is never longer, so that Ctrl-C and progress stay prompt
_CLUSTER_WORK = 0.5  # a shorter round is not worth sending to a cluster


@dataclass(frozen=True)
class Limits:
    """What a search may spend. The deadline covers the checker's time as well.

    `boxes` counts boxes of the Taylor rule, and other work by its cost in those. An `impatient` search stops
    once it expects to fail.
    """

    boxes: int = 1 << 40
    deadline: Deadline = NEVER
    impatient: bool = False
    workers: Workers = field(default_factory=lambda: Workers(-1))

    @staticmethod
    def of(timeout: float, jobs: int, scheduler: str | None = None) -> "Limits":
        """From an analysis's options. Its time runs from now."""
        return Limits(deadline=Deadline.after(timeout), workers=Workers(jobs, scheduler))

    def sooner(self, seconds: float) -> "Limits":
        """The same limits with some seconds set aside, such as for the checker."""
        return replace(self, deadline=Deadline(self.deadline.end - seconds))

    def share(self, fraction: float) -> "Limits":
        """The same limits with only a fraction of the time that is left."""
        return replace(self, deadline=self.deadline.share(fraction))


class Branches(dict[str, Any]):
    """Arrays with a row for each box: its `node` in the tree, `lo`, `hi`, `uppers`, and what its rule keeps."""

    @staticmethod
    def of(nodes: Ints, boxes: Interval, **arrays: Any) -> "Branches":
        """The branches at some nodes of the tree, from their boxes in the checker's shape (variables, n)."""
        return Branches(node=nodes, lo=boxes.lo.T, hi=boxes.hi.T, **arrays)

    @staticmethod
    def root(box: Interval, **arrays: Any) -> "Branches":
        """The one branch with which a search of this box starts."""
        lo, hi = box.lo.reshape(1, -1), box.hi.reshape(1, -1)
        return Branches(node=np.zeros(1, dtype=np.int64), lo=lo, hi=hi, **arrays)

    @staticmethod
    def join(parts: Sequence["Branches"]) -> "Branches":
        """The rows of all the parts, which have the same keys."""
        return Branches({key: np.concatenate([part[key] for part in parts]) for key in parts[0]})

    @property
    def count(self) -> int:
        """How many boxes there are."""
        return len(self["node"])

    @property
    def boxes(self) -> Interval:
        """The boxes in the checker's shape (variables, n)."""
        return Interval(np.ascontiguousarray(self["lo"].T), np.ascontiguousarray(self["hi"].T))

    def take(self, rows: Any) -> "Branches":
        """The branches that a NumPy index selects."""
        return Branches({key: array[rows] for key, array in self.items()})

    def halved(self, sides: Ints, tree: TreeBuilder, **arrays: Any) -> "Branches":
        """Halve each box across its entry of `sides`, and enter that in the tree. The lower halves come first."""
        nodes = tree.branch(self["node"], Kind.HALVE, variables=sides)
        return Branches.of(nodes, joined(list(halves(self.boxes, sides))), **arrays)

    def jobs(self, bound: Callable[["Branches"], "Branches"], size: int) -> list[Callable[[], "Branches"]]:
        """A call of `bound` for each batch of at most `size` boxes."""
        return [partial(bound, self.take(slice(i, i + size))) for i in range(0, self.count, size)]


class Rule(Protocol):
    """How boxes are bounded and divided. `work` is what it has spent, in *nominal seconds* counted from sizes."""

    work: float
    least_parents: int  # a smaller round would be mostly overhead
    check_share: float  # the checker's time for a tree, as a share of the time spent on bounding its boxes
    portable: bool  # whether its jobs are small enough to send to a cluster

    def root(self) -> Branches:
        """The whole box, not yet bounded."""

    def divide(self, parents: Branches, tree: TreeBuilder, search: "Search") -> Branches:
        """The children, not yet bounded. The search is told to give up a box that cannot be divided."""

    def jobs(self, boxes: Branches, goals: Floats) -> list[Callable[[], Branches]]:
        """Independent calls that together give the boxes with their `uppers`."""

    def record(self, boxes: Branches, tree: TreeBuilder) -> None:
        """Enter bounded boxes in the tree, count their work, and look for witnesses in them."""


@dataclass(frozen=True)
class Outcome:
    """`uppers` hold on every leaf of `tree`. `singular` is a point at or near which no finite bound was had."""

    uppers: Floats
    tree: Json
    timed_out: bool = False
    boxes: int = 1
    check_seconds: float = 0.0
    singular: Floats | None = None


def _timed(job: Callable[[], Branches]) -> tuple[Branches, float]:
    """Run a job, and give its seconds too."""
    start = time.perf_counter()
    with np.errstate(all="ignore"):
        return job(), time.perf_counter() - start


class Search:
    """One tree, which is to bring k upper bounds down to their `goals`. A goal of infinity needs no more work.

    `units` makes the quantities' excesses comparable.
    """

    def __init__(self, rule: Rule, units: Floats) -> None:
        self.rule, self.units = rule, units
        self.tree = TreeBuilder()
        self.goals = np.full(len(units), np.inf)
        self.open: Branches | None = None
        self.boxes = self.rounds = 0
        self.seconds = 0.0  # spent on bounding the boxes
        self.singular: Floats | None = None
        self.highest = np.full(len(units), np.inf)  # of the open boxes' bounds
        self.stuck = np.full(len(units), -np.inf)  # of the bounds of boxes that could not be divided

    def give_up(self, boxes: Branches) -> None:
        """These boxes stay leaves, whatever their bounds."""
        self.stuck = np.maximum(self.stuck, boxes["uppers"].max(axis=0, initial=-np.inf))

    def excess(self, uppers: Floats) -> Floats:
        """For bounds (n, k): positive for a box that needs work. One without a finite bound always does."""
        with np.errstate(invalid="ignore"):
            scaled = (uppers - self.goals) / self.units
        return np.asarray(np.where(uppers == np.inf, np.inf, scaled).max(axis=-1))

    @property
    def urgency(self) -> float:
        """The largest excess of an open box. It is not positive once the search can do no more."""
        if self.open is not None:
            width = sum(array[:1].size for array in self.open.values())
            full = self.tree.size > min(_MEMORY_VALUES // max(width, 1), 0.7 * MAX_TREE_NODES)
            if full or self.singular is not None or 2 * self.rounds + 2 >= MAX_TREE_DEPTH:
                return 0.0
        return float(self.excess(self.highest))

    @property
    def check_seconds(self) -> float:
        """An estimate of the checker's time for the whole tree so far."""
        return self.rule.check_share * self.seconds

    def plan(self, seconds: float, most_work: float) -> list[Callable[[], Branches]]:
        """The jobs of the next round, which should take at most these seconds and this much work."""
        if self.open is None:
            return self.rule.jobs(self.rule.root(), self.goals)
        excess = self.excess(self.open["uppers"])
        live = np.flatnonzero(excess > 0)
        growth = min(min(most_work, _ROUND_WORK) / self.rule.work, seconds / self.seconds)
        affordable = 0.5 * self.boxes * growth
        count = int(min(max(self.rule.least_parents, len(live) // 6), max(affordable, 2)))
        order = live[np.argsort(-excess[live], kind="stable")]
        parents, self.open = self.open.take(order[:count]), self.open.take(order[count:])
        children = self.rule.divide(parents, self.tree, self)
        return self.rule.jobs(children, self.goals) if children.count else []

    def absorb(self, results: Sequence[tuple[Branches, float]]) -> None:
        """Take in what the round's jobs gave."""
        self.rounds += 1
        if results:
            bounded = Branches.join([boxes for boxes, _ in results])
            self.boxes += bounded.count
            self.seconds += sum(seconds for _, seconds in results)
            self.rule.record(bounded, self.tree)
            self.open = bounded if self.open is None else Branches.join([self.open, bounded])
        assert self.open is not None
        self.highest = self.open["uppers"].max(axis=0, initial=-np.inf)

    def outcome(self, timed_out: bool = False) -> Outcome:
        """The bounds that were reached, with the smallest part of the tree that proves them."""
        if len(self.goals) == 1:  # the least bound is wanted, whatever the goal was
            tree, uppers, checked = self.tree.pruned(lambda bounds: bounds[:, 0])
        else:
            tree, uppers, checked = self.tree.pruned(self.excess)
        check_seconds = self.check_seconds * min(1.0, 2 * checked / self.boxes)
        singular = self.singular
        if singular is None and self.open is not None and (self.highest == np.inf).any():
            singular = self.open["lo"][self.open["uppers"].max(axis=1).argmax()]
        return Outcome(uppers, tree, timed_out, self.boxes, check_seconds, singular)


def branch_and_bound(
    searches: Sequence[Search],
    schedule: Callable[[], Sequence[Search]],
    limits: Limits,
    most_work: float,
    progress: Progress = silent,
) -> bool:
    """Advance the searches that `schedule` picks, until it picks none. Gives whether the time ran out first.

    `schedule` sets their goals, and may add to `searches`. A search that is picked gets at least its root.
    """
    with np.errstate(all="ignore"):
        while chosen := schedule():
            work_left = most_work - sum(search.rule.work for search in searches)
            seconds_left = limits.deadline.left - sum(search.check_seconds for search in searches)
            if work_left <= 0 or seconds_left <= 0.01:
                chosen = [search for search in chosen if search.open is None]
                if not chosen:
                    return work_left > 0
            seconds, work = 0.3 * seconds_left / len(chosen), work_left / len(chosen)
            plans = [search.plan(seconds, work) for search in chosen]
            jobs = [partial(_timed, job) for plan in plans for job in plan]
            # A round is about a sixth of the work so far.
            heavy = sum(search.rule.work for search in chosen) > 6 * _CLUSTER_WORK
            portable = all(search.rule.portable for search in chosen)
            results = iter(limits.workers.call_all(jobs, heavy and portable))
            for search, plan in zip(chosen, plans, strict=True):
                search.absorb([next(results) for _ in plan])
            boxes = sum(search.boxes for search in searches)
            waiting = sum(search.open.count for search in chosen if search.open is not None)
            progress(f"{boxes:,} boxes", 1 - waiting / (boxes + 1))
    return False


def claimable(uppers: Floats) -> Floats:
    """Upper bounds with room for a checker on another machine, whose last bits may differ."""
    return uppers + 1e-9 * np.abs(uppers)
