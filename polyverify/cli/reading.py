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


@dataclass(frozen=True)
class Reading:
    prefix: Annotated[str | None, _option(help="Which KAN of the file.")] = None
    base: Annotated[str | None, _option(help="The base activation, if not SiLU.")] = None
    squash: Annotated[str | None, _option(help="What a ChebyKAN applies to each layer's input.")] = None
    columns: Annotated[str | None, _option(help="The columns that prune_input kept, as 0,3/5.")] = None
    samples: Annotated[Path | None, _option(help="Inputs and outputs that confirm the reading.")] = None

    def load(self, path: Path) -> Model:
        return load(path, **vars(self))


PLAIN = Reading()


def reads_a_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give typer the fields of `Reading` as options, in place of the command's parameter `reading`."""
    own, shared = inspect.signature(command), inspect.signature(Reading).parameters

    @wraps(command)
    def expanded(*arguments: Any, **options: Any) -> None:
        reading = Reading(**{name: options.pop(name, None) for name in shared})
        command(*arguments, reading=reading, **options)

    parameters = [*(p for p in own.parameters.values() if p.name != "reading"), *shared.values()]
    expanded.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded
