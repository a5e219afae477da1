import math
from itertools import islice
from types import SimpleNamespace

import pytest
import sympy as sp
import z3

from polyverify.checker.arithmetic import functions as elementary
from polyverify.checker.arithmetic.transcendental import EXP_DEGREE, EXP_MARGIN
from proofs.prover import holds

x = sp.Symbol("x", positive=True)
SIGMOID = 1 / (1 + sp.exp(-x))
MEANINGS = {
    **{name: getattr(sp, name)(x) for name in ("exp", "log", "sin", "cos", "tan", "sqrt")},
    **{f"arc{name}": getattr(sp, f"a{name}")(x) for name in ("sin", "cos", "tan", "tanh")},
    **{f"x^{n}": x ** sp.Rational(n) for n in (2, 3, 4, 5, 1.5)},
    **{f"1/x^{n}": x**-n for n in (2, 3, 4, 5)},
    "x": x,
    "1/x": 1 / x,
    "1/sqrt(x)": 1 / sp.sqrt(x),
    "tanh": (sp.exp(2 * x) - 1) / (sp.exp(2 * x) + 1),
    "gaussian": sp.exp(-(x**2)),
    "sigmoid": SIGMOID,
    "silu": x * SIGMOID,
    "gelu": x * (1 + sp.erf(x / sp.sqrt(2))) / 2,
    "softplus": sp.log(1 + sp.exp(x)),
    "sech2": 1 - ((sp.exp(2 * x) - 1) / (sp.exp(2 * x) + 1)) ** 2,
}


@pytest.fixture
def on_symbols(monkeypatch):
    """Replace the checker's enclosures by what they enclose."""

    class Exact:
        exact = staticmethod(sp.Rational)

        def __new__(cls, lo, hi=None):
            return sp.Rational(lo)

    meanings = SimpleNamespace(exp=sp.exp, sin=sp.sin, cos=sp.cos, tan=sp.tan, Interval=Exact)
    meanings.sigmoid, meanings.ends_hull = lambda v: SIGMOID.subs(x, v), lambda name, v: getattr(sp, name)(v)
    meanings.softplus = lambda v: sp.log(1 + sp.exp(v))
    meanings.PI = sp.pi
    for name, meaning in vars(meanings).items():
        monkeypatch.setattr(elementary, name, meaning)
    for name, meaning in {"sqrt": sp.sqrt, "only": lambda v, _: v, "narrowed": lambda v, _: v}.items():
        monkeypatch.setattr(
            sp.Expr, name, lambda *arguments, meaning=meaning: meaning(*arguments), raising=False
        )
    monkeypatch.setattr(sp.Expr, "lo", 1, raising=False)


def equal(left, right):
    return (
        sp.cancel(sp.together(sp.nsimplify(left, rational=True) - right)) == 0
        or sp.simplify(left - right) == 0
    )


def test_every_smooth_function_has_a_meaning():
    assert MEANINGS.keys() == elementary.FUNCTIONS.keys() - elementary.KINKED.keys()


@pytest.mark.parametrize("name", MEANINGS)
def test_derivatives(on_symbols, name):
    derivatives = list(islice(elementary.FUNCTIONS[name](x), 5))
    assert len(derivatives) == 5
    for order, derivative in enumerate(derivatives):
        assert equal(derivative, MEANINGS[name].diff(x, order))
    assert not equal(derivatives[1], -MEANINGS[name].diff(x))


def test_the_error_of_exp():
    def relative_error(degree):
        reach, roundings = sp.Rational(1, 16), (2 * degree + 1) * sp.Rational(1, 2**53)
        error = sp.exp(2 * reach) * (
            reach ** (degree + 1) / math.factorial(degree + 1) + roundings / (1 - roundings)
        )
        return error / (1 - error)

    assert relative_error(EXP_DEGREE) < sp.Rational(EXP_MARGIN) < relative_error(EXP_DEGREE - 2)


def test_softplus_without_overflow():
    """For x > 0 the exponentials of both forms agree. For x <= 0 the forms are the same."""
    assert sp.expand(sp.exp(x) * (1 + sp.exp(-x))) == 1 + sp.exp(x)


def test_the_sigmoid_s_slope():
    s = z3.Real("s")
    assert holds(s * (1 - s) <= 0.25) and not holds(s * (1 - s) <= 0.24)
