"""Activation functions: their names as files and users give them, and their layers in the model.

An activation is held as text, with its parameters if it has any: `silu`, `leaky_relu(0.2)`.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyverify.errors import InputError
from polyverify.model import Curve, Function, Graph, Nodes, Pieces, Sum, Term, named_curve
from polyverify.readers.pickles import Pickled, mapping, scalar

MAX_CLASSES = 300  # a softmax takes a node for each pair of classes
LIKELY_AFTER = ("identity", "sigmoid", "tanh", "softmax", "log_softmax", "relu", "softplus", "exp")


def leaky_relu(slope: float = 0.01) -> Curve:
    """The curve that is x above 0, and slope · x below."""
    return [(Pieces(1, (0.0,)), [0.0, slope, 0.0, 1.0])]


def clamp(lo: float = -1.0, hi: float = 1.0) -> Curve:
    """The curve min(max(x, lo), hi). Either end may be infinite."""
    if lo >= hi:
        return [(Pieces(0), [hi])]
    knots = tuple(end for end in (lo, hi) if math.isfinite(end))
    below = [lo, 0.0] if math.isfinite(lo) else []
    above = [hi, 0.0] if math.isfinite(hi) else []
    return [(Pieces(1, knots), [*below, knots[0] if knots else 0.0, 1.0, *above])]


def _hyperbolic(sign: float) -> Curve:
    """(exp(x) + sign · exp(-x)) / 2: cosh for 1, and sinh for -1."""
    return [(Function("exp"), [0.5]), (Function("exp", -1.0), [sign / 2])]


_CURVES: dict[str, Callable[..., Curve]] = {
    **{
        name: partial(named_curve, name)
        for name in ("silu", "gelu", "relu", "tanh", "sigmoid", "softplus", "sin", "cos", "abs", "exp")
    },
    "identity": partial(named_curve, "x"),
    "zero": list,  # a sum of nothing
    "leaky_relu": leaky_relu,
    "clamp": clamp,
    "relu6": partial(clamp, 0.0, 6.0),
    "cosh": partial(_hyperbolic, 1.0),
    "sinh": partial(_hyperbolic, -1.0),
}


def _elu(graph: Graph, nodes: Nodes, alpha: float = 1.0) -> Nodes:
    """Add ELU to the graph, as relu(x) + alpha · (exp(-relu(-x)) - 1)."""
    depths = graph.call(nodes, "relu", -1.0)
    terms = [Term(node, (i,), Function("relu"), np.ones((1, 1))) for i, node in enumerate(nodes)]
    terms += [Term(node, (i,), Function("exp", -1.0), np.array([[alpha]])) for i, node in enumerate(depths)]
    return graph.add(Sum(len(nodes), tuple(terms), np.full(len(nodes), -alpha)))


def _selu(graph: Graph, nodes: Nodes) -> Nodes:
    """Add SELU, which is a multiple of ELU, with torch's two constants."""
    return graph.affine(_elu(graph, nodes, 1.6732632423543772), 1.0507009873554805)


def _gelu_tanh(graph: Graph, nodes: Nodes) -> Nodes:
    """Add GELU's approximation x · (1 + tanh(u)) / 2 = x · sigmoid(2u), with u = sqrt(2/π) · (x + 0.044715 x³)."""
    cubics = graph.curves(nodes, [[(Pieces(3), [0.0, 1.0, 0.0, 0.044715])]] * len(nodes))
    gates = graph.call(cubics, "sigmoid", 2 * math.sqrt(2 / math.pi))
    return graph.multiply(nodes, gates)


def _mish(graph: Graph, nodes: Nodes) -> Nodes:
    """Add Mish, which is x · tanh(softplus(x))."""
    gates = graph.call(graph.call(nodes, "softplus"), "tanh")
    return graph.multiply(nodes, gates)


def _sharp_softplus(graph: Graph, nodes: Nodes, beta: float = 1.0) -> Nodes:
    """Add softplus with a sharpness β, which is softplus(βx) / β."""
    return graph.divide(graph.call(nodes, "softplus", beta), beta)


def _hardsigmoid(graph: Graph, nodes: Nodes) -> Nodes:
    """Add the hard sigmoid, which is clamp(x + 3, 0, 6) / 6."""
    ramp: Curve = [(Pieces(1, (-3.0, 3.0)), [0.0, 0.0, 0.0, 1.0, 6.0, 0.0])]
    return graph.divide(graph.curves(nodes, [ramp] * len(nodes)), 6.0)


def _hardswish(graph: Graph, nodes: Nodes) -> Nodes:
    """Add the hard swish, which is x · hardsigmoid(x)."""
    return graph.multiply(nodes, _hardsigmoid(graph, nodes))


def _inverse_shares(graph: Graph, nodes: Nodes) -> Nodes:
    """Add 1 / softmax(z), as 1 + the sum over j ≠ i of exp(z_j - z_i). Differences keep enclosures tight."""
    if len(nodes) > MAX_CLASSES:
        raise InputError(f"A softmax is past the limit of {MAX_CLASSES} classes; read the scores before it.")
    pairs = [(i, j) for j in range(len(nodes)) for i in range(j)]
    gaps = graph.weighted_sums([[(nodes[j], 1), (nodes[i], -1)] for i, j in pairs]) if pairs else ()
    terms = (
        Term(gap, (target,), Function("exp", sign), np.ones((1, 1)))
        for gap, (i, j) in zip(gaps, pairs, strict=True)
        for target, sign in ((i, 1.0), (j, -1.0))
    )
    return graph.add(Sum(len(nodes), tuple(terms), np.ones(len(nodes))))


def _softmax(graph: Graph, nodes: Nodes) -> Nodes:
    """Add the softmax of the nodes, in the form that the checker knows as a classifier's head."""
    return graph.call(_inverse_shares(graph, nodes), "1/x")


def _log_softmax(graph: Graph, nodes: Nodes) -> Nodes:
    """Add the logarithm of the softmax, in the form that the checker knows as a classifier's head."""
    return graph.affine(graph.call(_inverse_shares(graph, nodes), "log"), -1.0)


# Activations that are no single edge, and so need nodes of their own.
_COMPOSED: dict[str, Callable[..., Nodes]] = {
    "elu": _elu,
    "selu": _selu,
    "gelu_tanh": _gelu_tanh,
    "mish": _mish,
    "sharp_softplus": _sharp_softplus,
    "hardsigmoid": _hardsigmoid,
    "hardswish": _hardswish,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
}
NAMES = (*_CURVES, *_COMPOSED)
_SPELLINGS = {name.replace("_", ""): name for name in NAMES} | {
    "swish": "silu",
    "x": "identity",
    "hardtanh": "clamp",
}
# The attributes in which torch's modules keep each activation's parameters.
_PARAMETERS = {
    "leaky_relu": ("negative_slope",),
    "elu": ("alpha",),
    "clamp": ("min_val", "max_val"),
    "sharp_softplus": ("beta",),
}
_TEXT = re.compile(r"([\w -]+?)\s*(?:\((.*)\))?")


def _parsed(text: str) -> tuple[str, list[float]] | None:
    """The known name and the parameters in a text such as `LeakyReLU(0.2)`."""
    match = _TEXT.fullmatch(text.strip().lower()[:200])
    if not match or (name := _SPELLINGS.get(re.sub(r"[_ -]", "", match[1]))) is None:
        return None
    try:
        parameters = [float(part) for part in match[2].split(",")] if match[2] else []
    except ValueError:
        return None
    return (name, parameters) if len(parameters) in (0, len(_PARAMETERS.get(name, ()))) else None


def _spelt(name: str, parameters: list[float]) -> str:
    """An activation's text, from its name and its parameters."""
    return f"{name}({', '.join(map(repr, parameters))})" if parameters else name


def from_torch(name: str, settings: dict[str, Any]) -> str | None:
    """The activation of a torch class or function with these attributes or keywords, if it is known."""
    if (parsed := _parsed(name)) is None or settings.get("dim") not in (None, 1, -1):
        return None
    name = parsed[0]
    if name == "gelu" and settings.get("approximate", "none") != "none":
        return "gelu_tanh"
    if name == "softplus":
        if settings.get("threshold", 20) < 20:  # torch switches to x there, which is then far from softplus
            return None
        name = "softplus" if settings.get("beta", 1) == 1 else "sharp_softplus"
    parameters = [float(scalar(settings[key])) for key in _PARAMETERS.get(name, ()) if key in settings]
    return _spelt(name, parameters)


def recognise(recorded: Any) -> str | None:
    """The activation that a text, or a recorded function or module of torch, stands for."""
    match recorded:
        case str():
            return _spelt(*parsed) if (parsed := _parsed(recorded)) else None
        case Pickled(short_name="getattr", args=[Pickled(name=owner), str(name)]):  # as torch.sin is pickled
            return from_torch(name, {}) if owner.startswith("torch.") else None
        case Pickled() if recorded.name.startswith("torch."):
            return from_torch(recorded.short_name, mapping(recorded.state))
    return None


def required(recorded: Any, role: str = "base activation", option: str = "--base") -> str:
    """Like `recognise`, but an unknown activation is an error that names its `role` and the `option` to pass."""
    if (activation := recognise(recorded)) is None:
        shown = str(recorded)[:80] if isinstance(recorded, str | Pickled) else type(recorded).__name__
        raise InputError(
            f"The {role} {shown} is unknown; if it equals one of {', '.join(NAMES)}, name that with {option}."
        )
    return activation


def as_curve(activation: str) -> Curve | None:
    """The activation as one edge, if it is one."""
    name, parameters = _parsed(activation) or ("", [])
    return _CURVES[name](*parameters) if name in _CURVES else None


def activate(graph: Graph, nodes: Nodes, activation: str) -> Nodes:
    """Add the activation of the nodes to the graph, and give the new nodes."""
    if activation == "identity":
        return nodes
    if (curve := as_curve(activation)) is not None:
        return graph.curves(nodes, [curve] * len(nodes))
    name, parameters = _parsed(activation) or ("", [])
    return _COMPOSED[name](graph, nodes, *parameters)
