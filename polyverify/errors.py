"""The error that users see."""


class InputError(ValueError):
    """Bad input. The message is one sentence with the cause and the remedy."""
