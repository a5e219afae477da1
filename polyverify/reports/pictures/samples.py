"""A model at sampled points, and on lines and planes through its box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Bools, Floats
from polyverify.model import Formula, Model, Sum
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.reports.charts import Axis
from polyverify.reports.wording import shortened

_WORK = 3_000_000  # tuned: points times edges, for one picture
_SAMPLE_POINTS = 64, 512  # the fewest and the most


def finite(values: Floats) -> Floats:
    """The values, with 0 in place of NaN and infinity."""
    return np.nan_to_num(values, posinf=0, neginf=0)


def with_outputs(model: Model, formulas: Sequence[Formula], names: Sequence[str] = ()) -> Model:
    """The model with other outputs: these formulas of its inputs and outputs."""
    layers = (*model.layers, *(formula.renumbered(model.variable_nodes) for formula in formulas))
    outputs = tuple(range(model.nodes, model.nodes + len(formulas)))
    return replace(model, layers=layers, outputs=outputs, output_names=tuple(names))


def _cost(model: Model, spared: int) -> int:
    """The work for one point, without the edges that leave the first `spared` nodes."""
    edges = sum(len(term.targets) for term in model.terms() if model.views[term.source][0] >= spared)
    return model.nodes + edges + sum(len(layer.steps) for layer in model.layers if isinstance(layer, Formula))


def affordable(models: Sequence[Model]) -> int:
    """How many points a line or a plane through the box can have."""
    return _WORK // sum(_cost(model, model.inputs) for model in models)


def scattered(box: Floats, models: Sequence[Model]) -> Floats:
    """Random points of the box, the same in every run, and as many as these models can afford."""
    count = int(np.clip(_WORK // sum(_cost(model, 0) for model in models), *_SAMPLE_POINTS))
    return np.random.default_rng(0).uniform(box[:, 0], box[:, 1], (count, len(box)))


def scattered_inside(domain: ConditionedBox, models: Sequence[Model], witnesses: ArrayLike) -> Floats:
    """Random points that meet a claim's conditions. Its `witnesses` do, and help to find a small domain."""
    domain = replace(domain, known=np.reshape(witnesses, (-1, len(domain.box))))
    return domain.moved_inside(scattered(domain.box, models), np.random.default_rng(0))


@dataclass(frozen=True, eq=False)
class Sample:
    """Every node of a model at some points, and how strongly one output depends on it there."""

    model: Model
    points: Floats
    output: int

    @cached_property
    def values(self) -> Floats:
        """The value of every node, in shape (nodes, points)."""
        return self.model.values(self.points)

    @cached_property
    def adjoints(self) -> Floats:
        """The output's derivative by each node, shape (nodes, points)."""
        return finite(self.model.adjoints(self.values, self.model.outputs[self.output]))

    @property
    def name(self) -> str:
        """The output's name, as short as a chart needs it."""
        return shortened(self.model.output_names[self.output])

    @property
    def gradients(self) -> Floats:
        """The output's derivative by each input, in shape (inputs, points)."""
        return self.adjoints[: self.model.inputs]


def ranked_inputs(box: Floats, gradients: Floats) -> list[int]:
    """The inputs that can vary, from the one that matters most."""
    widths = box[:, 1] - box[:, 0]
    order = np.argsort(-finite(np.abs(gradients).mean(axis=1) * widths), kind="stable")
    return [side for side in order.tolist() if widths[side] > 0]


@dataclass(frozen=True, eq=False)
class Slice:
    """A line or a plane through `anchor`, on which only the inputs `sides` vary. It may keep to a `domain`."""

    box: Floats
    anchor: Floats
    sides: Sequence[int]
    count: int
    domain: ConditionedBox | None = None

    @staticmethod
    def through(box: Floats, anchor: ArrayLike, sides: Sequence[int], points: int, most: int) -> "Slice":
        """A slice of about `points` points in all, and at most `most` along a side."""
        count = min(max(points if len(sides) == 1 else math.isqrt(points), 14), most)
        return Slice(box, np.array(anchor, dtype=float), sides, count)

    @cached_property
    def places(self) -> list[Floats]:
        """For each side: the centres of a plane's pixels, or a line's points with its ends and anchor."""
        lo, hi = self.box[list(self.sides)].T
        if len(self.sides) == 1:
            return [np.union1d(np.linspace(lo, hi, self.count), self.anchor[self.sides[0]])]
        return list(np.linspace(lo, hi, 2 * self.count + 1)[1::2].T)

    def axes(self, names: Sequence[str]) -> list[Axis]:
        """An axis for each input that varies."""
        return [Axis.over(shortened(names[side]), self.box[side], margin=0) for side in self.sides]

    def __call__(self, model: Model, output: int = 0) -> Floats:
        """An output on the slice, which is NaN where the domain's condition fails."""
        shape = [len(places) for places in reversed(self.places)]
        values = np.array(self.nodes(model)[model.outputs[output]])
        return np.where(self._inside, values, np.nan).reshape(shape)

    @cached_property
    def _inside(self) -> Bools:
        """Which of the slice's points meet the domain's condition."""
        if self.domain is None or self.domain.where is None:
            return np.array(True)
        return self.domain.meets(self.nodes(self.domain.model))

    def nodes(self, model: Model) -> Floats:
        """A model's nodes on the slice, in shape (nodes, points). Edges whose source stands still are evaluated
        once.
        """
        grids = np.meshgrid(*self.places)
        values = np.empty((model.nodes, grids[0].size))
        values[: model.inputs] = self.anchor[:, None]
        values[list(self.sides)] = [grid.ravel() for grid in grids]
        for layer, nodes in model.placed():
            if isinstance(layer, Sum):
                still = {source for source in layer.sources if (values[source] == values[source, 0]).all()}
                moving = tuple(term for term in layer.terms if term.source not in still)
                fixed = tuple(term for term in layer.terms if term.source in still)
                constant = Sum(layer.width, fixed, layer.bias).forward(values[:, :1])
                values[nodes.start : nodes.stop] = Sum(layer.width, moving).forward(values) + constant
            else:
                values[nodes.start : nodes.stop] = layer.forward(values)
        return values
