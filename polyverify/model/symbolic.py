"""A formula as a SymPy expression, built from its steps and never from text."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import sympy

from polyverify.model.formula import OPERATORS, Formula, Rules
from polyverify.model.functions import POWERS


def _sigmoid(x: Any) -> Any:
    """The logistic function of an expression."""
    return 1 / (1 + sympy.exp(-x))


def _power(exponent: float) -> Callable[[Any], Any]:
    """The function that raises an expression to this exponent, taken as an exact rational."""
    return lambda x: x ** _decimal(exponent)


FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: _power(exponent) for name, exponent in POWERS.items()},
    **{name: getattr(sympy, name) for name in ("exp", "log", "sin", "cos", "tan", "tanh")},
    **{f"arc{name}": getattr(sympy, f"a{name}") for name in ("sin", "cos", "tan", "tanh")},
    "gaussian": lambda x: sympy.exp(-(x**2)),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "gelu": lambda x: x * (1 + sympy.erf(x / sympy.sqrt(2))) / 2,
    "softplus": lambda x: sympy.log(1 + sympy.exp(x)),
    "sech2": lambda x: 1 - sympy.tanh(x) ** 2,
    "abs": sympy.Abs,
    "relu": lambda x: sympy.Max(x, 0),
    "sgn": sympy.sign,
    "step": lambda x: sympy.Heaviside(x, 1),
}


def _decimal(value: float) -> Any:
    """The exact rational that a float's shortest decimal form stands for."""
    return sympy.Rational(repr(value))


def _r_operation(sign: int, f: Any, g: Any, alpha: float = 1.0) -> Any:
    """(f + g ± sqrt(f² + g² - 2αfg)) / (1 + α): the conjunction for the sign -1, and the disjunction for 1."""
    if alpha == 1:
        return (sympy.Min if sign < 0 else sympy.Max)(f, g, evaluate=False)
    return (f + g + sign * sympy.sqrt(f**2 + g**2 - 2 * _decimal(alpha) * f * g)) / (1 + _decimal(alpha))


_RULES: Rules = OPERATORS | {
    **dict.fromkeys(("and", "min"), partial(_r_operation, -1)),
    **dict.fromkeys(("or", "max"), partial(_r_operation, 1)),
    "pi": lambda: sympy.pi,
    "call": lambda x, name: FUNCTIONS[name](x),
}


def symbols(names: Sequence[str]) -> list[Any]:
    """A real SymPy symbol for each name."""
    return [sympy.Symbol(name, real=True) for name in names]


def to_sympy(formula: Formula, inputs: Sequence[Any], constant: Callable[[float], Any] = _decimal) -> Any:
    """A formula as a SymPy expression, in which `inputs[i]` stands for node i.

    `constant` converts each constant, by default into the exact rational that it means.
    """
    return formula.evaluate(_RULES, inputs.__getitem__, constant)[-1]
