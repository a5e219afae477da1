"""The error that users see, and help in wording it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one sentence with the cause and the remedy."""


@contextmanager
def refusing(message: str, *others: type[Exception]) -> Iterator[None]:
    """Turn a failure to convert the user's value into an `InputError`. One that is raised inside stays."""
    failures: tuple[type[Exception], ...] = (TypeError, ValueError, *others)
    try:
        yield
    except InputError:
        raise
    except failures:
        raise InputError(message) from None


def listing(names: Sequence[str], most: int = 8) -> str:
    """The first few names, for a message, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
