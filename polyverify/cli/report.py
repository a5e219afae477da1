"""`polyverify report`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.terminal import finish
from polyverify.errors import InputError
from polyverify.reports import render
from polyverify.results import Bundle
from polyverify.storage import REPORTS, require_free_file, write_file

_MARKDOWN = {"html": False, "htm": False, "markdown": True, "md": True}


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle.")],
    to: Annotated[
        str | None, typer.Option(help="html or markdown.", show_default="as the output's name ends, or html")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this file, and leave the bundle as it is.")
    ] = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Recheck a bundle, and write its report.html or report.md."""
    form = (to or (output.suffix[1:] if output else "") or "html").lower()
    if form not in _MARKDOWN:
        raise InputError(f"A report cannot be written as {form!r}; use --to html or --to markdown.")
    home = folder.parent if folder.name == "certificate.json" else folder
    target = output or home / REPORTS[_MARKDOWN[form]]
    own = target.name in REPORTS and target.parent.resolve() == home.resolve()
    if not own and target.resolve().parent == home.resolve():
        raise InputError(
            f"{target} would lie among the bundle's files; leave out -o, or choose another folder."
        )
    if own and target.is_symlink():
        raise InputError(f"{target} is a link, so another file would be replaced; remove it, or use -o.")
    require_free_file(target, force or own)
    bundle = Bundle.open(folder)
    write_file(target, (render.markdown if _MARKDOWN[form] else render.html)(bundle).encode(), force or own)
    lines = [("check", "accepted"), ("claim", bundle.claim["verdict"]), ("report", str(target))]
    finish({"verdict": "accepted", "report": str(target)}, lines, as_json)
