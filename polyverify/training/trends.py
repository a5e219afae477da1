"""The trends that `--monotone` asks for: reading them, and proving them of the trained model."""

import re
from collections.abc import Sequence

import numpy as np

import polyverify
from polyverify.arrays import Floats, each
from polyverify.data.sheet import find_column
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.names import identifiers, match_name
from polyverify.training.dataset import Examples

_SIGNS = {"increasing": 1, "decreasing": -1}
_SENTENCE = re.compile(r"(?:(.+?) (?:is )?)?(increasing|decreasing) in (.+)", re.IGNORECASE)
_SUFFIXED = re.compile(r"(.+?) ?[=:] ?(increasing|decreasing)", re.IGNORECASE)


def _place(name: str, names: Sequence[str]) -> int:
    """The number of the input that a trend names, as it stands or as an identifier."""
    place = match_name(name, names)
    return find_column(names, name) if place is None else place


def _trend(text: str, examples: Examples) -> tuple[int, int]:
    """The input's place and the sign, from `x`, `x=decreasing` or `y decreasing in x`."""
    name, direction = text, "increasing"
    if suffixed := _SUFFIXED.fullmatch(text):
        name, direction = suffixed.groups()
    elif text not in examples.input_names and (sentence := _SENTENCE.fullmatch(text)):
        output, direction, name = sentence.groups()
        if output and (len(examples.output_names) > 1 or match_name(output, examples.output_names) is None):
            raise InputError(
                f"A trend holds for all that is predicted ({', '.join(examples.output_names)}); "
                f"write {name}={direction}, and train a model for each target if their trends differ."
            )
    return _place(name, examples.input_names), _SIGNS[direction.lower()]


def read_trends(given: str | Sequence[str] | None, examples: Examples) -> Floats | None:
    """For each input 1 if the outputs must rise with it, -1 if they must fall, else 0. None without any."""
    if not (texts := each(given)):
        return None
    if len(examples.classes) > 2:
        raise InputError("A trend has no meaning among more than two classes; leave out --monotone.")
    trends = np.zeros(len(examples.input_names))
    for text in texts:
        is_whole = any("," in name and name in text for name in examples.input_names)
        for part in [text] if is_whole else text.split(","):
            place, sign = _trend(" ".join(part.split()), examples)
            if trends[place] == -sign:
                raise InputError(f"{examples.input_names[place]} has both trends; keep one.")
            trends[place] = sign
    return trends


def prove_trends(model: Model, trends: Floats, timeout: float) -> "polyverify.Bounds":
    """Whether the trends hold on the model's whole box. The range is not asked for, so any gap will do."""
    requirements = [
        f"{output} {'increasing' if sign > 0 else 'decreasing'} in {name}"
        for output in identifiers(model.output_names, "y")
        for name, sign in zip(identifiers(model.input_names), trends, strict=True)
        if sign
    ]
    return polyverify.bounds(model, require=requirements, gap=1, extrapolate=True, timeout=timeout)
