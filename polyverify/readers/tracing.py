"""Following torch code by running it on a tensor whose entries are the numbers of the model's nodes.

An operation that only moves entries about runs as it is. One that computes adds layers to the graph and
gives their nodes. Any other is refused by name, as is a look at the values, so nothing is passed over.
"""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Curve, Graph, Nodes, Sum
from polyverify.model.frames import as_floats
from polyverify.model.functions import POWERS
from polyverify.readers import activations, norms
from polyverify.readers.decompositions import DECOMPOSITIONS

_QUERIES = {
    *("shape", "size", "dim", "ndim", "ndimension", "numel", "len", "dtype", "device", "layout", "repr"),
    *("is_cuda", "is_nested", "is_sparse", "is_contiguous", "is_floating_point", "requires_grad", "hash"),
    *("zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_tensor"),
}
_CASTS = {"to", "type", "type_as", "float", "double", "cpu", "detach", "data", "contiguous", "pos"}
_MOVES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "squeeze", "unsqueeze", "clone"),
    *("getitem", "select", "index_select", "narrow", "split", "chunk", "unbind", "flip", "repeat"),
    *("t", "T", "mT", "transpose", "permute", "expand", "expand_as", "atleast_2d"),
}
_LOOKS = {"bool", "item", "tolist", "numpy", "array", "gt", "lt", "ge", "le", "eq", "ne", "isnan"}
_JOINS = {"cat", "concat", "concatenate", "stack", "hstack", "column_stack"}
_FUNCTIONS = {
    **{name: name for name in ("sqrt", "log", "tan", "arcsin", "arccos", "arctan", "arctanh")},
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atanh": "arctanh",
    "sign": "sgn",
    "rsqrt": "1/sqrt(x)",
    "reciprocal": "1/x",
    "square": "x^2",
    "special_expit": "sigmoid",
}
_POWER_NAMES = {exponent: name for name, exponent in POWERS.items()}
# The arguments of torch's activations after the input, in order.
_SETTINGS = {
    "leaky_relu": ("negative_slope", "inplace"),
    "elu": ("alpha", "inplace"),
    "hardtanh": ("min_val", "max_val", "inplace"),
    "softplus": ("beta", "threshold"),
}


class Unfollowed(InputError):
    """The forward pass does something that no model holds."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"The module's forward pass uses {what}, which polyverify cannot follow; "
            "rewrite that step, or pick the part before it with `prefix`."
        )


class Traced(torch.Tensor):  # type: ignore[misc]  # torch is optional, so it is not type-checked
    """A batch of one point whose entries are node numbers, and which hands every operation to its `tracer`.

    Each `Tracer` has a subclass of its own.
    """

    tracer: "Tracer"

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return cls.tracer.follow(func, args, kwargs or {})


class KeepTraced(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Keeps tensors traced through `torch.as_tensor` and its like.

    Those do not ask a subclass, and would give the nodes' numbers as constants.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (torch.as_tensor, torch.tensor, torch.asarray) and args and isinstance(args[0], Traced):
            cast = args[0].to(kwargs.get("dtype") or torch.float64)
            return cast.clone() if func is torch.tensor else cast
        return func(*args, **kwargs)


def _plain(value: Any) -> Any:
    """The value with its traced tensors as ordinary ones, on which torch computes as usual."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return value.as_subclass(torch.Tensor) if isinstance(value, Traced) else value


def _shape(value: Any) -> tuple[int, ...]:
    """The shape of a traced tensor, a plain one or a number."""
    return tuple(np.shape(_plain(value)))


def _nodes(value: Traced, shape: tuple[int, ...] | None = None) -> Nodes:
    """The nodes of a traced tensor's entries, flat, after broadcasting to `shape`."""
    numbers = as_floats(_plain(value)).astype(int)
    return tuple((numbers if shape is None else np.broadcast_to(numbers, shape)).ravel().tolist())


def _constant(value: Any, shape: tuple[int, ...] | None = None) -> Floats:
    """The numbers of a value that must not depend on the input; with `shape`, broadcast and flat."""
    if isinstance(value, Traced):
        raise Unfollowed("a weight or a bound that depends on the input")
    return as_floats(value) if shape is None else np.broadcast_to(as_floats(value), shape).ravel()


class Tracer:
    """Turns torch's operations on traced tensors into layers of `graph`.

    `spreads_input` says whether a lone input may be broadcast, which also hides a wrong count of inputs.
    """

    def __init__(self, graph: Graph, assume: Callable[[str], None], spreads_input: bool) -> None:
        self.graph = graph
        self._assume = assume
        self._spreads_input = spreads_input
        self._class = type("Traced", (Traced,), {"tracer": self})
        self._rules: dict[str, Callable[..., Any]] = {
            **dict.fromkeys(("add", "radd"), partial(self._add, 1.0)),
            **dict.fromkeys(("sub", "subtract"), partial(self._add, -1.0)),
            **dict.fromkeys(("mul", "rmul", "multiply"), self._multiply),
            **dict.fromkeys(("div", "truediv", "divide", "true_divide"), self._divide),
            **dict.fromkeys(("rdiv", "rtruediv"), lambda x, other: self._divide(other, x)),
            **dict.fromkeys(("matmul", "mm"), self._matmul),
            **dict.fromkeys(("clamp", "clip"), self._clamp),
            **dict.fromkeys(("dropout", "alpha_dropout", "dropout1d"), self._dropout),
            "rsub": lambda x, other: self._add(-1.0, other, x),
            "clamp_min": self._clamp,
            "clamp_max": lambda x, max: self._clamp(x, None, max),
            "pow": self._power,
            "sum": partial(self._reduce, False),
            "mean": partial(self._reduce, True),
            "linear": self._linear,
            "prelu": self._prelu,
            "layer_norm": self._layer_norm,
            "rms_norm": self._rms_norm,
            "batch_norm": self._batch_norm,
            "setitem": self._set_item,
            "normalize": self._normalize,
            **DECOMPOSITIONS,
        }

    def tensor(self, nodes: Nodes, shape: tuple[int, ...]) -> Traced:
        """The traced tensor whose entries are these nodes."""
        traced: Traced = self._traced(torch.tensor(nodes, dtype=torch.float64).reshape(shape))
        return traced

    def nodes(self, value: Any) -> Nodes:
        """The nodes of a tensor's entries. Constants become nodes too."""
        if isinstance(value, Traced):
            return _nodes(value)
        constants = _constant(value).ravel()
        return self.graph.add(Sum(len(constants), (), constants))

    def by_rows(self, x: Traced, read: Callable[[Nodes], Nodes]) -> Traced:
        """Apply a layer along the last axis."""
        *leading, width = _shape(x)
        nodes = _nodes(x)
        rows = [read(nodes[start : start + width]) for start in range(0, len(nodes), width)]
        return self.tensor(sum(rows, ()), (*leading, len(rows[0])))

    def follow(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Stand in for one call of torch, and give what it would give."""
        full_name = func.__self__.__name__ if func.__name__ == "__get__" else func.__name__
        name = full_name.strip("_")
        if not args and "input" in kwargs:
            args = (kwargs.pop("input"),)
        if kwargs.pop("out", None) is not None or not args:
            raise Unfollowed(f"{name} with keywords in place of its arguments")
        if name in _JOINS:
            parts = [self._as_traced(part) for part in args[0]]
            return self._traced(func(_plain(parts), *args[1:], **kwargs))
        if name in _QUERIES | _CASTS | _MOVES:
            result = func(*_plain(args), **{key: _plain(value) for key, value in kwargs.items()})
            if name in _QUERIES or not isinstance(args[0], Traced):
                return result
            if name in _CASTS and result.dtype not in (torch.float32, torch.float64):
                raise Unfollowed(f"a cast to {result.dtype}")
            return args[0] if name in _CASTS else self._traced(result)
        in_place = full_name == name + "_" or kwargs.pop("inplace", False)
        if full_name.startswith("__i") and name[1:] in self._rules:
            name, in_place = name[1:], True
        result = self._compute(name, args, kwargs)
        if not in_place:
            return result
        self._set_item(args[0], ..., result)
        return args[0]

    def _compute(self, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Add the layers of an operation that computes, or refuse it by name."""
        if name in _FUNCTIONS:
            return self._call(_FUNCTIONS[name], args[0])
        if rule := self._rules.get(name):
            try:
                inspect.signature(rule).bind(*args, **kwargs)
            except TypeError:
                raise Unfollowed(f"{name} with the arguments {', '.join(kwargs) or 'given'}") from None
            return rule(*args, **kwargs)
        if name in _LOOKS:
            raise Unfollowed(f"a test or a copy of its values ({name})")
        if activations.recognise(name) is None:
            raise Unfollowed(f"the operation {name}")
        settings = dict(zip(_SETTINGS.get(name, ("dim",)), args[1:], strict=False)) | kwargs
        if settings.get("dim") is not None:  # only the last axis is followed
            settings["dim"] = -1 if settings["dim"] in (-1, len(_shape(args[0])) - 1) else 0
        if activation := activations.from_torch(name, settings):
            return self.by_rows(args[0], lambda nodes: activations.activate(self.graph, nodes, activation))
        raise Unfollowed(f"{name} with these settings")

    def _traced(self, value: Any) -> Any:
        """Mark a tensor of node numbers, or each of several, as traced."""
        if isinstance(value, torch.Tensor):
            return value.as_subclass(self._class)
        return tuple(map(self._traced, value))

    def _as_traced(self, value: Any) -> Traced:
        """The value as a traced tensor. A constant gets nodes of its own."""
        return value if isinstance(value, Traced) else self.tensor(self.nodes(value), _shape(value))

    def _set_item(self, target: Any, index: Any, value: Any) -> None:
        """Follow `target[index] = value`, which moves node numbers and adds no arithmetic."""
        if not isinstance(target, Traced):
            raise Unfollowed("a write into a tensor made beforehand (join the parts with torch.cat)")
        _plain(target)[index] = _plain(self._as_traced(value))

    def _joint_shape(self, *values: Any) -> tuple[int, ...]:
        """The shape to which the operands broadcast."""
        shape = np.broadcast_shapes(*map(_shape, values))
        is_lone = len(self.graph.inputs) == 1 and not self._spreads_input
        is_broadcast = any(_shape(value) != shape for value in values if isinstance(value, Traced))
        if is_lone and np.prod(shape) > 1 and is_broadcast:
            raise ValueError("a lone input is broadcast")
        return shape

    def _add(self, sign: float, left: Any, right: Any) -> Traced:
        """Follow left + sign · right, of which one may be a constant."""
        shape = self._joint_shape(left, right)
        if not isinstance(right, Traced):
            nodes = self.graph.affine(_nodes(left, shape), bias=sign * _constant(right, shape))
        elif not isinstance(left, Traced):
            nodes = self.graph.affine(_nodes(right, shape), sign, _constant(left, shape))
        else:
            pairs = zip(_nodes(left, shape), _nodes(right, shape), strict=True)
            nodes = self.graph.weighted_sums([[(a, 1.0), (b, sign)] for a, b in pairs])
        return self.tensor(nodes, shape)

    def _multiply(self, left: Any, right: Any) -> Traced:
        """Follow left · right: as product nodes, or as a scale if one is a constant."""
        shape = self._joint_shape(left, right)
        if not isinstance(left, Traced):
            left, right = right, left
        if isinstance(right, Traced):
            nodes = self.graph.multiply(_nodes(left, shape), _nodes(right, shape))
        else:
            nodes = self.graph.affine(_nodes(left, shape), _constant(right, shape))
        return self.tensor(nodes, shape)

    def _divide(self, left: Any, right: Any) -> Traced:
        """Follow left / right. Dividing by a traced value multiplies by its reciprocal."""
        if isinstance(right, Traced):
            return self._multiply(left, self._call("1/x", right))
        shape = self._joint_shape(left, right)
        return self.tensor(self.graph.divide(_nodes(left, shape), _constant(right, shape)), shape)

    def _call(self, name: str, x: Traced) -> Traced:
        """Apply one of the model's named functions to each entry."""
        return self.tensor(self.graph.call(_nodes(x), name), _shape(x))

    def _power(self, x: Any, exponent: Any) -> Any:
        """Follow x**exponent: as a power that the model has by name, or else as exp(exponent · log x)."""
        if not isinstance(x, Traced):
            return DECOMPOSITIONS["rpow"](exponent, x)
        power = _constant(exponent).item()
        if power in _POWER_NAMES:
            return self._call(_POWER_NAMES[power], x)
        if power.is_integer():
            raise Unfollowed(f"the power {power}")
        return (x.log() * power).exp()

    def _normalize(self, x: Any, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Any:
        """Follow `normalize`, which divides by the 1-norm or the 2-norm along an axis."""
        if p not in (1, 2):
            raise Unfollowed(f"normalize with p = {p}")
        length = x.abs().sum(dim, True) if p == 1 else x.square().sum(dim, True).sqrt()
        return x / length.clamp(min=eps)

    def _curves(self, x: Traced, curve: Callable[..., Curve], *parameters: Any) -> Traced:
        """Apply to each entry the curve that its own parameters give."""
        shape = self._joint_shape(x, *parameters)
        each = zip(*(_constant(values, shape).tolist() for values in parameters), strict=True)
        curves = [curve(*numbers) for numbers in each]
        return self.tensor(self.graph.curves(_nodes(x, shape), curves), shape)

    def _clamp(self, x: Traced, min: Any = None, max: Any = None) -> Traced:
        """Follow `clamp`, whose bounds are constants and may each be missing."""
        ends = -np.inf if min is None else min, np.inf if max is None else max
        return self._curves(x, activations.clamp, *ends)

    def _prelu(self, x: Traced, weight: Any) -> Traced:
        """Follow `prelu`, a leaky ReLU whose slopes are the weights."""
        return self._curves(x, activations.leaky_relu, weight)

    def _dropout(self, x: Traced, p: float = 0.5, training: bool = True) -> Traced:
        """Follow dropout, which must be switched off and so changes nothing."""
        if training and p:
            raise Unfollowed("dropout at inference")
        return x

    def _reduce(self, averages: bool, x: Traced, dim: Any, keepdim: bool = False) -> Traced:
        """The sum along the axes `dim` or, if it `averages`, the mean."""
        shape = tuple(_plain(x).sum(dim, keepdim).shape)
        axes = np.atleast_1d(dim).tolist()
        numbers = np.moveaxis(np.reshape(_nodes(x), _shape(x)), axes, range(-len(axes), 0))
        groups = numbers.reshape(int(np.prod(shape)), -1).tolist()
        nodes = self.graph.weighted_sums([[(node, 1.0) for node in group] for group in groups])
        return self.tensor(self.graph.divide(nodes, len(groups[0])) if averages else nodes, shape)

    def _linear(self, x: Any, weight: Any, bias: Any = None) -> Traced:
        """Follow `linear`, whose weights and bias are constants."""
        weights = _constant(weight)
        _require_width(x, weights.shape[1:])
        biases = None if bias is None else _constant(bias)
        return self.by_rows(x, lambda nodes: self.graph.linear(nodes, weights, biases))

    def _matmul(self, x: Any, other: Any) -> Any:
        """Follow the product with a constant matrix or vector on the right."""
        weights = _constant(other)
        return self._linear(x, weights[None])[..., 0] if weights.ndim == 1 else self._linear(x, weights.T)

    def _norm(self, x: Traced, shape: Any, norm: Callable[[Nodes], Nodes], weight: Any, bias: Any) -> Traced:
        """Apply a norm of this shape along the last axis, and then its scale and bias, each of which is optional."""
        _require_width(x, shape)
        scale = _constant(1.0 if weight is None else weight)
        shift = _constant(0.0 if bias is None else bias)
        return self.by_rows(x, lambda nodes: self.graph.affine(norm(nodes), scale, shift))

    def _layer_norm(
        self, x: Traced, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> Traced:
        """Follow `layer_norm` over the last axis."""
        return self._norm(x, normalized_shape, partial(norms.layer_norm, self.graph, eps=eps), weight, bias)

    def _rms_norm(self, x: Traced, normalized_shape: Any, weight: Any = None, eps: Any = None) -> Traced:
        """Follow `rms_norm` over the last axis."""
        if eps is None:
            raise Unfollowed("rms_norm without an eps")
        return self._norm(x, normalized_shape, partial(norms.rms_norm, self.graph, eps=eps), weight, None)

    def _batch_norm(self, x: Traced, mean: Any, variance: Any, **settings: Any) -> Traced:
        """Follow `batch_norm` at inference, where it uses the running statistics."""
        if settings["training"]:
            raise Unfollowed("a BatchNorm without running statistics")
        self._assume(norms.ROUNDED_DEVIATION)
        statistics = {"mean": _constant(mean), "variance": _constant(variance), "eps": settings["eps"]}
        norm = partial(norms.batch_norm, self.graph, **statistics)
        return self._norm(x, _shape(mean), norm, settings["weight"], settings["bias"])


def _require_width(x: Traced, shape: Any) -> None:
    """Raise, as torch would, if a layer of this shape cannot take x. It tells the caller to try another width."""
    if _shape(x)[-1:] != tuple(shape):
        raise ValueError(f"a layer of shape {tuple(shape)} gets an input of shape {_shape(x)}")
