"""Input boxes as users give them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Bools, Floats
from polyverify.errors import InputError, refusing
from polyverify.model.decimals import Exact, exact_value, stored
from polyverify.model.model import Model
from polyverify.model.names import named_inputs

BoxLike = str | Mapping[str, Sequence[float]] | Sequence[Sequence[Fraction]] | ArrayLike
Side = tuple[Exact, Exact]
MAX_COORDINATE = 1e100


def _side(text: str) -> Side:
    """The exact ends of one side that is typed as LOW:HIGH."""
    remedy = "write LOW:HIGH with decimal points, as in --box=-1:1,0:2.5"
    with refusing(f"Cannot read {text.strip()!r} as a side of the box; {remedy}."):
        lo, hi = map(exact_value, text.split(":"))
    return lo, hi


def parse_box(text: str) -> dict[str, Side] | list[Side]:
    """Read the text of `--box`: `-1:1`, `-1:1,0:5` or `x=-1:1,y=0:5`. The ends stay exactly as typed."""
    parts = [part.rpartition("=") for part in text.replace(";", ",").split(",") if part.strip()]
    sides = [_side(side) for _, _, side in parts]
    names = [name.strip() for name, equals, _ in parts if equals]
    if names and len(set(names)) != len(parts):
        raise InputError("The box names an input twice or leaves a name out; name each side once, or none.")
    return dict(zip(names, sides, strict=True)) if names else sides


def _by_name(box: Mapping[str, Any], names: Sequence[str], others: Floats | None) -> list[Any]:
    """The sides in the order of `names`, with those of `others` for the inputs that the box leaves out."""
    sides = dict(zip(named_inputs(list(map(str, box)), names, "The box"), box.values(), strict=True))
    if others is not None:
        sides = dict(enumerate(others)) | sides
    if missing := [name for place, name in enumerate(names) if place not in sides]:
        raise InputError(f"The box leaves out {missing[0]!r}; give a side for every input.")
    return [sides[place] for place in range(len(names))]


def typed_sides(box: BoxLike, names: Sequence[str], others: Floats | None = None) -> list[Side]:
    """The exact ends of each input's side. The inputs that a box by name leaves out keep `others`."""
    given = parse_box(box) if isinstance(box, str) else box
    ordered = _by_name(given, names, others) if isinstance(given, Mapping) else given
    with refusing("Cannot read the box; give a (low, high) pair for every input."):
        ends = np.atleast_2d(np.array(ordered, dtype=object))
        sides = [(exact_value(lo), exact_value(hi)) for lo, hi in ends]
    if len(sides) not in (1, len(names)):
        raise InputError(f"The box has {len(sides)} sides for {len(names)} inputs; give one, or one each.")
    return sides * (len(names) // len(sides))


def as_box(box: BoxLike, names: Sequence[str], others: Floats | None = None) -> Floats:
    """An array of shape (inputs, 2) from text, a mapping by name, one side for all, or one per input.

    An end with more digits than a float has is rounded outwards, so the array covers the box as typed.
    """
    sides = typed_sides(box, names, others)
    array = np.array([(stored(lo, -np.inf), stored(hi, np.inf)) for lo, hi in sides])
    for name, (lo, hi) in zip(names, array, strict=True):
        if not (abs(lo) <= MAX_COORDINATE and abs(hi) <= MAX_COORDINATE):
            raise InputError(
                f"The box's side for {name} is {lo}:{hi}; give finite ends within ±{MAX_COORDINATE}."
            )
        if lo > hi:
            raise InputError(f"The box is empty: {name} runs from {lo} down to {hi}; write LOW:HIGH.")
    return array


def rows_box(rows: Floats) -> Floats:
    """The smallest box that holds the rows."""
    return np.column_stack([rows.min(axis=0), rows.max(axis=0)])


def in_box(points: Floats, box: Floats) -> Bools:
    """Which points (n, inputs) lie in the box, its boundary included."""
    return np.asarray(((box[:, 0] <= points) & (points <= box[:, 1])).all(axis=1))


def rows_inside(rows: Floats, box: Floats) -> Floats:
    """The rows that lie in the box."""
    return rows[in_box(rows, box)]


def with_rows(model: Model, rows: Floats | None) -> Model:
    """The model with more known rows. They show where it is used, so its default box widens to hold them."""
    if rows is None or not len(rows):
        return model
    known = rows if model.rows is None else np.vstack([model.rows, rows])
    if model.confined:
        return replace(model, rows=known)
    covered = known if model.box is None else np.vstack([known, model.box.T])
    return replace(model, rows=known, box=rows_box(covered))


def _intersection(boxes: Sequence[Floats]) -> Floats:
    """The box that all these have in common. Where they do not overlap, a side runs from high to low."""
    return np.column_stack([np.max(boxes, axis=0)[:, 0], np.min(boxes, axis=0)[:, 1]])


def default_box(*models: Model) -> Floats | None:
    """What the models' own boxes have in common, widened to hold all their known rows. None if they have neither.

    It never leaves the box of a confined model, and may be empty.
    """
    boxes = [box for model in models if (box := model.own_box()) is not None]
    common = _intersection(boxes) if boxes else None
    points = [model.rows for model in models if model.rows is not None and len(model.rows)]
    if not points:
        return common
    if common is not None and (common[:, 0] <= common[:, 1]).all():
        points.append(common.T)
    confining = [model.box for model in models if model.confined and model.box is not None]
    return _intersection([rows_box(np.vstack(points)), *confining])


def box_for(box: BoxLike | None, *models: Model, default: Floats | None = None) -> Floats:
    """The box to work on. Sides that `box` does not give come from `default`, or else from the models."""
    if len(counts := sorted({model.inputs for model in models})) > 1:
        raise InputError(
            f"The models have {counts[0]} and {counts[-1]} inputs; give models of the same inputs."
        )
    default = default_box(*models) if default is None else default
    if box is None:
        if default is None:
            raise InputError("The model has no grid that gives a default box; pass --box or --box-from.")
        if (default[:, 0] > default[:, 1]).any():
            raise InputError("The models' own boxes do not overlap; pass --box.")
        box = default
    sides = as_box(box, models[0].input_names, default)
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
