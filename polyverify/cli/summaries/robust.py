"""What `polyverify robust` prints."""

import numpy as np

from polyverify.claim_shapes import RobustClaim
from polyverify.class_texts import class_label, has_units
from polyverify.cli.summaries.common import verdict_line
from polyverify.cli.terminal import Lines
from polyverify.digits import exact, point_text
from polyverify.model.boxes import box_text
from polyverify.robustness.robust import Robustness, RobustRow

_MOST_ROWS = 10
_MOST_INPUTS = 8  # of a witness


def _row_text(row: RobustRow, result: Robustness) -> str:
    claim = result.bundle.claim_as(RobustClaim)
    parts: list[str] = [row.verdict]
    if row.label is not None:
        parts.append(f"class {class_label(row.label, result.bundle.names, claim['threshold'])}")
    if claim["radius"] is None and row.holds_within is not None:
        parts.append(f"holds within {exact(row.holds_within)}")
    if row.witness is not None and row.fails_within is not None:
        within = f" within {exact(row.fails_within)}" if claim["radius"] is None else ""
        parts.append(f"fails{within} at {point_text(row.witness, _MOST_INPUTS)}")
    return "; ".join(parts)


def robustness_lines(result: Robustness) -> Lines:
    """The verdict, and the rows that are not proved or, without a radius, those with the smallest."""
    claim, names = result.bundle.claim_as(RobustClaim), result.bundle.names
    yield verdict_line(result)
    if has_units(claim):
        yield "units", point_text(claim["units"], 4 * _MOST_INPUTS)
    if claim["eps"] is not None and len(set(claim["eps"])) > 1:
        yield "eps", f"by output {', '.join(map(exact, claim['eps']))}"
    rows = list(enumerate(result.rows, 1))
    if claim["radius"] is None:
        rows.sort(key=lambda pair: pair[1].holds_within or 0)
    else:
        rows = [pair for pair in rows if pair[1].verdict != "proved"]
    yield from ((f"row {number}", _row_text(row, result)) for number, row in rows[:_MOST_ROWS])
    if len(rows) > _MOST_ROWS:
        yield "", f"and {len(rows) - _MOST_ROWS:,} more with --json"
    if claim["box"] is not None:
        yield "box", box_text(np.array(claim["box"]), names.input_names)
