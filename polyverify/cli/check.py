"""`polyverify check`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.checking import check
from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.check import check_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.errors import InputError


@reads_a_model
def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle.")],
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="CHECKPOINT", help="Also confirm that the bundle's original is this file as read."
        ),
    ] = None,
    reading: Reading = PLAIN,
    as_json: options.AsJson = False,
) -> None:
    """Derive a bundle's claim again from its files. Exits with 1 if it is rejected, else as its verdict does."""
    if against is None and any(vars(reading).values()):
        raise InputError("The reading options are for a checkpoint; add --against, or leave them out.")
    model = None if against is None else reading.load(against)
    with progress_bar() as progress:
        result = check(folder, against=model, progress=progress)
    content = {
        "verdict": result.verdict,
        "claim": result.claim,
        "reason": result.reason,
        "assumptions": result.assumptions,
        "training": result.training,
        "remarks": result.remarks,
        "reports": result.reports,
        "matched": result.matched,
    }
    finish(content, check_lines(result), as_json, verdict=result.claim.get("verdict"))
