"""The user's rows, scaled and split into training, validation and test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Bools, Floats, Ints
from polyverify.errors import InputError
from polyverify.model.boxes import MAX_COORDINATE, rows_box
from polyverify.model.region import Region
from polyverify.training.losses import LOGIT_SCALE
from polyverify.training.network import Rows
from polyverify.training.settings import Settings

LEAST_ROWS = 10
_PROBES = 128


def rms(values: Floats) -> float:
    """The root mean square, or 0 of no values. No square is formed, so no unit can make it overflow or underflow."""
    return float(np.hypot.reduce(np.abs(values).ravel()) / np.sqrt(max(values.size, 1)))


@dataclass(frozen=True, eq=False)
class Examples:
    """Inputs (n, inputs) and targets (n, outputs), in the user's units.

    With `classes`, a target is 1 for the row's class and else 0. Two classes share one target, the second's.
    `file` is the name and the SHA-256 of the file that they came from.
    """

    x: Floats
    y: Floats
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    classes: tuple[str, ...] = ()
    label_column: str = ""
    file: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        for values, names in ((self.x, self.input_names), (self.y, self.output_names)):
            if len(bad := np.argwhere(~(np.abs(values) <= MAX_COORDINATE))):
                row, column = bad[0]
                raise InputError(
                    f"Data row {row + 1} has {names[column]} = {values[row, column]}; "
                    f"give finite numbers within ±{MAX_COORDINATE}."
                )

    def __getitem__(self, rows: Ints | slice) -> "Examples":
        return replace(self, x=self.x[rows], y=self.y[rows])


@dataclass(frozen=True, eq=False)
class ScaledUnits:
    """The map between the user's units and those of training.

    An input is `centre + radius * scaled`, and an output `offset + scale * scaled`.
    """

    centre: Floats
    radius: Floats
    offset: Floats
    scale: Floats

    @staticmethod
    def of(box: Floats, y: Floats, centred: bool) -> "ScaledUnits":
        """The units that map the box onto [-1, 1], and give each target an RMS of 1, about its mean if `centred`."""
        lo, hi = box.T
        offset = y.mean(axis=0) * centred
        largest = np.abs(y - offset).max(axis=0)
        varies = largest > 1e-14 * np.abs(offset)
        scale = np.where(offset == 0, 1.0, np.abs(offset))
        relative = (y - offset)[:, varies] / largest[varies]  # squares of tiny values would underflow
        scale[varies] = largest[varies] * np.sqrt(np.mean(relative**2, axis=0))
        return ScaledUnits((lo + hi) / 2, np.where(hi > lo, (hi - lo) / 2, 1), offset, scale)

    def scaled(self, x: Floats) -> Floats:
        """Inputs in the user's units, (n, inputs), as the network takes them, (inputs, n)."""
        return np.ascontiguousarray(((x - self.centre) / self.radius).T)

    def raw(self, scaled: Floats) -> Floats:
        """The network's inputs, (inputs, n), in the user's units, (n, inputs)."""
        return self.centre + self.radius * scaled.T


@dataclass(frozen=True, eq=False)
class Dataset:
    """All that training knows of the data.

    `known` are the training rows and then the validation rows; `rows` are the same, scaled. `box` is the
    model's, and `varies` says which inputs take more than one value in the data. `trends` has 1 for an input
    in which the model must rise, -1 where it must fall, and else 0.
    """

    known: Examples
    test: Examples
    rows: Rows
    training_count: int
    box: Floats
    varies: Bools
    units: ScaledUnits
    regions: tuple[Region, ...]
    trends: Floats | None = None

    def probes(self, rng: np.random.Generator) -> Floats:
        """Scaled points all over the box, its corners among them. The grids cover what they give."""
        inner = rng.uniform(-1, 1, (len(self.box), 3 * _PROBES))
        points = np.hstack([inner, np.clip(2 * inner, -1, 1), np.sign(inner[:, :_PROBES])])
        lo, hi = self.box.T
        centre = ((lo + hi) / 2 - self.units.centre) / self.units.radius
        radius = (hi - lo) / 2 / self.units.radius
        return np.asarray((centre[:, None] + radius[:, None] * points) * self.varies[:, None])


def _r_values(regions: Sequence[Region], x: Floats, variant: str | None) -> Floats:
    """Each region's R-function on the rows: shape (regions, n). A region that the rows cannot teach is refused."""
    r = np.array([region(x) for region in regions]).reshape(len(regions), len(x))
    for region, values in zip(regions, r, strict=True):
        if not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values)) + 1
            raise InputError(f"The region {region} is undefined on data row {row}; rewrite it to hold there.")
        if not (values >= 0).any():
            raise InputError(f"No row lies in the region {region}; check its units against the table's.")
        if (values >= 0).all() and variant != "multiplicative":
            raise InputError(
                f"Every row lies in the region {region}, so no jump can be learned; "
                "add rows outside it, or use the multiplicative variant."
            )
    return r


def _interleaved(order: Ints, memberships: Bools, proportionally: bool) -> Ints:
    """The rows again, taking turns among the classes or combinations of regions: equally, or by their sizes."""
    if not len(memberships):
        return order
    _, groups, sizes = np.unique(memberships.T[order], axis=0, return_inverse=True, return_counts=True)
    turns = np.concatenate([np.arange(size) / (size if proportionally else 1) for size in sizes])
    return order[np.argsort(groups.ravel(), kind="stable")][np.argsort(turns, kind="stable")]


def prepare(
    examples: Examples,
    test: Examples | None,
    regions: Sequence[Region],
    settings: Settings,
    box: Floats | None = None,
    trends: Floats | None = None,
) -> Dataset:
    """Split and scale the examples. The model's `box` is by default their range."""
    count = len(examples.x)
    held = 0 if test is not None else int(np.ceil(settings.test_share * count))
    if count < LEAST_ROWS:
        raise InputError(f"The data have {count} rows; give at least {LEAST_ROWS}.")
    ranges = rows_box(examples.x)
    varies = ranges[:, 0] < ranges[:, 1]
    if not varies.any():
        raise InputError("Every input column is constant; give at least one that varies.")
    r = _r_values(regions, examples.x, settings.variant)
    if test is not None and not all(np.isfinite(region(test.x)).all() for region in regions):
        raise InputError("A region is undefined on a row of the test table; rewrite it to hold there.")
    groups = examples.y.T > 0 if examples.classes else r >= 0
    order = _interleaved(np.random.default_rng(settings.seed).permutation(count), groups, proportionally=True)
    kept, spare = np.split(order, [count - held])
    training_count = len(kept) - int(np.ceil(settings.validation_share * len(kept)))
    # A round may take only the first training rows, and a small region needs its few rows among them.
    kept[:training_count] = _interleaved(kept[:training_count], r >= 0, proportionally=False)
    known = examples[kept]
    units = ScaledUnits.of(ranges, known.y, centred=settings.variant != "multiplicative")
    targets = (known.y - units.offset) / units.scale
    if examples.classes:
        targets = known.y
        units = replace(units, offset=0 * units.scale, scale=np.full_like(units.scale, LOGIT_SCALE))
    rows = Rows(units.scaled(known.x), np.ascontiguousarray(targets.T), r[:, kept])
    box = ranges if box is None else box
    return Dataset(
        known, test or examples[spare], rows, training_count, box, varies, units, tuple(regions), trends
    )
