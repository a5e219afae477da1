"""The local searches from which every search for witnesses is built. They work in floats, and only propose.

Each takes many points (n, inputs) and moves them all at once, since a model is evaluated far faster on a batch.
A box has the shape (inputs, 2).
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from polyverify.arrays import Bools, Floats

# Maps points to values and their derivatives by the inputs, which come last.
Differentiable = Callable[[Floats], tuple[Floats, Floats]]

_GRADIENT_STEPS = 20
TRIALS = 12  # for each point in a round of `random_ascent`: the point itself, the far trials, and near ones
_FAR_TRIALS = 4
_FURTHER_INPUTS = 1.5  # tuned: how many other inputs a near trial moves, on average


def gradient_ascent(
    height: Differentiable, points: Floats, steps: Floats, lo: Floats, hi: Floats
) -> tuple[Floats, Floats]:
    """Follow the signs of the gradient, with a step for each input that shrinks when its sign turns (Rprop).

    `lo` and `hi` may differ from point to point. Gives the highest place that each point reached, and its height.
    """
    summits, tops = points, np.full(len(points), -np.inf)
    previous = np.zeros_like(points)
    for _ in range(_GRADIENT_STEPS):
        heights, gradients = height(points)
        higher = heights > tops
        tops = np.where(higher, heights, tops)
        summits = np.where(higher[:, None], points, summits)
        direction = np.sign(np.nan_to_num(gradients))
        steps = steps * np.where(direction * previous < 0, 0.4, 1.1)
        points = np.clip(points + steps * direction, lo, hi)
        previous = direction
    return summits, tops


def random_ascent(
    height: Callable[[Floats], Floats], points: Floats, box: Floats, radii: Floats, rng: np.random.Generator
) -> Floats:
    """Climb without gradients, which stall on ridges and at the nearest wiggle. There is a round for each radius.

    The inputs take turns to lead a round, in which each point moves to the best of its `TRIALS`. A far trial puts
    the leading input anywhere on its side. A near one moves it, and a few others, by about the radius times their
    sides. `height` gets each point's trials in consecutive rows.
    """
    lo, hi = box.T
    free = np.flatnonzero(lo < hi)
    shape = len(points), TRIALS, len(box)
    for leader, radius in zip(np.resize(rng.permutation(free), len(radii)), radii, strict=True):
        moving = rng.random(shape) * len(free) < _FURTHER_INPUTS
        moving[:, :, leader] = True
        moving[:, : 1 + _FAR_TRIALS] = False
        lengths = radius * rng.lognormal(size=(*shape[:2], 1)) * (hi - lo)
        trials = points[:, None] + moving * lengths * rng.normal(size=shape)
        shares = rng.uniform(-0.15, 1.15, (len(points), _FAR_TRIALS))  # some land on the side's ends
        trials[:, 1 : 1 + _FAR_TRIALS, leader] = lo[leader] + shares * (hi - lo)[leader]
        trials = np.clip(trials, lo, hi)
        best = height(trials.reshape(-1, len(box))).reshape(shape[:2]).argmax(axis=1)
        points = trials[np.arange(len(points)), best]
    return points


def nearest_zeros(residuals: Differentiable, points: Floats, box: Floats, steps: int) -> Floats:
    """Move each point towards a zero of its m residuals, which have the shape (n, m), by Gauss-Newton steps.

    A step is the shortest in units of the box's sides. One that does not gain is taken back and tried at half
    the length.
    """
    lo, hi = box.T
    shares = np.ones((len(points), 1))
    with np.errstate(all="ignore"):
        values, slopes = residuals(points)
        for _ in range(steps):
            jacobians = np.nan_to_num(slopes * (hi - lo), posinf=0, neginf=0)
            uphill = np.einsum("nm,nmi->ni", values, jacobians)
            jacobians *= np.where(uphill > 0, points > lo, points < hi)[:, None]  # no input leaves the box
            grams = jacobians @ jacobians.mT
            grams += (1e-12 * grams.max(axis=(1, 2), keepdims=True) + 1e-300) * np.eye(values.shape[1])
            step = np.nan_to_num(jacobians.mT @ np.linalg.solve(grams, values[:, :, None]))[:, :, 0]
            moved = np.clip(points - shares * step.clip(-1 / 3, 1 / 3) * (hi - lo), lo, hi)
            moved_values, moved_slopes = residuals(moved)
            gains = (moved_values**2).sum(axis=1) < (values**2).sum(axis=1)
            values[gains], slopes[gains] = moved_values[gains], moved_slopes[gains]
            points = np.where(gains[:, None], moved, points)
            shares = np.where(gains[:, None], np.minimum(2 * shares, 1), shares / 2)
    return points


def first_crossings(
    is_past: Callable[[Floats], Bools], starts: Floats, ends: Floats, parts: int, rounds: int
) -> Floats:
    """The shares of each way from a start to its end between which `is_past` first turns true: shape (2, n).

    Each round cuts what is left of a way into so many `parts`, whose inner ends `is_past` gets in consecutive rows.
    """
    before, length = np.zeros(len(ends)), 1.0
    for _ in range(rounds):
        length /= parts
        shares = before[:, None] + length * np.arange(1, parts)
        points = starts[..., None, :] + shares[:, :, None] * (ends - starts)[:, None]
        past = is_past(points.reshape(-1, ends.shape[1])).reshape(shares.shape)
        before += length * np.where(past.any(axis=1), past.argmax(axis=1), parts - 1)
    return np.array([before, before + length])


def constrained_minimum(
    rows: Differentiable, start: Floats, bounds: Sequence[Sequence[float]], steps: int, tolerance: float
) -> Floats:
    """From one point, lower the first of some `rows` while the others stay at most 0, by SciPy's SLSQP.

    The point that it gives is within the `bounds`, but may break a constraint slightly.
    """
    from scipy.optimize import minimize  # slow to load

    @lru_cache(1)  # the solver asks for the objective, the constraints and their gradients apart
    def at(*point: float) -> tuple[Floats, Floats]:
        values, gradients = rows(np.array(point))
        return np.nan_to_num(values, nan=1.0), np.nan_to_num(gradients)

    found = minimize(
        lambda x: at(*x)[0][0],
        start,
        jac=lambda x: at(*x)[1][0],
        method="SLSQP",
        bounds=bounds,
        constraints={"type": "ineq", "fun": lambda x: -at(*x)[0][1:], "jac": lambda x: -at(*x)[1][1:]},
        options={"maxiter": steps, "ftol": tolerance},
    )
    return np.asarray(np.clip(np.where(np.isnan(found.x), start, found.x), *np.transpose(bounds)))
