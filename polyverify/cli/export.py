"""`polyverify export`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.certify import by_output, witness_text
from polyverify.cli.summaries.common import context_lines, verdict_line
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.digits import above
from polyverify.errors import InputError
from polyverify.exporters.export import Export, export, is_bundle


def export_lines(result: Export) -> Lines:
    claim, notes = result.bundle.claim, result.bundle.notes
    yield verdict_line(result)
    yield "files", ", ".join(name for name in result.bundle.files if not name.endswith(".json"))
    yield "bound", f"{above(result.bound)} from the original model, in {claim['dtype']}{by_output(result)}"
    if compression := claim["compression"]:
        yield "before export", f"{above(compression['bound'])}, the compression's bound"
        if compression["eps"] and (np.array(result.bounds) > compression["eps"]).any():
            remedies = ["use --dtype float64"] * (claim["dtype"] == "float32")
            if (np.array(result.bounds) - compression["bounds"] < compression["eps"]).all():
                remedies.append("compress to a smaller eps")
            remedy = " or ".join(remedies) or "rounding alone can move the outputs that far"
            yield "above eps", f"the bound exceeds the compression's eps; {remedy}"
    yield "witness", witness_text(result)
    if claim["bands"]:
        widths = ", ".join(above(band, 2) for band in claim["bands"][:12]) + ", …" * (
            len(claim["bands"]) > 12
        )
        yield (
            "hard gates",
            f"status 2 only where a constraint is this near 0, each in its own units: {widths}",
        )
    yield "covers", notes["covered"]
    yield "not covered", notes["not_covered"]


@reads_a_model
def command(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle from compress, or a model.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the files and their proof.")],
    to: Annotated[str, typer.Option(help="c, onnx or pykan.")] = "c",
    name: Annotated[str, typer.Option(help="Of the C function, and of the files.")] = "model",
    dtype: Annotated[str, typer.Option(help="float32 or float64.")] = "float32",
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    timeout: options.Timeout = 60,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as C, ONNX or a pykan checkpoint, with a proved bound from the original."""
    options.reserve(output, force, source)
    model = sides = None
    if not is_bundle(source):
        model = reading.load(source)
        sides = options.chosen_box(box, box_from, model)
    elif (box, box_from, reading) != (None, None, PLAIN):
        raise InputError("A bundle fixes its box and how its model is read; give those options to compress.")
    with progress_bar() as progress:
        result = export(
            model or source, to, name=name, dtype=dtype, box=sides, timeout=timeout, progress=progress
        )
    lines = [
        *export_lines(result),
        *context_lines(result.box, result.bundle.model("original.json")),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
