"""`polyverify bounds`."""

from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.bounds import bounds_lines
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.fit import fit_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.verification.bounds import bounds


@reads_a_model
def command(
    path: options.ModelPath,
    gap: Annotated[
        str | None, typer.Option(help="The width allowed for an extreme, as a share of the span (0.1%).")
    ] = None,
    of: Annotated[
        list[str] | None,
        typer.Option(help="A formula of the inputs and outputs to bound in place of these. Repeatable."),
    ] = None,
    require: options.Require = None,
    output: options.Output = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    where: options.Where = None,
    near: options.Near = None,
    target: options.Target = None,
    extrapolate: options.Extrapolate = False,
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    jobs: options.Threads = -1,
    scheduler: options.Scheduler = None,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Enclose a model's extremes and slopes, and judge requirements on them."""
    options.reserve(output, force, path, box_from, near)
    model = reading.load(path)
    with progress_bar() as progress:
        result = bounds(
            model,
            box=box,
            box_from=box_from,
            target=target or None,
            extrapolate=extrapolate,
            where=where,
            near=near,
            of=of,
            gap=gap,
            require=require or (),
            timeout=timeout,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    lines = [
        *bounds_lines(result, model),
        *fit_lines(result),
        *context_lines(options.claimed_box(result), model),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
