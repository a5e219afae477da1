"""`polyverify export`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Unpack

import typer

from polyverify.cli.delivery import Delivery
from polyverify.cli.options import (
    BoxOptions,
    Timeout,
    grouped,
)
from polyverify.cli.reading import Reading
from polyverify.cli.terminal import with_progress
from polyverify.errors import InputError
from polyverify.exporters.export import export, is_bundle


class ExportOptions(BoxOptions):
    """The options that `export` takes as keywords."""

    to: Annotated[str, typer.Option(help="c, onnx or pykan.")]
    name: Annotated[str, typer.Option(help="Of the C function, and of the files.")]
    dtype: Annotated[
        str | None, typer.Option(help="float32, float64 or int16. By default, the narrowest that suits.")
    ]
    unroll: Annotated[
        bool | None,
        typer.Option(help="Faster float C that takes more space. The default for a few polynomials."),
    ]
    eps: Annotated[
        str | None, typer.Option(help="The error to meet, as 0.01 or 1%. By default, the compression's.")
    ]
    timeout: Timeout


@dataclass(frozen=True)
class _ExportDelivery(Delivery):
    """An export is of no use without its files, so `--output` has no default."""

    output: Annotated[
        Path, typer.Option("--output", "-o", help="The folder for the files and their proof.")
    ] = field()


@grouped(export)
def command(
    source: Annotated[Path, typer.Argument(metavar="DIR", help="A bundle from compress, or a model.")],
    delivery: _ExportDelivery,
    reading: Reading,
    **options: Unpack[ExportOptions],
) -> None:
    """Write a model as C, ONNX or a pykan checkpoint, with a proved bound from the original."""
    delivery.reserve(source, *options.values())
    model = None
    if not is_bundle(source):
        model = reading.load(source)
    elif (options["box"], options["box_from"], reading) != (None, None, Reading()):
        raise InputError("A bundle fixes its box and how its model is read; give those options to compress.")
    delivery.finish(with_progress(export, model or source, **options))
