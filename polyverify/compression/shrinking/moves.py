"""Predicting what each change of one edge's shape does to the error once all other numbers have adjusted.

With J the Jacobian of the other numbers and P the projection away from its columns, a new basis B for the
edge leaves the squared error min over c of |P·(t - B·c)|², where t is the edge as it is less the residuals.
"""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from polyverify.arrays import Floats
from polyverify.compression.shrinking.draft import DraftModel, Key, Memo
from polyverify.compression.shrinking.refit import Emphasis, ParameterLayout, Refit
from polyverify.compression.shrinking.shapes import NOTHING, TOP_DEGREE, WHOLE_SPAN, Fixed, Part, Shape

_DAMPING = 1e-6  # tuned: keeps the prediction to adjustments that are small enough to be linear
_MOVE_WORK = 8000  # tuned: the interpreter's cost for one move


@dataclass(frozen=True)
class Move:
    """`numbers` more are stored, and the mean squared error changes by `change`."""

    key: Key
    shape: Shape
    numbers: float
    change: float


def neighbours(part: Part | None) -> list[Shape]:
    """The shapes that an edge, or a missing one, may change to in one move."""
    if part is None:
        return [Shape(1), Shape(2)]
    if isinstance(part, Fixed):
        return [NOTHING, *(Shape(k) for k in range(1, min(TOP_DEGREE + 1, int(part.cost))))]
    shape, cost = part.shape, part.cost
    shapes = [NOTHING, *(Shape(degree) for degree in range(max(1, cost - 2), min(cost + 2, TOP_DEGREE) + 1))]
    if cost >= 4:
        degrees = {3, shape.degree} if shape.intervals > 1 else {3}
        sizes = range(cost - 1, cost + 2) if shape.intervals > 1 and not shape.knots else (cost - 1, cost)
        shapes += [Shape(k, size - k + 1) for k in sorted(degrees) for size in sizes if size > k]
    if shape.ends != WHOLE_SPAN:
        counts = range(max(2, shape.intervals - 2), shape.intervals + 2)
        shapes += [replace(shape, intervals=count) for count in counts]
    for place in range(1, len(shape.shared) - 1):
        shapes.append(Shape.sharing(shape.degree, shape.shared[:place] + shape.shared[place + 1 :]))
    if shape.knots:
        knots = np.array(shape.knots)
        ends = np.concatenate([[-1], knots, [1]])
        shapes += [Shape.free(shape.degree, np.delete(knots, i)) for i in range(len(knots))]
        shapes += [Shape.free(shape.degree, np.append(knots, u)) for u in 0.5 * (ends[1:] + ends[:-1])]
    return [other for other in dict.fromkeys(shapes) if other != shape]


class MovePredictor:
    """The least-squares problem around a fitted draft, with the inverse of its normal matrix."""

    def __init__(self, refit: Refit, draft: DraftModel, emphasis: Emphasis) -> None:
        self.refit = refit
        self.draft = draft
        self.layout = ParameterLayout.of(draft)
        self.values, self.pulls, self.rows = refit.linearised(draft, self.layout, emphasis)
        self.residuals = refit.residuals(draft, emphasis)
        self.squared = float(self.residuals @ self.residuals)
        normal = self.rows @ self.rows.T
        diagonal = np.diag(normal)
        damping = _DAMPING * (diagonal + 1e-3 * np.median(diagonal)) + 1e-30
        self.inverse = np.linalg.inv(normal + np.diag(damping))
        self._bases: Memo = {}

    def removal(self, keys: list[Key]) -> float:
        """The rise in error if these edges go: the "optimal brain surgeon" of Hassibi and Stork."""
        blocks = (self.layout.blocks[key] for key in keys if key in self.layout.blocks)
        places = [place for block in blocks for place in range(block.start, block.stop)]
        if not places:
            return np.inf
        numbers = self.layout.start[places]
        return float(numbers @ np.linalg.lstsq(self.inverse[np.ix_(places, places)], numbers)[0])

    def _basis(self, source: int, shape: Shape) -> Floats:
        """A shape's basis at the source's values, kept for the other edges that leave it."""
        if (source, shape) not in self._bases:
            self._bases[source, shape] = self.draft.rows(source, shape, self.values, self.refit.memo)
        return self._bases[source, shape]

    def moves(self, key: Key) -> list[Move]:
        """One for each neighbour of this edge's shape."""
        source, target = key
        part = self.draft.edges.get(key)
        shapes = neighbours(part)
        degree = max(shape.degree for shape in shapes if shape.intervals == 1)
        splines = [shape for shape in shapes if shape.intervals > 1]
        x = self.values[source]
        now = np.zeros(len(x)) if part is None else self.draft.share(source, part, x)
        polynomials = self._basis(source, Shape(TOP_DEGREE))[:degree]
        # The last row is what the new shape has to supply: the edge as it is, less the residuals.
        rows = [polynomials, *(self._basis(source, shape) for shape in splines), now[None]]
        columns = (np.vstack(rows)[:, None] * self.pulls[target]).reshape(-1, len(self.residuals))
        columns[-1] -= self.residuals
        # Project out all that the other numbers can do, with this edge's own held still.
        cross, block = self.rows @ columns.T, self.layout.blocks.get(key, slice(0, 0))
        solved = self.inverse @ cross
        solved -= self.inverse[:, block] @ np.linalg.solve(self.inverse[block, block], solved[block])
        gram = columns @ columns.T
        ridge = _DAMPING * 1e-2 * np.diag(gram) + 1e-30
        gram -= cross.T @ solved
        algebra_work = columns.size * (1 + (len(self.rows) + len(columns)) / 60)
        self.refit.work += algebra_work + _MOVE_WORK * len(shapes)

        first_rows = accumulate((shape.size for shape in splines), initial=degree)
        starts = dict(zip(splines, first_rows, strict=False))  # polynomials all start at row 0
        cost = 0 if part is None else part.cost
        moves = []
        for shape in shapes:
            basis = slice(starts.get(shape, 0), starts.get(shape, 0) + shape.size)
            fitted = np.linalg.solve(gram[basis, basis] + np.diag(ridge[basis]), gram[basis, -1])
            squared = float(gram[-1, -1] - gram[-1, basis] @ fitted)
            moves.append(Move(key, shape, shape.cost - cost, squared - self.squared))
        return moves

    def all_moves(self) -> list[Move]:
        """The moves of every edge that the draft has or could have."""
        moves = [move for key in self.draft.possible_edges for move in self.moves(key)]
        return [move for move in moves if np.isfinite(move.change)]
