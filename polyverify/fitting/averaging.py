"""A weighted sum of spline networks as one wider network, so that a committee is an ordinary KAN."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.fitting.grids import points_between
from polyverify.fitting.spline_network import DEGREE, SplineLayer, SplineNetwork
from polyverify.model import Clamped


def _on_bases(layer: SplineLayer, bases: Sequence[Clamped]) -> SplineLayer:
    """The same edges, up to rounding, on bases that can represent them."""
    fans = []
    for source, basis in enumerate(bases):
        x = points_between(basis)
        fans.append(np.linalg.lstsq(basis.matrix(x), layer.fan(source, x))[0].T)
    return replace(layer, bases=tuple(bases), coefficients=np.array(fans))


def _refined(basis: Clamped, size: int) -> Clamped:
    """The basis with its longest intervals halved until it has this size."""
    knots = list(basis.knots)
    while len(knots) - 1 + DEGREE < size:
        longest = int(np.argmax(np.diff(knots)))
        knots.insert(longest + 1, (knots[longest] + knots[longest + 1]) / 2)
    return Clamped(DEGREE, tuple(knots))


def _with_hidden_layer(network: SplineNetwork) -> SplineNetwork:
    """An additive network, with each output passed on through a straight edge. Any other as it is."""
    if len(network.layers) > 1:
        return network
    (layer,) = network.layers
    extent = 2 * float(np.abs(layer.coefficients).max(axis=2).sum(axis=0).max()) + 1
    diagonal = np.eye(layer.present.shape[1])
    bases = (Clamped(1, (-extent, extent)),) * len(diagonal)
    straight = SplineLayer(bases, diagonal[..., None] * [-extent, extent], diagonal > 0, diagonal)
    return SplineNetwork((layer, straight))


def _joined(layers: Sequence[SplineLayer], bases: tuple[Clamped, ...], axis: int) -> SplineLayer:
    """The layers side by side: with their sources in a row for axis 0, and with their targets for axis 1."""
    return SplineLayer(
        bases,
        np.concatenate([layer.coefficients for layer in layers], axis),
        np.concatenate([layer.present for layer in layers], axis),
        np.concatenate([layer.smoothing for layer in layers], axis),
    )


def weighted_sum(networks: Sequence[SplineNetwork], weights: Floats) -> SplineNetwork:
    """The sum as a network with one hidden layer, which holds the hidden nodes of them all.

    Each network has at most one hidden layer. Its first layer is straight, or has the knots of the first one's.
    """
    inner, outer = zip(*(_with_hidden_layer(network).layers for network in networks), strict=True)
    first = _joined([_on_bases(layer, inner[0].bases) for layer in inner], inner[0].bases, axis=1)
    size = max(layer.size for layer in outer)
    scaled = []
    for layer, weight in zip(outer, weights, strict=True):
        refined = _on_bases(layer, [_refined(basis, size) for basis in layer.bases])
        scaled.append(replace(refined, coefficients=weight * refined.coefficients))
    last = _joined(scaled, tuple(basis for layer in scaled for basis in layer.bases), axis=0)
    return SplineNetwork((first, last))
