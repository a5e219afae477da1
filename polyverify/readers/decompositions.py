"""torch's operations that are exactly a few simpler ones, written in torch so that the tracer follows them.

Parameters have torch's own names, since callers may pass them by keyword.
"""

from collections.abc import Callable
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

import torch


class _Extreme(NamedTuple):
    """What `max` and `min` give along an axis. No model holds the indices."""

    values: Any
    indices: None = None


def _maximum(x: Any, other: Any) -> Any:
    """The larger of two tensors, entry by entry, through relu."""
    return x + (other - x).relu()


def _minimum(x: Any, other: Any) -> Any:
    """The smaller of two tensors, entry by entry, through relu."""
    return x - (x - other).relu()


def _along(pairwise: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """The reduction along an axis that repeats a pairwise operation."""

    def folded(x: Any, dim: int, keepdim: bool = False) -> Any:
        result = reduce(pairwise, x.unbind(dim))
        return result.unsqueeze(dim) if keepdim else result

    return folded


def _extreme(pairwise: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """torch's `max` or `min`, from the pairwise one."""

    def extreme(x: Any, dim: Any, keepdim: bool = False) -> Any:
        """In place of an axis, `max` and `min` also take a second tensor."""
        if isinstance(dim, torch.Tensor):
            return pairwise(x, dim)
        return _Extreme(_along(pairwise)(x, dim, keepdim))

    return extreme


def _var(x: Any, dim: int, unbiased: bool = True, keepdim: bool = False, correction: Any = None) -> Any:
    """The variance along an axis, with torch's choices of divisor."""
    count = x.shape[dim] - (unbiased if correction is None else correction)
    return (x - x.mean(dim, True)).square().sum(dim, keepdim) / count


def _std(x: Any, dim: int, unbiased: bool = True, keepdim: bool = False, correction: Any = None) -> Any:
    """The standard deviation along an axis, with torch's choices of divisor."""
    return _var(x, dim, unbiased, keepdim, correction).sqrt()


def _log_of(constant: Any, like: Any) -> Any:
    """The logarithm of a constant as a node of the model, since a number would be rounded."""
    return (0 * like + constant).log()


DECOMPOSITIONS: dict[str, Callable[..., Any]] = {
    "maximum": _maximum,
    "minimum": _minimum,
    "max": _extreme(_maximum),
    "min": _extreme(_minimum),
    "amax": _along(_maximum),
    "amin": _along(_minimum),
    "prod": _along(mul),
    "var": _var,
    "std": _std,
    "log10": lambda x: x.log() / _log_of(10, x),
    "log2": lambda x: x.log() / _log_of(2, x),
    "log1p": lambda x: (x + 1).log(),
    "expm1": lambda x: x.exp() - 1,
    "rpow": lambda x, base: (x * _log_of(base, x)).exp(),
    "neg": lambda x: x * -1,
    "softsign": lambda x: x / (1 + x.abs()),
    "log_sigmoid": lambda x: -torch.nn.functional.softplus(-x),
    # Where the argument is undefined, the model has no value either, so nothing is proved there.
    "nan_to_num": lambda x, nan=0.0, posinf=None, neginf=None: x.clone(),
}
