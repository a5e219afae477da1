"""Time limits and progress reports for long searches."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from polyverify.errors import InputError

Progress = Callable[[str, float], None]  # what is happening, and the share that is done


def silent(message: str, share: float) -> None:
    """Report to nobody."""


@dataclass(frozen=True)
class Deadline:
    end: float

    @staticmethod
    def after(seconds: float) -> "Deadline":
        if not seconds > 0:
            raise InputError(f"The time-out is {seconds}; give a positive number of seconds.")
        return Deadline(time.monotonic() + seconds)

    @property
    def left(self) -> float:
        return max(0.0, self.end - time.monotonic())

    @property
    def passed(self) -> bool:
        return not self.left

    def share(self, fraction: float) -> "Deadline":
        """The moment at which this fraction of the time left is gone."""
        return Deadline(time.monotonic() + fraction * self.left)


NEVER = Deadline(math.inf)


def staged(progress: Progress, stage: str) -> Progress:
    """Report under the name of a stage."""
    return lambda message, share: progress(f"{stage}: {message}", share)
