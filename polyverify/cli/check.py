"""`polyverify check`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.checking import check
from polyverify.cli.options import AsJson, BundlePath, grouped
from polyverify.cli.reading import Reading
from polyverify.cli.summaries.check import check_lines
from polyverify.cli.terminal import finish, with_progress
from polyverify.errors import InputError


@grouped()
def command(
    folder: BundlePath,
    reading: Reading,
    against: Annotated[
        Path | None,
        typer.Option(metavar="CHECKPOINT", help="Confirm that the bundle's original is this file."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Derive a bundle's claim again from its files. Exits with 1 if it is rejected, else as its verdict does."""
    if against is None and reading != Reading():
        raise InputError("The reading options are for a checkpoint; add --against, or leave them out.")
    model = None if against is None else reading.load(against)
    result = with_progress(check, folder, against=model)
    content = {name: value for name, value in vars(result).items() if name != "accepted"}
    finish(content, check_lines(result), as_json, verdict=result.claim.get("verdict"))
