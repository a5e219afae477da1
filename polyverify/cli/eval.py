"""`polyverify eval`."""

import csv
import io
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from polyverify.arrays import Bools, Floats, Ints
from polyverify.cli.options import AsJson, Force, ModelPath, grouped
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import say, warn
from polyverify.data.formats import table_file
from polyverify.data.points import read_points
from polyverify.digits import exact
from polyverify.errors import InputError, listing
from polyverify.model import Model
from polyverify.model.extrapolation import seen_ranges
from polyverify.storage import require_free_file, write_file

_BLOCK_ROWS = 10_000
_SLACK = 1e-6  # of a range, since grids are often stored in float32


def _heading(name: str) -> str:
    """A column's name, changed so that neither a spreadsheet nor a terminal acts on it."""
    name = "".join(c if c.isprintable() else " " for c in name).strip()
    return f"'{name}" if name.startswith(("=", "+", "-", "@")) else name


def _as_csv(names: Sequence[str], columns: Sequence[Floats | Ints]) -> Iterator[str]:
    """The header and then blocks of rows, each without its last line end."""
    header = io.StringIO()
    csv.writer(header, lineterminator="").writerow(map(_heading, names))
    yield header.getvalue()
    for start in range(0, len(columns[0]), _BLOCK_ROWS):
        cells = (map(repr, column[start : start + _BLOCK_ROWS].tolist()) for column in columns)
        yield "\n".join(map(",".join, zip(*cells, strict=True)))


def _outside(model: Model, points: Floats) -> Bools:
    """Which points lie outside the inputs that the model has seen. If some do, say so on standard error."""
    lo, hi = seen_ranges(model).T
    slack = _SLACK * (hi - lo)
    beyond = (points < lo - slack) | (points > hi + slack)
    outside: Bools = beyond.any(axis=1)
    if len(rows := np.flatnonzero(outside)):
        first = rows[0]
        place = np.argmax(beyond[first])
        shown = ", ".join(map(str, rows[:10] + 1)) + (", …" if len(rows) > 10 else "")
        warn(
            f"outside: {len(rows)} of {len(points)} points lie beyond what the model has seen ({shown}); "
            f"point {first + 1} has {model.input_names[place]} = {exact(points[first, place])}, which is not in "
            f"{exact(lo[place])}:{exact(hi[place])}"
        )
    return outside


def _file_content(path: Path, names: Sequence[str], columns: Sequence[Floats | Ints]) -> bytes:
    """The columns as an array if the file's name ends in .npy, and else as CSV."""
    if path.suffix.lower() != ".npy":
        return b"".join(f"{block}\n".encode() for block in _as_csv(names, columns))
    stream = io.BytesIO()
    np.save(stream, np.column_stack(columns))
    return stream.getvalue()


@grouped()
def command(
    path: ModelPath,
    points: Annotated[Path, typer.Argument(metavar="POINTS", help="A table of inputs.")],
    reading: Reading,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV or .npy file to write.")
    ] = None,
    clamp: Annotated[bool, typer.Option("--clamp", help="Move each point into the model's box.")] = False,
    mark: Annotated[
        bool | None,
        typer.Option(help="Add a column that is 1 where the model extrapolates; by default on a terminal."),
    ] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Print a model's outputs as CSV, one row for each point, in float64."""
    if output is not None:
        require_free_file(output, force)
        inputs = path, table_file(points)[0]
        if output.exists() and any(read.exists() and output.samefile(read) for read in inputs):
            raise InputError(f"{output} is an input of this command; choose another name for the outputs.")
    model = reading.load(path)
    table = read_points(points, model)
    outputs = model(table.values, clamp)
    if len(undefined := np.flatnonzero(~np.isfinite(outputs).all(axis=1))):
        raise InputError(
            f"The model has no finite value at point {undefined[0] + 1}, where an edge overflows or is "
            "undefined; remove that point."
        )
    if table.names != model.input_names:
        warn(f"inputs: the columns {listing(table.names)}")
    for assumption in model.origin.assumptions:
        warn(f"assumed: {assumption}")
    for note in table.notes:
        warn(f"note: {note}")
    outside = _outside(model, table.values)
    if mark is None:
        mark = output is None and sys.stdout.isatty() and bool(outside.any())
    names = [*model.output_names, "outside"] if mark else model.output_names
    columns = [*outputs.T, outside.astype(int)] if mark else list(outputs.T)
    if output is not None:
        write_file(output, _file_content(output, names, columns), force)
    if as_json:
        content = {
            "output_names": model.output_names,
            "outputs": outputs.tolist(),
            "outside": outside.tolist(),
            "assumptions": model.origin.assumptions,
        }
        say(json.dumps(content))
    elif output is None:
        for block in _as_csv(names, columns):
            say(block)
