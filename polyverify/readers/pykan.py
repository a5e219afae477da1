"""pykan 0.2, whose layout began in 0.1, and pykan 0.0."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Affine, Function, Graph, Pieces, Product, Sum, Term
from polyverify.model.bases import MAX_DEGREE
from polyverify.model.network import MAX_NODES
from polyverify.readers.edges import base_terms, require_distinct, spline_terms
from polyverify.readers.pickles import scalar
from polyverify.readers.reading import Reading

MARKER = "act_fun.0.coef"
Nodes = tuple[int, ...]

# The names of pykan's SYMBOLIC_LIB, with the model's name for each; "0" has none.
_SYMBOLIC = {
    **{name: name for name in ("x", "x^2", "x^3", "x^4", "x^5", "x^1.5", "sqrt", "1/sqrt(x)", "gaussian")},
    **{name: name for name in ("1/x", "1/x^2", "1/x^3", "1/x^4", "1/x^5", "exp", "log", "abs", "sgn")},
    **{name: name for name in ("sin", "cos", "tan", "tanh", "arcsin", "arccos", "arctan", "arctanh")},
    "x^0.5": "sqrt",
    "1/x^0.5": "1/sqrt(x)",
    "0": None,
}


def read_pykan(reading: Reading) -> tuple[str, Graph, Nodes]:
    """The format's name, the graph and its output nodes."""
    early = len(reading.tensors[MARKER].shape) == 2
    depth = 1
    while f"act_fun.{depth}.coef" in reading.tensors:
        depth += 1
    if len(_setting(reading, "width", range(depth + 1))) != depth + 1:
        raise _mismatch("number of layers")
    inputs = reading.take("symbolic_fun.0.mask", None, None).shape[1]
    total, nodes = _columns(reading, inputs)
    graph = Graph(total)
    for name in ("base_fun.", "base_fun_name."):  # where pruning copies the activation module
        reading.explain(name)
    for layer in range(depth):
        nodes = (_early_layer if early else _layer)(reading, graph, nodes, layer)
    return "pykan 0.0" if early else "pykan 0.2", graph, nodes


def _setting(reading: Reading, key: str, default: Any = None) -> Any:
    """A whole module has its settings as attributes, a state dict in its config file."""
    return reading.attribute(key, (reading.checkpoint.config or {}).get(key, default))


def _mismatch(what: str) -> InputError:
    return InputError(
        f"The config and the tensors differ in the {what}; give files that were saved together."
    )


def _columns(reading: Reading, inputs: int) -> tuple[int, Nodes]:
    """How many columns the model takes, and which of them its first layer reads."""
    if (text := reading.options.columns) is not None:
        try:
            listed, count = text.split("/")
            total, kept = int(count), [int(column) for column in listed.split(",")]
        except ValueError:
            raise InputError(
                f"Cannot read {text!r} as columns; write 0,3/5 for columns 0 and 3 of 5."
            ) from None
    elif reading.find("input_id"):
        kept = reading.take("input_id", inputs).astype(int).tolist()
        if kept == list(range(inputs)):
            return inputs, tuple(kept)
        batch = reading.find("cache_data")
        total = max([max(kept) + 1, *(batch.shape[1:] if batch else ())])
    else:
        if len(reading.tensors[MARKER].shape) == 3:
            reading.assume("the inputs are the columns that prune_input kept, if it was used (--columns)")
        return inputs, tuple(range(inputs))
    if len(kept) != inputs or not 0 <= min(kept) <= max(kept) < total <= MAX_NODES:
        raise InputError(f"The model reads {inputs} columns; list that many, each from 0 to below the total.")
    reading.assume(f"the network reads columns {', '.join(map(str, kept))} of {total} (--columns)")
    return total, tuple(kept)


def _base(reading: Reading, path: str) -> str | None:
    return reading.base(path + "base_fun", _setting(reading, "base_fun_name"))


def _numeric_terms(reading: Reading, path: str, sources: Nodes) -> tuple[int, tuple[Term, ...]]:
    """The width and the terms of a KANLayer."""
    coefficients = reading.take(path + "coef", len(sources), None, None)
    knots, width = reading.take(path + "grid", len(sources), None), coefficients.shape[1]
    mask, scale_base, scale_spline = (
        reading.take(path + name, len(sources), width) for name in ("mask", "scale_base", "scale_sp")
    )
    return width, (
        *spline_terms(sources, knots, coefficients, mask, scale_spline),
        *base_terms(sources, _base(reading, path), scale_base, mask),
    )


def count_inputs(reading: Reading, path: str) -> int:
    return reading.tensors[path + "scale_sp"].shape[0]


def read_layer(reading: Reading, path: str, graph: Graph, sources: Nodes) -> Nodes:
    """A KANLayer that a user's own module holds."""
    return graph.add(Sum(*_numeric_terms(reading, path, sources)))


def _layer(reading: Reading, graph: Graph, sources: Nodes, layer: int) -> Nodes:
    width, terms = _numeric_terms(reading, f"act_fun.{layer}.", sources)
    terms += tuple(_symbolic_terms(reading, sources, width, layer))
    subnode_maps = _node_maps(reading, "subnode", layer, width)
    scale, bias = _node_maps(reading, "node", layer, None)
    if not width:  # pruned away, which leaves a constant network
        return ()
    nodes = graph.add(Affine(graph.add(Sum(width, terms)), *subnode_maps))
    if arities := _arities(reading, layer, width, len(scale)):
        ends = np.cumsum([width - sum(arities), *arities])
        groups = tuple(nodes[start:end] for start, end in pairwise(ends))
        nodes = nodes[: ends[0]] + graph.add(Product(groups))
    return graph.add(Affine(nodes, scale, bias))


def _node_maps(reading: Reading, kind: str, layer: int, width: int | None) -> tuple[Floats, Floats]:
    def take(part: str, size: int | None) -> Floats:
        name = f"{kind}_{part}_{layer}"
        # The forward pass reads these lists, and expand_depth does not register what it adds to them.
        listed = reading.attribute(f"{kind}_{part}")
        tensor = reading.checkpoint.as_tensor(listed[layer]) if listed else reading.find(name)
        return reading.decode(name, tensor, size)

    scale = take("scale", width)
    return scale, take("bias", len(scale))


def _arities(reading: Reading, layer: int, subnodes: int, nodes: int) -> list[int]:
    """How many factors each product node has."""
    if (widths := _setting(reading, "width")) is None:
        products, arity = subnodes - nodes, 2
        if products > 1:
            reading.doubt(
                "The model has product nodes, whose arity is only in the missing NAME_config.yml",
                "each product has two factors",
            )
    else:
        entry = widths[layer + 1]
        products = scalar(entry[1]) if isinstance(entry, list) else 0
        arity = _setting(reading, "mult_arity", 2)
    if not 0 <= products <= nodes:
        raise _mismatch("product nodes")
    listed = arity[layer + 1][:products] if isinstance(arity, list) and products else [arity] * products
    arities = [int(scalar(count)) for count in listed]
    if len(arities) != products or nodes - products + sum(arities) != subnodes or min(arities, default=2) < 2:
        raise _mismatch("product nodes")
    return arities


def _symbolic_terms(reading: Reading, sources: Nodes, width: int, layer: int) -> Iterator[Term]:
    path = f"symbolic_fun.{layer}."
    mask = reading.take(path + "mask", width, len(sources))
    if not _setting(reading, "symbolic_enabled", True):
        reading.explain(path + "affine")
        return
    affine = reading.take(path + "affine", width, len(sources), 4)
    names = reading.attribute(path + "funs_name", _setting(reading, f"symbolic.funs_name.{layer}"))
    if (
        mask.any()
        and names is not None
        and (len(names) != width or any(len(row) != len(sources) for row in names))
    ):
        raise _mismatch("width of a layer")
    for j, i in np.argwhere(mask).tolist():
        if names is None:
            raise InputError(
                f"{reading.prefix}{path}mask has active symbolic edges, but not their names; "
                "save the model with saveckpt and keep NAME_config.yml beside NAME_state."
            )
        name = scalar(names[j][i])
        if not isinstance(name, str) or name not in _SYMBOLIC:
            raise InputError(
                f"The symbolic edge ({layer}, {i}, {j}) has the custom function "
                f"{name[:40] if isinstance(name, str) else 'without a name'}; "
                "fix it to one of pykan's own, or unfix it, and save again."
            )
        (a, b, c, d), factors = affine[j, i].tolist(), (mask[j, i, None],)
        if function := _SYMBOLIC[name]:
            yield Term(sources[i], (j,), Function(function, a, b), np.array([[c]]), factors)
        if d:
            yield Term(sources[i], (j,), Pieces(0), np.array([[d]]), factors)


def _early_layer(reading: Reading, graph: Graph, sources: Nodes, layer: int) -> Nodes:
    path = f"act_fun.{layer}."
    bias = reading.take(f"biases.{layer}.weight", 1, None)[0]
    edges = len(bias) * len(sources)
    grid, coefficients = (reading.take(path + name, edges, None) for name in ("grid", "coef"))
    if reading.find(path + "weight_sharing"):
        shared = reading.take(path + "weight_sharing", edges).astype(int)
        grid, coefficients = grid[shared], coefficients[shared]
    else:
        reading.assume("no edges were locked together, which the file does not record")
    degree = coefficients.shape[1] - grid.shape[1] + 1
    if grid.shape[1] < 2 or not 0 <= degree <= MAX_DEGREE:
        raise InputError(f"The shapes of {path}grid and coef do not fit; give a checkpoint of pykan itself.")
    knots = _extended(grid, degree)
    require_distinct(knots, degree, "pykan 0.0")
    reading.assume("the grids are extended as pykan 0.0 extends them in float64")

    def by_input(flat: Floats) -> Floats:
        return flat.reshape(len(bias), len(sources), *flat.shape[1:]).swapaxes(0, 1)

    mask, scale_base, scale_spline = (
        by_input(reading.take(path + name, edges)) for name in ("mask", "scale_base", "scale_sp")
    )
    terms = (
        *spline_terms(sources, by_input(knots), by_input(coefficients), mask, scale_spline),
        *base_terms(sources, _base(reading, path), scale_base, mask),
        *_symbolic_terms(reading, sources, len(bias), layer),
    )
    return graph.add(Sum(len(bias), terms, bias))


def _extended(grid: Floats, degree: int) -> Floats:
    """One step at a time, so that the knots round as they do in pykan."""
    step = (grid[:, -1:] - grid[:, :1]) / (grid.shape[1] - 1)
    for _ in range(degree):
        grid = np.hstack([grid[:, :1] - step, grid, grid[:, -1:] + step])
    return grid
