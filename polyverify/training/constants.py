"""Fitting the constants of a SymPy expression to data, and rounding them as far as the data allow."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.fitting.levenberg import levenberg_marquardt
from polyverify.model import Model
from polyverify.model.expressions import parse_formula
from polyverify.progress import Deadline

_CHANCE = 12  # the rise in the squared error, in noise variances, that fixing a constant may cause
_TRIES = 4
_EXACT = 1e-10  # an RMSE, relative to the spread, below which the data's own rounding decides


def _opened(expression: Any, values: dict[Any, float]) -> Any:
    """The expression with a new symbol for each float, whose value goes into `values`."""
    if expression.is_Float:
        symbol = sympy.Symbol(f"#{len(values)}")
        values[symbol] = float(expression)
        return symbol
    if not expression.has(sympy.Float):
        return expression
    return expression.func(*(_opened(part, values) for part in expression.args), evaluate=False)


def _zero(value: float) -> Iterator[Any]:
    """Propose 0 for a constant. `_whole`, `_simple` and `_short` propose other values, the simplest first."""
    yield sympy.S.Zero


def _whole(value: float) -> Iterator[Any]:
    """Propose the nearest whole number, unless it is 0 or large."""
    if 0 < abs(round(value)) <= 1000:
        yield sympy.Integer(round(value))


def _simple(value: float) -> Iterator[Any]:
    """Propose nearby fractions with a denominator of at most 6, and such multiples of π."""
    for unit in (sympy.S.One, sympy.pi):
        ratio = Fraction(value / float(unit)).limit_denominator(6)
        if 0 < abs(ratio.numerator) <= 24:
            yield sympy.Rational(ratio.numerator, ratio.denominator) * unit


def _short(value: float) -> Iterator[Any]:
    """Propose the value to 1, 2, ... significant digits."""
    return (sympy.Rational(f"{value:.{digits}g}") for digits in range(1, 13))


@dataclass(frozen=True, eq=False)
class Fitted:
    """An expression with fitted constants, and its sum of squared errors, `squares`.

    `template` has a symbol for each of the `values`; `slopes` is the Jacobian by them.
    """

    template: Any
    values: dict[Any, float]
    squares: float
    slopes: Floats

    def expression(self, fixed: dict[Any, Any] | None = None) -> Any:
        """The template with its values put in, or for some symbols those in `fixed`."""
        numbers = {symbol: sympy.Float(value) for symbol, value in self.values.items()}
        return self.template.xreplace(numbers | (fixed or {}))

    def stiffness(self) -> dict[Any, float]:
        """For each constant, the rise in `squares` per squared change in it, once the others have adapted."""
        norms = np.linalg.norm(self.slopes, axis=0) + 1e-300
        unit = np.vstack([self.slopes / norms, 1e-14 * np.eye(len(norms))])
        _, singular, right = np.linalg.svd(unit, full_matrices=False)
        variances = np.sum((right / singular[:, None]) ** 2, axis=0)  # the diagonal of (JᵀJ)⁻¹, scaled
        return dict(zip(self.values, norms**2 / variances, strict=True))


@dataclass(frozen=True, eq=False)
class Samples:
    """The rows to which a formula is fitted: `x` has a row of values for each of the `symbols`, and `y` the
    target.
    """

    symbols: Sequence[Any]
    x: Floats
    y: Floats

    def fit(self, expression: Any, deadline: Deadline, steps: int = 100) -> Fitted | None:
        """Fit the expression's floats by Levenberg-Marquardt. None if it is undefined on the samples."""
        if expression.has(sympy.I, sympy.zoo, sympy.nan, sympy.oo, -sympy.oo):
            return None
        values: dict[Any, float] = {}
        template = _opened(expression, values)
        nodes = [symbol.name for symbol in (*values, *self.symbols)]
        try:
            model = Model(len(nodes), (parse_formula(template, nodes),), (len(nodes),))
        except InputError:  # SymPy has brought in a function that formulas lack, such as a real part
            return None

        def trace(constants: Floats) -> Floats:
            return model.values(np.vstack([np.repeat(constants[:, None], len(self.y), axis=1), self.x]).T)

        def slopes(constants: Floats) -> Floats:
            adjoints = model.adjoints(trace(constants), len(nodes))
            return np.nan_to_num(adjoints[: len(values)].T, posinf=0, neginf=0)

        start = np.array(list(values.values()))
        norms = np.linalg.norm(slopes(start), axis=0)  # the user's units may differ by many powers of ten
        norms[norms == 0] = 1
        found = levenberg_marquardt(
            lambda p: trace(p / norms)[-1] - self.y,
            lambda p: slopes(p / norms) / norms,
            start * norms,
            steps=steps,
            tolerance=1e-3,
            deadline=deadline,
            damping=1e-7,
        )
        if not math.isfinite(found.cost):
            return None
        best = found.parameters / norms
        return Fitted(template, dict(zip(values, best.tolist(), strict=True)), found.cost, slopes(best))

    def rounded(self, fit: Fitted, tidy: Callable[[Any], Any], deadline: Deadline) -> Any:
        """Fix one constant after another at the simplest value that the samples cannot tell from it."""
        for proposals in (_zero, _whole, _simple, _zero, _short):
            while not deadline.passed and (simpler := self._fix_one(fit, proposals, tidy, deadline)):
                fit = simpler
        return fit.expression()

    def _fix_one(
        self,
        fit: Fitted,
        proposals: Callable[[float], Iterator[Any]],
        tidy: Callable[[Any], Any],
        deadline: Deadline,
    ) -> Fitted | None:
        """The fit with one more constant at a proposed value, if the error then rises by no more than chance."""
        noise = fit.squares / max(len(self.y) - len(fit.values), 1)
        allowed = _CHANCE * noise + _EXACT**2 * float(self.y.var()) * len(self.y)
        options = []
        for symbol, stiffness in fit.stiffness().items():
            value = fit.values[symbol]
            rises = ((stiffness * (float(simple) - value) ** 2, simple) for simple in proposals(value))
            options += [(rise, symbol, simple) for rise, simple in rises if rise <= allowed][:1]
        for _, symbol, simple in sorted(options, key=lambda option: option[0])[:_TRIES]:
            trial = self.fit(tidy(fit.expression({symbol: simple})), deadline, steps=8)
            if trial and len(trial.values) < len(fit.values) and trial.squares <= fit.squares + allowed:
                return trial
        return None
