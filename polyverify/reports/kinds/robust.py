"""The report of `robust`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.claim_shapes import RobustClaim, RowEntry
from polyverify.claim_texts import Named
from polyverify.class_texts import class_label, has_units, holding_radii, robust_headline, weakest_rows
from polyverify.digits import exact
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Bars, Chart, Polyline
from polyverify.reports.document import Cell, MarkedText, Report, Section, TextTable, Tile, attempted, proved
from polyverify.reports.scope import scope
from polyverify.reports.wording import counted, located, sentence, shortened
from polyverify.results import Bundle

_VERDICTS = "proved", "refuted", "undecided"
_SHOWN_INPUTS = 6  # of a witness in a table


def _tiles(claim: RobustClaim) -> list[Tile]:
    """The counts of rows at the stated radius, or else the radii that all and half of the rows withstand."""
    rows = counted(len(claim["rows"]), "row")
    if claim["radius"] is None:
        radii = holding_radii(claim)
        return [
            Tile("Radius of every row", proved(f"≥ {exact(radii[0])}"), rows),
            Tile("Radius of half the rows", proved(f"≥ {exact(radii[len(radii) // 2])}")),
        ]
    robust, failing, _ = _counts(claim["rows"])
    unit = "times each input's unit" if has_units(claim) else ""
    return [
        Tile("Robust rows", proved(f"{robust:,}"), f"of {rows}"),
        Tile("Failing rows", MarkedText(f"{failing:,}", "refuted" if failing else "proved")),
        Tile("Radius", MarkedText(exact(claim["radius"]), "given"), unit),
    ]


def _counts(rows: Sequence[RowEntry]) -> list[int]:
    """How many rows have each of `_VERDICTS`."""
    return [sum(row["verdict"] == verdict for row in rows) for verdict in _VERDICTS]


def _label(number: int | None, claim: RobustClaim, names: Named) -> str:
    """A row's class, as short as a table needs it."""
    return "a tie" if number is None else shortened(class_label(number, names, claim["threshold"]))


def _by_class(claim: RobustClaim, names: Named) -> Section:
    """The verdicts of each class's rows. The table is empty if the claim is about the outputs' values."""
    table = []
    for number in sorted({row["class"] for row in claim["rows"] if row["class"] is not None}):
        counts = _counts([row for row in claim["rows"] if row["class"] == number])
        table.append([_label(number, claim, names), *(f"{count:,}" for count in counts)])
    head = "Class", *map(str.capitalize, _VERDICTS)
    return Section("Class by class", "proved", table=TextTable.of(head, table), placement="first screen")


def _cells(number: int, row: RowEntry, claim: RobustClaim, names: Named) -> dict[str, Cell]:
    """One of the weakest rows, by the heads of the table's columns."""
    cells: dict[str, Cell] = {"Row": str(number)}
    if claim["eps"] is None:
        cells["Class"] = _label(row["class"], claim, names)
    if claim["radius"] is None:
        for head, end in zip(("Holds within", "Fails within"), row["radius"], strict=True):
            cells[head] = "not known" if end is None else proved(exact(end))
    else:
        cells["Verdict"] = MarkedText("refuted", "refuted") if row["verdict"] == "refuted" else row["verdict"]
    cells["Witness"] = "" if row["x"] is None else located(row["x"], names.input_names, _SHOWN_INPUTS)
    return cells


def _weakest(claim: RobustClaim, names: Named) -> Iterator[Section]:
    """The rows that are not proved, or those with the smallest radii."""
    if numbered := weakest_rows(claim):
        title = (
            "The rows with the smallest radii" if claim["radius"] is None else "The rows that are not proved"
        )
        rows = (list(_cells(number, row, claim, names).values()) for number, row in numbered)
        yield Section(
            title, table=TextTable.of(list(_cells(*numbered[0], claim, names)), rows, len(numbered))
        )


def _radius_curves(claim: RobustClaim) -> Iterator[Section]:
    """The share of rows that withstand each radius lies between two staircases."""
    holding = holding_radii(claim)
    failing = sorted(radius for row in claim["rows"] if (radius := row["radius"][1]) is not None)
    x = Axis.over("radius", [0], holding, failing)

    def staircase(radii: list[float]) -> tuple[Floats, Floats]:
        shares = 100 * (1 - np.arange(len(radii) + 1) / len(holding))
        return np.concatenate([[0], np.repeat(radii, 2), [x.hi]]), shares.repeat(2)

    marks = [
        Polyline(*staircase(holding), styles.PROVED, "at least"),
        Polyline(*staircase(failing), styles.REQUIRED, "at most"),
    ]
    chart = Chart("", x, Axis.over("% of rows that withstand it", [0, 100]), marks, shape="wide")
    yield Section("Rows against the radius", "proved", charts=[chart])


def _verdict_bars(rows: Sequence[RowEntry]) -> Iterator[Section]:
    """A bar for the rows of each verdict."""
    bars = zip(_counts(rows), (styles.PROVED, styles.REQUIRED, styles.GUIDE), strict=True)
    marks = [Bars([count], [place], 0.66, style) for place, (count, style) in enumerate(bars)]
    x = replace(Axis.over("rows", [0, len(rows)]), lo=0)
    chart = Chart("", x, Axis.rows(_VERDICTS), marks, shape="wide", height=90)
    yield Section("Rows by verdict", charts=[chart])


def _amounts(title: str, head: Sequence[str], names: Sequence[str], values: Sequence[float]) -> Section:
    """A figure that the user gave for each input, or for each output."""
    rows = ((shortened(name), exact(value)) for name, value in zip(names, values, strict=True))
    return Section(title, "given", table=TextTable.of(head, rows))


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `robust`."""
    claim, names = bundle.claim_as(RobustClaim), bundle.names
    statement = f"{sentence(robust_headline(claim))} All inputs may move at once."
    if claim["radius"] is None:
        sections = list(attempted("Rows against the radius", lambda: _radius_curves(claim)))
    else:
        sections = [_by_class(claim, names)]
        sections += attempted("Rows by verdict", lambda: _verdict_bars(claim["rows"]))
    sections += _weakest(claim, names)
    if has_units(claim):
        statement += " Their units are listed below."
        sections.append(_amounts("The inputs' units", ("Input", "Unit"), names.input_names, claim["units"]))
    if (eps := claim["eps"]) and len(set(eps)) > 1:
        sections.append(_amounts("The outputs' tolerances", ("Output", "eps"), names.output_names, eps))
    if claim["box"]:
        statement += " No input leaves the box."
    premises = scope(bundle, claim["box"] or (), names.input_names, {"model.json": "Model"})
    return Report("Robustness around rows", statement, premises, tiles=_tiles(claim), sections=sections)
