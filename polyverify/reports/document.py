"""What a report says, apart from how a page, Markdown or a figure shows it."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from polyverify.reports.charts import Chart

MOST_ROWS = 40
_PHONE_LETTERS = 48  # in a line
UNDRAWN = "This part could not be drawn. The claim does not rest on it."

# The checker stands behind the first three: a bound, a fault, and a fact that is neither good nor bad news.
Standing = Literal["proved", "refuted", "shown", "estimate", "measured", "given"]
# A folded section is background to the claim. A reader can open it, and it is not printed.
Placement = Literal["first screen", "body", "folded"]


@dataclass(frozen=True)
class MarkedText:
    """Text that shows whether it is checked, estimated, measured or given by the user."""

    text: str
    standing: Standing


def proved(text: str) -> MarkedText:
    """A figure that the checker derived, already rounded to its safe side."""
    return MarkedText(text, "proved")


def estimate(number: float, pattern: str = ".3g") -> MarkedText:
    """A figure from samples or from the search's notes."""
    return MarkedText(f"≈ {number:{pattern}}", "estimate")


@dataclass(frozen=True)
class Verbatim:
    """A formula or a digest, shown in fixed width."""

    text: str


Cell = str | MarkedText | Verbatim


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    label: str
    value: MarkedText
    remark: str = ""


@dataclass(frozen=True)
class TextTable:
    """Rows of cells under a `head`. `omitted` counts the rows that are left out."""

    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    omitted: int = 0

    @property
    def texts(self) -> list[list[str]]:
        """The rows as plain text."""
        return [[cell if isinstance(cell, str) else cell.text for cell in row] for row in self.rows]

    @property
    def is_broad(self) -> bool:
        """Whether the columns are too wide to stand side by side on a phone."""
        heads = [max(name.split(), key=len, default="") for name in self.head]  # a head may wrap
        widths = (max(map(len, column)) + 2 for column in zip(heads, *self.texts, strict=True))
        return len(self.head) > 2 and sum(widths) > _PHONE_LETTERS

    @staticmethod
    def of(
        head: Sequence[str], rows: Iterable[Sequence[Cell]], count: int | None = None, most: int = MOST_ROWS
    ) -> "TextTable":
        """The first `most` rows. Where rows are costly to make, their `count` spares making the others."""
        rest = iter(rows)
        shown = list(islice(rest, most))
        return TextTable(head, shown, sum(1 for _ in rest) if count is None else count - len(shown))


@dataclass(frozen=True)
class Section:
    """A titled part of a report. Markdown has `markdown_table` in place of the charts and their `caption`."""

    title: str
    standing: Standing | None = None
    text: str = ""
    caption: str = ""
    charts: Sequence[Chart] = ()
    table: TextTable | None = None
    markdown_table: TextTable | None = None
    placement: Placement = "body"

    @property
    def is_empty(self) -> bool:
        """Whether it has a table without a row. A report leaves such a section out."""
        return self.table is not None and not self.table.rows


@dataclass(frozen=True)
class File:
    """A file of the bundle, with the (name, SHA-256) of those that it was read from."""

    name: str
    role: str
    digest: str
    sources: Sequence[tuple[str, str]] = ()


@dataclass(frozen=True)
class Premises:
    """What a claim rests on. Each of `sides` is (inputs, low, high).

    `conditions` confine the claim within that box, and `conditions_remark` says how to read them.
    The claim does not rest on the evidence: `tables` are the (name, SHA-256) of data on which figures were
    measured, and `training` has the role of each model that `train` made, with the lines that it recorded.
    """

    sides: Sequence[tuple[str, str, str]]
    files: Sequence[File]
    assumptions: Sequence[str]
    tables: Sequence[tuple[str, str]] = ()
    conditions: Sequence[str] = ()
    conditions_remark: str = ""
    training: Sequence[tuple[str, Sequence[str]]] = ()


@dataclass(frozen=True)
class Report:
    """All that a report shows. `title` names the kind of claim, and a `user_title` stands above it.

    `statement` words the checked claim, and `tightness` how far its bound can be from the truth. `remarks` are
    notes.
    """

    title: str
    statement: str
    scope: Premises
    tightness: str = ""
    tiles: Sequence[Tile] = ()
    remarks: Sequence[str] = ()
    sections: Sequence[Section] = ()
    user_title: str = ""
    verdict: str = ""  # `render` fills it in, the same for every kind

    def placed(self, placement: Placement) -> list[Section]:
        """The sections that belong in one part of the page."""
        return [section for section in self.sections if section.placement == placement]


def attempted(title: str, draw: Callable[[], Iterable[Section]]) -> Iterator[Section]:
    """The sections of `draw`, or one that says that it failed.

    Nobody checks notes, and samples can overflow; neither may cost the user a finished proof.
    """
    try:
        yield from draw()
    except Exception:
        logging.getLogger(__name__).debug("%s could not be drawn", title, exc_info=True)
        yield Section(title, text=UNDRAWN)
