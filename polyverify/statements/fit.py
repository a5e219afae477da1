"""How well a bundle's models fit observed rows, and where those rows lie. All of it is measured, not proved."""

from collections.abc import Mapping, Sequence

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.data.observations import Observations
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox

BINS = 12  # along each side of the box
_MOST_PLOTTED = 250  # rows whose targets and predictions are kept for parity plots
_MOST_PLOTS = 4


def _finite(value: float) -> float | None:
    """A figure for JSON, which has None for one that is not finite."""
    return float(value) if np.isfinite(value) else None


def _errors(observed: Floats, predicted: Floats) -> Json:
    """The root mean square and the largest error, and R², which a constant target leaves undefined."""
    misses = predicted - observed
    mean_square = np.mean(misses**2)
    return {
        "rmse": _finite(np.sqrt(mean_square)),
        "max_error": _finite(np.abs(misses).max()),
        "r2": _finite(1 - mean_square / observed.var()) if np.ptp(observed) else None,
    }


def _parity(observed: Floats, predictions: Mapping[str, Floats]) -> Json:
    """Rows for a parity plot: spread over the target's range, and with each model's worst row."""
    ranks = np.linspace(0, len(observed) - 1, _MOST_PLOTTED).astype(int)
    worst = [np.abs(predicted - observed).argmax() for predicted in predictions.values()]
    rows = np.union1d(np.argsort(observed)[ranks], worst)
    predicted = {name: list(map(_finite, values[rows])) for name, values in predictions.items()}
    return {"observed": observed[rows].tolist(), "predicted": predicted}


def _targets(columns: Sequence[str], outputs: Sequence[int], y: Floats, values: Mapping[str, Floats]) -> Json:
    """For each observed column: each model's errors on its output, and for the first few a parity plot."""
    targets = []
    for place, (column, output) in enumerate(zip(columns, outputs, strict=True)):
        predictions = {name: predicted[:, output] for name, predicted in values.items()}
        errors = {name: _errors(y[:, place], predicted) for name, predicted in predictions.items()}
        parity = _parity(y[:, place], predictions) if place < _MOST_PLOTS else None
        targets.append({"column": column, "output": output, "errors": errors, "parity": parity})
    return {"targets": targets}


def _classes(column: str, labels: Floats, scores: Mapping[str, Floats]) -> Json:
    """Each model's share of rows whose top score is the label's, and the rows on which the models disagree."""
    picks = np.array([table.argmax(axis=1) for table in scores.values()])
    accuracy = dict(zip(scores, (picks == labels).mean(axis=1).tolist(), strict=True))
    changed = int((picks != picks[0]).any(axis=0).sum())
    return {"classes": {"column": column, "accuracy": accuracy, "changed": changed}}


def _coverage(x: Floats, box: Floats) -> Json:
    """Counts of rows in equal bins: along each input, and on the plane of the two most correlated inputs.

    That plane shows empty corners, which the single inputs hide. No row itself is kept.
    """
    widths = box[:, 1] - box[:, 0]
    shares = (x - box[:, 0]) / np.where(widths > 0, widths, 1)
    bins = np.minimum((BINS * shares).astype(int), BINS - 1)
    coverage: Json = {
        "inputs": [np.bincount(column, minlength=BINS).tolist() for column in bins.T],
        "plane": None,
    }
    varying = np.flatnonzero(np.ptp(shares, axis=0) > 0)
    if len(varying) > 1:
        correlations = np.abs(np.corrcoef(shares[:, varying], rowvar=False))
        pairs = np.transpose(np.triu_indices(len(varying), 1))
        across, up = varying[pairs[correlations[*pairs.T].argmax()]].tolist()
        counts = np.bincount(BINS * bins[:, up] + bins[:, across], minlength=BINS**2)
        coverage["plane"] = {"inputs": [across, up], "counts": counts.reshape(BINS, BINS).tolist()}
    return coverage


def measured_fit(observations: Observations, models: Mapping[str, Model], domain: ConditionedBox) -> Json:
    """The note `fit` (docs/reports.md). Only rows in the domain count, since no claim reaches the others."""
    inside = domain.contains(observations.x)
    fit: Json = {
        "standing": "measured, not proved",
        "table": observations.table,
        "sha256": observations.sha256,
        "rows": len(observations.x),
        "rows_in_box": int(inside.sum()),
    }
    if domain.where is not None:
        fit["conditioned"] = True
    if not inside.any():
        return fit
    x, y = observations.x[inside], observations.y[inside]
    with np.errstate(all="ignore"):
        values = {name: model.evaluate(x) for name, model in models.items()}
        if observations.outputs is None:
            fit |= _classes(observations.columns[0], y[:, 0], values)
        else:
            fit |= _targets(observations.columns, observations.outputs, y, values)
        return fit | {"coverage": _coverage(x, domain.box)}
