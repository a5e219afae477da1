"""A node on a batch of boxes: an interval and a form, each of which tightens the other (proofs/forms.md)."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.bounds.forms import Form, combination
from polyverify.checker.network.edges import mapped
from polyverify.checker.network.formula import Arithmetic


@dataclass(frozen=True, eq=False)
class Enclosure:
    """`bounds` alone says whether the quantity is defined. Where it is, the form holds too."""

    bounds: Interval
    form: Form

    @staticmethod
    def of(bounds: Interval, form: Form) -> "Enclosure":
        bounds = bounds.narrowed(form.range())
        return Enclosure(bounds, form.or_better(Form.flat(bounds)))

    @staticmethod
    def flat(bounds: Interval) -> "Enclosure":
        return Enclosure(bounds, Form.flat(bounds))

    def __getitem__(self, row: int) -> "Enclosure":
        return Enclosure(self.bounds[row], self.form[row])

    def __neg__(self) -> "Enclosure":
        return Enclosure(-self.bounds, -self.form)

    def __add__(self, other: "Enclosure") -> "Enclosure":
        return Enclosure.of(self.bounds + other.bounds, self.form + other.form)

    def __mul__(self, other: "Enclosure") -> "Enclosure":
        return Enclosure.of(self.bounds * other.bounds, self.form * other.form)

    def mapped(self, a: Fraction, b: Fraction) -> "Enclosure":
        if a == 1 and b == 0:
            return self
        return Enclosure(mapped(self.bounds, a, b), self.form.affine(Interval.exact(a), Interval.exact(b)))

    def narrowed(self, other: "Enclosure") -> "Enclosure":
        """With another enclosure of the same quantity, which counts only where it is defined."""
        form = Form(other.form.terms, np.where(other.bounds.defined, other.form.error, np.nan))
        return Enclosure(self.bounds.narrowed(other.bounds), self.form.or_better(form))


def _apply(function: str | int, x: Enclosure) -> Enclosure:
    """Taylor's theorem about the centre of the bounds, with Lagrange's remainder of order 3."""
    whole = taylor(function, x.bounds, 3)
    if function == 2:
        return Enclosure.of(whole[0], x.form * x.form)
    centre, radius = x.bounds.ball()
    reach, offset = Interval(-radius, radius), x.form.normalised(centre, np.ones_like(radius))
    value, slope, bend = taylor(function, Interval(centre), 2)
    # t³ is within r³/4 of 3r²t/4.
    slope = slope + whole[3] * (0.75 * Interval(radius) ** 2)
    (c1, _), (c2, _) = slope.ball(), bend.ball()
    rest = value + (slope - c1) * reach + (bend - c2) * reach**2 + 0.25 * whole[3] * reach**3
    return Enclosure.of(whole[0], combination(*rest.ball(), [(c1, offset), (c2, offset * offset)]))


def _conjoin(f: Enclosure, g: Enclosure, alpha: Fraction) -> Enclosure:
    lean = f + g.mapped(-alpha, Fraction(0))
    if alpha == 1:
        root = _apply("abs", lean)
    else:
        root = _apply("sqrt", _apply(2, lean) + _apply(2, g).mapped(1 - alpha**2, Fraction(0)))
    printed = (f + g + -root).mapped(1 / (1 + alpha), Fraction(0))
    return Enclosure.flat(conjunction(f.bounds, g.bounds, alpha)).narrowed(printed)


ENCLOSURES = Arithmetic[Enclosure](Enclosure.flat, _apply, _conjoin)
