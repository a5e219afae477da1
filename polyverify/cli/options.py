"""Options that several commands share."""

import shlex
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from polyverify.arrays import Floats
from polyverify.cli.terminal import Lines
from polyverify.errors import InputError
from polyverify.results import Result
from polyverify.storage import require_free_folder

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A checkpoint or a native model file.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The folder for the bundle.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier result at that place.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Timeout = Annotated[float, typer.Option(help="Seconds, checking included.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the search.")]
Box = Annotated[str | None, typer.Option(help="-1:1, or -1:1,0:5, or by name the sides that change: y=0:5.")]
BoxFrom = Annotated[
    Path | None, typer.Option(help="A table whose rows give the box, and the span behind a percentage.")
]
Target = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="A column of --box-from to measure the fit against. Repeatable."),
]
Where = Annotated[
    list[str] | None,
    typer.Option(metavar="CONDITION", help="Only where this holds of the inputs and outputs. Repeatable."),
]
Near = Annotated[
    Path | None, typer.Option(metavar="TABLE", help="Only where a condition fitted to these rows holds.")
]
Require = Annotated[
    list[str] | None,
    typer.Option(
        help="'0 <= y0 <= 5', 'y0 < y1 or x0 > 2', 'y0 increasing in x1' or FILE.vnnlib. Repeatable."
    ),
]
Threshold = Annotated[
    str | None, typer.Option(help="Where the class of a model with one output changes; 0.5 after a sigmoid.")
]
Threads = Annotated[int, typer.Option("--jobs", help="Threads for the search; -1 for every core.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler, for long searches.")]
Title = Annotated[str | None, typer.Option(help="The heading of the report.")]
Extrapolate = Annotated[
    bool, typer.Option("--extrapolate", help="Allow a box that lies mostly outside what the model has seen.")
]


def claimed_box(result: Result) -> Floats:
    return np.array(result.bundle.claim["box"])


def reserve(output: Path | None, force: bool, *read: Path | None) -> None:
    """Refuse an unusable folder before the work, not after it; and one that holds what the command reads."""
    if output is not None:
        for path in read:
            if path is not None and path.resolve().is_relative_to(output.resolve()):
                raise InputError(f"Writing {output} would replace the input {path}; choose another folder.")
        require_free_folder(output, force)


def saved(result: Result, output: Path | None, force: bool, title: str | None = None) -> Lines:
    if output is not None:
        result.save(output, force, title=title)
        yield (
            "bundle",
            f"{output}: open report.html; recheck with `polyverify check {shlex.quote(str(output))}`",
        )
