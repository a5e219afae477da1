"""Arrays from what users hold in memory: data frames, whose columns have names, and torch tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from polyverify.arrays import Floats
from polyverify.errors import InputError, refusing
from polyverify.model.names import are_positional, name_key


def as_floats(values: Any) -> Floats:
    """The values as a float array. NumPy alone cannot convert a tensor in bfloat16, with a gradient or on a GPU."""
    if hasattr(values, "detach"):
        values = values.detach().cpu().double().numpy()
    return np.asarray(values, dtype=float)


def as_rows(values: Any, names: Sequence[str]) -> Floats:
    """An array with a column for each name. A frame's columns are found by name, and the others left out.

    They count by position only where one side has no real names: 0, 1, ... or x0, x1, ...
    """
    labels = list(getattr(values, "columns", ()))
    if not any(isinstance(label, str) for label in labels):
        return as_floats(values)
    numbered = are_positional(names, "x") or are_positional(names, "y")
    matches = [_matching(labels, name) for name in names]
    if numbered and not matches[0]:  # pykan counts from x_1
        from_one = [_matching(labels, f"{name[0]}{i + 1}") for i, name in enumerate(names)]
        if not any(from_one):
            return as_floats(values)
        matches = from_one if all(from_one) else matches
    if all(len(found) == 1 for found in matches):
        return np.column_stack([as_floats(values[found[0]]) for found in matches])
    name, found = next(pair for pair in zip(names, matches, strict=True) if len(pair[1]) != 1)
    raise InputError(
        f"The frame has {len(found) or 'no'} columns named {name!r}; name one column for each of "
        f"{', '.join(names)}, or give an array with the columns in that order."
    )


def checked_rows(values: Any, names: Sequence[str], noun: str) -> Floats:
    """As `as_rows`, but they must be finite, with a column for each name. `noun` is a row's name in messages."""
    remedy = f"give an array of shape (n, {len(names)})"
    with refusing(f"The {noun}s are no numbers; {remedy}."):
        rows = as_rows(values, names)
    if rows.ndim != 2 or rows.shape[1] != len(names):
        raise InputError(f"The {noun}s have shape {rows.shape}; {remedy}.")
    if not np.isfinite(rows).all():
        row = np.argmin(np.isfinite(rows).all(axis=1))
        raise InputError(f"{noun.capitalize()} {row + 1} holds NaN or infinity; remove it or fill it in.")
    return rows


def _matching(labels: list[Any], name: str) -> list[Any]:
    """The labels that equal the name, or else those that differ only in case, spaces or underscores."""
    exact = [label for label in labels if label == name]
    return exact or [label for label in labels if _squeezed(str(label)) == _squeezed(name)]


def _squeezed(name: str) -> str:
    """The name without its letter case, spaces and underscores."""
    return name_key(name).replace(" ", "")
