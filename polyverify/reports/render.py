"""A bundle as a page, as Markdown, in a notebook and as a figure."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from polyverify import __version__
from polyverify.escaping import printable
from polyverify.free_text import remarks_in
from polyverify.reports.charts import Chart, legend
from polyverify.reports.document import UNDRAWN, File, Premises, Report, Section, TextTable, Verbatim
from polyverify.reports.evidence import with_evidence
from polyverify.reports.wording import shortened
from polyverify.results import Bundle

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TIMED_OUT = (
    "The time ran out during the search. What is proved still holds; a longer --timeout may improve it."
)
_MOST_PLOTTED = 6
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def describe(bundle: Bundle) -> Report:
    """The report of the bundle's kind, with what every kind shares: the title, the remarks and the evidence."""
    with np.errstate(all="ignore"):
        report: Report = import_module(f"polyverify.reports.kinds.{bundle.kind}").describe(bundle)
        report = with_evidence(replace(report, verdict=bundle.claim["verdict"]), bundle)
    remarks = [*report.remarks, *remarks_in(bundle.notes)]
    if bundle.notes.get("timed_out"):
        remarks.append(_TIMED_OUT)
    title = bundle.notes.get("title")
    user_title = title if isinstance(title, str) else ""
    sections = [section for section in report.sections if not section.is_empty]
    return replace(report, remarks=list(dict.fromkeys(remarks)), sections=sections, user_title=user_title)


def _without_charts(bundle: Bundle) -> Report:
    """The report with a sentence in place of each section's charts, for when they cannot be drawn."""
    report = describe(bundle)
    sections = [
        replace(section, text=UNDRAWN, caption="", charts=()) if section.charts else section
        for section in report.sections
    ]
    return replace(report, sections=sections)


def _raw_claim(bundle: Bundle) -> Report:
    """The claim as it is stored, for when it cannot be put into words."""
    rows = [(key, Verbatim(shortened(json.dumps(value), 2000))) for key, value in bundle.claim.items()]
    files = [File(name, "File", digest) for name, digest in bundle.certificate["sha256"].items()]
    return Report(
        "Certificate",
        "The checker accepted the claim below. It could not be put into words.",
        Premises([], files, []),
        remarks=remarks_in(bundle.certificate.get("notes")),
        sections=[Section("The claim", "proved", table=TextTable(("Key", "Value"), rows))],
        verdict=bundle.claim["verdict"],
    )


def _markdown_text(text: str) -> str:
    """The text with Markdown's syntax escaped, so that a user's name stays text."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _markdown_code(text: str) -> str:
    """The text in backticks, or escaped if it would break out of them or of a table's cell."""
    return _markdown_text(text) if "`" in text or "|" in text else f"`{text}`"


def _image_address(chart: Chart) -> str:
    """Draw a chart for a template."""
    from polyverify.reports.plotting import image_address  # a report without charts loads no matplotlib

    return image_address(chart)


def _printable_if_text(value: Any) -> Any:
    """Escape control characters in what a template prints. Its own markup, a subclass of `str`, is spared."""
    return printable(value) if type(value) is str else value


@cache
def _templates() -> Environment:
    """The Jinja environment, which escapes HTML everywhere but in the Markdown template."""
    templates = Environment(
        loader=PackageLoader("polyverify.reports"),
        autoescape=lambda name: name != "report.md.jinja",
        undefined=StrictUndefined,
        finalize=_printable_if_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(
        image_address=_image_address, legend=legend, version=__version__, today=date.today
    )
    templates.tests.update(code=lambda cell: isinstance(cell, Verbatim))
    templates.filters.update(text=_markdown_text, code=_markdown_code)
    return templates


def _rendered(name: str, bundle: Bundle, **settings: bool) -> str:
    """Fill a template. A bundle is saved with its report and must not be lost to it, so a failure gives a plainer
    one.
    """
    template = _templates().get_template(name)
    for make in (describe, _without_charts):
        try:
            return template.render(report=make(bundle), **settings)
        except Exception:
            logging.getLogger(__name__).debug("The report could not be made in full", exc_info=True)
    return template.render(report=_raw_claim(bundle), **settings)


def html(bundle: Bundle) -> str:
    """One page that needs no other file, and holds no script."""
    return _rendered("page.html.jinja", bundle, notebook=False)


def notebook(bundle: Bundle) -> str:
    """A fragment whose styles reach nothing outside it."""
    return _rendered("report.html.jinja", bundle, notebook=True)


def markdown(bundle: Bundle) -> str:
    """The words and tables, without the pictures."""
    return _rendered("report.md.jinja", bundle)


def _limit_texts(report: Report) -> Iterator[str]:
    """Each output's limits in a sentence. A statement on several outputs refers to the first screen's tables."""
    for section in report.placed("first screen"):
        if section.table and section.standing == "proved":
            for row in section.table.texts[:_MOST_PLOTTED]:
                if limits := [text for text in row if text.startswith(("≥", "≤"))]:
                    yield f"{row[0]} {' and '.join(limits)}."


def figure(bundle: Bundle) -> "Figure":
    """The charts of the first sections."""
    from polyverify.reports.plotting import overview

    report = describe(bundle)
    charts: list[Chart] = []
    for section in report.sections:
        if len(charts) + len(section.charts) <= _MOST_PLOTTED:
            full_size = (chart for chart in section.charts if chart.shape != "thumbnail")
            charts += [replace(chart, title=chart.title or section.title) for chart in full_size]
    key = "Green marks are proved; the rest is sampled."
    return overview(
        " ".join([f"{report.verdict.capitalize()}.", report.statement, *_limit_texts(report), key]), charts
    )
