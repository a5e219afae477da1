"""ChebyKAN's layer of Chebyshev series."""

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Basis, Chebyshev, Function, Graph, Pieces, Sum, Term
from polyverify.readers.reading import Reading

MARKER = "cheby_coeffs"
SQUASHES: dict[str, tuple[Basis, list[float]] | None] = {
    "tanh": (Function("tanh"), [1.0]),
    "clamp": (Pieces(1, (-1.0, 1.0)), [-1.0, 0.0, -1.0, 1.0, 1.0, 0.0]),
    "sigmoid": (Function("sigmoid"), [1.0]),
    "sin": (Function("sin"), [1.0]),
    "none": None,
}


def count_inputs(reading: Reading, path: str) -> int:
    return reading.tensors[path + MARKER].shape[0]


def read_layer(reading: Reading, path: str, graph: Graph, sources: tuple[int, ...]) -> tuple[int, ...]:
    coefficients = reading.take(path + MARKER, len(sources), None, None)
    _, width, size = coefficients.shape
    if path + "arange" in reading.tensors and (reading.take(path + "arange", size) != np.arange(size)).any():
        raise InputError(f"{reading.prefix}{path}arange is not 0, 1, 2 and so on; give a plain ChebyKAN.")
    if (name := (reading.options.squash or "").strip().lower()) not in SQUASHES:
        raise InputError(
            "A ChebyKAN's file does not record how each layer squashes its input into [-1, 1]; "
            f"pass --squash with one of {', '.join(SQUASHES)} (the original uses tanh), or pass --samples."
        )
    reading.assume(f"each Chebyshev layer squashes its input with: {name} (--squash)")
    if squash := SQUASHES[name]:
        terms = (Term(source, (i,), squash[0], np.array([squash[1]])) for i, source in enumerate(sources))
        sources = graph.add(Sum(len(sources), tuple(terms)))
    basis, targets = Chebyshev(size - 1), tuple(range(width))
    series = (Term(source, targets, basis, rows) for source, rows in zip(sources, coefficients, strict=True))
    return graph.add(Sum(width, tuple(series)))
