"""What commands print, and their exit status."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NoReturn, ParamSpec, TypeVar

import typer

from polyverify.arrays import Json
from polyverify.errors import InputError
from polyverify.escaping import printable
from polyverify.free_text import remarks_in
from polyverify.progress import Progress

BAD_INPUT = 2
INTERNAL_ERROR = 70
INTERRUPTED = 130
STATUS = {"proved": 0, "accepted": 0, "refuted": 1, "rejected": 1, "undecided": 3}

Line = tuple[str, str]  # a label and its text
Lines = Iterable[Line]
_Arguments = ParamSpec("_Arguments")
_Outcome = TypeVar("_Outcome")


def say(text: str, err: bool = False) -> None:
    """Print a line. If the reader has gone, as after `| head`, neither the work nor the exit status changes."""
    try:
        typer.echo(text, err=err)
    except OSError as error:
        # Python flushes again when it exits, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())
        if not err and not isinstance(error, BrokenPipeError):
            raise InputError(f"Cannot write the output ({error.strerror}); send it elsewhere.") from error


def warn(message: str) -> None:
    """Print a message on standard error, with its control characters escaped."""
    say(printable(message), err=True)


@contextmanager
def _progress_display() -> Iterator[Progress]:
    """A progress callback: a bar on a terminal, and elsewhere a line for each stage (a message up to its colon)."""
    if not sys.stderr.isatty():
        stages: set[str] = set()

        def announce(message: str, share: float) -> None:
            if (stage := message.partition(":")[0]) not in stages:
                stages.add(stage)
                warn(f"{stage} ...")

        yield announce
        return
    from rich import console, progress

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), progress.BarColumn(20), progress.TimeElapsedColumn(), text
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda message, share: bar.update(
            task, description=printable(message), completed=min(share, 0.99)
        )


def with_progress(
    analysis: Callable[_Arguments, _Outcome], /, *arguments: _Arguments.args, **options: _Arguments.kwargs
) -> _Outcome:
    """Call a function that takes the keyword `progress`, and show its progress on standard error."""
    with _progress_display() as progress:
        options["progress"] = progress
        return analysis(*arguments, **options)


def first_lines(lines: Lines, count: int, most: int) -> Lines:
    """The first `most` of `count` lines, and one that counts the rest."""
    yield from islice(lines, most)
    if count > most:
        yield "", f"and {count - most:,} more with --json"


def finish(content: Json, lines: Lines, as_json: bool, verdict: str | None = None) -> NoReturn:
    """Print labelled lines and the content's remarks, to standard error if the JSON is wanted.

    The exit status is that of `verdict`, or else of the content's own.
    """
    rows = [(printable(label), text) for label, text in lines]
    shown = {text for _, text in rows}
    rows += [("note", remark) for remark in remarks_in(content) if remark not in shown]
    width = max((len(label) for label, _ in rows), default=0)
    for label, text in rows:
        say(printable(f"{label:<{width}}  {text}"), err=as_json)
    if as_json:
        say(json.dumps(content, allow_nan=False))
    raise typer.Exit(STATUS[verdict or content.get("verdict", "proved")])
