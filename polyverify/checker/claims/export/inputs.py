"""The inputs that an export's bound covers, and how far they move on their way into the code (proofs/code.md)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from polyverify.checker.arithmetic.ball import rounded_up
from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.claims.export.precision import PRECISIONS, Precision
from polyverify.checker.network.strict_json import Json, as_written, box


@dataclass(frozen=True)
class Inputs:
    """A caller's x lies in `covered`, and the code gets a float in `accepted`. Exact values are known on `box`.

    The float is x rounded to the type `rounding`, or x itself if that is None.
    """

    box: Interval
    accepted: Floats
    covered: Interval
    rounding: Precision | None

    @staticmethod
    def of(box: Interval, accepted: Floats, rounding: Precision | None, widen: bool) -> "Inputs":
        """The inputs for a claim's box. With `widen`, the model is analysed on all covered inputs, and not just
        that box.
        """
        covered = Interval(*accepted.T).hull(as_written(box) if rounding else box)
        return Inputs(covered if widen else box, accepted, covered, rounding)

    @staticmethod
    def claimed(claim: Json, widen: bool) -> "Inputs":
        """The inputs that a claim is about. A checkpoint has no status, and so takes the whole box, rounded."""
        precision = PRECISIONS[claim["dtype"]]
        whole_box = claim["target"] == "pykan"
        accepted = precision.nearest(claim["box"]) if whole_box else np.array(claim["accepted"])
        rounding = precision if claim["inputs"] == "rounded" else None
        return Inputs.of(box(claim["box"], None), accepted, rounding, widen)

    @property
    def within_box(self) -> bool:
        """Whether exact values are known at every covered input."""
        return bool(((self.box.lo <= self.covered.lo) & (self.covered.hi <= self.box.hi)).all())

    @cached_property
    def overhangs(self) -> Interval:
        """The stretches of accepted inputs below and above the box: shape (inputs, 2)."""
        box, accepted = self.box, Interval(*self.accepted.T)
        return Interval(
            np.column_stack([np.minimum(accepted.lo, box.lo), box.hi]),
            np.column_stack([box.lo, np.maximum(accepted.hi, box.hi)]),
        )

    @cached_property
    def overhang_widths(self) -> Floats:
        """The length of each overhang, rounded up."""
        return (Interval(self.overhangs.hi) - self.overhangs.lo).hi

    def at_faces(self, column: int, sides: Interval, amounts: Floats) -> Floats:
        """For each box, the amount for the end of an input's range that it touches: the larger for both, 0 for
        none.

        `sides` are the boxes' sides in that input, `amounts` has the shape (..., 2), and the result (...,
        boxes).
        """
        touches = np.stack([sides.lo <= self.box.lo[column], sides.hi >= self.box.hi[column]])
        return np.asarray(np.where(touches, amounts[..., None], 0.0).max(axis=-2))

    def error(self, column: int, sides: Interval) -> Floats:
        """How far the input, rounded or not, is from the point of `sides` that stands for it."""
        overhang = self.at_faces(column, sides, self.overhang_widths[column])
        if self.rounding is None:
            return overhang
        return rounded_up(overhang + self.rounding.input_error(rounded_up(sides.magnitude + overhang)))
