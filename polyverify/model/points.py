"""Single inputs as users give them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.errors import InputError, refusing
from polyverify.model.model import Model

PointLike = str | Mapping[str, float] | ArrayLike


def parse_point(text: str, option: str, names: Sequence[str]) -> list[float]:
    """Read a point as an `option` takes it: `0.5,-1`, in brackets or not, or `y=-1,x=0.5`."""
    plain = text.replace("−", "-").replace(";", ",").strip().strip("()[]")
    parts = [part.rpartition("=") for part in plain.split("," if "," in plain or "=" in plain else None)]
    with refusing(f"Cannot read {text!r} as {option}; give numbers with commas between."):
        pairs = [(name.strip(), float(value)) for name, _, value in parts if name or value.strip()]
    if not any(name for name, _ in pairs):
        return [value for _, value in pairs]
    if sorted(name for name, _ in pairs) != sorted(names):
        raise InputError(f"{option} does not name each input once; use {', '.join(names[:12])}, or no names.")
    return list(map(dict(pairs).__getitem__, names))


def as_point(at: PointLike, option: str, model: Model, box: Floats) -> Floats:
    """The point that an option gives as numbers, by name or as text. It must lie within the box."""
    if isinstance(at, Mapping):
        at = ",".join(f"{name}={value}" for name, value in at.items())
    if isinstance(at, str):
        at = parse_point(at, option, model.input_names)
    with refusing("Cannot read the point; give one number for each input."):
        point = np.array(at, dtype=float).ravel()
    if len(point) != model.inputs:
        raise InputError(f"The point has {len(point)} numbers for {model.inputs} inputs; give one each.")
    for name, x, (lo, hi) in zip(model.input_names, point, box, strict=True):
        if not lo <= x <= hi:
            raise InputError(f"The point has {name} = {x}, outside {lo}:{hi}; move it or widen the box.")
    return point
