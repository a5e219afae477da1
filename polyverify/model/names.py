"""Finding an input or output by the name that a user typed."""

import keyword
import re
import unicodedata
from collections.abc import Sequence

_NUMBERED = re.compile(r"[xy]\d+", re.IGNORECASE)


def name_key(name: str) -> str:
    """The same for names that differ only in letter case, spaces or underscores."""
    return " ".join(name.replace("_", " ").casefold().split())


def identifier(name: str) -> str:
    """The name as an expression spells it: `Pressure (Pa)` is `Pressure_Pa`."""
    word = unicodedata.normalize("NFKC", name)
    word = word if word.isidentifier() else re.sub(r"\W+", "_", word).strip("_")
    return word + "_" if keyword.iskeyword(word) else word if word.isidentifier() else "_" + word


def identifiers(names: Sequence[str], letter: str = "x") -> list[str]:
    """By position where two names would be spelt alike."""
    words = [identifier(name) for name in names]
    return [word if words.count(word) == 1 else f"{letter}{i}" for i, word in enumerate(words)]


def find_name(typed: str, names: Sequence[str], letter: str = "x") -> int | None:
    """The closest spelling that fits one name alone, or else a position such as x0."""
    for spell in (str, identifier, name_key, lambda name: name_key(identifier(name))):
        wanted = spell(typed)
        if len(matches := [i for i, name in enumerate(names) if spell(name) == wanted]) == 1:
            return matches[0]
    # Beside names such as x1 and x2, a position could be read in two ways.
    positions = [f"{letter}{i}" for i in range(len(names))]
    if typed.lower() in positions and not any(map(_NUMBERED.fullmatch, names)):
        return positions.index(typed.lower())
    return None
