"""What ties a model to data: its fit to a table's rows, and where those lie. It is measured, not proved."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from polyverify.arrays import Json
from polyverify.measurements import MeasuredFit
from polyverify.reports.document import Cell, MarkedText, Report, Section, TextTable, attempted
from polyverify.reports.pictures.rows import coverage_charts, parity_charts
from polyverify.reports.wording import accuracy_rows, error_rows, rows_text, sentence, shortened
from polyverify.results import Bundle

_FIT = "Fit to the data"


def _table(figures: Sequence[str], rows: Iterable[tuple[str, ...]]) -> TextTable:
    """A table whose rows have a target, a model, and then the measured `figures`."""
    cells: list[list[Cell]] = [
        [shortened(column), role, *(MarkedText(text, "measured") for text in texts)]
        for column, role, *texts in rows
    ]
    return TextTable.of(("Target", "Model", *figures), cells)


def _fit_section(note: Json, trained_on_it: bool) -> Section:
    """Each model's accuracy, or its errors with plots of predicted against observed values."""
    fit = MeasuredFit.of(note)
    text = sentence(f"measured on {rows_text(fit)}")
    if trained_on_it:
        text += " The model was trained on this table, so expect it to do worse on new rows."
    else:
        text += " Any rows that the model was trained on flatter it."
    if classes := fit.classes:
        text += " A model picks the class of its highest output."
        if len(classes.accuracy) > 1:
            text += f" The models pick different classes on {classes.changed:,} of these rows."
        return Section(_FIT, "measured", text, table=_table(["Accuracy"], accuracy_rows(classes)))
    if not fit.targets:
        return Section(_FIT, "measured", text)
    plotted = len(note["targets"][0]["parity"]["observed"])
    caption = f"The plots show {plotted} rows, with the worst." if plotted < fit.rows_in_box else ""
    table = _table(("RMSE", "Largest error", "R²"), error_rows(fit))
    return Section(_FIT, "measured", text, caption, parity_charts(note["targets"]), table)


def _fit_sections(fit: Json, bundle: Bundle, report: Report) -> Iterator[Section]:
    """The fit to the table's rows, and where those lie in the box."""
    tables = [record[0] for _, record in report.scope.training]  # a record's first line names its table
    yield _fit_section(fit, any(line.endswith(f"{fit['sha256']}.") for line in tables))
    if coverage := fit.get("coverage"):
        claim = bundle.claim.get("compression") or bundle.claim
        covered = "only where its conditions hold in the box" if claim.get("where") else "the whole box"
        caption = f"The claim covers {covered}. No row lies in its white parts."
        charts = coverage_charts(coverage, claim["box"], bundle.names.input_names)
        yield Section("Where the rows lie", "measured", caption=caption, charts=charts)


def with_evidence(report: Report, bundle: Bundle) -> Report:
    """The report with any measured fit added. It follows the faults, and its table is listed among the files."""
    notes = bundle.notes
    earlier = notes.get("compression")  # an export keeps the notes of what it exported
    fit = notes.get("fit") or (earlier.get("fit") if isinstance(earlier, dict) else None)
    if not isinstance(fit, dict):
        return report
    faults = [section for section in report.sections if section.standing == "refuted"]
    others = [section for section in report.sections if section.standing != "refuted"]
    sections = [*faults, *attempted(_FIT, lambda: _fit_sections(fit, bundle, report)), *others]
    tables = [(str(fit.get("table")), str(fit["sha256"]))] if fit.get("sha256") else []
    return replace(report, sections=sections, scope=replace(report.scope, tables=tables))
