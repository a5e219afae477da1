"""`polyverify certify`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.certify import distance_lines
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.fit import fit_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.errors import InputError
from polyverify.readers.load import load
from polyverify.verification.certify import certify


@reads_a_model
def command(
    a: Annotated[Path, typer.Argument(metavar="A", help="A checkpoint or a native model file.")],
    b: Annotated[Path | None, typer.Argument(metavar="[B]", help="The model to compare with.")] = None,
    formula: Annotated[
        str | None, typer.Option(help="A closed form in place of B; ';' parts outputs.")
    ] = None,
    eps: Annotated[
        str | None, typer.Option(help="Prove or refute this distance: 0.01, or 1% of A's span.")
    ] = None,
    gap: Annotated[
        str | None, typer.Option(help="How far the bound may exceed the witness (5% without --eps).")
    ] = None,
    output: options.Output = None,
    box: options.Box = None,
    box_from: options.BoxFrom = None,
    target: options.Target = None,
    extrapolate: options.Extrapolate = False,
    timeout: options.Timeout = 60,
    seed: options.Seed = 0,
    reading: Reading = PLAIN,
    prefix_b: Annotated[
        str | None,
        typer.Option(help="--prefix for B. --as-read is for both; other reading options are for A."),
    ] = None,
    samples_b: Annotated[Path | None, typer.Option(help="--samples for B.")] = None,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Bound the largest difference between two models, or between a model and a formula."""
    options.reserve(output, force, a, b, box_from)
    if b is None and (prefix_b is not None or samples_b is not None):
        raise InputError("--prefix-b and --samples-b are for a second model; give B, or leave them out.")
    models = [reading.load(a)]
    models += [] if b is None else [load(b, prefix_b, samples=samples_b)]
    with progress_bar() as progress:
        result = certify(
            *models,
            formula=formula,
            box=box,
            box_from=box_from,
            target=target or None,
            extrapolate=extrapolate,
            eps=eps,
            gap=gap,
            timeout=timeout,
            seed=seed,
            progress=progress,
        )
    lines = [
        *distance_lines(result),
        *fit_lines(result),
        *context_lines(options.claimed_box(result), *models),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
