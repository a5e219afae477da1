"""`polyverify export`."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.digits import above, below, point_text
from polyverify.errors import InputError
from polyverify.exporters.export import Export, export, is_bundle


def export_lines(result: Export) -> Lines:
    claim, notes = result.bundle.claim, result.bundle.notes
    yield "verdict", result.verdict + (" (the time-out ended the search)" if result.timed_out else "")
    yield "files", ", ".join(name for name in result.bundle.files if not name.endswith(".json"))
    each = f"; by output {', '.join(map(above, result.bounds))}" if len(result.bounds) > 1 else ""
    yield "bound", f"{above(result.bound)} from the original model, in {claim['dtype']}{each}"
    if compression := claim["compression"]:
        yield "before export", f"{above(compression['bound'])}, the compression's bound"
        if compression["eps"] and (np.array(result.bounds) > compression["eps"]).any():
            remedy = "use --dtype float64, or " * (claim["dtype"] == "float32")
            yield (
                "above eps",
                f"the bound exceeds the compression's eps; {remedy}compress to a slightly smaller eps",
            )
    yield "witness", f"{below(result.witness.value)} at {point_text(result.witness.x)}"
    if claim["bands"]:
        yield "hard gates", f"status 2 only where a constraint is within {above(max(claim['bands']), 2)} of 0"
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
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as C, ONNX or a pykan checkpoint, with a proved bound from the original."""
    if output.resolve() in (source.resolve(), source.resolve().parent):
        raise InputError(f"{output} holds what is to be exported; choose another folder.")
    options.reserve(output, force)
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
        *options.context_lines(result.box, result.bundle.model("original.json")),
        *options.saved(result, output, force),
    ]
    finish(result.to_json(), lines, as_json)
