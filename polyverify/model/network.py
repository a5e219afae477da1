"""The nodes and layers of a model, and their values and derivatives in floating point."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats, Ints
from polyverify.errors import InputError
from polyverify.model.bases import BSpline, Clamped, Function, Pieces, Radial
from polyverify.model.conditions import Condition, condition_text, conjuncts, holds, variables_of
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.names import positional_names
from polyverify.model.terms import Term, frozen_array

MAX_NODES = 1_000_000
_CHUNK_VALUES = 1 << 20  # tuned: node values held at once during a call


@dataclass(frozen=True)
class Origin:
    """Where a model came from: its format, its files as (name, SHA-256), and what reading had to assume.

    `training` is what `train` recorded: the table, the settings and the test error, a line each.
    """

    format: str = "polyverify"
    files: tuple[tuple[str, str], ...] = ()
    assumptions: tuple[str, ...] = ()
    training: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class FeedForward:
    """A graph whose nodes are numbered in order: the inputs, then each layer's.

    It has the fields of `Model`, which documents them. The translations to a file, to SymPy and to torch need
    no more than this, and `Model` adds them as methods.
    """

    inputs: int
    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]
    box: Floats | None = None
    confined: bool = False
    input_names: tuple[str, ...] = ()
    output_names: tuple[str, ...] = ()
    origin: Origin = field(default_factory=Origin)
    rows: Floats | None = None
    where: Condition | None = None

    def __post_init__(self) -> None:
        if self.inputs < 1 or not self.outputs or self.nodes > MAX_NODES:
            raise InputError(
                f"A model needs an input, an output and at most {MAX_NODES} nodes; check the file."
            )
        if not all(layer.width for layer in self.layers):
            raise InputError("A layer has no node; check the file.")
        readers = [(layer.sources, nodes.start) for layer, nodes in self.placed()]
        readers.append((self.outputs, self.nodes))
        if any(not 0 <= node < limit for sources, limit in readers for node in sources):
            raise InputError("A layer reads a node that does not come before it; check the file.")
        self._complete_names("input_names", "x", self.inputs)
        self._complete_names("output_names", "y", len(self.outputs))
        if self.box is not None:
            box = frozen_array(self.box, (self.inputs, 2), "sides of the box")
            if (box[:, 0] > box[:, 1]).any():
                raise InputError("The model's box is empty; give each side as low, high.")
            object.__setattr__(self, "box", box)
        elif self.confined:
            raise InputError("A confined model has no box; check the file.")
        may_read = set(range(self.inputs))
        if self.where is not None and not (self.confined and variables_of(self.where) <= may_read):
            raise InputError("Only a confined model has a condition, and only on its inputs; check the file.")
        if self.rows is not None:
            rows = frozen_array(self.rows, (len(self.rows), self.inputs), "known rows")
            object.__setattr__(self, "rows", rows)

    def _complete_names(self, key: str, letter: str, count: int) -> None:
        """Check the names in the field `key`, or number them after the `letter` if there are none."""
        names = tuple(getattr(self, key)) or positional_names(count, letter)
        if not len(names) == len(set(names)) == count:
            raise InputError(f"The model needs {count} different {key.replace('_', ' ')}; rename them.")
        object.__setattr__(self, key, names)

    @cached_property
    def nodes(self) -> int:
        """How many nodes there are, the inputs included."""
        return self.inputs + sum(layer.width for layer in self.layers)

    @property
    def variable_nodes(self) -> list[int]:
        """The node behind each variable of a condition: the inputs, the outputs, and then every node."""
        return [*range(self.inputs), *self.outputs, *range(self.nodes)]

    def placed(self) -> Iterator[tuple[Layer, range]]:
        """Each layer with the numbers of its nodes."""
        start = self.inputs
        for layer in self.layers:
            yield layer, range(start, start + layer.width)
            start += layer.width

    def sums(self) -> list[tuple[Sum, range]]:
        """The layers that have edges."""
        return [(layer, nodes) for layer, nodes in self.placed() if isinstance(layer, Sum)]

    def terms(self) -> Iterator[Term]:
        """The terms of all layers of edges."""
        return (term for layer, _ in self.sums() for term in layer.terms)

    @property
    def widths(self) -> list[int]:
        """The inputs and the nodes of each layer of edges, a product node counted once.

        The fixed layers that spell out a norm or an activation are left out, if there are trained ones.
        """
        all_fixed = all(_is_fixed(layer) for layer, _ in self.sums())
        widths = [self.inputs]
        counted = False  # whether the latest layer of edges is among the widths
        for layer in self.layers:
            if isinstance(layer, Sum):
                if counted := all_fixed or not _is_fixed(layer):
                    widths.append(layer.width)
            elif isinstance(layer, Product) and counted:
                widths[-1] = max(1, widths[-1] - len(layer.sources) + layer.width)
        if self.sums() and not counted and widths[-1] != len(self.outputs):
            widths.append(len(self.outputs))
        return widths

    @cached_property
    def views(self) -> list[tuple[int, float, float]]:
        """Map each node to (base, a, b), with node = a·base + b in floats and base not itself an affine copy."""
        views = [(node, 1.0, 0.0) for node in range(self.nodes)]
        for layer, nodes in self.placed():
            if isinstance(layer, Affine):
                maps = zip(layer.scale, layer.bias, strict=True)
            elif isinstance(layer, Standardise):
                maps = zip(1 / layer.std, -layer.mean / layer.std, strict=True)
            else:
                continue
            for node, source, (scale, bias) in zip(nodes, layer.sources, maps, strict=True):
                base, a, b = views[source]
                views[node] = base, float(scale * a), float(scale * b + bias)
        return views

    def grids(self) -> dict[int, tuple[float, float]]:
        """For each node that feeds splines, the range that all their un-extended grids cover."""
        grids: dict[int, tuple[float, float]] = {}
        for term in self.terms():
            if isinstance(term.basis, BSpline | Clamped | Radial):
                lo, hi = term.basis.grid_range
                known = grids.get(term.source, (-np.inf, np.inf))
                grids[term.source] = max(lo, known[0]), min(hi, known[1])
        return grids

    def inputs_behind(self, values: Mapping[int, ArrayLike], count: int) -> Floats:
        """Undo the scaling in front of some nodes: the rows, of shape (count, inputs), at which they take `values`.

        An input is NaN unless one of the nodes is an affine copy of it.
        """
        rows = np.full((count, self.inputs), np.nan)
        for node, column in values.items():
            base, scale, offset = self.views[node]
            if base < self.inputs and scale:
                rows[:, base] = np.subtract(column, offset) / scale
        return rows

    def grid_box(self) -> Floats | None:
        """The first layer's grid ranges in the inputs' units, if every input has one."""
        grids = {node: (lo, hi) for node, (lo, hi) in self.grids().items() if lo <= hi}
        box = np.sort(self.inputs_behind(grids, 2).T)
        return None if np.isnan(box).any() else box

    def own_box(self) -> Floats | None:
        """The box that the model states, or else that of its grids."""
        return self.grid_box() if self.box is None else self.box

    def require_conditions(self, points: Floats) -> None:
        """Refuse points, of shape (n, inputs), unless all of them meet the model's condition `where`."""
        for part in conjuncts(self.where):
            if not (met := holds(part, points.T)).all():
                raise InputError(
                    f"Point {met.argmin() + 1} is outside the model's domain, since it fails "
                    f"{condition_text(part, self.input_names, ())[:300]}; leave it out, as clamping cannot mend that."
                )

    def values(self, x: Floats) -> Floats:
        """Evaluate every node at n points, which are not checked: shape (nodes, n)."""
        values = np.empty((self.nodes, len(x)))
        values[: self.inputs] = x.T
        with np.errstate(all="ignore"):
            for layer, nodes in self.placed():
                values[nodes.start : nodes.stop] = layer.forward(values)
        return values

    def adjoints(self, values: Floats, node: int | Ints) -> Floats:
        """Differentiate one `node`, or one for each point, by every node at the `values`: shape (nodes, n)."""
        adjoints = np.zeros_like(values)
        adjoints[node, np.arange(values.shape[1])] = 1
        return self._pulled_back(values, adjoints)

    def weighted_adjoints(self, values: Floats, nodes: Sequence[int], weights: Floats) -> Floats:
        """Differentiate a sum of some `nodes`, with `weights` of shape (len(nodes), n), by every node."""
        adjoints = np.zeros_like(values)
        np.add.at(adjoints, list(nodes), weights)
        return self._pulled_back(values, adjoints)

    def _pulled_back(self, values: Floats, adjoints: Floats) -> Floats:
        """Turn weights on the nodes, in place, into their weighted sum's derivatives by every node."""
        with np.errstate(all="ignore"):
            for layer, nodes in reversed(list(self.placed())):
                if (output_adjoints := adjoints[nodes.start : nodes.stop]).any():
                    layer.backward(values, output_adjoints, adjoints)
        return adjoints

    def evaluate(self, x: Floats, nodes: Sequence[int] | None = None) -> Floats:
        """Evaluate the outputs, or other `nodes`, at n points that are not checked, in bounded memory."""
        rows = list(self.outputs if nodes is None else nodes)
        step = max(256, _CHUNK_VALUES // self.nodes)
        return np.vstack([self.values(x[i : i + step])[rows].T for i in range(0, max(len(x), 1), step)])


def _is_fixed(layer: Sum) -> bool:
    """Whether the layer has nothing trained: only plain functions, with weights and biases of 0 or ±1."""
    has_plain_bias = layer.bias is None or bool(np.isin(layer.bias, (-1, 1)).all())
    return has_plain_bias and all(
        isinstance(term.basis, Function | Pieces) and np.isin(term.weights, (-1, 0, 1)).all()
        for term in layer.terms
    )
