"""Strict access to untrusted JSON."""

import json
import math
from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints, bracket

Json = dict[str, Any]


class Rejected(Exception):
    """The evidence does not support the claim."""


def require(condition: Any, reason: str) -> None:
    """Reject unless the condition holds everywhere. Written so that a comparison with NaN rejects.

    An empty list holds everywhere, so ask for a length in so many words.
    """
    if not np.all(condition):
        raise Rejected(reason)


def _object(pairs: list[tuple[str, Any]]) -> Json:
    """A JSON object. One that repeats a key is rejected, since readers differ on which value counts."""
    if len(content := dict(pairs)) < len(pairs):
        raise Rejected("a JSON object repeats a key")
    return content


def _constant(name: str) -> None:
    """Reject NaN and Infinity, which Python's parser would take."""
    raise Rejected(f"a file holds {name}")


def parse(data: bytes) -> Any:
    """Read JSON that has no repeated key, NaN or Infinity."""
    return json.loads(data, object_pairs_hook=_object, parse_constant=_constant)


def same(left: Any, right: Any) -> bool:
    """Equality of JSON values that tells true, 1 and 1.0 apart."""
    return json.dumps(left, sort_keys=True) == json.dumps(right, sort_keys=True)


def fields(content: Any, required: str, optional: str = "") -> Json:
    """An object with the keys that the two lists of words name, and no key that nothing would check."""
    if type(content) is not dict or not set(required.split()) <= content.keys():
        raise Rejected(f"an object lacks one of: {required}")
    if unknown := content.keys() - {*required.split(), *optional.split()}:
        raise Rejected(f"the key {min(unknown)!r} has no meaning here")
    return content


def listed(values: Any) -> list[Any]:
    """The value, which must be a list."""
    if type(values) is not list:
        raise Rejected(f"{str(values)[:40]} is no list")
    return values


def texts(values: Any) -> list[str]:
    """The value, which must be a list of strings."""
    require(all(type(value) is str for value in listed(values)), "a list holds something other than text")
    return list(values)


def real(value: Any) -> float:
    """The value, which must be a finite float. An integer is none."""
    if type(value) is not float or not math.isfinite(value):
        raise Rejected(f"{str(value)[:40]} is no finite real")
    return value


def decimal(value: Any) -> Fraction:
    """The exact value of a real's shortest decimal form, which is what a stated constant or limit means."""
    return Fraction(repr(real(value)))


def integer(value: Any, least: int, most: int) -> int:
    """The value, which must be an integer from `least` to `most`. A boolean is none."""
    if type(value) is not int or not least <= value <= most:
        raise Rejected(f"{str(value)[:40]} is no integer from {least} to {most}")
    return value


def _array(values: Any, kind: type, shape: tuple[int | None, ...]) -> Any:
    """Nested lists whose entries are all of one type, as an array. `None` in the shape allows any length."""
    array = np.array(values, dtype=object)
    if values == [] and not shape[0]:
        array = array.reshape([size or 0 for size in shape])
    fits = array.ndim == len(shape) and all(s in (None, n) for s, n in zip(shape, array.shape, strict=True))
    require(fits and set(map(type, array.flat)) <= {kind}, f"an array is not {shape} of {kind.__name__}")
    return array


def reals(values: Any, *shape: int | None) -> Floats:
    """Nested lists of finite floats, as an array of this shape. `None` allows any length."""
    array: Floats = _array(values, float, shape).astype(np.float64)
    require(np.isfinite(array), "an array holds a real that is not finite")
    return array


def indices(values: Any, limit: int, *shape: int | None) -> Ints:
    """Integers from 0 to limit - 1; by default a flat list."""
    array: Ints = _array(values, int, shape or (None,)).astype(np.int64)
    require((array >= 0) & (array < limit), "an index is out of range")
    return array


def box(values: Any, sides: int | None) -> Interval:
    """A list of so many sides [lo, hi], or of any number, none of which is empty."""
    ends = reals(values, sides, 2)
    require(ends[:, 0] <= ends[:, 1], "a box is empty")
    return Interval(ends[:, 0], ends[:, 1])


def as_written(x: Interval) -> Interval:
    """Widen each end to hold its shortest decimal too, so that a statement about 0.3 is true of 3/10."""
    lo, hi = (
        np.reshape([bracket(Fraction(repr(end)))[side] for end in ends.ravel().tolist()], ends.shape)
        for side, ends in enumerate((x.lo, x.hi))
    )
    return Interval(lo, hi)


def point_in(values: Any, domain: Interval) -> Floats:
    """A list of floats that is a point of the box."""
    point = reals(values, len(domain.lo))
    require((domain.lo <= point) & (point <= domain.hi), "a witness lies outside the box")
    return point
