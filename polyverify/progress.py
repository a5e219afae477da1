"""Time limits, Ctrl-C and progress reports for long searches."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from polyverify.errors import InputError

Progress = Callable[[str, float], None]  # what is happening, and the share that is done

_LONGEST_SECONDS = 1e9  # stands for an infinite time-out, which Ctrl-C must still be able to end


def silent(message: str, share: float) -> None:
    """The progress callback that shows nothing."""


@dataclass
class _Interruption:
    """Whether a search has started inside `interruptible`, and whether Ctrl-C has ended it."""

    searching: bool = False
    requested: bool = False


_interruption = _Interruption()


def interrupted() -> bool:
    """Whether the user has asked, by Ctrl-C, for the best result so far."""
    return _interruption.requested


@contextmanager
def interruptible(announce: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Let the first Ctrl-C end the searches in this block as their time-outs would.

    A second Ctrl-C, or one before any search has started, raises KeyboardInterrupt as usual. Nothing
    changes outside the main thread, or where the program ignores or handles the signal itself.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def end_searches(*_: object) -> None:
        if _interruption.requested or not _interruption.searching:
            raise KeyboardInterrupt
        _interruption.requested = True
        announce()

    _interruption.searching = False
    signal.signal(signal.SIGINT, end_searches)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _interruption.requested = False


_uncounted_seconds: list[float] = []


@contextmanager
def uncounted() -> Iterator[None]:
    """Stop the deadlines' clock, for work that is done once after installation."""
    start = time.monotonic()
    yield
    if (seconds := time.monotonic() - start) > 1:  # other processes' clocks go on, so do not drift for less
        _uncounted_seconds.append(seconds)


def _now() -> float:
    """The monotonic clock, less the time that was `uncounted`."""
    return time.monotonic() - sum(_uncounted_seconds)


@dataclass(frozen=True)
class Deadline:
    """The moment, on the monotonic clock, at which a search must stop. Ctrl-C makes all but `NEVER` pass."""

    end: float

    @staticmethod
    def after(seconds: float) -> "Deadline":
        """The deadline so many seconds from now. From then on, Ctrl-C asks for the best result so far."""
        if not seconds > 0:
            raise InputError(f"The time-out is {seconds}; give a positive number of seconds.")
        _interruption.searching = True
        return Deadline(_now() + min(seconds, _LONGEST_SECONDS))

    @property
    def left(self) -> float:
        """The seconds that remain, and 0 after Ctrl-C."""
        if interrupted() and self.end < inf:
            return 0.0
        return max(0.0, self.end - _now())

    @property
    def passed(self) -> bool:
        """Whether the search must stop now."""
        return not self.left

    def share(self, fraction: float) -> "Deadline":
        """The moment at which this fraction of the time left is gone."""
        return Deadline(_now() + fraction * self.left)


NEVER = Deadline(inf)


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

    @property
    def is_up(self) -> bool:
        """Whether no time is left. The caller stops if so."""
        return not self.allows(0.0)

    def run_out(self) -> None:
        """Record, here and in the timers of which this is a share, that a search was cut short."""
        self.ran_out = True
        if self.parent is not None:
            self.parent.run_out()


def staged(progress: Progress, stage: str) -> Progress:
    """A progress callback that puts the name of a stage in front of each message."""
    return lambda message, share: progress(f"{stage}: {message}", share)
