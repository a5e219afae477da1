"""What `polyverify bounds` prints."""

from collections import Counter

from polyverify.cli.summaries.common import verdict_line
from polyverify.cli.terminal import Lines
from polyverify.digits import above, enclosure, point_text
from polyverify.model import Model
from polyverify.reports.pictures.wiring import node_names
from polyverify.verification.bounds import Bounds
from polyverify.verification.requirements import requirement_text

_MOST_ROWS = 12


def bounds_lines(result: Bounds, model: Model) -> Lines:
    yield verdict_line(result)
    for required in result.requirements:
        shown = f" at {' and '.join(map(point_text, required['points']))}" if required["points"] else ""
        yield "required", f"{requirement_text(required, model)}: {required['verdict']}{shown}"
    for output, (name, found) in enumerate(zip(model.output_names, result.outputs, strict=True)):
        yield f"min {name}", f"in {enclosure(found.min)}, at {point_text(found.argmin)}"
        yield f"max {name}", f"in {enclosure(found.max)}, at {point_text(found.argmax)}"
        trends = result.monotone[output]
        if model.inputs <= _MOST_ROWS:
            for side, slope, trend in zip(
                model.input_names, result.slopes[output].tolist(), trends, strict=True
            ):
                yield (
                    f"d {name} / d {side}",
                    f"in {enclosure(slope, 4)}" + ("" if trend == "unproved" else f", {trend}"),
                )
        else:
            yield "monotone", f"proved in {len(trends) - trends.count('unproved')} of {len(trends)} inputs"
        yield "Lipschitz", f"at most {above(result.lipschitz[output], 4)}"
    if counts := Counter(entry["status"] for entry in result.grids):
        yield (
            "hidden nodes",
            f"{counts['stays']} stay in their grid, {counts['leaves']} leave it, {counts['undecided']} undecided",
        )
    names = node_names(model)
    for entry in [entry for entry in result.grids if entry["status"] == "leaves"][:_MOST_ROWS]:
        name = names[model.views[entry["node"]][0]]
        yield (
            f"node {name}",
            "leaves its grid from {:.6g} to {:.6g} at ".format(*entry["grid"]) + point_text(entry["x"]),
        )
