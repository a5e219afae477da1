"""Inputs at which a norm's variance nearly vanishes, which a random sample all but never meets.

There the norm magnifies its parts by up to 1/√eps and its quotients take any direction, so extremes and the
largest differences between two models gather there.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.network.graph import Network
from polyverify.checker.network.norms import Norm, find_norms
from polyverify.model import Formula, Model
from polyverify.search.local_search import nearest_zeros

# Tuned.
_STARTS, _ROUNDS = 8, 12  # of Gauss-Newton
_NEIGHBOURS = 32  # points around each zero that it finds
_MOST_PARTS, _MOST_NORMS = 128, 4


def near_collapse(
    model: Model, box: Floats, points: Floats, rng: np.random.Generator
) -> Iterator[tuple[Floats, Floats]]:
    """For each norm, points around those of least variance, and each point's distance from that in every input."""
    if not any(isinstance(layer, Formula) and layer.steps[-1][-1] == "1/sqrt(x)" for layer in model.layers):
        return  # saves the reading
    norms = [norm for norm in find_norms(Network(model.content)) if len(norm.parts) <= _MOST_PARTS]
    for norm in norms[-_MOST_NORMS:]:
        zeros = nearest_zeros(partial(_parts, model, norm), points[:_STARTS], box, _ROUNDS)
        centres = zeros.repeat(_NEIGHBOURS, axis=0)
        distances = 10 ** rng.uniform(-4, -1, (len(centres), 1)) * np.ptp(box, axis=1)
        yield np.clip(centres + distances * rng.normal(size=centres.shape), *box.T), distances


def _parts(model: Model, norm: Norm, points: Floats) -> tuple[Floats, Floats]:
    """The parts whose squares make up a norm's variance, in shape (n, parts), and their gradients."""
    values, count = model.values(points), len(norm.parts)
    slopes = model.adjoints(values.repeat(count, axis=1), np.tile(norm.parts, len(points)))[: model.inputs]
    return values[list(norm.parts)].T, slopes.T.reshape(len(points), count, -1)
