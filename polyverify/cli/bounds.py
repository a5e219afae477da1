"""`polyverify bounds`."""

from typing import Annotated, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    ModelPath,
    ProofOptions,
    Require,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import with_progress
from polyverify.verification.bounds import bounds


class BoundsOptions(ProofOptions):
    """The options that `bounds` takes as keywords."""

    gap: Annotated[
        str | None, typer.Option(help="The width allowed for an extreme, as a share of the span (0.1%).")
    ]
    of: Annotated[
        list[str] | None,
        typer.Option(help="A formula of the inputs and outputs to bound in place of these. Repeatable."),
    ]
    require: Require


@grouped(bounds)
def command(path: ModelPath, delivery: Delivery, reading: Reading, **options: Unpack[BoundsOptions]) -> None:
    """Enclose a model's extremes and slopes, and judge requirements on them."""
    delivery.reserve(path, *options.values())
    delivery.finish(with_progress(bounds, reading.load(path), **options))
