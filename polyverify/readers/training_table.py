"""`--scale-from`: a model's scaling and names from the table that it was trained on."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.formats import open_sheet
from polyverify.data.points import input_columns
from polyverify.data.sheet import NumericTable
from polyverify.errors import InputError
from polyverify.model import BSpline, Model
from polyverify.model.boxes import rows_box
from polyverify.model.names import are_positional
from polyverify.readers.guesses import OPEN, ReadingChoices
from polyverify.readers.scalers import Scaling, inverses, min_max, scaled
from polyverify.readers.units import UserUnits
from polyverify.storage import PathLike

METHODS = {
    "standard": "standardised by their mean and standard deviation (divisor n)",
    "standard-sample": "standardised by their mean and standard deviation (divisor n - 1)",
    "minmax": "mapped onto [0, 1] by their least and greatest value",
    "minmax-symmetric": "mapped onto [-1, 1] by their least and greatest value",
    "none": "not scaled by their values",
}
# The two standardisations differ too little for a fit or a grid to tell them apart.
_DISTINCT = ("standard", "minmax", "minmax-symmetric", "none")
_FIT_ROWS = 500
# Tuned: a method is evident if its score is below the limit and every other is worse by the factor.
_FIT_LIMIT, _FIT_FACTOR = 0.7, 1.5
_RANGE_LIMIT, _RANGE_FACTOR = 0.15, 2.0


def _scalings(method: str, rows: Floats) -> list[Scaling]:
    """What one of the `METHODS` does, with its statistics taken from these rows."""
    if method == "none":
        return []
    if method.startswith("minmax"):
        return min_max(rows.min(axis=0), rows.max(axis=0), method == "minmax-symmetric")
    deviation = rows.std(axis=0, ddof=int(method == "standard-sample"))
    return [Scaling(rows.mean(axis=0), np.where(np.ptp(rows, axis=0) > 0, deviation, 1.0))]


def _method(text: str | None, option: str) -> str | None:
    """The key of `METHODS` that the user typed for an option."""
    if text is None:
        return None
    method = text.strip().lower().replace("_", "-").replace("min-max", "minmax")
    if method not in METHODS:
        raise InputError(
            f"The scaling {text[:40]!r} is unknown; pass {option} with one of {', '.join(METHODS)}."
        )
    return method


@dataclass(frozen=True)
class _TrainingColumns:
    """A table's inputs and targets. `by_position` means that only their place says which are the inputs."""

    inputs: NumericTable
    targets: NumericTable | None
    has_header: bool
    by_position: bool


def _columns(path: PathLike, model: Model) -> _TrainingColumns:
    """Find the model's inputs in the table, and its targets if there is one column for each output."""
    sheet = open_sheet(path, model.input_names)
    numeric = [column for column in range(len(sheet.names)) if column not in sheet.text]
    by_position = False
    try:
        inputs = sheet.table(input_columns(sheet, model))
    except InputError:
        spare = len(numeric) - model.inputs
        by_position = are_positional(model.input_names) and spare in (1, len(model.outputs))
        if not by_position:
            raise
        inputs = sheet.table(numeric[: model.inputs])
    if len(inputs.values) < 2:
        raise InputError(
            f"{sheet.source} has one row, which gives no scaling; give the whole training table."
        )
    others = [column for column in numeric if sheet.names[column] not in inputs.names]
    named = [column for column in others if sheet.names[column] in model.output_names]
    targets = next((found for found in (named, others) if len(found) == len(model.outputs)), None)
    return _TrainingColumns(inputs, sheet.table(targets) if targets else None, sheet.has_header, by_position)


def _evident(scores: dict[str, float], limit: float, factor: float) -> str | None:
    """The method with the lowest score, if that is within `limit` and every other is worse by `factor`."""
    best, *others = sorted(scores, key=scores.__getitem__)
    clear = scores[best] <= limit and all(scores[other] > factor * scores[best] + 1e-3 for other in others)
    return best if clear else None


def _by_fit(model: Model, x: Floats, y: Floats, methods: list[list[str]]) -> list[str | None]:
    """The methods for the inputs and for the outputs under which the model predicts the table's targets."""
    some = slice(None, None, max(1, len(x) // _FIT_ROWS))
    spread = np.where(y.std(axis=0) > 0, y.std(axis=0), 1.0)
    values = {method: model.evaluate(scaled(x[some], _scalings(method, x))) for method in methods[0]}
    errors = {}
    for first, second in product(*methods):
        with np.errstate(all="ignore"):
            misses = (scaled(values[first], inverses(_scalings(second, y))) - y[some]) / spread
            errors[first, second] = float(np.nan_to_num(np.sqrt(np.mean(misses**2)), nan=np.inf))
    found = []
    for side, choices in enumerate(methods):
        scores = {
            name: min(error for pair, error in errors.items() if pair[side] == name) for name in choices
        }
        least = min(scores.values())
        if scores.get("none", np.inf) <= 1.01 * least and side:  # targets that were stored already scaled
            scores = {"none": scores["none"]}
        found.append(_evident(scores, _FIT_LIMIT, _FIT_FACTOR))
    return found


def _seen_range(model: Model) -> Floats | None:
    """The range of the network's inputs in training, from a stored batch or a grid that followed the data."""
    if model.rows is not None:
        return rows_box(model.rows)
    bases = (term.basis for layer, _ in model.sums()[:1] for term in layer.terms)
    steps = [np.diff(basis.knots) for basis in bases if isinstance(basis, BSpline)]
    return model.grid_box() if any(np.ptp(step) > 0.01 * step.mean() for step in steps) else None


def _by_range(model: Model, x: Floats) -> str | None:
    """The method that maps the table's range onto the one that the network saw in training, if it is evident."""
    if (seen := _seen_range(model)) is None:
        return None
    widths = np.maximum(np.ptp(seen, axis=1, keepdims=True), 1e-6)
    scores = {
        method: float(np.median(np.abs(rows_box(scaled(x, _scalings(method, x))) - seen) / widths))
        for method in _DISTINCT
    }
    return _evident(scores, _RANGE_LIMIT, _RANGE_FACTOR)


class TrainingTable:
    """Gives a model the scaling and the names of the table that it was trained on.

    A table does not say how it was scaled. The user, samples or the model itself may; else it is a guess.
    """

    def __init__(self, path: PathLike, scaling: str | None, output_scaling: str | None) -> None:
        self._path = path
        self._given = _method(scaling, "--scaling"), _method(output_scaling, "--output-scaling")
        self._columns: dict[tuple[int, int], _TrainingColumns] = {}

    def units(self, model: Model, choices: ReadingChoices, outputs_given: bool) -> UserUnits:
        """The scalings, names and rows for this network. With `outputs_given`, the outputs' scaling is left out."""
        shape = model.inputs, len(model.outputs)
        if shape not in self._columns:
            self._columns[shape] = _columns(self._path, model)
        columns = self._columns[shape]
        source = Path(self._path).name
        x = columns.inputs.values
        y = None if columns.targets is None or outputs_given else columns.targets.values
        if y is None and self._given[1] not in (None, "none"):
            raise InputError(
                f"{source} gives no scaling for the outputs; keep one column for each input and output, "
                "or leave out --output-scaling."
            )
        methods = [[given] if given else list(_DISTINCT) for given in self._given]
        fitted = [None, None] if y is None else _by_fit(model, x, y, methods)
        evident = fitted[0] or _by_range(model, x)

        notes = []
        if columns.by_position and fitted[0] is None:
            notes.append(f"{OPEN}the inputs are the first {model.inputs} columns of {source} (--names)")

        def settled(side: str, option: str, given: str | None, shown: str | None, default: str) -> str:
            """Choose one side's method, and note it: as a guess, unless it is `given` or the data have `shown` it."""
            method = given or choices.choose(option, [shown or default, *METHODS])
            mark = "" if given or method == shown else OPEN
            notes.append(f"{mark}the {side} are {METHODS[method]} in {source} ({option} {method})")
            return method

        inputs = _scalings(settled("inputs", "--scaling", self._given[0], evident, "standard"), x)
        outputs = []
        if y is not None:
            outputs = _scalings(settled("outputs", "--output-scaling", self._given[1], fitted[1], "none"), y)
        input_names = columns.inputs.names if columns.has_header else ()
        output_names = columns.targets.names if columns.has_header and columns.targets else ()
        return UserUnits(inputs, outputs, input_names, output_names, x, tuple(notes))
