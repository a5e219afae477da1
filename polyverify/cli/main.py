"""The `polyverify` command."""

import io
import sys
from importlib import import_module

import typer

from polyverify.checker.proof.bundle import Unreadable
from polyverify.cli.terminal import BAD_INPUT, INTERNAL_ERROR, INTERRUPTED, warn
from polyverify.errors import InputError

COMMANDS = (
    "demo",
    "inspect",
    "eval",
    "regions",
    "compress",
    "certify",
    "bounds",
    "audit",
    "train",
    "export",
    "check",
    "report",
)


def application(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Proofs about trained Kolmogorov-Arnold networks.")(lambda: None)
    # Importing only the command that runs keeps the start quick.
    for name in [name for name in arguments[:1] if name in COMMANDS] or COMMANDS:
        app.command(name)(import_module(f"polyverify.cli.{name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every terminal has κ
    try:
        application(arguments)(arguments, prog_name="polyverify")
    except (InputError, Unreadable) as error:
        warn(str(error))
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except Exception as error:
        # Python's own status for a crash is 1, which would read as "refuted".
        sys.excepthook(type(error), error, error.__traceback__)
        sys.exit(INTERNAL_ERROR)
