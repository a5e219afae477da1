"""The roughness penalty, and the choice of its weight for each edge from the data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from polyverify.arrays import Floats
from polyverify.fitting.grids import roughness
from polyverify.training.network import GatedNetwork

_POOLING = 0.1  # tuned: how strongly each edge's weight is drawn to that of its source's edges
_COMMON_POOLING = 1e-3  # tuned: small, so that an input that explains nothing can be shrunk away
_USUAL_SIZE = 0.5  # tuned: the spread of an edge's coefficients, relative to the target's
_WEIGHTS = 1e-18, 1e5


@dataclass(frozen=True, eq=False)
class Block:
    """The edges that leave one node: their place among the parameters, their roughness and its weights."""

    place: slice
    roughness: Floats
    weights: Floats
    ridge: float

    @cached_property
    def matrices(self) -> Floats:
        """Each edge's quadratic form. The ridge holds back large edges that cancel each other."""
        size = len(self.roughness)
        return self.weights[:, None, None] * self.roughness + self.ridge * (np.eye(size) - 1 / size) / size

    def edges(self, parameters: NDArray[Any]) -> NDArray[Any]:
        """This block's part of a vector over the parameters, as a view of shape (edges, size)."""
        return parameters[self.place].reshape(len(self.weights), len(self.roughness))


@dataclass(frozen=True, eq=False)
class Penalty:
    """The quadratic form that adds up each edge's weight times its roughness."""

    blocks: tuple[Block, ...]
    size: int

    @staticmethod
    def of(network: GatedNetwork) -> "Penalty":
        """The penalty on a network's parameters, with its present weights and knots."""
        blocks = []
        start = 0
        ridge = 0.0 if network.is_linear else network.noise / _USUAL_SIZE**2
        for layer in (layer for branch in network.branches for layer in branch.kan.layers):
            for basis, present, weights in zip(layer.bases, layer.present, layer.smoothing, strict=True):
                stop = start + int(present.sum()) * basis.size
                blocks.append(Block(slice(start, stop), roughness(basis), weights[present], ridge))
                start = stop
        return Penalty(tuple(blocks), len(network.parameters))

    def times(self, parameters: Floats) -> Floats:
        """The form's matrix times a vector, without building the matrix."""
        product = np.zeros(self.size)
        for block in self.blocks:
            block.edges(product)[:] = np.einsum("eab,eb->ea", block.matrices, block.edges(parameters))
        return product

    def dense(self) -> Floats:
        """The form's whole matrix. The parameters after the edges', which belong to the gates, cost nothing."""
        edges = block_diag(*(matrix for block in self.blocks for matrix in block.matrices))
        return np.pad(edges, (0, self.size - len(edges)))


def _pooled(values: Floats, sizes: list[int]) -> Floats:
    """Each edge's value, drawn towards the mean over its source's edges, and more weakly to that of all."""
    sources = np.repeat(np.arange(len(sizes)), sizes)
    by_source = np.bincount(sources, values, len(sizes)) / np.maximum(sizes, 1)
    return np.asarray(values + _POOLING * by_source[sources] + _COMMON_POOLING * values.mean())


def retuned(network: GatedNetwork, penalty: Penalty, determined: Floats, variance: float) -> GatedNetwork:
    """One step of MacKay's evidence rule: weight = noise variance * degrees of freedom / roughness.

    `determined` says for each parameter how far the data, and not the penalty, fix it: from 0 to 1.
    """
    freedom = np.concatenate([block.edges(determined).sum(axis=1) for block in penalty.blocks]).clip(1e-3)
    coefficients = [(block.edges(network.parameters), block.roughness) for block in penalty.blocks]
    rough = np.concatenate([np.sum(c @ matrix * c, axis=1) for c, matrix in coefficients]).clip(1e-30)
    sizes = [len(block.weights) for block in penalty.blocks]
    pooled = _pooled(freedom, sizes) / _pooled(rough, sizes)
    if network.is_linear:  # a single slope says too little about its own weight, so all share one
        pooled[:] = freedom.sum() / rough.sum()
    weights = np.clip(variance * pooled, *_WEIGHTS)
    for place, branch in enumerate(network.branches):
        network = network.with_kan(place, branch.kan.with_smoothing(weights[: branch.kan.edges]))
        weights = weights[branch.kan.edges :]
    return replace(network, noise=variance)
