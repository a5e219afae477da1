"""`Model`, which every reader gives and every analysis takes, and a builder for it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats, Json
from polyverify.errors import InputError, refusing
from polyverify.model.conditions import condition_text, conjuncts, holds
from polyverify.model.formula import Formula
from polyverify.model.frames import as_rows
from polyverify.model.layers import Affine, Layer, Product, Sum
from polyverify.model.native import from_json, to_json
from polyverify.model.network import FeedForward
from polyverify.storage import PathLike, write_file


@dataclass(frozen=True, eq=False, repr=False)
class Model(FeedForward):
    """A trained network, or any closed form, as one immutable function of its inputs.

    `load` and `train` give one, and every analysis takes one. Its nodes are numbered in order: the inputs,
    then each layer's. docs/model-format.md describes the layers.

    Attributes
    ----------
    inputs
        The number of inputs.
    layers
        The layers, in order of evaluation.
    outputs
        The node of each output.
    box
        The default input box, of shape (inputs, 2), or None.
    confined
        Whether the model holds only on its box, as a compressed one does. It then refuses other inputs.
    input_names, output_names
        By default x0, x1, ... and y0, y1, ...
    origin
        The format and the files that it came from, what reading assumed, and the record of its training.
    rows
        Input rows that reading came across, of shape (n, inputs). They are not saved with the model.
    where
        For a confined model, a condition that its inputs must meet too.

    Examples
    --------
    >>> from polyverify import Region
    >>> model = Region.parse("x**2 + y**2 <= 1").model
    >>> model.input_names, model([[0.5, 0.5]]).tolist()
    (('x', 'y'), [[0.5]])
    """

    def __call__(self, x: ArrayLike, clamp: bool = False) -> Floats:
        """Evaluate the model in float64.

        Parameters
        ----------
        x
            Points, of shape (n, inputs). The columns of a data frame are matched to the inputs by name.
        clamp
            Move each point into the box first.

        Returns
        -------
        ndarray
            The outputs, of shape (n, outputs).

        Examples
        --------
        >>> Region.parse("x <= 2").model([[0.5], [3.0]]).tolist()
        [[1.5], [-1.0]]
        """
        with refusing(f"The points are no numbers; give an array of shape (n, {self.inputs})."):
            points = as_rows(x, self.input_names)
        if points.ndim != 2 or points.shape[1] != self.inputs:
            raise InputError(
                f"The points have shape {points.shape}; give an array of shape (n, {self.inputs})."
            )
        if not np.isfinite(points).all():
            row = np.argmin(np.isfinite(points).all(axis=1))
            raise InputError(f"Point {row + 1} holds NaN or infinity; remove it or fill it in.")
        if clamp or self.confined:
            if self.box is None:
                raise InputError("The model has no box to clamp to; call it without clamping.")
            inside = np.clip(points, self.box[:, 0], self.box[:, 1])
            if not clamp and (inside != points).any():
                row, column = np.argwhere(inside != points)[0]
                raise InputError(
                    f"Point {row + 1} has {self.input_names[column]} = {points[row, column]}, outside the "
                    f"model's box {self.box[column].tolist()}; stay inside it or clamp (--clamp, clamp=True)."
                )
            points = inside
        self._require_conditions(points)
        return self.evaluate(points)

    def _require_conditions(self, points: Floats) -> None:
        for part in conjuncts(self.where):
            if not (met := holds(part, points.T)).all():
                raise InputError(
                    f"Point {met.argmin() + 1} is outside the model's domain, since it fails "
                    f"{condition_text(part, self.input_names, ())[:300]}; leave it out, as clamping cannot mend that."
                )

    @cached_property
    def content(self) -> Json:
        """The native file's JSON. Shared between callers: do not change it."""
        return to_json(self)

    @staticmethod
    def from_json(content: Json) -> "Model":
        """The model that a native file's JSON describes: the inverse of `content`."""
        return from_json(content, Model)

    @cached_property
    def numbers(self) -> int:
        """The size: how many reals the native file holds, its domain aside."""
        return _count_reals(self.content | {"box": None, "where": None})

    def to_bytes(self) -> bytes:
        """The native file's bytes."""
        return json.dumps(self.content, separators=(",", ":"), allow_nan=False).encode()

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the model as a native file, which `load` reads back exactly.

        Parameters
        ----------
        path
            The file, which appears whole or not at all.
        overwrite
            Replace a file of that name.

        Examples
        --------
        >>> Region.parse("x <= 2").model.save("margin.json")
        >>> load("margin.json").input_names
        ('x',)
        """
        write_file(path, self.to_bytes(), overwrite)

    def sympy(self, digits: int | None = None, steps: bool = False) -> Any:
        """Write the model in closed form.

        Parameters
        ----------
        digits
            The significant digits of the constants. By default the fewest that keep a sample of the box
            within 0.01% of each output's span. That is a measurement, and no bound.
        steps
            Give an equation for each node, which stays short however deep the model is.

        Returns
        -------
        sympy.Tuple
            An expression for each output or, with `steps`, the equations.

        Examples
        --------
        >>> Region.parse("sin(x) <= y").model.sympy()
        (y - sin(x),)
        """
        from polyverify.model.closed_form import as_sympy

        return as_sympy(self, digits, steps)

    def to_torch(self) -> Any:
        """Make a torch module of the model, to differentiate, fine-tune or build into a larger network.

        Returns
        -------
        torch.nn.Module
            In float64, with the coefficients as its parameters. Its `to_model()` leads back.

        Examples
        --------
        >>> import torch
        >>> module = Region.parse("x <= 2").model.to_torch()
        >>> module(torch.tensor([[0.5]])).tolist()
        [[1.5]]
        """
        try:
            from polyverify.model.torch_module import TorchModel
        except ModuleNotFoundError as error:
            raise InputError(f"to_torch needs {error.name}; install it with pip install torch.") from None
        return TorchModel(self)

    def __repr__(self) -> str:
        return f"Model(widths={self.widths}, numbers={self.numbers}, format={self.origin.format!r})"


def _count_reals(content: Any) -> int:
    """How many floats a piece of JSON holds."""
    if isinstance(content, dict):
        content = list(content.values())
    return sum(map(_count_reals, content)) if isinstance(content, list) else isinstance(content, float)


def _renumbered(layer: Layer, numbers: Sequence[int]) -> Layer:
    """The same layer, reading node `numbers[i]` wherever it read node i."""
    match layer:
        case Sum():
            terms = (replace(term, source=numbers[term.source]) for term in layer.terms)
            return replace(layer, terms=tuple(terms))
        case Product():
            return Product(tuple(tuple(numbers[node] for node in group) for group in layer.groups))
        case Formula():
            return layer.renumbered(numbers)
    return replace(layer, sources=tuple(numbers[node] for node in layer.sources))


class Graph:
    """Builds a model layer by layer, and keeps count of the nodes."""

    def __init__(self, inputs: int) -> None:
        self.inputs = tuple(range(inputs))
        self._layers: list[Layer] = []
        self._nodes = inputs

    def add(self, layer: Layer) -> tuple[int, ...]:
        """Append a layer and give the numbers of its nodes. An identity map adds nothing."""
        if isinstance(layer, Affine) and (layer.scale == 1).all() and not layer.bias.any():
            return layer.sources
        self._layers.append(layer)
        self._nodes += layer.width
        return tuple(range(self._nodes - layer.width, self._nodes))

    def embed(self, model: Model, sources: Sequence[int]) -> tuple[int, ...]:
        """Append a whole model that reads `sources` as its inputs, and give the nodes of its outputs."""
        numbers = list(sources)
        for layer in model.layers:
            numbers += self.add(_renumbered(layer, numbers))
        return tuple(numbers[node] for node in model.outputs)

    def model(self, outputs: Sequence[int], **details: Any) -> Model:
        """`details` are the other fields of `Model`."""
        return Model(len(self.inputs), tuple(self._layers), tuple(map(int, outputs)), **details)
