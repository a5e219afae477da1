"""`polyverify robust`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.robust import robustness_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.robustness.robust import robust


@reads_a_model
def command(
    path: options.ModelPath,
    rows: Annotated[Path, typer.Argument(metavar="ROWS", help="A table with a column for each input.")],
    radius: Annotated[
        str | None,
        typer.Option(help="How far each input may move: 0.1, 2% of its range, one each, or x0=0.1,x3=2%."),
    ] = None,
    eps: Annotated[
        str | None, typer.Option(help="In place of the class, the outputs stay within this: 0.01, or 1%.")
    ] = None,
    threshold: options.Threshold = None,
    relative: Annotated[
        bool, typer.Option("--relative", help="Measure the radius as a share of each input's range.")
    ] = False,
    gap: Annotated[
        str | None, typer.Option(help="Without --radius: how closely to find the largest one (10%).")
    ] = None,
    output: options.Output = None,
    box: Annotated[
        str | None, typer.Option(help="No input leaves this box: 0:1, or by name: age=0:120.")
    ] = None,
    box_from: Annotated[Path | None, typer.Option(help="A table whose rows give that box.")] = None,
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    jobs: options.Threads = -1,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Prove that each row keeps its class within a radius, or find each row's largest radius."""
    options.reserve(output, force, path, rows, box_from)
    model = reading.load(path)
    with progress_bar() as progress:
        result = robust(
            model,
            rows,
            radius,
            eps=eps,
            threshold=threshold,
            relative=relative,
            box=box,
            box_from=box_from,
            gap=gap,
            timeout=timeout,
            seed=seed,
            jobs=jobs,
            progress=progress,
        )
    lines = [
        *robustness_lines(result),
        *(("assumed", text) for text in model.origin.assumptions),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
