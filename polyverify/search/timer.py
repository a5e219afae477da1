"""The time that one stage of a search may take."""

from collections.abc import Callable
from dataclasses import dataclass

from polyverify.progress import Deadline


@dataclass
class Timer:
    """A deadline that remembers in `ran_out` whether it, or a share of it, cut some search short.

    Time is also up once `exhausted` says so, which lets a limit on work end a search as its time-out would.
    """

    deadline: Deadline
    exhausted: Callable[[], bool] = lambda: False
    parent: "Timer | None" = None
    ran_out: bool = False

    def share(self, fraction: float) -> "Timer":
        """A timer for this fraction of the time that is left."""
        return Timer(self.deadline.share(fraction), self.exhausted, self)

    def allows(self, seconds: float) -> bool:
        """Whether a step that takes this long would end in time. The caller leaves it out if not."""
        if self.deadline.left > seconds and not self.exhausted():
            return True
        self.run_out()
        return False

    def run_out(self) -> None:
        """Record, here and in the timers of which this is a share, that a search was cut short."""
        self.ran_out = True
        if self.parent is not None:
            self.parent.run_out()
