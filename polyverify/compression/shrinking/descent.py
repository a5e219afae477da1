"""Searching for the smallest structure that a joint refit can hold within an error."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from polyverify.compression.shrinking.draft import Draft, Key
from polyverify.compression.shrinking.folding import read_by_value
from polyverify.compression.shrinking.moves import Linearisation, Move
from polyverify.compression.shrinking.refit import Refit
from polyverify.compression.shrinking.shapes import NOTHING, Curve, Shape

_RICH_DEGREE = 6  # tuned: what every edge may use while the others take over from a removed node
_PATIENCE = 10  # tuned: steps without a better draft, beside one for each number
_MOST_STEPS = 400
_POLISH_GAIN = 1.15  # tuned: an error this far past the aim can still be polished away


@dataclass(frozen=True, eq=False)
class Stop:
    """A draft on the way, with its largest error over the refit's points."""

    draft: Draft
    error: float


@dataclass(frozen=True)
class Aim:
    """The least cost within `error` or, given a `cost`, the least error within that; `error` is then a guess."""

    error: float
    cost: float | None = None

    def met_by(self, stop: Stop) -> bool:
        return stop.error <= _POLISH_GAIN * self.error if self.cost is None else stop.draft.cost <= self.cost

    def rank(self, stop: Stop) -> float:
        return stop.draft.cost if self.cost is None else stop.error

    def grows(self, stop: Stop, growing: bool) -> bool:
        if self.cost is None:
            return stop.error > self.error * (0.9 if growing else 1.6)
        return stop.draft.cost < self.cost + (2 if growing else -1)


def hidden_nodes(draft: Draft) -> list[int]:
    """Those that only edges read, and that have company in their layer."""
    nodes = sorted(
        (draft.live & draft.sum_nodes.keys() & draft.spans.keys()) - set(read_by_value(draft.skeleton))
    )
    layers = [draft.sum_nodes[node] for node in draft.live & draft.sum_nodes.keys()]
    return [node for node in nodes if layers.count(draft.sum_nodes[node]) > 1]


def _enriched(draft: Draft, refit: Refit) -> Draft:
    shapes, usable = {}, draft.live | set(range(draft.skeleton.inputs))
    for layer, nodes in draft.skeleton.sums():
        for key in ((source, nodes[row]) for source, row in layer.pairs()):
            part = draft.edges.get(key)
            if usable.issuperset(key) and (
                part is None or (isinstance(part, Curve) and part.cost < _RICH_DEGREE)
            ):
                shapes[key] = Shape(_RICH_DEGREE)
    return draft.reshaped(shapes, draft.values(refit.x))


def narrowings(draft: Draft, refit: Refit, goal: float, work: float) -> Iterator[Draft]:
    """Drafts with one hidden node fewer each time, for as long as the others make up for it."""
    if not hidden_nodes(draft):
        return
    draft, _ = refit.fit(_enriched(draft, refit), 5)
    while (nodes := hidden_nodes(draft)) and refit.work < work and not refit.deadline.passed:
        linear, trials = Linearisation(refit, draft), []
        fans = [[key for key in draft.edges if key[0] == node] for node in nodes]
        for keys in sorted(fans, key=linear.removal)[:3]:
            trials.append(refit.fit(draft.reshaped(dict.fromkeys(keys, NOTHING), linear.values).pruned(), 8))
            if trials[-1][1] < (0.1 * goal) ** 2:
                break
        draft, squared = min(trials, key=lambda trial: trial[1])
        for _ in range(5):
            before = squared
            if squared > (0.1 * goal) ** 2 and refit.work < work:
                draft, squared = refit.fit(draft, 20)
            if squared > 0.8 * before:
                break
        if squared > (0.3 * goal) ** 2:  # the largest error is several times the mean
            return
        yield draft


def _distinct(moves: list[Move]) -> list[Move]:
    """The first move for each edge."""
    first: dict[Key, Move] = {}
    for move in moves:
        first.setdefault(move.key, move)
    return list(first.values())


def _cuts(moves: list[Move], squared: float, goal: float) -> list[Move]:
    """The cheapest savings, as many as raise the error a little, after the swaps that cost nothing."""
    swaps = sorted(
        (m for m in moves if m.numbers == 0 and m.change < -0.03 * squared), key=lambda m: m.change
    )
    cuts = _distinct(sorted((m for m in moves if m.numbers < 0), key=lambda m: -m.change / m.numbers))
    allowed = 0.25 * squared + 0.002 * goal**2
    count = np.searchsorted(np.cumsum([max(move.change, 0) for move in cuts]), allowed)
    return _distinct(cuts[: max(1, int(count))] + swaps[:2]) if cuts else []


def _gains(moves: list[Move], squared: float, most: int) -> list[Move]:
    useful = (m for m in moves if m.numbers >= 0 and m.change < -0.01 * squared)
    return _distinct(sorted(useful, key=lambda m: m.change / (m.numbers + 0.3)))[:most]


def _applied(linear: Linearisation, moves: list[Move], squared: float, goal: float) -> tuple[Draft, float]:
    """Moves that lean on each other turn out worse together than predicted; then half of them are tried."""
    while True:
        draft = linear.draft.reshaped({move.key: move.shape for move in moves}, linear.values).pruned()
        draft, reached = linear.refit.fit(draft, 4)
        expected = 1.3 * (squared + sum(max(move.change, 0) for move in moves)) + 0.004 * goal**2
        if reached > expected:
            draft, reached = linear.refit.fit(draft, 6)
        if reached <= expected or len(moves) == 1:
            return draft, reached
        moves = moves[: len(moves) // 2]


def _structure(draft: Draft) -> Hashable:
    return frozenset(
        (key, part.cost, isinstance(part, Curve) and part.shape.degree) for key, part in draft.edges.items()
    )


def descend(draft: Draft, refit: Refit, aim: Aim, work: float) -> Iterator[Stop]:
    """Cut until the aim is overshot, then grow back, in turns. No move is made twice from one structure."""
    draft, growing, best, stale = refit.fit(draft, 8)[0], False, None, 0
    tried: set[Hashable] = set()
    for step in itertools.count():
        if step % 2 == 0:
            refit.add(refit.worst_of_pool(draft, 24)[0])
        yield (stop := Stop(draft, refit.reweight(draft)))
        stale += best is not None or growing
        if aim.met_by(stop) and (best is None or aim.rank(stop) < aim.rank(best)):
            best, stale = stop, 0
        if stale > _PATIENCE + draft.cost or step > _MOST_STEPS or refit.work > work or refit.deadline.passed:
            return
        growing = aim.grows(stop, growing)
        if growing and best is not None and draft.cost > 1.1 * best.draft.cost + 2:
            draft, growing = best.draft, False  # growing has lost all that the cuts won
        draft, squared = refit.fit(draft, 2)
        linear, here = Linearisation(refit, draft), _structure(draft)
        moves = [move for move in linear.all_moves() if _attempt(here, move) not in tried]
        chosen = (
            _gains(moves, squared, 1 + int(draft.cost) // 40) if growing else _cuts(moves, squared, aim.error)
        )
        if not chosen:
            return
        tried.add(_attempt(here, chosen[0]))
        trial, reached = _applied(linear, chosen, squared, aim.error)
        if reached <= (
            squared if growing else 3 * (squared + max(chosen[0].change, 0)) + 0.01 * aim.error**2
        ):
            draft = trial


def _attempt(structure: Hashable, move: Move) -> Hashable:
    return structure, move.key, move.shape.degree, move.shape.cost
