"""FourierKAN's layer of cosines and sines."""

from polyverify.model import Function, Graph, Sum, Term
from polyverify.readers.operations import Nodes
from polyverify.readers.reading import Reading

MARKER = "fouriercoeffs"


def read_layer(reading: Reading, graph: Graph, sources: Nodes) -> Nodes:
    """The coefficients are indexed [cosine or sine, out, in, frequency - 1]."""
    coefficients = reading.take(MARKER, 2, None, len(sources), None)
    _, width, _, frequencies = coefficients.shape
    targets = tuple(range(width))
    terms = tuple(
        Term(source, targets, Function(name, k + 1.0), weights[:, i, k, None])
        for i, source in enumerate(sources)
        for k in range(frequencies)
        for name, weights in zip(("cos", "sin"), coefficients, strict=True)
    )
    if not reading.has("bias", "addbias"):
        return graph.add(Sum(width, terms))
    shape = (width,) if len(reading.tensors["bias"].shape) == 1 else (1, width)
    return graph.add(Sum(width, terms, reading.take("bias", *shape).ravel()))
