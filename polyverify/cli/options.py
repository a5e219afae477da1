"""Options that several commands share."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from polyverify.arrays import Floats
from polyverify.cli.terminal import Lines
from polyverify.errors import InputError
from polyverify.model import Model
from polyverify.model.boxes import box_for
from polyverify.results import Result
from polyverify.storage import require_free_folder

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A checkpoint or a native model file.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The folder for the bundle.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier result at that place.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Timeout = Annotated[float, typer.Option(help="Seconds, checking included.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the search.")]
Box = Annotated[str | None, typer.Option(help="-1:1, or -1:1,0:5, or x=-1:1,y=0:5.")]
BoxFrom = Annotated[Path | None, typer.Option(help="Take the box from the range of a table's columns.")]


def chosen_box(box: str | None, box_from: Path | None, *models: Model) -> Floats:
    if box is not None and box_from is not None:
        raise InputError("Both --box and --box-from are given; keep one.")
    if box_from is None:
        return box_for(box, *models)
    from polyverify.data.points import box_from_table

    return box_for(box_from_table(box_from, models[0]), *models)


def reserve(output: Path | None, force: bool, *read: Path | None) -> None:
    """Refuse an unusable folder before the work, not after it; and one that holds what the command reads."""
    if output is not None:
        for path in read:
            if path is not None and path.resolve().is_relative_to(output.resolve()):
                raise InputError(f"Writing {output} would replace the input {path}; choose another folder.")
        require_free_folder(output, force)


def saved(result: Result, output: Path | None, force: bool) -> Lines:
    if output is not None:
        result.save(output, force)
        yield (
            "bundle",
            f"{output}: open report.html; recheck with `polyverify check {shlex.quote(str(output))}`",
        )
