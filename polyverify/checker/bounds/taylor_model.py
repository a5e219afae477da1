"""Taylor models: quadratics in a box's own coordinates, with a proved error (proofs/taylor_models.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.ball import Addend, Ball, pairs, term_count
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints

MOST_MIXED = 16  # a model in more variables has their lines and squares, and no mixed terms
Variables = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class TaylorModel:
    """At every point of a box, the quantity lies in `ball`, a quadratic in the sorted `variables`.

    Variable i is the box's side i scaled to [-1, 1], or else the scaled error of node i. Which variables and
    terms a model has follows from the network alone, and never from the boxes.
    """

    variables: Variables
    ball: Ball

    @staticmethod
    def flat(bounds: Interval) -> "TaylorModel":
        """The model that says no more than the bounds."""
        return TaylorModel((), Ball.of(bounds))

    @staticmethod
    def sum(parts: Sequence["Multiple"], shape: tuple[int, ...] | None = None) -> "TaylorModel":
        """Add up multiples of models, as `Ball.sum` does."""
        variables, terms = _union([model for model, _ in parts])
        addends = []
        for model, addend in parts:
            ball, places = model._terms_among(variables)
            addends.append(addend._replace(ball=ball, terms=places))
        return TaylorModel(variables, Ball.sum(addends, terms, shape))

    def multiple(self, weight: Floats | float = 1.0, **options: Any) -> "Multiple":
        """A part for `sum`. The options are those of `Addend`."""
        return self, Addend(self.ball, weight, **options)

    @property
    def error(self) -> Floats:
        """How far the quantity may lie from the quadratic."""
        return self.ball.radius

    @property
    def has_mixed_terms(self) -> bool:
        """Whether the quadratic has products of two different variables."""
        return len(self.ball.midpoint) > term_count(len(self.variables), mixed=False)

    def __getitem__(self, row: int) -> "TaylorModel":
        return TaylorModel(self.variables, self.ball[row])

    def __neg__(self) -> "TaylorModel":
        return TaylorModel(self.variables, -self.ball)

    def __add__(self, other: "TaylorModel") -> "TaylorModel":
        return TaylorModel.sum([self.multiple(), other.multiple()])

    def __mul__(self, other: "TaylorModel") -> "TaylorModel":
        if not (self.variables and other.variables):
            factor, model = (other, self) if self.variables else (self, other)
            return TaylorModel.sum([model.multiple(factor.ball.midpoint[0], weight_radius=factor.error)])
        variables, terms = _union([self, other])
        left, right = self._spread_over(variables, terms), other._spread_over(variables, terms)
        return TaylorModel(variables, left.times(right, len(variables), len(variables) <= MOST_MIXED))

    def affine(self, scale: Interval, shift: Interval) -> "TaylorModel":
        """scale·self + shift."""
        weight, radius = scale.ball()
        parts = [self.multiple(weight, weight_radius=radius), TaylorModel.flat(shift).multiple()]
        return TaylorModel.sum(parts)

    def mean(self, other: "TaylorModel") -> "TaylorModel":
        """(self + other) / 2."""
        return TaylorModel.sum([self.multiple(0.5), other.multiple(0.5)])

    def normalised(self, centre: Floats, scale: Floats) -> "TaylorModel":
        """(self - centre) / scale."""
        return TaylorModel(self.variables, self.ball.normalised(centre, scale))

    def with_error_as(self, variable: int) -> "TaylorModel":
        """The same quantity, whose error is now a multiple of a new variable."""
        zero = np.zeros_like(self.error)
        polynomial = TaylorModel(self.variables, Ball(self.ball.midpoint, zero))
        return polynomial + TaylorModel((variable,), Ball.line(zero, self.error))

    def range(self) -> Interval:
        """Bounds on the quantity over the whole of each box."""
        return self.ball.range(len(self.variables))

    def or_better(self, other: "TaylorModel") -> "TaylorModel":
        """Box by box, whichever of two models of one quantity has the smaller error. NaN loses."""
        variables, terms = _union([self, other])
        own, theirs = self._spread_over(variables, terms), other._spread_over(variables, terms)
        keep = (own.radius <= theirs.radius) | np.isnan(theirs.radius)
        return TaylorModel(variables, own if keep.all() else own.where(keep, theirs))

    def where(self, condition: Any, other: "TaylorModel") -> "TaylorModel":
        """This model on the boxes where the condition holds, and the other elsewhere."""
        variables, terms = _union([self, other])
        own, theirs = self._spread_over(variables, terms), other._spread_over(variables, terms)
        return TaylorModel(variables, own.where(condition, theirs))

    def _terms_among(self, variables: Variables) -> tuple[Ball, Ints | None]:
        """The ball, and the places of its terms in a model of more variables: None for the first places."""
        if not self.variables or self.variables == variables:
            return self.ball, None
        if self.has_mixed_terms and len(variables) > MOST_MIXED:
            separable = self.ball.truncated(term_count(len(self.variables), mixed=False))
            return separable, _places(self.variables, variables, False)
        return self.ball, _places(self.variables, variables, self.has_mixed_terms)

    def _spread_over(self, variables: Variables, terms: int) -> Ball:
        """The ball, with zeros for the other terms of a model in more variables."""
        ball, places = self._terms_among(variables)
        if places is None and len(ball.midpoint) == terms:
            return ball
        midpoint = np.zeros((terms, *ball.radius.shape))
        midpoint[slice(len(ball.midpoint)) if places is None else places] = ball.midpoint
        return Ball(midpoint, ball.radius)


Multiple = tuple[TaylorModel, Addend]


def _union(models: Sequence[TaylorModel]) -> tuple[Variables, int]:
    """The variables of a sum of the models, and its number of terms."""
    variables = tuple(sorted(set().union(*{model.variables for model in models})))
    mixed = len(variables) <= MOST_MIXED and any(model.has_mixed_terms for model in models)
    return variables, term_count(len(variables), mixed)


@lru_cache(4096)
def _places(own: Variables, variables: Variables, mixed: bool) -> Ints:
    """Where each term of a quadratic in `own` stands among those of a quadratic in `variables`."""
    ranks, count = np.searchsorted(variables, own), len(variables)
    i, j = ranks[pairs(len(own) if mixed else 0)]
    return np.concatenate([[0], 1 + ranks, 1 + count + ranks, 1 + 2 * count + i * (i - 1) // 2 + j])
