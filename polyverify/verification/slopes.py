"""Bounding partial derivatives and Lipschitz constants, and refuting monotonicity."""

from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.bounds import DIRECTIONS, slopes_on, steepness, trend
from polyverify.model import Model
from polyverify.progress import Progress
from polyverify.verification.branching import Limits, Outcome, Problem, branch_and_bound, claimable
from polyverify.verification.preparation import Prepared
from polyverify.verification.sampling import Landmarks
from polyverify.verification.witness import Record

_GAP = 0.05  # of the largest slope seen for that output and input
_UNBOUNDED = 1e150


class Slopes:
    """The quantities are each slope, each slope negated, and each output's gradient length."""

    def __init__(self, model: Model, box: Floats, points: Floats, requirements: Sequence[Json]) -> None:
        self.model, self.box, self._points = model, box, points
        self._shape = len(model.outputs), model.inputs
        self._pairs = len(model.outputs) * model.inputs
        self._required = [self._against(required) for required in requirements if "input" in required]
        self._landmarks = Landmarks(model, points)
        near_features = np.clip(self._landmarks.between(points[:256], points[1:257], 256), *box.T)
        self.record = Record(
            self._quantities, box, np.vstack([points[: 1 + 2048 // len(model.outputs)], near_features])
        )

    def _against(self, required: Json) -> int:
        """The quantity that a requirement needs to be at most 0."""
        pair = int(required["output"] * self.model.inputs + required["input"])
        return pair + self._pairs * (DIRECTIONS[required["relation"]] > 0)

    def _quantities(self, points: Floats) -> Floats:
        values = self.model.values(points)
        slopes = np.array(
            [self.model.adjoints(values, node)[: self.model.inputs] for node in self.model.outputs]
        )
        flat = slopes.reshape(self._pairs, -1)
        return np.vstack([flat, -flat, np.linalg.norm(slopes, axis=1)])

    def search(self, prepared: Prepared, effort: int, limits: Limits, progress: Progress) -> Outcome:
        """Spend `effort` boxes on all the bounds, and then what `limits` allows on those that are required."""
        views = list(prepared.program.outputs[0])
        sizes = np.abs(np.nan_to_num(self.record.best, neginf=0))
        pairs = np.maximum(*sizes[: 2 * self._pairs].reshape(2, *self._shape))
        pairs = np.maximum(pairs, 0.05 * pairs.max(axis=1, keepdims=True)).ravel()
        units, evaluated = np.concatenate([pairs, pairs, sizes[2 * self._pairs :]]) + 1e-100, 0

        def bound(boxes: Interval) -> tuple[Floats, None]:
            nonlocal evaluated
            evaluated += boxes.lo.shape[1]
            slopes = slopes_on(prepared.program, views, boxes)
            ends = (end.reshape(self._pairs, -1) for end in (slopes.hi, -slopes.lo))
            # A jump leaves a slope unbounded however small the box, which is a result and no singularity.
            return np.minimum(np.vstack([*ends, steepness(slopes)]), _UNBOUNDED), None

        def goals() -> Floats:
            best = self.record.best
            near = np.where(best < 0, np.minimum(best + _GAP * units, 0), best + _GAP * units)
            wanted = near if evaluated < effort else np.full(len(best), np.inf)
            wanted[self._required] = np.where(best[self._required] > 0, wanted[self._required], 0)
            return wanted

        return branch_and_bound(prepared, Problem(bound, self.record.explore, goals, units), limits, progress)

    def claim(self, outcome: Outcome) -> Json:
        ends = [None if upper >= _UNBOUNDED else upper for upper in claimable(outcome.uppers).tolist()]
        pairs = [
            [None if lo is None else 0.0 - lo, hi]
            for hi, lo in zip(ends[: self._pairs], ends[self._pairs :], strict=False)
        ]
        rows = [pairs[i : i + self.model.inputs] for i in range(0, self._pairs, self.model.inputs)]
        monotone = [[trend(*pair) for pair in row] for row in rows]
        return {"slopes": rows, "lipschitz": ends[2 * self._pairs :], "monotone": monotone}

    def reversal(self, required: Json) -> Floats:
        """Two points, apart in one input, between which the output moves furthest the wrong way."""
        side, sign = required["input"], DIRECTIONS[required["relation"]]
        (lo, hi), steepest = self.box[side], self.record.at[self._against(required)]
        near = steepest[side] + (hi - lo) * np.outer([-1, 1], np.geomspace(1e-13, 0.1, 25)).ravel()
        stations = np.unique(np.clip([*np.linspace(lo, hi, 65), *near], lo, hi))
        lines = np.vstack([steepest, self._points[:63]])[:, None].repeat(len(stations), axis=1)
        lines[:, :, side] = stations
        values = sign * self.model.evaluate(lines.reshape(-1, len(self.box)))[:, required["output"]].reshape(
            len(lines), -1
        )
        line, end = np.unravel_index((np.maximum.accumulate(values, axis=1) - values).argmax(), values.shape)
        return np.asarray(lines[line, [values[line, : end + 1].argmax(), end]])
