"""The time that one stage of an audit may take."""

from polyverify.checker.claims.audit.limits import MAX_WORK, Work
from polyverify.progress import Deadline


class Timer:
    """A deadline that remembers in `ran_out` whether it, or a share of it, cut some search short.

    Time is also up once the searches have done half of the work that the checker allows, so that however long
    the time-out, their proofs stay within its limit.
    """

    def __init__(self, deadline: Deadline, work: Work, parent: "Timer | None" = None) -> None:
        self.deadline = deadline
        self._parent = parent
        self.work = work
        self.ran_out = False

    def share(self, fraction: float) -> "Timer":
        """A timer for this fraction of the time that is left."""
        return Timer(self.deadline.share(fraction), self.work, self)

    @property
    def left(self) -> float:
        return self.deadline.left if self.work.spent < MAX_WORK / 2 else 0.0

    def allows(self, seconds: float) -> bool:
        """Whether a step that takes this long would end in time. The caller leaves it out if not."""
        if self.left > seconds:
            return True
        self.run_out()
        return False

    def run_out(self) -> None:
        """Record, here and in the timers of which this is a share, that a search was cut short."""
        timer: Timer | None = self
        while timer is not None:
            timer.ran_out = True
            timer = timer._parent
