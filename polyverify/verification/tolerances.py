"""Error tolerances as users give them: absolute, or a share of each output's span."""

from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.network.graph import Network
from polyverify.digits import below
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.verification.sampling import survey
from polyverify.verification.witness import Climber

Tolerance = float | str | Sequence[float | str]


def attained_spans(model: Model, box: Floats) -> Floats:
    """For each output, a proved lower bound on its maximum minus its minimum."""
    record = Climber.both_ways([model], [model.outputs], box, survey([model], box, np.random.default_rng(0)))
    with np.errstate(all="ignore"):
        values = Network(model.content)(record.at)
    return np.asarray(np.maximum(np.nan_to_num(values.lo.max(axis=1) - values.hi.min(axis=1)), 0))


def amount(value: float | str, what: str) -> tuple[float, bool]:
    """A positive number, and whether it was a percentage; 1% gives 0.01."""
    text = str(value).strip()
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        raise InputError(f"Cannot read {text!r} as {what}; give a number such as 0.01, or 1%.") from None
    if not 0 < number < np.inf:
        raise InputError(
            f"The value {text} for {what} is not positive and finite; give one such as 0.01, or 1%."
        )
    return (number / 100, True) if text.endswith("%") else (number, False)


def absolute_eps(eps: Tolerance, model: Model, box: Floats) -> Floats:
    """One tolerance for each output, from one for all or a list of them."""
    parts = eps.split(",") if isinstance(eps, str) else np.ravel(np.array(eps, dtype=object)).tolist()
    outputs = len(model.outputs)
    if len(parts) not in (1, outputs):
        raise InputError(
            f"There are {len(parts)} values of eps for {outputs} outputs; give one, or one each, with decimal points."
        )
    numbers, relative = np.resize([amount(part, "eps") for part in parts], (outputs, 2)).T
    if relative.any():
        # Cut to six digits, so that the printed figure is the tolerance.
        shares = [float(below(own, 6)) for own in numbers * attained_spans(model, box)]
        numbers = np.where(relative, shares, numbers)
    if not numbers.all():
        name = model.output_names[numbers.argmin()]
        raise InputError(
            f"The output {name} is constant on the box, so a share of its span is 0; give an absolute eps."
        )
    return np.asarray(numbers)
