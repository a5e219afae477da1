"""How far each input may move from a row, from the radius and the box as the user typed them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.points import given_rows
from polyverify.digits import above, exact
from polyverify.errors import InputError, refusing
from polyverify.model import Model
from polyverify.model.boxes import BoxLike, box_for, default_box, rows_box
from polyverify.model.decimals import exact_value, stored
from polyverify.model.names import named_inputs
from polyverify.statements.scope import RowsLike

Radius = float | str | Sequence[float | str] | Mapping[str, float | str]
_LARGEST = 1e100


def clipping_box(model: Model, rows: Floats, box: BoxLike | None, box_from: RowsLike | None) -> Floats | None:
    """The box that no input leaves, if there is one. A side that a box by name leaves out is as wide as it may be."""
    if box is None and box_from is None and not model.confined:
        return None
    default = model.box if model.confined else np.tile([-_LARGEST, _LARGEST], (model.inputs, 1))
    if box_from is not None:
        default = rows_box(given_rows(box_from, model)[0])
    sides = box_for(box, model, default=default)
    if len(outside := np.argwhere((rows < sides[:, 0]) | (rows > sides[:, 1]))):
        row, column = outside[0]
        raise InputError(
            f"Row {row + 1} has {model.input_names[column]} = {exact(rows[row, column])}, outside the box's "
            f"{exact(sides[column, 0])} to {exact(sides[column, 1])}; leave the row out, or widen the box."
        )
    return sides


def _ranges(rows: Floats, sides: Floats | None) -> Floats:
    """Each input's range in the box, or else on the rows. It covers the ends as they are written."""
    ends = rows_box(rows) if sides is None else np.where(np.abs(sides) < _LARGEST, sides, rows_box(rows))
    return np.array([float(above(Fraction(repr(hi)) - Fraction(repr(lo)), 15)) for lo, hi in ends.tolist()])


def _amount(typed: Any) -> tuple[float, bool]:
    """A radius, rounded up if it has too many digits, and whether it is a percentage; 2% gives 0.02."""
    text = str(typed).strip()
    with refusing(
        f"Cannot read {text[:40]!r} as a radius; give a number such as 0.1, or 2%.", ArithmeticError
    ):
        value = exact_value(text.removesuffix("%"))
        number = stored(value / 100 if text.endswith("%") else value, np.inf)
    if not 0 <= number < _LARGEST:
        raise InputError(f"The radius {text[:40]} is negative or not finite; give one such as 0.1, or 2%.")
    return number + 0.0, text.endswith("%")


def _parts(radius: Radius, names: Sequence[str]) -> list[Any]:
    """One typed radius for all inputs, or one for each."""
    parts: list[Any] = radius.split(",") if isinstance(radius, str) else []
    if isinstance(radius, Mapping):
        pairs = list(radius.items())
    elif parts and all("=" in part for part in parts):
        pairs = [part.rpartition("=")[::2] for part in parts]
    else:
        parts = parts or np.ravel(np.array(radius, dtype=object)).tolist()
        if len(parts) not in (1, len(names)):
            raise InputError(
                f"There are {len(parts)} radii for {len(names)} inputs; give one, or one each, with decimal "
                "points, or some by name: x0=0.1,x3=2%."
            )
        return parts
    places = named_inputs([str(name) for name, _ in pairs], names, "The radius")
    named = {place: value for place, (_, value) in zip(places, pairs, strict=True)}
    return [named.get(column, 0) for column in range(len(names))]


@dataclass(frozen=True)
class Leeway:
    """Each input may move by `radius` times its entry of `units`. Without a radius, the search goes up to `most`."""

    radius: float | None
    units: Floats
    most: float = 0.0
    remarks: tuple[str, ...] = ()

    @staticmethod
    def of(
        model: Model, rows: Floats, sides: Floats | None, radius: Radius | None, relative: bool
    ) -> "Leeway":
        """Read the radius for some rows within a box or none. With `relative`, every number is a share of a range."""
        ranges = _ranges(rows, sides)
        typed = [] if radius is None else _parts(radius, model.input_names)
        amounts = [_amount(part) for part in typed]
        shares = np.array([relative or percentage for _, percentage in amounts] or [relative])
        if not (units := np.where(shares, ranges, 1.0)).any():
            raise InputError(
                "The rows are all alike, so they give no range to take a share of; give --box or --box-from."
            )
        remarks = []
        if shares.any():
            place = "on the rows" if sides is None else "in the box"
            remarks.append(f"The radius is a share of each input's range {place}.")
        if fixed := np.count_nonzero(units == 0):
            remarks.append(f"{fixed:,} of the inputs have a range of 0, so they do not move.")
        if radius is None:
            known = default_box(model) if sides is None else None
            widths = ranges if known is None else np.maximum(ranges, np.ptp(known, axis=1))
            if not (most := 1.0 if relative else float(above(widths.max(), 2))):
                raise InputError(
                    "Nothing says how far to look for the largest radius; give --box or --radius."
                )
            return Leeway(None, units, most, tuple(remarks))
        if not any(number for number, _ in amounts):
            raise InputError("The radius is 0, so no input would move; give a positive one.")
        if len(amounts) == 1:
            return Leeway(amounts[0][0], units, remarks=tuple(remarks))
        numbers = [Fraction(repr(number)) for number, _ in amounts]
        moves = [number * Fraction(repr(unit)) for number, unit in zip(numbers, units.tolist(), strict=True)]
        return Leeway(1.0, np.array([float(above(move, 15)) for move in moves]), remarks=tuple(remarks))
