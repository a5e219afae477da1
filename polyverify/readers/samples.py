"""Outputs that the original model gave, and how far a reading is from them."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polyverify.arrays import Floats
from polyverify.data.formats import open_sheet
from polyverify.data.points import read_samples
from polyverify.errors import InputError, refusing
from polyverify.model import Model
from polyverify.model.frames import as_floats, as_rows
from polyverify.storage import PathLike

SamplesLike = PathLike | tuple[ArrayLike, ArrayLike]

# Tuned: shares of an output's span and of its size that a forward pass in each precision stays within.
TOLERANCES = {
    "float64": (1e-8, 1e-10),
    "float32": (1e-4, 1e-5),
    "float16": (5e-3, 2e-3),
    "bfloat16": (4e-2, 1.6e-2),
}
_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11}
_TELLING_VALUES = 8  # fewer distinct outputs could be round numbers by chance
_PROBES = 128


@dataclass(frozen=True)
class Observed:
    """Outputs `y` that the original gave at inputs `x`, computing in `precision`. `source` names them in messages.

    `is_data` says that the user gave the points, so that they show where the model is used.
    """

    x: Floats
    y: Floats
    source: str
    precision: str = "float32"
    is_data: bool = False

    def misfits(self, values: Floats) -> Floats:
        """How far `values` are from the outputs, each as a share of the tolerance. Two undefined values agree."""
        defined = np.isfinite(self.y)
        y = np.where(defined, self.y, 0.0)
        of_span, of_size = TOLERANCES[self.precision]
        allowed = of_span * np.ptp(y, axis=0) + of_size * np.abs(y).max(axis=0)
        with np.errstate(all="ignore"):
            shares = np.where(values == y, 0.0, np.abs(values - y) / allowed)
        return np.where(defined == np.isfinite(values), np.where(defined, shares, 0.0), np.inf)

    def disagreement(self, values: Floats) -> str:
        """For a message: the source, and the first point at which the values miss it."""
        row, column = np.argwhere(self.misfits(values) > 1)[0]
        found, wanted = values[row, column], self.y[row, column]
        return f"{self.source} (point {row + 1} gives {found:.7g}, not {wanted:.7g})"


Oracle = Callable[[Model], Observed]  # gives outputs of the original against which to test this reading


def probe_points(model: Model) -> Floats:
    """Points at which to compare a reading: half in its box, and half around it, where forks that clamp differ."""
    lo, hi = np.tile([-1.0, 1.0], (model.inputs, 1)).T if model.box is None else model.box.T
    unit = np.random.default_rng(0).uniform(-1, 1, (_PROBES, model.inputs))
    unit[_PROBES // 2 :] *= 3
    points: Floats = (lo + hi) / 2 + np.where(hi > lo, hi - lo, 1.0) / 2 * unit
    return points.astype(np.float32).astype(float)


def probed(
    model: Model, run: Callable[[Floats], tuple[Floats, str]], owner: str, method: str, remedy: str
) -> Observed:
    """The outputs of an original in memory at the probe points of its reading, `model`.

    `run` calls the user's code, and gives the outputs with their precision. In messages it is the `method` of
    the `owner`, such as the forward pass of the module.
    """
    x = probe_points(model)
    try:
        y, precision = run(x)
    except Exception as error:
        raise InputError(
            f"The {owner}'s {method} fails on a batch of shape {x.shape} ({str(error)[:120]}); {remedy}."
        ) from error
    if y.shape[1] != len(model.outputs):
        raise InputError(
            f"The {owner}'s {method} gives {y.shape[1]} outputs and its reading {len(model.outputs)}; {remedy}."
        )
    return Observed(x, y, f"the {owner}'s own {method}", precision)


def _precision(y: Floats) -> str:
    """A half-precision format if every output is one of its numbers, to the seven digits of a text file."""
    fractions = np.unique(y[y != np.rint(y)])
    if len(fractions) >= _TELLING_VALUES:
        mantissas = np.frexp(fractions)[0]
        for name, bits in _SIGNIFICANT_BITS.items():
            if np.allclose(mantissas * 2**bits, np.rint(mantissas * 2**bits), rtol=1e-6, atol=0):
                return name
    return "float32"


def count_sample_inputs(samples: SamplesLike | None) -> int | None:
    """How many inputs the samples have, where they show it without a model."""
    if isinstance(samples, str | os.PathLike):
        sheet = open_sheet(samples)
        numbered = [name for name in sheet.names if name.lower().rstrip("0123456789_") == "x"]
        return len(numbered) if sheet.has_header and len(numbered) > 1 else None
    try:
        return None if samples is None else as_floats(samples[0]).shape[1]
    except (TypeError, ValueError, LookupError):  # the oracle says what is wrong with them
        return None


def sampled(samples: SamplesLike, model: Model) -> Observed:
    """The oracle of the user's samples, which are matched to a model's inputs and outputs by their names."""
    if isinstance(samples, str | os.PathLike):
        x, y = read_samples(samples, model)
    else:
        with refusing("Cannot read the samples; give a table, or two arrays (x, y).", RuntimeError):
            inputs, outputs = samples
            x, y = as_rows(inputs, model.input_names), as_rows(outputs, model.output_names)
    x, y = (part[:, None] if part.ndim == 1 else part for part in (x, y))
    if x.shape[1:] != (model.inputs,) or y.shape != (len(x), len(model.outputs)) or not len(x):
        raise InputError(
            f"The samples have shapes {x.shape} and {y.shape}; "
            f"give (n, {model.inputs}) inputs and (n, {len(model.outputs)}) outputs, or set --columns."
        )
    if not np.isfinite(y).all():
        raise InputError("An output among the samples is NaN or infinite; remove that sample.")
    precision = _precision(y)
    source = f"{len(x)} samples" + ("" if precision == "float32" else f" of {precision} precision")
    return Observed(x, y, source, precision, is_data=True)
