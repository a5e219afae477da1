"""efficient-kan's KANLinear."""

import numpy as np

from polyverify.model import Graph, Nodes, Sum
from polyverify.readers.edges import base_terms, require_distinct, spline_terms
from polyverify.readers.reader import Reader

MARKER = "spline_weight"


def read_layer(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add the layer to the graph. Each edge is base_weight · base(x) + spline_scaler · spline(x)."""
    weights = reader.take(MARKER, None, len(sources), None)
    width = len(weights)
    grid = reader.find("grid")
    if grid and grid.shape[:-1] in ((), (1,)):  # one row that all inputs share
        knots = np.tile(reader.take("grid", *grid.shape), (len(sources), 1))
    else:
        knots = reader.take("grid", len(sources), None)
    require_distinct(knots, knots.shape[1] - weights.shape[2] - 1, "efficient-kan")
    scaled = reader.has("spline_scaler", "enable_standalone_scale_spline")
    scalers = [reader.take("spline_scaler", width, len(sources)).T] if scaled else []
    base_weights = reader.take("base_weight", width, len(sources)).T
    terms = (
        *spline_terms(sources, knots, weights.swapaxes(0, 1), *scalers),
        *base_terms(graph, sources, reader.base("base_activation"), base_weights),
    )
    return graph.add(Sum(width, terms))
