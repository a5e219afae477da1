"""How far a box lies outside the inputs that a model has seen."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.model import Model

_WIDEST = 10  # a grid fitted to one batch of a skewed column can be a third of that column's range
_NEARLY_ALL = 0.9
_FLOAT32 = 1e-6  # grids are often stored in float32, so their ends miss the data's by this share
_WRITTEN_BY_HAND = ("polyverify", "formula")


def seen_ranges(model: Model) -> Floats:
    """For each input, the range of its grids, the model's box and its known rows. NaN where none is known."""
    grids = model.grids()
    ends = [np.full((1, model.inputs), np.nan)]
    ends += [model.inputs_behind({node: grid}, 2) for node, grid in grids.items()]
    # The box of a closed form that someone wrote down is only a default, and says nothing of data.
    if model.box is not None and (grids or model.origin.format not in _WRITTEN_BY_HAND):
        ends.append(model.box.T)
    if model.rows is not None:
        ends.append(model.rows)
    known = np.vstack(ends)
    return np.column_stack([np.fmin.reduce(known), np.fmax.reduce(known)])


def _shares(side: Floats, seen: Floats) -> tuple[float, float]:
    """The share of the side that lies in the seen range, and the share of that range that it covers."""
    slack = _FLOAT32 * min(np.abs(seen).max(), 1e3 * np.ptp(seen))
    if seen[0] - slack <= side[0] and side[1] <= seen[1] + slack:
        return 1.0, np.ptp(side) / np.ptp(seen)
    overlap = min(side[1], seen[1]) - max(side[0], seen[0])
    return (overlap / np.ptp(side), overlap / np.ptp(seen)) if overlap > 0 else (0.0, 0.0)


def extrapolation_remarks(box: Floats, model: Model, allowed: bool) -> list[str]:
    """A sentence if the box reaches well past what the model has seen. Far past it, that must be `allowed`.

    A side is far outside if less than half of it lies in the seen range. The exception is a side that
    holds that range and is at most ten times as wide, which is what the tails of real data look like.
    """
    outside = []
    seen = seen_ranges(model)
    for place in np.flatnonzero(seen[:, 0] < seen[:, 1]):
        inside, covered = _shares(box[place], seen[place])
        far = inside < (1 / _WIDEST if covered >= _NEARLY_ALL else 0.5)
        if inside < _NEARLY_ALL:
            outside.append((not far, inside, place))
    if not outside:
        return []
    near, _, worst = min(outside)
    lo, hi = box[worst].tolist()
    detail = (
        f"{model.input_names[worst]} runs over {lo!r}:{hi!r}, and the model's grids and rows "
        f"over about {seen[worst, 0]:.6g}:{seen[worst, 1]:.6g}"
    )
    if not near and not allowed:
        raise InputError(
            f"The box lies mostly outside what the model has seen ({detail}); if its inputs were scaled "
            "for training, pass --scale-from, or else give a nearer box or pass --extrapolate."
        )
    inputs = "1 input" if len(outside) == 1 else f"{len(outside)} inputs"
    extent = "reaches" if near else "lies mostly"
    return [f"The model extrapolates: along {inputs}, the box {extent} outside what it has seen ({detail})."]
