"""ChebyKAN's layer of Chebyshev series."""

from itertools import pairwise

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Chebyshev, Graph, Nodes, Sum, dense_terms
from polyverify.readers.activations import activate
from polyverify.readers.reader import Reader

MARKER = "cheby_coeffs"
SQUASHES = ("tanh", "clamp", "sigmoid", "sin", "none")
_IN_OUT, _OUT_IN = "(in, out, degree)", "(out, in, degree)"


def _layout(reader: Reader) -> str:
    """Choose the order of the coefficients' axes.

    The original stores (in, out, degree). The other order comes first if only it lets the layers' widths
    connect.
    """
    shapes = [tensor.shape for name, tensor in reader.checkpoint.tensors.items() if name.endswith(MARKER)]
    connects = all(first[1] == second[0] for first, second in pairwise(shapes))
    connects_turned = all(first[0] == second[1] for first, second in pairwise(shapes))
    layouts = [_OUT_IN, _IN_OUT] if connects_turned and not connects else [_IN_OUT, _OUT_IN]
    layout = reader.choose("Chebyshev coefficients as", layouts)
    if connects == connects_turned:
        reader.guess(f"the Chebyshev coefficients are stored as {layout}")
    return layout


def _squash(reader: Reader) -> str:
    """The activation that maps a layer's input into [-1, 1], as the user names it or the oracle shows it."""
    if reader.options.squash is None and reader.options.tested:
        name = reader.choose("--squash", SQUASHES, has_default=False)
    elif (name := (reader.options.squash or "").strip().lower()) not in SQUASHES:
        raise InputError(
            "A ChebyKAN's file does not record how each layer squashes its input into [-1, 1]; "
            f"pass --squash with one of {', '.join(SQUASHES)} (the original uses tanh), or pass --samples."
        )
    reader.assume(f"each Chebyshev layer squashes its input with: {name} (--squash)")
    return "identity" if name == "none" else name


def count_inputs(reader: Reader) -> int:
    """How many inputs the layer takes, by the shape of its coefficients."""
    return reader.tensors[MARKER].shape[0 if _layout(reader) == _IN_OUT else 1]


def read_layer(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add the layer to the graph. Each edge is Σ c[k] · T_k(squash(x))."""
    if _layout(reader) == _IN_OUT:
        coefficients = reader.take(MARKER, len(sources), None, None)
    else:
        coefficients = reader.take(MARKER, None, len(sources), None).swapaxes(0, 1)
    _, width, size = coefficients.shape
    if "arange" in reader.tensors and (reader.take("arange", size) != np.arange(size)).any():
        raise InputError(f"{reader.label('arange')} is not 0, 1, 2 and so on; give a plain ChebyKAN.")
    sources = activate(graph, sources, _squash(reader))
    return graph.add(Sum(width, dense_terms(sources, Chebyshev(size - 1), coefficients)))
