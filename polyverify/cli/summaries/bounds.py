"""What `polyverify bounds` prints."""

import math
from collections import Counter

from polyverify.claim_shapes import BoundsClaim
from polyverify.claim_texts import bounded_names, long_quantities, required_text
from polyverify.cli.terminal import Lines, first_lines
from polyverify.digits import above, enclosure, point_text
from polyverify.headlines import extreme_texts
from polyverify.model import Model
from polyverify.reports.nodes import leaving_nodes, telling_grids
from polyverify.results import Bundle

_MOST_ROWS = 12


def lines(bundle: Bundle) -> Lines:
    """Each requirement, and the extremes and slopes of each output or formula."""
    claim = bundle.claim_as(BoundsClaim)
    model = bundle.model("model.json")
    for required in claim["requirements"]:
        shown = f" at {' and '.join(map(point_text, required['points']))}" if required["points"] else ""
        yield "required", f"{required_text(required, model)}: {required['verdict']}{shown}"
    yield from long_quantities(claim, model)
    for output, (name, found) in enumerate(zip(bounded_names(claim, model), claim["outputs"], strict=True)):
        points = {"min": found["argmin"], "max": found["argmax"]}
        for key, (lo, hi) in extreme_texts(found, claim.get("gap")).items():
            yield f"{key} {name}", f"in [{lo}, {hi}], at {point_text(points[key])}"
        yield from _slope_lines(claim, model, output, name)
    if claim["where"] is not None:
        yield "slopes", "are bounded on the whole box, without the conditions"
    yield from _grid_lines(claim, model)


def _slope_lines(claim: BoundsClaim, model: Model, output: int, name: str) -> Lines:
    """One output's slopes where they have a proved end, and its Lipschitz constant."""
    trends = [None if trend == "unproved" else trend for trend in claim["monotone"][output]]
    name = name if claim["of"] is None or name.isidentifier() else f"({name})"
    if model.inputs <= _MOST_ROWS:
        for side, ends, trend in zip(model.input_names, claim["slopes"][output], trends, strict=True):
            if any(end is not None for end in ends or ()):
                text = f"in {enclosure(ends, 4, math.inf)}"
                yield f"d {name} / d {side}", f"{text}, {trend}" if trend else text
    else:
        yield "monotone", f"proved in {len(trends) - trends.count(None)} of {len(trends)} inputs"
    constant = claim["lipschitz"][output]
    yield "Lipschitz", "no constant is proved" if constant is None else f"at most {above(constant, 4)}"


def _grid_lines(claim: BoundsClaim, model: Model) -> Lines:
    """How many hidden nodes stay in their grids, and where the others leave them."""
    grids = telling_grids(claim, model)
    counts = Counter(entry["status"] for entry in grids)
    if counts["stays"] or counts["leaves"]:
        tally = "{stays} stay in their grid, {leaves} leave it, {undecided} undecided"
        yield "hidden nodes", tally.format_map(counts)
    leaving = (
        (f"node {name}", f"leaves its grid from {grid} at {point_text(point)}")
        for name, grid, point in leaving_nodes(grids, model)
    )
    yield from first_lines(leaving, counts["leaves"], _MOST_ROWS)
