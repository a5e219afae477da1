"""The tensors that a pykan export of format version 1 lists as its `program`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.claims.export.precision import Precision
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.strict_json import fields, integer, require
from polyverify.exporters.pykan_files import SYMBOLIC, Layer

_KEYS = "degree arities grid coef scale_base names affine subnode_scale subnode_bias node_scale node_bias"


def read_layers(content: Sequence[Json], inputs: int, precision: Precision) -> list[Layer]:
    layers = []
    for entry in content:
        degree = integer(fields(entry, _KEYS)["degree"], 1, MAX_DEGREE)
        arities, subnodes = [integer(n, 2, 1000) for n in entry["arities"]], len(entry["subnode_bias"])
        nodes, knots = subnodes - sum(arities) + len(arities), len(entry["grid"][0])
        shapes = {
            "grid": (inputs, knots),
            "coef": (inputs, subnodes, knots - degree - 1),
            "scale_base": (inputs, subnodes),
            "affine": (subnodes, inputs, 3),
            **dict.fromkeys(("subnode_scale", "subnode_bias"), (subnodes,)),
            **dict.fromkeys(("node_scale", "node_bias"), (nodes,)),
        }
        tensors = {key: precision.read(entry[key], *shape) for key, shape in shapes.items()}
        names = np.array(entry["names"], dtype=object)
        require(
            names.shape == (subnodes, inputs) and set(names.flat) <= SYMBOLIC, "a symbolic edge is unknown"
        )
        require(subnodes >= sum(arities) and knots >= 2 * degree + 2, "a layer does not fit pykan")
        layers.append(Layer(degree, arities, entry["names"], tensors))
        inputs = nodes
    require(len(layers) > 0, "a checkpoint has no layer")
    return layers


def _terms(layer: Layer, sources: Sequence[int], knots: list[float]) -> Iterator[Json]:
    grid, coef, base, affine = (
        layer.tensors[key].tolist() for key in ("grid", "coef", "scale_base", "affine")
    )
    for i, source in enumerate(sources):
        edges, places = (
            {"source": source, "targets": list(range(len(affine)))},
            len(knots) + np.arange(len(grid[i])),
        )
        knots += grid[i]
        yield edges | {
            "basis": "bspline",
            "degree": layer.degree,
            "knots": places.tolist(),
            "coefficients": coef[i],
        }
        yield edges | {"basis": "function", "name": "silu", "coefficients": [[weight] for weight in base[i]]}
        for j, (names, rows) in enumerate(zip(layer.names, affine, strict=True)):
            if names[i] != "0":
                (a, b, c), edge = rows[i], {"source": source, "targets": [j], "basis": "function"}
                yield edge | {"name": names[i], "a": a, "b": b, "coefficients": [[c]]}


def native_content(layers: Sequence[Layer], like: Json) -> Json:
    """What pykan's forward pass computes in exact arithmetic, as a model file with the names of `like`."""
    knots: list[float] = []
    made: list[Json] = []
    count = like["inputs"]

    def add(width: int, /, **content: object) -> list[int]:
        nonlocal count
        made.append(content)
        count += width
        return list(range(count - width, count))

    def mapped(layer: Layer, kind: str, sources: list[int]) -> list[int]:
        scale, bias = (layer.tensors[f"{kind}_{part}"].tolist() for part in ("scale", "bias"))
        return add(len(sources), kind="affine", sources=sources, scale=scale, bias=bias)

    nodes = list(range(count))
    for layer in layers:
        width, terms = len(layer.names), list(_terms(layer, nodes, knots))
        nodes = mapped(layer, "subnode", add(width, kind="sum", width=width, terms=terms))
        ends = np.cumsum([width - sum(layer.arities), *layer.arities]).tolist()
        if groups := [nodes[start:end] for start, end in pairwise(ends)]:
            nodes = nodes[: ends[0]] + add(len(groups), kind="product", groups=groups)
        nodes = mapped(layer, "node", nodes)
    return like | {"knots": knots, "layers": made, "outputs": nodes, "confined": False}
