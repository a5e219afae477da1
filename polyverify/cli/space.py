"""`polyverify space`."""

from pathlib import Path
from typing import Annotated

import typer

from polyverify.cli import options
from polyverify.cli.reading import PLAIN, Reading, reads_a_model
from polyverify.cli.summaries.common import context_lines
from polyverify.cli.summaries.space import space_lines
from polyverify.cli.terminal import finish, progress_bar
from polyverify.errors import InputError
from polyverify.spaces.space import space
from polyverify.storage import require_free_file


def _reserve_gate(gate: Path, output: Path | None, force: bool, *read: Path | None) -> None:
    if any(path and path.resolve() == gate.resolve() for path in read):
        raise InputError(f"Writing the gate would replace the input {gate}; choose another name.")
    if output and gate.resolve().is_relative_to(output.resolve()):
        raise InputError(f"{gate} lies in the folder for the bundle; choose another place for one of them.")
    require_free_file(gate, force)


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
    gate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a model that is 1 in the region and 0 outside it."),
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
    if gate is not None:
        _reserve_gate(gate, output, force, path, box_from, near)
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
    if gate is not None and result.region_text is not None:
        result.gate().save(gate, force)
        lines.append(("gate", f"{gate}: a model for `polyverify export`"))
    finish(result.to_json(), lines, as_json)
