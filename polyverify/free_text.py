"""Sentences that travel with a certificate: its remarks, and what its models' files record of their origin.

The checker does not look at their shape, so a stored bundle may hold anything in their place.
"""

from collections.abc import Iterable

from polyverify.model.native import TRAINING


def _texts(holder: object, key: str) -> list[str]:
    """The strings in the list under a key, if there is such a list."""
    items = holder.get(key) if isinstance(holder, dict) else None
    return [text for text in items if isinstance(text, str)] if isinstance(items, list | tuple) else []


def remarks_in(notes: object) -> list[str]:
    """The sentences for the user among a certificate's notes."""
    return _texts(notes, "remarks")


def _recorded(origins: Iterable[object]) -> Iterable[str]:
    """The free text of some origins. A compressed model repeats its original's, which is given once."""
    return dict.fromkeys(text for origin in origins for text in _texts(origin, "assumptions"))


def assumptions_in(*origins: object) -> list[str]:
    """What reading had to assume, for the models with these entries in a certificate's `sources`."""
    return [text for text in _recorded(origins) if not text.startswith(TRAINING)]


def training_in(*origins: object) -> list[str]:
    """What `train` recorded in those models: the table, the settings and the test error."""
    return [text.removeprefix(TRAINING) for text in _recorded(origins) if text.startswith(TRAINING)]
