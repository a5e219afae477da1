"""Array and JSON types used across the package, and options that take one value or several."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Json = dict[str, Any]


def each(given: object) -> list[Any]:
    """None, one value or several, as a list. A text is one value."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
