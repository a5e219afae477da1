"""The inputs at which candidates are fitted and tried."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.model import Model
from polyverify.search.measure import Measure
from polyverify.search.sampling import Landmarks, random_points, separable_extremes
from polyverify.search.witness import Climber

_POOL = 24_000
_MANY_INPUTS = 7
_NEAR_EXTREMES = 400


def sample_pool(model: Model, box: Floats, rng: np.random.Generator) -> Floats:
    """The inputs of the hidden nodes' extremes and points near them, and then a sample in random order.

    Uniform points rarely bring a hidden node near its extremes, so some are drawn towards them.
    """
    lo, hi = box.T
    uniform = random_points(box, _POOL // 3, rng)
    outward = lo + (hi - lo) * np.clip(0.5 - 0.52 * np.cos(rng.uniform(0, np.pi, uniform.shape)), 0, 1)
    nodes = sorted({base for base, _, _ in model.views if base >= model.inputs})
    starts = np.vstack([separable_extremes(model, box), uniform])
    extremes = Climber(Measure.both_ways([model], [nodes]), box, starts).at
    # Each tail point moves some of its inputs most of the way to an extreme's.
    drawn = extremes[rng.integers(len(extremes), size=len(uniform))]
    is_pulled = rng.random(uniform.shape) < rng.uniform(0.4, 1, (len(uniform), 1))
    pull = np.where(is_pulled, rng.random(uniform.shape) ** 0.25, 0)
    tails = outward[::-1] + pull * (drawn - outward[::-1])
    features = Landmarks(model, uniform).between(uniform[:2000], outward[:2000])
    shuffled = rng.permutation(np.vstack([uniform, outward, tails, features]))
    # With many inputs even the tails fall far short of the extremes, so some points copy most inputs of one.
    count = _NEAR_EXTREMES if len(box) > _MANY_INPUTS else 0
    is_copied = rng.random((count, len(box))) < rng.uniform(0.5, 1, (count, 1))
    near_extremes = np.where(is_copied, drawn[:count], uniform[:count])
    return np.asarray(np.clip(np.vstack([extremes, near_extremes, shuffled]), lo, hi))
