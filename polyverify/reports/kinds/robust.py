"""The report of `robust`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyverify.claim_shapes import RobustClaim
from polyverify.class_texts import class_label, has_units, holding_radii, robust_headline
from polyverify.digits import exact
from polyverify.model import Model
from polyverify.reports.charts import GUIDE, PROVED, REQUIRED, Axis, Bars, Chart, Polyline
from polyverify.reports.document import Cell, MarkedText, Report, Section, TextTable, Tile, attempted, proved
from polyverify.reports.scope import scope
from polyverify.reports.wording import counted, located, sentence, shortened
from polyverify.results import Bundle
from polyverify.robustness.robust import Robustness, RobustRow

_VERDICTS = "proved", "refuted", "undecided"
_SHOWN_INPUTS = 6  # of a witness in a table


def _tiles(claim: RobustClaim) -> list[Tile]:
    counts, rows = Counter(own["verdict"] for own in claim["rows"]), counted(len(claim["rows"]), "row")
    if claim["radius"] is None:
        radii = holding_radii(claim)
        return [
            Tile("Radius of every row", proved(f"≥ {exact(radii[0])}"), rows),
            Tile("Radius of half the rows", proved(f"≥ {exact(radii[len(radii) // 2])}")),
        ]
    return [
        Tile("Robust rows", proved(f"{counts['proved']:,}"), f"of {rows}"),
        Tile(
            "Failing rows", MarkedText(f"{counts['refuted']:,}", "refuted" if counts["refuted"] else "proved")
        ),
        Tile(
            "Radius",
            MarkedText(exact(claim["radius"]), "given"),
            "times each input's unit" * has_units(claim),
        ),
    ]


def _by_class(claim: RobustClaim, model: Model) -> Iterator[Section]:
    if claim["eps"] is None and claim["radius"] is not None:
        counts = Counter((own["class"], own["verdict"]) for own in claim["rows"])
        classes = sorted({own for own, _ in counts if own is not None})
        rows = (
            [
                shortened(class_label(own, model, claim["threshold"])),
                *(f"{counts[own, word]:,}" for word in _VERDICTS),
            ]
            for own in classes
        )
        table = TextTable.of(["Class", *map(str.capitalize, _VERDICTS)], rows, len(classes))
        yield Section("Class by class", "proved", table=table, placement="first screen")


def _cells(number: int, row: RobustRow, claim: RobustClaim, model: Model) -> list[Cell]:
    cells: list[Cell] = [str(number)]
    if claim["eps"] is None:
        cells.append(
            "a tie" if row.label is None else shortened(class_label(row.label, model, claim["threshold"]))
        )
    if claim["radius"] is None:
        cells += [
            "not known" if end is None else proved(exact(end)) for end in (row.holds_within, row.fails_within)
        ]
    else:
        cells.append(MarkedText("refuted", "refuted") if row.verdict == "refuted" else row.verdict)
    return [*cells, "" if row.witness is None else located(row.witness, model.input_names, _SHOWN_INPUTS)]


def _weakest_rows(rows: Sequence[RobustRow], claim: RobustClaim, model: Model) -> Iterator[Section]:
    numbered = list(enumerate(rows, 1))
    if claim["radius"] is None:
        title, head = "The rows with the smallest radii", ["Holds within", "Fails within"]
        numbered.sort(key=lambda pair: pair[1].holds_within or 0)
    else:
        title, head = "The rows that are not proved", ["Verdict"]
        numbered = [pair for pair in numbered if pair[1].verdict != "proved"]
    if numbered:
        head = ["Row", *["Class"] * (claim["eps"] is None), *head, "Witness"]
        cells = (_cells(number, row, claim, model) for number, row in numbered)
        yield Section(title, table=TextTable.of(head, cells, len(numbered)))


def _radius_curves(rows: Sequence[RobustRow]) -> Iterator[Section]:
    """The share of rows that withstand each radius lies between two staircases."""
    holding = np.sort([row.holds_within or 0 for row in rows])
    failing = np.sort([row.fails_within for row in rows if row.fails_within is not None])
    x = Axis.over("radius", [0], holding, failing)

    def staircase(radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shares = 100 * (1 - np.arange(len(radii) + 1) / len(rows))
        return np.concatenate([[0], radii.repeat(2), [x.hi]]), shares.repeat(2)

    marks = [
        Polyline(*staircase(holding), PROVED, "at least"),
        Polyline(*staircase(failing), REQUIRED, "at most"),
    ]
    chart = Chart("", x, Axis.over("% of rows that withstand it", [0, 100]), marks, shape="wide")
    yield Section("Rows against the radius", "proved", charts=[chart])


def _verdict_bars(rows: Sequence[RobustRow]) -> Iterator[Section]:
    counts = np.array([sum(row.verdict == verdict for row in rows) for verdict in _VERDICTS])
    styles = PROVED, REQUIRED, GUIDE
    marks = [Bars(counts[[place]], np.array([place]), 0.66, style) for place, style in enumerate(styles)]
    x = replace(Axis.over("rows", [0, len(rows)]), lo=0)
    chart = Chart("", x, Axis.rows(list(_VERDICTS)), marks, shape="wide", height=90)
    yield Section("Rows by verdict", charts=[chart])


def _amounts(title: str, head: Sequence[str], names: Sequence[str], values: Sequence[float]) -> Section:
    rows = ((shortened(name), exact(value)) for name, value in zip(names, values, strict=True))
    return Section(title, "given", table=TextTable.of(head, rows, len(values)))


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `robust`."""
    claim, model, rows = bundle.claim_as(RobustClaim), bundle.model("model.json"), Robustness(bundle).rows
    sections = [*_by_class(claim, model)]
    if claim["radius"] is None:
        sections += attempted("Rows against the radius", lambda: _radius_curves(rows))
    else:
        sections += attempted("Rows by verdict", lambda: _verdict_bars(rows))
    sections += _weakest_rows(rows, claim, model)
    if has_units(claim):
        sections.append(_amounts("The inputs' units", ("Input", "Unit"), model.input_names, claim["units"]))
    if claim["eps"] is not None and len(set(claim["eps"])) > 1:
        sections.append(
            _amounts("The outputs' tolerances", ("Output", "eps"), model.output_names, claim["eps"])
        )
    box, names = (claim["box"], model.input_names) if claim["box"] else ((), ())
    units = " Their units are listed below." if has_units(claim) else ""
    within = " No input leaves the box." if claim["box"] else ""
    return Report(
        "Robustness around rows",
        claim["verdict"],
        f"{sentence(robust_headline(claim))} All inputs may move at once.{units}{within}",
        scope(bundle, box, names, {"model.json": "Model"}),
        tiles=_tiles(claim),
        sections=sections,
    )
