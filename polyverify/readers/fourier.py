"""FourierKAN's layer of cosines and sines."""

from polyverify.model import Function, Graph, Nodes, Sum, Term
from polyverify.readers.reader import Reader

MARKER = "fouriercoeffs"


def read_layer(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add the layer to the graph. Each edge is Σ a[k] · cos(kx) + b[k] · sin(kx), from k = 1.

    The coefficients are indexed [cosine or sine, out, in, k - 1].
    """
    coefficients = reader.take(MARKER, 2, None, len(sources), None)
    _, width, _, frequencies = coefficients.shape
    targets = tuple(range(width))
    terms = tuple(
        Term(source, targets, Function(name, k + 1.0), weights[:, i, k, None])
        for i, source in enumerate(sources)
        for k in range(frequencies)
        for name, weights in zip(("cos", "sin"), coefficients, strict=True)
    )
    if not reader.has("bias", "addbias"):
        return graph.add(Sum(width, terms))
    shape = (width,) if len(reader.tensors["bias"].shape) == 1 else (1, width)
    return graph.add(Sum(width, terms, reader.take("bias", *shape).ravel()))
