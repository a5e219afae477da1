"""What `polyverify export` prints."""

import numpy as np

from polyverify.claim_shapes import ExportClaim
from polyverify.cli.summaries.certify import bound_line, eps_lines, witness_line
from polyverify.cli.terminal import Lines
from polyverify.digits import above
from polyverify.errors import listing
from polyverify.model.boxes import box_text
from polyverify.reports.kinds.export import assumptions, covered_box
from polyverify.results import Bundle

_MOST_BANDS = 12
_COSTS = (
    ("data", "data_bytes", "bytes"),
    ("stack", "stack_bytes", "bytes"),
    ("one call", "multiplications", "multiplications"),
)


def lines(bundle: Bundle) -> Lines:
    """The files, their distance from the original model, their costs, and which rounding the bound covers."""
    claim, notes = bundle.claim_as(ExportClaim), bundle.notes
    yield "files", ", ".join(name for name in bundle.files if not name.endswith(".json"))
    if reason := notes.get("why_float64"):
        yield "type", f"float64 (double), not float32: {reason}"
    yield from eps_lines(claim["eps"])
    yield bound_line(claim, f"from the original model, in {claim['dtype']}")
    if compression := claim["compression"]:
        yield "before export", f"{above(compression['bound'])}, the compression's bound"
    if advice := notes.get("coarse_input"):
        yield "coarse input", advice
    yield witness_line(claim, bundle.names)
    if claim["bands"]:
        widths = listing([above(band, 2) for band in claim["bands"]], _MOST_BANDS)
        meaning = "status 2 only where a constraint is this near 0, each in its own units"
        yield "hard gates", f"{meaning}: {widths}"
    if notes:
        before, after = notes["costs_before"], notes["costs_after"]
        for label, key, unit in _COSTS:
            yield label, f"{after[key]:,} {unit}; the original in float32 has {before[key]:,}"
        yield "covers", notes["covered"]
        yield "not covered", notes["not_covered"]
    else:  # for `check`, which derives the same from the claim
        yield "proved of", ", ".join(claim["covers"])
        yield from (("provided", text) for text in assumptions(claim))
        if (box := covered_box(claim)) != claim["box"]:
            yield "holds on", box_text(np.array(box), bundle.names.input_names)
