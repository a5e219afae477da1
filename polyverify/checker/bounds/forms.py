"""Second-order forms: quadratics in a box's own coordinates, with a proved error (proofs/forms.md)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, inflate
from polyverify.checker.bounds.patches import peak

# With each coordinate s[i] in [-1, 1]: () is 1, (i,) is s[i], (i, j) is s[i]*s[j] for i < j, and (i, i) is
# T2(s[i]). None of them exceeds 1 in size.
Monomial = tuple[int, ...]
_NONE = np.array(0.0)


@dataclass(frozen=True, eq=False)
class Form:
    """At every point of a box, the quantity is within `error` of the sum of its terms there."""

    terms: dict[Monomial, Floats]
    error: Floats

    @staticmethod
    def flat(bounds: Interval) -> "Form":
        centre, radius = bounds.ball()
        return Form({(): centre}, radius)

    @cached_property
    def sizes(self) -> list[Any]:
        """The sums of the absolute coefficients of degree 0, 1 and 2."""
        sizes: list[Any] = [0.0, 0.0, 0.0]
        for monomial, coefficient in self.terms.items():
            sizes[len(monomial)] += np.abs(coefficient)
        return sizes

    @cached_property
    def size(self) -> Floats:
        return np.asarray(sum(self.sizes))

    def __getitem__(self, row: int) -> "Form":
        return Form(
            {monomial: coefficient[row] for monomial, coefficient in self.terms.items()}, self.error[row]
        )

    def __neg__(self) -> "Form":
        return Form({monomial: -coefficient for monomial, coefficient in self.terms.items()}, self.error)

    def __add__(self, other: "Form") -> "Form":
        terms = dict(self.terms)
        for monomial, coefficient in other.terms.items():
            _add(terms, monomial, coefficient)
        return Form(terms, inflate(self.error + other.error, self.size + other.size, len(terms)))

    def __mul__(self, other: "Form") -> "Form":
        squaring = other is self  # then each mixed product is made once, and doubled
        own, others = self.terms[()], other.terms[()]
        factor = 2 * own if squaring else own
        terms = {monomial: factor * coefficient for monomial, coefficient in other.terms.items() if monomial}
        terms[()] = own * others
        lines = [(monomial[0], c) for monomial, c in other.terms.items() if len(monomial) == 1]
        for monomial, coefficient in self.terms.items():
            if monomial and not squaring:
                _add(terms, monomial, others * coefficient)
            if len(monomial) == 1:
                i, mixed = monomial[0], 2 * coefficient if squaring else coefficient
                for j, line in lines:
                    if i == j:
                        half = 0.5 * (coefficient * line)  # s² = (T2 + 1)/2
                        _add(terms, (), half)
                        _add(terms, (i, i), half)
                    elif i < j or not squaring:
                        _add(terms, (min(i, j), max(i, j)), mixed * line)
        (_, line, square), (_, other_line, other_square) = self.sizes, other.sizes
        dropped = line * other_square + square * (other_line + other_square)
        carried = self.error * (other.size + other.error) + other.error * self.size
        return Form(terms, inflate(dropped + carried, self.size * other.size, 3 * len(terms)))

    def affine(self, scale: Interval, shift: Interval) -> "Form":
        (slope, spread), (constant, error) = scale.ball(), shift.ball()
        error = inflate(error + spread * (self.size + self.error), 0.0, len(self.terms))
        return combination(constant, error, [(slope, self)])

    def normalised(self, centre: Floats, radius: Floats) -> "Form":
        """(self - centre) / radius. Subtracting first keeps the rounding small against a narrow window."""
        terms = {monomial: (c if monomial else c - centre) / radius for monomial, c in self.terms.items()}
        size = np.abs(terms[()]) + (self.sizes[1] + self.sizes[2]) / radius
        return Form(terms, inflate(self.error / radius, size, len(terms)))

    def range(self) -> Interval:
        """Coordinate by coordinate, after |s[i]*s[j]| <= (T2(s[i]) + 1)/4 + (T2(s[j]) + 1)/4."""
        mixed: dict[Monomial, Floats] = {}
        for monomial, coefficient in self.terms.items():
            if len(set(monomial)) == 2:
                quarter = 0.25 * np.abs(coefficient)
                _add(mixed, monomial[:1], quarter)
                _add(mixed, monomial[1:], quarter)
        above = below = inflate(self.error, self.size, 2 * len(self.terms))
        for i in sorted({i for monomial in self.terms for i in monomial}):
            line, square, extra = (
                self.terms.get((i,), _NONE),
                self.terms.get((i, i), _NONE),
                mixed.get((i,), _NONE),
            )
            above, below = (
                above + (peak(line, extra + square) + extra),
                below + (peak(line, extra - square) + extra),
            )
        return Interval(self.terms[()] - below, self.terms[()] + above)

    def or_better(self, other: "Form") -> "Form":
        """Box by box, whichever of two forms of one quantity has the smaller error. NaN loses."""
        keep = (self.error <= other.error) | np.isnan(other.error)
        if keep.all():
            return self
        monomials = {**self.terms, **other.terms}
        terms = {
            key: np.where(keep, self.terms.get(key, 0.0), other.terms.get(key, 0.0)) for key in monomials
        }
        return Form(terms, np.where(keep, self.error, other.error))


def _add(terms: dict[Monomial, Floats], monomial: Monomial, coefficient: Floats) -> None:
    terms[monomial] = terms[monomial] + coefficient if monomial in terms else coefficient


def combination(constant: Floats, error: Floats, parts: Sequence[tuple[Floats, Form]]) -> Form:
    """(constant ± error) plus the sum of weight * form."""
    terms: dict[Monomial, Floats] = {(): constant}
    for weight, form in parts:
        for monomial, coefficient in form.terms.items():
            _add(terms, monomial, weight * coefficient)
        # The rounding of the products and of their sums rides on each form's own error.
        error = error + np.abs(weight) * inflate(form.error, form.size, len(parts) + len(form.terms))
    return Form(terms, inflate(error, np.abs(constant), len(parts)))
