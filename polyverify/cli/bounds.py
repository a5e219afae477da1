"""`polyverify bounds`."""

from collections import Counter
from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.digits import above, enclosure, point_text
from polyverify.model import Model
from polyverify.reports.pictures.wiring import node_names
from polyverify.verification.bounds import Bounds, bounds
from polyverify.verification.requirements import requirement_text

_MOST_ROWS = 12


def _lines(result: Bounds, model: Model) -> Lines:
    yield options.verdict_line(result)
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


@reads_a_model
def command(
    path: options.ModelPath,
    gap: Annotated[
        str, typer.Option(help="The width allowed for an extreme, as a share of the span.")
    ] = "0.1%",
    require: Annotated[
        list[str] | None, typer.Option(help="'y0 <= 5', '0 <= y0 <= 5' or 'y0 increasing in x1'. Repeatable.")
    ] = None,
    output: options.Output = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    reading: Reading = PLAIN,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Enclose a model's extremes and slopes, and judge requirements on them."""
    options.reserve(output, force, path)
    model = reading.load(path)
    sides = options.chosen_box(box, box_from, model)
    with progress_bar() as progress:
        result = bounds(
            model, box=sides, gap=gap, require=require or (), timeout=timeout, seed=seed, progress=progress
        )
    lines = [
        *_lines(result, model),
        *options.context_lines(sides, model),
        *options.saved(result, output, force),
    ]
    finish(result.to_json(), lines, as_json)
