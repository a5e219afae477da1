"""Bounding every partial derivative and the Lipschitz constants, by intervals on one small tree."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.bounds import trend
from polyverify.claim_shapes import SlopeKeys
from polyverify.progress import Progress
from polyverify.proving.inquiry import Inquiry
from polyverify.search.bisection import Problem, bisect
from polyverify.search.branch_and_bound import Limits, claimable
from polyverify.search.prover import UNBOUNDED_SLOPE
from polyverify.search.trees import SINGLE_LEAF
from polyverify.search.witness import Record

_GAP = 0.05  # of the largest slope seen for that output and input
_MOST_INPUTS = 4  # tuned: with more, a small tree sharpens nothing


class Slopes:
    """The search for bounds on the slopes, which runs when it is made. `tree` is their proof.

    Its quantities are each node's slope in each free input, each of those negated, and each gradient's length.
    """

    def __init__(self, inquiry: Inquiry, limits: Limits, progress: Progress) -> None:
        self._inquiry = inquiry
        self._nodes, self._free = inquiry.questions.nodes, inquiry.questions.free
        self._pairs = len(self._nodes) * int(self._free.sum())
        self.tree, self.check_seconds = SINGLE_LEAF, 0.0
        if 0 < inquiry.prepared.dimension <= _MOST_INPUTS and limits.boxes > 1:
            outcome = bisect(inquiry.prepared, self._problem(), limits, progress)
            uppers = outcome.uppers
            self.tree, self.check_seconds = outcome.tree, outcome.check_seconds
        else:
            uppers = self._bound(inquiry.stated.box[:, None])[0][:, 0]
        uppers = np.where(uppers >= UNBOUNDED_SLOPE, np.inf, claimable(uppers))
        # By node and input: the slope's upper bound, and that of its negative.
        self.uppers = np.full((2, len(self._nodes), len(self._free)), np.inf)
        self.uppers[..., self._free] = uppers[: 2 * self._pairs].reshape(2, len(self._nodes), -1)
        self._lipschitz = uppers[2 * self._pairs :]

    def _bound(self, boxes: Interval) -> tuple[Floats, None]:
        """Upper bounds on the quantities over some boxes, as a `Problem` gives them."""
        slopes, lengths = self._inquiry.questions.slopes_on(self._inquiry.program, boxes)
        ends = (end[:, self._free].reshape(self._pairs, boxes.lo.shape[1]) for end in (slopes.hi, -slopes.lo))
        return np.minimum(np.vstack([*ends, lengths]), UNBOUNDED_SLOPE), None

    def _at_points(self, points: Floats) -> Floats:
        """The quantities at some points, in floats."""
        model = self._inquiry.model
        values = model.values(points)
        slopes = np.array([model.adjoints(values, node)[: model.inputs][self._free] for node in self._nodes])
        flat = slopes.reshape(self._pairs, -1)
        return np.vstack([flat, -flat, np.linalg.norm(slopes, axis=1)])

    def _problem(self) -> Problem:
        """The task of bringing each bound near to the greatest value seen, and to 0 if that would show a trend."""
        sample = self._inquiry.slope_sample(1 + 2048 // len(self._nodes))
        record = Record(self._at_points, self._inquiry.box, sample)
        sizes = np.abs(np.nan_to_num(record.best, neginf=0))
        pairs = sizes[: 2 * self._pairs].reshape(2, len(self._nodes), -1).max(axis=0)
        pairs = np.maximum(pairs, 0.05 * pairs.max(axis=1, keepdims=True)).ravel()
        units = np.concatenate([pairs, pairs, sizes[2 * self._pairs :]]) + 1e-100

        def goals() -> Floats:
            near = record.best + _GAP * units
            return np.asarray(np.where(record.best < 0, np.minimum(near, 0), near))  # a sign is worth proving

        return Problem(self._bound, record.explore, goals, units)

    def claim(self) -> SlopeKeys:
        """The claim's keys for the slopes, the Lipschitz constants and the trends that follow from them."""

        def stated(upper: float, sign: int = 1) -> float | None:
            return None if upper == np.inf else 0.0 + sign * upper

        pairs = np.moveaxis(self.uppers, 0, -1).tolist()
        rows = [[[stated(falling, -1), stated(rising)] for rising, falling in row] for row in pairs]
        monotone = [[trend(*pair) for pair in row] for row in rows]
        lipschitz = list(map(stated, self._lipschitz.tolist()))
        return {"slopes": rows, "lipschitz": lipschitz, "monotone": monotone}
