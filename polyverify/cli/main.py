"""The `polyverify` command."""

import ast
import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module, resources

import typer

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
    "space",
    "robust",
    "audit",
    "train",
    "export",
    "check",
    "report",
)
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def _summary(name: str) -> str | None:
    """A command's docstring, read from its source: importing every command would take most of a second."""
    module = ast.parse(resources.files("polyverify.cli").joinpath(f"{name}.py").read_bytes())
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    return ast.get_docstring(functions["command"])


def application(arguments: list[str]) -> typer.Typer:
    """The typer application for these arguments. Commands that they do not name are there for the help alone."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Proofs about trained Kolmogorov-Arnold networks.")(lambda: None)
    # Importing only the command that runs keeps the start quick.
    chosen = next((word for word in arguments if word in COMMANDS), None)
    for name in [chosen] if chosen and chosen == arguments[0] else COMMANDS:
        if name == chosen:
            app.command(name)(import_module(f"polyverify.cli.{name}").command)
        else:
            app.command(name, help=_summary(name))(lambda: None)
    return app


def _announce_interruption() -> None:
    """Tell the user what the first Ctrl-C does."""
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


def _failure_status(error: BaseException) -> int:
    """Report what ended the command, and give the exit status for it."""
    from polyverify.checker.proof.bundle import Unreadable
    from polyverify.cli.terminal import BAD_INPUT, INTERNAL_ERROR, INTERRUPTED, warn

    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED
    if isinstance(error, InputError | Unreadable):
        warn(str(error))
        return BAD_INPUT
    # Python's own status for a crash is 1, which would read as "refuted".
    sys.excepthook(type(error), error, error.__traceback__)
    return INTERNAL_ERROR


def _collect_garbage_rarely() -> None:
    """Put off the search for cycles. Imports make many objects and no garbage, and it would take a fifth of a
    short command.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # spares the last search, as the process ends


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit with its status. By default the arguments are those of the process."""
    if arguments is None:  # the process is the command's own
        arguments = sys.argv[1:]
        _collect_garbage_rarely()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # not every terminal has κ
    try:
        with _unwinding_on_termination(), interruptible(_announce_interruption):
            application(arguments)(arguments, prog_name="polyverify")
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(_failure_status(error))
