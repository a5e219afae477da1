"""A formula as a SymPy expression, built from its steps and never from text."""

from collections.abc import Callable, Sequence
from typing import Any

import sympy

from polyverify.model.formula import OPERATORS, Formula, Step
from polyverify.model.functions import POWERS


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + sympy.exp(-x))


def _power(exponent: float) -> Callable[[Any], Any]:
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


def _expression(step: Step, x: list[Any], inputs: Sequence[Any], constant: Callable[[float], Any]) -> Any:
    """One step, from its operands' expressions `x`. f ∧ g is (f + g - sqrt(f² + g² - 2αfg)) / (1 + α)."""
    match step[0]:
        case "input":
            return inputs[step[1]]
        case "const":
            return constant(step[1])
        case "pi":
            return sympy.pi
        case "pow":
            return x[0] ** step[2]
        case "call":
            return FUNCTIONS[step[2]](x[0])
        case operation if operation in OPERATORS:
            return OPERATORS[operation](*x)
    f, g = x
    meet = step[0] in ("and", "min")
    alpha = _decimal(step[3]) if step[0] in ("and", "or") else 1
    if alpha == 1:
        return (sympy.Min if meet else sympy.Max)(f, g, evaluate=False)
    root = sympy.sqrt(f**2 + g**2 - 2 * alpha * f * g)
    return (f + g - root if meet else f + g + root) / (1 + alpha)


def symbols(names: Sequence[str]) -> list[Any]:
    return [sympy.Symbol(name, real=True) for name in names]


def to_sympy(formula: Formula, inputs: Sequence[Any], constant: Callable[[float], Any] = _decimal) -> Any:
    """A formula as a SymPy expression, in which `inputs[i]` stands for node i.

    `constant` converts each constant, by default into the exact rational that it means.
    """
    return formula.walk(lambda step, x: _expression(step, x, inputs, constant))[-1]
