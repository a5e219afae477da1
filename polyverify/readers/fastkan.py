"""FastKAN's layer of Gaussians."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Graph, Radial, Sum, Term
from polyverify.readers import layernorm
from polyverify.readers.edges import base_terms
from polyverify.readers.reading import Reading


def count_inputs(reading: Reading, path: str) -> int:
    centres = reading.take(path + "rbf.grid", None)
    return reading.tensors[path + "spline_linear.weight"].shape[1] // len(centres)


def read_layer(reading: Reading, path: str, graph: Graph, sources: tuple[int, ...]) -> tuple[int, ...]:
    centres = reading.take(path + "rbf.grid", None)
    weights = reading.take(path + "spline_linear.weight", None, len(sources) * len(centres))
    width, has_base = len(weights), reading.has(path + "base_linear.weight", path + "use_base_update")
    _require_gaussians(reading, path, has_base)
    normalised = sources
    if reading.attribute(path + "use_layernorm") is not False:
        normalised = _normalised(reading, path + "layernorm.", graph, sources)
    basis, targets = Radial(tuple(centres.tolist()), _width(reading, path, centres)), tuple(range(width))
    by_input = weights.reshape(width, len(sources), len(centres))
    terms = [Term(node, targets, basis, by_input[:, i]) for i, node in enumerate(normalised)]
    if not has_base:
        return graph.add(Sum(width, tuple(terms)))
    base_weights = reading.take(path + "base_linear.weight", width, len(sources)).T
    terms += base_terms(sources, reading.base(path + "base_activation"), base_weights)
    has_bias = path + "base_linear.bias" in reading.tensors
    return graph.add(
        Sum(width, tuple(terms), reading.take(path + "base_linear.bias", width) if has_bias else None)
    )


def _normalised(reading: Reading, path: str, graph: Graph, sources: tuple[int, ...]) -> tuple[int, ...]:
    kind = reading.module(path).kind
    if kind.endswith(".LayerNorm") if kind else path + "weight" in reading.tensors:
        return layernorm.read_layer(reading, path, graph, sources)
    return sources  # an Identity in its place is harmless, and anything else stays unexplained


def _require_gaussians(reading: Reading, path: str, has_base: bool) -> None:
    """FasterKAN has the same tensors, less the base, for the basis 1 - tanh^2."""
    kind = reading.module(path + "rbf.").kind
    if not (kind.endswith("RadialBasisFunction") if kind else has_base):
        reading.doubt(
            f"The basis {reading.prefix}{path}rbf may be that of a fork such as FasterKAN",
            "the basis is FastKAN's Gaussian",
        )


def _width(reading: Reading, path: str, centres: Floats) -> float:
    name = path + "rbf.denominator"
    if stored := reading.find(name):
        return abs(reading.take(name, *[1] * len(stored.shape)).item())
    if (recorded := reading.attribute(name)) is not None:
        return abs(float(recorded))
    steps = np.diff(centres)
    if not steps.size:
        raise InputError("A grid of one Gaussian does not give its width; save the whole module.")
    if np.ptp(steps) > 0.1 * abs(steps.mean()):  # loose enough for a uniform grid in bfloat16
        reading.doubt("The Gaussians' centres were trained, which hides their width", "it is their mean step")
    reading.assume("the Gaussians' width is the grid step, which the file does not record")
    return float(abs(centres[-1] - centres[0]) / len(steps))
