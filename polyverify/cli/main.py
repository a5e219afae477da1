"""The `polyverify` command."""

import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import typer

from polyverify.checker.proof.bundle import Unreadable
from polyverify.cli.terminal import BAD_INPUT, INTERNAL_ERROR, INTERRUPTED, warn
from polyverify.errors import InputError
from polyverify.progress import interruptible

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


def _announce_interruption() -> None:
    # A signal may arrive while sys.stderr is writing, and that stream cannot be entered twice.
    with suppress(OSError):
        os.write(2, b"\nStopping with the best result so far; press Ctrl-C again to abort.\n")


@contextmanager
def _unwinding_on_termination() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that workers are stopped and scratch folders removed."""
    signals = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    is_main_thread = threading.current_thread() is threading.main_thread()
    # A signal that is ignored, as under nohup, stays so.
    caught = [number for number in signals if is_main_thread and signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every terminal has κ
    try:
        with _unwinding_on_termination(), interruptible(_announce_interruption):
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
