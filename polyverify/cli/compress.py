"""`polyverify compress`."""

from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.compress import compression_lines
from polyverify.cli.summaries.fit import fit_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.compression.compress import compress


@reads_a_model
def command(
    path: options.ModelPath,
    eps: Annotated[
        str | None, typer.Option(help="The error allowed: 0.01, 1% of the span, or one per output.")
    ] = None,
    keep_class: Annotated[
        str | None, typer.Option(metavar="MARGIN", help="Keep the class wherever it leads by more than this.")
    ] = None,
    threshold: options.Threshold = None,
    max_size: Annotated[int | None, typer.Option(help="In place of --eps: the numbers allowed.")] = None,
    dtype: Annotated[str | None, typer.Option(help="int16, for the fewest bytes of integer code.")] = None,
    max_bytes: Annotated[
        int | None, typer.Option(help="In place of --eps: the bytes of data allowed, in int16.")
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Also compress at six errors from 10% to 0.03%.")
    ] = False,
    method: Annotated[str, typer.Option(help="best, or merge to only merge the original's pieces.")] = "best",
    form: Annotated[str, typer.Option(help="any, or pykan for a model that exports to pykan.")] = "any",
    degree: Annotated[
        int | None, typer.Option(help="For merge: every piece's degree; else each edge's cheapest.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Scales the search. Raise --timeout with it.")] = 1.0,
    jobs: Annotated[int, typer.Option(help="Cores that fit edges and prove; -1 for every core.")] = -1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask cluster in their place.")
    ] = None,
    output: options.Output = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    where: options.Where = None,
    near: options.Near = None,
    require: options.Require = None,
    target: options.Target = None,
    extrapolate: options.Extrapolate = False,
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    reading: Reading = PLAIN,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Find a smaller model, and prove how far it is from the original."""
    options.reserve(output, force, path, box_from, near)
    model = reading.load(path)
    with progress_bar() as progress:
        result = compress(
            model,
            eps,
            box=box,
            box_from=box_from,
            where=where,
            near=near,
            require=require or (),
            target=target or None,
            extrapolate=extrapolate,
            keep_class=keep_class,
            threshold=threshold,
            method=method,
            max_size=max_size,
            dtype=dtype,
            max_bytes=max_bytes,
            sweep=sweep,
            form=form,
            degree=degree,
            effort=effort,
            seed=seed,
            timeout=timeout,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    lines = [
        *compression_lines(result),
        *fit_lines(result),
        *context_lines(options.claimed_box(result), model),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
