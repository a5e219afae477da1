"""pykan 0.2, whose layout began in 0.1, and pykan 0.0."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError, refusing
from polyverify.model import Affine, Function, Graph, Nodes, Pieces, Product, Sum, Term
from polyverify.model.bases import MAX_DEGREE
from polyverify.model.functions import POWERS
from polyverify.model.network import MAX_NODES
from polyverify.readers.activations import as_curve
from polyverify.readers.edges import base_terms, require_distinct, spline_terms
from polyverify.readers.pickles import scalar
from polyverify.readers.reader import Reader
from polyverify.readers.tensors import Tensor

MARKER = "act_fun.0.coef"

# The names of pykan's SYMBOLIC_LIB, with the model's name for each; "0" has none.
_SYMBOLIC = {
    **{name: name for name in (*POWERS, "gaussian", "exp", "log", "abs", "sgn")},
    **{name: name for name in ("sin", "cos", "tan", "tanh", "arcsin", "arccos", "arctan", "arctanh")},
    "x^0.5": "sqrt",
    "1/x^0.5": "1/sqrt(x)",
    "0": None,
}
# Functions that users add to that library. Each is an activation that is a sum of weight * f(sign * x).
_ADDED = ("sigmoid", "relu", "silu", "gelu", "softplus", "cosh", "sinh")
# pykan multiplies by the mask, so where one of these has no value, even a masked edge gives NaN.
_PARTIAL = {
    *("log", "sqrt", "x^0.5", "x^1.5", "arcsin", "arccos", "arctanh"),
    *(name for name in _SYMBOLIC if name.startswith("1/")),
}
_COLLAPSED = 2.0**-21  # of a knot's size: four steps of float32


def is_early(reader: Reader) -> bool:
    """Whether the network is of pykan 0.0, which keeps its edges in one flat list."""
    return len(reader.tensors[MARKER].shape) == 2


def count_network_inputs(reader: Reader) -> int:
    """How many columns the network takes. After `prune_input` it reads only some, and forgets their number."""
    kept, total = _columns(reader)
    if total is not None:
        return total
    least = max(kept) + 1
    batch = _batch(reader)
    if batch and len(batch.shape) == 2 and batch.shape[1] > len(kept) and batch.shape[1] >= least:
        return batch.shape[1]  # cached before pruning, and not yet replaced by a later forward pass
    if kept == list(range(len(kept))):
        return least
    if reader.options.inputs and reader.options.inputs >= least:
        return reader.options.inputs
    if not reader.options.as_read:
        listed = ",".join(map(str, kept))
        raise InputError(
            f"The network reads columns {listed} of its input, and pykan does not record how many there are; "
            f"pass --columns {listed}/N with their number N, or --samples."
        )
    return least


def read_network(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add a whole pykan network to the graph, with its products and symbolic edges."""
    depth = 1
    while f"act_fun.{depth}.coef" in reader.tensors:
        depth += 1
    if len(_setting(reader, "width", range(depth + 1))) != depth + 1:
        raise _mismatch("number of layers")
    kept, total = _columns(reader)
    if len(sources) <= max(kept) or total not in (None, len(sources)):
        raise InputError(
            f"The pykan network {reader.label()} gets {len(sources)} columns and needs "
            f"{total or max(kept) + 1}; load the live module, or pick the network alone with --prefix."
        )
    if kept != list(range(len(sources))):
        reader.assume(f"the network reads columns {', '.join(map(str, kept))} of {len(sources)} (--columns)")
    elif not reader.find("input_id") and not is_early(reader):
        reader.assume("the inputs are the columns that prune_input kept, if it was used (--columns)")
    nodes = tuple(sources[column] for column in kept)
    for columns in (sources, nodes):  # the cached batch is from before or after the selection
        reader.saw_batch(columns, _batch(reader))
    for name in ("base_fun.", "base_fun_name."):  # where pruning copies the activation module
        reader.explain(name)
    for layer in range(depth):
        nodes = (_early_layer if is_early(reader) else _layer)(reader, graph, nodes, layer)
    return nodes


def _batch(reader: Reader) -> Tensor | None:
    """The last input batch, which pykan caches in the module or in a file beside it."""
    return reader.find("cache_data") or reader.checkpoint.batch


def _setting(reader: Reader, key: str, default: Any = None) -> Any:
    """One of the network's settings. A whole module has them as attributes, and a state dict in its config file."""
    return reader.attribute(key, (reader.checkpoint.config or {}).get(key, default))


def _mismatch(what: str) -> InputError:
    """The error for a config that does not belong to the tensors."""
    return InputError(
        f"The config and the tensors differ in the {what}; give files that were saved together."
    )


def _columns(reader: Reader) -> tuple[list[int], int | None]:
    """The columns that the first layer reads, and how many there are in all, if that is known."""
    inputs = reader.take("symbolic_fun.0.mask", None, None).shape[1]
    total: int | None = None
    if (text := reader.options.columns) is not None:
        with refusing(f"Cannot read {text!r} as columns; write 0,3/5 for columns 0 and 3 of 5."):
            listed, count = text.split("/")
            total, kept = int(count), [int(column) for column in listed.split(",")]
    elif reader.find("input_id"):
        kept = reader.take("input_id", inputs).astype(int).tolist()
    else:
        total, kept = inputs, list(range(inputs))
    limit = MAX_NODES if total is None else total
    if len(kept) != inputs or not 0 <= min(kept) <= max(kept) < limit <= MAX_NODES:
        raise InputError(f"The model reads {inputs} columns; list that many, each from 0 to below the total.")
    return kept, total


def _base(reader: Reader, path: str) -> str:
    """The base activation of the layer at `path`."""
    return reader.base(path + "base_fun", _setting(reader, "base_fun_name"))


def _knots(reader: Reader, name: str, inputs: int) -> Floats:
    """A layer's knots, one row for each input, with any collapsed row made constant.

    On a constant input, pykan's `refine` can write a row of equal knots with one a float out of order. Its
    splines are then 0, as on any collapsed row, except between those two floats, where they overflow.
    """
    knots = reader.take(name, inputs, None).copy()
    for i, row in enumerate(knots):
        if (np.diff(row) < 0).any() and np.ptp(row) <= _COLLAPSED * np.abs(row).max():
            reader.assume(
                f"the collapsed splines of {reader.label(name)}[{i}] are 0 from {row.min()} to {row.max()} "
                "too, where pykan's own evaluation can overflow"
            )
            row[:] = np.sort(row)[len(row) // 2]
    return knots


def _numeric_terms(reader: Reader, graph: Graph, path: str, sources: Nodes) -> tuple[int, tuple[Term, ...]]:
    """The width and the terms of a KANLayer, whose edge is mask · (scale_base · base(x) + scale_sp · spline(x))."""
    coefficients = reader.take(path + "coef", len(sources), None, None)
    knots = _knots(reader, path + "grid", len(sources))
    width = coefficients.shape[1]
    mask, scale_base, scale_spline = (
        reader.take(path + name, len(sources), width) for name in ("mask", "scale_base", "scale_sp")
    )
    return width, (
        *spline_terms(sources, knots, coefficients, mask, scale_spline),
        *base_terms(graph, sources, _base(reader, path), scale_base, mask),
    )


def read_layer(reader: Reader, graph: Graph, sources: Nodes) -> Nodes:
    """Add to the graph a lone KANLayer, which a user's own module holds."""
    return graph.add(Sum(*_numeric_terms(reader, graph, "", sources)))


def _layer(reader: Reader, graph: Graph, sources: Nodes, layer: int) -> Nodes:
    """One layer of pykan 0.2: sums of edges, an affine map, any products, and another affine map."""
    width, terms = _numeric_terms(reader, graph, f"act_fun.{layer}.", sources)
    terms += tuple(_symbolic_terms(reader, sources, width, layer))
    subnode_maps = _node_maps(reader, "subnode", layer, width)
    scale, bias = _node_maps(reader, "node", layer, None)
    if not width:  # pruned away, which leaves a constant network
        return ()
    nodes = graph.add(Affine(graph.add(Sum(width, terms)), *subnode_maps))
    if arities := _arities(reader, layer, width, len(scale)):
        ends = np.cumsum([width - sum(arities), *arities])
        groups = tuple(nodes[start:end] for start, end in pairwise(ends))
        nodes = nodes[: ends[0]] + graph.add(Product(groups))
    return graph.add(Affine(nodes, scale, bias))


def _node_maps(reader: Reader, kind: str, layer: int, width: int | None) -> tuple[Floats, Floats]:
    """The scale and the bias of a layer's sums (`kind` "subnode") or of its results ("node")."""

    def take(part: str, size: int | None) -> Floats:
        name = f"{kind}_{part}_{layer}"
        # The forward pass reads these lists, and expand_depth does not register what it adds to them.
        listed = reader.attribute(f"{kind}_{part}")
        tensor = reader.checkpoint.as_tensor(listed[layer]) if listed else reader.find(name)
        return reader.decode(name, tensor, size)

    scale = take("scale", width)
    return scale, take("bias", len(scale))


def _arities(reader: Reader, layer: int, subnodes: int, nodes: int) -> list[int]:
    """How many factors each product node has."""
    if (widths := _setting(reader, "width")) is None:
        arity = 2
        products = subnodes - nodes
        if products > 1:
            reader.doubt(
                "The model has product nodes, whose arity is only in the missing NAME_config.yml",
                "each product has two factors",
            )
    else:
        entry = widths[layer + 1]
        products = scalar(entry[1]) if isinstance(entry, list) else 0
        arity = _setting(reader, "mult_arity", 2)
    if not 0 <= products <= nodes:
        raise _mismatch("product nodes")
    listed = arity[layer + 1][:products] if isinstance(arity, list) and products else [arity] * products
    arities = [int(scalar(count)) for count in listed]
    if len(arities) != products or nodes - products + sum(arities) != subnodes or min(arities, default=2) < 2:
        raise _mismatch("product nodes")
    return arities


def _symbolic_terms(reader: Reader, sources: Nodes, width: int, layer: int) -> Iterator[Term]:
    """The edges that were fixed to a named function f: mask · (c · f(a·x + b) + d)."""
    path = f"symbolic_fun.{layer}."
    mask = reader.take(path + "mask", width, len(sources))
    if not _setting(reader, "symbolic_enabled", True):
        reader.explain(path + "affine")
        return
    affine = reader.take(path + "affine", width, len(sources), 4)
    names = reader.attribute(path + "funs_name", _setting(reader, f"symbolic.funs_name.{layer}"))
    if names is not None and len(names) == width and all(len(row) == len(sources) for row in names):
        yield from _masked_terms(sources, mask, affine, names)
    elif names is not None and mask.any():
        raise _mismatch("width of a layer")
    for j, i in np.argwhere(mask).tolist():
        if names is None:
            raise InputError(
                f"{reader.prefix}{path}mask has active symbolic edges, but not their names; "
                "save the model with saveckpt and keep NAME_config.yml beside NAME_state."
            )
        name = scalar(names[j][i])
        if not isinstance(name, str) or name not in (*_SYMBOLIC, *_ADDED):
            raise InputError(
                f"The symbolic edge ({layer}, {i}, {j}) has the custom function "
                f"{name[:40] if isinstance(name, str) else 'without a name'}; "
                "fix it to one of pykan's own, or unfix it, and save again."
            )
        a, b, c, d = affine[j, i].tolist()  # the edge is c * f(a*x + b) + d
        factors = (mask[j, i, None],)
        if name in _ADDED:
            reader.assume(f"the symbolic function {name}, which pykan itself lacks, has its usual meaning")
            for part, weight in as_curve(name) or ():
                assert isinstance(part, Function)
                basis = Function(part.name, part.a * a, part.a * b)
                yield Term(sources[i], (j,), basis, np.array([[c]]), (*factors, np.array(weight)))
        elif function := _SYMBOLIC[name]:
            yield Term(sources[i], (j,), Function(function, a, b), np.array([[c]]), factors)
        if d:
            yield Term(sources[i], (j,), Pieces(0), np.array([[d]]), factors)


def _masked_terms(sources: Nodes, mask: Floats, affine: Floats, names: Any) -> Iterator[Term]:
    """Terms of weight 0 that leave the model without a value wherever pykan gives NaN."""
    for j, i in np.argwhere(mask == 0).tolist():
        name = scalar(names[j][i])
        if isinstance(name, str) and name in _PARTIAL:
            a, b = affine[j, i, :2].tolist()
            yield Term(sources[i], (j,), Function(_SYMBOLIC[name] or name, a, b), np.zeros((1, 1)))


def _early_layer(reader: Reader, graph: Graph, sources: Nodes, layer: int) -> Nodes:
    """One layer of pykan 0.0, whose tensors list the edges target by target."""
    path = f"act_fun.{layer}."
    bias = reader.take(f"biases.{layer}.weight", 1, None)[0]
    edges = len(bias) * len(sources)
    grid, coefficients = (reader.take(path + name, edges, None) for name in ("grid", "coef"))
    if reader.find(path + "weight_sharing"):
        shared = reader.take(path + "weight_sharing", edges).astype(int)
        grid, coefficients = grid[shared], coefficients[shared]
    else:
        reader.guess("no edges were locked together, which the file does not record")
    degree = coefficients.shape[1] - grid.shape[1] + 1
    if grid.shape[1] < 2 or not 0 <= degree <= MAX_DEGREE:
        raise InputError(f"The shapes of {path}grid and coef do not fit; give a checkpoint of pykan itself.")
    knots = _extended(grid, degree)
    require_distinct(knots, degree, "pykan 0.0")
    reader.assume("the grids are extended as pykan 0.0 extends them in float64")

    def by_input(flat: Floats) -> Floats:
        return flat.reshape(len(bias), len(sources), *flat.shape[1:]).swapaxes(0, 1)

    mask, scale_base, scale_spline = (
        by_input(reader.take(path + name, edges)) for name in ("mask", "scale_base", "scale_sp")
    )
    terms = (
        *spline_terms(sources, by_input(knots), by_input(coefficients), mask, scale_spline),
        *base_terms(graph, sources, _base(reader, path), scale_base, mask),
        *_symbolic_terms(reader, sources, len(bias), layer),
    )
    return graph.add(Sum(len(bias), terms, bias))


def _extended(grid: Floats, degree: int) -> Floats:
    """The grid with `degree` more knots at each end, added one at a time so that they round as in pykan."""
    step = (grid[:, -1:] - grid[:, :1]) / (grid.shape[1] - 1)
    for _ in range(degree):
        grid = np.hstack([grid[:, :1] - step, grid, grid[:, -1:] + step])
    return grid
