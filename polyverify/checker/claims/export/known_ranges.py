"""Ranges of hidden nodes that a distance claim proves, where one pass over the box is far too wide (proofs/code.md)."""

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.shared import ModelFile, verify_nested
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import Json, fields, indices, reals


def compared_models(model: Json, nodes: list[int], centres: list[float]) -> tuple[Json, Json]:
    """The model file with `nodes` as its outputs, and one whose outputs are the constants `centres`."""
    bare: Json = model | {"input_names": [], "output_names": [], "box": None, "confined": False}
    layer = {"kind": "sum", "width": len(centres), "terms": [], "bias": centres}
    outputs = list(range(model["inputs"], model["inputs"] + len(centres)))
    return bare | {"outputs": nodes}, bare | {"layers": [layer], "outputs": outputs}


def verified_ranges(content: Json, model: ModelFile, box: Interval) -> dict[int, Interval]:
    """Check a certificate's `ranges`, and give for each of its nodes an interval that holds it on the whole box."""
    fields(content, "nodes centres distance")
    nodes = indices(content["nodes"], model.network.nodes).tolist()
    centres = reals(content["centres"], len(nodes))
    first, second = map(Network, compared_models(model.content, nodes, centres.tolist()))
    radii = verify_nested(content["distance"], np.column_stack([box.lo, box.hi]).tolist(), first, second)
    ranges = Interval(centres) + Interval(-radii, radii)
    return {node: ranges[place] for place, node in enumerate(nodes)}
