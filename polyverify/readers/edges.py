"""Terms that several formats share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import BSpline, Function, Term
from polyverify.readers.pickles import Record

_ACTIVATIONS: dict[str, str | None] = {
    **{name: name for name in ("silu", "relu", "tanh", "sigmoid", "sin", "cos", "abs", "exp", "x")},
    "swish": "silu",
    "identity": "x",
    "zero": None,
}


def activation_key(recorded: Any) -> str:
    """The lower-case name of an activation given as text, or as a function or module of torch."""
    match recorded:
        case str():
            return recorded.strip().lower()
        case Record(short_name="getattr", args=[Record(name=owner), str(name)]):  # as torch.sin is pickled
            return name if owner.startswith("torch.") else f"{owner}.{name}"
        case Record():
            return recorded.short_name.lower() if recorded.name.startswith("torch.") else recorded.name
    return type(recorded).__name__


def is_activation(recorded: Any) -> bool:
    return activation_key(recorded) in _ACTIVATIONS


def function_name(recorded: Any) -> str | None:
    """An activation's name in the model's table, or `None` for zero."""
    if not is_activation(recorded):
        raise InputError(
            f"The base activation {activation_key(recorded)[:80]} is unknown; if it equals one of "
            f"{', '.join(_ACTIVATIONS)}, name that with --base."
        )
    return _ACTIVATIONS[activation_key(recorded)]


def base_terms(sources: Sequence[int], name: str | None, weights: Floats, *factors: Floats) -> Iterator[Term]:
    """`weights[i, j] * f(source i)` for every target j."""
    if name is not None and weights.size:
        targets = tuple(range(weights.shape[1]))
        for i, source in enumerate(sources):
            yield Term(source, targets, Function(name), weights[i, :, None], tuple(f[i] for f in factors))


def spline_terms(
    sources: Sequence[int], knots: Floats, coefficients: Floats, *factors: Floats
) -> Iterator[Term]:
    """Arrays are indexed [in, out]; `knots` has one row per input, or one per edge."""
    degree, width = knots.shape[-1] - coefficients.shape[-1] - 1, coefficients.shape[1]
    if degree < 0:
        raise InputError(
            f"A layer has {knots.shape[-1]} knots for {coefficients.shape[-1]} coefficients, too few; "
            "give a checkpoint of the unmodified library."
        )
    for i, source in enumerate(sources if width else ()):
        groups: dict[tuple[float, ...], list[int]] = {}
        if knots.ndim == 2:
            groups[tuple(knots[i].tolist())] = list(range(width))
        else:
            for j, row in enumerate(knots[i].tolist()):
                groups.setdefault(tuple(row), []).append(j)
        for shared, targets in groups.items():
            scales = tuple(factor[i, targets] for factor in factors)
            yield Term(source, tuple(targets), BSpline(degree, shared), coefficients[i, targets], scales)


def require_distinct(knots: Floats, degree: int, library: str) -> None:
    """Only pykan 0.2 takes 0/0 as 0; elsewhere one repeated knot makes every output NaN."""
    if degree > 0 and (np.diff(knots) == 0).any():
        raise InputError(f"A grid repeats a knot, for which {library} gives NaN; use an earlier checkpoint.")
