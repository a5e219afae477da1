"""`polyverify compress`."""

from typing import Annotated, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    ModelPath,
    ProofOptions,
    Require,
    Threshold,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import with_progress
from polyverify.compression.compress import compress


class CompressOptions(ProofOptions):
    """The options that `compress` takes as keywords."""

    eps: Annotated[
        str | None, typer.Option(help="The error allowed: 0.01, 1% of the span, or one per output.")
    ]
    keep_class: Annotated[
        str | None, typer.Option(metavar="MARGIN", help="Keep the class wherever it leads by more than this.")
    ]
    threshold: Threshold
    max_size: Annotated[int | None, typer.Option(help="In place of --eps: the numbers allowed.")]
    dtype: Annotated[str | None, typer.Option(help="int16, for the fewest bytes of integer code.")]
    max_bytes: Annotated[
        int | None, typer.Option(help="In place of --eps: the bytes of data allowed, in int16.")
    ]
    sweep: Annotated[bool, typer.Option("--sweep", help="Also compress at six errors from 10% to 0.03%.")]
    method: Annotated[str, typer.Option(help="best, or merge to only merge the original's pieces.")]
    form: Annotated[str, typer.Option(help="any, or pykan for a model that exports to pykan.")]
    degree: Annotated[
        int | None, typer.Option(help="For merge: every piece's degree; else each edge's cheapest.")
    ]
    effort: Annotated[float, typer.Option(help="Scales the search. Raise --timeout with it.")]
    require: Require


@grouped(compress)
def command(
    path: ModelPath, delivery: Delivery, reading: Reading, **options: Unpack[CompressOptions]
) -> None:
    """Find a smaller model, and prove how far it is from the original."""
    delivery.reserve(path, *options.values())
    delivery.finish(with_progress(compress, reading.load(path), **options))
