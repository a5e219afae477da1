import gc
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from polyverify.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
gc.set_threshold(
    50_000
)  # as the command has it; each full collection walks every library that a test has loaded


@pytest.fixture
def suite():
    """The folder of other people's models and test vectors, which is no part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "suite"
    if not folder.is_dir():
        pytest.skip("the model suite is absent")
    return folder


@pytest.fixture
def quiet_floats():
    """The checker's kernel signals with NaN and infinity; its entry point silences NumPy in the same way."""
    with np.errstate(all="ignore"):
        yield


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
