"""`Model`, which every reader gives and every analysis takes."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats, Json
from polyverify.errors import InputError
from polyverify.model.frames import checked_rows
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
        points = checked_rows(x, self.input_names, "point")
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
        self.require_conditions(points)
        return self.evaluate(points)

    @cached_property
    def content(self) -> Json:
        """The model as the JSON of its native file. It is shared between callers: do not change it."""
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
