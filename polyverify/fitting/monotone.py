"""Spline networks that are monotone in chosen inputs by construction.

A spline rises if its coefficients do. So a network follows an input's trend if the edges that leave the input
do, every later edge rises, and no hidden node leaves the knots of its edges.
"""

from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.fitting.grids import points_between
from polyverify.fitting.spline_network import SplineLayer, SplineNetwork
from polyverify.model import Clamped

# On nodes that run from -1 to 1. A slope of exactly 0 could not be proved through rounding.
LEAST_SLOPE = 1e-3
_MARGIN = 0.02  # of a hidden node's range, by which its knots reach further
_UNSEEN_WEIGHT = 1e-3  # of a point between the knots, against one of the data


def _directions(network: SplineNetwork, trends: Floats) -> list[Floats]:
    """For each layer and source: 1 if its edges must rise, -1 if they must fall, else 0."""
    return [trends, *(np.ones(len(layer.bases)) for layer in network.layers[1:])]


def _least_steps(basis: Clamped) -> Floats:
    """The differences of neighbouring coefficients that give a slope of `LEAST_SLOPE`."""
    knots = np.pad(basis.knots, basis.degree - 1, mode="edge")
    return np.asarray(LEAST_SLOPE * (knots[basis.degree :] - knots[: -basis.degree]) / basis.degree)


@dataclass(frozen=True, eq=False)
class TrendConstraints:
    """The inequalities `signs * (p[places + 1] - p[places]) >= steps` on a network's parameters p."""

    places: Ints
    signs: Floats
    steps: Floats

    @staticmethod
    def of(network: SplineNetwork, trends: Floats) -> "TrendConstraints":
        """The constraints that keep a network to its `trends`: 1 for a rising input, -1 for a falling one, else 0."""
        rows = []
        start = 0
        for layer, directions in zip(network.layers, _directions(network, trends), strict=True):
            for basis, present, direction in zip(layer.bases, layer.present, directions, strict=True):
                steps = _least_steps(basis) if direction else ()
                for _ in range(present.sum()):
                    rows += [(start + place, direction, step) for place, step in enumerate(steps)]
                    start += basis.size
        places, signs, least = np.reshape(rows, (-1, 3)).T
        return TrendConstraints(places.astype(int), signs, least)

    def violations(self, parameters: Floats) -> Floats:
        """By how much each inequality fails, or 0."""
        rises = self.signs * (parameters[self.places + 1] - parameters[self.places])
        return np.maximum(self.steps - rises, 0)

    def jacobian(self, parameters: Floats) -> Floats:
        """The derivatives of the `violations` by the parameters."""
        slopes = np.zeros((len(self.places), len(parameters)))
        failing = np.flatnonzero(self.violations(parameters))
        slopes[failing, self.places[failing]] = self.signs[failing]
        slopes[failing, self.places[failing] + 1] = -self.signs[failing]
        return slopes

    def gradient(self, parameters: Floats) -> Floats:
        """The gradient of the sum of the squared `violations`."""
        pushes = 2 * self.signs * self.violations(parameters)
        by_place = np.bincount(self.places, pushes, len(parameters))
        return np.asarray(by_place - np.roll(by_place, 1), dtype=float)


def _nearest_rising(basis: Clamped, matrix: Floats, values: Floats) -> Floats:
    """The least-squares coefficients among those that rise, by non-negative least squares on their steps."""
    from scipy.optimize import nnls

    floor = np.r_[0, np.cumsum(_least_steps(basis))]
    # The unknowns are a constant, as the difference of two positive parts, and each step above its least.
    sums = np.column_stack([-np.ones(basis.size), np.tri(basis.size)])
    orthogonal, triangle = np.linalg.qr(matrix)
    steps = nnls(triangle @ sums, orthogonal.T @ (values - matrix @ floor), maxiter=50 * basis.size)[0]
    return np.asarray(floor + sums @ steps)


def _monotone_layer(
    layer: SplineLayer, values: Floats, bases: tuple[Clamped, ...], directions: Floats
) -> SplineLayer:
    """The layer on these `bases` that keeps the directions and is nearest on the sources' `values`."""
    coefficients = layer.coefficients.copy()
    for source in np.flatnonzero(directions).tolist():
        basis = bases[source]
        direction = directions[source]
        holds = (direction * np.diff(coefficients[source]) >= 0.9 * _least_steps(basis)).all(axis=1)
        stale = np.flatnonzero(layer.present[source] & ~(holds & (basis == layer.bases[source])))
        if not len(stale):
            continue
        x = np.r_[values[source], points_between(basis)]
        weights = np.where(np.arange(len(x)) < values.shape[1], 1, _UNSEEN_WEIGHT)[:, None]
        matrix = weights * basis.matrix(x)
        rising = direction * weights * layer.fan(source, np.clip(x, *layer.bases[source].grid_range))
        for target in stale:
            coefficients[source, target] = direction * _nearest_rising(basis, matrix, rising[:, target])
    return replace(layer, bases=bases, coefficients=coefficients)


def _covering(basis: Clamped, lo: float, hi: float) -> Clamped:
    """The basis with its end knots moved out as far as is needed to hold lo to hi."""
    margin = _MARGIN * (hi - lo) + 1e-9
    first, last = basis.grid_range
    return Clamped(basis.degree, (min(first, lo - margin), *basis.breaks, max(last, hi + margin)))


def oriented(network: SplineNetwork, trends: Floats) -> SplineNetwork:
    """A random start with each edge that runs against its direction mirrored. Training would only flatten it."""
    layers = []
    for layer, directions in zip(network.layers, _directions(network, trends), strict=True):
        rises = layer.coefficients[..., -1] - layer.coefficients[..., 0]
        signs = np.where(directions[:, None] * rises < 0, -1.0, 1.0)
        layers.append(replace(layer, coefficients=signs[..., None] * layer.coefficients))
    return SplineNetwork(tuple(layers))


def made_monotone(network: SplineNetwork, trends: Floats, x: Floats) -> SplineNetwork:
    """A network near this one on the points `x`, that follows the `trends` on all its first layer's knots."""
    layers: list[SplineLayer] = []
    for layer, directions in zip(network.layers, _directions(network, trends), strict=True):
        bases = layer.bases
        if layers:
            # A spline stays between its least and its greatest coefficient.
            lows = layers[-1].coefficients.min(axis=2).sum(axis=0).tolist()
            highs = layers[-1].coefficients.max(axis=2).sum(axis=0).tolist()
            bases = tuple(map(_covering, bases, lows, highs))
        layers.append(_monotone_layer(layer, x, bases, directions))
        x = layers[-1].forward(x)
    return SplineNetwork(tuple(layers))
