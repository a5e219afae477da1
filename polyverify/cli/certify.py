"""`polyverify certify`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    ProofOptions,
    Threshold,
    grouped,
)
from polyverify.cli.reading import Reading, reading_option
from polyverify.cli.terminal import with_progress
from polyverify.errors import InputError
from polyverify.readers.saved import is_native_file
from polyverify.verification.certify import certify


class CertifyOptions(ProofOptions):
    """The options that `certify` takes as keywords."""

    formula: Annotated[str | None, typer.Option(help="A closed form in place of B; ';' parts outputs.")]
    eps: Annotated[str | None, typer.Option(help="Prove or refute this distance: 0.01, or 1% of A's span.")]
    gap: Annotated[
        str | None, typer.Option(help="How far the bound may exceed the witness (5%; for classes 25%).")
    ]
    same_class: Annotated[
        bool, typer.Option("--same-class", help="Find the lead of A's class beyond which B picks it too.")
    ]
    margin: Annotated[str | None, typer.Option(help="For --same-class: prove or refute this margin.")]
    threshold: Threshold


def _reading_of_b(path: Path, prefix: str | None, samples: Path | None, of_a: Reading) -> Reading:
    """How to read the second model. Both must take the same units, so a checkpoint gets A's scaling."""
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


@grouped(certify)
def command(
    *,
    a: Annotated[Path, typer.Argument(metavar="A", help="A checkpoint or a native model file.")],
    b: Annotated[Path | None, typer.Argument(metavar="[B]", help="The model to compare with.")] = None,
    delivery: Delivery,
    reading: Reading,
    prefix_b: Annotated[
        str | None,
        reading_option(help="--prefix for B. --as-read and the units are for both, and the rest for A."),
    ] = None,
    samples_b: Annotated[Path | None, reading_option(help="--samples for B.")] = None,
    **options: Unpack[CertifyOptions],
) -> None:
    """Bound the largest difference between two models, or between a model and a formula."""
    delivery.reserve(a, b, *options.values())
    if b is None and (prefix_b is not None or samples_b is not None):
        raise InputError("--prefix-b and --samples-b are for a second model; give B, or leave them out.")
    first = reading.load(a)
    second = None if b is None else _reading_of_b(b, prefix_b, samples_b, reading).load(b)
    delivery.finish(with_progress(partial(certify, first, second, **options)))
