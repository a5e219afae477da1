"""The options that say how to read a checkpoint, which every command that takes a model has."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from polyverify.model import Model
from polyverify.readers.load import load

_option = partial(typer.Option, rich_help_panel="Reading the checkpoint")
_units = partial(typer.Option, rich_help_panel="Your own units")


@dataclass(frozen=True)
class Reading:
    prefix: Annotated[str | None, _option(help="Read only this part of the file.")] = None
    base: Annotated[str | None, _option(help="The base activation, if not SiLU.")] = None
    squash: Annotated[str | None, _option(help="What a ChebyKAN applies to each layer's input.")] = None
    columns: Annotated[str | None, _option(help="The columns that prune_input kept, as 0,3/5.")] = None
    basis: Annotated[str | None, _option(help="gaussian (FastKAN) or switch (FasterKAN).")] = None
    between: Annotated[
        str | None, _option(help="An activation between the layers, as tanh, or one for each place.")
    ] = None
    after: Annotated[str | None, _option(help="An activation after the last layer, such as sigmoid.")] = None
    samples: Annotated[
        Path | None, _option(help="The model's inputs and outputs, which choose and confirm the reading.")
    ] = None
    as_read: Annotated[bool, _option("--as-read", help="Accept the guesses that `inspect` lists.")] = False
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
        return load(path, **vars(self))


PLAIN = Reading()


def reads_a_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give typer the fields of `Reading` as options, in place of the command's parameter `reading`."""
    own, shared = inspect.signature(command), inspect.signature(Reading).parameters

    @wraps(command)
    def expanded(*arguments: Any, **options: Any) -> None:
        reading = Reading(**{name: options.pop(name) for name in shared if name in options})
        command(*arguments, reading=reading, **options)

    parameters = [*(p for p in own.parameters.values() if p.name != "reading"), *shared.values()]
    expanded.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
