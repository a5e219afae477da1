import itertools

import numpy as np
import pytest

from polyverify import InputError
from polyverify.readers.tables import read_table

EXACT = np.random.default_rng(0).uniform([0, 10, -5], [2, 90, 1], (40, 3))
SUM, MEAN, STD = EXACT.sum(axis=0), EXACT.mean(axis=0), EXACT.std(axis=0, ddof=1)
QUARTILES = zip(
    ["min", "25%", "50%", "75%", "max"], np.quantile(EXACT, np.linspace(0, 1, 5), axis=0), strict=True
)


def line(label, values, digits=4):
    return ",".join([label, *("" if np.isnan(value) else f"{value:.{digits}f}" for value in values)])


@pytest.fixture
def read(tmp_path):
    def run(lines):
        (tmp_path / "a.csv").write_text("\n".join(["name,a,b,c", *lines]), encoding="utf-8")
        return read_table(tmp_path / "a.csv", ["a", "b", "c"])

    return run


RECORDS = [line(f"r{number}", row) for number, row in enumerate(EXACT)]


@pytest.mark.parametrize(
    "rows",
    [
        [("Summe", SUM)],
        [("合計", SUM)],
        [("r40", SUM)],
        [("r40", MEAN), ("r41", STD)],
        [("Moyenne", MEAN), ("Écart", STD), ("Somme", SUM)],
        [("", [np.nan, np.nan, SUM[2]])],
        [("Ergebnis", [SUM[0], MEAN[1], SUM[2]])],
        [("Kleinster", EXACT.min(axis=0)), ("Mittel", MEAN)],
        [("count", [40] * 3), ("mean", MEAN), ("std", STD), *QUARTILES],
    ],
    ids=range(9),
)
def test_summaries_are_known_by_their_values(read, rows):
    table = read([*RECORDS, *(line(label, values, 3) for label, values in rows)])
    assert table.values.tolist() == read(RECORDS).values.tolist()
    assert len(table.notes) == len(rows) and "Row 42" in table.notes[0]


def test_a_total_above_the_records(read):
    assert len(read([line("All", SUM), *RECORDS]).values) == 40


def test_a_label_alone_makes_no_summary(read):
    assert len(read([*RECORDS, line("Total", [1, 20, 0])]).values) == 41
    with pytest.raises(InputError, match=r"Row 42 .* looks like a summary"):
        read([*RECORDS, line("Total", 0.9 * SUM)])


def test_designs_keep_their_centre_and_their_corners(read):
    corners = list(itertools.product([0.125, 0.875], [10.5, 20.25], [-1, 1]))
    lines = [line(f"r{number}", row) for number, row in enumerate(corners)]
    assert len(read(lines).values) == 8
    assert len(read([*lines, line("centre", np.mean(corners, axis=0))]).values) == 9
    assert len(read([line(["avg", "max"][i % 2], row) for i, row in enumerate(corners)]).values) == 8


def test_random_records_are_never_taken_for_summaries(read):
    rng = np.random.default_rng(1)
    for _ in range(150):
        rows = rng.uniform(0, rng.choice([1, 3, 20]), (rng.integers(3, 14), 3))
        digits = rng.integers(0, 3)
        assert len(read([line(f"r{i}", row, digits) for i, row in enumerate(rows)]).values) == len(rows)
