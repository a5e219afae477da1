"""What `polyverify robust` prints."""

from polyverify.claim_shapes import RobustClaim, RowEntry
from polyverify.claim_texts import Named
from polyverify.class_texts import class_label, has_units, weakest_rows
from polyverify.cli.summaries.certify import eps_lines
from polyverify.cli.terminal import Lines, first_lines
from polyverify.digits import exact, point_text
from polyverify.results import Bundle

_MOST_ROWS = 10
_MOST_INPUTS = 8  # of a witness


def _row_text(row: RowEntry, claim: RobustClaim, names: Named) -> str:
    """A row's verdict and class, the radii between which it starts to fail, and where it does."""
    holds, fails = row.get("radius", (None, None))
    parts = [row["verdict"]]
    if row["class"] is not None:
        parts.append(f"class {class_label(row['class'], names, claim['threshold'])}")
    if holds is not None:
        parts.append(f"holds within {exact(holds)}")
    if row["x"] is not None:
        within = "" if fails is None else f" within {exact(fails)}"
        parts.append(f"fails{within} at {point_text(row['x'], _MOST_INPUTS)}")
    return "; ".join(parts)


def lines(bundle: Bundle) -> Lines:
    """The units and tolerances that the headline cannot name, and the weakest rows."""
    claim = bundle.claim_as(RobustClaim)
    if has_units(claim):
        yield "units", point_text(claim["units"], 4 * _MOST_INPUTS)
    if len(set(claim["eps"] or ())) > 1:
        yield from eps_lines(claim["eps"])
    weakest = weakest_rows(claim)
    rows = ((f"row {number}", _row_text(row, claim, bundle.names)) for number, row in weakest)
    yield from first_lines(rows, len(weakest), _MOST_ROWS)
