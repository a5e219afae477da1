"""`polyverify demo`."""

from importlib.resources import as_file, files

from polyverify.cli import compress
from polyverify.cli.delivery import Delivery
from polyverify.cli.options import grouped
from polyverify.cli.terminal import warn


@grouped()
def command(delivery: Delivery) -> None:
    """Compress a small trained model that comes with the package."""
    warn("Compressing a KAN for a pendulum's period, to within 0.1% of its span.")
    with as_file(files("polyverify.cli") / "pendulum.json") as path:
        compress.command(path=path, eps="0.1%", effort=0.2, **vars(delivery))
