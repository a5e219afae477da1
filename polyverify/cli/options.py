"""Options that several commands share, and the decorator that gives whole groups of them to a command.

A command's options mirror the keywords of its Python function. So each command lists them once, in a TypedDict,
takes their defaults from that function, and passes them on as they are.
"""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_args

import typer

Command = Callable[..., None]

domain_option = partial(typer.Option, rich_help_panel="The inputs to cover")
_search = partial(typer.Option, rich_help_panel="The search")

ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A checkpoint or a native model file.")]
BundlePath = Annotated[Path, typer.Argument(metavar="DIR", help="A bundle.")]
Force = Annotated[bool, typer.Option("--force", help="Replace an earlier result at that place.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Title = Annotated[str | None, typer.Option(help="The heading of the report.")]
Timeout = Annotated[float, _search(help="Seconds, checking included.")]
Seed = Annotated[int, _search(min=0, help="The seed of the search.")]
Box = Annotated[str | None, domain_option(help="-1:1, or -1:1,0:5, or by name the sides that change: y=0:5.")]
BoxFrom = Annotated[
    Path | None, domain_option(help="A table whose rows give the box, and the span behind a percentage.")
]
Extrapolate = Annotated[
    bool, domain_option("--extrapolate", help="Allow a box that lies mostly outside what the model has seen.")
]
Require = Annotated[
    list[str],
    typer.Option(
        help="'0 <= y0 <= 5', 'y0 < y1 or x0 > 2', 'y0 increasing in x1' or FILE.vnnlib. Repeatable."
    ),
]
Threshold = Annotated[
    str | None, typer.Option(help="Where the class of a model with one output changes; 0.5 after a sigmoid.")
]


class BoxOptions(TypedDict):
    """The box of inputs that a claim is about."""

    box: Box
    box_from: BoxFrom
    extrapolate: Extrapolate


class DomainOptions(BoxOptions):
    """The box, and conditions that confine the claim within it."""

    where: Annotated[
        list[str] | None,
        domain_option(
            metavar="CONDITION", help="Only where this holds of the inputs and outputs. Repeatable."
        ),
    ]
    near: Annotated[
        Path | None, domain_option(metavar="TABLE", help="Only where a condition fitted to these rows holds.")
    ]


class SearchOptions(TypedDict):
    """How long a search may take, and on how many cores."""

    timeout: Timeout
    seed: Seed
    jobs: Annotated[int, _search(help="Cores for the search; -1 for every core.")]


class ProofOptions(DomainOptions, SearchOptions):
    """What `bounds`, `certify` and `compress` all take."""

    target: Annotated[
        list[str] | None,
        domain_option(
            metavar="COLUMN", help="A column of --box-from to measure the fit against. Repeatable."
        ),
    ]
    scheduler: Annotated[str | None, _search(metavar="ADDRESS", help="A Dask cluster for the long parts.")]


def _flattened(command: Command, analysis: Callable[..., object] | None) -> Iterator[inspect.Parameter]:
    """The command's parameters, with the members of each group in place of the group."""
    parameters = inspect.signature(command).parameters.values()
    # The options that nearly every command has come last in the help.
    for parameter in sorted(parameters, key=lambda parameter: is_dataclass(parameter.annotation)):
        if parameter.kind is parameter.VAR_KEYWORD:
            assert analysis is not None
            keywords = inspect.signature(analysis).parameters
            (group,) = get_args(parameter.annotation)
            yield from (
                keywords[name].replace(annotation=hint) for name, hint in group.__annotations__.items()
            )
        elif is_dataclass(parameter.annotation):
            yield from inspect.signature(parameter.annotation).parameters.values()  # type: ignore[arg-type]
        else:
            yield parameter


def grouped(analysis: Callable[..., object] | None = None) -> Callable[[Command], Command]:
    """Let a command take groups of options, which typer knows only one by one.

    A parameter that is a dataclass, such as `Reading`, is built from an option for each field. The keys of
    `**options: Unpack[...]` become options too, with the defaults that the function `analysis` has for them.
    """

    def decorate(command: Command) -> Command:
        hints = command.__annotations__
        groups = {name: hints[name] for name in hints if is_dataclass(hints[name])}

        @wraps(command)
        def flat(**options: Any) -> None:
            for name, group in groups.items():
                given = options.keys() & inspect.signature(group).parameters
                options[name] = group(**{key: options.pop(key) for key in given})
            command(**options)

        parameters = [found.replace(kind=found.KEYWORD_ONLY) for found in _flattened(command, analysis)]
        flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return flat

    return decorate
