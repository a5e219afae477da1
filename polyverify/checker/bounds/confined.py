"""A quantity's upper bound on the part of a box where some conditions are at most 0 (proofs/taylor_models.md).

There, quantity ≤ quantity - λ·condition for every λ ≥ 0. If λ cancels the two Taylor models' slopes, the bound's
excess on a box that the condition's boundary crosses falls with the square of the box's size.
"""

from collections.abc import Sequence

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, ordered_sum
from polyverify.checker.bounds.enclosures import Enclosure
from polyverify.checker.bounds.taylor_model import TaylorModel


def _multiplier(quantity: TaylorModel, condition: TaylorModel) -> Floats:
    """The λ ≥ 0 that cancels the slopes best, by least squares. Any λ ≥ 0 would be sound."""
    slopes = condition.ball.midpoint[1 : 1 + len(condition.variables)]
    shared = [(row, own) for row, own in enumerate(condition.variables) if own in quantity.variables]
    products = [
        slopes[row] * quantity.ball.midpoint[1 + quantity.variables.index(own)] for row, own in shared
    ]
    ratio = ordered_sum(np.array(products)) / ordered_sum(slopes**2)
    return np.where((ratio > 0) & (ratio < 1e100), ratio, 0.0)


def confined_upper_bound(quantity: Enclosure, conditions: Sequence[Enclosure]) -> Floats:
    """For each box of a batch; NaN where the quantity may be undefined. The conditions are taken in turn."""
    model, upper = quantity.model, quantity.bounds.hi
    for condition in conditions:
        crossed = condition.bounds.defined & (condition.bounds.hi > 0)
        if set(condition.model.variables).isdisjoint(quantity.model.variables):
            continue
        weight = _multiplier(model, condition.model)
        penalised = TaylorModel.sum([model.multiple(), condition.model.multiple(-weight)])
        bound = penalised.range().hi
        gains = crossed & (bound < upper)
        upper, model = np.where(gains, bound, upper), penalised.where(gains, model)
    return upper
