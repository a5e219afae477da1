"""Short polynomial constraints that separate points which are to be kept from points which must be left out."""

from collections import Counter
from dataclasses import dataclass, replace
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN
from itertools import combinations_with_replacement, starmap

import numpy as np

from polyverify.arrays import Bools, Floats
from polyverify.digits import exact
from polyverify.model.decimals import short_decimal, short_decimals
from polyverify.spaces.specification import MOST_PAVED_INPUTS

Monomial = tuple[int, ...]  # the inputs that are multiplied, in ascending order
_NEWTON_STEPS = 14
_MOST_CANDIDATES = 64  # monomials in one regression
_RIDGE = 1e-7  # tuned, per point: it keeps the weights finite where the points can be separated


@dataclass(frozen=True)
class Frame:
    """Coordinates about a `centre` with few digits, in which a box reaches about as far as 1."""

    centre: Floats
    radii: Floats

    @staticmethod
    def of(box: Floats) -> "Frame":
        """The frame for a box. A side that holds 0 is not shifted, which keeps the constraints' text short."""
        middles, radii = box.mean(axis=1), 0.5 * np.ptp(box, axis=1)
        short = short_decimals(middles, radii, ROUND_HALF_EVEN)
        return Frame(np.where(np.abs(middles) <= radii, 0, short), radii)

    def monomials(self) -> list[Monomial]:
        """The monomials worth trying.

        With many inputs there are no products, since the Lagrangian rule bounds those loosely.
        """
        free = np.flatnonzero(self.radii > 0).tolist()
        if len(free) > MOST_PAVED_INPUTS:
            return [(side,) * degree for degree in (1, 2) for side in free]
        degrees = (1, 2, 3) if len(free) == 2 else (1, 2)
        return [monomial for degree in degrees for monomial in combinations_with_replacement(free, degree)]

    def features(self, points: Floats, monomials: list[Monomial]) -> Floats:
        """Each monomial at each point, in the frame's coordinates: shape (monomials, n)."""
        scaled = np.ascontiguousarray(((points - self.centre) / np.where(self.radii > 0, self.radii, 1)).T)
        return np.array([scaled[list(monomial)].prod(axis=0) for monomial in monomials])


@dataclass(frozen=True)
class Constraint:
    """Σ weights·monomials ≤ limit, in a frame's coordinates. The left side has a slope of about 1 there."""

    frame: Frame
    monomials: list[Monomial]
    weights: Floats
    limit: float

    def values(self, points: Floats) -> Floats:
        """The left side less the limit at each point, which is at most 0 where the constraint holds."""
        return np.asarray(self.weights @ self.frame.features(points, self.monomials) - self.limit)

    def excluding(self, points: Floats, room: float = 0.0) -> "Constraint":
        """The constraint, tightened as far as is needed to leave out these points with some room."""
        shortfall = float(self.values(points).min(initial=np.inf)) - room
        return replace(self, limit=self.limit + min(0.0, shortfall))

    @property
    def _scales(self) -> Floats:
        """Each monomial's size in the inputs' own units."""
        return np.array([self.frame.radii[list(monomial)].prod() for monomial in self.monomials])

    @property
    def _coefficients(self) -> Floats:
        """The weights in the inputs' own units, with few digits."""
        steps = np.minimum(1e-3, 0.1 * np.abs(self.weights)) / self._scales
        return np.asarray(short_decimals(self.weights / self._scales, steps, ROUND_HALF_EVEN))

    def as_printed(self) -> "Constraint":
        """The constraint that `text` states, up to rounding."""
        limit = short_decimal(self.limit, 1e-4, ROUND_FLOOR)
        return replace(self, weights=self._coefficients * self._scales, limit=limit)

    def text(self) -> str:
        """The constraint as an expression in the inputs x0, x1, and so on, in their own units."""

        def power(side: int, exponent: int) -> str:
            centre = float(self.frame.centre[side])
            base = f"(x{side} {'-' if centre > 0 else '+'} {exact(abs(centre))})" if centre else f"x{side}"
            return base if exponent == 1 else f"{base}**{exponent}"

        terms = []
        for coefficient, monomial in zip(self._coefficients.tolist(), self.monomials, strict=True):
            terms.append("*".join([exact(coefficient), *starmap(power, Counter(monomial).items())]))
        return f"{' + '.join(terms).replace('+ -', '- ')} <= {exact(self.as_printed().limit)}"


def _logistic(features: Floats, signs: Floats, costs: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Weights that make signs·(weights @ features) positive, by damped Newton steps; and the loss's Hessian."""
    ridge = _RIDGE * len(signs) * np.append(1e-3, np.ones(len(features) - 1))

    def loss(weights: Floats) -> float:
        return float(costs @ np.logaddexp(0, -signs * (weights @ features)) + 0.5 * ridge @ weights**2)

    weights, current = start, loss(start)
    for _ in range(_NEWTON_STEPS):
        wrong = 0.5 - 0.5 * np.tanh(0.5 * signs * (weights @ features))
        hessian = (features * (costs * wrong * (1 - wrong))) @ features.T + np.diag(ridge)
        step = np.linalg.solve(hessian, features @ (costs * wrong * signs) - ridge * weights)
        trials = ((weights + share * step, loss(weights + share * step)) for share in 0.5 ** np.arange(12))
        weights, reached = next((trial for trial in trials if trial[1] < current), (weights, current))
        if reached > 0.995 * current:
            break
        current = reached
    return weights, hessian


def separate(
    frame: Frame, points: Floats, kept: Bools, costs: Floats, monomials: list[Monomial], most_terms: int
) -> Constraint:
    """A constraint that leaves out every point that is not `kept`, and as few of the others as it can.

    It is a logistic regression with a cost for each point. Terms are dropped by Wald's statistic, down to
    `most_terms` and on while that loses next to nothing.
    """
    features = frame.features(points, monomials)
    if len(monomials) > _MOST_CANDIDATES:  # keep those that differ most between the two kinds of point
        differences = np.abs(features @ (kept - kept.mean()))
        candidates = np.sort(np.argsort(-differences)[:_MOST_CANDIDATES])
        features, monomials = features[candidates], [monomials[row] for row in candidates]
    features = np.vstack([np.ones(len(points)), features])
    signs, rows = np.where(kept, -1.0, 1.0), np.arange(len(features))
    weights, hessian = _logistic(features, signs, costs, np.zeros(len(rows)))
    allowed = 0.001 * kept.sum()  # what all dropped terms together may add to the loss
    while len(rows) > 2:
        inverse = np.linalg.inv(hessian)
        losses = 0.5 * weights[1:] ** 2 / np.diag(inverse)[1:]
        weakest = 1 + int(losses.argmin())
        allowed -= losses.min()
        if allowed < 0 and len(rows) - 1 <= most_terms:
            break
        compensated = weights - weights[weakest] * inverse[weakest] / inverse[weakest, weakest]
        others = np.arange(len(rows)) != weakest
        weights, rows, hessian = compensated[others], rows[others], hessian[np.ix_(others, others)]
        if len(rows) - 1 <= most_terms:
            weights, hessian = _logistic(features[rows], signs, costs, weights)
    size = float(np.linalg.norm(weights[1:])) or 1.0
    terms = [monomials[row - 1] for row in rows[1:]]
    constraint = Constraint(frame, terms, weights[1:] / size, -weights[0] / size)
    return constraint.as_printed().excluding(points[~kept], 1e-4)
