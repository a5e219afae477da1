"""`polyverify eval`."""

import csv
import io
import json
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from polyverify.arrays import Floats
from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.terminal import say, warn
from polyverify.data.points import read_points
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.readers.paths import listing
from polyverify.storage import require_free_file, write_file


def _heading(name: str) -> str:
    """A name that neither a spreadsheet nor a terminal acts on."""
    name = "".join(c if c.isprintable() else " " for c in name).strip()
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name


def _as_csv(model: Model, outputs: Floats) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(_heading, model.output_names), *outputs.tolist()])
    return text.getvalue()


def _as_npy(outputs: Floats) -> bytes:
    np.save(stream := io.BytesIO(), outputs)
    return stream.getvalue()


@reads_a_model
def command(
    path: options.ModelPath,
    points: Annotated[Path, typer.Argument(metavar="POINTS", help="A CSV, .npy or .npz file of inputs.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV or .npy file to write.")
    ] = None,
    clamp: Annotated[bool, typer.Option("--clamp", help="Move each point into the model's box.")] = False,
    force: options.Force = False,
    as_json: options.AsJson = False,
    reading: Reading = PLAIN,
) -> None:
    """Print a model's outputs as CSV, one row for each point, in float64."""
    if output is not None:
        require_free_file(output, force)
        if output.exists() and any(read.exists() and output.samefile(read) for read in (path, points)):
            raise InputError(f"{output} is an input of this command; choose another name for the outputs.")
    model = reading.load(path)
    table = read_points(points, model)
    outputs = model(table.values, clamp)
    for row in np.flatnonzero(~np.isfinite(outputs).all(axis=1))[:1]:
        raise InputError(
            f"The model has no finite value at point {row + 1}, where an edge overflows or is undefined; "
            "remove that point."
        )
    if table.names != model.input_names:
        warn(f"inputs: the columns {listing(list(table.names))}")
    for assumption in model.origin.assumptions:
        warn(f"assumed: {assumption}")
    if output is not None:
        is_npy = output.suffix.lower() == ".npy"
        write_file(output, _as_npy(outputs) if is_npy else _as_csv(model, outputs).encode(), force)
    if as_json:
        content = {"output_names": model.output_names, "outputs": outputs.tolist()}
        say(json.dumps(content | {"assumptions": model.origin.assumptions}))
    elif output is None:
        say(_as_csv(model, outputs).removesuffix("\n"))
