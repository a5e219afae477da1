"""The named univariate functions, in floating point, each with its derivative."""

from collections.abc import Callable

import numpy as np

from polyverify.arrays import Floats

Unary = Callable[[Floats], Floats]


def sigmoid(x: Floats) -> Floats:
    """1 / (1 + exp(-x)), in a form that never overflows."""
    decay = np.exp(-np.abs(x))
    return np.asarray(np.where(x >= 0, 1.0, decay) / (1 + decay))


def _normal_cdf(x: Floats) -> Floats:
    """Φ(x), the distribution function of the standard normal distribution."""
    from scipy.special import ndtr  # slow to import, and few models need it

    return np.asarray(ndtr(x))


def _gelu_slope(x: Floats) -> Floats:
    """The derivative of GELU, x·Φ(x)."""
    return np.asarray(_normal_cdf(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi))


def _sech_squared(x: Floats) -> Floats:
    """1 - tanh(x)^2, in a form that does not cancel."""
    return 4 * sigmoid(2 * x) * sigmoid(-2 * x)


def _power(exponent: float) -> tuple[Unary, Unary]:
    """x^exponent and its derivative."""
    return lambda x: x**exponent, lambda x: exponent * x ** (exponent - 1)


# The names of the powers of x, with their exponents.
POWERS: dict[str, float] = {
    "x": 1,
    **{f"x^{n}": n for n in (2, 3, 4, 5, 1.5)},
    "1/x": -1,
    **{f"1/x^{n}": -n for n in (2, 3, 4, 5)},
    "sqrt": 0.5,
    "1/sqrt(x)": -0.5,
}
FUNCTIONS: dict[str, tuple[Unary, Unary]] = {
    **{name: _power(exponent) for name, exponent in POWERS.items()},
    "exp": (np.exp, np.exp),
    "log": (np.log, np.reciprocal),
    "sin": (np.sin, np.cos),
    "cos": (np.cos, lambda x: -np.sin(x)),
    "tan": (np.tan, lambda x: 1 + np.tan(x) ** 2),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "arcsin": (np.arcsin, lambda x: (1 - x * x) ** -0.5),
    "arccos": (np.arccos, lambda x: -((1 - x * x) ** -0.5)),
    "arctan": (np.arctan, lambda x: 1 / (1 + x * x)),
    "arctanh": (np.arctanh, lambda x: 1 / (1 - x * x)),
    "gaussian": (lambda x: np.exp(-x * x), lambda x: -2 * x * np.exp(-x * x)),
    "sigmoid": (sigmoid, lambda x: sigmoid(x) * sigmoid(-x)),
    "silu": (lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * sigmoid(-x))),
    "gelu": (lambda x: x * _normal_cdf(x), _gelu_slope),
    "softplus": (lambda x: np.logaddexp(0, x), sigmoid),
    "sech2": (_sech_squared, lambda x: -2 * np.tanh(x) * _sech_squared(x)),
    "abs": (np.abs, np.sign),
    "relu": (lambda x: np.maximum(x, 0), lambda x: np.heaviside(x, 1)),
    "sgn": (np.sign, np.zeros_like),
    "step": (lambda x: np.heaviside(x, 1), np.zeros_like),
}
