"""From a column of labels to the targets of a classifier."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from polyverify.arrays import Floats
from polyverify.data.numerals import is_missing
from polyverify.errors import InputError, listing
from polyverify.model.names import name_key

MOST_CLASSES = 100
_WORDS_FOR_A_CLASS = ("none", "null")  # as in a column of defects, where they are no missing cells


def class_names(labels: Sequence[str], column: str) -> tuple[str, ...]:
    """The classes in order, each in its commonest spelling. Letter case and spaces make no other class."""
    spellings: dict[str, str] = {}
    for label, _ in Counter(labels).most_common():
        spellings.setdefault(name_key(label), label)
    if not 2 <= len(spellings) <= MOST_CLASSES:
        raise InputError(
            f"Column {column} has {len(spellings)} different labels; a classifier needs from 2 to {MOST_CLASSES}."
        )
    try:
        return tuple(sorted(spellings.values(), key=float))
    except ValueError:
        return tuple(spellings[key] for key in sorted(spellings))


def require_labels(labels: Sequence[str], column: str) -> None:
    """Refuse a column in which a label is missing."""
    for row, label in enumerate(labels):
        if is_missing(label) and label.lower() not in _WORDS_FOR_A_CLASS:
            raise InputError(f"Data row {row + 1} has no label in {column}; fill it in or remove the row.")


def one_hot(labels: Sequence[str], classes: Sequence[str], column: str) -> tuple[Floats, tuple[str, ...]]:
    """The targets, of shape (rows, outputs), and the outputs' names. Of two classes only the second has one."""
    places = {name_key(name): place for place, name in enumerate(classes)}
    targets = np.zeros((len(labels), len(classes)))
    for row, label in enumerate(labels):
        if name_key(label) not in places:
            raise InputError(
                f"Data row {row + 1} has {column} = {label[:40]!r}, which is none of the classes "
                f"{listing(classes)}; correct it or remove the row."
            )
        targets[row, places[name_key(label)]] = 1
    first = int(len(classes) == 2)
    return targets[:, first:], tuple(f"{column}_{name}" for name in classes[first:])


def accuracy(logits: Floats, targets: Floats) -> float | None:
    """The share of rows whose class has the top logit, or of two classes the right sign. None without rows."""
    if not len(logits):
        return None
    if logits.shape[1] == 1:
        return float(np.mean((logits > 0) == (targets > 0)))
    return float(np.mean(logits.argmax(axis=1) == targets.argmax(axis=1)))
