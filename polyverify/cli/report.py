"""`polyverify report`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.checking import home_of
from polyverify.cli.options import AsJson, BundlePath, Force, Title
from polyverify.cli.terminal import Line, finish, with_progress
from polyverify.errors import InputError
from polyverify.reports import render
from polyverify.results import Bundle, Result, opened
from polyverify.stamps import MATCHING, report_standings, stamped
from polyverify.storage import REPORTS, require_free_file, write_file

_MARKDOWN = {"html": False, "htm": False, "markdown": True, "md": True}


def _require_no_link(path: Path) -> None:
    """Refuse to write a bundle's report through a symbolic link."""
    if path.is_symlink():
        raise InputError(f"{path} is a link, so another file would be replaced; remove it, or use -o.")


def command(
    folder: BundlePath,
    to: Annotated[
        str | None, typer.Option(help="html or markdown.", show_default="as the output's name ends, or html")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write this file, and leave the bundle as it is.")
    ] = None,
    title: Title = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Recheck a bundle, and write its report.html or report.md."""
    form = (to or (output.suffix[1:] if output else "") or "html").lower()
    if form not in _MARKDOWN:
        raise InputError(f"A report cannot be written as {form!r}; use --to html or --to markdown.")
    home = home_of(folder)
    target = output or home / REPORTS[_MARKDOWN[form]]
    in_bundle = target.name in REPORTS and target.parent.resolve() == home.resolve()
    if not in_bundle and target.resolve().parent == home.resolve():
        raise InputError(
            f"{target} would lie among the bundle's files; leave out -o, or choose another folder."
        )
    if in_bundle:
        _require_no_link(target)
    require_free_file(target, force or in_bundle)
    accepted = with_progress(opened, folder)
    bundle = Bundle(accepted.certificate, accepted.files)
    if title is not None:
        bundle = Result(bundle).noted(title=title).bundle

    def write(path: Path, markdown: bool) -> Line:
        """Write one report with its stamp, and return the line that says so."""
        text = render.markdown(bundle) if markdown else render.html(bundle)
        write_file(path, stamped(text, accepted.stored), force or in_bundle)
        return "report", str(path)

    lines = [("check", "accepted"), ("claim", bundle.claim["verdict"]), write(target, _MARKDOWN[form])]
    # The folder's other report is mended too, or `check` would still reject it.
    standings = report_standings(home, accepted.stored) if in_bundle else {}
    for name, standing in standings.items():
        if standing != MATCHING:
            _require_no_link(home / name)
            lines.append(write(home / name, name.endswith(".md")))
    finish({"verdict": "accepted", "report": str(target)}, lines, as_json)
