"""`polyverify robust`."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    ModelPath,
    SearchOptions,
    Threshold,
    domain_option,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import with_progress
from polyverify.robustness.robust import robust


class RobustOptions(SearchOptions):
    """The options that `robust` takes as keywords."""

    radius: Annotated[
        str | None,
        typer.Option(help="How far each input may move: 0.1, 2% of its range, one each, or x0=0.1,x3=2%."),
    ]
    eps: Annotated[
        str | None, typer.Option(help="In place of the class, the outputs stay within this: 0.01, or 1%.")
    ]
    threshold: Threshold
    relative: Annotated[
        bool, typer.Option("--relative", help="Measure the radius as a share of each input's range.")
    ]
    gap: Annotated[
        str | None, typer.Option(help="Without --radius: how closely to find the largest one (10%).")
    ]
    box: Annotated[str | None, domain_option(help="No input leaves this box: 0:1, or by name: age=0:120.")]
    box_from: Annotated[Path | None, domain_option(help="A table whose rows give that box.")]


@grouped(robust)
def command(
    path: ModelPath,
    rows: Annotated[Path, typer.Argument(metavar="ROWS", help="A table with a column for each input.")],
    delivery: Delivery,
    reading: Reading,
    **options: Unpack[RobustOptions],
) -> None:
    """Prove that each row keeps its class within a radius, or find each row's largest radius."""
    delivery.reserve(path, rows, *options.values())
    delivery.finish(with_progress(robust, reading.load(path), rows, **options))
