"""`polyverify space`."""

from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.space import space_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.spaces.space import space


@reads_a_model
def command(
    path: options.ModelPath,
    require: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION", help="The specification: 'purity >= 0.8 and cost <= 5'. Repeatable."
        ),
    ] = None,
    around: Annotated[
        str | None,
        typer.Option(metavar="POINT", help="A set point to centre the box on: 300,280 or t=300,T=280."),
    ] = None,
    gap: Annotated[
        str | None, typer.Option(help="How far apart the volume's bounds may be, as a share of it: 0.1%.")
    ] = None,
    output: options.Output = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    where: options.Where = None,
    near: options.Near = None,
    extrapolate: options.Extrapolate = False,
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    jobs: options.Threads = -1,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Find where a model meets a specification: the volume, a safe box and an explicit region."""
    options.reserve(output, force, path, box_from, near)
    model = reading.load(path)
    with progress_bar() as progress:
        result = space(
            model,
            require or (),
            around=around,
            box=box,
            box_from=box_from,
            where=where,
            near=near,
            extrapolate=extrapolate,
            gap=gap,
            timeout=timeout,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    lines = [
        *space_lines(result),
        *context_lines(options.claimed_box(result), model),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
