"""`polyverify space`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    DomainOptions,
    ModelPath,
    SearchOptions,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.summaries import result_lines
from polyverify.cli.terminal import finish, with_progress
from polyverify.spaces.space import space


class SpaceOptions(DomainOptions, SearchOptions):
    """The options that `space` takes as keywords."""

    require: Annotated[
        list[str],
        typer.Option(
            metavar="CONDITION", help="The specification: 'purity >= 0.8 and cost <= 5'. Repeatable."
        ),
    ]
    around: Annotated[
        str | None,
        typer.Option(metavar="POINT", help="A set point to centre the box on: 300,280 or t=300,T=280."),
    ]
    gap: Annotated[
        str | None, typer.Option(help="How far apart the volume's bounds may be, as a share of it: 0.1%.")
    ]


@grouped(space)
def command(
    path: ModelPath,
    delivery: Delivery,
    reading: Reading,
    gate: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a model that is 1 in the region and 0 outside it."),
    ] = None,
    **options: Unpack[SpaceOptions],
) -> None:
    """Find where a model meets a specification: the volume, a safe box and an explicit region."""
    inputs = path, options["box_from"], options["near"]
    delivery.reserve(*inputs)
    if gate is not None:
        delivery.reserve_beside(gate, *inputs)
    result = with_progress(space, reading.load(path), **options)
    saved = delivery.save(result)
    if gate is not None and result.region_text is not None:
        result.gate().save(gate, delivery.force)
        saved.append(("gate", f"{gate}: a model for `polyverify export`"))
    finish(result.to_json(), [*result_lines(result), *saved], delivery.as_json)
