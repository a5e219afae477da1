"""What the user may choose about a training run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral

from polyverify.errors import InputError, listing
from polyverify.model.region import checked_kappa

VARIANTS = ("additive", "multiplicative", "agnostic")
MAX_LAYERS = 16
MAX_WIDTH = 2048
MAX_EDGES = 200_000
MAX_GRID = 500
MAX_STARTS = 256


def whole_numbers(given: str | int | Sequence[int], what: str, most: int) -> tuple[int, ...]:
    """Read whole numbers from 1 to `most`: from one number, a list, or text such as 2,5,1 or [2, 5, 1]."""
    parts = given.strip("[]() ").replace(",", " ").split() if isinstance(given, str) else given
    parts = [parts] if isinstance(parts, int | Integral) else parts
    texts = [str(part) for part in parts]
    if not texts or not all(text.isdecimal() and len(text) < 9 and 1 <= int(text) <= most for text in texts):
        raise InputError(f"Cannot use {given!r} as {what}; give whole numbers from 1 to {most}, as in 3,5,8.")
    return tuple(map(int, texts))


@dataclass(frozen=True)
class Settings:
    """The options of `train` that shape the run, checked. `None` leaves a choice to the trainer."""

    width: str | Sequence[int] | None = None
    variant: str | None = None
    kappa: float | None = None
    grid: str | int | Sequence[int] | None = None
    rmse: float | None = None
    starts: int | None = None
    monotone: str | Sequence[str] | None = None
    classify: bool = False
    prune: bool = False
    snap: bool = False
    validation_share: float = 0.15
    test_share: float = 0.1
    seed: int = 0
    timeout: float = 60.0

    def __post_init__(self) -> None:
        if self.variant is not None and self.variant not in VARIANTS:
            raise InputError(f"The variant {self.variant!r} is unknown; use one of {', '.join(VARIANTS)}.")
        if self.kappa is not None:
            checked_kappa(self.kappa)
        if self.rmse is not None and not 0 <= self.rmse < math.inf:
            raise InputError(f"The RMSE to reach is {self.rmse}; give a number of at least 0.")
        if self.starts is not None and not 1 <= self.starts <= MAX_STARTS:
            raise InputError(f"The number of starts is {self.starts}; give one from 1 to {MAX_STARTS}.")
        if not 0 < self.validation_share <= 0.5:
            raise InputError(f"The validation share is {self.validation_share}; give one above 0, up to 0.5.")
        if not 0 <= self.test_share <= 0.5:
            raise InputError(f"The test share is {self.test_share}; give one from 0 to 0.5.")
        if not self.timeout > 0:
            raise InputError(f"The time-out is {self.timeout}; give a positive number of seconds.")
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}; give a whole number of at least 0.")

    def grids(self) -> tuple[int, ...] | None:
        """The grid sizes that the user allows, in rising order."""
        if self.grid is None:
            return None
        return tuple(sorted(set(whole_numbers(self.grid, "the grid sizes", MAX_GRID))))

    def widths(self, inputs: Sequence[str], outputs: int) -> tuple[int, ...]:
        """The layers' widths, checked against the data.

        By default there is one hidden layer: Kolmogorov's 2n + 1 nodes, up to 8, and one for each further
        output.
        """
        widths: tuple[int, ...] = (len(inputs), min(2 * len(inputs) + 1, 8) + outputs - 1, outputs)
        if self.width is not None:
            widths = whole_numbers(self.width, "the widths", MAX_WIDTH)
        if len(widths) < 2 or (widths[0], widths[-1]) != (len(inputs), outputs):
            raise InputError(
                f"The widths are {list(widths)}, but the data have {len(inputs)} input columns ({listing(inputs)}) and "
                f"{outputs} to predict; write {len(inputs)},…,{outputs} or choose the inputs with --inputs."
            )
        if len(widths) > MAX_LAYERS + 1 or sum(a * b for a, b in pairwise(widths)) > MAX_EDGES:
            raise InputError(
                f"The network is past the limit of {MAX_LAYERS} layers or {MAX_EDGES} edges; make it smaller."
            )
        return widths
