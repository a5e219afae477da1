"""torch's LayerNorm from the model's own nodes, with a number of edges linear in its width."""

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Affine, Basis, Formula, Function, Graph, Pieces, Product, Standardise, Sum, Term
from polyverify.readers.reading import Reading

DEFAULT_EPS = 1e-5


def _mean(graph: Graph, sources: tuple[int, ...], basis: Basis, row: list[float]) -> int:
    """The division is a node of its own, since 1/n as a coefficient would be rounded."""
    total = graph.add(Sum(1, tuple(Term(source, (0,), basis, np.array([row])) for source in sources)))
    return graph.add(Standardise(total, np.zeros(1), np.array([len(sources)], dtype=float)))[0]


def read_layer(reading: Reading, path: str, graph: Graph, sources: tuple[int, ...]) -> tuple[int, ...]:
    width, line = len(sources), Pieces(1)
    if (eps := reading.attribute(path + "eps")) is None:
        reading.assume(f"LayerNorm has torch's default eps, {DEFAULT_EPS}")
        eps = DEFAULT_EPS
    if not eps > 0:
        raise InputError(
            f"{reading.prefix}{path}eps is not positive, so it can divide by 0; use a positive one."
        )
    mean = _mean(graph, sources, line, [0.0, 1.0])
    copies = (Term(source, (i,), line, np.array([[0.0, 1.0]])) for i, source in enumerate(sources))
    shift = Term(mean, tuple(range(width)), line, np.tile([0.0, -1.0], (width, 1)))
    centred = graph.add(Sum(width, (*copies, shift)))
    # As a sum of squares the variance has no negative lower bound, so the root's pole stays out of reach.
    variance = _mean(graph, centred, Function("x^2"), [1.0])
    (shifted,) = graph.add(Affine((variance,), np.ones(1), np.array([eps], dtype=float)))
    # A formula is enclosed on each box afresh. An edge's table could not follow the root down to eps.
    (inverse,) = graph.add(Formula((("input", shifted), ("call", 0, "1/sqrt(x)"))))
    scaled = graph.add(Product(tuple((node, inverse) for node in centred)))
    reading.explain(path)
    scale = reading.take(path + "weight", width) if path + "weight" in reading.tensors else np.ones(width)
    bias = reading.take(path + "bias", width) if path + "bias" in reading.tensors else np.zeros(width)
    return graph.add(Affine(scaled, scale, bias))
