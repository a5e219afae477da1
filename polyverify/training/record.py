"""What a trained model's file says of its training, so that a later report can show it."""

import hashlib
from dataclasses import asdict, replace

import numpy as np

from polyverify.model import Model
from polyverify.model.network import Origin
from polyverify.training.dataset import Examples
from polyverify.training.result import Trained
from polyverify.training.settings import Settings


def _table_text(examples: Examples) -> str:
    """The record's words for a table: its name, its rows and its digest.

    Data from memory have no file, so their digest is that of the rows as little-endian float64.
    """
    if examples.file:
        name, digest = examples.file
    else:
        name = "data in memory"
        digest = hashlib.sha256(np.hstack([examples.x, examples.y]).astype("<f8").tobytes()).hexdigest()
    return f"{name}, {len(examples.x)} rows, SHA-256 {digest}"


def _test_text(result: Trained) -> str:
    """The record's line on the test rows."""
    if result.test_rmse is None:
        return "no test error, since no rows were held out"
    rows = f"on {result.rows['test']} unseen rows"
    if result.test_accuracy is not None:
        return f"test accuracy {result.test_accuracy:.4g} {rows}"
    errors = zip(result.model.output_names, result.test_rmse_by_output, strict=True)
    return f"test RMSE {', '.join(f'{error:.4g} for {name}' for name, error in errors)} {rows}"


def recorded(
    result: Trained, examples: Examples, test: Examples | None, settings: Settings, options: dict[str, object]
) -> Model:
    """The result's model with its table, settings and test error. `options` are those beside `settings`."""
    defaults = asdict(Settings())
    chosen = {
        key: value for key, value in asdict(settings).items() if key == "seed" or value != defaults[key]
    }
    chosen |= {key: value for key, value in options.items() if value}
    shapes = " + ".join(str(list(widths)) for widths in result.widths)
    learned = result.rows["train"] + result.rows["validation"]
    lines = [
        f"table {_table_text(examples)}",
        *([f"test table {_table_text(test)}"] if test else []),
        f"settings {', '.join(f'{key}={value}' for key, value in chosen.items())}",
        f"{result.kind}, widths {shapes}, grid {result.grid}, fitted to {learned} rows"
        + (", cut short by the time-out" if result.timed_out else ""),
        _test_text(result),
    ]
    return replace(result.model, origin=Origin(training=tuple(lines)))
