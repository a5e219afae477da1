"""Finding an input or output by the name that a user typed."""

import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from polyverify.errors import InputError, listing

NUMBERED = re.compile(r"[xy]_?[0-9]{1,9}", re.IGNORECASE)


def name_key(name: str) -> str:
    """A key for comparing names: the same for those that differ only in letter case, spaces or underscores."""
    return " ".join(name.replace("_", " ").casefold().split())


def identifier(name: str) -> str:
    """The name as an expression spells it: `Pressure (Pa)` is `Pressure_Pa`."""
    word = unicodedata.normalize("NFKC", name)
    word = word if word.isidentifier() else re.sub(r"\W+", "_", word).strip("_")
    if keyword.iskeyword(word):
        return word + "_"
    return word if word.isidentifier() else "_" + word


def identifiers(names: Sequence[str], letter: str = "x") -> list[str]:
    """A different identifier for each name. Where two names would be spelt alike, a position such as x3 stands in."""
    words = [identifier(name) for name in names]
    counts = Counter(words)
    for place, word in enumerate(words):
        if counts[word] > 1 and names[place] != word:
            words[place] = f"{letter}{place}"
            while words[place] in counts:
                words[place] += "_"
    return words


def positional_names(count: int, letter: str = "x") -> tuple[str, ...]:
    """The names x0, x1, ..., which a model or a table gets when its file names no columns."""
    return tuple(f"{letter}{place}" for place in range(count))


def are_positional(names: Sequence[str], letter: str = "x") -> bool:
    """Whether these are only the default names x0, x1, ..."""
    return tuple(names) == positional_names(len(names), letter)


@lru_cache(maxsize=16)
def has_numbered_name(names: tuple[str, ...]) -> bool:
    """Whether a name looks like a position, as x1, x_1 and x₁ do."""
    return any(NUMBERED.fullmatch(identifier(name)) for name in names)


def _folded(name: str) -> str:
    """The name's key, with accents composed, so that both ways to encode é match."""
    return name_key(unicodedata.normalize("NFC", name))  # not NFKC, which would turn x² into x2


_LOOSENESS: tuple[Callable[[str], str], ...] = (str, _folded)


@lru_cache(maxsize=16)
def _spellings(names: tuple[str, ...], letter: str) -> list[dict[str, set[int]]]:
    """For each looseness, the places of the names that a spelling may mean."""
    tables: list[dict[str, set[int]]] = [{} for _ in _LOOSENESS]
    for place, (name, word) in enumerate(zip(names, identifiers(names, letter), strict=True)):
        for table, loosen in zip(tables, _LOOSENESS, strict=True):
            table.setdefault(loosen(name), set()).add(place)
            table.setdefault(loosen(word), set()).add(place)
    return tables


def match_name(typed: str, names: Sequence[str], letter: str = "x") -> int | None:
    """The place of the one name that `typed` spells, as it is or as an identifier.

    Letter case, spaces and underscores may differ. Nothing else of `typed` is dropped, so `-x` is not `x`.
    """
    for table, loosen in zip(_spellings(tuple(names), letter), _LOOSENESS, strict=True):
        if len(places := table.get(loosen(typed), ())) == 1:
            return min(places)
    return None


def named_inputs(typed: Sequence[str], names: Sequence[str], what: str) -> list[int]:
    """The place of each input that an option names, each once. `what` is the option's name in messages."""
    places: list[int] = []
    for name in typed:
        if (place := find_name(name.strip(), names)) is None:
            raise InputError(
                f"{what} names {name[:40]!r}, which matches no single input; use {listing(names, 20)}."
            )
        if place in places:
            raise InputError(f"{what} names {names[place]} twice; name each input once.")
        places.append(place)
    return places


def find_name(typed: str, names: Sequence[str], letter: str = "x") -> int | None:
    """The place of the name that `typed` spells, or else of a position such as x0."""
    if (place := match_name(typed, names, letter)) is not None:
        return place
    position = re.fullmatch(rf"{letter}(0|[1-9][0-9]{{0,8}})", typed.lower())
    # Beside names such as x1 and x2, a position could be read in two ways.
    if position and int(position[1]) < len(names) and not has_numbered_name(tuple(names)):
        return int(position[1])
    return None
