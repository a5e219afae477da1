"""A bundle as a page, as Markdown, in a notebook and as a figure."""

import json
import logging
import re
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from polyverify import __version__
from polyverify.escaping import printable
from polyverify.headlines import remarks_in
from polyverify.reports import svg
from polyverify.reports.charts import OFFSETS, Chart
from polyverify.reports.document import UNDRAWN, Code, File, Report, Scope, Section, Table
from polyverify.reports.wording import shortened
from polyverify.results import Bundle

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TIMED_OUT = (
    "The time ran out during the search. What is proved still holds; a longer --timeout may improve it."
)
_MOST_PLOTTED = 6
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def _bare(bundle: Bundle) -> Report:
    """The claim as it stands."""
    rows = [(key, Code(shortened(json.dumps(value), 2000))) for key, value in bundle.claim.items()]
    files = [File(name, "File", digest) for name, digest in bundle.certificate["sha256"].items()]
    return Report(
        "Certificate",
        bundle.claim["verdict"],
        "The checker accepted the claim below. It could not be put into words.",
        Scope([], files, []),
        remarks=remarks_in(bundle.certificate.get("notes")),
        sections=[Section("The claim", "proved", table=Table(("Key", "Value"), rows))],
    )


def describe(bundle: Bundle) -> Report:
    with np.errstate(all="ignore"):
        report: Report = import_module(f"polyverify.reports.kinds.{bundle.kind}").describe(bundle)
    remarks = [*report.remarks, *remarks_in(bundle.notes)]
    if bundle.notes.get("timed_out"):
        remarks.append(_TIMED_OUT)
    return replace(report, remarks=list(dict.fromkeys(remarks)))


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)


def _markdown_code(text: str) -> str:
    return _markdown_text(text) if "`" in text or "|" in text else f"`{text}`"


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("polyverify.reports"),
        autoescape=lambda name: name != "report.md.jinja",
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals.update(
        svg=svg, offsets=OFFSETS, version=__version__, kind=lambda item: type(item).__name__
    )
    templates.filters.update(text=_markdown_text, code=_markdown_code)
    return templates


def _wordy(bundle: Bundle) -> Report:
    report = describe(bundle)
    plain = [
        replace(own, text=UNDRAWN, caption="", charts=()) if own.charts else own for own in report.sections
    ]
    return replace(report, sections=plain)


def _rendered(name: str, bundle: Bundle, **settings: bool) -> str:
    """A bundle is saved with its report and must not be lost to it, so a failure gives a plainer one."""
    template = _templates().get_template(name)
    for make in (describe, _wordy):
        try:
            with np.errstate(all="ignore"):
                return template.render(report=make(bundle), **settings)
        except Exception:
            logging.getLogger(__name__).debug("The report could not be made in full", exc_info=True)
    return template.render(report=_bare(bundle), **settings)


def html(bundle: Bundle) -> str:
    """One page that needs no other file, and holds no script."""
    return _rendered("page.html.jinja", bundle, notebook=False)


def notebook(bundle: Bundle) -> str:
    """A fragment whose styles reach nothing outside it."""
    return _rendered("report.html.jinja", bundle, notebook=True)


def markdown(bundle: Bundle) -> str:
    """The words and tables, without the pictures."""
    return _rendered("report.md.jinja", bundle)


def figure(bundle: Bundle) -> "Figure":
    """The charts of the first sections."""
    from polyverify.reports.plotting import drawn

    report = describe(bundle)
    charts: list[Chart] = []
    for section in report.sections:
        if len(charts) + len(section.charts) <= _MOST_PLOTTED:
            own = (chart for chart in section.charts if chart.shape != "small")
            charts += [replace(chart, title=chart.title or section.title) for chart in own]
    heading = (
        f"{report.verdict.capitalize()}. {report.statement} Green marks are proved; the rest is sampled."
    )
    with np.errstate(all="ignore"):
        return drawn(heading, charts)
