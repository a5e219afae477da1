"""Branch and bound: split the boxes whose upper bounds stand highest above their goals."""

import base64
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.proof.tree import FACE, LEAF, MAX_TREE_DEPTH, SPLIT, face, halves, joined
from polyverify.progress import NEVER, Deadline, Progress, silent
from polyverify.verification.preparation import Prepared

_MEMORY_VALUES = 60_000_000  # floats kept for the open boxes and the tree
_PROBED_SIDES = 12
_DECISIVE = 0.25  # tuned: a smaller gain says less about a side than its width does


@dataclass(frozen=True)
class Problem:
    """Bring the upper bounds of k quantities down to goals that may depend on the best values seen.

    `bound` maps boxes (inputs, n) to upper bounds (k, n) and, for a single quantity, perhaps its slopes.
    `explore` looks for witnesses in the most promising boxes, as `Record.explore` does.
    `goals` gives infinity for a quantity that needs no more work, and `units` makes the excesses comparable.
    `hopeless` ends the search, given the boxes bounded so far and the largest excess.
    """

    bound: Callable[[Interval], tuple[Floats, Interval | None]]
    explore: Callable[[Floats, Floats, bool], None]
    goals: Callable[[], Floats]
    units: Floats
    hopeless: Callable[[int, float], bool] = lambda boxes, excess: False


@dataclass(frozen=True)
class Limits:
    """The deadline covers the checker's replay as well. An `impatient` search stops once it expects to fail."""

    boxes: int = 1 << 24
    deadline: Deadline = NEVER
    impatient: bool = False

    def sooner(self, seconds: float) -> "Limits":
        return replace(self, deadline=Deadline(self.deadline.end - seconds))

    def share(self, fraction: float) -> "Limits":
        return replace(self, deadline=self.deadline.share(fraction))


@dataclass(frozen=True)
class Outcome:
    """`uppers` hold on every leaf of `tree`. `singular` is a point at which no finite bound could be had."""

    uppers: Floats
    tree: Json
    timed_out: bool = False
    boxes: int = 1
    replay_seconds: float = 0.0
    singular: Floats | None = None

    def at_most(self, layered: Floats) -> "Outcome":
        """Never worse than the layer-by-layer bound, which the checker tries first."""
        return replace(self, uppers=np.minimum(self.uppers, layered))


def level_order(codes: Ints, children: Ints) -> Ints:
    """The nodes under node 0, as a certificate lists them. A leaf has no child, a face one, and a split two."""
    levels = [np.zeros(1, dtype=np.int64)]
    while len(level := levels[-1]):
        levels.append(children[level][codes[level, None] > np.arange(2)])
    return np.concatenate(levels)


def pack(codes: Ints, faces: Ints) -> Json:
    arrays = {"codes": codes.astype("<u2"), "faces": faces.astype("i1")}
    return {key: base64.b64encode(zlib.compress(array.tobytes())).decode() for key, array in arrays.items()}


SINGLE_LEAF = pack(np.array([LEAF]), np.zeros(0, dtype=int))


@dataclass
class _Boxes:
    """Open boxes, one to a column. `gains` is the share of the excess that halving each side last removed."""

    node: Ints
    lo: Floats
    hi: Floats
    uppers: Floats
    gains: Floats
    directions: Ints

    def take(self, index: Ints) -> "_Boxes":
        return _Boxes(**{key: array.take(index, axis=-1) for key, array in vars(self).items()})

    @staticmethod
    def join(parts: list["_Boxes"]) -> "_Boxes":
        return _Boxes(
            **{key: np.concatenate([vars(part)[key] for part in parts], -1) for key in vars(parts[0])}
        )


class _Search:
    def __init__(self, prepared: Prepared, problem: Problem) -> None:
        self.prepared, self.problem, self.box = prepared, problem, prepared.program.box
        self.evaluated, self.seconds, self.nodes = 0, 0.0, 0
        self.uppers: list[Floats] = []  # of every node, in order of creation
        self.steps: list[tuple[Ints, Ints, Ints, Ints]] = []  # parents, codes, first and last children
        self.faces: dict[int, Ints] = {}
        self.open = self._add(self.box[:, None], np.zeros((len(self.box.lo), 1)))
        self._rng = np.random.default_rng(0)
        self.goals = problem.goals()

    def _bound(self, boxes: Interval) -> tuple[Floats, Ints]:
        start, uppers, directions = time.perf_counter(), [], []
        for i in range(0, boxes.lo.shape[1], self.prepared.batch):
            batch = boxes[:, i : i + self.prepared.batch]
            upper, slopes = self.problem.bound(batch)
            uppers.append(np.where(np.isnan(upper), np.inf, upper))
            monotone = 0 if slopes is None else np.where(slopes.lo >= 0, 1, -1 * (slopes.hi <= 0))
            directions.append((monotone * (batch.lo < batch.hi)).astype(np.int8))
        self.evaluated += boxes.lo.shape[1]
        self.seconds += time.perf_counter() - start
        return np.hstack(uppers), np.hstack(directions)

    def _add(self, boxes: Interval, gains: Floats) -> _Boxes:
        uppers, directions = self._bound(boxes)
        self.uppers.append(uppers)
        self.nodes += uppers.shape[1]
        return _Boxes(
            np.arange(self.nodes - uppers.shape[1], self.nodes), boxes.lo, boxes.hi, uppers, gains, directions
        )

    def excess(self, uppers: Floats) -> Floats:
        """Positive for a box that needs work. One without a finite bound always does."""
        scaled = (uppers - self.goals[:, None]) / self.problem.units[:, None]
        return np.asarray(np.where(uppers == np.inf, np.inf, scaled).max(axis=0))

    def _gain(self, parent: Floats, left: Floats, right: Floats) -> Floats:
        before, shares = self.excess(parent), []
        for after in (self.excess(left), self.excess(right)):
            shares.append(np.where(after == np.inf, 1.0, np.sqrt(np.clip(after / before, 0, 1))))
        return np.asarray(1 - 0.5 * (shares[0] + shares[1]))

    def _weights(self, boxes: _Boxes) -> Floats:
        """Each side's width times its input's importance, as a share of the box's largest; 0 if it cannot be cut."""
        sides = self.box.hi - self.box.lo
        effects = self.prepared.importance * sides
        scale = np.minimum(3 * effects / (effects.max() or 1.0) + 0.02, 1) / np.where(sides > 0, sides, 1)
        middle = 0.5 * boxes.lo + 0.5 * boxes.hi
        weights = (boxes.hi - boxes.lo) * scale[:, None] * ((boxes.lo < middle) & (middle < boxes.hi))
        weights[0x10000 - SPLIT :] = 0  # the tree's codes have 16 bits
        return np.asarray(np.nan_to_num(weights / weights.max(axis=0)))

    def _probe(self, boxes: _Boxes, weights: Floats) -> None:
        """Try the sides of some boxes. The others go by what their ancestors learnt, which costs nothing."""
        sides, count = min(_PROBED_SIDES, int((weights > 0).sum(axis=0).max())), len(boxes.node)
        if sides < 2:
            return
        chosen = self._rng.permutation(count)[
            : max(self.prepared.batch // (8 * sides), count // (12 * sides), 1)
        ]
        side, column = np.argsort(-weights[:, chosen], axis=0)[:sides].ravel(), np.tile(chosen, sides)
        uppers, _ = self._bound(joined(list(halves(Interval(boxes.lo, boxes.hi)[:, column], side))))
        boxes.gains[side, column] = self._gain(boxes.uppers[:, column], *np.hsplit(uppers, 2))

    def expand(self, boxes: _Boxes) -> list[_Boxes]:
        shrinks = boxes.directions.any(axis=0)
        children = [self._shrink(boxes.take(np.flatnonzero(shrinks)))] if shrinks.any() else []
        weights = self._weights(boxes)
        if len(splits := np.flatnonzero(~shrinks & weights.any(axis=0))):
            children.append(self._split(boxes.take(splits), weights[:, splits]))
        return children

    def _shrink(self, boxes: _Boxes) -> _Boxes:
        children = self._add(face(Interval(boxes.lo, boxes.hi), boxes.directions), boxes.gains)
        self.steps.append((boxes.node, np.full(len(boxes.node), FACE), children.node, children.node))
        self.faces.update(zip(boxes.node.tolist(), boxes.directions.T, strict=True))
        return children

    def _split(self, boxes: _Boxes, weights: Floats) -> _Boxes:
        self._probe(boxes, weights)
        side = np.where(
            weights > 0,
            np.where(boxes.gains >= 0.5, np.maximum(weights, 0.3), weights)
            * (1 + (boxes.gains / _DECISIVE) ** 2),
            -1,
        ).argmax(axis=0)
        children = self._add(
            joined(list(halves(Interval(boxes.lo, boxes.hi), side))), np.tile(boxes.gains, 2)
        )
        gain = self._gain(boxes.uppers, *np.hsplit(children.uppers, 2))
        # If one half closed and the other gained nothing, this side is narrowing in on a spike, at no cost.
        gain = np.where(np.abs(gain - 0.5) < 0.002, 0.5, 0.5 * gain)
        children.gains[np.tile(side, 2), np.arange(len(children.node))] = np.tile(gain, 2)
        self.steps.append((boxes.node, SPLIT + side, *np.split(children.node, 2)))  # type: ignore[arg-type]
        return children

    def singular_point(self, boxes: _Boxes) -> Floats | None:
        """A point whose own bound is infinite: no splitting can help there."""
        if len(stuck := np.flatnonzero((boxes.uppers == np.inf).any(axis=0))[:256]):
            centres = (0.5 * boxes.lo + 0.5 * boxes.hi)[:, stuck]
            if (bad := (self._bound(Interval(centres))[0] == np.inf).any(axis=0)).any():
                return np.asarray(centres[:, bad.argmax()])
        return None

    def tree(self) -> tuple[Floats, Json, int]:
        """The smallest subtree with the best bound: its uppers, its JSON, and the boxes to replay."""
        uppers = np.hstack(self.uppers)
        own = self.excess(uppers)
        reached, codes, children = own.copy(), np.full(self.nodes, LEAF), np.zeros((self.nodes, 2), dtype=int)
        for parents, code, first, last in reversed(self.steps):
            reached[parents] = np.minimum(own[parents], np.maximum(reached[first], reached[last]))
            codes[parents], children[parents] = code, np.column_stack([first, last])
        codes[own <= reached[0]] = LEAF
        order = level_order(codes, children)
        faces = np.array([self.faces[node] for node in order[codes[order] == FACE].tolist()])
        checked = int((codes[order] < SPLIT).sum())
        return uppers[:, order[codes[order] == LEAF]].max(axis=1), pack(codes[order], faces), checked


def branch_and_bound(
    prepared: Prepared, problem: Problem, limits: Limits, progress: Progress = silent
) -> Outcome:
    with np.errstate(all="ignore"):
        search, timed_out, singular, lap = _Search(prepared, problem), False, None, 0.0
        most_nodes = _MEMORY_VALUES // (2 * len(prepared.importance) + 2 * len(problem.units) + 4)
        for round_number in range(MAX_TREE_DEPTH):
            search.goals = problem.goals()
            excess = search.excess(search.open.uppers)
            pace, start = search.seconds / search.evaluated, time.perf_counter()
            if (
                not len(live := np.flatnonzero(excess > 0))
                or search.evaluated >= limits.boxes
                or search.nodes > most_nodes
            ):
                break
            if problem.hopeless(search.evaluated, float(excess.max())):
                break
            # The replay visits the leaves, which are half of the nodes. The rest is margin.
            if timed_out := limits.deadline.left <= 2 * lap + 0.7 * pace * search.nodes:
                break
            count = max(prepared.batch // 8, len(live) // 6, 1)
            count = int(min(count, 16 * prepared.batch, max(16, (limits.boxes - search.evaluated) // 2)))
            order = live[np.argpartition(-excess[live], min(count, len(live) - 1))]
            chosen = search.open.take(order[:count][np.argsort(-excess[order[:count]])])
            if (singular := search.singular_point(chosen)) is not None:
                break
            top = slice(max(8, prepared.batch // 16))
            problem.explore(chosen.lo[:, top].T, chosen.hi[:, top].T, round_number % 8 == 7)
            search.open = _Boxes.join([search.open.take(order[count:]), *search.expand(chosen)])
            lap = time.perf_counter() - start
            progress(f"{search.evaluated:,} boxes, {len(live):,} open", 1 - len(live) / search.nodes)
        search.goals = problem.goals()
        uppers, tree, checked = search.tree()
    replay = checked * search.seconds / search.evaluated
    return Outcome(uppers, tree, timed_out, search.evaluated, replay, singular)


def claimable(uppers: Floats) -> Floats:
    """Upper bounds with room for a checker whose last bits differ."""
    return uppers + 1e-9 * np.abs(uppers)
