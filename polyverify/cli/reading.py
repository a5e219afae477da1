"""The options that say how to read a checkpoint, which every command that takes a model has."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from polyverify.model import Model
from polyverify.readers.load import load

reading_option = partial(typer.Option, rich_help_panel="Reading the checkpoint")
_units = partial(typer.Option, rich_help_panel="Your own units")


@dataclass(frozen=True)
class Reading:
    """The keywords of `load`, as the command line gives them."""

    prefix: Annotated[str | None, reading_option(help="Read only this part of the file.")] = None
    base: Annotated[str | None, reading_option(help="The base activation, if not SiLU.")] = None
    squash: Annotated[str | None, reading_option(help="What a ChebyKAN applies to each layer's input.")] = (
        None
    )
    columns: Annotated[str | None, reading_option(help="The columns that prune_input kept, as 0,3/5.")] = None
    basis: Annotated[str | None, reading_option(help="gaussian (FastKAN) or switch (FasterKAN).")] = None
    between: Annotated[
        str | None, reading_option(help="An activation between the layers, as tanh, or one for each place.")
    ] = None
    after: Annotated[
        str | None, reading_option(help="An activation after the last layer, such as sigmoid.")
    ] = None
    samples: Annotated[
        Path | None,
        reading_option(help="The model's inputs and outputs, which choose and confirm the reading."),
    ] = None
    as_read: Annotated[bool, reading_option("--as-read", help="Accept the guesses that `inspect` lists.")] = (
        False
    )
    scale_from: Annotated[
        Path | None, _units(help="The training table, for the scaling, the names and the box.")
    ] = None
    scaling: Annotated[
        str | None,
        _units(
            help="How its inputs were scaled: standard, standard-sample, minmax, minmax-symmetric or none."
        ),
    ] = None
    output_scaling: Annotated[str | None, _units(help="The same for its targets.")] = None
    names: Annotated[str | None, _units(help="The inputs' names in order, as T,p; then the outputs'.")] = None

    def load(self, path: Path) -> Model:
        """Read a checkpoint or a native model file with these options."""
        return load(path, **vars(self))
