"""Knowing the rows of sums, means and other statistics at an end of a table by their values.

A row matches a statistic if, in every column, it equals that statistic of the records up to the printed
digits. A record can match too: the centre point of a design is the mean of the others, and the last point
of a grid their maximum. So a match counts only if it is unlikely by chance, or if the row also looks the part.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property

import numpy as np

from polyverify.arrays import Floats

MOST_SUMMARY_ROWS = 10  # pandas' describe() gives eight
_LEAST_RECORDS = 2
_SAMPLE = 50
# The largest chance of a match by accident that makes a summary of a row that looks like a record, or not.
_PLAIN_CHANCE = 1e-5
_ODD_CHANCE = 0.1
_FAR_CHANCE = 2e-3  # that a record is three times as large as every other
SUMMARY_LABEL = re.compile(
    r"((grand |sub-?)?totals?|sum|mean|average|avg|median|min(imum)?|max(imum)?|count|std|sd):?",
    re.IGNORECASE,
)


def _last_digit(value: float) -> float:
    """The place value of the last digit that is needed to write the number, at most 1."""
    return 10.0 ** min(int(Decimal(repr(float(value))).normalize().as_tuple().exponent), 0)


class _Records:
    """The statistics of one column's records."""

    def __init__(self, values: Floats) -> None:
        self.values = values[np.isfinite(values)]

    @cached_property
    def rounding(self) -> float:
        """How far a record may have been rounded after the statistics were taken. Whole numbers were not."""
        digit = min(map(_last_digit, self.values[:_SAMPLE]))
        return digit if digit < 1 else 0.0

    @cached_property
    def moments(self) -> dict[str, list[float]]:
        """Each statistic's values: two where programs divide by n or by n - 1."""
        count = len(self.values)
        variances = self.values.var() * np.array([1, count / (count - 1)])
        return {
            "sum": [self.values.sum()],
            "mean": [self.values.mean()],
            "deviation": list(np.sqrt(variances)),
            "variance": list(variances),
            "standard error": list(np.sqrt(variances / count)),
            "count": [count],
            "minimum": [self.values.min()],
            "maximum": [self.values.max()],
        }

    @cached_property
    def quartiles(self) -> dict[str, list[float]]:
        """The three quartiles, which need a sort and so are computed only for rows that may hold them."""
        return {"quartile": list(np.quantile(self.values, [0.25, 0.5, 0.75]))}

    def matches(self, value: float, with_quartiles: bool) -> dict[str, float]:
        """The statistics that the value equals, each with the chance that a record would."""
        chances = {}
        for name, exact in (self.moments | (self.quartiles if with_quartiles else {})).items():
            # The records' roundings add up in a sum as in a random walk, here to 3.5 standard deviations.
            spread = np.sqrt(len(self.values)) if name == "sum" else 0.5
            tolerance = _last_digit(value) / 2 + spread * self.rounding + 1e-9 * abs(value)
            if np.abs(np.array(exact) - value).min() <= tolerance:
                chances[name] = self._chance(name, value, tolerance)
        return chances

    def _chance(self, name: str, value: float, tolerance: float) -> float:
        """A rough chance that a record lies this near the statistic. It is 1 where records often do."""
        (low,) = self.moments["minimum"]
        (high,) = self.moments["maximum"]
        is_centre = abs((low + high) / 2 - value) <= tolerance
        if name in ("minimum", "maximum", "quartile", "count") or is_centre or low == high:
            return 1.0
        share_there = np.mean(np.abs(self.values - value) <= tolerance)
        chance = max(2 * tolerance / self.moments["deviation"][0], float(share_there))
        return float(min(chance, _FAR_CHANCE if abs(value) > 3 * max(-low, high) else 1))


def _match_chance(cells: Iterator[tuple[float, _Records]], with_quartiles: bool) -> float | None:
    """The chance that a record matches a statistic as this row does, or None if it matches none."""
    chances: dict[str, float] | None = None
    for value, records in cells:
        if not np.isfinite(value) or len(records.values) < _LEAST_RECORDS:
            continue
        matched = records.matches(value, with_quartiles)
        if mixed := [matched[name] for name in ("sum", "mean", "count") if name in matched]:
            matched["total"] = min(mixed)  # a spreadsheet's total row may sum some columns and average others
        if chances is not None:
            matched = {name: chances[name] * matched[name] for name in matched if name in chances}
        if not (chances := matched):
            return None
    return min(chances.values()) if chances else None


def count_summary_rows(
    rows: int,
    columns: Sequence[int],
    values: Callable[[int], Floats],
    is_labelled: Callable[[int], bool],
    looks_odd: Callable[[int], bool],
) -> int:
    """How many of a table's last rows summarise those above them.

    `values` gives one of the `columns`, with NaN where a cell is no number. `is_labelled` says
    whether a row has a word such as Total, and `looks_odd` whether its form sets it apart from the records.
    """

    @cache
    def records(column: int, end: int) -> _Records:
        return _Records(values(column)[:end])

    def is_summary(start: int, end: int) -> bool:
        """Whether all these rows match, and either all look the part or one is no accident."""
        convincing = []
        for row in range(start, end):
            pairs = ((values(column)[row], records(column, start)) for column in columns)
            chance = _match_chance(pairs, with_quartiles=row > start or is_labelled(row) or looks_odd(row))
            if chance is None:
                return False
            convincing.append(is_labelled(row) or chance < (_ODD_CHANCE if looks_odd(row) else _PLAIN_CHANCE))
        return convincing[0] or (any(convincing) and all(map(looks_odd, range(start, end))))

    end = rows
    with np.errstate(all="ignore"):
        for start in range(rows - 1, max(rows - MOST_SUMMARY_ROWS, _LEAST_RECORDS) - 1, -1):
            if is_summary(start, end):
                end = start
            records.cache_clear()
    return rows - end
