"""Input boxes as users give them."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model.names import find_name
from polyverify.model.network import Model

BoxLike = str | Mapping[str, Sequence[float]] | ArrayLike
MAX_COORDINATE = 1e100


def _side(text: str) -> tuple[float, float]:
    try:
        lo, hi = map(float, text.replace("−", "-").split(":"))
    except ValueError:
        raise InputError(
            f"Cannot read {text.strip()!r} as a side of the box; write LOW:HIGH with decimal points, "
            "as in --box=-1:1,0:2.5."
        ) from None
    return lo, hi


def parse_box(text: str) -> dict[str, tuple[float, float]] | list[tuple[float, float]]:
    """`-1:1`, `-1:1,0:5` or `x=-1:1,y=0:5`."""
    parts = [part.rpartition("=") for part in text.replace(";", ",").split(",") if part.strip()]
    sides = [_side(side) for _, _, side in parts]
    names = [name.strip() for name, equals, _ in parts if equals]
    if names and len(set(names)) != len(parts):
        raise InputError("The box names an input twice or leaves a name out; name each side once, or none.")
    return dict(zip(names, sides, strict=True)) if names else sides


def _by_name(box: Mapping[str, Sequence[float]], names: Sequence[str]) -> list[Sequence[float]]:
    sides: dict[str, Sequence[float]] = {}
    for name, side in box.items():
        if (place := find_name(str(name), names)) is None or names[place] in sides:
            raise InputError(
                f"The box names {name!r}, which matches no single input; use {', '.join(names)}."
            )
        sides[names[place]] = side
    if missing := [name for name in names if name not in sides]:
        raise InputError(f"The box leaves out {missing[0]!r}; give a side for every input.")
    return [sides[name] for name in names]


def as_box(box: BoxLike, names: Sequence[str]) -> Floats:
    """An array of shape (inputs, 2) from text, a mapping by name, one side for all, or one per input."""
    sides = parse_box(box) if isinstance(box, str) else box
    ordered = _by_name(sides, names) if isinstance(sides, Mapping) else sides
    try:
        array = np.atleast_2d(np.array(ordered, dtype=float))
    except (TypeError, ValueError):
        raise InputError("Cannot read the box; give a (low, high) pair for every input.") from None
    if array.shape not in ((1, 2), (len(names), 2)):
        raise InputError(
            f"The box has {array.size // 2} sides for {len(names)} inputs; give one, or one each."
        )
    array = np.broadcast_to(array, (len(names), 2)).copy()
    for name, (lo, hi) in zip(names, array, strict=True):
        if not (abs(lo) <= MAX_COORDINATE and abs(hi) <= MAX_COORDINATE):
            raise InputError(
                f"The box's side for {name} is {lo}:{hi}; give finite ends within ±{MAX_COORDINATE}."
            )
        if lo > hi:
            raise InputError(f"The box is empty: {name} runs from {lo} down to {hi}; write LOW:HIGH.")
    return array


def box_for(box: BoxLike | None, *models: Model) -> Floats:
    """The box to work on: the one given, else what the models' own boxes have in common."""
    if len(counts := sorted({model.inputs for model in models})) > 1:
        raise InputError(
            f"The models have {counts[0]} and {counts[-1]} inputs; give models of the same inputs."
        )
    if box is None:
        own = (model.grid_box() if model.box is None else model.box for model in models)
        known = [sides for sides in own if sides is not None]
        if not known:
            raise InputError("The model has no grid that gives a default box; pass --box or --box-from.")
        box = np.column_stack([np.max(known, axis=0)[:, 0], np.min(known, axis=0)[:, 1]])
        if (box[:, 0] > box[:, 1]).any():
            raise InputError("The models' own boxes do not overlap; pass --box.")
    sides = as_box(box, models[0].input_names)
    for model in models:
        if model.confined and model.box is not None and (np.clip(sides.T, *model.box.T) != sides.T).any():
            raise InputError(f"The model holds only on {box_text(model.box)}; give a box inside that one.")
    return sides


def box_text(box: Floats, names: Sequence[str] = ()) -> str:
    """The box as `--box` takes it, exactly."""
    sides = [f"{lo!r}:{hi!r}" for lo, hi in box.tolist()]
    if len(set(sides)) == 1:
        return sides[0]
    if not names or any("," in name or ";" in name or name != name.strip() for name in names):
        return ",".join(sides)
    return ",".join(f"{name}={side}" for name, side in zip(names, sides, strict=True))
