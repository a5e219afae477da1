"""`polyverify export`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from polyverify.claim_shapes import ExportClaim
from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.certify import by_output, witness_text
from polyverify.cli.summaries.common import context_lines, verdict_line, where_lines
from polyverify.cli.terminal import Lines, finish, progress_bar
from polyverify.digits import above, at_most, exact
from polyverify.errors import InputError
from polyverify.exporters.export import Export, export, is_bundle


def export_lines(result: Export) -> Lines:
    claim, notes = result.bundle.claim_as(ExportClaim), result.bundle.notes
    yield verdict_line(result)
    yield from where_lines(result)
    yield "files", ", ".join(name for name in result.bundle.files if not name.endswith(".json"))
    if reason := notes.get("why_float64"):
        yield "type", f"float64 (double), not float32: {reason}"
    if claim["eps"]:
        yield "eps", ", ".join(map(exact, dict.fromkeys(claim["eps"])))
    bound = at_most(result.bound, max(claim["eps"] or [math.inf]))
    yield "bound", f"{bound} from the original model, in {claim['dtype']}{by_output(result)}"
    if compression := claim["compression"]:
        yield "before export", f"{above(compression['bound'])}, the compression's bound"
    if advice := notes.get("coarse_input"):
        yield "coarse input", advice
    yield "witness", witness_text(result)
    if claim["bands"]:
        widths = ", ".join(above(band, 2) for band in claim["bands"][:12])
        widths += ", …" if len(claim["bands"]) > 12 else ""
        yield (
            "hard gates",
            f"status 2 only where a constraint is this near 0, each in its own units: {widths}",
        )
    for label, key in (("data", "data_bytes"), ("stack", "stack_bytes"), ("one call", "multiplications")):
        unit = "bytes" if key.endswith("bytes") else key
        before = f"the original in float32 has {notes['costs_before'][key]:,}"
        yield label, f"{notes['costs_after'][key]:,} {unit}; {before}"
    yield "covers", notes["covered"]
    yield "not covered", notes["not_covered"]


@reads_a_model
def command(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle from compress, or a model.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the files and their proof.")],
    to: Annotated[str, typer.Option(help="c, onnx or pykan.")] = "c",
    name: Annotated[str, typer.Option(help="Of the C function, and of the files.")] = "model",
    dtype: Annotated[
        str | None, typer.Option(help="float32, float64 or int16. By default, the narrowest that suits.")
    ] = None,
    eps: Annotated[
        str | None, typer.Option(help="The error to meet, as 0.01 or 1%. By default, the compression's.")
    ] = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    extrapolate: options.Extrapolate = False,
    timeout: options.Timeout = 60,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Write a model as C, ONNX or a pykan checkpoint, with a proved bound from the original."""
    options.reserve(output, force, source, box_from)
    model = None
    if not is_bundle(source):
        model = reading.load(source)
    elif (box, box_from, reading) != (None, None, PLAIN):
        raise InputError("A bundle fixes its box and how its model is read; give those options to compress.")
    with progress_bar() as progress:
        result = export(
            model or source,
            to,
            name=name,
            dtype=dtype,
            eps=eps,
            box=box,
            box_from=box_from,
            extrapolate=extrapolate,
            timeout=timeout,
            progress=progress,
        )
    lines = [
        *export_lines(result),
        *context_lines(result.box, result.bundle.model("original.json")),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
