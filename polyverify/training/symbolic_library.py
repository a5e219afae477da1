"""The closed forms that an edge may snap to, and the choice among them."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from polyverify.arrays import Floats
from polyverify.fitting.levenberg import levenberg_marquardt
from polyverify.model.functions import FUNCTIONS

_MOST_DEGREE = 5
_PRICE = 0.7  # tuned: each unit of complexity must lower the log of the squared error by this much
_POINTS = 200
_ABOVE_ZERO = 1 + np.geomspace(1e-3, 30, 24)  # shifts that keep u + shift positive on [-1, 1]
_CENTRED = [(a, -a * centre) for a in np.geomspace(0.3, 12, 12) for centre in np.linspace(-1.5, 1.5, 13)]

# Each function's complexity, and the (a, b) of f(a*u + b) from which its fit starts.
_LIBRARY: dict[str, tuple[float, list[tuple[float, float]]]] = {
    "exp": (3.2, [(sign * a, 0) for sign in (1, -1) for a in np.geomspace(0.1, 12, 16)]),
    "sin": (3.6, [(a, b) for a in np.arange(0.4, 20, 0.4) for b in np.arange(8) * np.pi / 8]),
    **dict.fromkeys(("log", "sqrt", "1/x"), (3.6, [(sign, b) for sign in (1, -1) for b in _ABOVE_ZERO])),
    **dict.fromkeys(("tanh", "gaussian", "arctan"), (4.2, _CENTRED)),
    "abs": (3.6, [(1, b) for b in np.linspace(-0.9, 0.9, 19)]),
}
_NEED_POSITIVE = ("log", "sqrt", "1/x")


@dataclass(frozen=True)
class ClosedForm:
    """The polynomial with these ascending `coefficients`, of f(a*x + b); `name` is f."""

    name: str
    a: float
    b: float
    coefficients: tuple[float, ...]

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(polynomial.polyval(FUNCTIONS[self.name][0](self.a * x + self.b), self.coefficients))


def _function_fit(name: str, u: Floats, y: Floats, weights: Floats) -> Floats:
    """Fit c·f(a·u + b) + d for a named f, and give (a, b, d, c): the best start by correlation, then least
    squares.
    """
    f, slope = FUNCTIONS[name]
    starts = np.array(_LIBRARY[name][1])
    values = f(starts[:, :1] * u + starts[:, 1:])
    means = values @ weights
    deviations = values - means[:, None]
    covariances = deviations @ (weights * y)
    variances = deviations**2 @ weights + 1e-300
    best = np.argmax(covariances**2 / variances)
    c = covariances[best] / variances[best]
    roots = np.sqrt(weights)

    def residuals(p: Floats) -> Floats:
        undefined = name in _NEED_POSITIVE and p[1] <= abs(p[0])
        return np.asarray(roots * (p[3] * f(p[0] * u + p[1]) + p[2] - y) * (np.nan if undefined else 1))

    def jacobian(p: Floats) -> Floats:
        inner = p[3] * slope(p[0] * u + p[1])
        return np.column_stack([inner * u, inner, np.ones_like(u), f(p[0] * u + p[1])]) * roots[:, None]

    start = np.array([*starts[best], weights @ y - c * means[best], c])
    return levenberg_marquardt(residuals, jacobian, start, steps=25, tolerance=1e-2).parameters


def best_shape(
    x: Floats, y: Floats, importance: Floats, span: tuple[float, float], floor: float
) -> ClosedForm:
    """The simplest closed form that fits an edge's values `y` at `x` closely, and is defined on all of `span`.

    The error is the mean of `importance` times the squared miss; errors below `floor` count as equal.
    """
    chosen = np.argsort(-importance, kind="stable")[: np.count_nonzero(importance >= 1e-6 * importance.max())]
    chosen = np.sort(chosen)[:_POINTS]
    x, y, weights = x[chosen], y[chosen], importance[chosen] / importance[chosen].sum()
    lo, hi = min(span[0], x.min()), max(span[1], x.max())
    centre, radius = float(lo + hi) / 2, float(hi - lo) / 2
    u = (x - centre) / radius
    roots = np.sqrt(weights)
    priced = []
    for degree in range(_MOST_DEGREE + 1):
        fit = np.linalg.lstsq(polynomial.polyvander(u, degree) * roots[:, None], y * roots)[0]
        complexity = degree + 1 + max(0, degree - 3)
        priced.append((float(complexity), ClosedForm("x", 1 / radius, -centre / radius, tuple(fit.tolist()))))
    for name, (price, _) in _LIBRARY.items():
        a, b, *outer = _function_fit(name, u, y, weights).tolist()
        priced.append((price, ClosedForm(name, a / radius, b - a * centre / radius, tuple(outer))))

    def cost(entry: tuple[float, ClosedForm]) -> float:
        return float(np.log(importance.mean() * weights @ (entry[1](x) - y) ** 2 + floor) + _PRICE * entry[0])

    return min(priced, key=cost)[1]
