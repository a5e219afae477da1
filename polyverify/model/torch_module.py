"""A model as a torch module, to differentiate, fine-tune or build into a larger network.

Values have one row per point and one column per node, as is usual in torch. Only `Model.to_torch` imports this.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn

from polyverify.errors import InputError
from polyverify.model.bases import Chebyshev, Function, Piecewise, Radial
from polyverify.model.formula import OPERATORS, Formula, Rules
from polyverify.model.frames import as_floats
from polyverify.model.functions import POWERS
from polyverify.model.layers import Affine, Layer, Product, Standardise, Sum
from polyverify.model.network import FeedForward, Origin
from polyverify.model.terms import Term

Tensor = Any

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: partial(torch.pow, exponent=exponent) for name, exponent in POWERS.items()},
    **{name: getattr(torch, name) for name in ("exp", "log", "sin", "cos", "tan", "tanh")},
    **{name: getattr(torch, name) for name in ("arcsin", "arccos", "arctan", "arctanh")},
    **{name: getattr(torch, name) for name in ("sigmoid", "abs", "relu", "sgn")},
    "gaussian": lambda x: torch.exp(-x * x),
    "silu": nn.functional.silu,
    "gelu": nn.functional.gelu,
    "softplus": lambda x: torch.logaddexp(x, torch.zeros_like(x)),
    "sech2": lambda x: 4 * torch.sigmoid(2 * x) * torch.sigmoid(-2 * x),
    "step": lambda x: (x >= 0).to(x.dtype),
}


def _reals(values: Any) -> Tensor:
    """The values as a tensor of float64."""
    return torch.tensor(values, dtype=torch.float64)


class _TermModule(nn.Module):  # type: ignore[misc]
    """The edges of one term. The knots are fixed, so a spline stays as smooth as it is under any training."""

    def __init__(self, term: Term) -> None:
        super().__init__()
        self.term = term
        self.weights = nn.Parameter(_reals(term.weights))
        self.register_buffer("targets", torch.tensor(term.targets))
        if isinstance(basis := term.basis, Piecewise):
            self.register_buffer("columns", torch.tensor(basis.active))
            self.register_buffer("breaks", _reals(basis.breaks))
            self.register_buffer("origins", _reals(basis.local.origins))
            self.register_buffer("powers", _reals(basis.local.powers))
        elif isinstance(basis, Radial):
            self.register_buffer("centres", _reals(basis.knots))

    def forward(self, x: Tensor) -> Tensor:
        """Evaluate the edges: from the source's values, (n,), to theirs, (n, edges)."""
        match basis := self.term.basis:
            case Piecewise():
                piece = torch.searchsorted(self.breaks, x.detach().contiguous(), right=True)
                offset = (x - self.origins[piece])[:, None]
                powers = torch.einsum("pwd,epw->dpe", self.powers, self.weights[:, self.columns])
                *lower, value = powers[:, piece]
                for coefficients in reversed(lower):
                    value = value * offset + coefficients
                return value
            case Function():
                matrix = FUNCTIONS[basis.name](basis.a * x + basis.b)[:, None]
            case Radial():
                matrix = FUNCTIONS["gaussian"]((x[:, None] - self.centres) / basis.width)
            case Chebyshev():
                polynomials = [torch.ones_like(x), x]
                while len(polynomials) < basis.size:
                    polynomials.append(2 * x * polynomials[-1] - polynomials[-2])
                matrix = torch.stack(polynomials[: basis.size], dim=1)
        return matrix @ self.weights.T


def _conjunction(f: Tensor, g: Tensor, alpha: float) -> Tensor:
    """The R-conjunction, in the form of `rfunctions.conjunction` that keeps its sign."""
    if alpha == 1:
        return torch.minimum(f, g)
    root = torch.hypot(f - alpha * g, math.sqrt(1 - alpha**2) * g)
    cancels = f + g > 0
    stable = 2 * f * (g / torch.where(cancels, f + g + root, 1))
    return torch.where(cancels, stable, (f + g - root) / (1 + alpha))


_RULES: Rules = OPERATORS | {
    "call": lambda x, name: FUNCTIONS[name](x),
    "min": torch.minimum,
    "max": torch.maximum,
    "and": _conjunction,
    "or": lambda f, g, alpha: -_conjunction(-f, -g, alpha),
}


class _LayerModule(nn.Module):  # type: ignore[misc]
    """One layer, from all earlier nodes to its own. Only a sum has parameters."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self.layer = layer
        if isinstance(layer, Sum):
            self.terms = nn.ModuleList(map(_TermModule, layer.terms))
            self.bias = nn.Parameter(_reals([0] * layer.width if layer.bias is None else layer.bias))

    def forward(self, nodes: Tensor) -> Tensor:
        """Evaluate the layer: from all earlier nodes, (n, nodes), to its own, (n, width)."""
        layer: Layer = self.layer
        match layer:
            case Sum():
                total = self.bias.expand(len(nodes), -1)
                for edges in self.terms:
                    total = total.index_add(1, edges.targets, edges(nodes[:, edges.term.source]))
                return total
            case Affine():
                return nodes.new_tensor(layer.scale) * nodes[:, layer.sources] + nodes.new_tensor(layer.bias)
            case Standardise():
                return (nodes[:, layer.sources] - nodes.new_tensor(layer.mean)) / nodes.new_tensor(layer.std)
            case Product():
                return torch.stack([nodes[:, group].prod(dim=1) for group in layer.groups], dim=1)
            case Formula():
                constant = partial(torch.full_like, nodes[:, 0])
                return layer.evaluate(_RULES, nodes.T.__getitem__, constant)[-1][:, None]

    def to_layer(self) -> Layer:
        """The layer with the present parameters."""
        layer: Layer = self.layer
        if not isinstance(layer, Sum):
            return layer
        terms = (
            replace(edges.term, coefficients=as_floats(edges.weights), factors=()) for edges in self.terms
        )
        return Sum(layer.width, tuple(terms), as_floats(self.bias))


class TorchModel(nn.Module):  # type: ignore[misc]
    """Maps (..., inputs) to (..., outputs) in the type of its parameters, and returns the type of its input."""

    def __init__(self, model: FeedForward) -> None:
        super().__init__()
        self.model = model
        self.layers = nn.ModuleList(map(_LayerModule, model.layers))
        self.register_buffer("box", _reals([] if model.box is None else model.box))

    def forward(self, x: Tensor) -> Tensor:
        """Evaluate the model at the points x. A confined model refuses those outside its domain."""
        model = self.model
        if x.shape[-1:] != (model.inputs,):
            raise InputError(
                f"The points have shape {tuple(x.shape)}; give a tensor of shape (n, {model.inputs})."
            )
        nodes = x.reshape(-1, model.inputs).to(self.box.dtype)
        if model.confined and ((nodes < self.box[:, 0]) | (nodes > self.box[:, 1])).any():
            raise InputError("A point lies outside the model's box; clamp it to the module's `box` first.")
        if model.where is not None:
            model.require_conditions(as_floats(nodes))
        for layer in self.layers:
            nodes = torch.cat([nodes, layer(nodes)], dim=1)
        outputs = nodes[:, model.outputs].reshape(*x.shape[:-1], len(model.outputs))
        return outputs.to(x.dtype) if x.is_floating_point() else outputs

    def to_model(self) -> FeedForward:
        """The model with the present parameters. The files and the training that it came from no longer describe it."""
        model: FeedForward = self.model
        layers = tuple(layer.to_layer() for layer in self.layers)
        return replace(model, layers=layers, origin=Origin("torch", assumptions=model.origin.assumptions))
