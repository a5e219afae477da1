"""`polyverify audit`."""

from pathlib import Path
from typing import Annotated, TypedDict, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    Box,
    BoxFrom,
    Timeout,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import with_progress
from polyverify.errors import InputError
from polyverify.gates.audit import audit
from polyverify.model import Model


class AuditOptions(TypedDict):
    """The options that `audit` takes as keywords."""

    region: Annotated[str | None, typer.Option(help="Constraints, as in 'x**2 <= 0.25 and y <= 1'.")]
    gate: Annotated[str | None, typer.Option(help="A formula G that should have the region's sign.")]
    kappa: Annotated[
        float | None, typer.Option(help="The gate is σ(κG); inf is a hard gate.", show_default="200")
    ]
    alpha: Annotated[float | None, typer.Option(help="Of the R-operations, in (-1, 1].", show_default="0")]
    tolerance: Annotated[float, typer.Option(help="The gate is sharp within this of 0 or 1.")]
    reach: Annotated[float | None, typer.Option(help="Find the least κ that gives this reach.")]
    box: Box
    box_from: BoxFrom
    timeout: Timeout


@grouped(audit)
def command(
    delivery: Delivery,
    reading: Reading,
    path: Annotated[Path | None, typer.Argument(metavar="[MODEL]", help="A model with gates.")] = None,
    **options: Unpack[AuditOptions],
) -> None:
    """Prove that a gate opens where its region says, and measure its blur."""
    delivery.reserve(path, *options.values())
    subject: Model | str
    if path is not None:
        subject = reading.load(path)
    elif options["region"] is not None:
        subject = options["region"]
        options["region"] = None
    else:
        raise InputError("There is nothing to audit; give a model, or a region with --region.")
    delivery.finish(with_progress(audit, subject, **options))
