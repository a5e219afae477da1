"""efficient-kan's KANLinear."""

from polyverify.model import Graph, Sum
from polyverify.readers.edges import base_terms, require_distinct, spline_terms
from polyverify.readers.reading import Reading


def count_inputs(reading: Reading, path: str) -> int:
    return reading.tensors[path + "spline_weight"].shape[1]


def read_layer(reading: Reading, path: str, graph: Graph, sources: tuple[int, ...]) -> tuple[int, ...]:
    weights = reading.take(path + "spline_weight", None, len(sources), None)
    width, knots = len(weights), reading.take(path + "grid", len(sources), None)
    require_distinct(knots, knots.shape[1] - weights.shape[2] - 1, "efficient-kan")
    scaled = reading.has(path + "spline_scaler", path + "enable_standalone_scale_spline")
    scalers = [reading.take(path + "spline_scaler", width, len(sources)).T] if scaled else []
    base_weights = reading.take(path + "base_weight", width, len(sources)).T
    terms = (
        *spline_terms(sources, knots, weights.swapaxes(0, 1), *scalers),
        *base_terms(sources, reading.base(path + "base_activation"), base_weights),
    )
    return graph.add(Sum(width, terms))
