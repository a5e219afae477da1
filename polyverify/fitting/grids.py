"""Moving a spline network onto new knots by least squares, and measuring how rough its edges are."""

from dataclasses import replace
from math import factorial

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.least_squares import least_squares
from polyverify.fitting.spline_network import DEGREE, SplineLayer, SplineNetwork
from polyverify.model import Clamped

_EVEN_SHARE = 0.5  # tuned
_LEAST_SPACING = 1e-3  # relative to even spacing
_CONSTANT = 1e-6  # a node that varies less has no range to put knots on
_FAR = 0.3  # tuned: the distance beyond the data, relative to their range, that gets a knot of its own
_GROWTH = 5.0  # from one such interval to the next
_MOST_EXTRA = 3
_PROBE_WEIGHT = 1e-6
_ORDERS = {1: 1e-2, 2: 1e-1, 3: 1.0}  # tuned: the weight of each derivative in the roughness


def points_between(basis: Clamped) -> Floats:
    """Enough points on each interval to determine a spline, the knots among them."""
    intervals = len(basis.knots) - 1
    return np.interp(np.linspace(0, intervals, 4 * intervals + 1), np.arange(intervals + 1), basis.knots)


def _inner_knots(seen: Floats, intervals: int) -> Floats:
    """Knots over the range of the `seen` values: quantiles of a mixture of their distribution and the even one."""
    values, counts = np.unique(seen, return_counts=True)
    if np.ptp(values) < _CONSTANT:
        return np.linspace(values[0] - 1, values[0] + 1, intervals + 1)
    ranks = np.cumsum(counts) - counts / 2
    mixture = sum(w * (v - v[0]) / np.ptp(v) for w, v in ((_EVEN_SHARE, values), (1 - _EVEN_SHARE, ranks)))
    knots: Floats = np.interp(np.linspace(0, 1, intervals + 1), mixture, values)
    return knots + _LEAST_SPACING * (np.linspace(values[0], values[-1], intervals + 1) - knots)


def _bases(seen: Floats, reached: Floats, intervals: int) -> tuple[Clamped, ...]:
    """A basis for each node, all of one size, on its `seen` values and out to all that it has `reached`.

    Far beyond the data, extra knots let an edge level off.
    """
    spans = np.ptp(seen, axis=1, keepdims=True)
    gaps = np.column_stack([seen.min(axis=1) - reached.min(axis=1), reached.max(axis=1) - seen.max(axis=1)])
    ratios = np.divide(gaps, _FAR * spans, out=np.zeros_like(gaps), where=spans >= _CONSTANT)
    extras = np.ceil(np.log(np.maximum(ratios, 1)) / np.log(_GROWTH)).clip(0, _MOST_EXTRA).astype(int)
    total = intervals + extras.sum(axis=1).max()
    bases = []
    for values, gap, extra in zip(seen, gaps, extras, strict=True):
        knots = _inner_knots(values, total - extra.sum())
        below, above = (g * _GROWTH ** -np.arange(max(n, 1.0)) for g, n in zip(gap, extra, strict=True))
        middle = knots[int(not extra[0]) : len(knots) - int(not extra[1])]
        extended = np.r_[knots[0] - below, middle, knots[-1] + above[::-1]]
        bases.append(Clamped(DEGREE, tuple(extended.tolist())))
    return tuple(bases)


def regrid(kan: SplineNetwork, x: Floats, probes: Floats, intervals: int) -> SplineNetwork:
    """Nearly the same function on knots that follow the points `x` and span the `probes` too.

    Hidden nodes are rescaled to run from -1 to 1 on `x`, so that one measure of roughness suits them all.
    """
    trace = kan.trace(np.hstack([x, probes]))
    count = x.shape[1]
    weights = np.r_[np.ones(count), np.full(probes.shape[1], _PROBE_WEIGHT)]
    layers: list[SplineLayer] = []
    for layer, old in zip(kan.layers, trace, strict=False):
        new = old
        if layers:
            lo, hi = old[:, :count].min(axis=1), old[:, :count].max(axis=1)
            centre, radius = (lo + hi) / 2, np.where(hi - lo > 1e-9, (hi - lo) / 2, 1)
            layers[-1] = _rescaled(layers[-1], centre, radius)
            new = (old - centre[:, None]) / radius[:, None]
        bases = _bases(new[:, :count], new, intervals)
        fans = []
        for source, basis in enumerate(bases):
            penalty = 1e-10 * (roughness(basis) + np.eye(basis.size))
            edges = layer.fan(source, old[source])
            fans.append(least_squares(basis.matrix(new[source]), edges, weights[:, None], penalty))
        layers.append(replace(layer, bases=bases, coefficients=np.array(fans)))
    return SplineNetwork(tuple(layers))


def _rescaled(layer: SplineLayer, centre: Floats, radius: Floats) -> SplineLayer:
    """The layer whose nodes are (node - centre) / radius. Its edges share each node's constant evenly."""
    means = layer.coefficients.mean(axis=2)
    share = (means.sum(axis=0) - centre) / np.maximum(layer.present.sum(axis=0), 1)
    coefficients = (layer.coefficients + (share - means)[..., None]) / radius[:, None]
    return replace(layer, coefficients=coefficients * layer.present[..., None])


def roughness(basis: Clamped) -> Floats:
    """The matrix R for which cᵀRc is an edge's roughness: a weighted sum of the integrals of its squared
    derivatives.
    """
    lengths = np.diff(basis.knots)
    relief = np.minimum(1, lengths * len(lengths) / 2)  # where the data are dense, an edge may turn faster
    active = basis.degree + 1  # the basis functions that are not 0 on an interval
    blocks = np.zeros((len(lengths), active, active))
    for order, weight in list(_ORDERS.items())[: basis.degree]:
        left = np.arange(active - order)
        derivative = basis.local.powers[..., order:] * [factorial(d + order) / factorial(d) for d in left]
        exponents = left[:, None] + left + 1
        moments = lengths[:, None, None] ** exponents / exponents
        scale = weight * relief[:, None, None] ** (2 * order - 1)
        blocks += scale * (derivative @ moments @ derivative.transpose(0, 2, 1))
    matrix = np.zeros((basis.size, basis.size))
    for first, block in zip(basis.local.first, blocks, strict=True):
        matrix[first : first + active, first : first + active] += block
    return matrix
