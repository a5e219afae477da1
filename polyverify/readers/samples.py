"""Confirming a reading with outputs that the original model gave."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.storage import PathLike

SamplesLike = PathLike | tuple[ArrayLike, ArrayLike]

# Tuned: shares of an output's span and of its size that a float32 forward pass stays well within.
SINGLE_PRECISION = 1e-4, 1e-5
DOUBLE_PRECISION = 1e-8, 1e-10


@dataclass(frozen=True)
class Observed:
    x: Floats
    y: Floats
    source: str
    tolerance: tuple[float, float] = SINGLE_PRECISION


Witness = Callable[[Model], Observed]


def sample_witness(samples: SamplesLike) -> Witness:
    def observe(model: Model) -> Observed:
        if isinstance(samples, str | os.PathLike):
            from polyverify.data.points import read_samples

            x, y = read_samples(samples, model)
        else:
            try:
                x, y = (np.asarray(part, dtype=float) for part in samples)
            except (TypeError, ValueError, RuntimeError):
                raise InputError("Cannot read the samples; give a table, or two arrays (x, y).") from None
        x, y = (part[:, None] if part.ndim == 1 else part for part in (x, y))
        if x.shape[1:] != (model.inputs,) or y.shape != (len(x), len(model.outputs)) or not len(x):
            raise InputError(
                f"The samples have shapes {x.shape} and {y.shape}; "
                f"give (n, {model.inputs}) inputs and (n, {len(model.outputs)}) outputs, or set --columns."
            )
        if not np.isfinite(y).all():
            raise InputError("An output among the samples is NaN or infinite; remove that sample.")
        return Observed(x, y, f"{len(x)} samples")

    return observe


def _disagreement(model: Model, seen: Observed) -> str | None:
    """Points where both sides are undefined agree, as at the root of a negative number."""
    values, defined = model(seen.x), np.isfinite(seen.y)
    if not defined.any():
        return f"{seen.source}, which is NaN at every point tried"
    y = np.where(defined, seen.y, 0.0)
    allowed = seen.tolerance[0] * np.ptp(y, axis=0) + seen.tolerance[1] * np.abs(y).max(axis=0)
    wrong = np.where(defined, ~(np.abs(values - y) <= allowed), np.isfinite(values))
    if not wrong.any():
        return None
    row, column = np.argwhere(wrong)[0]
    return f"{seen.source} (point {row + 1} gives {values[row, column]:.7g}, not {seen.y[row, column]:.7g})"


def confirmed(candidates: Sequence[Model], witnesses: Sequence[Witness]) -> Model:
    """The one candidate reading that agrees with every witness."""
    for witness in witnesses:
        seen = witness(candidates[0])
        faults = [_disagreement(model, seen) for model in candidates]
        if all(faults):
            raise InputError(
                f"The model as read disagrees with {faults[0]}; check --base, --squash, --columns and "
                "--prefix, and that the network is no fork and scales no data outside its layers."
            )
        note = f"the reading agrees with {seen.source}"
        candidates = [
            replace(model, origin=replace(model.origin, assumptions=(*model.origin.assumptions, note)))
            for model, fault in zip(candidates, faults, strict=True)
            if not fault
        ]
    if len(candidates) > 1:
        raise InputError("The samples fit several ways to squash the inputs; pass --squash.")
    return candidates[0]
