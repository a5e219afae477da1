"""The four targets of the GRS-KAN paper, and how errors on them are measured.

The paper defines neither its domain nor its boundary band. [-1, 1]² and a width of 0.08 match its figures.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from polyverify import Model, Region
from polyverify.arrays import Bools, Floats

RECTANGLE = Region.parse("x**2 <= 0.25 and y**2 <= 0.16")
BAND = 0.08
ROWS = 1000

Predictor = Callable[[Floats], Floats]


def in_band(points: Floats, width: float = BAND) -> Bools:
    """Whether each point is nearer than `width` to the rectangle's boundary."""
    beyond = np.abs(points) - (0.5, 0.4)
    signed = np.linalg.norm(np.maximum(beyond, 0), axis=1) + np.minimum(beyond.max(axis=1), 0)
    return np.abs(signed) < width


@dataclass(frozen=True)
class Task:
    """`formula` takes x, y and the gate."""

    title: str
    formula: Callable[[Floats, Floats, Floats], Floats]
    variant: str | None = None

    def __call__(self, points: Floats, kappa: float = np.inf) -> Floats:
        """The target; with a finite κ, what a perfect smooth part gives under that gate."""
        gate = Model(2, (RECTANGLE.gate(kappa),), (2,))(points)[:, 0]
        return self.formula(points[:, 0], points[:, 1], gate)

    def sample(self, seed: int) -> tuple[dict[str, Floats], Floats]:
        """A training table and the test points."""
        train, test = np.split(np.random.default_rng(seed).uniform(-1, 1, (2 * ROWS, 2)), 2)
        return {"x": train[:, 0], "y": train[:, 1], "f": self(train)}, test

    def rmse(self, predict: Predictor, points: Floats) -> float:
        return float(np.sqrt(np.mean((np.ravel(predict(points)) - self(points)) ** 2)))

    def floor(self, kappa: float, points: Floats) -> float:
        """The error that the gate's blur causes by itself."""
        return self.rmse(lambda x: self(x, kappa), points)


TASKS = {
    "exp": Task("exp(sin πx + y²)", lambda x, y, gate: np.exp(np.sin(np.pi * x) + y**2)),
    "product": Task("xy", lambda x, y, gate: x * y),
    "jump": Task("sin πx + y² + 2·I", lambda x, y, gate: np.sin(np.pi * x) + y**2 + 2 * gate, "additive"),
    "masked": Task("xy·I", lambda x, y, gate: x * y * gate, "multiplicative"),
}
