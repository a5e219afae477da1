"""The targets of the GRS-KAN paper, as functions of the points and the gate."""

import numpy as np

from polyverify import Model, Region

RECTANGLE = "x**2 <= 0.25 and y**2 <= 0.16"
TARGETS = {
    "exp": lambda x, y, gate: np.exp(np.sin(np.pi * x) + y**2),
    "product": lambda x, y, gate: x * y,
    "jump": lambda x, y, gate: np.sin(np.pi * x) + y**2 + 2 * gate,
    "masked": lambda x, y, gate: x * y * gate,
}
VARIANTS = {"jump": "additive", "masked": "multiplicative"}


def target(name, points, kappa=np.inf):
    gate = Model(2, (Region.parse(RECTANGLE).gate(kappa),), (2,))
    return TARGETS[name](*points.T, gate(points)[:, 0])


def uniform(count, seed=0, inputs=2):
    return np.random.default_rng(seed).uniform(-1, 1, (count, inputs))


def table(name, count=1000, seed=0, noise=0.0, kappa=np.inf):
    points = uniform(count, seed)
    values = target(name, points, kappa) + np.random.default_rng([seed, 1]).normal(0, noise, count)
    return {"x": points[:, 0], "y": points[:, 1], "f": values}


def unseen(seed=0):
    """The thousand points that follow those of `table`."""
    return uniform(2000, seed)[1000:]


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def error(model, name, points, kappa=np.inf):
    return rms(model(points)[:, 0] - target(name, points, kappa))
