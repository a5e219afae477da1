"""What `polyverify bounds` prints."""

import math
from collections import Counter

from polyverify.cli.summaries.common import verdict_line
from polyverify.cli.terminal import Lines
from polyverify.digits import above, enclosure, point_text
from polyverify.headlines import extreme_texts
from polyverify.model import Model
from polyverify.reports.grids import grid_text, telling_grids
from polyverify.reports.pictures.wiring import node_names
from polyverify.reports.wording import required_text
from polyverify.verification.bounds import Bounds

_MOST_ROWS = 12


def bounds_lines(result: Bounds, model: Model) -> Lines:
    yield verdict_line(result)
    for required in result.requirements:
        shown = f" at {' and '.join(map(point_text, required['points']))}" if required["points"] else ""
        yield "required", f"{required_text(required, model)}: {required['verdict']}{shown}"
    claim = result.bundle.claim
    for output, (name, found) in enumerate(zip(model.output_names, claim["outputs"], strict=True)):
        for key, (lo, hi) in extreme_texts(found, claim.get("gap")).items():
            yield f"{key} {name}", f"in [{lo}, {hi}], at {point_text(found[f'arg{key}'])}"
        trends = result.monotone[output]
        if model.inputs <= _MOST_ROWS:
            for side, slope, trend in zip(
                model.input_names, result.slopes[output].tolist(), trends, strict=True
            ):
                yield (
                    f"d {name} / d {side}",
                    f"in {enclosure(slope, 4, math.inf)}" + ("" if trend == "unproved" else f", {trend}"),
                )
        else:
            yield "monotone", f"proved in {len(trends) - trends.count('unproved')} of {len(trends)} inputs"
        constant = result.lipschitz[output]
        yield "Lipschitz", f"at most {above(constant, 4)}" if constant < math.inf else "no constant is proved"
    grids = telling_grids(claim, model)
    counts = Counter(entry["status"] for entry in grids)
    if counts["stays"] or counts["leaves"]:
        yield (
            "hidden nodes",
            f"{counts['stays']} stay in their grid, {counts['leaves']} leave it, {counts['undecided']} undecided",
        )
    names = node_names(model)
    leaving = [entry for entry in grids if entry["status"] == "leaves"]
    for entry in leaving[:_MOST_ROWS]:
        yield (
            f"node {names[model.views[entry['node']][0]]}",
            f"leaves its grid from {grid_text(entry, model)} at {point_text(entry['x'])}",
        )
    if len(leaving) > _MOST_ROWS:
        yield "", f"and {len(leaving) - _MOST_ROWS:,} more with --json"
