"""Inputs at which a norm's variance nearly vanishes, which a random sample all but never meets.

There the norm magnifies its parts by up to 1/√eps and its quotients take any direction, so extremes and the
largest differences between two models gather there.
"""

from collections.abc import Iterator

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.network.graph import Network
from polyverify.checker.network.norms import Norm, find_norms
from polyverify.model import Formula, Model

# Tuned.
_STARTS, _ROUNDS, _NEIGHBOURS = 8, 12, 32
_MOST_PARTS, _MOST_NORMS = 128, 4


def near_collapse(
    model: Model, box: Floats, points: Floats, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """For each norm, points around those of least variance, and each point's distance from that in every input."""
    if not any(isinstance(layer, Formula) and layer.steps[-1][-1] == "1/sqrt(x)" for layer in model.layers):
        return  # saves the reading
    norms = [norm for norm in find_norms(Network(model.content)) if len(norm.parts) <= _MOST_PARTS]
    for norm in norms[-_MOST_NORMS:]:
        centres = _least_variance(model, norm, box, points[:_STARTS]).repeat(_NEIGHBOURS, axis=0)
        distances = 10 ** rng.uniform(-4, -1, (len(centres), 1)) * np.ptp(box, axis=1)
        yield np.clip(centres + distances * rng.normal(size=centres.shape), *box.T), distances


def _least_variance(model: Model, norm: Norm, box: Floats, points: Floats) -> Floats:
    """Gauss-Newton steps towards parts of 0. A step that does not gain is halved for the next round."""
    parts, widths = np.array(norm.parts), np.ptp(box, axis=1)
    shares = np.ones((len(points), 1))
    for _ in range(_ROUNDS):
        values = model.values(points)
        slopes = model.adjoints(values.repeat(len(parts), axis=1), np.tile(parts, len(points)))[
            : model.inputs
        ]
        jacobians = np.nan_to_num(slopes.T.reshape(len(points), len(parts), -1) * widths, posinf=0, neginf=0)
        steps = np.einsum("nij,jn->ni", np.linalg.pinv(jacobians, 1e-6), np.nan_to_num(values[parts]))
        moved = np.clip(points - shares * steps * widths, *box.T)
        gains = (model.values(moved)[norm.inverse] > values[norm.inverse])[:, None]
        points, shares = (
            np.where(gains, moved, points),
            np.where(gains, np.minimum(2 * shares, 1), shares / 2),
        )
    return points
