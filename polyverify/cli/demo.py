"""`polyverify demo`."""

from importlib.resources import as_file, files

from polyverify.cli import compress, options
from polyverify.cli.terminal import warn


def command(
    output: options.Output = None, force: options.Force = False, as_json: options.AsJson = False
) -> None:
    """Compress a small trained model that comes with the package."""
    warn("Compressing a KAN for a pendulum's period, to within 0.1% of its span.")
    with as_file(files("polyverify.cli") / "pendulum.json") as path:
        compress.command(path, eps="0.1%", effort=0.2, output=output, force=force, as_json=as_json)
