"""A short explicit region inside the design space: a union of pieces, each a box with polynomial constraints.

1. For each way of meeting the specification's `or`s, every connected part gets a piece, with one constraint for
   each comparison.
2. A piece that covers too little is cut in two, while the region stays short.
3. A search for points of a piece that fail corrects its constraints, and the prover has the last word.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.network.conditions import ConditionNode
from polyverify.claim_shapes import ConditionPart, Conditions, PieceEntry
from polyverify.model.boxes import in_box, rows_inside
from polyverify.model.conditions import parse_condition
from polyverify.model.decimals import short_decimals
from polyverify.model.stored_conditions import stored_conditions
from polyverify.search.branch_and_bound import Limits
from polyverify.spaces.inclusion import InclusionProver
from polyverify.spaces.largest_box import SafeBox
from polyverify.spaces.quadrics import Constraint, Frame, separate
from polyverify.spaces.specification import MOST_PAVED_INPUTS, ScaledSpecification, comparisons

_MOST_TERMS = 36  # in the constraints of all pieces, with one more for each side of a further piece's box
_MOST_PIECES = 6
_WORTHWHILE = 0.025  # of the design space: what a further piece must add
_POOR = 0.5  # of the design space: a region that covers less gets a piece about the safe box
_OVERLAP = 0.04  # of a side: pieces that only touched would leave R = 0 on their seam
_FITTED_POINTS = 6000
_FAILURE_COST = 4.0  # tuned: of a failing point in the fit, against one that is lost
_ATTEMPTS = 8


@dataclass(frozen=True)
class _Piece:
    """The points of `box` that meet the `constraints`, each of which stands in for the comparison at its node.

    `points` is a uniform sample of the box. Of the design space, the piece is to cover the part in its box at
    which all the comparisons `nodes` hold.
    """

    nodes: tuple[int, ...]
    box: Floats
    points: Floats
    constraints: dict[int, Constraint]
    copied: Conditions
    proof: Json = field(default_factory=dict)  # that it lies inside, once there is one

    @property
    def conditions(self) -> Conditions:
        """The piece's conditions as a claim holds them: first those that are `copied`, then its constraints."""
        names = [f"x{side}" for side in range(len(self.box))]
        parsed = (parse_condition(constraint.text(), names, ()) for constraint in self.constraints.values())
        return [*self.copied, *(part for condition in parsed for part in stored_conditions(condition))]

    @property
    def terms(self) -> int:
        """How long the piece's text is: a term for each side of its box, and for each monomial."""
        return len(self.box) + sum(len(constraint.monomials) for constraint in self.constraints.values())

    def covers(self, points: Floats) -> Bools:
        """Which points lie in the piece, as far as its box and its constraints go."""
        return in_box(points, self.box) & (self.values(points) <= 0)

    def values(self, points: Floats) -> Floats:
        """The greatest of the constraints' values at each point, which is at most 0 where they all hold."""
        rows = [constraint.values(points) for constraint in self.constraints.values()]
        return np.asarray(np.max([np.full(len(points), -1.0), *rows], axis=0))


def _spared_hull(points: Floats, outer: Floats) -> Floats:
    """A box within an outer one about a sample of a set, with room for what the sample has missed."""
    spare = np.ptp(points, axis=0) * (0.02 + 2 / len(points) ** 0.5)
    return np.asarray(np.clip([points.min(axis=0) - spare, points.max(axis=0) + spare], *outer.T).T)


class _RegionFitter:
    """Fits pieces to the `targets`, a sample of the design space, and has them proved.

    Parts that read only inputs are `copied` into every piece as they stand. The others are `fitted` by
    constraints.
    """

    def __init__(self, specification: ScaledSpecification) -> None:
        self.specification = specification
        self.copied: list[tuple[ConditionPart, ConditionNode]] = []
        self.fitted: list[ConditionNode] = []
        for part, condition in zip(specification.parts, specification.conditions, strict=True):
            if not condition.strict and max(condition.sources, default=0) < len(specification.box):
                self.copied.append((part, condition))
            else:
                self.fitted.append(condition)
        self.margin = {1: 3e-3, 2: 3e-3, 5: 4e-2, 6: 4e-2}.get(specification.dimension, 1.5e-2)
        self.targets = specification.inside[:4000]

    def excesses(self, nodes: tuple[int, ...], points: Floats) -> tuple[Floats, Floats]:
        """Some comparisons' excesses with the margin added, in shape (nodes, n); and the worst copied part's."""
        all_nodes = [*nodes, *(condition.node for _, condition in self.copied)]
        values = np.nan_to_num(self.specification.model.evaluate(points, all_nodes).T, nan=np.inf)
        units = np.array([self.specification.units[node] for node in nodes])[:, None]
        return values[: len(nodes)] / units + self.margin, values[len(nodes) :].max(axis=0, initial=-np.inf)

    def ways(self) -> list[tuple[int, ...]]:
        """Sets of comparisons that each imply the fitted parts, those that are met most often first."""
        points, nodes = self.targets[:500], tuple(comparisons(self.fitted))
        excesses = dict(zip(nodes, self.excesses(nodes, points)[0], strict=True))

        def way(condition: ConditionNode, point: int) -> list[int]:
            if not condition.parts:
                return [condition.node]
            ways = [way(part, point) for part in condition.parts]
            if condition.needs_all:
                return [node for nodes in ways for node in nodes]
            return min(ways, key=lambda nodes: max(excesses[node][point] for node in nodes))

        counts = Counter(tuple(n for part in self.fitted for n in way(part, k)) for k in range(len(points)))
        return [nodes for nodes, _ in counts.most_common(_MOST_PIECES)]

    def _wanted(self, nodes: tuple[int, ...], points: Floats) -> Bools:
        """At which points the copied parts hold, and some comparisons do with their margin."""
        excesses, copied = self.excesses(nodes, points)
        return np.asarray((excesses <= 0).all(axis=0) & (copied <= 0))

    def islands(self, nodes: tuple[int, ...]) -> list[Floats]:
        """A box about each connected part of where some comparisons hold, the largest parts first."""
        from scipy.sparse import coo_array, csgraph
        from scipy.spatial import KDTree

        whole, free = self.specification.box, self.specification.free
        points = self.targets[self._wanted(nodes, self.targets)][:2000]
        if len(points) < 100 or self.specification.dimension > MOST_PAVED_INPUTS:
            return [whole]
        scaled = points[:, free] / self.specification.widths[free]
        starts, ends = np.arange(len(points)).repeat(16), KDTree(scaled).query(scaled, 16)[1].ravel()
        linked = self._wanted(nodes, 0.5 * points[starts] + 0.5 * points[ends])
        graph = coo_array((np.ones(linked.sum()), (starts[linked], ends[linked])), shape=(len(points),) * 2)
        labels = csgraph.connected_components(graph, directed=False)[1]
        islands = [points[labels == label] for label, _ in Counter(labels).most_common(_MOST_PIECES)]
        return [_spared_hull(island, whole) for island in islands if len(island) >= 8]

    def _hull(self, nodes: tuple[int, ...], outer: Floats) -> Floats | None:
        """A box with short ends about the points of an outer one at which the comparisons hold."""
        known, box = rows_inside(self.specification.inside, outer), outer
        for _ in range(2):
            points = np.vstack([known, self.specification.uniform(box, _FITTED_POINTS // 2)])
            known = points[self._wanted(nodes, points)]
            if len(known) < 8:
                return None
            box = _spared_hull(known, outer)
        short = short_decimals(box, 0.02 * np.ptp(box, axis=1, keepdims=True), [ROUND_FLOOR, ROUND_CEILING])
        return np.asarray(np.clip(short.T, *self.specification.box.T).T)

    def piece(self, nodes: tuple[int, ...], outer: Floats) -> _Piece | None:
        """A piece within an outer box, fitted to a sample. None if next to nothing there is to be covered."""
        if (box := self._hull(nodes, outer)) is None:
            return None
        known = rows_inside(self.targets, box)[:500]
        points = np.vstack([known, self.specification.uniform(box, _FITTED_POINTS)])
        return self.refitted(_Piece(nodes, box, points, {}, [part for part, _ in self.copied]), points[:0])

    def refitted(self, piece: _Piece, failures: Floats) -> _Piece:
        """The piece with new constraints that leave out its sample's failures, and these others, which weigh more."""
        points = np.vstack([piece.points, failures])
        excesses, copied = self.excesses(piece.nodes, points)
        wanted, frame = (excesses <= 0).all(axis=0) & (copied <= 0), Frame.of(piece.box)
        costs = np.where(wanted, 1.0, _FAILURE_COST)
        costs[len(piece.points) :] *= 4
        remaining = ~wanted & (copied <= 0)  # the failures that no constraint leaves out yet
        most_terms = max(4, (_MOST_TERMS - 6) // max(1, int((excesses[:, remaining] > 0).any(axis=1).sum())))
        constraints: dict[int, Constraint] = {}
        for row in np.argsort(-(excesses > 0).sum(axis=1), kind="stable").tolist():
            node, failing = piece.nodes[row], remaining & (excesses[row] > 0)
            if not failing.any():
                continue
            # A failure that a later constraint is sure to leave out need not bend this one.
            later = [k for k, other in enumerate(piece.nodes) if other != node and other not in constraints]
            alone = failing & (excesses[later] <= 0.1).all(axis=0)
            used = wanted | (alone if alone.any() else failing)
            monomials = frame.monomials()
            if node in piece.constraints and self.specification.dimension > MOST_PAVED_INPUTS:
                monomials = monomials if len(monomials) <= 32 else piece.constraints[node].monomials
            constraints[node] = separate(
                frame, points[used], wanted[used], costs[used], monomials, most_terms
            )
            remaining &= constraints[node].values(points) <= 0
        return self.excluding(replace(piece, constraints=constraints), points[remaining], 1e-4)

    def excluding(self, piece: _Piece, failures: Floats, room: float) -> _Piece:
        """Tighten, for each failure in the piece, the constraint that comes nearest to leaving it out."""
        failures = failures[piece.values(failures) < room]
        if not (len(failures) and piece.constraints):
            return piece
        nearest = np.argmax(
            [constraint.values(failures) for constraint in piece.constraints.values()], axis=0
        )
        constraints = {
            node: constraint.excluding(failures[nearest == row], room)
            for row, (node, constraint) in enumerate(piece.constraints.items())
        }
        return replace(piece, constraints=constraints)

    def failures(self, piece: _Piece, known: Floats) -> Floats:
        """Failing points as deep in the piece as a local search finds them."""

        def depth(points: Floats) -> Floats:
            excesses, copied = self.excesses(piece.nodes, points)
            worst = excesses.max(axis=0, initial=-np.inf)
            return np.where(copied <= 0, np.minimum(worst, -3 * piece.values(points)), -np.inf)

        lo, hi = piece.box.T
        stretched = np.clip(lo + 1.3 * (piece.points - lo) - 0.15 * (hi - lo), lo, hi)  # many lie on faces
        starts = np.vstack([known, stretched])
        starts = starts[np.argsort(-depth(starts))[:96]]
        rounds = 8 + 2 * min(self.specification.dimension, 16)
        found = self.specification.ascend(depth, starts, piece.box, rounds)
        return found[(self.excesses(piece.nodes, found)[0] > 0).any(axis=0) & (depth(found) > -0.02)]

    def halves(self, piece: _Piece, side: int) -> list[_Piece]:
        """Two overlapping pieces, cut at the widest gap between the points to cover, or else at their median."""
        places = np.sort(rows_inside(self.targets, piece.box)[:, side])
        gaps, width = np.diff(places), np.ptp(piece.box[side])
        apart = gaps.max() > 2 * _OVERLAP * width
        cut = places[gaps.argmax()] + 0.5 * gaps.max() if apart else np.median(places)
        lower, upper = piece.box.copy(), piece.box.copy()
        lower[side, 1] = min(cut + _OVERLAP * width, piece.box[side, 1])
        upper[side, 0] = max(cut - _OVERLAP * width, piece.box[side, 0])
        return [half for box in (lower, upper) if (half := self.piece(piece.nodes, box)) is not None]

    def _covered(self, pieces: list[_Piece]) -> Bools:
        """Which of the `targets` lie in one of the pieces."""
        none = np.zeros(len(self.targets), dtype=bool)
        return np.asarray(np.any([none, *(piece.covers(self.targets) for piece in pieces)], axis=0))

    def coverage(self, pieces: list[_Piece]) -> float:
        """An estimate of the share of the design space that the pieces cover."""
        return int(self._covered(pieces).sum()) / max(len(self.targets), 1)

    def sketch(self, limits: Limits) -> list[_Piece]:
        """Pieces that fit the samples, the largest first: steps 1 and 2."""
        pieces: list[_Piece] = []

        def is_better(others: list[_Piece]) -> bool:
            terms = sum(other.terms for other in others) - len(self.specification.box)
            covered = self.coverage(pieces)
            short = terms <= _MOST_TERMS * (1 if covered > 0.85 else 2) and len(others) <= _MOST_PIECES
            return not pieces or (short and self.coverage(others) >= covered + _WORTHWHILE)

        for nodes in self.ways():
            for island in self.islands(nodes):
                piece = self.piece(nodes, island)
                if piece is not None and is_better([*pieces, piece]):
                    pieces.append(piece)
        waiting = list(pieces) if self.specification.dimension <= MOST_PAVED_INPUTS else []
        while waiting and not limits.deadline.passed:
            piece = waiting.pop(0)
            missed = in_box(self.targets, piece.box) & ~self._covered(pieces)
            if missed.mean() < 2 * _WORTHWHILE or missed.sum() < 16:
                continue
            others = [other for other in pieces if other is not piece]
            cuts = [self.halves(piece, side) for side in np.flatnonzero(self.specification.free).tolist()]
            best = max(cuts, key=lambda cut: self.coverage(others + cut))
            if is_better(others + best):
                pieces, waiting = others + best, waiting + best
        return sorted(pieces, key=lambda piece: -self.coverage([piece]))

    def proved(self, piece: _Piece, prover: InclusionProver, limits: Limits) -> list[_Piece]:
        """The piece, corrected until it is proved to lie inside, or nothing if that fails: step 3."""
        failures = piece.points[:0]
        room = 1e-3
        timeouts = 0
        for tries in range(_ATTEMPTS):
            for _ in range(4 if tries == 0 else 1 if tries < 3 else 0):
                found = self.failures(piece, failures)
                if limits.deadline.passed or not (piece.values(found) < -2e-3).any():
                    break
                failures = np.vstack([failures, found])
                piece = self.refitted(piece, failures)
            failures = np.vstack([failures, self.failures(piece, failures)])
            piece = self.excluding(piece, failures, room)
            known = np.vstack([self.targets, piece.points])
            known = known[piece.covers(known)][:1000]
            if not len(known):
                return []
            wanted, share = self.specification.parts, limits.share(0.7)
            attempt = prover.attempt(piece.box, piece.conditions, wanted, known, share, piece.nodes)
            if attempt.proof is not None:
                return [replace(piece, proof=attempt.proof)]
            timeouts += attempt.timed_out
            if limits.deadline.passed or timeouts == 2:
                return []
            excesses = self.excesses(piece.nodes, attempt.suspects)[0]
            failures = np.vstack([failures, attempt.suspects[(excesses > 0).any(axis=0)]])
            if not piece.constraints:
                piece = self.refitted(piece, failures)
            # Without a failure to go by, only more room can make the proof easier.
            room = 2 * room if (excesses > self.margin).any() else max(3 * room, 0.02)
            tighter = {node: replace(old, limit=old.limit - room) for node, old in piece.constraints.items()}
            piece = replace(piece, constraints=tighter)
        return []


def _widened(safe: SafeBox, specification: ScaledSpecification) -> Floats:
    """A box about the safe one, with some ten times its volume."""
    spare = np.ptp(safe.sides, axis=1, keepdims=True) * 0.5 * (10 ** (1 / specification.dimension) - 1)
    return np.asarray(np.clip((safe.sides + spare * [-1, 1]).T, *specification.box.T).T)


def inner_region(
    prover: InclusionProver, safe: SafeBox | None, around: Floats | None, limits: Limits
) -> tuple[list[PieceEntry], list[Json]]:
    """The claim's pieces, and their proofs. The safe box is one of them if it adds enough, or the set point."""
    fitter = _RegionFitter(prover.specification)
    sketched = fitter.sketch(limits.share(0.3)) if len(fitter.targets) else []
    proved: list[_Piece] = []
    for place, piece in enumerate(sketched):
        proved += fitter.proved(piece, prover, limits.share(0.6 if place + 1 < len(sketched) else 0.8))
    if safe is not None and sketched and fitter.coverage(proved) < _POOR:
        # No polynomial follows the whole boundary, but one may follow the part near the safe box.
        local = fitter.piece(sketched[0].nodes, _widened(safe, prover.specification))
        if local is not None and not limits.deadline.passed:
            proved += fitter.proved(local, prover, limits)
    boxed = [] if safe is None else [_Piece((), safe.sides, fitter.targets, {}, [], safe.proof)]

    chosen: list[_Piece] = []
    for piece in sorted(boxed + proved, key=lambda piece: -fitter.coverage([piece])):
        if not chosen or fitter.coverage([*chosen, piece]) > (1 + _WORTHWHILE) * fitter.coverage(chosen):
            chosen.append(piece)
    if around is not None and not any(piece.covers(around[None])[0] for piece in chosen):
        chosen += boxed
    entries: list[PieceEntry] = [
        {"box": piece.box.tolist(), "conditions": piece.conditions} for piece in chosen
    ]
    return entries, [piece.proof for piece in chosen]
