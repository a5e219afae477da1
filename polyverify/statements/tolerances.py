"""Error tolerances as users give them: absolute, or a share of each output's span."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats
from polyverify.digits import below
from polyverify.errors import InputError, refusing
from polyverify.model import Model
from polyverify.model.decimals import Exact, exact_value, is_storable, stored
from polyverify.search.measure import Measure
from polyverify.search.sampling import survey
from polyverify.search.witness import Climber

Tolerance = float | str | Sequence[float | str]
_ROUNDING = 2.0**-47  # a span below this share of the values' size is rounding noise


@dataclass(frozen=True)
class Amount:
    """A positive number as it was typed. If it is a `percentage`, 1% has the value 1."""

    value: Exact
    percentage: bool

    @staticmethod
    def read(typed: float | str, what: str) -> "Amount":
        """Read a number or a percentage. `what` is its name in messages."""
        text = str(typed).strip()
        with refusing(f"Cannot read {text!r} as {what}; give a number such as 0.01, or 1%."):
            value = exact_value(text.removesuffix("%"))
            usable = 0 < stored(value, -np.inf) < np.inf
        if not usable:
            raise InputError(
                f"The value {text} for {what} is not positive and finite; give one such as 0.01, or 1%."
            )
        return Amount(value, text.endswith("%"))

    @property
    def number(self) -> float:
        """The float to work with: 0.01 for 1%. Surplus digits are rounded down, to the stricter side."""
        return stored(self.value, -np.inf) / (100 if self.percentage else 1)

    def remarks(self, what: str) -> list[str]:
        """A sentence if `number` is not what was typed."""
        if self.percentage or is_storable(self.value):
            return []
        return [
            f"The {what} {self.value} has more digits than a certificate stores, "
            f"so it was rounded down to {self.number!r}."
        ]


def read_gap(typed: float | str | None) -> float | None:
    """The option `gap` as a share, if it was given: 0.01 for 1%."""
    return None if typed is None else Amount.read(typed, "the gap").number


def spans_at(model: Model, points: Floats) -> Floats:
    """Each output's greatest minus its least finite value at the points; 0 where that is only rounding."""
    values = model.evaluate(points)
    finite = np.isfinite(values)
    lowest = values.min(axis=0, where=finite, initial=np.inf)
    highest = values.max(axis=0, where=finite, initial=-np.inf)
    with np.errstate(all="ignore"):
        spans = highest - lowest
    return np.where(spans > _ROUNDING * np.maximum(abs(lowest), abs(highest)), spans, 0.0)


def attained_spans(model: Model, box: Floats) -> Floats:
    """An estimate of each output's maximum minus its minimum on the box, from a search for both."""
    points = survey([model], box, np.random.default_rng(0))
    return spans_at(model, Climber(Measure.both_ways([model], [model.outputs]), box, points).at)


def amounts_per_output(eps: Tolerance, model: Model, what: str) -> list[Amount]:
    """One amount for each output, from one for all or a list of them."""
    parts = eps.split(",") if isinstance(eps, str) else np.ravel(np.array(eps, dtype=object)).tolist()
    outputs = len(model.outputs)
    if len(parts) not in (1, outputs):
        raise InputError(
            f"There are {len(parts)} values of {what} for {outputs} outputs; "
            "give one, or one each, with decimal points."
        )
    return [Amount.read(part, what) for part in parts] * (outputs // len(parts))


def share_of(share: float, span: float) -> float:
    """The tolerance that is a share of a span, cut to six digits so that it is exactly the printed figure."""
    return float(below(share * span, 6))
