"""The table of named functions, each with its first four derivatives (proofs/elementary.md)."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import count, islice

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.transcendental import PI, cos, ends_hull, exp, sigmoid, sin, softplus, tan

Derivatives = Iterator[Interval]


def power(exponent: Fraction, x: Interval) -> Derivatives:
    """x to a whole or half-integer exponent, and then each of its derivatives."""
    factor, root = Fraction(1), x if exponent.denominator == 1 else x.sqrt()
    for order in count():
        value = root ** (exponent - order).numerator if factor else 0 * x
        yield value if factor == 1 else Interval.exact(factor) * value
        factor *= exponent - order


def _exp(x: Interval) -> Derivatives:
    """exp is each of its own derivatives."""
    yield from [exp(x)] * 5


def _log(x: Interval) -> Derivatives:
    """log x, and then the derivatives of 1/x."""
    yield ends_hull("log", x).only(x.lo > 0)
    yield from power(Fraction(-1), x)


def _sin(x: Interval) -> Derivatives:
    """The derivatives of sin go round in four steps."""
    yield (s := sin(x))
    yield from (c := cos(x), -s, -c, s)


def _cos(x: Interval) -> Derivatives:
    """The derivatives of cos go round in four steps."""
    yield (c := cos(x))
    yield from (-(s := sin(x)), -c, s, c)


def _tan(x: Interval) -> Derivatives:
    """With t = tan x, each derivative is a polynomial in t, since t' = 1 + t²."""
    yield (t := tan(x))
    yield (s := 1 + t**2)
    yield from (2 * t * s, 2 * s * (1 + 3 * t**2), 8 * t * s * (2 + 3 * t**2))


def _sigmoid(x: Interval) -> Derivatives:
    """With s = σ(x) and d = s' = σ(x)·σ(-x) ≤ 1/4, each derivative is a polynomial in s and d."""
    yield (s := sigmoid(x))
    yield (d := (s * sigmoid(-x)).narrowed(Interval(0.0, 0.25)))
    yield from (d * (1 - 2 * s), d * (1 - 6 * d), d * (1 - 2 * s) * (1 - 12 * d))
    yield d * (1 - 30 * d * (1 - 4 * d))  # the fifth derivative, for sech2


def _tanh(x: Interval) -> Derivatives:
    """tanh x = 2σ(2x) - 1."""
    for order, derivative in enumerate(_sigmoid(2 * x)):
        yield 2.0 ** (order + 1) * derivative if order else 2 * derivative - 1


def _silu(x: Interval) -> Derivatives:
    """The k-th derivative of x·σ(x) is x·σ⁽ᵏ⁾ + k·σ⁽ᵏ⁻¹⁾."""
    before = Interval(0.0)
    for order, derivative in enumerate(_sigmoid(x)):
        yield x * derivative + order * before
        before = derivative


def _sech_squared(x: Interval) -> Derivatives:
    """sech² is the derivative of tanh."""
    yield from islice(_tanh(x), 1, None)


def _softplus(x: Interval) -> Derivatives:
    """log(1 + exp x), whose derivative is the sigmoid."""
    yield softplus(x)
    yield from _sigmoid(x)


def _gelu(x: Interval) -> Derivatives:
    """x times the standard normal distribution function."""
    distribution = (1 + ends_hull("erf", x / Interval(2.0).sqrt())) / 2
    yield x * distribution
    density = exp(-(s := x**2) / 2) / (2 * PI).sqrt()
    yield distribution + x * density
    yield from ((2 - s) * density, x * (s - 4) * density, ((7 - s) * s - 4) * density)


def _gaussian(x: Interval) -> Derivatives:
    """exp(-x²), whose derivatives are Hermite polynomials times itself."""
    yield (g := exp(-(s := x**2)))
    yield -2 * x * g
    yield from ((4 * s - 2) * g, x * (12 - 8 * s) * g, ((16 * s - 48) * s + 12) * g)


def _arctan(method: str, sign: int, x: Interval) -> Derivatives:
    """arctan for sign 1, and arctanh for sign -1."""
    yield ends_hull(method, x)
    yield (w := 1 / (1 + (s := sign * x**2)))
    yield from (-2 * sign * x * w**2, sign * (6 * s - 2) * w**3, 24 * x * (1 - s) * w**4)


def _arcsin(method: str, sign: int, x: Interval) -> Derivatives:
    """arcsin for sign 1, and arccos for sign -1."""
    yield ends_hull(method, x)
    yield (w := sign / (1 - (s := x**2)).sqrt())
    yield from (x * w**3, (1 + 2 * s) * w**5, x * (9 + 6 * s) * w**7)


# Below, at and above 0, a kinked function is the line (constant, slope).
KINKED = {
    "abs": ((0.0, -1.0), (0.0, 1.0), (0.0, 1.0)),
    "relu": ((0.0, 0.0), (0.0, 1.0), (0.0, 1.0)),
    "step": ((0.0, 0.0), (1.0, 0.0), (1.0, 0.0)),
    "sgn": ((-1.0, 0.0), (0.0, 0.0), (1.0, 0.0)),
}


def _kinked(name: str, x: Interval) -> Derivatives:
    """Across the kink the slope encloses every difference quotient, and higher derivatives are undefined."""
    constants, slopes = np.array(KINKED[name]).T
    first, last = (1 + (end > 0).astype(int) - (end < 0) for end in (x.lo, x.hi))
    values = Interval(constants[first], constants[last]) if not slopes.any() else _ramp(name, x)
    yield values.only(x.defined)
    jumps = constants[first] != constants[last]
    yield Interval(slopes[first], np.where(jumps, np.inf, slopes[last])).only(x.defined)
    yield from [(0 * x).only(~jumps & (slopes[first] == slopes[last]))] * 3


def _ramp(name: str, x: Interval) -> Interval:
    """The range of abs or of relu."""
    return abs(x) if name == "abs" else -(-x).minimum(Interval(0.0))


FUNCTIONS: dict[str, Callable[[Interval], Derivatives]] = {
    "x": partial(power, Fraction(1)),
    **{f"x^{n}": partial(power, Fraction(n)) for n in (2, 3, 4, 5, 1.5)},
    "1/x": partial(power, Fraction(-1)),
    **{f"1/x^{n}": partial(power, Fraction(-n)) for n in (2, 3, 4, 5)},
    "sqrt": partial(power, Fraction(1, 2)),
    "1/sqrt(x)": partial(power, Fraction(-1, 2)),
    "exp": _exp,
    "log": _log,
    "sin": _sin,
    "cos": _cos,
    "tan": _tan,
    "tanh": _tanh,
    "arcsin": partial(_arcsin, "asin", 1),
    "arccos": partial(_arcsin, "acos", -1),
    "arctan": partial(_arctan, "atan", 1),
    "arctanh": partial(_arctan, "atanh", -1),
    "gaussian": _gaussian,
    "sigmoid": _sigmoid,
    "silu": _silu,
    "gelu": _gelu,
    "softplus": _softplus,
    "sech2": _sech_squared,
    **{name: partial(_kinked, name) for name in KINKED},
}
# These have a value at every real.
TOTAL = frozenset(
    {"x", "x^2", "x^3", "x^4", "x^5", "exp", "sin", "cos", "tanh", "arctan", "gaussian", "sigmoid", "silu"}
    | {"gelu", "softplus", "sech2"}
    | KINKED.keys()
)


def taylor(function: str | int, x: Interval, order: int) -> list[Interval]:
    """Enclose f^(k) / k! on x for k from 0 to `order` <= 4. An integer n stands for x**n."""
    derivatives = power(Fraction(function), x) if isinstance(function, int) else FUNCTIONS[function](x)
    terms = enumerate(islice(derivatives, order + 1))
    return [derivative / math.factorial(k) if k > 1 else derivative for k, derivative in terms]
