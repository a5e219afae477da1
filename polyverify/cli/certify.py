"""`polyverify certify`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.certify import distance_lines
from polyverify.cli.summaries.classes import agreement_lines
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.fit import fit_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.errors import InputError
from polyverify.proving.distance import Distance
from polyverify.readers.saved import is_native_file
from polyverify.verification.certify import certify


def _reading_of_b(path: Path, prefix: str | None, samples: Path | None, of_a: Reading) -> Reading:
    """Both models must take the same units. A native file has its own, and a checkpoint gets A's."""
    reading = Reading(prefix=prefix, samples=samples, as_read=of_a.as_read)
    if of_a.scale_from is None or is_native_file(path):
        return reading
    return replace(
        reading,
        scale_from=of_a.scale_from,
        scaling=of_a.scaling,
        output_scaling=of_a.output_scaling,
        names=of_a.names,
    )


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
        str | None, typer.Option(help="How far the bound may exceed the witness (5%; for classes 25%).")
    ] = None,
    same_class: Annotated[
        bool, typer.Option("--same-class", help="Find the lead of A's class beyond which B picks it too.")
    ] = False,
    margin: Annotated[str | None, typer.Option(help="For --same-class: prove or refute this margin.")] = None,
    threshold: options.Threshold = None,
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
    prefix_b: Annotated[
        str | None,
        typer.Option(help="--prefix for B. --as-read and the units are for both, and the rest for A."),
    ] = None,
    samples_b: Annotated[Path | None, typer.Option(help="--samples for B.")] = None,
    title: options.Title = None,
    force: options.Force = False,
    as_json: options.AsJson = False,
) -> None:
    """Bound the largest difference between two models, or between a model and a formula."""
    options.reserve(output, force, a, b, box_from, near)
    if b is None and (prefix_b is not None or samples_b is not None):
        raise InputError("--prefix-b and --samples-b are for a second model; give B, or leave them out.")
    models = [reading.load(a)]
    models += [] if b is None else [_reading_of_b(b, prefix_b, samples_b, reading).load(b)]
    with progress_bar() as progress:
        result = certify(
            *models,
            formula=formula,
            box=box,
            box_from=box_from,
            target=target or None,
            extrapolate=extrapolate,
            eps=eps,
            where=where,
            near=near,
            gap=gap,
            same_class=same_class,
            margin=margin,
            threshold=threshold,
            timeout=timeout,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    lines = [
        *(distance_lines(result) if isinstance(result, Distance) else agreement_lines(result)),
        *fit_lines(result),
        *context_lines(options.claimed_box(result), *models),
        *options.saved(result, output, force, title),
    ]
    finish(result.to_json(), lines, as_json)
