"""`polyverify check`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from polyverify.checking import check
from polyverify.cli.terminal import finish


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Derive a bundle's claim again from its files."""
    result = check(folder)
    lines = [("check", result.verdict), *([("reason", result.reason)] if result.reason else [])]
    for key, value in result.claim.items():
        text = value if isinstance(value, str) else json.dumps(value)
        lines.append((key, text if len(text) <= 200 else "(long: see --json)"))
    finish({"verdict": result.verdict, "claim": result.claim, "reason": result.reason}, lines, as_json)
