"""Input rows that reading comes across. They show where the model is used, so its default box covers them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.model import Model
from polyverify.model.boxes import rows_box


def with_rows(model: Model, rows: Floats | None) -> Model:
    """The model with more known rows, and its default box widened to hold them."""
    if rows is None or not len(rows):
        return model
    known = rows if model.rows is None else np.vstack([model.rows, rows])
    if model.confined:
        return replace(model, rows=known)
    covered = known if model.box is None else np.vstack([known, model.box.T])
    return replace(model, rows=known, box=rows_box(covered))


def inputs_behind(model: Model, nodes: Sequence[int], values: Floats) -> Floats:
    """The input rows at which `nodes` take `values`, if those nodes are rescaled copies of all the inputs."""
    rows = np.full((len(values), model.inputs), np.nan)
    for node, column in zip(nodes, values.T, strict=True):
        base, scale, offset = model.views[node]
        if base < model.inputs and scale:
            rows[:, base] = (column - offset) / scale
    return np.asarray(rows[np.isfinite(rows).all(axis=1)])
